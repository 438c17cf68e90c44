"""The named values with which one path through the function reaches a loop's head or a branch's end."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import optree

from looptc.errors import Location, user_location
from looptc.frontend.tracer.array import Layout, Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import SymbolicInt, SymbolicNumber, number_node
from looptc.frontend.tracer.storage import Storage
from looptc.graph.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, is_supported
from looptc.graph.nodes import DType, Node
from looptc.graph.recorder import Scope
from looptc.support.pytrees import flatten_tree
from looptc.symbolic.dims import Dim, Shape

Values: TypeAlias = Mapping[str, Any]

_PYTHON_TYPES = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}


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

    @staticmethod
    def of(value: Any) -> Leaf:
        if isinstance(value, SymbolicNumber):
            node = number_node(value)
            dim = value.dim if isinstance(value, SymbolicInt) else None
            return Leaf(value, ValueKind(node.dtype, True, True), node, dim)
        if type(value) in _PYTHON_TYPES:
            return Leaf(value, ValueKind(_PYTHON_TYPES[type(value)], True, True))
        if isinstance(value, Tracer | np.ndarray):
            array = as_array(value)
            storage = None if array.is_scalar else array.storage
            kind = ValueKind(array.dtype, array.is_scalar)
            return Leaf(value, kind, array.node, None, storage, array.layout == Layout.CONTIGUOUS)
        if isinstance(value, np.generic) and is_supported(value.dtype):
            return Leaf(value, ValueKind(value.dtype, True))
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


@dataclass(frozen=True)
class Tree:
    """How a named value is built from leaves, each labelled as the user would write it."""

    structure: optree.PyTreeSpec
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Path:
    """`end` is an empty scope at the end of the path, for the statements that hand its values on."""

    values: Values
    trees: Mapping[str, Tree]
    leaves: Mapping[str, Leaf]
    end: Scope
    where: Location | None


def end_path(values: Values) -> Path:
    trees: dict[str, Tree] = {}
    leaves: dict[str, Leaf] = {}
    for name, value in values.items():
        items, structure = flatten_tree(value)
        labels = tuple(name + "".join(f"[{step!r}]" for step in steps) for steps in structure.paths())
        trees[name] = Tree(structure, labels)
        leaves.update(zip(labels, map(Leaf.of, items), strict=True))
    return Path(values, trees, leaves, current().builder.mark(), user_location())
