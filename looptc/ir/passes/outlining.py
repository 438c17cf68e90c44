"""Outlining: finds nests that differ only in their buffers, so that each is scheduled and emitted once.

    for i: b[i] = f(a[i], w[0, i])   ->   def layer(y, x, v): for i: y[i] = f(x[i], v[i])
    for j: c[j] = f(b[j], w[1, j])        layer(b, a, w[0]); layer(c, b, w[1]); ...
    ...

The program is cut into routines: one for each nest that repeats, and one for each stretch between those. A
routine is a program of its own, to which the temporaries that it shares with others are arguments.
"""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from looptc.ir.loops import Block, Loop, LoopProgram, Nest, blocks_in, loops_in
from looptc.ir.lowering.segments import relocate
from looptc.ir.statements import Buffer, BufferPart, Element, Exit, Store, buffers_of
from looptc.symbolic.fingerprint import Fingerprint
from looptc.symbolic.index import ZERO, Index, total

# No primitive reaches from one routine into another, so a few repeats are not worth the cuts.
_FEWEST_SAVED = 4


@dataclass(frozen=True)
class Part:
    """A buffer from `offset` bytes on."""

    buffer: Buffer
    offset: Index = ZERO

    def value(self, whole: LoopProgram, parameter: Buffer) -> np.ndarray[Any, Any]:
        """What a constant holds, as the parameter sees it."""
        array = whole.constants[self.buffer]
        if len(parameter.shape) == array.ndim:
            return array
        shape = array.shape[array.ndim - len(parameter.shape) :]
        return np.ndarray(shape, array.dtype, array, self.offset.offset)


@dataclass(frozen=True)
class RoutineCall:
    """`arguments` says what the routine's buffers stand for. One that it leaves out stands for itself."""

    routine: int
    arguments: dict[Buffer, Part] = field(default_factory=dict)


@dataclass(frozen=True)
class Routines:
    """The calls, in order, do what `whole` does."""

    whole: LoopProgram
    programs: tuple[LoopProgram, ...]
    calls: tuple[RoutineCall, ...]

    @staticmethod
    def of(program: LoopProgram) -> Routines:
        return Routines(program, (program,), (RoutineCall(0),))


def share_equal_nests(program: LoopProgram) -> Routines:
    if len(program.nests) <= _FEWEST_SAVED:
        return Routines.of(program)
    users = Counter(buffer for nest in program.nests for buffer in _buffers(nest))
    shared = {buffer for buffer, count in users.items() if count > 1 or buffer.role != "temporary"}
    apart = [_with_parameters(nest, shared) for nest in program.nests]
    keys = [_key(nest) for nest, _ in apart]
    counts = Counter(key for key in keys if key is not None)
    if counts.total() - len(counts) < _FEWEST_SAVED:
        return Routines.of(program)

    programs: list[LoopProgram] = []
    calls: list[RoutineCall] = []
    firsts: dict[str | None, RoutineCall] = {}

    def define(nests: tuple[Nest, ...], arguments: dict[Buffer, Part]) -> RoutineCall:
        programs.append(_routine(program, nests, arguments))
        return RoutineCall(len(programs) - 1, arguments)

    for repeats, run in itertools.groupby(range(len(keys)), lambda k: counts[keys[k] or ""] > 1):
        if not repeats:
            calls.append(define(*_stretch([program.nests[k] for k in run], users)))
            continue
        for k in run:
            nest, arguments = apart[k]
            first = firsts[keys[k]] = firsts.get(keys[k]) or define((nest,), arguments)
            calls.append(
                RoutineCall(first.routine, dict(zip(first.arguments, arguments.values(), strict=True)))
            )
    return Routines(program, tuple(programs), tuple(calls))


def _buffers(nest: Nest) -> set[Buffer]:
    return {buffer for block in blocks_in(nest) for buffer in buffers_of(block.statement)}


