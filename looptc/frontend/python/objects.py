"""Stand-ins for modules, classes, objects and dicts. They look up as Python does, and guard each read.

A method or a property is traced like any other function. What is written in C is refused.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType, SimpleNamespace, WrapperDescriptorType
from typing import Any, NoReturn, Protocol

import numpy as np

from looptc.errors import TraceError, explain, is_traced
from looptc.frontend.flow.copied_objects import Copyable, refuse_copied
from looptc.frontend.flow.fields import carried_names
from looptc.frontend.numpy.real_or_complex import RealOrComplex, refuse_use_of_type
from looptc.frontend.python.attributes import Attributes
from looptc.frontend.python.changes import refuse_effect
from looptc.frontend.python.state import Place, Reads
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.operators import ARITHMETIC, COMPARISONS, UNARY
from looptc.frontend.tracer.scalars import SymbolicNumber, concrete_number
from looptc.frontend.tracer.stand_ins import ObjectStandIn, real_object
from looptc.frontend.tracer.widened import Widened

MISSING: Any = object()
# What an attribute of an object from outside may be given. A container would have to stay the same one.
_ASSIGNABLE = (np.ndarray, np.generic, int, float, complex, str, type(None))
# `match` goes by these flags of a class, which registering it sets.
_MATCHED_AS: dict[Any, int] = {Sequence: 1 << 5, Mapping: 1 << 6}
_STEMS = (*ARITHMETIC, "matmul", "divmod")
_SPECIAL_METHODS = {
    f"__{stem}__"
    for stem in (
        *(prefix + stem for stem in _STEMS for prefix in ("", "r", "i")),
        *(*COMPARISONS, *UNARY, "hash", "bool", "int", "float", "complex", "index", "round", "floor", "ceil"),
        *("call", "getitem", "setitem", "delitem", "len", "iter", "next", "reversed", "contains"),
        *("enter", "exit", "str", "format", "array_ufunc", "array_function"),
    )
}


class Wrapper(Protocol):
    reads: Reads
    compares_objects: bool

    def wrap(self, value: Any, place: Place | None = None) -> Any: ...

    def wrap_key(self, key: Any) -> Any: ...


def refuse_unsure_type(value: Any) -> None:
    if isinstance(value, RealOrComplex) and value.is_scalar:
        refuse_use_of_type()
    if isinstance(value, Mixed | Widened) or (
        isinstance(value, SymbolicNumber) and value.is_narrower is not None
    ):
        raise TraceError(explain("the type of this number depends on the path that is taken"))


def class_member(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


class _Outside(ObjectStandIn):
    """What was found at a place."""

    _looptc_real: Any
    _looptc_capture: Wrapper
    _looptc_place: Place

    def __init__(self, real: Any, capture: Wrapper, place: Place) -> None:
        vars(self).update(_looptc_real=real, _looptc_capture=capture, _looptc_place=place)

    def __getattribute__(self, name: str) -> Any:
        """The stand-in's own special names, such as `__init__`, must not be what the traced code finds."""
        if holder := object.__getattribute__(self, "__dict__").get("_looptc_holder"):
            holder.require_known(name)
        if not (name.startswith("__") and is_traced(sys._getframe(1))):
            return object.__getattribute__(self, name)
        if name == "__class__":
            return self._looptc_capture.wrap(object.__getattribute__(self, name))
        raise AttributeError(name)  # Python then asks `__getattr__`.

    def __getattr__(self, name: str) -> Any:
        capture, place = self._looptc_capture, self._looptc_place
        if not hasattr(self._looptc_real, name):
            capture.reads.require(place, "not hasattr({0}, {1})", name)
        return capture.wrap(getattr(self._looptc_real, name), capture.reads.attribute(place, name))

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_effect(f"an assignment to `{self._looptc_place.label}.{name}`")

    def __delattr__(self, name: str) -> None:
        refuse_effect(f"deleting `{self._looptc_place.label}.{name}`")

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        refuse_effect(f"a copy of `{self._looptc_place.label}`")

    def __repr__(self) -> NoReturn:
        refuse_effect(f"the text of `{self._looptc_place.label}`")

    def __eq__(self, other: object) -> Any:
        self._looptc_capture.compares_objects = True
        return self is other or NotImplemented

    def __hash__(self) -> int:
        self._looptc_capture.compares_objects = True
        return id(self)


class OutsideModule(_Outside):
    pass


