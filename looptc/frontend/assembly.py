"""Results that Python puts together after the call, from arrays and numbers: records, dates and objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from looptc.errors import Location, TraceError, explain
from looptc.frontend.numpy.records import Records
from looptc.frontend.python.capture import Capture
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

    def __init__(self, is_kept: Callable[[Any], bool], where: Location | None) -> None:
        self._is_kept, self._where = is_kept, where
        self._capture = current().part(Capture)
        self._seen: dict[int, Any] = {}
        self._kept: set[int] = set()
        # The memory of the fields that are copied into records.
        self._copied: list[Storage] = []

    def flattened(self, result: Any) -> tuple[list[Any], Any]:
        """The leaves, and the structure that makes the real result of real leaves."""
        leaves, structure = flatten_tree(self._opened(result), is_leaf=lambda x: id(x) in self._kept)
        if self._copied:
            self._refuse_shared_fields(leaves)
        return leaves, structure

    def _opened(self, tree: Any) -> Any:
        leaves, structure = flatten_tree(tree, lambda x: isinstance(x, Encoded) or self._is_kept(x))
        return structure.unflatten(map(self._opened_leaf, leaves))

    def _opened_leaf(self, leaf: Any) -> Any:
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


def _subscripted(array: Any, *bounds: Any) -> Any:
    return array[tuple(slice(*x) if type(x) is tuple else ... if type(x) is str else x for x in bounds)]
