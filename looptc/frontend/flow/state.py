"""Describes what several paths have in common: the types, shapes and facts that hold for all of them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.flow.births import Births
from looptc.frontend.flow.copied_objects import copy_from_now_on, has_ended
from looptc.frontend.flow.mixing import Mixing, PythonNumbers, may_be_narrower
from looptc.frontend.flow.optional import make_optional
from looptc.frontend.flow.paths import Leaf, Path, Tree, ValueKind
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.labels import Label, options_of
from looptc.frontend.tracer.lessons import Lessons, call_site
from looptc.frontend.tracer.magnitudes import ANY, SMALL, Magnitude
from looptc.frontend.tracer.traced import Traced
from looptc.frontend.tracer.widened import in_order, needs_code
from looptc.graph.dtypes import BFLOAT16, INT64
from looptc.symbolic.dims import Dim


class PathMismatch(TraceError):
    """No one variable can hold what two paths give to a name."""


@dataclass(frozen=True)
class Changing:
    """An extent that differs from path to path. Those of one `group` are equal, and at least `least`."""

    group: int
    least: int


@dataclass(frozen=True)
class Slot:
    """A value that differs from path to path, and so needs a variable."""

    kind: ValueKind
    dims: tuple[Dim | Changing, ...]
    is_contiguous: bool
    magnitude: Magnitude = ANY
    mixing: Mixing | None = None
    has_origin: bool = False
    may_be_narrower: bool = False
    # The classes of a `Widened`.
    kinds: frozenset[type] = frozenset()
    # The values of a `Label`.
    options: frozenset[Any] = frozenset()


@dataclass(frozen=True, eq=False)
class Moved:
    """Collections that differ from path to path, and all go into the variables of one of them."""

    into: Collection


@dataclass(frozen=True)
class Rules:
    """How the paths are named in errors. With `promotes`, they are those of Python's own statements."""

    first: str
    later: str
    promotes: bool
    are_items: bool = False

    @property
    def widens(self) -> bool:
        """Whether NumPy scalars of two types may meet."""
        return self.promotes or self.are_items