class Class(_Outside):
    def __getattr__(self, name: str) -> Any:
        if name == "__init__" and class_member(self._looptc_real, name) is object.__init__:
            return lambda instance: None
        return super().__getattr__(name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        kind, capture = self._looptc_real, self._looptc_capture
        if kind is type and len(args) == 1:
            refuse_unsure_type(args[0])
            return capture.wrap(args[0].__class__)
        is_plain = class_member(type(kind), "__call__") is type.__call__ and kind.__new__ is object.__new__
        if not is_plain or hasattr(kind, "__del__") or getattr(kind, "__abstractmethods__", None):
            refuse_effect(f"a call of `{self._looptc_place.label}`")
        made = stand_in_class(kind, MadeObject)(kind, capture, self._looptc_place)
        if class_member(kind, "__init__") is not object.__init__ or args or kwargs:
            _bound(made, kind, "__init__")(*args, **kwargs)
        return made

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._looptc_real)

    def __subclasscheck__(self, subclass: Any) -> bool:
        return issubclass(real_object(subclass), self._looptc_real)

    def __or__(self, other: Any) -> Any:
        return self._looptc_real | real_object(other)

    def __ror__(self, other: Any) -> Any:
        return real_object(other) | self._looptc_real

    def __eq__(self, other: object) -> bool:
        return self._looptc_real is real_object(other)

    def __hash__(self) -> int:
        return hash(self._looptc_real)


class Assignments(dict["Attributes", tuple["Instance", dict[str, None]]]):
    """The attributes, in order, that the real objects are given when the call ends."""


class Instance(_Outside):
    _looptc_holder: Attributes

    def __init__(self, real: Any, capture: Wrapper, place: Place) -> None:
        super().__init__(real, capture, place)
        vars(self)["_looptc_holder"] = holder = Attributes(type(real), place.label, {})
        for name in carried_names(type(real)):
            holder.values |= _present_value(self, name)

    def __getattr__(self, name: str) -> Any:
        if name in self._looptc_holder.values and self._looptc_holder.scope.is_open:
            return self._looptc_holder.values[name]
        real, capture, place = self._looptc_real, self._looptc_capture, self._looptc_place
        kind, reads = type(real), capture.reads
        member = class_member(kind, name)
        if not isinstance(class_member(kind, "__getattribute__"), WrapperDescriptorType):
            refuse_effect(f"`{place.label}.{name}`")
        has_dict = bool(kind.__dictoffset__)
        if type(member) is MemberDescriptorType or (name == "__dict__" and has_dict):
            return super().__getattr__(name)
        if not hasattr(type(member), "__set__") and has_dict and name in vars(real):
            # Without the attribute, a look-up could run the user's code.
            is_code = member is not MISSING or hasattr(kind, "__getattr__")
            own = reads.attribute(place, "__dict__") if is_code else None
            found = reads.item(own, name, f"{place.label}.{name}") if own else reads.attribute(place, name)
            return capture.wrap(vars(real)[name], found)
        if has_dict and not hasattr(type(member), "__set__"):
            reads.require(place, "{1} not in {0}.__dict__", name)
        return _bound(self, kind, name)

    def __setattr__(self, name: str, value: Any) -> None:
        kind, holder, context = type(self._looptc_real), self._looptc_holder, current()
        member, setter = class_member(kind, name), class_member(kind, "__setattr__")
        is_slot = type(member) is MemberDescriptorType and "__slots__" in vars(member.__objclass__)
        is_plain = setter in (object.__setattr__, SimpleNamespace.__setattr__)
        if is_plain and type(member) is property:
            return _set_property(self, kind, name, value)
        is_stored = is_plain and (is_slot or (kind.__dictoffset__ and not hasattr(type(member), "__set__")))
        before = (
            ({} if name in holder.values else _present_value(self, name)) | holder.values if is_stored else {}
        )
        if _is_same_array(before.get(name), value):
            return None  # `self.w -= x` stores what was there.
        # Outside a loop, Python makes the assignment as fast, and needs no copy of what the call writes.
        is_wanted = context.can_restart and (bool(context.builder.scope.loops) or not context.has_fallback)
        if not (is_stored and is_wanted and isinstance(value, _ASSIGNABLE)):
            return super().__setattr__(name, value)
        holder.values |= before
        holder.assign(name, value)
        holder.unsure.add(name)
        context.part(Assignments).setdefault(holder, (self, {}))[1][name] = None
        # No other stand-in may be this object, and after an error Python must make the assignments so far.
        self._looptc_capture.compares_objects = context.catches = True
        return None


def _present_value(instance: Instance, name: str) -> dict[str, Any]:
    """The attribute by its name, if the object itself has one that paths can carry."""
    real = instance._looptc_real
    member = class_member(type(real), name)
    value = getattr(real, "__dict__", {}).get(name, MISSING)
    if type(member) is MemberDescriptorType:
        with suppress(AttributeError):
            value = member.__get__(real)
    return {name: getattr(instance, name)} if isinstance(value, _ASSIGNABLE) else {}


