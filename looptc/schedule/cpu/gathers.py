"""Narrows a vector loop that would move too many elements one at a time.

    for i:  # vector of 64, 8 rows at a time   ->   for i:  # vector of 16, 8 rows at a time
        y[j, i] = a[j, 9 * i] + ...                     y[j, i] = a[j, 9 * i] + ...

Each such element is several instructions. Width gains nothing there, and LLVM's time outgrows the code.
"""

from __future__ import annotations

from math import prod

from looptc.ir.loops import Loop, block_paths, loops_in
from looptc.schedule.cpu.survey import Survey
from looptc.targets.cpu import SHUFFLED_STEP

_MOST_SINGLE_ELEMENTS = 512
_FEWEST_LANES = 4


def narrow_gathers(survey: Survey, name: str) -> None:
    for loop in loops_in([survey.loop(name)]):
        if loop.marks.lanes > _FEWEST_LANES:
            lanes, each = loop.marks.lanes, _single_elements(survey, survey.loop(loop.name))
            while lanes > _FEWEST_LANES and lanes * each > _MOST_SINGLE_ELEMENTS:
                lanes //= 2
            if lanes < loop.marks.lanes:
                survey.tries(survey.steps.vectorize, loop.name, lanes)


def _single_elements(survey: Survey, vector: Loop) -> int:
    """How many each lane moves, in all the copies of the body."""
    around, copies = survey.draft.around(vector), {}
    for inner, block in block_paths(vector.body):
        for element in (access.element for access in block.accesses):
            jammed = [
                loop for loop in (*around, *inner) if loop.marks.jam > 1 and loop.name in element.variables
            ]
            step = survey.step(element, vector.name)
            is_regular = not element.is_gather and element.address.slope(vector.name) is not None
            is_transposed = is_regular and any(survey.step(element, loop.name) == 1 for loop in jammed)
            is_shuffled = is_transposed or (step is not None and abs(step) <= SHUFFLED_STEP)
            if not (is_shuffled or survey.draft.is_local(element.buffer, vector.name)):
                copies[element.buffer, element.subscripts] = prod(loop.marks.jam for loop in jammed)
    return sum(copies.values())
