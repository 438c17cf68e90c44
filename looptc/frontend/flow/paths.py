"""The named values with which one path through the function reaches a loop's head or a branch's end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import optree

from looptc.errors import Location, user_location
from looptc.frontend.flow.copied_objects import opened
from looptc.frontend.flow.optional import with_flags
from looptc.frontend.tracer.array import Layout, Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.magnitudes import ANY, Magnitude
from looptc.frontend.tracer.mixed import PYTHON_TYPES, Mixed
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import SymbolicInt, SymbolicNumber, magnitude_of, number_node
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.widened import kinds_of
from looptc.graph.dtypes import is_supported
from looptc.graph.nodes import DType, Node
from looptc.graph.recorder import Scope
from looptc.runtime.results import FRESH, VIEW_OF_ARGUMENT
from looptc.support.pytrees import MUTABLE_NODES, flatten_tree
from looptc.symbolic.dims import Dim, Shape

Values: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class ValueKind:
    """An array, a NumPy scalar, or if `is_weak` a Python number."""

    dtype: DType
    is_scalar: bool
    is_weak: bool = False

    def __str__(self) -> str:
        if self.is_weak:
            return f"a Python {type(self.dtype.type(0).item()).__name__}"
        return str(self.dtype)


@dataclass(frozen=True, eq=False)
class Leaf:
    """One value as it was at the end of the path. A constant has no `node`, and a non-number no `kind`."""

    value: Any
    kind: ValueKind | None = None
    node: Node | None = None
    dim: Dim | None = None
    storage: Storage | None = None
    is_contiguous: bool = True
    # A bound, for a Python int.
    magnitude: Magnitude = ANY
    # The Python number in a `Mixed`.
    exact: Node | None = None
    # For an array that may be an argument or a view of one, which that is.
    origin: Node | None = None
    # For a number, the classes that it may have.
    kinds: tuple[type, ...] = ()

    @staticmethod
    def of(value: Any) -> Leaf:
        leaf = Leaf._of(value)
        return (
            replace(leaf, kinds=kinds_of(value))
            if leaf.kind and not (leaf.node and leaf.node.shape)
            else leaf
        )

    @staticmethod
    def _of(value: Any) -> Leaf:
        if isinstance(value, SymbolicNumber) or type(value) in PYTHON_TYPES:
            node = number_node(value) if isinstance(value, SymbolicNumber) else None
            dim = value.dim if isinstance(value, SymbolicInt) else None
            leaf = Leaf(value, ValueKind(PYTHON_TYPES[value.__class__], True, True), node, dim)
            return replace(leaf, magnitude=magnitude_of(value)) if isinstance(value, int) else leaf
        if isinstance(value, Mixed):
            return Leaf(
                value, ValueKind(value.dtype, True), value.node, exact=as_array(value.python_side).node
            )
        if isinstance(value, Tracer | np.ndarray):
            array = as_array(value)
            storage = None if array.is_scalar else array.storage
            kind = ValueKind(array.dtype, array.is_scalar)
            is_contiguous = array.layout == Layout.CONTIGUOUS
            return Leaf(value, kind, array.node, None, storage, is_contiguous, origin=_origin(array))
        if isinstance(value, np.generic) and is_supported(value.dtype):
            return Leaf(value, ValueKind(value.dtype, True))
        if isinstance(value, Collection):
            value.check_alive()
        return Leaf(value)

    @property
    def shape(self) -> Shape:
        return () if self.node is None else tuple(map(current().shapes.simplify, self.node.shape))

    def is_same(self, other: Leaf) -> bool:
        if self.value is other.value:
            return True
        if self.dim is not None and other.dim is not None:
            return current().shapes.equal(self.dim, other.dim)
        is_constant = self.node is None and (self.kind is not None or isinstance(self.value, str | np.dtype))
        # The text tells -0.0 from 0.0, and is the same for two NaNs.
        return is_constant and type(self.value) is type(other.value) and repr(self.value) == repr(other.value)


def _origin(array: Tracer) -> Node | None:
    builder, storage = current().builder, array.storage
    if array.is_scalar or not current().can_restart or (storage.position is None and storage.origin is None):
        return None
    for owner in (storage, *storage.rivals) if array.view_ops else ():
        owner.lends_views = True
    if storage.origin is None:
        return builder.literal(np.int64(VIEW_OF_ARGUMENT if array.view_ops else storage.position or 0))
    if not array.view_ops:
        return storage.origin
    return builder.apply(
        "where", builder.apply("equal", storage.origin, FRESH), storage.origin, VIEW_OF_ARGUMENT
    )


@dataclass(frozen=True)
class Tree:
    """How a named value is built from leaves, each labelled as the user would write it."""

    structure: optree.PyTreeSpec
    labels: tuple[str, ...]
    containers: Sequence[Any] = field(compare=False)


@dataclass(frozen=True, eq=False)
class Path:
    """`end` is an empty scope at the end of the path, for the statements that hand its values on."""

    values: Values
    trees: Mapping[str, Tree]
    leaves: Mapping[str, Leaf]
    end: Scope
    where: Location | None

    @property
    def containers(self) -> list[Any]:
        return [container for tree in self.trees.values() for container in tree.containers]


def flatten_value(value: Any) -> tuple[list[Any], optree.PyTreeSpec, list[Any]]:
    """The leaves, the structure, and the containers in it that can be changed."""
    containers: list[Any] = []

    def note(node: Any) -> bool:
        if type(node) in MUTABLE_NODES:
            containers.append(node)
        return False

    return *flatten_tree(opened(value), is_leaf=note), containers


def end_path(values: Values) -> Path:
    trees: dict[str, Tree] = {}
    leaves: dict[str, Leaf] = {}
    for name, value in with_flags(values).items():
        items, structure, containers = flatten_value(value)
        labels = tuple(name + "".join(f"[{step!r}]" for step in steps) for steps in structure.paths())
        trees[name] = Tree(structure, labels, containers)
        leaves.update(zip(labels, map(Leaf.of, items), strict=True))
    return Path(values, trees, leaves, current().builder.mark(), user_location())
