"""Reads a code object's instructions, to tell whether some source is what it was compiled from."""

from __future__ import annotations

import dis
import inspect
import sys
from bisect import bisect_left
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from types import CodeType
from typing import Any

_MEANINGFUL_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
# These follow from the rest. Releases of Python 3.13, which share cached code, differ in `GET_ITER`.
_IMPLIED = {"NOP", "EXTENDED_ARG", "GET_ITER"}


def possible_imports(codes: Iterable[CodeType]) -> set[str]:
    """The names that may have been imported, as far as the instructions show.

    Python compiles `a.b()` as a method call unless the same unit imports `a`. A notebook compiles each
    statement as a unit of its own, so the text does not tell which names those were.
    """
    names: set[str] = set()
    owners = set()
    for inner in codes:
        names.update(inner.co_names, inner.co_varnames, inner.co_cellvars, inner.co_freevars)
        instructions = [
            x for x in dis.get_instructions(inner) if x.opname != "EXTENDED_ARG" or x.is_jump_target
        ]
        for load, instruction in pairwise(instructions):
            # The instruction before one that is jumped to is only one of those that give its operand.
            if (
                _loads_method(instruction)
                and not instruction.is_jump_target
                and load.opname not in ("LOAD_ATTR", "LOAD_CONST")
            ):
                owners.add(load.argval[-1] if isinstance(load.argval, tuple) else load.argval)
    return names - owners - {"super"}


def _loads_method(instruction: dis.Instruction) -> bool:
    if sys.version_info < (3, 12):
        return instruction.opname == "LOAD_METHOD"
    return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)


def behaviour(code: CodeType) -> list[object]:
    """All that decides what the code does. Its lines and its docstring are left out."""
    listing: Any = dis.Bytecode(code)
    instructions = [instruction for instruction in listing if instruction.opname not in _IMPLIED]
    place = partial(bisect_left, [instruction.offset for instruction in instructions])

    def operand(instruction: dis.Instruction) -> object:
        if instruction.opcode in dis.hasconst:
            return _constant(code.co_consts[instruction.arg or 0])
        return (
            place(instruction.argval)
            if instruction.opcode in dis.hasjrel
            else (instruction.arg, instruction.argrepr)
        )

    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    signature = counts, code.co_flags & _MEANINGFUL_FLAGS, code.co_varnames, code.co_freevars
    handlers = [[*map(place, (entry.start, entry.end, entry.target))] for entry in listing.exception_entries]
    return [
        signature,
        handlers,
        *((instruction.opname, operand(instruction)) for instruction in instructions),
    ]


def _constant(value: object) -> object:
    """Text, since 1 equals 1.0 and True, and 0.0 equals -0.0."""
    if isinstance(value, CodeType):
        return behaviour(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
