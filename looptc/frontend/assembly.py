"""Results that Python puts together after the call, from arrays and numbers: records, dates and objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from looptc.errors import Location, TraceError, explain
from looptc.frontend.flow.copied_objects import is_copied, refuse_copied
from looptc.frontend.numpy.records import Records
from looptc.frontend.python.capture import Capture
from looptc.frontend.python.changes import refuse_effect
from looptc.frontend.python.objects import Assignments, MadeObject, attributes_of
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import Encoded
from looptc.frontend.tracer.storage import Storage
from looptc.support.pytrees import flatten_tree, register_node


@dataclass(frozen=True)
class _Assembled:
    """A node of a pytree, which comes back as `make(*parts)`."""

    make: Callable[..., Any]
    parts: Sequence[Any]


register_node(_Assembled, lambda x: (x.parts, x.make), lambda make, parts: make(*parts))


class Assembly:
    """`is_kept` finds the containers that are results as they are."""

    def __init__(self, is_kept: Callable[[Any], bool], has_aliases: bool, where: Location | None) -> None:
        self._is_kept, self._has_aliases, self._where = is_kept, has_aliases, where
        self._capture = current().part(Capture)
        self._seen: dict[int, Any] = {}
        self._kept: set[int] = set()
        # The memory of the fields that are copied into records.
        self._copied: list[Storage] = []

    def flattened(self, result: Any) -> tuple[list[Any], Any]:
        """The leaves, and the structure that makes the real result of real leaves."""
        leaves, structure = flatten_tree(
            self._after_assignments(self._opened(result)), is_leaf=lambda x: id(x) in self._kept
        )
        if self._copied:
            self._refuse_shared_fields(leaves)
        return leaves, structure

    def _after_assignments(self, result: Any) -> Any:
        for instance, names in current().part(Assignments).values():
            real, place = self._capture.source_of(instance) or (None, None)
            if place is None or self._capture.has_reached(getattr(real, "__dict__", place)):
                refuse_effect("an assignment to an object whose `__dict__` is read", self._where)
            self._require_own_memory()
            parts = self._opened([instance, *(getattr(instance, name) for name in names)])
            result = _Assembled(partial(_after_assigning, tuple(names)), [result, *parts])
        return result

    def _require_own_memory(self) -> None:
        """A call with such arguments works on a copy, whose views nothing would find inside an object."""
        if self._has_aliases:
            cause = "with arguments that overlap in memory, an object's fields cannot be results"
            raise TraceError(explain(cause, "Pass a copy.", self._where))

    def _opened(self, tree: Any) -> Any:
        leaves, structure = flatten_tree(tree, lambda x: isinstance(x, Encoded) or self._is_kept(x))
        return structure.unflatten(map(self._opened_leaf, leaves))

    def _opened_leaf(self, leaf: Any) -> Any:
        if issubclass(type(leaf), MadeObject) and current().can_restart:
            if any(is_copied(x) and x.__class__ is leaf.__class__ for x in self._seen.values()):
                refuse_copied(leaf, "a result that has two")
            self._require_once(leaf)
            self._require_own_memory()
            fields = attributes_of(leaf)
            return _Assembled(
                partial(_new_object, leaf.__class__, tuple(fields)), self._opened([*fields.values()])
            )
        if not isinstance(leaf, Encoded) or (current().can_restart and self._is_outside(leaf)):
            self._kept.add(id(leaf))
            return leaf
        if not current().can_restart:
            cause = f"on a GPU or under `lower`, a result of type {leaf.dtype} cannot be compiled"
            raise TraceError(explain(cause, "Return arrays of numbers.", self._where))
        if isinstance(leaf, Records) and leaf.view_of and self._is_view_of_outside(leaf):
            source, key = leaf.view_of
            bounds = [
                (x.start, x.stop, x.step) if type(x) is slice else ("..." if x is ... else x) for x in key
            ]
            return _Assembled(_subscripted, self._opened([source, *bounds]))
        if not leaf.is_scalar or isinstance(leaf, Records):
            self._require_once(leaf)
        return self._encoded(leaf, is_copied=isinstance(leaf, Records))

    def _encoded(self, value: Any, is_copied: bool) -> Any:
        if isinstance(value, Encoded):
            return _Assembled(value.maker(), [self._encoded(part, is_copied) for part in value.parts])
        self._copied += [value.storage] * is_copied
        return value

    def _is_outside(self, value: Any) -> bool:
        return self._capture.source_of(value) is not None

    def _is_view_of_outside(self, records: Records) -> bool:
        return self._is_outside(records) or bool(
            records.view_of and self._is_view_of_outside(records.view_of[0])
        )

    def _require_once(self, value: Any) -> None:
        if id(value) in self._seen:
            cause = f"a result that holds one {value.__class__.__name__} twice cannot be compiled"
            raise TraceError(explain(cause, "Return it once.", self._where))
        self._seen[id(value)] = value

    def _refuse_shared_fields(self, leaves: Sequence[Any]) -> None:
        arrays = (x for x in leaves if isinstance(x, Tracer) and not (x.is_scalar or isinstance(x, Encoded)))
        uses = Counter(array.storage for array in arrays)
        for storage in self._copied:
            others = storage.rivals | storage.perhaps_shared
            is_outside = storage.origin is not None or any(x.position is not None for x in (storage, *others))
            if is_outside or uses[storage] > 1 or not others.isdisjoint(uses):
                cause = "these records may share memory with an argument or another result, and are returned"
                raise TraceError(explain(cause, "Return a `.copy()`, or the position.", self._where))


def _after_assigning(names: Sequence[str], result: Any, target: Any, *values: Any) -> Any:
    for name, value in zip(names, values, strict=True):
        object.__setattr__(target, name, value)
    return result


def _new_object(kind: type, names: Sequence[str], *values: Any) -> Any:
    """Its `__init__` has been traced."""
    made: Any = object.__new__(kind)
    return _after_assigning(names, made, made, *values)


def _subscripted(array: Any, *bounds: Any) -> Any:
    return array[tuple(slice(*x) if type(x) is tuple else ... if type(x) is str else x for x in bounds)]
