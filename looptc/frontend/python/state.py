"""Records where a trace found each value from outside, and what must stay true of it."""

from __future__ import annotations

import keyword
import operator
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.context import is_tracing
from looptc.frontend.tracer.operands import captured_array
from looptc.frontend.tracer.traced import call
from looptc.graph.dtypes import is_supported
from looptc.graph.nodes import NDArray
from looptc.runtime.guards import INT_ARGUMENT_RANGE
from looptc.runtime.state import StateReads, StateStep

_CHANGED = object()


def constant(array: ArrayLike) -> NDArray:
    """A read-only copy. A function that captures it has its values compiled in, folded and repacked.

    >>> constant([1.0, 2.0]).flags.writeable
    False
    """
    if is_tracing():
        copy: NDArray = call(np.array, array)
        return copy
    source = np.asarray(array)
    if source.dtype.hasobject:
        raise TraceError(explain("`lt.constant` takes numbers, but got Python objects"))
    # NumPy refuses to make an array writable if its memory is a `bytes`.
    return np.ndarray(source.shape, source.dtype, source.tobytes())


def is_constant(array: NDArray) -> bool:
    base: Any = array
    while isinstance(base, np.ndarray) and not base.flags.writeable:
        base = base.base
    return type(base) is bytes


@dataclass(frozen=True)
class Place:
    """`code` finds a value at each call, and `label` is how the user would write that."""

    code: str
    label: str


class Sightings:
    """What a function's earlier traces found in each place. What has changed becomes a run-time value."""

    def __init__(self, dynamic: bool | None = None) -> None:
        self._dynamic = dynamic
        self._found: dict[Hashable, Any] = {}

    def has_changed(self, key: Hashable, value: Hashable) -> bool:
        if self._found.setdefault(key, value) != value:
            self._found[key] = _CHANGED
        return self._found[key] is _CHANGED

    def is_steady(self, key: Hashable, value: Hashable) -> bool:
        """Whether code may be specialised on the value, and made general if that changes."""
        return self._dynamic is None and not self.has_changed(key, value)

    def symbolic_axes(self, key: Hashable, shape: tuple[int, ...]) -> set[int]:
        if self._dynamic is not None:
            return {axis for axis, extent in enumerate(shape) if self._dynamic and extent != 1}
        return {k for k, extent in enumerate(shape) if self.has_changed((key, len(shape), k), extent)}


