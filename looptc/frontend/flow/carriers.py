"""The variables that carry values to the place where paths meet.

Traced values never live in them: each is a `Read`, which later assignments do not change.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.flow.containers import Copies, common_container
from looptc.frontend.flow.mixing import PythonNumbers, may_be_narrower, mixed_from, narrower_tag, parts_of
from looptc.frontend.flow.optional import without_flags
from looptc.frontend.flow.paths import Leaf, Path
from looptc.frontend.flow.sharing import Sharing, find_sharing
from looptc.frontend.flow.state import Changing, Moved, Rules, Slot, State, common_kind
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.labels import Label, code_of_label
from looptc.frontend.tracer.scalars import OUTGROWN, DataInt, python_int, python_number, require_exact
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.widened import (
    CODE,
    Widened,
    code_of,
    in_order,
    needs_code,
    number_of,
    of_kinds,
    stands_for_int,
)
from looptc.graph.dtypes import BOOL, FLOAT64, INT64, UINT64
from looptc.graph.nodes import DType, Node, Variable
from looptc.runtime.results import FRESH
from looptc.symbolic.dims import Dim, Shape

_MAX_EXTENT = 2**48  # No address space is larger.


class _Companions(dict[tuple[Variable, str, DType], Variable]):
    pass


def companions(slot: Slot) -> dict[str, DType]:
    """What goes beside a value. It is dead code unless an operation or a result depends on it."""
    if slot.kinds:
        return {"type": CODE}
    if slot.mixing:
        return {"is_python": BOOL} | ({"exact": slot.mixing.python_type} if slot.mixing.needs_exact else {})
    return {"origin": INT64} if slot.has_origin else {"is_narrower": BOOL} if slot.may_be_narrower else {}


def companion_values(slot: Slot, leaf: Leaf) -> list[Node]:
    _check_ints(leaf, slot.kind.dtype, None)
    if slot.kinds:
        return [code_of(leaf.value, leaf.kinds)]
    if slot.mixing:
        return parts_of(leaf, slot.mixing)
    if slot.may_be_narrower:
        return [narrower_tag(leaf, slot.kind.dtype)]
    return [leaf.origin or current().builder.literal(np.int64(FRESH))] if slot.has_origin else []


def scalar_from(slot: Slot, node: Node, parts: Sequence[Node]) -> Any:
    """The value that has these companions. Without them, it is known to be of the slot's own kind."""
    if slot.options:
        return Label(node, slot.options)
    if slot.kinds:
        return Widened(node, parts[0], in_order(sorted(slot.kinds, key=number_of)))
    if not slot.kind.is_weak:
        return mixed_from(node, list(parts), slot.mixing) if slot.mixing and parts else new_result(node)
    number = DataInt(node, slot.magnitude) if node.dtype == INT64 else python_number(node)
    if parts:
        number.is_narrower = parts[0]
    return number


