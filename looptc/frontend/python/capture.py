"""Gives traced code a stand-in for everything that it reaches from outside, and records how it was reached.

Functions are copied, so that their globals and closures hold stand-ins too. No real object that can change,
or that may have an effect when it is called, is ever handed over.
"""

from __future__ import annotations

import builtins
import inspect
import math
import operator
import sys
import warnings
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import optree

from looptc.errors import Location
from looptc.frontend.flow.births import note_plain_code
from looptc.frontend.numpy.real_or_complex import RealOrComplex
from looptc.frontend.python import generators, objects
from looptc.frontend.python.bytecode import nested_code, scan_for_hazards
from looptc.frontend.python.changes import Ownership, refuse_effect
from looptc.frontend.python.encoded_state import encoded_for, is_encoded
from looptc.frontend.python.functions import SUSPENDING, rewritten_code
from looptc.frontend.python.growing_lists import GrowingList, growing_list, length_of
from looptc.frontend.python.long_lists import is_long_list, native_list
from looptc.frontend.python.managers import IgnoringWarnings, errstate, ignore_warnings
from looptc.frontend.python.purity import PURE_BUILTINS, is_numpy_routine, is_pure, module_of, package_of
from looptc.frontend.python.state import Place, Reads
from looptc.frontend.python.syntax import SUPPORT
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current, is_tracing
from looptc.frontend.tracer.operands import can_capture, map_nested
from looptc.frontend.tracer.scalars import concrete_number
from looptc.frontend.tracer.stand_ins import (
    NumpyFunction,
    NumpyIndexer,
    ScalarType,
    StandIn,
    real_object,
    scalar_type,
)
from looptc.frontend.tracer.traced import Traced
from looptc.graph.dtypes import BFLOAT16, is_supported
from looptc.support.pytrees import flatten
from looptc.support.weak import METHODS

# The attribute in which a region names the variables that it assigns, and that closures outside it read.
SHADOWED = "_looptc_shadowed"
# Up to this many numbers in a tuple or a list are guarded one by one, and can become run-time values.
_FEW_ITEMS = 32
# Each item of a list is read at every call.
MAX_ITEMS = 1024
_NUMBERS = (int, float, complex)
_DATES = (np.datetime64, np.timedelta64)
_EQUATABLE = (str, bytes, range, Fraction)
_DICTS = (dict, OrderedDict, defaultdict, Counter, MappingProxyType)
_CACHED = type(cache(len))


class Boxed:
    """An argument whose value is read as state is: only as far as the function looks into it."""

    __slots__ = ("__weakref__", "value")

    def __init__(self, value: Any) -> None:
        self.value = value


def flatten_call(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], optree.PyTreeSpec]:
    """`flatten`, but a long list of numbers is one leaf."""
    if list in map(type, args) or list in map(type, kwargs.values()):
        args = [Boxed(x) if is_long_list(x) else x for x in args]
        kwargs = {name: Boxed(x) if is_long_list(x) else x for name, x in kwargs.items()}
    return flatten(args, kwargs)


class _Globals(dict[str, Any]):
    """Wraps each global when it is used. It holds only what the traced code has assigned."""

    def __init__(self, real: dict[str, Any], capture: Capture) -> None:
        shared: dict[str, Any] = {
            name: real[name] for name in ("__name__", "__package__", "__spec__") if name in real
        }
        super().__init__(shared, __builtins__=capture.builtins)
        self.real, self._capture = real, capture
        self.initial = dict(self)

    def __missing__(self, name: str) -> Any:
        capture = self._capture
        namespace = capture.reads.known(self.real, name)
        if name in self.real:
            return capture.wrap(self.real[name], capture.reads.item(namespace, name, name))
        capture.reads.require(namespace, "{1} not in {0}", name)
        if name in capture.builtins:
            raise KeyError(name)
        return capture.wrap(vars(builtins)[name], capture.reads.known(vars(builtins)[name], name))


