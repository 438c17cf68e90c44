"""Vectorisation: puts one loop around every block into lanes. It may be an outer one.

for j:                       ->   for j in steps of 16:
    for k: y[j] += a[k, j]            for k: y[j : j + 16] += a[k, j : j + 16]
"""

from __future__ import annotations

from itertools import product

from looptc.ir.analysis.work import operations, work
from looptc.ir.loops import Loop, block_paths, loops_in
from looptc.ir.statements import loads
from looptc.schedule.analysis.survey import even_factor, loop_names
from looptc.schedule.cpu.lane_costs import best_lanes, interleaving, is_short_row
from looptc.schedule.cpu.microkernel import tile_contraction
from looptc.schedule.cpu.shared_vectors import FEWEST_GROUPS, STRIP_VECTORS
from looptc.schedule.cpu.survey import Survey
from looptc.schedule.passes.coalesce import fills
from looptc.symbolic.index import Index, total
from looptc.targets.cpu import CACHE_LINE, PREFETCHED_STREAMS, SHUFFLED_STEP

# Registers' worth of lanes by the body's size: enough independent chains to hide latency, without spills.
_REGISTERS_BY_OPERATIONS = ((32, 4), (160, 2))
# With more loads than this the body has independent work enough, and a wider one would only spill.
_MOST_ACCESSES_WHEN_WIDE = 12
# A row of accumulators this long stays in L1.
_ACCUMULATOR_ROW = 2048
_MOST_TRANSPOSED_ROWS = 16
# Rows that fall in one set of L1 fit its ways.
_RECURRENCE_ROWS = 8
# The side of a tile of pixels that is turned, whose rows stay in L1.
_TURNED_TILE = 64
# Two multiply-adds start in a cycle and take four, so this many sums go on side by side.
_CHAINS = 8
# The processor overlaps the sums of windows up to this long by itself, and those of a heavier body.
_SHORT_WINDOW = 16
_LIGHTEST_BODY = 12


def use_vectors(survey: Survey, name: str) -> None:
    band = survey.loop(name).band
    marks = [loop.marks for loop in survey.draft.path(band[-1].name)]
    if survey.is_settled(name) or any(mark.in_step or mark.unrolled for mark in marks):
        return
    parts = survey.attempt(lambda: tile_contraction(survey, name))
    if parts is None and (choice := best_lanes(survey, band[0])[1]) is not None:
        parts = survey.attempt(lambda: _vectorise(survey, band, choice))
    if parts is None:
        parts = survey.attempt(lambda: _separate(survey, band[-1]))
    for part in loop_names(band[-1].body) if parts is None else parts:
        use_vectors(survey, part)


def _separate(survey: Survey, loop: Loop) -> list[str] | None:
    """Cuts an innermost loop whose statements feed each other from one iteration to a later one."""
    if len(loop.body) < 2 or len(loop.names) > 1 or survey.dependence(loop.name) != "other":
        return None
    name, is_long = loop.name, loop.extent.constant is None or loop.extent.offset > 2 * _ACCUMULATOR_ROW
    if is_long and any(survey.draft.is_local(buffer, name) for buffer in loop.buffers):
        # A local that passes from one part to the next needs an element for each iteration.
        name = survey.steps.split(name, _ACCUMULATOR_ROW)[1]
    parts = survey.separate(name)
    shares = [(survey.dependence(part) != "other", work(survey.loop(part))) for part in parts]
    in_lanes, serial = (
        survey.estimate(total(x for is_free, x in shares if is_free == own)) for own in (1, 0)
    )
    # The parts pass their values through memory, and the recurrence hides a little other work for nothing.
    return parts if len(parts) > 1 and 2 * in_lanes > serial else None