class Carriers:
    """`donors` are paths whose values, if they are still in a variable, may as well stay there."""

    def __init__(self, state: State, donors: Sequence[Path], by_name: bool = False) -> None:
        context = current()
        self.state, self._donors = state, donors
        self._variables: dict[str, Variable] = {}
        self._new: list[str] = []
        self._extents: dict[Changing, Variable] = {}
        self._parts: dict[str, list[Variable]] = {}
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
            # They go with the variable, so that a tag which is only ever cleared is a reduction too.
            known = context.part(_Companions)
            self._parts[label] = [
                known.setdefault((variable, name, dtype), Variable(f"{label}_{name}", dtype, ()))
                for name, dtype in companions(slot).items()
            ]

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
                    parts = zip(self._parts[label], companion_values(slot, leaf), strict=True)
                    stores += [
                        (builder.target(own), x) for own, x in parts if x is not path.end.reads.get(own)
                    ]
            builder.assign([*stores, *self._extent_stores(extents)])
            moving = [
                (x, path.leaves[label].value) for label, x in self.state.moved.items() if label in path.leaves
            ]
            for into, contents in [(x, y.contents()) for x, y in moving if not x.shares_variables(y)]:
                into.restore(contents)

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
                stores += [
                    (builder.target(x), builder.literal(x.dtype.type(0))) for x in self._parts.get(label, ())
                ]
        builder.assign([*stores, *self._extent_stores(extents)])

    def _extent_stores(self, extents: dict[Changing, Dim]) -> list[tuple[Node, Node]]:
        builder = current().builder
        return [(builder.target(self._extents[dim]), builder.size_value(x)) for dim, x in extents.items()]

    def load(self, sharing: Sharing, arriving: Sequence[Path] = ()) -> dict[str, Any]:
        """The named values, read from the variables here. After a loop, only some paths are `arriving`."""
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
            if isinstance(entry, Moved):
                leaves[label] = entry.into.successor()
                continue
            variable = self._variables[label]
            shape: Shape = tuple(symbols[dim] if isinstance(dim, Changing) else dim for dim in entry.dims)
            node = builder.read(variable, shape if variable.shape is None else None)
            may_be_python = not arriving or any(
                label not in x.leaves or PythonNumbers.of(x.leaves[label]) for x in arriving
            )
            if entry.options:
                leaves[label] = Label(node, entry.options)
            elif entry.kinds:
                own = [x.leaves[label].kinds for x in arriving if label in x.leaves]
                kinds = (
                    in_order(chain(*own)) if own and len(own) == len(arriving) else self.state.kinds[label]
                )
                leaves[label] = of_kinds(node, builder.read(self._parts[label][0]), kinds)
            elif entry.kind.is_weak:
                is_tagged = not arriving or any(
                    label not in x.leaves or may_be_narrower(x.leaves[label], node.dtype) for x in arriving
                )
                leaves[label] = scalar_from(entry, node, [*map(builder.read, self._parts[label] * is_tagged)])
                numbers = self.state.numbers[label]
                if (
                    builder.scope.is_first_attempt
                    and self.state.is_loop
                    and not (arriving or numbers.held_by)
                ):
                    leaves[label].stands_for = numbers.constants, builder.scope
            elif entry.mixing and may_be_python:
                leaves[label] = scalar_from(entry, node, [*map(builder.read, self._parts[label])])
            else:
                storages[label] = Storage(node, entry.is_contiguous, name=label)
                if entry.has_origin and (
                    not arriving or any(label in x.leaves and x.leaves[label].origin for x in arriving)
                ):
                    storages[label].origin = builder.read(self._parts[label][0])
                leaves[label] = Tracer(storages[label], is_scalar=entry.kind.is_scalar)
        sharing.apply(storages)
        values, paths = {}, arriving or self._donors
        is_at_head = self.state.is_loop and not arriving
        for name, tree in self.state.trees.items():
            values[name] = None if is_at_head else common_container(name, paths)
            if values[name] is None:
                values[name] = tree.structure.unflatten([leaves[label] for label in tree.labels])
                if tree.containers:
                    current().part(Copies).record(name, values[name], paths)
        return without_flags(values)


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
    """A Python number that does not fit wraps, since its variable then has the number itself too."""
    builder = current().builder
    if leaf.kind is None:
        return code_of_label(leaf.value)
    if leaf.node is not None and leaf.exact is not None and dtype != leaf.node.dtype and not leaf.value.fits:
        sides = [builder.cast(side, dtype) for side in (leaf.exact, leaf.node)]
        return builder.apply("where", leaf.value.tag, *sides)
    if leaf.node is not None:
        return builder.cast(leaf.node, dtype)
    if (
        type(leaf.value) is int
        and leaf.value.bit_length() > 63
        and dtype.kind != "f"
        and leaf.value != -(2**63)
    ):
        raise TraceError(explain(OUTGROWN, "Use NumPy's `uint64`, which wraps."))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        number = float(leaf.value) if type(leaf.value) is int and dtype.kind == "f" else leaf.value
        return builder.literal(np.array([number]).astype(dtype)[0])


def _check_ints(leaf: Leaf, dtype: DType, is_taken: Node | None) -> None:
    """Where a float is to hold what may be an int, that must not be rounded."""
    builder, value = current().builder, leaf.value
    if dtype.itemsize < FLOAT64.itemsize or dtype.kind not in "fc" or not leaf.kinds:
        return
    if leaf.node is None:
        current().has_rounded_int |= isinstance(value, int | np.integer) and float(value) != int(value)
    elif getattr(value, "may_be_rounded", False):
        require_exact(leaf.node, stands_for_int(leaf.value, leaf.kinds), is_taken)
    elif leaf.node.dtype in (INT64, UINT64) and not leaf.magnitude.is_exact_as_float():
        require_exact(builder.cast(leaf.node, FLOAT64), None, is_taken)


def selected(condition: Node, first: Leaf, second: Leaf) -> Any | None:
    """One of two scalars, with no branch. None if they are not both scalars."""
    if not (first.kind and second.kind and first.kind.is_scalar and second.kind.is_scalar):
        return None
    builder, kind = current().builder, common_kind(first.kind, second.kind, promotes=True)
    if kind is None:
        return None

    choice = partial(builder.apply, "where", condition)

    kinds = in_order((*first.kinds, *second.kinds))
    dtype = np.result_type(*kinds) if needs_code(kinds) else kind.dtype
    node = choice(converted(first, dtype), converted(second, dtype))
    _check_ints(first, dtype, condition)
    _check_ints(second, dtype, builder.apply("logical_not", condition))
    if needs_code(kinds):
        return Widened(node, choice(*(code_of(x.value, x.kinds) for x in (first, second))), kinds)
    if kind.is_weak:
        number = (
            DataInt(node, first.magnitude | second.magnitude) if node.dtype == INT64 else python_number(node)
        )
        if any(may_be_narrower(leaf, node.dtype) for leaf in (first, second)):
            number.is_narrower = choice(narrower_tag(first, node.dtype), narrower_tag(second, node.dtype))
        return number
    numbers = [own for leaf in (first, second) if (own := PythonNumbers.of(leaf))]
    if not numbers:
        return new_result(node)
    mixing = (numbers[0] | numbers[-1]).mixing_with(kind.dtype)
    return mixed_from(node, [*map(choice, parts_of(first, mixing), parts_of(second, mixing))], mixing)
