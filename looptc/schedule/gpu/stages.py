"""Decides which of a nest's inner loops stay together in one kernel, and which threads share them.

for i:                                           ->   for i: for j: t[i, j] = ...
    for j: t[i, j] = ...                              for i: for k: for r: y[i, k] += ...
    for k: for r: y[i, k] += t[i, r] * w[r, k]
"""

from __future__ import annotations

from collections.abc import Sequence

from looptc.ir.loops import Loop, names_of
from looptc.schedule.gpu.bands import apart, join, long_loops, stage_starts
from looptc.schedule.gpu.binding import fused, peel
from looptc.schedule.gpu.columns import reduce_columns
from looptc.schedule.gpu.contractions import isolate_products, products_in
from looptc.schedule.gpu.partials import CHUNK, LONGEST_IN_ONE_BLOCK, partial_results
from looptc.schedule.gpu.rows import recompute, row_temporaries, share_in_one_block, share_rows, sweeps_in
from looptc.schedule.gpu.survey import (
    LONGEST_UNROLLED,
    PLENTY_OF_BLOCKS,
    PLENTY_OF_THREADS,
    GpuSurvey,
    Stream,
    is_flat,
    is_short,
    is_static,
)
from looptc.schedule.gpu.wavefronts import needs_wavefronts
from looptc.schedule.legality.pinned import holds_pinned
from looptc.schedule.passes.coalesce import fuse_runs, walk_as_one
from looptc.targets.gpu import SECTOR_BYTES, WARP

# Cutting a nest stores what passed between its parts. Beyond this size it is done a strip at a time.
_MOST_PASSED_BYTES = 1 << 28
# A thread for each result is enough if there are this many results, or if each has this few terms.
_ENOUGH_RESULTS = PLENTY_OF_THREADS // 2
_FEW_TERMS = 16
# Temporaries this many times the size of a nest's arrays are not worth storing.
_MOST_GROWTH = 8
# A nest this small joins its neighbours in a kernel of one block, which saves a launch.
_TINY_NEST = 1024
# A product with sums this short, whose results are only reduced again, is better never stored.
_SHALLOW_PRODUCT = 32


def leave_to_host(survey: GpuSurvey, name: str) -> str | None:
    """A few independent runs of a large sequential job go one after another, each on the whole card."""
    band = survey.independent(name)
    for inner in long_loops(band[-1].body) if survey.trips(*band) < WARP // 2 else ():
        if survey.dependence(inner.name) == "other" and not holds_pinned(inner):
            widest = max(map(survey.points, sweeps_in(survey, inner.body)), default=0)
            is_large = survey.points(inner) > LONGEST_IN_ONE_BLOCK
            if widest > LONGEST_IN_ONE_BLOCK or (is_large and needs_wavefronts(survey, inner)):
                survey.hosted.update(names_of(band))
                return name
    return None


def join_one_block(survey: GpuSurvey, name: str) -> str | None:
    """Gives a tiny nest threads but no grid."""
    loop = survey.loop(name)
    if not is_static(loop) or survey.points(loop) > _TINY_NEST:
        return None
    is_wide = survey.trips(*survey.independent(name)) ** 2 >= survey.points(loop)
    return share_in_one_block(survey, [loop] if is_wide else sweeps_in(survey, loop.body) or [loop])


def separate_products(survey: GpuSurvey, name: str) -> object:
    """Gives each product its own nest, or merges a shallow one with the reduction of its results."""
    band = survey.independent(name)
    products, sweeps = products_in(survey, band[0]), long_loops(band[-1].body)
    if not products or len(band[-1].body) == 1:
        return None
    if len(products) == 1 and survey.trips(*products[0].reduced) <= _SHALLOW_PRODUCT and len(sweeps) > 1:
        joined = survey.attempt(lambda: _joined(survey, sweeps, 1))
        if joined:
            return joined
    if len(sweeps) == 1 and survey.dependence(sweeps[0].name) == "reduction":
        return None
    return _in_strips(survey, band) or isolate_products(survey, name)


def _joined(survey: GpuSurvey, sweeps: Sequence[Loop], most: int) -> list[str] | None:
    """The sweeps merged, if that leaves no more than `most`."""
    joined = join(survey, names_of(sweeps))
    return joined if len(joined) <= most else None