@dataclass(frozen=True)
class State:
    """Each entry is a slot, or the leaf that every path has. Use it in the scope where the paths meet."""

    rules: Rules
    trees: Mapping[str, Tree] = field(default_factory=dict)
    entries: Mapping[str, Slot | Moved | Leaf] = field(default_factory=dict)
    numbers: Mapping[str, PythonNumbers] = field(default_factory=dict, compare=False)
    kinds: Mapping[str, tuple[type, ...]] = field(default_factory=dict, compare=False)
    is_loop: bool = False

    @property
    def slots(self) -> dict[str, Slot]:
        return {label: entry for label, entry in self.entries.items() if isinstance(entry, Slot)}

    @property
    def moved(self) -> dict[str, Collection]:
        return {label: entry.into for label, entry in self.entries.items() if isinstance(entry, Moved)}

    def with_varying_scalars(self) -> State:
        """A loop's body must not take the first value of a number for the only one."""
        entries = {
            label: replace(
                self._slot(label, entry.kind, (), True, _carried(entry)),
                may_be_narrower=may_be_narrower(entry, entry.kind.dtype),
            )
            if isinstance(entry, Leaf) and entry.kind and entry.kind.is_scalar
            else entry
            for label, entry in self.entries.items()
        }
        for label, entry in self.entries.items():
            if isinstance(entry, Leaf) and type(entry.value) is Label:
                entries[label] = _slot_of_labels(options_of(entry.value))
        return replace(self, entries=entries, is_loop=True)

    def _slot(
        self,
        label: str,
        kind: ValueKind,
        dims: tuple[Dim | Changing, ...],
        is_contiguous: bool,
        magnitude: Magnitude,
    ) -> Slot:
        if self.rules.widens and kind.is_scalar and needs_code(kinds := self.kinds.get(label, ())):
            return Slot(ValueKind(np.result_type(*kinds), True), (), True, kinds=frozenset(kinds))
        if kind.is_weak:
            return Slot(kind, dims, is_contiguous, magnitude if kind.dtype.kind in "bi" else ANY)
        mixing = (
            self.numbers[label].mixing_with(kind.dtype) if label in self.numbers and kind.is_scalar else None
        )
        return Slot(kind, dims, is_contiguous, mixing=mixing)

    def including(self, path: Path) -> State:
        """The description that also fits this path. A name that a path lacks may hold anything there."""
        for name, tree in path.trees.items():
            if name in self.trees:
                self._allow_none(name, path)
                self._require_same_nesting(name, tree, path)
        found = {label: own for label, leaf in path.leaves.items() if (own := PythonNumbers.of(leaf))}
        numbers = {**self.numbers, **{label: own | self.numbers.get(label) for label, own in found.items()}}
        kinds = {
            **self.kinds,
            **{k: in_order((*self.kinds.get(k, ()), *x.kinds)) for k, x in path.leaves.items()},
        }
        entries, extents = dict(self.entries), _Extents(path)
        state = replace(
            self, trees={**path.trees, **self.trees}, entries=entries, numbers=numbers, kinds=kinds
        )
        for label, leaf in path.leaves.items():
            known = entries.get(label, leaf)
            if isinstance(known, Leaf) and known.is_same(leaf) and _outlives_path(leaf):
                entries[label] = known
                continue
            if isinstance(known, Moved) or issubclass(type(leaf.value), Collection):
                entries[label] = state._moving(label, known, leaf, path)
                continue
            both = (
                known.options if isinstance(known, Slot) else options_of(known.value),
                options_of(leaf.value),
            )
            if all(both) and self.rules.widens and len({type(x) for own in both for x in own}) == 1:
                entries[label] = _slot_of_labels(both[0] | both[1])
                continue
            kind = self._common_kind(label, known, leaf, path)
            dims = known.dims if isinstance(known, Slot) else known.shape
            merged = tuple(map(extents.common, dims, leaf.shape))
            magnitude = known.magnitude | leaf.magnitude
            if self.is_loop and kind.is_weak and kind.dtype.kind in "bi":
                with current().builder.visit(path.end):
                    magnitude = ANY if known.magnitude == ANY else _carried(leaf)
            slot = state._slot(label, kind, merged, known.is_contiguous and leaf.is_contiguous, magnitude)
            had_origin = known.has_origin if isinstance(known, Slot) else known.origin is not None
            was_narrower = (
                may_be_narrower(known, kind.dtype)
                if isinstance(known, Leaf)
                else known.may_be_narrower or known.kind != kind
            )
            entries[label] = replace(
                slot,
                has_origin=not kind.is_scalar and (had_origin or leaf.origin is not None),
                may_be_narrower=slot.kind.is_weak
                and kind.dtype.kind in "if"
                and (was_narrower or may_be_narrower(leaf, kind.dtype)),
            )
        for label, slot in self.slots.items():
            if label not in path.leaves:
                entries[label] = replace(slot, dims=tuple(map(extents.unchanged, slot.dims)))
        return state

    def _allow_none(self, name: str, path: Path) -> None:
        """A loop that starts from None has its first trip peeled first, which often leaves no test in it."""
        are_none = [
            type(x) is Leaf and x.value is None for x in (self.entries.get(name), path.leaves.get(name))
        ]
        if self.rules.promotes and are_none[0] != are_none[1]:
            lessons, key = current().part(Lessons), ("peeled", name, call_site())
            if not (self.is_loop and are_none[0]) or lessons.recall(key):
                make_optional(name)
            lessons.note(key, True)

    def _moving(self, label: str, known: Slot | Moved | Leaf, leaf: Leaf, path: Path) -> Moved:
        first: Any = known.into if isinstance(known, Moved) else getattr(known, "value", known)
        if not issubclass(type(first), Collection) or type(first).__mro__ != type(leaf.value).__mro__:
            kinds = (
                f"a {x.__class__.__name__}" if issubclass(type(x), Collection) else "not"
                for x in (first, leaf.value)
            )
            raise self._mismatch(label, next(kinds), next(kinds), "Give it one type throughout.", path)
        names = sum(other.value is leaf.value for other in path.leaves.values())
        if names > 1 or any(x.shares_variables(first) for name, x in self.moved.items() if name != label):
            cause = f"`{label}` is the same {first.__class__.__name__} as another name on only some paths"
            raise first.refusal(cause, "Give the other name a copy.")
        if not isinstance(known, Moved):
            known = Moved(first.successor())
            first.move()
        has_changed = known.into.admit(leaf.value)
        leaf.value.move()
        return Moved(known.into) if has_changed else known

    def _require_same_nesting(self, name: str, tree: Tree, path: Path) -> None:
        known = self.trees[name]
        is_dict = known.structure.type is tree.structure.type is dict
        if known.structure == tree.structure:
            return
        if is_dict and sorted(known.labels) == sorted(tree.labels):
            if not self.rules.promotes:
                return  # The state of `lt.cond` and its relatives keeps its first order.
            raise self._mismatch(name, "in one order", "in another", "Give the keys in one order.", path)
        if self.rules.promotes:
            current().part(Births).make_native(x for each in (known, tree) for x in each.containers)
        first, later = (_nesting(name, each) for each in (known, tree))
        missing = [label for label in (*known.labels, *tree.labels) if label != name]
        odd = next((x for x in missing if (x in known.labels) != (x in tree.labels)), None)
        advice = (
            f"Only one of them has `{odd}`. " * bool(odd) + "Give the same values, nested in the same way."
        )
        raise self._mismatch(name, first, later, advice, path)

    def _common_kind(self, label: str, known: Slot | Leaf, leaf: Leaf, path: Path) -> ValueKind:
        old, new = known.kind, leaf.kind
        if old is None or new is None or getattr(known, "options", None):
            copy_from_now_on(getattr(known, "value", None), leaf.value)
            first = str(old) if isinstance(known, Slot) or old else repr(known.value)
            advice = "Only numbers and arrays can differ as the function runs. Start from one of those."
            raise self._mismatch(label, first, str(new or repr(leaf.value)), advice, path)
        rank = len(known.dims if isinstance(known, Slot) else known.shape)
        if rank != len(leaf.shape):
            advice = "Give it the same number of axes throughout, for example by starting from `np.zeros`."
            raise self._mismatch(label, f"of rank {rank}", f"of rank {len(leaf.shape)}", advice, path)
        kind = common_kind(old, new, self.rules.widens)
        if kind is None:
            raise self._mismatch(label, str(old), str(new), "Convert one of them with `.astype`.", path)
        return kind

    def _mismatch(self, label: str, first: str, later: str, advice: str, path: Path) -> TraceError:
        cause = f"`{label}` is {first} {self.rules.first}, but {later} {self.rules.later}"
        return PathMismatch(explain(cause, advice, path.where))