class Reads:
    """`add_input(value, name, symbolic_axes)` makes an argument. With no `sightings`, this is a snapshot.

    If it `freezes` arrays they are constants, behind a check of their contents.
    """

    def __init__(
        self,
        add_input: Callable[[Any, str, set[int]], Any] | None = None,
        sightings: Sightings | None = None,
        freezes: bool = False,
        separate: Container[str] = (),
    ) -> None:
        self._add_input, self._sightings, self._freezes = add_input, sightings, freezes
        self._steps: dict[str, StateStep] = {}
        self._constants: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._inputs: list[str] = []
        self.has_arrays = False
        # About what the conversions take in each call.
        self.nanoseconds = 0
        # These are inputs of their own, even if one is the same array as another.
        self.separate = separate

    @property
    def is_snapshot(self) -> bool:
        return self._sightings is None

    def finish(self, leaf_count: int) -> StateReads | None:
        if self.is_snapshot or not self._steps:
            return None
        return StateReads(leaf_count, tuple(self._steps.values()), self._constants, tuple(self._inputs))

    def known(self, value: Any, label: str) -> Place:
        """A place that always holds this very object."""
        return Place(self.name_for(value), label)

    def name_for(self, value: Any) -> str:
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self._constants[name] = value
        return name

    def attribute(self, owner: Place, name: str, label: str | None = None) -> Place:
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        variable = self.variable(owner)
        code = f"{variable}.{name}" if is_plain else f"getattr({variable}, {self.name_for(name)})"
        return Place(code, label or f"{owner.label}.{name}")

    def item(self, owner: Place, key: Any, label: str | None = None) -> Place:
        subscript = key if type(key) is int else self.name_for(key)
        return Place(f"{self.variable(owner)}[{subscript}]", label or f"{owner.label}[{key!r}]")

    def variable(self, place: Place) -> str:
        if place.code.isidentifier():
            return place.code
        step = StateStep(f"v{len(self._steps)}", place.code, place.label)
        return self._steps.setdefault(f"= {place.code}", step).variable or ""

    def require(self, place: Place, test: str, *constants: Any) -> None:
        """In `test`, `{0}` is the place's value and the later fields are the constants."""
        code = test.format(self.variable(place), *map(self.name_for, constants))
        self._steps.setdefault(code, StateStep(None, code, place.label))

    def is_known(self, place: Place) -> bool:
        return place.code in self._constants

    def pin(self, place: Place, value: Any) -> Place:
        """Requires this very object, and gives the place from which to read on."""
        if not self.is_known(place):
            self.require(place, "{0} is {1}", value)
        return self.known(value, place.label)

    def require_same(self, place: Place, other: Place) -> None:
        if place.code != other.code:
            self.require(place, f"{{0}} is {self.variable(other)}")

    def require_distinct(self, places: Sequence[Place]) -> None:
        identities = ", ".join(f"id({self.variable(place)})" for place in places)
        self.require(places[0], f"len({{{{{identities}}}}}) == {len(places)}")

    def require_equal(self, place: Place, value: Any) -> None:
        """The text tells 0.0 from -0.0, and is the same for two NaNs."""
        if isinstance(value, float | complex | np.inexact) and not (value.real < 0 or value.real > 0):
            self.require(place, "{0} is {1} or repr({0}) == {2}", value, repr(value))
        else:
            self.require(place, "{0} is {1} or type({0}) is {2} and {0} == {1}", value, type(value))

    def require_items(self, place: Place, items: Any) -> None:
        test = "type({0}) is {1} and len({0}) == len({2}) and all(map({3}, {0}, {2}))"
        self.require(place, test, type(items), tuple(items), operator.is_)

    def number(self, place: Place, value: Any) -> Any:
        """A guarded constant, until it has changed."""
        can_vary = is_supported(value.dtype) if isinstance(value, np.generic) else type(value) is not int
        can_vary = can_vary or (type(value) is int and value in INT_ARGUMENT_RANGE)
        if can_vary and self.has_changed(place, repr(value)):
            if type(value) is not complex:
                return self.input(place, value)
            self.require(place, "type({0}) is complex")
            real, imag = (self.input(self.attribute(place, x), getattr(value, x)) for x in ("real", "imag"))
            return real.with_imaginary_part(imag)
        self.require_equal(place, value)
        return value

    def array(self, place: Place, value: NDArray) -> Any:
        if self._sightings is None:
            return captured_array(value)
        if is_constant(value):
            self.pin(place, value)
        elif self._freezes and not self.has_changed(place, hash(contents := value.tobytes())):
            test = "type({0}) is {1} and ({0}.shape, {0}.strides, {0}.dtype) == {2} and {0}.tobytes() == {3}"
            self.require(place, test, np.ndarray, (value.shape, value.strides, value.dtype), contents)
        else:
            self.has_arrays = True
            return self.by_reference(place, value)
        captured = captured_array(value)
        captured.storage.is_frozen = not is_constant(value)
        return captured

    def by_reference(self, place: Place, value: NDArray) -> Any:
        assert self._sightings is not None
        return self.input(place, value, self._sightings.symbolic_axes(place.label, value.shape))

    def input(self, place: Place, value: Any, symbolic_axes: set[int] | None = None) -> Any:
        assert self._add_input is not None
        self._inputs.append(self.variable(place))
        return self._add_input(value, place.label, symbolic_axes or set())

    def has_changed(self, place: Place, value: Hashable) -> bool:
        return self._sightings is not None and self._sightings.has_changed(place.label, value)
