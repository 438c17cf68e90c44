"""Decodes a function into basic blocks, and ranks them so that threads which part soon meet again."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from looptc.simulator.actions import Call, Fork, Jump, Leave, Meeting
from looptc.simulator.instructions.decoder import Decoder
from looptc.simulator.instructions.table import decode
from looptc.simulator.state import Step
from looptc.simulator.syntax import Function, Instruction, InvalidPtx, Line, Variable


@dataclass(eq=False)
class Block:
    """Each step comes with the registers that are not needed after it. `line` is that of `end`.

    Of the threads that can run, those at the lowest `rank` do. `live` are the registers needed on entry.
    """

    steps: list[tuple[Step, Decoder, list[str]]] = field(default_factory=list)
    end: Fork | Call | Leave | Meeting | None = None
    line: Line = field(default_factory=lambda: Line(0, ""))
    successors: list[Block] = field(default_factory=list)
    decoders: list[Decoder] = field(default_factory=list)
    length: int = 0
    rank: int = 0
    live: frozenset[str] = frozenset()
    stores: bool = False
    closes_loop: bool = False

    @cached_property
    def later(self) -> set[Block]:
        return _closure(self.successors, lambda block: block.successors)


@dataclass(frozen=True, eq=False)
class Routine:
    function: Function
    start: Block
    calls: list[tuple[Call, Line]]
    variables: set[Variable]
    # How many registers hold a value from one block to another.
    registers: int


def build(function: Function) -> Routine:
    everything = _cut(function)
    calls = [(block.end, block.line) for block in everything if isinstance(block.end, Call)]
    variables = {
        variable for block in everything for decoder in block.decoders for variable in decoder.variables
    }
    blocks = _rank(everything[0])
    _find_live_registers(blocks)
    return Routine(function, everything[0], calls, variables, len(set().union(*(b.live for b in blocks))))


def _cut(function: Function) -> list[Block]:
    """A guarded instruction becomes a branch around a block of its own."""
    labelled = {position: Block() for position in function.labels.values() if isinstance(position, int)}
    parameters = function.parameters if function.is_entry else []
    blocks = [Block()]

    def continue_in(block: Block) -> None:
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
                if isinstance(action, Jump)
                else []
            )
            if instruction.guard:
                guard, after = Decoder(instruction, parameters), Block()
                block.end, block.line = Fork(guard.source(instruction.guard, "pred")), instruction.line
                block.decoders.append(guard)
                block.successors.append(after)
                if isinstance(action, Jump) and not action.index:
                    block.successors += targets
                    blocks.append(after)
                    continue
                continue_in(block := Block())
        except InvalidPtx as error:
            raise instruction.line.refusal(error) from None
        block.decoders.append(decoder)
        block.stores |= decoder.stores
        block.line = instruction.line
        if isinstance(action, Jump):
            block.end, block.successors = Fork(action.index) if action.index else None, targets
            blocks.append(after or Block())
        elif isinstance(action, Leave):
            block.end = action
            blocks.append(after or Block())
        elif isinstance(action, Call | Meeting):
            block.end = action
            continue_in(after or Block())
        else:
            block.steps.append((action, decoder, []))
            if after:
                continue_in(after)
    if len(function.body) in labelled:
        continue_in(labelled[len(function.body)])
    blocks[-1].end = Leave(kernel=False)
    return blocks


def _targets(function: Function, instruction: Instruction, jump: Jump) -> list[int]:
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


def _closure(first: Iterable[Block], neighbours: Callable[[Block], Iterable[Block]]) -> set[Block]:
    found, pending = set(), list(first)
    while pending:
        if (block := pending.pop()) not in found:
            found.add(block)
            pending += neighbours(block)
    return found


def _reverse_postorder(start: Block) -> list[Block]:
    order, seen, stack = [], {start}, [(start, reversed(start.successors))]
    while stack:
        if successor := next((block for block in stack[-1][1] if block not in seen), None):
            seen.add(successor)
            stack.append((successor, reversed(successor.successors)))
        else:
            order.append(stack.pop()[0])
    return order[::-1]


def _rank(start: Block) -> list[Block]:
    """Sorts the blocks so that every edge leads forwards but one for each loop, whose blocks stay together.

    That edge leaves from an empty block that is added at the loop's end, where an iteration's threads gather.
    """
    order = _reverse_postorder(start)
    number = {block: position for position, block in enumerate(order)}
    predecessors = defaultdict(list)
    for block in order:
        for successor in block.successors:
            predecessors[successor].append(block)
    keys: dict[Block, list[float]] = {block: [] for block in order}

    def inside(head: Block, block: Block) -> list[Block]:
        return [other for other in predecessors[block] if number[other] >= number[head]]

    for head in order:
        if tails := inside(head, head):
            body = _closure(tails, lambda block, head=head: inside(head, block))  # type: ignore[misc]
            latch = Block(successors=[head], closes_loop=True)
            for block in body:
                keys[block].append(number[head])
            keys[latch] = [*keys[head], math.inf]
            for tail in tails:
                tail.successors = [latch if block is head else block for block in tail.successors]
    ranked = sorted(keys, key=lambda block: [*keys[block], number.get(block, 0)])
    for rank, block in enumerate(ranked):
        block.rank = rank
    return ranked


def _find_live_registers(blocks: list[Block]) -> None:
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
            if position < len(block.steps):
                block.steps[position][2].extend((decoder.reads | decoder.writes) - needed)
            needed -= decoder.writes
            needed |= decoder.reads
