"""Kernels in which a group of threads shares each row: part of a warp, a warp, or a whole block.

    for i:                             ->   blockIdx for i:
        for j: s += x[i, j]                     threadIdx for j: s += x[i, j]
        for k: y[i, k] = x[i, k] / s            threadIdx for k: y[i, k] = x[i, k] / s

A *sweep* is a loop along the row whose iterations are independent, or make a reduction.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from looptc.ir.loops import Loop, Tree, blocks_in, loops_in, names_of
from looptc.ir.statements import Buffer, loads
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.bands import long_loops
from looptc.schedule.gpu.binding import (
    MOST_PASSES,
    PASSES_IN_FLIGHT,
    aligned_lanes,
    bind_grid,
    fused,
    in_aligned_vectors,
    spread,
    spread_tile,
)
from looptc.schedule.gpu.column_sums import (
    ALONG,
    KEPT_WORDS,
    WIDEST_GROUP,
    accumulate_apart,
    in_column_strips,
    lasting_words,
    load_operands,
    readers_of,
    words_of,
)
from looptc.schedule.gpu.survey import (
    BLOCK_THREADS,
    PLENTY_OF_THREADS,
    SHARED_BUDGET,
    GpuSurvey,
    Stream,
    is_flat,
    is_short,
    lanes_along,
    power_of_two,
)
from looptc.schedule.legality.pinned import holds_pinned
from looptc.symbolic.index import ZERO
from looptc.targets.gpu import SECTOR_BYTES, WARP

# Of a long reduction, in each thread.
ELEMENTS_PER_THREAD = 32
# The results that each thread may hold of a reduction along the row.
_MOST_RESULTS = 16


def sweeps_in(survey: GpuSurvey, trees: Sequence[Tree]) -> list[Loop]:
    """The outermost loops that a group of threads can share, looking inside those that it cannot."""
    found: list[Loop] = []
    for loop in long_loops(trees):
        inside = [] if loop.is_pinned else sweeps_in(survey, loop.body)
        is_narrow = inside and survey.trips(loop) < WARP <= max(map(survey.points, inside))
        if can_share(survey, loop) and not (is_narrow and len(loop.body) > 1):
            found.append(loop)
        else:
            found += inside
    return found


def can_share(survey: GpuSurvey, loop: Loop) -> bool:
    kind = survey.dependence(loop.name)
    if kind != "reduction":
        return kind == "none"
    for block in survey.reducers(loop):
        assert block.target is not None
        sides = [inner for inner in loops_in(loop.body) if inner.name in block.target.variables]
        if not all(is_short(side, _MOST_RESULTS) for side in sides) or survey.trips(*sides) > _MOST_RESULTS:
            return False
    return True


def share_rows(survey: GpuSurvey, name: str) -> str | None:
    """Every sweep is dealt out alike, so a thread finds in its own registers what an earlier one left."""
    steps, band = survey.steps, survey.independent(name)
    rows = fused(survey, names_of(band)) if all(a.extent.constant for a in band) else names_of(band)
    row = rows[-1]
    if not (sweeps := _flat_sweeps(survey, survey.loop(row).body)):
        return None
    # Where the group goes through several rows in turn, `home` is the loop over those.
    home = _home(survey, sweeps)
    strips = survey.attempt(partial(in_column_strips, survey, row, home)) if home != row else None
    if strips:
        sweeps = _flat_sweeps(survey, survey.loop(strips).body)
        home = _home(survey, sweeps)
    is_one_row = home == row
    loops, streams = [survey.loop(sweep) for sweep in sweeps], survey.streams(survey.loop(rows[0]))
    length = max(map(survey.trips, loops))
    moving = [loop for loop in loops if any(s.moves_with(loop) for s in streams)]
    is_plain = not any(long_loops(loop.body) or holds_pinned(loop) for loop in loops)
    lanes = min((lanes_along(loop, streams) for loop in moving), default=1) if is_plain else 1
    reread, broadcast = _operands(survey, rows[0], row, strips, home)
    kept = [*reread, *row_temporaries(survey, rows[0], sweeps)]
    # A temporary whose elements pass from one thread to another is kept in shared memory.
    crossing = [buffer for buffer in kept if not _stays_in_thread(loops, buffer)]
    is_odd = lanes == 1 and is_one_row and not crossing and (odd := _odd_lanes(survey, rows[0], loops)) > 1
    lanes = odd if is_odd else lanes
    lasting = 0 if is_one_row else lasting_words(survey, home)
    words = _words_at_once(loops, kept, reread) + lasting
    most = min(MOST_PASSES // 2 * lanes, max(lanes, KEPT_WORDS // max(1, words)))
    each = min(survey.preferences.row_elements, most)
    is_static = all(loop.extent.constant is not None for loop in loops)
    count = survey.trips(*map(survey.loop, rows))
    group = _group_size(-(-length // lanes), each // lanes, count, lanes, bool(broadcast))
    if not is_static or not is_one_row:
        group = max(group, min(power_of_two(length // lanes), WARP if is_one_row else 4 * WARP))
    fits = length * sum(buffer.dtype.itemsize for buffer in crossing) <= SHARED_BUDGET
    is_kept = is_static and length <= group * most and fits
    if is_kept:
        for buffer in reread:
            survey.tries(steps.cache_read, readers_of(survey.loop(home), buffer), buffer.name, home)
    else:
        for buffer in kept[len(reread) :]:
            recompute(survey, row, buffer)
    keeps_columns = is_static and not is_one_row and length * lasting <= group * KEPT_WORDS
    if keeps_columns:
        accumulate_apart(survey, row, strips or row, home)
    operands = load_operands(survey, strips or row, home, broadcast) if keeps_columns else []
    # LLVM would keep a row that is written out from sweep to sweep, although it does not fit.
    passes = MOST_PASSES if is_kept or keeps_columns or not reread else PASSES_IN_FLIGHT

    together = min(survey.preferences.block_threads // group, power_of_two(count)) if is_one_row else 1
    if together > 1:
        rows[-1], row = steps.split(row, together)
        _share_operands(survey, rows[-1], broadcast if is_static else [], [together, group])
    trees = [x for x in survey.loop(row).body if x.name != strips]
    trees += survey.loop(strips).body if strips else ()
    sweeps = [*operands, *_flat_sweeps(survey, [tree for tree in trees if tree.name not in operands])]
    # What a thread keeps in registers must be dealt out alike in every sweep.
    is_free = lanes == 1 and is_one_row and not is_kept and not row_temporaries(survey, row, sweeps)
    for alike in [[sweep] for sweep in sweeps] if is_free else [sweeps]:
        parts = survey.attempt(partial(_aligned, survey, row, alike)) if is_odd or is_free else None
        for part in parts or alike:
            spread(survey, part, [group], 1 if is_odd else lanes, passes)
    if together > 1:
        steps.bind(row, "threadIdx.y")
    return bind_grid(survey, rows)


def _flat_sweeps(survey: GpuSurvey, trees: Sequence[Tree]) -> list[str]:
    return [_flat(survey, sweep.name) for sweep in sweeps_in(survey, trees)]


def _home(survey: GpuSurvey, sweeps: Sequence[str]) -> str:
    return max(map(survey.draft.path, sweeps), key=len)[-2].name


def _words_at_once(sweeps: Sequence[Loop], kept: Sequence[Buffer], loaded: Sequence[Buffer]) -> int:
    """The registers for each element of the row. A sweep's results take those of what it reads last."""
    made, most = set(loaded), 0
    for position, sweep in enumerate(sweeps):
        needed = (x for x in kept if x in made and any(x in later.buffers for later in sweeps[position:]))
        most = max(most, words_of(needed))
        made |= sweep.buffers
    return most


