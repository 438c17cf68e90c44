"""Reads a code object's instructions, to tell whether some source is what it was compiled from."""

from __future__ import annotations

import dis
import inspect
import sys
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from types import CodeType
from typing import Any

import numpy as np

from looptc.errors import Location, TraceError, explain
from looptc.frontend.tracer.context import current

_SCALAR_TYPES = (np.sctypeDict.keys() & vars(np).keys()) - {"bool"}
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


@dataclass(frozen=True)
class Hazards:
    """Whether an `is` may compare arrays, or other objects, and whether an error may be caught."""

    tests_arrays: bool
    tests_objects: bool
    catches: bool


def scan_for_hazards(code: CodeType, is_rewritten: bool) -> Hazards:
    """Refuses an `is` that stand-ins would answer wrongly, unless the code is rewritten to ask for itself."""
    loads, catches = set(), False
    for inner in nested_code(code):
        if not inner.co_exceptiontable and dis.opmap["IS_OP"] not in inner.co_code[::2]:
            continue
        instructions = list(dis.get_instructions(inner))
        # A `with` may end an error too, unless it is one of those that rewritten code finds harmless.
        catches |= not is_rewritten and any(x.opname == "PUSH_EXC_INFO" for x in instructions)
        for load, test in pairwise(instructions):
            if test.opname != "IS_OP":
                continue
            loads.add(load.opname)
            is_type = (
                "type" in inner.co_names and load.opname != "LOAD_CONST" and load.argval in _SCALAR_TYPES
            )
            is_bool = type(load.argval) is bool and bool(current().evaluator.float_arguments)
            if (is_type or is_bool) and not is_rewritten:
                where = Location(inner.co_filename, (test.positions and test.positions.lineno) or 0)
                cause = f"`is {'np.' * is_type}{load.argval}` cannot be traced without its source"
                raise TraceError(explain(cause, "Compare with `==`.", where))
    return Hazards(bool(loads - {"LOAD_CONST", "LOAD_GLOBAL"}), bool(loads - {"LOAD_CONST"}), catches)


def nested_code(code: CodeType) -> list[CodeType]:
    """The code object and those inside it."""
    found = [code]
    for outer in found:
        found += [constant for constant in outer.co_consts if isinstance(constant, CodeType)]
    return found
