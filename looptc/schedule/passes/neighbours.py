"""Loop fusion of written nests: merges neighbours that walk the same array, so that it is read once.

for i: s += x[i]         ->   for i:
for j: y[j] = 2 * x[j]            s += x[i]; y[i] = 2 * x[i]
"""

from __future__ import annotations

from functools import partial

from looptc.ir.loops import Loop, Tree
from looptc.schedule.analysis.survey import LoopSurvey

# More arrays than this in one loop outrun the hardware's prefetch streams.
_MOST_ARRAYS = 12
# Each merge tests every pair of the loop's blocks again.
_MOST_BLOCKS = 32


def merge_neighbours(survey: LoopSurvey, trees: list[Tree] | tuple[Tree, ...]) -> None:
    previous: str | None = None
    for tree in trees:
        if not isinstance(tree, Loop):
            previous = None
            continue
        merge_neighbours(survey, tree.body)
        if tree.is_pinned:
            previous = None
        else:
            previous = (
                previous and survey.attempt(partial(_merge, survey, previous, tree.name))
            ) or tree.name


def _merge(survey: LoopSurvey, first: str, second: str) -> str | None:
    bands = [survey.loop(name).band for name in (first, second)]
    buffers = [band[0].buffers for band in bands]
    if len(bands[0]) != len(bands[1]) or any(len(band[-1].names) > 1 for band in bands):
        return None
    if sum(len(list(band[0].blocks)) for band in bands) > _MOST_BLOCKS:
        return None
    # Only an array that both nests walk once, with every loop, is traffic to save.
    walked = [
        {
            access.element.buffer: access.element
            for access in band[0].accesses
            if access.element.variables.issuperset(loop.name for loop in band)
        }
        for band in bands
    ]
    shared = next((buffer for buffer in walked[0] if buffer in walked[1]), None)
    if shared is None or len(buffers[0] | buffers[1]) > _MOST_ARRAYS:
        return None
    for band, elements in zip(bands, walked, strict=True):
        subscripts = elements[shared].indices
        band.sort(key=lambda loop: max(k for k, at in enumerate(subscripts) if loop.name in at.variables))
    if any((a.start, a.extent) != (b.start, b.extent) for a, b in zip(*bands, strict=True)):
        return None
    for band in bands:
        survey.arrange([loop.name for loop in band])
    merged = [survey.steps.merge(a.name, b.name) for a, b in zip(*bands, strict=True)]
    return merged[0] if all(survey.dependence(name) != "other" for name in merged) else None
