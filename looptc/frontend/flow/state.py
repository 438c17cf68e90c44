"""Describes what several paths have in common: the types, shapes and facts that hold for all of them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.flow.paths import Leaf, Path, Tree, ValueKind
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.traced import Traced
from looptc.graph.dtypes import INT64
from looptc.symbolic.dims import Dim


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


@dataclass(frozen=True)
class Rules:
    """How the paths are named in errors. With `promotes`, NumPy scalars of two types take a common one."""

    first: str
    later: str
    promotes: bool


@dataclass(frozen=True)
class State:
    """Each entry is a slot, or the leaf that every path has. Use it in the scope where the paths meet."""

    rules: Rules
    trees: Mapping[str, Tree] = field(default_factory=dict)
    entries: Mapping[str, Slot | Leaf] = field(default_factory=dict)
    # The Python ints that have gone into each entry, which its type must hold.
    constants: Mapping[str, frozenset[int]] = field(default_factory=dict, compare=False)

    @property
    def slots(self) -> dict[str, Slot]:
        return {label: entry for label, entry in self.entries.items() if isinstance(entry, Slot)}

    def with_varying_scalars(self) -> State:
        """A loop's body must not take the first value of a number for the only one."""
        entries = {
            label: Slot(entry.kind, (), True)
            if isinstance(entry, Leaf) and entry.kind and entry.kind.is_scalar
            else entry
            for label, entry in self.entries.items()
        }
        return replace(self, entries=entries)

    def including(self, path: Path) -> State:
        """The description that also fits this path. A name that a path lacks may hold anything there."""
        for name, tree in path.trees.items():
            if name in self.trees:
                self._require_same_nesting(name, tree, path)
        entries, constants = dict(self.entries), dict(self.constants)
        extents = _Extents(path)
        for label, leaf in path.leaves.items():
            if type(leaf.value) is int:
                constants[label] = constants.get(label, frozenset()) | {leaf.value}
            known = entries.get(label, leaf)
            if isinstance(known, Leaf) and known.is_same(leaf) and _outlives_path(leaf):
                entries[label] = known
                continue
            kind = self._common_kind(label, known, leaf, constants.get(label, frozenset()), path)
            dims = known.dims if isinstance(known, Slot) else known.shape
            merged = tuple(map(extents.common, dims, leaf.shape))
            entries[label] = Slot(kind, merged, known.is_contiguous and leaf.is_contiguous)
        for label, slot in self.slots.items():
            if label not in path.leaves:
                entries[label] = replace(slot, dims=tuple(map(extents.unchanged, slot.dims)))
        return State(self.rules, {**path.trees, **self.trees}, entries, constants)

    def _require_same_nesting(self, name: str, tree: Tree, path: Path) -> None:
        known = self.trees[name]
        if known.structure == tree.structure or (
            sorted(known.labels) == sorted(tree.labels)
            and known.structure.type is tree.structure.type is dict
        ):
            return
        first, later = (_nesting(name, each) for each in (known, tree))
        missing = [label for label in (*known.labels, *tree.labels) if label != name]
        odd = next((x for x in missing if (x in known.labels) != (x in tree.labels)), None)
        advice = (
            f"Only one of them has `{odd}`. " * bool(odd) + "Give the same values, nested in the same way."
        )
        raise self._mismatch(name, first, later, advice, path)

    def _common_kind(
        self, label: str, known: Slot | Leaf, leaf: Leaf, constants: frozenset[int], path: Path
    ) -> ValueKind:
        old, new = known.kind, leaf.kind
        if old is None or new is None:
            first = str(old) if isinstance(known, Slot) or old else repr(known.value)
            advice = "Only numbers and arrays can differ as the function runs. Start from one of those."
            raise self._mismatch(label, first, str(new or repr(leaf.value)), advice, path)
        rank = len(known.dims if isinstance(known, Slot) else known.shape)
        if rank != len(leaf.shape):
            advice = "Give it the same number of axes throughout, for example by starting from `np.zeros`."
            raise self._mismatch(label, f"of rank {rank}", f"of rank {len(leaf.shape)}", advice, path)
        kind = common_kind(old, new, constants, self.rules.promotes)
        if kind is None:
            raise self._mismatch(label, str(old), str(new), "Convert one of them with `.astype`.", path)
        return kind

    def _mismatch(self, label: str, first: str, later: str, advice: str, path: Path) -> TraceError:
        cause = f"`{label}` is {first} {self.rules.first}, but {later} {self.rules.later}"
        return TraceError(explain(cause, advice, path.where))


def common_kind(
    left: ValueKind, right: ValueKind, constants: frozenset[int], promotes: bool
) -> ValueKind | None:
    """A Python number takes the other's type, unless that cannot hold one of the constants."""
    is_scalar = left.is_scalar or right.is_scalar
    if left.is_weak and right.is_weak:
        return ValueKind(np.result_type(left.dtype, right.dtype), True, True)
    if not (left.is_weak or right.is_weak or left.dtype == right.dtype or (promotes and is_scalar)):
        return None
    dtype = np.result_type(*(x.dtype.type(0).item() if x.is_weak else x.dtype for x in (left, right)))
    if dtype.kind == "f" and "f" not in (left.dtype.kind, right.dtype.kind):
        return None  # No integer type holds both an int64 and a uint64.
    if dtype.kind in "iu" and not all(np.iinfo(dtype).min <= x <= np.iinfo(dtype).max for x in constants):
        if dtype.itemsize == INT64.itemsize:
            return None
        dtype = INT64
    return ValueKind(dtype, is_scalar)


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
    return not isinstance(leaf.value, Traced) or leaf.value.scope.is_open


def _nesting(name: str, tree: Tree) -> str:
    if tree.labels == (name,):
        return "a single value"
    count, container = len(tree.labels), tree.structure.type or tuple
    return f"a {container.__name__} of {count} value{'s' * (count != 1)}"
