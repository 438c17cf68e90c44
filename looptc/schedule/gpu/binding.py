"""Gives loops to a grid of blocks, and to the threads of a block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import prod

from looptc.errors import ScheduleError, explain
from looptc.ir.loops import Loop, names_of
from looptc.ir.statements import Buffer, IndexValue
from looptc.schedule.gpu.survey import GpuSurvey, Stream, is_flat, lanes_along
from looptc.schedule.primitives.marks import ragged_loop
from looptc.symbolic.index import Index
from looptc.targets.gpu import VECTOR_BYTES

# A thread's passes over a tile or a row are written out up to this many, which keeps its data in registers.
MOST_PASSES = 32
# A longer walk has this many passes in flight.
PASSES_IN_FLIGHT = 4
# A head and a tail cost a shorter row more than its vectors gain.
_SHORTEST_ALIGNED = 256


def fused(survey: GpuSurvey, names: Sequence[str]) -> list[str]:
    """The nested loops, as one if they can be."""

    def fuse() -> str | None:
        is_symbolic = any(survey.loop(name).extent.constant is None for name in names[1:])
        # Through quotients by a symbol, isl may no longer see that the iterations are independent.
        is_at_risk = is_symbolic and all(survey.dependence(name) == "none" for name in names)
        one = survey.steps.fuse(*names)
        return None if is_at_risk and survey.dependence(one) != "none" else one

    one = survey.attempt(fuse) if len(names) > 1 else None
    return [one] if one else list(names)


def bind_grid(survey: GpuSurvey, names: Sequence[str]) -> str:
    """Returns the innermost of the directly nested loops. Any that find no axis stay with the host."""
    if not all(_holds_only(survey.loop(outer), inner) for outer, inner in pairwise(names)):
        raise ScheduleError(explain(f"the loops {', '.join(names)} of a grid are not directly nested"))
    if len(names) > 3:
        names = [*fused(survey, names[:-2]), *names[-2:]]
    for name, axis in zip(reversed(names), "xyz", strict=False):
        survey.steps.bind(name, f"blockIdx.{axis}")
    return names[-1]


def _holds_only(loop: Loop, name: str) -> bool:
    """Every block can work out an index for itself, so a "let" of one may come between."""
    while len(loop.body) == 1 and isinstance(let := loop.body[0], Loop) and let.kind == "let":
        if not isinstance(let.blocks[0].statement.value, IndexValue):
            break
        loop = replace(let, body=let.body[1:])
    return [tree.name for tree in loop.body] == [name]


def bind_threads(survey: GpuSurvey, names: Sequence[str], axes: str = "xyz") -> None:
    """The last of the loops gets the first of the axes."""
    for name, axis in zip(reversed(names), axes, strict=False):
        survey.steps.bind(name, f"threadIdx.{axis}")


def cut(survey: GpuSurvey, name: str, size: int) -> tuple[list[str], str]:
    """Splits the loop, unless it has just that size. Returns the outer part, if any, and the inner."""
    loop = survey.loop(name)
    if loop.extent == size and loop.start == 0:
        return [], name
    outer, inner = survey.steps.split(name, size)
    return [outer], inner


def peel(survey: GpuSurvey, name: str, size: int) -> tuple[str, list[str]]:
    """Splits the loop, unless the size is 1. Returns the outer part, and the inner if there is one."""
    if size == 1:
        return name, []
    outer, inner = survey.steps.split(name, size)
    return outer, [inner]


def write_out(survey: GpuSurvey, name: str) -> None:
    """Takes all the iterations of a short loop through its body together."""
    if (count := survey.loop(name).extent.offset) > 1:
        survey.steps.unroll(name, jam=count)


def unroll_in_thread(survey: GpuSurvey, loop: Loop) -> None:
    """If it can be. Independent iterations go through the body together, and so move vectors."""
    is_free = is_flat(loop) and survey.dependence(loop.name) == "none"
    survey.tries(partial(write_out, survey) if is_free else survey.steps.unroll, loop.name)


def spread(
    survey: GpuSurvey,
    name: str,
    shape: Sequence[int],
    lanes: int = 1,
    most_passes: int = MOST_PASSES,
    together: bool = False,
) -> list[str]:
    """Deals the loop's iterations to threads, `lanes` at a time. `shape` ends with the threads along x.

    `together` has a thread start the loads of all its passes before any store. Returns the thread loops.
    """
    steps = survey.steps
    name, vector = peel(survey, name, lanes)
    passes, name = cut(survey, name, prod(shape))
    threads = []
    for position in range(1, len(shape)):
        outer, name = steps.split(name, prod(shape[position:]))
        threads.append(outer)
    threads.append(name)
    survey.arrange([*threads, *passes])
    for inner in passes:
        count = survey.loop(inner).extent.constant
        if count is None or count > most_passes:
            inner = steps.split(inner, PASSES_IN_FLIGHT)[1]
        survey.tries(partial(write_out, survey) if together else steps.unroll, inner)
    for inner in vector:
        steps.vectorize(inner, lanes)
    bind_threads(survey, threads)
    return threads


def aligned_lanes(survey: GpuSurvey, loop: Loop, streams: Sequence[Stream]) -> int:
    """The lanes that a head and a tail would give to these accesses along a long row, or 1 if none."""
    *outer, row = survey.draft.around(loop)
    # A triangle's rows, in three parts each, would take isl seconds.
    if not streams or survey.trips(loop) < _SHORTEST_ALIGNED or ragged_loop(row, len(outer)):
        return 1
    lanes = VECTOR_BYTES // max(stream.element.dtype.itemsize for stream in streams)
    # An array whose rows start elsewhere would be read at a stride, which costs more than vectors gain.
    places = [
        s.element.address.substitute({s.loops[-1].name: Index.of(loop.name)}) // s.element.dtype.itemsize
        for s in streams
    ]
    return lanes if all((place - places[0]) % lanes == 0 for place in places) else 1


def in_aligned_vectors(
    survey: GpuSurvey, names: list[str], array: Buffer, lanes: int
) -> list[tuple[str, str]]:
    """Gives vectors to loops along a row that may start anywhere. Returns each one's ends and vectors."""
    steps, parts = survey.steps, []
    for head, vectors, vector, tail in steps.align(names, array.name, lanes):
        steps.move(tail, before=vectors)
        parts.append((steps.merge(head, tail), vectors))
        steps.vectorize(vector, lanes)
    return parts