def _vectorise(survey: Survey, band: list[Loop], loop: Loop) -> list[str]:
    """Returns the loops that are still to be done."""
    steps, register = survey.steps, survey.register_lanes(loop.blocks)
    others = [other.name for other in band if other is not loop]
    if _walks_columns(survey, band, loop) and (
        parts := survey.attempt(lambda: _by_rows(survey, others, loop))
    ):
        return parts
    partner, partners = _transposed_partner(survey, band, loop), _interleaved_partners(survey, band, loop)
    if partner is not None and not partners:
        if survey.trips(partner) > SHUFFLED_STEP:
            _transpose_tiles(survey, others, loop, partner)
            return []
        partners = [partner]
    if not partners and _crosses_a_recurrence(survey, band, loop):
        # A few rows at a time stay in L1 from one step to the next, and threads can divide them.
        strips, name = steps.split(loop.name, _RECURRENCE_ROWS)
        survey.arrange([strips, *others, name])
        steps.vectorize(name, _RECURRENCE_ROWS)
        return []
    if not partners and len(band[-1].names) == 1 and (phases := _phases(survey, loop, register)):
        survey.arrange([*others, loop.name])
        name, phase = steps.split(loop.name, phases)
        steps.unroll(phase)
        steps.vectorize(name, register)
        return []
    size = sum(map(operations, loop.blocks))
    registers = next((count for most, count in _REGISTERS_BY_OPERATIONS if size <= most), 1)
    if partners:
        others, loop = _around_partners(survey, band, loop, partners)
    survey.arrange([*others, loop.name])
    inner = [other for other in loops_in(band[-1].body) if not other.is_pinned]
    for one in partners:
        steps.unroll(one.name, jam=survey.trips(one))
    accesses = {(a.element.buffer, a.element.address) for a in loop.accesses}
    if partners or len(inner) > 1:
        registers = 1
    elif inner or len(accesses) > _MOST_ACCESSES_WHEN_WIDE:
        registers = min(registers, 2)
    if not partners and not inner and (rows := _stencil_rows(survey, band, loop)) is not None:
        survey.arrange([*(other for other in others if other != rows.name), rows.name, loop.name])
        steps.unroll(rows.name, jam=survey.preferences.stencil_rows)
        registers = 1
    elif not partners and size <= _LIGHTEST_BODY and (rows := _window_rows(survey, band, loop)) is not None:
        survey.arrange([*(other for other in others if other != rows.name), rows.name, loop.name])
        registers = min(2, -(-survey.trips(loop) // register))
        steps.unroll(rows.name, jam=even_factor(rows.extent, _CHAINS // registers))
    registers = survey.preferences.registers or registers
    for short in inner:
        is_row = any(is_short_row(survey, short, access.element, loop) for access in short.accesses)
        if is_row or (1 < (short.extent.constant or 0) <= SHUFFLED_STEP and len(short.names) == 1):
            jammed = survey.dependence(short.name) != "other"
            steps.unroll(short.name, jam=short.extent.offset if jammed else None)
            registers = 1 if is_row else registers
    steps.vectorize(loop.name, register * min(registers, -(-survey.trips(loop) // register)))
    return []


def _phases(survey: Survey, loop: Loop, lanes: int) -> int | None:
    """The `n` of a read at `i // n`, as in an enlargement. Every `n`th iteration reads the next element."""
    parts = (part for x in loop.accesses if not x.writes for part in x.element.address.compounds())
    divisors = {x.right.constant or 0 for x in parts if x.kind == "//" and x.left.slope(loop.name) == 1}
    phases = max(divisors, default=0)
    is_whole = (
        phases and loop.start == 0 and loop.extent % phases == 0 and survey.trips(loop) >= phases * lanes
    )
    return phases if is_whole and phases <= SHUFFLED_STEP and len(divisors) == 1 else None


def _crosses_a_recurrence(survey: Survey, band: list[Loop], loop: Loop) -> bool:
    """Whether the lanes are many rows of an array, along each of which another loop carries a dependence."""
    if len(band) != 2 or len(band[-1].names) > 1 or survey.trips(loop) <= PREFETCHED_STREAMS:
        return False
    (other,) = (one for one in band if one is not loop)

    def take_rows_apart() -> None:
        survey.arrange([loop.name, other.name])
        survey.steps.parallel(loop.name)

    crosses = any(
        survey.step(target, other.name) in (1, -1) and survey.step(target, loop.name) not in (0, 1, -1)
        for target in (access.element for access in loop.accesses if access.writes)
        # In a small array, all the rows together hide the latency of a step better.
        if survey.reach(target) > survey.cpu.l2_bytes // 4
    )
    return crosses and survey.dependence(other.name) == "other" and survey.is_legal(take_rows_apart)


def _around_partners(
    survey: Survey, band: list[Loop], loop: Loop, partners: list[Loop]
) -> tuple[list[str], Loop]:
    """The loops to go around the vector loop, the partners innermost, and what is left of the vector loop."""
    steps, outer = survey.steps, [other for other in band if other is not loop and other not in partners]
    order, lanes = [other.name for other in outer], survey.register_lanes(loop.blocks)
    run = survey.trips(*partners)
    crossing = [
        other
        for element in (access.element for access in loop.accesses)
        if loop.name in element.variables and survey.step(element, loop.name) not in range(-run, run + 1)
        for other in outer
        if survey.step(element, other.name) in (run, -run)
    ]
    name = loop.name
    if crossing and len(band[-1].names) == 1 and survey.trips(loop) > 2 * _TURNED_TILE:
        # Each lane is in a cache line of its own, which the crossing loop's next iterations read on.
        tiles, rows = steps.split(crossing[0].name, _TURNED_TILE)
        strips, name = steps.split(name, even_factor(loop.extent, _TURNED_TILE, lanes))
        order = [*(other for other in order if other != crossing[0].name), tiles, strips, rows]
    elif survey.trips(*outer) < FEWEST_GROUPS and survey.trips(loop) > 2 * STRIP_VECTORS * lanes:
        # Threads cannot start inside the partners' copies.
        strips, name = steps.split(name, even_factor(loop.extent, STRIP_VECTORS * lanes, lanes))
        order.append(strips)
    return [*order, *(one.name for one in partners)], survey.loop(name)


def _stencil_rows(survey: Survey, band: list[Loop], loop: Loop) -> Loop | None:
    """The loop along which neighbouring iterations load the same vectors, if they can go together."""
    reads = [access.element for access in loop.accesses if not access.writes]
    places = {(read.buffer, read.address) for read in reads}
    for other in reversed(band):
        if other is loop or survey.trips(other) < 2 * survey.preferences.stencil_rows:
            continue
        step = {other.name: Index.of(other.name) + 1}
        shared = sum((b, at.substitute(step)) in places for b, at in places if other.name in at.variables)
        if 3 * shared >= len(places) > 0 and all(survey.dependence(one.name) == "none" for one in band):
            return other
    return None


def _window_rows(survey: Survey, band: list[Loop], loop: Loop) -> Loop | None:
    """The loop over rows, if each result adds up a window that is too long for one chain of additions."""
    if len(band) < 2 or any(survey.dependence(one.name) != "none" for one in band):
        return None
    for inner, block in block_paths(band[-1].body):
        reads = (at.variables for read in loads(block.statement) for at in read.indices)
        slides = any(loop.name in at and any(one.name in at for one in inner) for at in reads)
        if block.reduction and slides and survey.trips(*inner) > _SHORT_WINDOW:
            is_box = all(one.extent.constant is not None and fills(block, one) for one in inner)
            return next((one for one in reversed(band) if one is not loop and is_box), None)
    return None


def _by_rows(survey: Survey, others: list[str], loop: Loop) -> list[str]:
    survey.arrange([*others, loop.name])
    name = loop.name
    if survey.trips(loop) > _ACCUMULATOR_ROW:
        width = even_factor(loop.extent, _ACCUMULATOR_ROW, 4 * survey.register_lanes(loop.blocks))
        name = survey.steps.split(name, width)[1]
    return survey.distribute(name)


def _transpose_tiles(survey: Survey, others: list[str], loop: Loop, partner: Loop) -> None:
    steps, register = survey.steps, survey.register_lanes(loop.blocks)
    itemsize = survey.cpu.vector_bytes // register
    line, tile = CACHE_LINE // itemsize, survey.preferences.transposed_tile_bytes // itemsize
    rows, columns = (steps.split(one.name, even_factor(one.extent, tile, line)) for one in (partner, loop))
    rest = [other for other in others if other != partner.name]
    survey.arrange([*rest, rows[0], columns[0], rows[1], columns[1]])
    ragged = partner.extent.constant is None or partner.extent.offset % line
    # Every copy of a ragged tile has a masked tail to compile, so it takes fewer rows at a time.
    parts = 1 if any(survey.step(access.element, partner.name) == 1 for access in loop.accesses) else 2
    fewer = 2 * parts if ragged and itemsize > 1 else 1
    steps.unroll(rows[1], jam=min(line, _MOST_TRANSPOSED_ROWS // fewer))
    steps.vectorize(columns[1], min(register, 16))


def _walks_columns(survey: Survey, band: list[Loop], loop: Loop) -> bool:
    """Whether, in lanes, the inner loops would run down the columns of an array that lies in rows."""
    # A row that is one vector is walked whole either way, and its sums then stay in registers.
    if len(band[-1].body) == 1 or 0 < (loop.extent.constant or 0) <= 2 * survey.register_lanes(loop.blocks):
        return False
    for inner, block in block_paths(band[-1].body):
        for access in block.accesses:
            moving = (other for other in inner if other.name in access.element.variables)
            rows = [other for other in moving if survey.step(access.element, other.name) not in (1, -1)]
            if (
                survey.trips(*rows) > PREFETCHED_STREAMS
                and survey.step(access.element, loop.name) in (1, -1)
                and not survey.draft.is_local(access.element.buffer, band[0].name)
            ):
                return True
    return False


def _interleaved_partners(survey: Survey, band: list[Loop], loop: Loop) -> list[Loop]:
    """Short loops of the band, outermost first, whose iterations fill the gaps of a strided access."""
    for inner, block in block_paths(band[-1].body):
        # A write gains most, and comes last.
        for access in reversed(block.accesses):
            step = survey.step(access.element, loop.name) or 0
            found = [one for one in interleaving(survey, access.element, step, band, inner) if one in band]
            if found and all(survey.dependence(one.name) == "none" for one in band):
                return found[::-1]
    return []


def _transposed_partner(survey: Survey, band: list[Loop], loop: Loop) -> Loop | None:
    """Another loop of the band, along which an access that is strided in the lanes is contiguous.

    Failing that it may have a step of 2, as each part of a complex number does.
    """
    if len(band[-1].names) > 1:
        return None
    for step, access in product((1, 2), loop.accesses):
        if access.element.is_gather or survey.step(access.element, loop.name) in (0, 1, -1):
            continue
        for other in band:
            contiguous = other is not loop and survey.step(access.element, other.name) == step
            fixed_if_short = other.extent.constant is not None or survey.trips(other) > SHUFFLED_STEP
            if contiguous and fixed_if_short and all(survey.dependence(o.name) != "other" for o in band):
                return other
    return None