class Capture:
    """The stand-ins of one trace. One real object always has the same stand-in.

    Rewritten code calls `support`.
    """

    def __init__(
        self, reads: Reads | None = None, support: ModuleType | None = None, entry: object = None
    ) -> None:
        self.reads, self._support = reads or Reads(), support
        self.tests_identity = self.compares_objects = False
        self._wrapped: dict[int, tuple[Any, Any, Place]] = {}
        self._by_place: dict[str, Any] = {}
        self._boxed: set[int] = set()
        self._globals: dict[int, _Globals] = {}
        self._cells: list[tuple[str, CellType, Any]] = []
        self._shadowed: frozenset[str] = (
            vars(entry).get(SHADOWED, ()) if inspect.isfunction(entry) else frozenset()
        )
        self.builtins = {
            **PURE_BUILTINS,
            "len": _length,
            "hasattr": _has_attribute,
            "getattr": _get_attribute,
            "isinstance": _is_instance,
            "issubclass": _is_subclass,
            "super": _super,
            "type": objects.Class(type, self, self.reads.known(type, "type")),
            "__import__": self._import,
            "__name__": "builtins",
        }

    def adopt(self, value: Any, stand_in: Any, place: Place) -> None:
        """An argument, which the function may reach in another way too."""
        self._wrapped.setdefault(id(value), (value, stand_in, place))

    def wrap(self, value: Any, place: Place | None = None) -> Any:
        """With no place, every call reaches this very object."""
        kind = type(value)
        if not is_tracing() or issubclass(kind, StandIn | ScalarType | Traced) or is_copy(value):
            return value
        place = place or self.reads.known(value, _name_of(value))
        if place.code not in self._by_place:
            self._by_place[place.code] = self._at(value, place)
        return self._by_place[place.code]

    def wrap_key(self, key: Any) -> Any:
        return key if is_plain(key) else self.wrap(key)

    def _at(self, value: Any, place: Place) -> Any:
        kind, reads = type(value), self.reads
        if kind is Boxed:
            self._boxed.add(id(value.value))
            return self.wrap(value.value, reads.attribute(place, "value", place.label))
        if kind in _DATES and current().can_restart:
            return self._changeable(value, place)
        if kind in _NUMBERS or (
            issubclass(kind, (np.number, np.bool_, BFLOAT16.type)) and kind is value.dtype.type
        ):
            return value if reads.is_known(place) else reads.number(place, value)
        if kind in _EQUATABLE or isinstance(value, np.dtype):
            if not reads.is_known(place):
                reads.require_equal(place, value)
            return value
        if callable(value) and (draw := generators.function_for(value, self, place)):
            return draw
        if issubclass(kind, METHODS) or kind is slice or _is_tuple(kind):
            return self._immutable(value, place)
        if id(value) in self._wrapped and place.label not in reads.separate:
            _, stand_in, first = self._wrapped[id(value)]
            reads.require_same(place, first)
            return stand_in
        stand_in = self._fixed(value, place.label)
        if stand_in is not None or value is None:
            reads.pin(place, value)
            return stand_in
        stand_in = self._changeable(value, place)
        self._wrapped[id(value)] = value, stand_in, place
        return stand_in

    def _fixed(self, value: Any, label: str) -> Any:
        """The stand-in for what is guarded by its identity. None for anything else."""
        kind = type(value)
        if kind.__module__.startswith("numpy") and any(value is getattr(np, name) for name in _INDEXERS):
            return value if kind is type(np.s_) else NumpyIndexer(value, self.wrap)
        if id(value) in _REPLACED:
            return _REPLACED[id(value)]
        if kind is type and module_of(value).startswith("numba") and value.__name__ in _NUMBA_RANGES:
            return _NUMBA_RANGES[value.__name__]
        if (
            kind is type
            and value in np.sctypeDict.values()
            and (value in _DATES or is_supported(np.dtype(value)))
        ):
            return scalar_type(value)
        if value is type:
            return self.builtins["type"]
        if is_pure(value) and not objects.is_decorated(value):
            return value
        if is_numpy_routine(value):
            return NumpyFunction(value, self.wrap)
        if not issubclass(kind, type | ModuleType):
            return None
        known = self.reads.known(value, label)
        base = generators.GeneratorClass if generators.is_generator_class(value) else objects.Class
        stand_in = (base if issubclass(kind, type) else objects.OutsideModule)(value, self, known)
        self._wrapped[id(value)] = value, stand_in, known
        return stand_in

    def _require_type(self, value: Any, place: Place) -> None:
        if not self.reads.is_known(place):
            self.reads.require(place, "type({0}) is {1}", type(value))

    def _part(self, value: Any, place: Place, name: str, label: str | None = None) -> Any:
        """An attribute that cannot be assigned."""
        part, label = getattr(value, name), label or place.label
        is_known = self.reads.is_known(place)
        return self.wrap(
            part, self.reads.known(part, label) if is_known else self.reads.attribute(place, name, label)
        )

    def _immutable(self, value: Any, place: Place) -> Any:
        self._require_type(value, place)
        if type(value) is slice:
            parts = ("start", "stop", "step")
            return slice(*(self._part(value, place, name, f"{place.label}.{name}") for name in parts))
        if not isinstance(value, tuple):
            return MethodType(
                self._part(value, place, "__func__"), self._part(value, place, "__self__", "self")
            )
        items = self._items(value, place)
        return (
            objects.instance_for(value, self, place) if items is None else tuple.__new__(type(value), items)
        )

    def _items(self, value: Any, place: Place) -> list[Any] | None:
        """None if there are too many."""
        reads, is_fixed = self.reads, self.reads.is_known(place) and isinstance(value, tuple)
        is_unordered = isinstance(value, set | frozenset)
        if len(value) > MAX_ITEMS and current().has_fallback and not isinstance(value, tuple | frozenset):
            return None
        # A set's order depends on its history.
        if is_unordered and not all(map(operator.is_, type(value)(list(value)), value)):
            return None
        if (is_fixed or is_unordered or len(value) > _FEW_ITEMS) and all(map(is_plain, value)):
            if not isinstance(value, tuple):
                reads.require_items(place, value)
            elif not is_fixed:
                reads.require(place, "{0} is {1} or repr({0}) == {2}", value, repr(value))
            return list(value)
        if is_unordered or (len(value) > MAX_ITEMS and not reads.is_snapshot):
            return None
        if is_fixed:
            return [self.wrap(x, reads.known(x, f"{place.label}[{k}]")) for k, x in enumerate(value)]
        reads.require(place, f"len({{0}}) == {len(value)}")
        return [self.wrap(item, reads.item(place, k)) for k, item in enumerate(value)]

    def _changeable(self, value: Any, place: Place) -> Any:
        kind = type(value)
        if can_capture(value):
            return self.reads.array(place, value)
        self._require_type(value, place)
        if is_encoded(value) and current().can_restart:
            # Every later use has these views, wherever the first one lies.
            with current().builder.visit(current().builder.root):
                return encoded_for(value, self.reads, place)
        if kind is FunctionType:
            return self._function(value, place)
        if objects.is_decorated(value):
            return self._part(value, place, "__wrapped__")
        if package_of(kind.__module__) == "numba" and hasattr(kind, "nopython_signatures"):
            return self._part(value, place, "py_func")
        if kind is partial:
            function, args, keywords = (self._part(value, place, x) for x in ("func", "args", "keywords"))
            return partial(function, *args, **keywords)
        if kind is _CACHED:
            return partial(self._cached_result, value, self.reads.pin(place, value))
        if (generator := generators.generator_for(value, self, place)) is not None:
            return generator
        if kind in _DICTS:
            return objects.Dict(value, self, place)
        # A global list of moderate length is more likely a table of constants.
        is_data = kind is list and (id(value) in self._boxed or len(value) > MAX_ITEMS)
        if is_data and not self.reads.is_snapshot and is_long_list(value):
            with current().builder.visit(current().builder.root):
                return native_list(value, place, self.reads)
        if kind is list and (growing := growing_list(value, self, place)) is not None:
            return growing
        if kind in (list, set, frozenset):
            # A list may hold itself.
            self._wrapped[id(value)] = value, objects.instance_for(value, self, place), place
            if (items := self._items(value, place)) is not None:
                current().part(Ownership).borrow(copy := kind(items), place.label)
                return copy
        return objects.instance_for(value, self, place)

    def _cached_result(self, function: Any, place: Place, /, *args: Any, **kwargs: Any) -> Any:
        """To call a memoised function is to read its cache. That is done before the compiled code runs."""
        args, kwargs = map_nested(lambda x: real_object(concrete_number(x)), (args, kwargs))
        has_written = any(isinstance(x, Tracer) and x.storage.written for _, x, _ in self._wrapped.values())
        has_written |= bool(current().part(objects.Assignments))
        before = function.cache_info()
        most = math.inf if before.maxsize is None else before.maxsize
        is_full = before.currsize + 1 >= most
        is_unsure = has_written or is_full or current().builder.scope.is_conditional
        if is_unsure or not all(map(is_plain, (*args, *kwargs.values()))):
            refuse_effect(f"a call of `{place.label}`")
        result = function(*args, **kwargs)
        # After a clearing or an eviction, to look this call up would run the function again.
        self.reads.require(
            place, "{1} <= {0}.cache_info().currsize < {2}", function.cache_info().currsize, most
        )
        code = f"{place.code}(*{self.reads.name_for(args)}, **{self.reads.name_for(kwargs)})"
        return self.wrap(result, Place(code, f"{place.label}{args!r}"))

    def _function(self, function: FunctionType, place: Place) -> FunctionType:
        real, original, reads = function.__globals__, function.__code__, self.reads
        if not reads.is_known(place):
            reads.require(place, "{0}.__code__ is {1} and {0}.__globals__ is {2}", original, real)
        if id(real) not in self._globals:
            self._globals[id(real)] = _Globals(real, self)
        namespace = self._globals[id(real)]
        code = (self._support and rewritten_code(original, real)) or original
        hazards = scan_for_hazards(
            original, is_rewritten=code is not original and not original.co_flags & SUSPENDING
        )
        self.tests_identity |= hazards.tests_arrays
        self.compares_objects |= hazards.tests_objects
        current().catches |= hazards.catches
        if code is original:
            note_plain_code()
        for inner in nested_code(code):
            if not inner.co_flags & inspect.CO_OPTIMIZED:
                # A class body reads its globals without calling `__missing__`.
                names = {name: namespace[name] for name in inner.co_names if name in real}
                namespace.initial.update({name: x for name, x in names.items() if name not in namespace})
                namespace.update(names)
        cells = {name: CellType() for name in original.co_freevars} | {SUPPORT: CellType(self._support)}
        copy = FunctionType(
            code, namespace, function.__name__, None, tuple(map(cells.__getitem__, code.co_freevars))
        )
        copy.__qualname__ = function.__qualname__
        # Before the closure is filled, since it may hold the function.
        self._wrapped[id(function)] = function, copy, place
        for number, (name, cell) in enumerate(
            zip(original.co_freevars, function.__closure__ or (), strict=True)
        ):
            self._fill(cells[name], name, cell, number, place)
        if function.__defaults__:
            copy.__defaults__ = self._part(function, place, "__defaults__", f"{place.label}.__defaults__")
        if function.__kwdefaults__:
            copy.__kwdefaults__ = dict(self._part(function, place, "__kwdefaults__"))
        for name, value in vars(function).items():
            if not name.startswith(("__", "_looptc")):
                setattr(copy, name, self.wrap(value, reads.attribute(place, name)))
        current().part(Ownership).borrow(vars(copy), place.label)
        return copy

    def _fill(self, own: CellType, name: str, cell: CellType, number: int, function: Place) -> None:
        reads = self.reads
        if name in self._shadowed:
            refuse_effect(f"a closure's read of `{name}`, which these statements assign,")
        if reads.is_known(function):
            holder = reads.known(cell, name)
        else:
            holder = reads.item(reads.attribute(function, "__closure__"), number)
        if (contents := _contents(cell)) is not _EMPTY:
            own.cell_contents = self.wrap(contents, reads.attribute(holder, "cell_contents", name))
        self._cells.append((name, own, _contents(own)))

    def _import(self, *args: Any, **kwargs: Any) -> Any:
        return self.wrap(builtins.__import__(*args, **kwargs))

    def source_of(self, stand_in: Any) -> tuple[Any, Place] | None:
        """The object from outside that this stands for, and where it was found."""
        return next(((real, place) for real, own, place in self._wrapped.values() if own is stand_in), None)

    def has_reached(self, value: Any) -> bool:
        return id(value) in self._wrapped

    def refuse_assignments(self, where: Location | None) -> None:
        """Finds those that code without source has made, which went to the copies."""
        current().part(Ownership).refuse_changes(where)
        for namespace in self._globals.values():
            for name, value in namespace.items():
                if namespace.initial.get(name, _EMPTY) is not value:
                    refuse_effect(f"an assignment to the global `{name}`", where)
        for name, own, initial in self._cells:
            if _contents(own) is not initial:
                refuse_effect(f"an assignment to `{name}` of an outer function", where)

    def finish(self) -> None:
        """Objects that the code has told apart must stay apart."""
        generators.require_distinct_generators(self.reads)
        alike: dict[type, list[Place]] = {}
        for real, _, place in self._wrapped.values():
            is_object = not isinstance(real, type | ModuleType | np.ndarray)
            if (self.compares_objects and is_object) or (self.tests_identity and is_encoded(real)):
                alike.setdefault(type(real), []).append(place)
        for places in alike.values():
            if len(places) > 1:
                self.reads.require_distinct(places)

    def let_go(self) -> None:
        """Stand-ins form cycles, which would keep the user's objects until the next garbage collection."""
        for _, stand_in, _ in self._wrapped.values():
            if isinstance(stand_in, objects.Instance | objects.Dict):
                vars(stand_in)["_looptc_real"] = None
        self._wrapped.clear()
        self._by_place.clear()


