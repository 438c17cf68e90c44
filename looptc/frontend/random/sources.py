"""A generator's state as traced arrays, and the draws that all distributions are made of.

A draw is a call that changes those arrays, so it keeps its place among the others as any write does.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, NoReturn

import numpy as np

from looptc.errors import EffectError, explain
from looptc.frontend.numpy.library_calls import addresses_of, call_routine
from looptc.frontend.random.ziggurats import ziggurat_table
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array
from looptc.graph.callees import Callee
from looptc.graph.dtypes import FLOAT64, INT64, UINT64
from looptc.graph.nodes import DType, Node
from looptc.graph.samplers import Method, Sampler
from looptc.symbolic.dims import Shape, element_count
from looptc.symbolic.fingerprint import Addresses


def refuse(what: str) -> NoReturn:
    raise EffectError(explain(f"{what} cannot be compiled", "docs/numpy.md lists what can."))


@dataclass
class Drawing:
    """What a trace's draws ask of its calls, by the arguments' positions."""

    states: set[int] = field(default_factory=set)
    locks: list[int] = field(default_factory=list)
    needs_gil: bool = False


class Source:
    """`find` gives an engine's words and cursor, and `find_spare` the spare gaussian, on first use."""

    def __init__(
        self,
        engine: str,
        find: Callable[[], Sequence[Tracer]],
        find_spare: Callable[[], Tracer] | None = None,
    ) -> None:
        self.engine, self._find, self._find_spare = engine, find, find_spare

    @cached_property
    def state(self) -> Sequence[Any]:
        return self._find()

    @cached_property
    def spare(self) -> Any:
        assert self._find_spare is not None
        return self._find_spare()

    def with_spare(self, find_spare: Callable[[], Tracer]) -> Source:
        return Source(self.engine, lambda: self.state, find_spare)

    def draw(
        self,
        method: Method,
        shape: Shape | None,
        dtype: DType,
        *parameters: Any,
        bits: int = 32,
        routine: str = "",
    ) -> Any:
        """An array, or with no shape a NumPy scalar. `routine` is NumPy's, which the method calls."""
        table = _table(method, routine) if routine else addresses_of(0)
        state = [*self.state, *([self.spare] if method == "polar" else [])]
        sampler = partial(Sampler, method, self.engine, result=dtype, bits=bits)
        return _call(routine or method, sampler, table, state, shape, parameters)

    def uniform(self, shape: Shape | None = None) -> Any:
        return self.draw("uniform", shape, FLOAT64)

    def gaussian(self, shape: Shape | None = None) -> Any:
        """By the polar method."""
        return self.draw("polar", shape, FLOAT64)

    def integer(self, method: Method, span: Any, shape: Shape | None = None) -> Any:
        """An int64 from 0 to `span`."""
        return self.draw(method, shape, INT64, as_array(span).astype(UINT64))

    def library(self, name: str, dtype: Any, *parameters: Any, shape: Shape | None = None) -> Any:
        return self.draw("library", shape, np.dtype(dtype), *parameters, routine=f"random_{name}")


def c_function(name: str, *operands: Any, library: str | None = None) -> Any:
    """A function of float64s, by default the C library's. Ours may differ from it in the last place."""
    arrays = [as_array(x).astype(FLOAT64) for x in operands]
    shape = next((x.dims for x in arrays if x.ndim), None)
    sampler = partial(Sampler, "library", None, result=FLOAT64, function="" if library else name)
    return _call(name, sampler, addresses_of(_address(library, name)), [], shape, arrays)


def _call(
    name: str,
    sampler_for: Callable[..., Sampler],
    table: Addresses,
    state: Sequence[Tracer],
    shape: Shape | None,
    parameters: Sequence[Any],
) -> Tracer:
    builder, count = current().builder, element_count(shape or ())
    given = [as_array(x).node for x in parameters]

    def vector(node: Node) -> Node:
        return builder.reshape(builder.broadcast_to(node, shape or ()), (count,)) if node.shape else node

    sampler = sampler_for(tuple((node.dtype, bool(node.shape)) for node in given))
    results = [((count,) if shape else (), sampler.result)]
    callee = Callee(name, sampler=sampler)
    (out,) = call_routine(callee, table, [*map(vector, given)], results, changed=state, dims=(count,))
    return new_result(out) if shape is None else new_array(builder.reshape(out, shape))


@cache
def _table(method: Method, routine: str) -> Addresses:
    address = _address(np.random._generator.__file__, routine)
    if method == "library":
        return addresses_of(address)
    layers = ziggurat_table(is_normal=method == "normal")
    return np.concatenate([[address], layers.ravel()]).view(Addresses)


@cache
def _address(library: str | None, name: str) -> int:
    try:
        return ctypes.cast(getattr(ctypes.CDLL(library), name), ctypes.c_void_p).value or 0
    except (OSError, AttributeError):
        refuse(f"with no C routine `{name}`, this draw")