def _stays_in_thread(sweeps: Sequence[Loop], buffer: Buffer) -> bool:
    places = {
        tuple(at.substitute({sweep.name: ALONG}) for at in element.indices if sweep.name in at.variables)
        for sweep in sweeps
        for element in (access.element for access in sweep.accesses)
        if element.buffer is buffer
    }
    return buffer.role != "temporary" or len(places) == 1


def _along(survey: GpuSurvey, row: str, sweeps: Sequence[Loop]) -> list[Stream]:
    """The sweeps' accesses to rows in global memory."""
    streams = (s for sweep in sweeps for s in survey.streams(sweep) if s.moves_with(sweep))
    return [stream for stream in streams if not survey.draft.is_local(stream.element.buffer, row)]


def _odd_lanes(survey: GpuSurvey, row: str, sweeps: Sequence[Loop]) -> int:
    is_alike = all(is_flat(sweep) and sweep.extent == sweeps[0].extent for sweep in sweeps)
    return aligned_lanes(survey, sweeps[0], _along(survey, row, sweeps)) if is_alike else 1


def _aligned(survey: GpuSurvey, row: str, names: list[str]) -> list[str] | None:
    """Gives the sweeps one head and one tail. Returns the loops that take their place."""
    sweeps = [survey.loop(name) for name in names]
    if (lanes := _odd_lanes(survey, row, sweeps)) == 1:
        return None
    array = _along(survey, row, sweeps)[0].element.buffer
    return [name for pair in in_aligned_vectors(survey, names, array, lanes) for name in pair]


