"""Finds the reductions that reuse both of their operands, as a matrix product does, and sets them apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from looptc.ir.analysis.work import operations
from looptc.ir.loops import Block, Loop, paths
from looptc.ir.statements import loads
from looptc.schedule.gpu.bands import apart, long_loops, stage_starts
from looptc.schedule.gpu.survey import (
    GpuSurvey,
)

# With a heavier body, arithmetic and not loads is the limit, and a tile would only spill.
_HEAVIEST_BODY = 8
# A smaller product is done by one thread for each result.
_FEWEST_RESULTS = 256
_FEWEST_TERMS = 8


@dataclass(frozen=True)
class Product:
    """Each operand runs along `rows` or along `columns`, and is the same all along the other."""

    block: Block
    rows: list[Loop]
    columns: list[Loop]
    reduced: list[Loop]


def products_in(survey: GpuSurvey, loop: Loop) -> list[Product]:
    found = (_find(survey, tree, around) for around, tree in paths([loop]) if isinstance(tree, Block))
    return [product for product in found if product]


def _find(survey: GpuSurvey, block: Block, loops: Sequence[Loop]) -> Product | None:
    if not block.reduction or block.target is None or block.target.is_gather:
        return None
    if operations(block) > _HEAVIEST_BODY or any(loop.is_pinned for loop in loops):
        return None
    kept = [loop for loop in loops if loop.name in block.target.variables]
    reduced = [loop for loop in loops if loop not in kept]
    reads = [r for r in loads(block.statement) if any(loop.name in r.variables for loop in reduced)]
    spans = list(dict.fromkeys(frozenset(k for k in kept if k.name in read.variables) for read in reads))
    for one in spans:
        for other in spans:
            rows, columns = ([k for k in kept if k in a - b] for a, b in ((one, other), (other, one)))
            sizes = survey.trips(*rows), survey.trips(*columns)
            if (
                min(sizes) > 4
                and sizes[0] * sizes[1] >= _FEWEST_RESULTS
                and survey.trips(*reduced) >= _FEWEST_TERMS
            ):
                return Product(block, rows, columns, reduced)
    return None


def isolate_products(survey: GpuSurvey, name: str) -> list[str] | None:
    """Gives each product a nest of its own, with the work on single results that follows it."""
    band = survey.independent(name)
    body, products = band[-1].body, products_in(survey, band[0])
    stages = [t for t in body if isinstance(t, Loop) and any(p.block in t.blocks for p in products)]
    if not stages:
        return None
    if all({*product.rows, *product.columns} <= {*band} for product in products):
        cuts = stage_starts(body, long_loops(body))
    else:
        cuts = apart(body, stages)
    return survey.distribute(name, cuts) if cuts else None