def _slot_of_labels(options: frozenset[Any]) -> Slot:
    return Slot(ValueKind(INT64, True), (), True, options=options)


def _carried(leaf: Leaf) -> Magnitude:
    is_int = leaf.kind is not None and leaf.kind.is_weak and leaf.kind.dtype.kind in "bi"
    return SMALL if is_int and leaf.magnitude.is_small() else ANY


def common_kind(left: ValueKind, right: ValueKind, promotes: bool) -> ValueKind | None:
    """Beside a NumPy scalar, a Python number is held in that one's type, with a tag."""
    is_scalar = left.is_scalar or right.is_scalar
    if (left.dtype == BFLOAT16) != (right.dtype == BFLOAT16):
        return None
    if left.is_weak != right.is_weak:
        return ValueKind(right.dtype if left.is_weak else left.dtype, is_scalar)
    if not (left.is_weak or left.dtype == right.dtype or (promotes and is_scalar)):
        return None
    dtype = np.result_type(left.dtype, right.dtype)
    if dtype.kind == "f" and "f" not in (left.dtype.kind, right.dtype.kind):
        return None  # No integer type holds both an int64 and a uint64.
    return ValueKind(dtype, is_scalar, left.is_weak)


class _Extents:
    """Takes one more path into account. Two extents stay in one group while they change alike."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._groups: dict[Hashable, int] = {}

    def common(self, known: Dim | Changing, dim: Dim) -> Dim | Changing:
        builder, shapes = current().builder, current().shapes
        if isinstance(known, Changing):
            least = known.least
        elif _is_in_scope(known):
            with builder.visit(self._path.end):
                if shapes.equal(known, dim) or (shapes.proves(known - dim) and shapes.proves(dim - known)):
                    return known
            least = _least(known)
        else:
            least = 0
        with builder.visit(self._path.end):
            return Changing(self._group(known, dim), min(least, _least(dim)))

    def unchanged(self, known: Dim | Changing) -> Dim | Changing:
        return Changing(self._group(known, None), known.least) if isinstance(known, Changing) else known

    def _group(self, known: Dim | Changing, dim: Dim | None) -> int:
        return self._groups.setdefault((known, dim), len(self._groups))


def _least(dim: Dim) -> int:
    """Only two facts about an extent matter: that it is not empty, and that it does not broadcast."""
    return next((least for least in (2, 1) if current().shapes.proves(dim - least)), 0)


def _is_in_scope(dim: Dim) -> bool:
    shapes = current().shapes
    return shapes.scoped_names(dim) <= shapes.facts.symbols


def _outlives_path(leaf: Leaf) -> bool:
    if leaf.dim is not None:
        return _is_in_scope(leaf.dim)
    if has_ended(leaf.value):
        return False
    return not isinstance(leaf.value, Traced) or leaf.value.scope.is_open


def _nesting(name: str, tree: Tree) -> str:
    if tree.labels == (name,):
        return "a single value"
    count, container = len(tree.labels), tree.structure.type or tuple
    return f"a {container.__name__} of {count} value{'s' * (count != 1)}"