def _in_strips(survey: GpuSurvey, band: list[Loop]) -> str | None:
    """Leaves strips of the outermost loop to the host, if cutting the nest would take too much memory."""
    passed = survey.trips(*band) * sum(survey.bytes_in(b, band[-1]) for b in survey.locals_of(band[0]))
    if passed <= _MOST_PASSED_BYTES:
        return None
    size = survey.trips(band[0]) * _MOST_PASSED_BYTES // passed
    if size < 2 and len(band) == 1:
        return None
    name = band[0].name if size < 2 else survey.steps.split(band[0].name, 1 << size.bit_length() - 1)[0]
    survey.hosted.add(name)
    return name


def separate_sweeps(survey: GpuSurvey, name: str) -> object:
    """Cuts the nest, unless its inner loops are the sweeps of a row that one group of threads should keep."""
    band = survey.independent(name)
    body = band[-1].body
    sweeps = long_loops(body)
    if not sweeps or len(body) == 1 or holds_pinned(band[0]):
        return None
    kinds = [survey.dependence(sweep.name) for sweep in sweeps]
    wide = [sweep for sweep, kind in zip(sweeps, kinds, strict=True) if kind == "none"]
    if _passes_pairs(survey, band):
        return None
    if "reduction" in kinds:
        length, rows = max(map(survey.points, sweeps)), survey.trips(*band)
        if _runs_along_rows(survey, band, sweeps):
            is_kept = rows >= PLENTY_OF_BLOCKS or length <= LONGEST_IN_ONE_BLOCK
        else:
            is_kept = rows >= _ENOUGH_RESULTS or length <= _FEW_TERMS
        if is_kept or len(sweeps) == 1:
            return None
        if joined := survey.attempt(lambda: _joined(survey, sweeps, len(sweeps) - 1)):
            return joined
    elif not wide:
        return None
    for buffer in survey.locals_of(band[0]) if "reduction" in kinds else ():
        is_long = survey.bytes_in(buffer, band[-1]) > _FEW_TERMS * buffer.dtype.itemsize
        if is_long and recompute(survey, name, buffer):
            return name
    cuts = sorted({*stage_starts(body, sweeps), *apart(body, wide)})
    return _in_strips(survey, band) or (survey.distribute(name, cuts) if cuts else None)


def separate_stages(survey: GpuSurvey, name: str) -> list[str] | None:
    """Cuts a loop whose statements depend on each other's earlier iterations, but not on their own."""
    loop = survey.loop(name)
    if len(loop.body) == 1 or holds_pinned(loop) or survey.dependence(name) != "other":
        return None
    if not any(buffer for buffer in survey.locals_of(loop)) and long_loops(loop.body):
        return None
    return survey.free_parts(name)


def flatten_band(survey: GpuSurvey, name: str) -> list[str] | None:
    """Fuses the loops wherever they walk memory as one loop would, whatever their extents."""
    band = survey.independent(name)
    # Quotients by a symbol would hide from isl which rows the inner loops share.
    if long_loops(band[-1].body) and not all(loop.extent.constant for loop in band[1:]):
        return None
    names = fuse_runs(survey, band, walk_as_one)
    return names if len(names) < len(band) else None


def share_sweeps(survey: GpuSurvey, name: str) -> str | None:
    """Has several threads work on each result, if that suits memory better or there are too few results."""
    band = survey.independent(name)
    sweeps = sweeps_in(survey, band[-1].body)
    if not sweeps:
        return None
    rows, length = survey.trips(*band), max(map(survey.points, sweeps))
    if _reduces_rows(survey, band, sweeps) and (
        cut := survey.attempt(lambda: _cut_rows(survey, band, sweeps, 1))
    ):
        return cut
    if _runs_along_rows(survey, band, sweeps) or _passes_pairs(survey, band):
        if rows < PLENTY_OF_BLOCKS and length > LONGEST_IN_ONE_BLOCK:
            return survey.attempt(lambda: _cut_rows(survey, band, sweeps, CHUNK)) or share_rows(survey, name)
        return share_rows(survey, name)
    if rows >= _ENOUGH_RESULTS or length <= _FEW_TERMS:
        return None
    columns = survey.attempt(lambda: reduce_columns(survey, name))
    return columns or (share_rows(survey, name) if rows * WARP < PLENTY_OF_THREADS else None)