def share_in_one_block(survey: GpuSurvey, sweeps: Sequence[Loop]) -> str:
    """Thread loops that stand in no grid make a kernel of one block, with the statements around them."""
    for sweep in sweeps:
        loop = survey.loop(_flat(survey, sweep.name))
        is_plain = not (long_loops(loop.body) or holds_pinned(loop)) and survey.trips(loop) > WIDEST_GROUP
        lanes = lanes_along(loop, survey.streams(loop)) if is_plain else 1
        group = power_of_two((loop.extent.constant or BLOCK_THREADS) // lanes, WARP, WIDEST_GROUP)
        (threads,) = spread(survey, loop.name, [group], lanes)
    return threads


def _group_size(vectors: int, each: int, rows: int, lanes: int, shares_operands: bool) -> int:
    group = power_of_two(-(-vectors // max(1, each)), most=WIDEST_GROUP)
    # Even a short row is read a sector or more at a time, and few rows need more threads each.
    group = max(group, min(power_of_two(vectors // 2), max(4, SECTOR_BYTES // 4 // lanes)))
    wanted = min(power_of_two(PLENTY_OF_THREADS // 2 // rows), power_of_two(vectors))
    return max(group, min(wanted, WARP if shares_operands else BLOCK_THREADS))


def _flat(survey: GpuSurvey, name: str) -> str:
    """Makes one loop of a sweep's band, in the order of memory, if it can. Returns the loop to share."""
    loop = survey.loop(name)
    band = survey.independent(name) or survey.reduced(name)
    if len(band) == 1:
        return name
    streams = survey.streams(loop)
    ordered = sorted(band, key=lambda a: (a.extent != 1, -sum(survey.stride(s, a) for s in streams)))
    order = ordered if survey.tries(survey.arrange, names_of(ordered)) else band
    left = fused(survey, names_of(order))
    return max(reversed(left), key=lambda inner: min(WARP, survey.trips(survey.loop(inner))))


def _operands(
    survey: GpuSurvey, top: str, row: str, strips: str | None, home: str
) -> tuple[list[Buffer], list[Buffer]]:
    """The arrays whose row several sweeps read, and those that are the same for neighbouring rows."""
    loop = survey.loop(home)
    written = {block.target.buffer for block in survey.loop(top).blocks if block.target}
    # In the first strip of columns, if there are any.
    first = {strips: ZERO} if strips else {}
    sweeps: Counter[tuple[Buffer, object]] = Counter()
    broadcast: dict[Buffer, None] = {}
    for sweep in long_loops(loop.body):
        reads = [read for block in sweep.blocks for read in loads(block.statement) if not read.is_gather]
        places: dict[tuple[Buffer, object], None] = {}
        for read in reads:
            along = [at for at in read.indices if not at.variables.isdisjoint(sweep.names)]
            if read.buffer not in written and [at.substitute(first).atom for at in along] == [sweep.name]:
                if row in read.variables or home in read.variables:
                    places[read.buffer, tuple(at for at in read.indices if at not in along)] = None
                else:
                    broadcast[read.buffer] = None
        sweeps.update(places.keys())
    rows_read = Counter(buffer for buffer, _ in sweeps)
    reread = [buffer for (buffer, _), count in sweeps.items() if count > 1 and rows_read[buffer] == 1]
    return reread, list(broadcast)


def row_temporaries(survey: GpuSurvey, top: str, sweeps: Sequence[str]) -> list[Buffer]:
    """The temporaries with an element for each place in the row, which one sweep leaves for another."""
    loops, local = [survey.loop(sweep) for sweep in sweeps], survey.locals_of(survey.loop(top))
    written = (
        b.target for loop in loops for b in loop.blocks if b.target and loop.name in b.target.variables
    )
    passed = (
        t.buffer for t in written if t.buffer in local and sum(t.buffer in o.buffers for o in loops) > 1
    )
    return list(dict.fromkeys(passed))


def recompute(survey: GpuSurvey, row: str, buffer: Buffer) -> bool:
    """A row that would have to go to global memory is cheaper to compute again."""
    writers = [block for block in survey.loop(row).blocks if block.result is buffer]
    is_local = len(writers) == 1 and survey.draft.is_local(buffer, row)
    return is_local and survey.tries(survey.steps.inline, writers[0].name)


def _share_operands(survey: GpuSurvey, tile: str, operands: Sequence[Buffer], shape: Sequence[int]) -> None:
    """The block's rows read an operand that they have in common from one copy in shared memory."""

    def copy(buffer: Buffer) -> str | None:
        known = loop_names(survey.loop(tile).body)
        survey.steps.cache_read(readers_of(survey.loop(known[-1]), buffer), buffer.name, tile)
        loop = survey.loop(tile)
        copies = [
            block.result for block in blocks_in(loop.body[:-1]) if block.axes[-1] != tile and block.result
        ]
        # Half of the limit lets several blocks run on one multiprocessor.
        return tile if sum(survey.bytes_in(one, loop) for one in copies) <= SHARED_BUDGET // 2 else None

    for buffer in operands:
        survey.attempt(partial(copy, buffer))
    for name in loop_names(survey.loop(tile).body)[:-1]:
        spread_tile(survey, name, shape)
