"""What a call's arguments must be: their types, their sizes, and which may not overlap.

`runtime/signature.py` makes these of a trace. The native entry, the explanation of a mismatch and an exported
C function all follow them.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any, Literal, TypeAlias, assert_never

import numpy as np

from looptc.codegen.llvm.builder import Value
from looptc.graph.nodes import DType

INT_ARGUMENT_RANGE = range(-(1 << 31), 1 << 31)


class GuardKind(IntEnum):
    """What is tested beside the type, and so what a `TypeGuard` has for `expected`."""

    ARRAY = 0  # Its dtype.
    SCALAR = 1  # Nothing is tested. A NumPy scalar's dtype is there to name it.
    PINNED_FLOAT = 2  # A float with the same bits.
    INT = 3  # A range.
    STATIC = 4  # An equal value.
    IDENTICAL = 5  # A `Weak` of the one object that fits.


@dataclass(frozen=True, eq=False)
class TypeGuard:
    """An argument's class is exactly one of `types`, of which there are at most two."""

    kind: GuardKind
    types: tuple[type, ...]
    expected: Any = None

    def admits(self, leaf: Any) -> bool:
        if type(leaf) not in self.types:
            return False
        match self.kind:
            case GuardKind.ARRAY:
                return bool(leaf.dtype == self.expected)
            case GuardKind.SCALAR:
                return True
            case GuardKind.PINNED_FLOAT:
                return float_bits(leaf) == float_bits(self.expected)
            case GuardKind.INT:
                return leaf in self.expected
            case GuardKind.STATIC:
                return leaf is self.expected or bool(leaf == self.expected)
            case GuardKind.IDENTICAL:
                return leaf is self.expected.reference()
            case unknown:
                assert_never(unknown)


@cache
def scalar_types(dtype: DType) -> tuple[type, ...]:
    """One dtype can have two scalar types: C's long and long long."""
    twins = (np.dtype(code).type for code in np.typecodes["All"] if np.dtype(code) == dtype)
    return tuple(dict.fromkeys([*twins, dtype.type]))


def float_bits(value: float) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


Measure: TypeAlias = Literal["value", "shape", "strides"]


@dataclass(frozen=True)
class SizeGuard:
    """One integer of a call: the int at `position`, or that array's extent or stride along `axis`.

    It must be `expected`: an int, or a symbol. The first guard that names a symbol `binds` it instead.
    """

    position: int
    measure: Measure
    axis: int
    expected: int | str
    binds: bool

    def read(self, leaves: Sequence[Any]) -> int:
        leaf = leaves[self.position]
        return int(leaf if self.measure == "value" else getattr(leaf, self.measure)[self.axis])


@dataclass(frozen=True)
class OverlapGuard:
    """A kernel takes for granted that nothing else sees the memory that it writes.

    `order` has the arrays' positions, the `written` ones first. None of those may overlap a later one.
    """

    order: tuple[int, ...]
    written: tuple[int, ...]

    @staticmethod
    def among(is_written: Mapping[int, bool]) -> OverlapGuard:
        written = tuple(position for position in is_written if is_written[position])
        return OverlapGuard(tuple(dict.fromkeys([*written, *is_written])), written)

    def pairs(self) -> Iterator[tuple[int, int]]:
        return ((first, second) for k, first in enumerate(self.written) for second in self.order[k + 1 :])


@contextmanager
def later_spans(
    first: Value, count: Value | int, span: Callable[[Value], tuple[Value, Value]]
) -> Iterator[tuple[Value, Value]]:
    """`OverlapGuard.pairs` as a native loop: each place in `order` after `first`, and whether the two cross.

    `span` gives the lowest address of the array at a place, and the one past its highest.
    """
    low, high = span(first)
    with first.function.for_(first + 1, count) as second:
        other_low, other_high = span(second)
        yield second, low.intrinsic("umax", other_low).compare("ult", high.intrinsic("umin", other_high))
