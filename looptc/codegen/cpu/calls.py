"""The nests that a kernel runs, in order, each with the memory that its buffers stand for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from looptc.codegen.cpu.branches import move_into_branches
from looptc.codegen.cpu.first_updates import join_first_updates
from looptc.codegen.cpu.heap import fits_the_stack
from looptc.codegen.cpu.whole_tiles import separate_whole_tiles
from looptc.ir.generation.generate import generate
from looptc.ir.loops import Block, LoopProgram, map_blocks
from looptc.ir.passes.outlining import Part, Routines
from looptc.ir.passes.storage_folding import plan_storage
from looptc.ir.rearranged import Rearranged
from looptc.ir.statements import Buffer, Number, Store
from looptc.ir.syntax import Body, touched


@dataclass(frozen=True)
class NestCall:
    """Calls of one nest have the same `body`, and their `places` in the same order."""

    body: Body
    places: dict[Buffer, Part]


class NestCalls:
    """`temporaries` outlive a nest. `constants` has those of every call."""

    def __init__(self, routines: Routines) -> None:
        self._whole = routines.whole
        self.calls: list[NestCall] = []
        self.constants: dict[Buffer, np.ndarray[Any, Any]] = {}
        self.temporaries: dict[Buffer, None] = {}
        built: dict[int, tuple[list[Buffer], list[Body]]] = {}
        for call in routines.calls:
            program, is_first = routines.programs[call.routine], call.routine not in built
            if is_first:
                stored = plan_storage(program)
                nests = (map_blocks(nest, _unless_unset) for nest in stored.program.nests)
                bodies = [generate(nest, stored.allocations, program.shapes) for nest in nests]
                bodies = [separate_whole_tiles(join_first_updates(body)) for body in bodies]
                built[call.routine] = move_into_branches(stored.allocations.get(None, []), bodies)
            temporaries, bodies = built[call.routine]
            # Each call has temporaries of its own, so that none is kept from one call to the next.
            places = call.arguments | {buffer: Part(replace(buffer)) for buffer in temporaries}
            self.temporaries |= {p.buffer: None for p in places.values() if p.buffer.role == "temporary"}
            for buffer in program.constants:
                places[buffer] = self._constant(buffer, call.arguments, program, is_first)
            for buffer in (*program.inputs, *program.outputs):
                places.setdefault(buffer, Part(buffer))
            for body in bodies:
                used = touched(body)
                growable = sorted((b for b in used if b.role == "growable"), key=lambda b: b.name)
                own = {b: part for b, part in places.items() if b in used} | {b: Part(b) for b in growable}
                self.calls.append(NestCall(body, own))

    def _constant(
        self, buffer: Buffer, arguments: dict[Buffer, Part], program: LoopProgram, is_first: bool
    ) -> Part:
        """The routine was scheduled with the constants of its first call."""
        if buffer in arguments:
            part = arguments[buffer]
            self.constants[part.buffer] = self._whole.constants[part.buffer]
            return part
        if is_first:
            self.constants[buffer] = program.constants[buffer]
            return Part(buffer)
        own = replace(buffer)
        self.constants[own] = self._value(buffer, arguments)
        return Part(own)

    def _value(self, buffer: Buffer, arguments: dict[Buffer, Part]) -> np.ndarray[Any, Any]:
        if buffer in arguments:
            return arguments[buffer].value(self._whole, buffer)
        assert isinstance(buffer, Rearranged), f"nothing says how to make `{buffer.name}` for another call"
        return buffer.how.of(self._value(buffer.source, arguments))


def _unless_unset(block: Block) -> list[Block]:
    """`np.empty` is filled only on the stack, where LLVM would take a read of it for undefined behaviour."""
    match block.statement:
        case Store(target, Number(is_unset=True), None) if not fits_the_stack(target.buffer.bytes):
            return []
    return [block]
