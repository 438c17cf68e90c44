"""Prints part of a program as it stands in the whole, at a cost that follows the size of the part."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from looptc.ir.loops import Block, LoopProgram
from looptc.ir.passes.storage_folding import StoredProgram, plan_storage
from looptc.ir.statements import Define, Exit
from looptc.tools.view.text import Line, Printer

# isl takes a few milliseconds to build the loops of each block.
MOST_BLOCKS = 100


def first_lines(program: LoopProgram, most_blocks: int = MOST_BLOCKS) -> list[Line]:
    """The program, as far as its first so many blocks."""
    *lines, ending = printer_of(program, program.blocks[:most_blocks]).program()
    hidden = len(program.blocks) - most_blocks
    return [*lines, Line(f"...  # {hidden:,} more block{'s' * (hidden > 1)}", 1) if hidden > 0 else ending]


def printer_of(program: LoopProgram, blocks: Iterable[Block]) -> Printer:
    """A printer of just these blocks. Their temporaries are placed with all of their users in view."""
    shown = set(blocks)
    temporaries = {buffer for block in shown for buffer in block.buffers if buffer.role == "temporary"}
    users = {block.name for block in program.blocks if not temporaries.isdisjoint(block.buffers)}
    names = {block.name for block in shown}
    stored = plan_storage(_only(program, names | users))
    part = _only(stored.program, names)
    used = {buffer for block in part.blocks for buffer in block.buffers}
    allocations = {home: [b for b in buffers if b in used] for home, buffers in stored.allocations.items()}
    return Printer(StoredProgram(part, {home: buffers for home, buffers in allocations.items() if buffers}))


def _only(program: LoopProgram, names: Collection[str]) -> LoopProgram:
    """The named blocks, and those that decide whether they run."""
    loops = {axis for block in program.blocks if block.name in names for axis in block.axes}

    def keep(block: Block) -> list[Block]:
        controls = isinstance(block.statement, Define | Exit) and block.axes[-1] in loops
        return [block] if controls or block.name in names else []

    return program.with_blocks(keep)
