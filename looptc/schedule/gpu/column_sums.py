"""What a group of threads keeps of each column, in registers, as it goes through several rows.

for i:                            ->   threadIdx for j: own[j] = 0; kept[j] = u[j]
    for j:                             for i:
        s[i] += a[i, j] * u[j]             threadIdx for j: s[i] += a[i, j] * kept[j]; own[j] += a[i, j]
        t[j] += a[i, j]                threadIdx for j: t[j] += own[j]
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from looptc.ir.loops import Block, Loop, loops_in, names_of
from looptc.ir.statements import Buffer, loads
from looptc.schedule.analysis.survey import loop_names
from looptc.schedule.gpu.bands import apart, join, long_loops, start_late
from looptc.schedule.gpu.binding import MOST_PASSES, write_out
from looptc.schedule.gpu.survey import (
    GpuSurvey,
    Stream,
    is_short,
    lanes_along,
    power_of_two,
)
from looptc.symbolic.index import Index
from looptc.targets.gpu import WARP

# A thread may then have 128 registers, of which rows may take this many.
WIDEST_GROUP = 512
KEPT_WORDS = 80
# Stands for the variable of any sweep.
ALONG = Index.of("#along")


def in_column_strips(survey: GpuSurvey, row: str, home: str) -> str | None:
    """Takes all the rows through one strip of columns after another, if a whole row has too many sums.

    for i: for j: s[i] += a[i, j]; t[j] += a[i, j]   ->   for jo: for i: for ji: ...
    """
    steps, loop, sweeps = survey.steps, survey.loop(home), long_loops(survey.loop(home).body)
    if len(sweeps) != 1 or loop not in survey.loop(row).body or not _column_sums(survey, home):
        return None
    (sweep,) = sweeps
    lanes, length = lanes_along(sweep, survey.streams(sweep)), survey.trips(sweep)
    passes = min(KEPT_WORDS // max(1, lasting_words(survey, home)) // lanes, MOST_PASSES // 2)
    count = -(-length // (max(1, passes) * lanes * WIDEST_GROUP))
    if count == 1 and sweep.extent.constant is not None:
        return None
    # Equal strips need no tests but at their ends.
    is_even = sweep.extent.constant and length % (count * lanes) == 0
    unit = lanes if is_even else lanes * power_of_two(length // lanes, WARP, WIDEST_GROUP)
    width = -(-length // (count * unit)) * unit
    # These start the columns' sums.
    alike = [x.name for x in long_loops(survey.loop(row).body) if x.extent == sweep.extent and x is not loop]
    survey.distribute(home, apart(loop.body, [sweep]))
    down, along = survey.draft.block(sweep.blocks[0].name).axes[len(survey.draft.path(row)) :][:2]
    strips = [steps.split(name, width)[0] for name in [*alike, along]]
    steps.reorder(strips[-1], down)
    return steps.merge(*strips) if alike else strips[0]


def _column_sums(survey: GpuSurvey, home: str) -> list[Block]:
    """The reductions that have a result for each column, to which every row adds."""
    loop = survey.loop(home)
    inner = loop.names - {home}
    return [b for b in survey.reducers(loop) if b.target and not inner.isdisjoint(b.target.variables)]


def _lasting(survey: GpuSurvey, home: str) -> list[Stream]:
    """What each column has that lasts from row to row: its sums, and what every row reads of it."""
    loop, found = survey.loop(home), {}
    for stream in survey.streams(loop):
        if stream.loops[1:] and stream.moves_with(sweep := stream.loops[1]) and not stream.moves_with(loop):
            found[stream.element.buffer, stream.element.address.substitute({sweep.name: ALONG})] = stream
    return list(found.values())


def lasting_words(survey: GpuSurvey, home: str) -> int:
    """LLVM loads an operand ahead of the loop over rows, whether or not the schedule does."""
    return sum(
        words_of([s.element.buffer]) * survey.trips(*filter(s.moves_with, filter(is_short, s.loops[2:])))
        for s in _lasting(survey, home)
    )


def accumulate_apart(survey: GpuSurvey, row: str, strip: str, home: str) -> None:
    """Sums down the columns stay with their threads until the group's last row, and are stored once."""
    kept = []
    for block in _column_sums(survey, home):
        assert block.target is not None
        sides = [inner for inner in loops_in(survey.loop(home).body) if inner.name in block.target.variables]
        if row in block.target.variables and all(side.extent.constant is not None for side in sides):
            kept += [block] * survey.tries(survey.steps.cache_write, block.name, strip)
    start_late(survey, home, kept)
    siblings = survey.siblings(home)
    join(survey, loop_names(siblings[siblings.index(survey.loop(home)) + 1 :]))


def load_operands(survey: GpuSurvey, strip: str, home: str, broadcast: Sequence[Buffer]) -> list[str]:
    """A thread loads what every row reads of its columns once. Returns the loops over those columns."""

    def load(buffer: Buffer) -> str | None:
        copy = survey.steps.cache_read(readers_of(survey.loop(home), buffer), buffer.name, strip)
        loops = survey.draft.around(survey.draft.block(copy))[len(survey.draft.path(strip)) :]
        fields = [loop for loop in loops if is_short(loop)]
        if len(columns := [loop for loop in loops if loop not in fields]) != 1:
            return None
        if (along := columns[0]).extent not in extents:
            return None
        survey.arrange(names_of([along, *fields]))
        for field in fields:
            write_out(survey, field.name)
        return along.name

    extents = {sweep.extent for sweep in long_loops(survey.loop(home).body)}
    return [name for buffer in broadcast if (name := survey.attempt(partial(load, buffer)))]


def words_of(buffers: Iterable[Buffer]) -> int:
    return sum(max(1, buffer.dtype.itemsize // 4) for buffer in buffers)


def readers_of(loop: Loop, buffer: Buffer) -> list[str]:
    return [
        block.name
        for sweep in long_loops(loop.body)
        for block in sweep.blocks
        if any(read.buffer is buffer and not read.is_gather for read in loads(block.statement))
    ]