def _stretch(nests: list[Nest], users: Counter[Buffer]) -> tuple[tuple[Nest, ...], dict[Buffer, Part]]:
    """Nests that do not repeat, with a parameter for each temporary that is also used elsewhere."""
    own = Counter(buffer for nest in nests for buffer in _buffers(nest))
    passed = [b for b, count in own.items() if b.role == "temporary" and count < users[b]]
    parameters = {buffer: replace(buffer, role="input") for buffer in sorted(passed, key=lambda b: b.name)}
    arguments = {parameter: Part(buffer) for buffer, parameter in parameters.items()}
    return tuple(_exchange(nest, parameters) for nest in nests), arguments


def _with_parameters(nest: Nest, shared: set[Buffer]) -> tuple[Nest, dict[Buffer, Part]]:
    """Leading subscripts that are one number throughout are left to the caller, as in `weights[layer]`."""
    touching: dict[Buffer, list[Element]] = {}
    for access in (access for block in blocks_in(nest) for access in block.accesses):
        if (buffer := access.element.buffer) in shared and buffer.role != "growable":
            touching.setdefault(buffer, []).append(access.element)
    parameters, arguments = {}, {}
    for buffer, elements in touching.items():
        columns = zip(buffer.shape, *(element.subscripts for element in elements), strict=True)
        fixed = [column[1] for column in itertools.takewhile(_is_one_number, columns)]
        # Nothing is known of the alignment of a part of a result.
        is_input = buffer.role == "temporary" or (buffer.role == "output" and bool(fixed))
        parameters[buffer] = parameter = replace(
            buffer,
            shape=buffer.shape[len(fixed) :],
            strides=buffer.strides and buffer.strides[len(fixed) :],
            role="input" if is_input else buffer.role,
        )
        steps = zip(fixed, buffer.byte_strides, strict=False)
        arguments[parameter] = Part(buffer, total(at * stride for at, stride in steps))
    return _exchange(nest, parameters), arguments


def _is_one_number(column: tuple[Any, ...]) -> bool:
    """`column` is an extent and its subscripts. One that never runs may lie outside the extent."""
    extent, first, *others = column
    if not isinstance(first, Index) or first.constant is None or any(at != first for at in others):
        return False
    return first.offset >= 0 and (extent.constant is None or first.offset < extent.offset)


def _exchange(nest: Nest, parameters: dict[Buffer, Buffer]) -> Nest:
    def place(buffer: Buffer, parameter: Buffer) -> BufferPart:
        return BufferPart(
            parameter, lambda subscripts: subscripts[len(buffer.shape) - len(parameter.shape) :]
        )

    return relocate([nest], {buffer: place(buffer, new) for buffer, new in parameters.items()})[0]


def _key(nest: Nest) -> str | None:
    """Equal for nests that differ only in names. None for one that must stay where it is."""
    if any(buffer.role == "growable" for buffer in _buffers(nest)):
        return None
    loops = [loop.name for loop in loops_in(nest)]
    names = {name: Index.of(f"#{k}") for k, name in enumerate(loops)}
    numbers: dict[Buffer, int] = {}

    def buffer(b: Buffer) -> object:
        return numbers.setdefault(b, len(numbers)), b.dtype, b.shape, b.role, b.strides, b.scope

    def block(b: Block) -> object:
        # Only what can raise an error needs its line.
        return str(b.domain), b.statement, None if isinstance(b.statement, Store) else b.where

    rules: dict[type, Any] = {
        Loop: lambda loop: (loop.start, loop.extent, loop.marks, loop.kind, loop.body),
        Block: block,
        Buffer: buffer,
        Exit: lambda leaving: (leaving.value, loops.index(leaving.loop)),
        Index: lambda index: str(index.substitute(names)),
    }
    found = Fingerprint(nest, rules)
    return f"{found.digest}{[*map(id, found.classes)]}"


def _routine(whole: LoopProgram, nests: tuple[Nest, ...], arguments: dict[Buffer, Part]) -> LoopProgram:
    used = set().union(*map(_buffers, nests))
    own = [buffer for buffer in (*whole.inputs, *whole.constants, *whole.outputs) if buffer in used]
    given = [*own, *arguments]
    return replace(
        whole,
        nests=nests,
        inputs=tuple(buffer for buffer in given if buffer.role == "input"),
        constants={b: arguments.get(b, Part(b)).value(whole, b) for b in given if b.role == "constant"},
        outputs=tuple(buffer for buffer in given if buffer.role == "output"),
    )
