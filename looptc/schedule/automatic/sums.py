"""Blocks long floating-point sums, so that their error grows as a pairwise sum's does."""

from __future__ import annotations

from looptc.ir.loops import Block, Loop
from looptc.schedule.automatic.survey import Survey, even_factor, loop_names
from looptc.schedule.automatic.vectors import use_vectors

# Additions into one accumulator. NumPy's pairwise sum makes 16, and a BLAS 256 to 512.
_LONGEST_CHAIN = 32
_LONGEST_TILED_CHAIN = 512
# A symbolic extent is blocked as if it were this long.
_SYMBOLIC_EXTENT = 1 << 21


def block_sums(survey: Survey, name: str) -> None:
    for inner in loop_names(survey.loop(name).body):
        block_sums(survey, inner)
    survey.attempt(lambda: _block(survey, name))


def _block(survey: Survey, name: str) -> str | None:
    *outer, loop = survey.draft.path(name)
    chains = [_chain(survey, block, len(outer) + 1) for block in loop.blocks if _is_sum_over(block, loop)]
    if not chains or survey.dependence(name) != "reduction":
        return None
    tiled = any(other.marks.jam > 1 for other in outer) and any(other.marks.lanes > 1 for other in outer)
    limit, inside = _LONGEST_TILED_CHAIN if tiled else _LONGEST_CHAIN, max(chains)
    in_lanes = any(other.marks.lanes > 1 for other in (*outer, loop))
    extent = _SYMBOLIC_EXTENT if loop.extent.constant is None else loop.extent.offset
    while inside * -(-extent // loop.marks.lanes) > 2 * limit:
        size = even_factor(
            loop.extent, max(1, limit // inside) * loop.marks.lanes, loop.marks.lanes * loop.marks.jam
        )
        if size > 1:
            name = survey.steps.split(name, size)[0]
        known = set(loop_names(survey.loop(name).body))
        survey.steps.rfactor(name, at_once=True)
        loop, inside, extent = survey.loop(name), 1, -(-extent // size)
        for new in loop_names(loop.body):
            if new not in known and not in_lanes:
                use_vectors(survey, new)
            elif new not in known:
                _unroll_if_short(survey, new)
    return name


def _unroll_if_short(survey: Survey, name: str) -> None:
    """A partial result stays in registers only if its subscripts are constants."""
    loop = survey.loop(name)
    if loop.extent.constant is not None and loop.extent.offset <= 4 and len(loop.names) == 1:
        survey.steps.unroll(name)


def _is_sum_over(block: Block, loop: Loop) -> bool:
    target = block.target
    return (
        block.reduction == "sum"
        and target is not None
        and target.dtype.kind == "f"
        and loop.name not in target.variables
    )


def _chain(survey: Survey, block: Block, depth: int) -> int:
    """How many additions the loops below `depth` make into one accumulator, one after another."""
    length = 1
    for loop in survey.draft.path(block.axes[-1])[depth:]:
        if loop.marks.lanes > 1 and _is_sum_over(block, loop):
            # A vector loop has accumulators of its own, and adds their total once.
            break
        if _is_sum_over(block, loop):
            length *= _LONGEST_CHAIN if loop.extent.constant is None or loop.is_pinned else loop.extent.offset
    return max(1, length)
