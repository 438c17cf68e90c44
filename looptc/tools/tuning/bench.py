"""Runs compiled code on a user's arguments, without changing them."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np

from looptc.runtime.layouts import copied_as_laid_out
from looptc.runtime.signature import ArrayArgument, Trace
from looptc.runtime.tensors import on_host
from looptc.support.pytrees import flatten, flatten_tree
from looptc.support.timing import turns_for
from looptc.tools.scales import Scale, estimate_scales

Array: TypeAlias = np.ndarray[Any, Any]

# A turn is long enough for a median that ignores the first, cold call of a small kernel.
_TURN_SECONDS = 0.01


class Bench:
    """Each call gets copies of the arrays that the program writes to, holding their original values."""

    def __init__(self, trace: Trace, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        leaves, structure = flatten(args, kwargs)
        self._trace, self._leaves, self._structure = trace, tuple(leaves), structure
        self._copies: list[tuple[Array, Array]] = []
        # Arguments that do not fit the trace are left for the compiled code to refuse.
        for position, (argument, leaf) in enumerate(zip(trace.arguments, leaves, strict=False)):
            if isinstance(argument, ArrayArgument) and argument.written:
                array = on_host(leaf)
                if isinstance(array, np.ndarray):
                    (leaves[position],) = copied_as_laid_out([array])
                    self._copies.append((leaves[position], array))
        call: Any = structure.unflatten(leaves)
        self._args, self._kwargs = call

    def call(self, compiled: Callable[..., Any]) -> Any:
        self._restore()
        return compiled(*self._args, **self._kwargs)

    def answer(self, compiled: Callable[..., Any]) -> list[Array]:
        """All that one call computes: its results, and then the arrays that it wrote to."""
        results, _ = flatten_tree(self.call(compiled))
        numbers = (leaf for leaf in results if isinstance(leaf, np.ndarray | np.generic | int | float))
        return [np.array(leaf) for leaf in (*numbers, *(copy for copy, _ in self._copies))]

    def scales(self, compiled: Callable[..., Any]) -> list[Scale]:
        """What the rounding errors in each part of the `answer` are in proportion to."""

        def answer_to(leaves: list[Any]) -> list[Array]:
            call: Any = self._structure.unflatten(leaves)
            return Bench(self._trace, *call).answer(compiled)

        *_, widest = estimate_scales(self.answer(compiled), self._leaves, answer_to)
        return widest

    def seconds(self, compiled: Callable[..., Any]) -> float:
        """The median time of a call, over one short turn."""
        times: list[float] = []
        for _ in turns_for(_TURN_SECONDS):
            self._restore()
            start = perf_counter()
            compiled(*self._args, **self._kwargs)
            times.append(perf_counter() - start)
        return statistics.median_low(times)

    def _restore(self) -> None:
        for copy, original in self._copies:
            copy[...] = original