def spread_tile(
    survey: GpuSurvey, name: str, shape: Sequence[int], is_fetch: bool = False, together: bool = False
) -> None:
    """Deals a nest of independent loops to all of a block's threads, in the order of global memory."""
    loop = survey.loop(name)
    band = [inner for inner in loop.band if inner.extent != 1] or [loop]
    streams = [
        s for s in survey.streams(loop) if not survey.draft.is_local(s.element.buffer, s.block.axes[0])
    ]
    streams = streams or survey.streams(loop)
    band = survey.by_contiguity(band, streams)
    lanes = lanes_along(band[-1], streams)
    # A copy that transposes goes word by word, since a vector's words would share banks, and
    # an asynchronous copy cannot take one apart.
    stores = [block.target for block in loop.blocks if (is_fetch or together) and block.target]
    if any(x.dtype.itemsize >= 4 and x.address.slope(band[-1].name) != x.dtype.itemsize for x in stores):
        lanes = 1
    while lanes > 1 and (survey.trips(band[-1]) % lanes or survey.trips(*band) < lanes * prod(shape) // 2):
        lanes //= 2
    order = [*(inner.name for inner in loop.band if inner not in band), *names_of(band)]
    survey.arrange(order)
    spread(survey, fused(survey, order)[-1], shape, lanes, together=together)
