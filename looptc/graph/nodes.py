"""The tensor graph: immutable values, each made by one operation."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, assert_never

import numpy as np

from looptc.errors import Location
from looptc.support.walk import postorder
from looptc.symbolic.dims import Dim, Shape, symbols_in

DType: TypeAlias = np.dtype[Any]
NDArray: TypeAlias = np.ndarray[Any, Any]

# The name of a variable that the user has given none.
UNNAMED = "array"


class Terminal:
    """An operation with no inputs."""


class View:
    """An operation that NumPy can do without a copy: each element is one of its only input's."""


@dataclass(frozen=True)
class Input(Terminal):
    """An argument: an array, or a float at rank 0.

    `strides` is None for a C-contiguous array. Otherwise it holds each axis's step in bytes: the item
    size on an axis that is known to be dense, and a symbol on the others.
    """

    position: int
    name: str
    strides: Shape | None = None


@dataclass(frozen=True, eq=False)
class Constant(Terminal):
    """An array that the function captured: a private, C-contiguous copy."""

    array: np.ndarray[Any, Any]


@dataclass(frozen=True)
class Literal(Terminal):
    """One number at rank 0. It is held as bytes so that -0.0 and NaN compare as they should.

    One that `is_unset` is the content of `np.empty`, and need not be stored.
    """

    data: bytes
    is_unset: bool = False


@dataclass(frozen=True)
class SizeValue(Terminal):
    """A symbolic integer as an int64 at rank 0."""

    value: Dim


@dataclass(frozen=True)
class Iota(Terminal):
    """0, 1, 2, ... as an int64 vector."""


@dataclass(frozen=True)
class Elementwise:
    """A primitive of `operations.PRIMITIVES`. Every input has the node's shape."""

    name: str


@dataclass(frozen=True)
class Broadcast(View):
    """Input axis `k` is the node's axis `axes[k]`, of equal extent. The other axes repeat the input."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class TransposeView(View):
    """The node's axis `k` is input axis `axes[k]`."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class ReshapeView(View):
    """The same elements in C order."""


@dataclass(frozen=True)
class SliceView(View):
    """Element `i` of each axis is the input's `start + step * i`, which is in range."""

    starts: Shape
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Reindex:
    """The input at `subscripts`, which are expressions in `axes`: the symbols of the node's own axes.

    Where a subscript is out of range, nothing is read and the value is unspecified.
    """

    axes: tuple[str, ...]
    subscripts: Shape


@dataclass(frozen=True)
class Named:
    """The input, kept in a block and loops of its own under the user's name."""

    name: str


@dataclass(frozen=True, eq=False)
class Variable:
    """Memory that statements assign to: a local, or with `argument` the caller's array behind that input.

    With no `shape`, it takes the shape of each whole value that is assigned to it. A `shape` may use
    only symbols that are in scope wherever the variable is used.
    """

    name: str
    dtype: DType
    shape: Shape | None
    argument: Node | None = None


@dataclass(frozen=True, eq=False)
class Read(Terminal):
    """What the variable held when this node was made. Later assignments do not change it."""

    variable: Variable


@dataclass(frozen=True)
class Release(Terminal):
    """An output: the address of a shapeless variable's data, as an int64. The caller must `free` it."""

    variable: Variable


@dataclass(frozen=True)
class Reserve(Terminal):
    """Assigned to a shapeless variable, it makes room for at least its own rows, and keeps the contents."""


@dataclass(frozen=True)
class Update:
    """The first input, with the second in place of the region that `SliceView(starts, steps)` would read."""

    starts: Shape
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Concatenate:
    axis: int


@dataclass(frozen=True)
class Gather:
    """Reads the first input at subscripts that are data.

    `axes[k]` is the node's axis that input axis `k` follows, or None where the next of the remaining
    inputs gives the subscript. Those are int64, have the node's shape, and are already in range.
    """

    axes: tuple[int | None, ...]


@dataclass(frozen=True)
class Reduce:
    """Combines the input along `axes`, which the node lacks, by a key of `operations.REDUCTIONS`."""

    name: str
    axes: tuple[int, ...]


@dataclass(frozen=True)
class ChunkReduce(Reduce):
    """The first stage of a longer reduction. Its results are stored, and combined in another nest."""


@dataclass(frozen=True)
class Standalone:
    """An operation that no fused loop computes. `graph/standalone.py` gives it statements of its own."""