class MadeObject(_Outside, Copyable):
    """An object that the traced code has made. It holds its own attributes, and its `real` is the class."""

    _looptc_holder: Attributes

    def __init__(self, real: Any, capture: Wrapper, place: Place) -> None:
        super().__init__(real, capture, place)
        vars(self)["_looptc_holder"] = Attributes(real, real.__name__, vars(self))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        kind: type = self._looptc_real
        return kind

    def __getattr__(self, name: str) -> Any:
        return _bound(self, self._looptc_real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if class_member(self._looptc_real, "__setattr__") is object.__setattr__:
            store_attribute(self, name, value)
        else:
            _bound(self, self._looptc_real, "__setattr__")(name, value)

    def __eq__(self, other: object) -> Any:
        refuse_copied(self, "a comparison")
        return super().__eq__(other)

    def __hash__(self) -> int:
        refuse_copied(self, "its hash")
        return super().__hash__()

    def _looptc_fields(self) -> dict[str, Any]:
        return attributes_of(self)

    def _looptc_with(self, fields: dict[str, Any]) -> MadeObject:
        copy = type(self)(self._looptc_real, self._looptc_capture, self._looptc_place)
        vars(copy).update(fields)
        return copy


def store_attribute(target: Any, name: str, value: Any, /) -> None:
    """`object.__setattr__`."""
    if not issubclass(type(target), MadeObject):
        refuse_effect(f"`object.__setattr__` of a {target.__class__.__name__} from outside")
    kind = target._looptc_real
    member = class_member(kind, name)
    if hasattr(type(member), "__set__") and type(member) is not MemberDescriptorType:
        _set_property(target, kind, name, value)
    elif not (kind.__dictoffset__ or type(member) is MemberDescriptorType):
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    elif not _is_same_array(vars(target).get(name), value):
        refuse_copied(target, "an assignment to it")
        target._looptc_holder.assign(name, value)


def _set_property(instance: _Outside, kind: type, name: str, value: Any) -> None:
    if getattr(class_member(kind, name), "fset", None) is None:
        refuse_effect(f"an assignment to `{instance._looptc_place.label}.{name}`")
    _accessor(instance, kind, name, "fset")(value)


def attributes_of(made: MadeObject) -> dict[str, Any]:
    return {name: getattr(made, name) for name in vars(made) if not name.startswith("_looptc")}


def _is_same_array(present: Any, value: Any) -> bool:
    return present is value and isinstance(value, Tracer) and not value.is_scalar


class Super(_Outside):
    """`super(start, instance)`."""

    def __init__(self, start: Any, instance: _Outside) -> None:
        super().__init__((real_object(start), instance), instance._looptc_capture, instance._looptc_place)

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_looptc") or name == "__dict__":
            return object.__getattribute__(self, name)
        start, instance = self._looptc_real
        classes = (instance._looptc_real if isinstance(instance, Class) else instance.__class__).__mro__
        owner = next((base for base in classes[classes.index(start) + 1 :] if name in vars(base)), object)
        return (lambda: None) if (owner, name) == (object, "__init__") else _bound(instance, owner, name)


def _bound(instance: _Outside, kind: type, name: str) -> Any:
    """An attribute that the instance has from a class."""
    capture, member = instance._looptc_capture, class_member(kind, name)
    reads, label = capture.reads, f"{instance._looptc_place.label}.{name}"
    owner = reads.known(kind, kind.__name__)
    if member is MISSING or type(member) is MemberDescriptorType:
        reads.require(owner, "not hasattr({0}, {1})" if member is MISSING else "hasattr({0}, {1})", name)
        if class_member(kind, "__getattr__") is not MISSING and not name.startswith("__"):
            return _bound(instance, kind, "__getattr__")(name)
        if isinstance(instance, Instance):
            # A class in C may find attributes in a way of its own.
            reads.require(instance._looptc_place, "not hasattr({0}, {1})", name)
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    if type(member) is property:
        return _accessor(instance, kind, name, "fget")()
    if type(member) is classmethod:
        function = reads.attribute(reads.attribute(owner, name), "__func__", label)
        receiver = instance if isinstance(instance, Class) else capture.wrap(instance.__class__)
        return MethodType(capture.wrap(member.__func__, function), receiver)
    is_method = type(member) is FunctionType or is_decorated(member)
    if hasattr(type(member), "__get__") and not is_method and type(member) is not staticmethod:
        refuse_effect(f"`{label}`")
    found = capture.wrap(getattr(kind, name), reads.attribute(owner, name, label))
    return MethodType(found, instance) if is_method else found


def _accessor(instance: _Outside, kind: type, name: str, which: str) -> Callable[..., Any]:
    capture, member = instance._looptc_capture, class_member(kind, name)
    label = f"{instance._looptc_place.label}.{name}"
    if type(member) is not property:
        refuse_effect(f"`{label}`")
    place = capture.reads.attribute(capture.reads.known(kind, kind.__name__), name)
    return partial(
        capture.wrap(getattr(member, which), capture.reads.attribute(place, which, label)), instance
    )


def is_decorated(value: Any) -> bool:
    """Whether it is under `lt.jit` or `lt.kernel`."""
    return type(value).__module__ == "looptc.api.function" and hasattr(type(value), "__get__")


def instance_for(real: Any, capture: Wrapper, place: Place) -> Instance:
    stand_in: Instance = stand_in_class(type(real), Instance)(real, capture, place)
    return stand_in


def stand_in_class(kind: type, base: type) -> Any:
    """Python looks special methods up in the class, so each real class needs a class of stand-ins."""

    def forwarded(name: str) -> Callable[..., Any] | None:
        def method(self: _Outside, /, *args: Any, **kwargs: Any) -> Any:
            if name == "__call__" and type(class_member(kind, name)) is WrapperDescriptorType:
                refuse_effect(f"a call of `{self._looptc_place.label}`")
            return _bound(self, kind, name)(*args, **kwargs)

        return class_member(kind, name) and method

    defined = {name for owner in kind.__mro__[:-1] for name in vars(owner)} & _SPECIAL_METHODS
    made = type(kind.__name__, (base,), {name: forwarded(name) for name in defined})
    for protocol, flag in _MATCHED_AS.items():
        if kind.__flags__ & flag:
            protocol.register(made)
    return made


class Dict(_Outside, Mapping[Any, Any]):
    """Only the items that are read are guarded, since a dict of settings or of results may be large."""

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._looptc_real, name) or (name.startswith("_") and not is_traced(sys._getframe(1))):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        refuse_effect(f"`{self._looptc_place.label}.{name}`")

    def __contains__(self, key: Any) -> bool:
        key = self._real_key(key)
        is_there = key in self._looptc_real
        self._looptc_capture.reads.require(
            self._looptc_place, f"{{1}} {'not ' * (not is_there)}in {{0}}", key
        )
        return is_there

    def __getitem__(self, key: Any) -> Any:
        real, capture, key = self._looptc_real, self._looptc_capture, self._real_key(key)
        has_default = hasattr(type(real), "__missing__")
        if (has_default or key not in real) and key not in self:
            if has_default:
                refuse_effect(f"a missing item of `{self._looptc_place.label}`")
            raise KeyError(key)
        return capture.wrap(real[key], capture.reads.item(self._looptc_place, key))

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (a missing item may have a default)

    def __iter__(self) -> Iterator[Any]:
        capture, keys = self._looptc_capture, list(self._looptc_real)
        if all(type(key) is str for key in keys):
            capture.reads.require(self._looptc_place, "list({0}) == {1}", keys)
        else:
            test = "len({0}) == len({1}) and all(map({2}, {0}, {1}))"
            capture.reads.require(self._looptc_place, test, keys, operator.is_)
        return map(capture.wrap_key, keys)

    def __len__(self) -> int:
        self._looptc_capture.reads.require(self._looptc_place, f"len({{0}}) == {len(self._looptc_real)}")
        return len(self._looptc_real)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not (key in self and _is_same_array(self[key], value)):
            refuse_effect(f"an assignment to an item of `{self._looptc_place.label}`")

    def __eq__(self, other: object) -> Any:
        return dict(self) == other

    def __or__(self, other: Any) -> dict[Any, Any]:
        return {**self.copy(), **other}

    def __ror__(self, other: Any) -> dict[Any, Any]:
        return {**other, **self.copy()} if type(other) is dict else NotImplemented

    def copy(self) -> dict[Any, Any]:
        if type(self._looptc_real) is not dict:
            refuse_effect(f"a copy of `{self._looptc_place.label}`")
        return dict(self)

    def _real_key(self, key: Any) -> Any:
        if type(key) is tuple:
            return tuple(map(self._real_key, key))
        if isinstance(key, MadeObject) or type(key) is FunctionType:
            refuse_effect(f"this key of `{self._looptc_place.label}`")
        if isinstance(key, Tracer):
            return key.concrete("a dict key", "Index an array with it instead.")[()]
        return _pinned(key) if isinstance(key, _Outside) else real_object(concrete_number(key))


def _pinned(self: _Outside) -> Any:
    self._looptc_capture.reads.pin(self._looptc_place, self._looptc_real)
    return self._looptc_real
