"""What became of each loop of a schedule: its vectors, its spills, its data, and why it is no faster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from looptc.codegen.llvm.line_tables import AssemblyLine
from looptc.errors import LimitError, ScheduleError
from looptc.ir.analysis.dependences import runs_once
from looptc.ir.analysis.work import THREADED_WORK, work
from looptc.ir.loops import Block, Loop, Marks, loops_in, paths
from looptc.ir.passes.storage_folding import plan_storage
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.refusals import described, witness_of
from looptc.schedule.primitives.marks import mark
from looptc.symbolic import budgets
from looptc.tools.profiling.counts import working_set


@dataclass(frozen=True)
class LoopReport:
    """`seconds` covers the loops inside it too, and is None if the loop is not timed.

    `vector_bits` and `spills` are of the instructions that are in no inner loop, and `bytes` is the data that
    one run of it touches.
    """

    name: str
    seconds: float | None
    vector_bits: int
    spills: int
    bytes: int | None
    remarks: tuple[str, ...]


def loop_reports(
    draft: Draft, assembly: Sequence[AssemblyLine], sizes: Mapping[str, int], seconds: Mapping[str, float]
) -> dict[str, LoopReport]:
    """In program order, for all but the loops that stand for an `if` or for a value."""
    program = plan_storage(draft.program).program
    around = {(type(tree), tree.name): (*outer, tree) for outer, tree in paths(program.trees)}
    own: dict[str, list[AssemblyLine]] = {}
    for line in assembly:
        if isinstance(line.origin, Loop | Block):
            path = around.get((type(line.origin), line.origin.name), ())
            inner = [tree.name for tree in path if isinstance(tree, Loop) and not runs_once(tree)]
            own.setdefault(inner[-1] if inner else "", []).append(line)
    reports, spills = {}, Counter(line.machine_loop for line in assembly if line.is_spill)
    for outer, loop in paths(program.trees):
        if isinstance(loop, Loop) and not runs_once(loop):
            lines = own.get(loop.name, [])
            # What LLVM has moved out of the loop is not repeated in it.
            machine_loops = {line.machine_loop for line in lines}
            reports[loop.name] = LoopReport(
                loop.name,
                seconds.get(loop.name),
                max((line.vector_bits for line in lines), default=0),
                sum(spills[x] for x in machine_loops if x[0] == max(machine_loops)[0] > 0),
                working_set(loop, len(outer), sizes),
                tuple(_remarks(draft, outer, loop)),
            )
    return reports


def _remarks(draft: Draft, outer: Sequence[Loop], loop: Loop) -> Iterator[str]:
    """An innermost loop is expected to be in lanes, and an outermost one on threads."""
    inner = [other for other in loops_in(loop.body) if not runs_once(other)]
    if not inner and not loop.marks.unrolled and all(x.marks.lanes == 1 for x in (*outer, loop)):
        reason = _obstacle(draft, loop, Marks(lanes=4)) or f"it could be, with `vectorize({loop.name!r})`."
        yield f"not vectorised: {reason}"
    if all(map(runs_once, outer)) and not any(x.marks.parallel for x in (loop, *inner)):
        is_small = (work(loop).constant or THREADED_WORK) < THREADED_WORK
        allowed = "threads would not repay so little work." * is_small
        reason = _obstacle(draft, loop, Marks(parallel=True)) or allowed
        yield f"not parallel: {reason or f'it could be, with `parallel({loop.name!r})`.'}"


def _obstacle(draft: Draft, loop: Loop, how: Marks) -> str | None:
    try:
        budgets.within_limit(lambda: mark(draft.copy(), loop.name, how), f"check loop `{loop.name}`")
    except (ScheduleError, LimitError) as error:
        if isinstance(error, ScheduleError) and (witness := witness_of(error)):
            return described(witness, draft.program.shapes)
        return str(error).splitlines()[0].split(": ", 1)[-1] + "."
    return None