@dataclass(frozen=True)
class Scan(Standalone):
    """Combines the first input's elements along `axis`, in order, by the primitive `name`.

    It has every partial result if it has that axis, and otherwise the last. Then a second input may give the
    value to start from, and a third a bool for each element, which leaves it out if false.
    """

    name: str
    axis: int


@dataclass(frozen=True)
class Scatter(Standalone):
    """The first input, with the second's elements stored in order at subscripts that are data.

    An int64 input follows for each of `axes`, and perhaps one of bools, which leaves elements out if false.
    Those have one shape, which the second input has after its first `place` axes. A negative subscript counts
    from the end. `checked` has each axis's number for an IndexError, or None if its subscripts are in range.

    With a `name`, what is stored is that primitive of the old element and the new. It takes the old element,
    and gives its result, in `types`. If `is_unary` it takes no other.
    """

    axes: tuple[int, ...]
    place: int
    checked: tuple[int | None, ...]
    name: str | None = None
    types: tuple[DType, ...] = ()
    is_unary: bool = False


@dataclass(frozen=True)
class Compress(Standalone):
    """Moves the input's parts along `axis` to its start, where the second input, a vector of bools, is true.

    The rest is unspecified.
    """

    axis: int


@dataclass(frozen=True)
class Sort(Standalone):
    """The input's elements in order along its last axis, with NaN last, or else their positions.

    Only if it `is_stable` do 0.0 and -0.0, and NaNs, keep their order among the elements.
    """

    is_stable: bool
    gives_order: bool


@dataclass(frozen=True)
class CheckSubscripts:
    """Raises IndexError unless every element of the int64 input lies in `[-extent, extent)`.

    With a `failure`, the input is a bool instead. If it is true, the call raises that error and text.
    """

    extent: Dim
    axis: int
    failure: tuple[type[Exception], str] | None = None


Operation: TypeAlias = (
    Input
    | Constant
    | Literal
    | SizeValue
    | Iota
    | Elementwise
    | Broadcast
    | TransposeView
    | ReshapeView
    | SliceView
    | Reindex
    | Named
    | Read
    | Release
    | Reserve
    | Update
    | Concatenate
    | Gather
    | Reduce
    | Standalone
    | CheckSubscripts
)


@dataclass(frozen=True, eq=False)
class Node:
    """An array value. Nodes compare by identity; the builder shares equal ones."""

    operation: Operation
    inputs: tuple[Node, ...] = field(repr=False)
    shape: Shape
    dtype: DType
    where: Location | None = field(default=None, repr=False)
    # What the user calls its axes, and then those that it reduces. They only name loops.
    labels: tuple[str | None, ...] = field(default=(), repr=False)

    @property
    def computes(self) -> bool:
        """Whether it works out new values, where other nodes name or rearrange them."""
        return isinstance(self.operation, Elementwise | Reduce | Gather | Standalone)

    def with_inputs(self, inputs: tuple[Node, ...]) -> Node:
        """The node itself if these are its inputs already, since nodes compare by identity."""
        return self if inputs == self.inputs else replace(self, inputs=inputs)


def operation_name(operation: Operation) -> str:
    """Its kind, as it is shown: `reshape`, `gather`."""
    return type(operation).__name__.removesuffix("View").lower()


def ancestors(roots: Iterable[Node]) -> list[Node]:
    return postorder(roots, lambda node: node.inputs)


def read_under(target: Node) -> Node:
    """The `Read` that an assignment's target is a part of."""
    while not isinstance(target.operation, Read):
        target = target.inputs[0]
    return target


def root_of(target: Node) -> Variable:
    operation = read_under(target).operation
    assert isinstance(operation, Read)
    return operation.variable


def symbols_of(node: Node) -> frozenset[str]:
    """Those in its shape and in its operation."""
    match node.operation:
        case SizeValue(dim) | CheckSubscripts(dim):
            return symbols_in((*node.shape, dim))
        case SliceView(starts) | Update(starts):
            return symbols_in((*node.shape, *starts))
        case Reindex(axes, subscripts):
            return symbols_in(node.shape) | symbols_in(subscripts).difference(axes)
        case Read(variable):
            return symbols_in((*node.shape, *(variable.shape or ())))
        case (
            Terminal() | View() | Named() | Concatenate() | Gather() | Elementwise() | Reduce() | Standalone()
        ):
            return symbols_in(node.shape)
        case unknown:
            assert_never(unknown)
