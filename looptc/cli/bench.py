"""`looptc bench`: checks a compiled function against its plain Python, and times both."""

from __future__ import annotations

import copy
import statistics
from argparse import Namespace
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from looptc.api.handles import record_of
from looptc.cli.arguments import parse_call
from looptc.cli.failures import CommandError, UsageError
from looptc.cli.functions import check_call, load_function
from looptc.frontend.compute.tensors import Tensor
from looptc.frontend.inputs import leaf_names
from looptc.support import settings
from looptc.support.pytrees import flatten
from looptc.support.timing import turns_for
from looptc.testing.comparison import Outcome, call_differences
from looptc.tools.tuning.bench import Bench
from looptc.tools.view.units import duration

# Each side is timed for this long. A plain call that takes longer is timed only once.
_SECONDS = 0.5
# Random integers stay below this, so that every type holds them.
_INTEGER_LIMIT = 100


def bench(options: Namespace) -> None:
    leaves, structure = flatten(*parse_call(options.arguments))
    leaves = _filled(leaves)
    call: Any = structure.unflatten(leaves)
    function = load_function(options.function, options.kernel)
    check_call(function, *call)

    def once(callee: Callable[..., Any], arguments: Sequence[Any] = leaves) -> tuple[float, Outcome]:
        copies = copy.deepcopy(arguments)
        own: Any = structure.unflatten(copies)
        start = perf_counter()
        result = callee(*own[0], **own[1])
        return perf_counter() - start, Outcome(result, copies)

    with settings.disabled(False):
        first, found = once(function)
    timer = Bench(record_of(function.variants[0]).executable.trace, *call)
    with settings.disabled(True), np.errstate(all="ignore"):
        plain, expected = once(function.__wrapped__)
        names = leaf_names(function, structure)
        if lines := call_differences(
            names, found, expected, leaves, lambda x: once(function.__wrapped__, x)[1]
        ):
            raise CommandError(f"compiled `{function.__name__}` differs from the plain Python\n  {lines[0]}")
        if plain < _SECONDS:
            plain = _steady(timer, function.__wrapped__)
    with settings.disabled(False):
        compiled = _steady(timer, function)
    print("results     agree")
    print(f"first call  {duration(first)}")
    print(f"compiled    {duration(compiled)}")
    print(f"plain       {duration(plain)}")
    print(f"speed-up    {plain / compiled:.2f}x")


def _steady(timer: Bench, function: Callable[..., Any]) -> float:
    return statistics.median_low(timer.seconds(function) for _ in turns_for(_SECONDS))


def _filled(leaves: list[Any]) -> list[Any]:
    """Random arrays for the tensors. Their integers can index any axis longer than 1."""
    dims = [dim for leaf in leaves if isinstance(leaf, Tensor) for dim in leaf.shape]
    if named := [dim for dim in dims if not isinstance(dim, int)]:
        raise UsageError(f"`bench` makes real arrays, so the dimension `{named[0]}` must be a number")
    limit = min([_INTEGER_LIMIT, *(dim for dim in dims if isinstance(dim, int) and dim > 1)])
    generator = np.random.default_rng(0)

    def array(shape: Any, dtype: np.dtype[Any]) -> Any:
        if dtype.kind in "biu":
            return generator.integers(2 if dtype.kind == "b" else limit, size=shape).astype(dtype)
        real = generator.random(shape)
        return np.asarray(real + 1j * generator.random(shape) if dtype.kind == "c" else real, dtype)

    return [array(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
