"""Recognises contractions: light reductions that reuse both operands, as a matmul does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from looptc.ir.analysis.work import operations
from looptc.ir.loops import Block, Loop, Tree, block_paths
from looptc.ir.statements import Element, loads

# With a heavier body, arithmetic and not loads is the limit, and a tile would only spill.
_HEAVIEST_BODY = 8


@dataclass(frozen=True)
class LightReduction:
    """The `kept` loops move through the results, and the `operands` move with the `reduced` ones."""

    block: Block
    kept: list[Loop]
    reduced: list[Loop]
    operands: list[Element]

    def along(self, one: Loop, not_other: Loop) -> list[Element]:
        """The operands that `not_other` reuses. A contraction has some for either order of two loops."""
        return [x for x in self.operands if one.name in x.variables and not_other.name not in x.variables]


def light_reductions(trees: Sequence[Tree], band: Sequence[Loop] = ()) -> Iterator[LightReduction]:
    """Those among the trees, which are inside the band. Each scheduler chooses their rows and columns."""
    for inner, block in block_paths(trees):
        if block.reduction is None or block.target is None:
            continue
        if operations(block) > _HEAVIEST_BODY or any(loop.is_pinned for loop in inner):
            continue
        loops = [*band, *inner]
        kept = [loop for loop in loops if loop.name in block.target.variables]
        reduced = [loop for loop in loops if loop not in kept]
        operands = [x for x in loads(block.statement) if any(loop.name in x.variables for loop in reduced)]
        yield LightReduction(block, kept, reduced, operands)
