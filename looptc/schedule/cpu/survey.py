"""What the CPU's scheduler adds to the shared survey: the processor, and which blocks are done."""

from __future__ import annotations

from collections.abc import Iterable

from looptc.graph.builder import working_type
from looptc.ir.loops import Block
from looptc.ir.statements import Buffer
from looptc.schedule.analysis.survey import LoopSurvey
from looptc.schedule.cpu.preferences import Preferences
from looptc.schedule.primitives.widen import can_widen
from looptc.schedule.steps import Steps
from looptc.targets.cpu import Cpu


class Survey(LoopSurvey):
    """The survey for a CPU."""

    def __init__(self, steps: Steps, cpu: Cpu, preferences: Preferences) -> None:
        super().__init__(steps)
        self.cpu, self.preferences = cpu, preferences
        # The blocks whose schedule is complete, which later passes leave alone.
        self.settled: set[str] = set()
        # The blocks that add up partial results, and those of them that need no further level of blocks.
        self.merges: set[str] = set()
        self.accurate: set[str] = set()
        # The loops over rounds of tasks. They are few, so their sums need no blocks either.
        self.rounds: set[str] = set()
        # The temporaries that outlining passes from routine to routine, whose type no routine can change.
        self.passed: set[Buffer] = set()

    def is_settled(self, name: str) -> bool:
        return bool(self.settled) and all(block.name in self.settled for block in self.loop(name).blocks)

    def can_widen(self, block: Block) -> bool:
        return can_widen(block) and block.target is not None and block.target.buffer not in self.passed

    def register_lanes(self, blocks: Iterable[Block]) -> int:
        """The lanes of one register, for the narrowest data that is not a mere mask."""
        types = [access.element.dtype for block in blocks for access in block.accesses]
        floats = [working_type(dtype).itemsize for dtype in types if dtype.kind == "f"]
        return self.cpu.vector_bytes // min(floats or [max((dtype.itemsize for dtype in types), default=8)])
