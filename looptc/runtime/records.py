"""What the runtime's generated code is written with.

A C structure is described once, in ctypes: Python fills it, and generated code reads it as a `Record`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from looptc.codegen.llvm.builder import UNOPTIMISED, Function, Module, Operand, Value
from looptc.codegen.llvm.types import I64, POINTER, Type

WORD_BYTES = 8


class Record:
    """The fields of a structure at `pointer`. Integer fields are read as int64."""

    def __init__(self, layout: type[ctypes.Structure], pointer: Value) -> None:
        self.layout = layout
        self.pointer = pointer

    def address(self, name: str) -> Value:
        return self.pointer.at(getattr(self.layout, name).offset)

    def neighbour(self, position: Value) -> Record:
        """The structure `position` places on, in an array of them."""
        return Record(self.layout, self.pointer.at(position * ctypes.sizeof(self.layout)))

    def __getitem__(self, name: str) -> Value:
        kind = self._type(name)
        value = self.address(name).load(kind, kind.bits // 8)
        return value if kind == POINTER else value.convert("sext", I64)

    def __setitem__(self, name: str, value: Operand) -> None:
        self.address(name).store(self.pointer.function.operand(self._type(name), value), WORD_BYTES)

    def _type(self, name: str) -> Type:
        declared = next(field[1] for field in self.layout._fields_ if field[0] == name)
        is_pointer = declared in (ctypes.c_void_p, ctypes.py_object)
        return POINTER if is_pointer else Type("int", 8 * ctypes.sizeof(declared))


def word(pointer: Value, position: Value | int) -> Value:
    """The address of an item in an array of int64s or pointers."""
    return pointer.at(position * WORD_BYTES)


def imported(function: Function, name: str) -> Value:
    """The address of data that the linker supplies."""
    function.module.globals[name] = f"@{name} = external global i8"
    return function.address_of(name)


def define_function(
    module: Module, name: str, result: Type, parameters: Sequence[Type], *, exported: bool = False
) -> Function:
    """Starts a function of the runtime, which every process compiles.

    Optimising these would add 0.17 s to the first call, and take only tens of nanoseconds off the others.
    """
    return module.function(name, result, parameters, exported=exported, attributes=UNOPTIMISED)