def _reduces_rows(survey: GpuSurvey, band: list[Loop], sweeps: Sequence[Loop]) -> bool:
    """Whether each term of the one sweep comes from a long row that no other term reads."""
    loops = [*band, *(survey.reduced(sweeps[0].name) if len(sweeps) == 1 else ())]
    inner = [row.band[-1] for row in long_loops(loops[-1].body) if survey.points(row) >= WARP]
    return len(loops) > len(band) and any(
        survey.stride(stream, row) == stream.element.dtype.itemsize
        and all(stream.moves_with(loop) for loop in loops if survey.trips(loop) > 1)
        for stream in survey.streams(band[0])
        for row in inner
        if row in stream.loops
    )


def _passes_pairs(survey: GpuSurvey, band: list[Loop]) -> bool:
    """Whether the rows' temporaries are, all together, far larger than the arrays that the nest uses."""
    if survey.trips(*band) < PLENTY_OF_BLOCKS:
        return False
    sweeps = names_of(long_loops(band[-1].body))
    passed = sum(survey.bytes_in(one, band[-1]) for one in row_temporaries(survey, band[0].name, sweeps))
    arrays = {stream.element.buffer for stream in survey.streams(band[0])}
    return passed * survey.trips(*band) > _MOST_GROWTH * sum(survey.estimate(one.bytes) for one in arrays)


def _runs_along_rows(survey: GpuSurvey, band: list[Loop], sweeps: Sequence[Loop]) -> bool:
    """Whether neighbouring threads do better to share one result's loops than to have one each."""
    if survey.trips(*band) <= 2:
        return True
    streams = survey.streams(band[0])
    if survey.trips(*band) >= _ENOUGH_RESULTS and all(
        _walks_records(survey, band[-1], x, streams) for x in sweeps
    ):
        return False
    across = min(survey.traffic(streams, loop) for loop in band if survey.trips(loop) > 1)
    inner = (
        min(
            survey.traffic([s for s in streams if sweep in s.loops], loop)
            for loop in sweep.band
            if loop is sweep or not is_short(loop)
        )
        for sweep in sweeps
    )
    # Operands that all results share are the same for a whole warp if each thread has a result of its own.
    has_rows = any(
        any(map(s.moves_with, band)) and any(s.moves_with(loop) for sweep in sweeps for loop in sweep.band)
        for s in streams
    )
    return has_rows and sum(inner) < across


def _walks_records(survey: GpuSurvey, row: Loop, sweep: Loop, streams: Sequence[Stream]) -> bool:
    """Whether its rows are short, dense and not whole sectors. A warp moves those of its lanes at once."""
    walked = [s for s in streams if sweep in s.loops and s.moves_with(sweep) and s.moves_with(row)]
    sizes = [survey.trips(sweep) * s.element.dtype.itemsize for s in walked]
    is_dense = all(survey.stride(s, row) == size for s, size in zip(walked, sizes, strict=True))
    return (
        is_short(sweep, LONGEST_UNROLLED)
        and is_flat(sweep)
        and is_dense
        and all(size % SECTOR_BYTES for size in sizes)
    )


def _cut_rows(survey: GpuSurvey, band: list[Loop], sweeps: Sequence[Loop], chunk: int) -> str | None:
    """Gives a reduction a partial result for each `chunk` of its work, so that several groups share it."""
    if len(sweeps) > 1 or sweeps[0] not in band[-1].body:
        return None
    reduced = survey.reduced(sweeps[0].name)
    if not reduced or not survey.merges.isdisjoint(block.name for block in sweeps[0].blocks):
        return None
    terms = fused(survey, names_of(reduced))[0]
    inside = max(map(survey.points, survey.loop(terms).body))
    chunks = peel(survey, terms, max(1, chunk // inside))[0]
    partial_results(survey, chunks)
    body = survey.siblings(chunks)
    survey.distribute(band[0].name, apart(body, [survey.loop(chunks)]))
    return chunks


def keep_in_one_block(survey: GpuSurvey, name: str) -> str | None:
    """A small reduction, or a sequence of small steps, is one block that waits at barriers."""
    loop = survey.loop(name)
    sweeps = sweeps_in(survey, [loop])
    steps_are_small = all(is_static(sweep) and survey.points(sweep) <= 2 * CHUNK for sweep in sweeps)
    if not sweeps or not (sweeps == [loop] or (steps_are_small and not holds_pinned(loop))):
        return None
    return share_in_one_block(survey, sweeps)
