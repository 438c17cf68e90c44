"""The variables that carry values to the place where paths meet.

Traced values never live in them: each is a `Read`, which later assignments do not change.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from looptc.frontend.flow.paths import Leaf, Path
from looptc.frontend.flow.sharing import Sharing, find_sharing
from looptc.frontend.flow.state import Changing, Rules, Slot, State
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_operand, narrowed, node_of_type
from looptc.frontend.tracer.scalars import python_int, python_number
from looptc.frontend.tracer.storage import Storage
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import DType, Node, Variable
from looptc.symbolic.dims import Dim, Shape

_MAX_EXTENT = 2**48  # No address space is larger.


class Carriers:
    """`donors` are paths whose values, if they are still in a variable, may as well stay there."""

    def __init__(self, state: State, donors: Sequence[Path], by_name: bool = False) -> None:
        context = current()
        self.state = state
        self._variables: dict[str, Variable] = {}
        self._new: list[str] = []
        self._extents: dict[Changing, Variable] = {}
        for label, slot in state.slots.items():
            changing = [dim for dim in slot.dims if isinstance(dim, Changing)]
            for dim in changing:
                self._extents.setdefault(dim, Variable(f"{label}.shape[{slot.dims.index(dim)}]", INT64, ()))
            variable = None if changing else self._reusable(label, slot, donors, by_name)
            if variable is None:
                fixed = tuple(dim for dim in slot.dims if not isinstance(dim, Changing))
                variable = Variable(label, slot.kind.dtype, None if changing else fixed)
                context.carriers[variable] = context.builder.scope
                self._new.append(label)
            self._variables[label] = variable

    def _reusable(self, label: str, slot: Slot, donors: Sequence[Path], by_name: bool) -> Variable | None:
        """With one variable for `s` in a whole nest, `s += x` is seen as a reduction at any depth."""
        context = current()
        held = [path.leaves[label].node for path in donors if label in path.leaves]
        for variable, read in context.builder.scope.reads.items():
            fits = variable in context.carriers and (variable.dtype, variable.shape) == (
                slot.kind.dtype,
                slot.dims,
            )
            if not fits or variable in self._variables.values():
                continue
            if variable.name == label and (by_name or read in held):
                return variable
            if slot.dims and read in held and not self.state.rules.promotes:
                return variable
        return None

    def store(self, path: Path) -> None:
        """Assigns the path's values at its end, all at once."""
        builder = current().builder
        with builder.visit(path.end):
            stores: list[tuple[Node, Node]] = []
            extents: dict[Changing, Dim] = {}
            for label, slot in self.state.slots.items():
                if label in path.leaves:
                    leaf, variable = path.leaves[label], self._variables[label]
                    shape = tuple(
                        extents.setdefault(dim, extent) if isinstance(dim, Changing) else dim
                        for dim, extent in zip(slot.dims, leaf.shape, strict=True)
                    )
                    value = builder.conform(converted(leaf, slot.kind.dtype), shape)
                    present = path.end.reads.get(variable)
                    if value is not present:
                        updated = None if variable.shape is None else present
                        stores += builder.changed_parts(builder.target(variable, shape), updated, value)
            builder.assign([*stores, *self._extent_stores(extents)])

    def clear(self, skipping: Path | None = None) -> None:
        """Fills the new variables with zeros, here, for the paths that will not assign them."""
        builder = current().builder
        stores: list[tuple[Node, Node]] = []
        extents: dict[Changing, Dim] = {}
        for label in self._new:
            if skipping is None or label not in skipping.leaves:
                slot = self.state.slots[label]
                shape = tuple(
                    extents.setdefault(dim, dim.least) if isinstance(dim, Changing) else dim
                    for dim in slot.dims
                )
                zeros = builder.full(shape, slot.kind.dtype.type(0))
                stores.append((builder.target(self._variables[label], shape), zeros))
        builder.assign([*stores, *self._extent_stores(extents)])

    def _extent_stores(self, extents: dict[Changing, Dim]) -> list[tuple[Node, Node]]:
        builder = current().builder
        return [(builder.target(self._extents[dim]), builder.size_value(x)) for dim, x in extents.items()]

    def load(self, sharing: Sharing) -> dict[str, Any]:
        """The named values, read from the variables here."""
        builder = current().builder
        symbols = {
            dim: builder.let(builder.read(variable), variable.name, dim.least, _MAX_EXTENT)
            for dim, variable in self._extents.items()
        }
        leaves: dict[str, Any] = {}
        storages: dict[str, Storage] = {}
        for label, entry in self.state.entries.items():
            if isinstance(entry, Leaf):
                leaves[label] = entry.value if entry.dim is None else python_int(entry.dim)
                continue
            variable = self._variables[label]
            shape: Shape = tuple(symbols[dim] if isinstance(dim, Changing) else dim for dim in entry.dims)
            node = builder.read(variable, shape if variable.shape is None else None)
            if entry.kind.is_weak:
                leaves[label] = python_number(node)
            else:
                storages[label] = Storage(node, entry.is_contiguous, name=label)
                leaves[label] = Tracer(storages[label], is_scalar=entry.kind.is_scalar)
        sharing.apply(storages)
        return {
            name: tree.structure.unflatten([leaves[label] for label in tree.labels])
            for name, tree in self.state.trees.items()
        }


def merge(paths: Sequence[Path], rules: Rules, may_fail: bool) -> tuple[Carriers, Sharing]:
    """Stores each path's values. Call it before adding the statements of the paths, and `load` after."""
    state = State(rules)
    for path in paths:
        state = state.including(path)
    carriers = Carriers(state, paths, by_name=rules.promotes)
    if may_fail or any(path.leaves.keys() != state.entries.keys() for path in paths):
        carriers.clear()
    for path in paths:
        carriers.store(path)
    return carriers, find_sharing(paths, state.slots)


def converted(leaf: Leaf, dtype: DType) -> Node:
    if leaf.node is None:
        return node_of_type(as_operand(leaf.value), dtype)
    is_python_int = leaf.kind is not None and leaf.kind.is_weak and leaf.node.dtype == INT64
    return narrowed(leaf.node, dtype) if is_python_int else current().builder.cast(leaf.node, dtype)
