"""Decodes a function into basic blocks, and ranks them so that threads which part soon meet again."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, partial

from looptc.simulator.actions import FunctionCall, Goto, Meeting, Return, Switch
from looptc.simulator.instructions.decoder import Decoder
from looptc.simulator.instructions.table import decode
from looptc.simulator.state import Effect
from looptc.simulator.syntax import Instruction, InvalidPtx, PtxFunction, PtxLine, PtxVariable
from looptc.support.walk import postorder


@dataclass(eq=False)
class BasicBlock:
    """Each effect comes with the registers that are not needed after it. `line` is that of `end`.

    Of the threads that can run, those at the lowest `rank` do. `live` are the registers needed on entry.
    """

    effects: list[tuple[Effect, Decoder, list[str]]] = field(default_factory=list)
    end: Switch | FunctionCall | Return | Meeting | None = None
    line: PtxLine = field(default_factory=lambda: PtxLine(0, ""))
    successors: list[BasicBlock] = field(default_factory=list)
    decoders: list[Decoder] = field(default_factory=list)
    length: int = 0
    rank: int = 0
    live: frozenset[str] = frozenset()
    stores: bool = False
    closes_loop: bool = False

    @cached_property
    def later(self) -> set[BasicBlock]:
        return set(postorder(self.successors, lambda block: block.successors))


@dataclass(frozen=True, eq=False)
class Routine:
    function: PtxFunction
    start: BasicBlock
    calls: list[tuple[FunctionCall, PtxLine]]
    variables: set[PtxVariable]
    # How many registers hold a value from one block to another.
    registers: int


def build(function: PtxFunction) -> Routine:
    everything = _cut(function)
    calls = [(block.end, block.line) for block in everything if isinstance(block.end, FunctionCall)]
    variables = {
        variable for block in everything for decoder in block.decoders for variable in decoder.variables
    }
    blocks = _rank(everything[0])
    _find_live_registers(blocks)
    return Routine(function, everything[0], calls, variables, len(set().union(*(b.live for b in blocks))))


def _cut(function: PtxFunction) -> list[BasicBlock]:
    """A guarded instruction becomes a branch around a block of its own."""
    labelled = {position: BasicBlock() for position in function.labels.values() if isinstance(position, int)}
    parameters = function.parameters if function.is_entry else []
    blocks = [BasicBlock()]

    def continue_in(block: BasicBlock) -> None:
        blocks[-1].successors.append(block)
        blocks.append(block)

    for position, instruction in enumerate(function.body):
        if position in labelled:
            continue_in(labelled[position])
        decoder, block, after = Decoder(instruction, parameters), blocks[-1], None
        block.length += 1
        try:
            action = decode(decoder)
            targets = (
                [labelled[p] for p in _targets(function, instruction, action)]
                if isinstance(action, Goto)
                else []
            )
            if instruction.guard:
                guard, after = Decoder(instruction, parameters), BasicBlock()
                block.end, block.line = Switch(guard.source(instruction.guard, "pred")), instruction.line
                block.decoders.append(guard)
                block.successors.append(after)
                if isinstance(action, Goto) and not action.index:
                    block.successors += targets
                    blocks.append(after)
                    continue
                continue_in(block := BasicBlock())
        except InvalidPtx as error:
            raise instruction.line.refusal(error) from None
        block.decoders.append(decoder)
        block.stores |= decoder.stores
        block.line = instruction.line
        if isinstance(action, Goto):
            block.end, block.successors = Switch(action.index) if action.index else None, targets
            blocks.append(after or BasicBlock())
        elif isinstance(action, Return):
            block.end = action
            blocks.append(after or BasicBlock())
        elif isinstance(action, FunctionCall | Meeting):
            block.end = action
            continue_in(after or BasicBlock())
        else:
            block.effects.append((action, decoder, []))
            if after:
                continue_in(after)
    if len(function.body) in labelled:
        continue_in(labelled[len(function.body)])
    blocks[-1].end = Return(kernel=False)
    return blocks


def _targets(function: PtxFunction, instruction: Instruction, jump: Goto) -> list[int]:
    def find(label: str) -> int | tuple[str, ...]:
        for scope in instruction.scopes:
            if (scope, label) in function.labels:
                return function.labels[scope, label]
        raise InvalidPtx(f"there is no label `{label}`")

    found = find(jump.label)
    targets = [find(label) for label in found] if isinstance(found, tuple) else [found]
    positions = [target for target in targets if isinstance(target, int)]
    if isinstance(found, tuple) != bool(jump.index) or positions != targets:
        raise InvalidPtx(f"`{jump.label}` is the wrong kind of label")
    return positions


def _rank(start: BasicBlock) -> list[BasicBlock]:
    """Sorts the blocks so that every edge leads forwards but one for each loop, whose blocks stay together.

    That edge leaves from an empty block that is added at the loop's end, where an iteration's threads gather.
    """
    order = postorder([start], lambda block: reversed(block.successors))[::-1]
    number = {block: position for position, block in enumerate(order)}
    predecessors = defaultdict(list)
    for block in order:
        for successor in block.successors:
            predecessors[successor].append(block)
    keys: dict[BasicBlock, list[float]] = {block: [] for block in order}

    def inside(head: BasicBlock, block: BasicBlock) -> list[BasicBlock]:
        return [other for other in predecessors[block] if number[other] >= number[head]]

    for head in order:
        if tails := inside(head, head):
            body = postorder(tails, partial(inside, head))
            latch = BasicBlock(successors=[head], closes_loop=True)
            for block in body:
                keys[block].append(number[head])
            keys[latch] = [*keys[head], math.inf]
            for tail in tails:
                tail.successors = [latch if block is head else block for block in tail.successors]
    ranked = sorted(keys, key=lambda block: [*keys[block], number.get(block, 0)])
    for rank, block in enumerate(ranked):
        block.rank = rank
    return ranked


def _find_live_registers(blocks: list[BasicBlock]) -> None:
    written = {block: {name for decoder in block.decoders for name in decoder.writes} for block in blocks}
    for block in blocks:
        needed: set[str] = set()
        for decoder in reversed(block.decoders):
            needed -= decoder.writes
            needed |= decoder.reads
        block.live = frozenset(needed)
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = block.live.union(*(successor.live - written[block] for successor in block.successors))
            changed |= len(live) > len(block.live)
            block.live = live
    for block in blocks:
        needed = {name for successor in block.successors for name in successor.live}
        for position, decoder in reversed(list(enumerate(block.decoders))):
            if position < len(block.effects):
                block.effects[position][2].extend((decoder.reads | decoder.writes) - needed)
            needed -= decoder.writes
            needed |= decoder.reads
