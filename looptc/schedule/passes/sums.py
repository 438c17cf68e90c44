"""Blocks a long floating-point sum, level upon level, so that it is as accurate as a pairwise one.

for k: s += x[k]   ->   for ko:
                            p = 0; for ki in range(32): p += x[32 * ko + ki]
                            s += p
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from looptc.ir.loops import Loop, Tree
from looptc.schedule.analysis.survey import LoopSurvey, even_factor, is_sum_over
from looptc.schedule.legality.pinned import holds_pinned


def may_block(survey: LoopSurvey, loop: Loop) -> bool:
    """Only a kernel's own accumulation holds control flow, and it stays as accurate as it was written."""
    return not holds_pinned(loop) and survey.dependence(loop.name) == "reduction"


def chain_length(block: Tree, loops: Sequence[Loop], symbolic_extent: int) -> int:
    """How many additions the loops make into one accumulator, one after another."""
    return prod(loop.extent.constant or symbolic_extent for loop in loops if is_sum_over(block, loop))


@dataclass
class BlockedSum:
    """The named loop has `extent` iterations, each of which makes a chain of `inside` additions."""

    survey: LoopSurvey
    name: str
    extent: int
    inside: int
    longest_chain: int

    @property
    def is_too_long(self) -> bool:
        return (
            self.inside * -(-self.extent // self.survey.loop(self.name).marks.lanes) > 2 * self.longest_chain
        )

    def split(self) -> None:
        """Makes it the loop over chains. `rfactor(name, at_once=True)` then completes the level."""
        loop = self.survey.loop(self.name)
        lanes, jam = loop.marks.lanes, loop.marks.jam
        size = even_factor(loop.extent, max(1, self.longest_chain // self.inside) * lanes, lanes * jam)
        if size > 1:
            self.name = self.survey.steps.split(self.name, size)[0]
        self.extent, self.inside = -(-self.extent // size), 1
