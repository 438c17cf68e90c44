"""Chooses a contraction's rows and columns for a grid, and sets it apart in a nest of its own."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.ir.loops import Block, Loop
from looptc.schedule.analysis.contractions import LightReduction, light_reductions
from looptc.schedule.gpu.bands import apart, long_loops, stage_starts
from looptc.schedule.gpu.survey import SHORT_LOOP, GpuSurvey

# A smaller product is done by one thread for each result.
_FEWEST_RESULTS = 256
_FEWEST_TERMS = 8
# Two to four rows leave most of a tile empty. That beats reading the other operand once for each of them,
# if it has elements enough to fill the card with tiles.
_LARGE_OPERAND = 1 << 22
_SHORTEST_SIDE = 64


@dataclass(frozen=True)
class Product:
    """Each operand runs along `rows` or along `columns`, and is the same all along the other."""

    block: Block
    rows: list[Loop]
    columns: list[Loop]
    reduced: list[Loop]


def products_in(survey: GpuSurvey, loop: Loop) -> list[Product]:
    return [product for found in light_reductions([loop]) if (product := _oriented(survey, found))]


def _oriented(survey: GpuSurvey, found: LightReduction) -> Product | None:
    block, kept, reduced = found.block, found.kept, found.reduced
    if block.target is None or block.target.is_gather:
        return None
    spans = list(dict.fromkeys(frozenset(k for k in kept if k.name in x.variables) for x in found.operands))
    for one in spans:
        for other in spans:
            rows, columns = ([k for k in kept if k in a - b] for a, b in ((one, other), (other, one)))
            if _repays_tiles(survey, found, rows, columns):
                return Product(block, rows, columns, reduced)
    return None


def _repays_tiles(survey: GpuSurvey, found: LightReduction, rows: list[Loop], columns: list[Loop]) -> bool:
    (fewer, more), terms = sorted([survey.trips(*rows), survey.trips(*columns)]), survey.trips(*found.reduced)
    if fewer > SHORT_LOOP:
        return fewer * more >= _FEWEST_RESULTS and terms >= _FEWEST_TERMS
    is_large = survey.trips(*found.kept) // fewer * terms >= _LARGE_OPERAND
    return fewer > 1 and min(more, terms) >= _SHORTEST_SIDE and is_large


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