_EMPTY = object()
_INDEXERS = ("r_", "c_", "s_", "index_exp", "mgrid", "ogrid")
_NUMBA_RANGES = {"prange": range, "pndindex": np.ndindex}
_REPLACED = {
    id(np.errstate): errstate,
    id(warnings.catch_warnings): IgnoringWarnings,
    id(warnings.simplefilter): ignore_warnings,
    id(warnings.filterwarnings): ignore_warnings,
}


def _contents(cell: CellType) -> Any:
    with suppress(ValueError):  # The cell is empty.
        return cell.cell_contents
    return _EMPTY


def is_copy(value: Any) -> bool:
    return type(value) is FunctionType and type(value.__globals__) is _Globals


def _is_tuple(kind: type) -> bool:
    return kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_fields") and is_pure(kind))


def is_plain(value: Any) -> bool:
    """Whether it never changes, and needs no stand-in."""
    if type(value) is tuple:
        return all(map(is_plain, value))
    is_number = type(value) in _NUMBERS or issubclass(type(value), np.number | np.bool_ | np.dtype)
    is_traced = issubclass(type(value), Traced | StandIn)
    return (
        is_number or type(value) in _EQUATABLE or (not is_traced and is_pure(value) and not callable(value))
    )


def _name_of(value: Any) -> str:
    is_named = issubclass(type(value), type | ModuleType | FunctionType)
    return str(value.__name__) if is_named else type(value).__name__


