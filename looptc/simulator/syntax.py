"""The parts of a PTX module."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import DeviceError

Array: TypeAlias = np.ndarray[Any, Any]

DTYPES: dict[str, np.dtype[Any]] = {
    **{
        f"{letter}{8 * size}": np.dtype(f"{kind}{size}")
        for letter, kind in ("bu", "uu", "si")
        for size in (1, 2, 4, 8)
    },
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **dict.fromkeys(["f16x2", "u16x2", "s16x2"], np.dtype("u4")),
    "f32x2": np.dtype("u8"),
    "pred": np.dtype(bool),
}


def unsigned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return DTYPES[f"u{8 * dtype.itemsize}"]


class InvalidPtx(Exception):
    """Text that is malformed or not supported. Whoever knows the line turns this into a `DeviceError`."""


@dataclass(frozen=True, slots=True)
class PtxLine:
    number: int
    text: str

    def __str__(self) -> str:
        return f"PTX line {self.number}:    {' '.join(self.text.split())[:200]}"

    def refusal(self, cause: object) -> DeviceError:
        return DeviceError(f"the simulator cannot run this PTX: {cause}\n  {self}")


@dataclass(frozen=True, slots=True)
class Register:
    """`name` is as written, then a slash, the number of its scope, a dot and its type."""

    name: str
    type: str
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Immediate:
    """A float keeps the width that it was written in."""

    value: int | np.floating[Any]

    def of_type(self, type: str) -> Array:
        dtype = DTYPES[type]
        if type == "pred":
            return np.array([self.value != 0])
        if isinstance(self.value, int) and dtype.kind != "f":
            return np.array([self.value % 256**dtype.itemsize], unsigned(dtype)).view(dtype)
        if dtype.kind == "f" and not isinstance(self.value, int):
            with np.errstate(all="ignore"):
                return np.array([self.value]).astype(dtype)
        if type[0] == "b" and np.array(self.value).itemsize == dtype.itemsize:
            return np.array([self.value]).view(dtype)
        raise InvalidPtx(f"{self.value} is not a constant of type .{type}")


@dataclass(frozen=True, eq=False)
class PtxVariable:
    """`size` is None for dynamic shared memory. `initial` holds its first elements."""

    name: str
    space: str
    type: str
    size: int | None
    alignment: int
    initial: tuple[Array | Symbol, ...] = ()


@dataclass(frozen=True, slots=True)
class Symbol:
    """The address of a variable in its own state space, plus an offset."""

    variable: PtxVariable
    offset: int = 0
    generic: bool = False


@dataclass(frozen=True, slots=True)
class Name:
    """A label, a function, a special register, or `_`."""

    text: str


@dataclass(frozen=True, slots=True)
class Address:
    base: Operand
    offset: int


@dataclass(frozen=True, slots=True)
class OperandGroup:
    """`{a, b}`, `(a, b)` or `a|b`, by the first mark."""

    mark: str
    items: tuple[Operand, ...]


Operand: TypeAlias = Register | Immediate | Symbol | Name | Address | OperandGroup


@dataclass(frozen=True, slots=True)
class Instruction:
    """`scopes` number the braces around it, from the inside out."""

    line: PtxLine
    guard: Operand | None
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    scopes: tuple[int, ...]


@dataclass(eq=False)
class PtxFunction:
    """A label, by its scope and name, stands for a position in `body` or for a table of other labels."""

    name: str
    is_entry: bool
    results: list[PtxVariable]
    parameters: list[PtxVariable]
    bounds: dict[str, tuple[int, ...]]
    body: list[Instruction]
    labels: dict[tuple[int, str], int | tuple[str, ...]]


@dataclass
class PtxModule:
    functions: dict[str, PtxFunction]
    variables: list[PtxVariable]
    # That of `.target`: 90 for sm_90.
    capability: int = 0