def _length(value: Any, /) -> Any:
    """`len`, which through `__len__` could only give a real int."""
    if isinstance(value, Collection):
        return value.length()
    if type(value) is GrowingList:
        return length_of(value)
    return value.shape[0] if isinstance(value, Tracer) and value.ndim else len(value)


def _has_attribute(value: Any, name: str, /) -> bool:
    """A traced value has the attributes of what it stands for, and none of its own."""
    if isinstance(value, Traced):
        kinds = (value.__class__, *(() if isinstance(value, Collection) else (bool, int, float)))
        answers = [objects.class_member(kind, name) is not objects.MISSING for kind in kinds]
        if len(set(answers)) > 1:
            objects.refuse_unsure_type(value)
        return answers[0]
    if is_copy(value) and not hasattr(value, name):
        refuse_effect(f"a test for the attribute `{name}` of a function")
    return hasattr(value, name)


def _get_attribute(value: Any, name: str, /, *default: Any) -> Any:
    is_asked = default and (isinstance(value, Traced) or is_copy(value))
    return default[0] if is_asked and not _has_attribute(value, name) else getattr(value, name, *default)


def _is_instance(value: Any, kinds: Any, /) -> bool:
    answer = isinstance(value, kinds)
    if answer and issubclass(type(value), Traced | StandIn):
        # An abstract class would also go by the stand-in's own methods.
        answer = issubclass(value.__class__, kinds)
    if type(value) is RealOrComplex or any(isinstance(sample, kinds) != answer for sample in (False, 0, 0.0)):
        objects.refuse_unsure_type(value)
    return answer


def _is_subclass(kind: Any, others: Any, /) -> bool:
    return issubclass(real_object(kind), others)


def _super(*args: Any) -> Any:
    if not args:
        caller = sys._getframe(1)
        args = caller.f_locals["__class__"], caller.f_locals[caller.f_code.co_varnames[0]]
    return objects.Super(*args) if issubclass(type(args[-1]), StandIn) else super(*args)
