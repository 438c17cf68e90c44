"""Puts the stages of a program, a schedule or compiled code together, as text or as HTML."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

from looptc.api.function import JitFunction
from looptc.api.program import Program, Schedule
from looptc.errors import explain
from looptc.runtime.compiled import Compiled
from looptc.runtime.interrupts import compiling
from looptc.runtime.signature import (
    Argument,
    ArrayArgument,
    FloatArgument,
    IntArgument,
    StaticArgument,
    Trace,
)
from looptc.tools.view import markup
from looptc.tools.view.dead_code import removals, removals_html, removals_text
from looptc.tools.view.differences import Step, steps_html, steps_text
from looptc.tools.view.excerpts import MOST_BLOCKS
from looptc.tools.view.fusion import fusion_html
from looptc.tools.view.graph_text import GraphListing
from looptc.tools.view.highlight import listing
from looptc.tools.view.markup import (
    Content,
    Markup,
    card,
    counted,
    fold,
    left_out,
    note,
    prose,
    shortened,
    tabs,
    tag,
)
from looptc.tools.view.nests import lines_html, nests_html
from looptc.tools.view.text import program_text
from looptc.tools.view.units import amount

Subject: TypeAlias = Program | Schedule | Compiled

# Each stage, in the compiler's order, and the title of its tab.
STAGES = {
    "graph": "Graph",
    "fusion": "Fusion",
    "dead": "Dead code",
    "loops": "Loops",
    "steps": "Steps",
    "scheduled": "Scheduled",
    "llvm": "LLVM",
    "asm": "Assembly",
    "ptx": "PTX",
}
_PRINT = "`print` shows a whole program or schedule."
_TOO_LONG = "Left out: the schedule and the code of so long a program. See `auto_schedule` and `source`."
_MOST_VARIANTS = 6
_BLOCKS_PER_VARIANT = 30


def stage_text(subject: Subject, stage: str) -> str:
    """The whole text of one of `STAGES`. A program is scheduled and compiled as far as the stage needs."""
    _check_stage(stage)
    if stage in ("llvm", "asm", "ptx"):
        return (subject if isinstance(subject, Compiled) else subject.compile()).source(stage)
    if stage in ("steps", "scheduled"):
        schedule = subject.auto_schedule() if isinstance(subject, Program) else _schedule_of(subject)
        with compiling():
            return steps_text(_steps(schedule)) if stage == "steps" else program_text(schedule._loops)
    program = _program_of(subject)
    with compiling():
        match stage:
            case "graph":
                return "\n".join(map(str, GraphListing(program._trace.graph).lines))
            case "fusion":
                return repr(program.decisions) or "No fusion was considered."
            case "dead":
                return removals_text(removals(program._trace, program._loops), program._loops)
        return program_text(program._loops)


def html_page(subject: Subject, stage: str | None = None) -> str:
    """A whole document, with every stage that the subject has been through. It opens at `stage`."""
    if stage is not None:
        _check_stage(stage)
    return markup.document(_program_of(subject)._trace.graph.name, subject_html(subject, stage))


def subject_html(subject: Subject, stage: str | None = None) -> Markup:
    program, schedule = _program_of(subject), _quick_schedule(subject)
    loops = (schedule or program)._loops
    kind = "program" if isinstance(subject, Program) else "schedule"
    facts = [counted(len(loops.nests), "nest"), counted(len(loops.blocks), "block")]
    with compiling():
        panels = _program_panels(program)
        if schedule is None:
            passed = program.scratch_bytes
            size = amount(passed, "B") if isinstance(passed, int) else f"{passed} bytes"
            facts.append(f"{size} between nests" * (passed != 0))
        elif steps := _steps(schedule):
            facts.append(counted(len(steps), "step"))
            panels |= {"steps": steps_html(steps), "scheduled": nests_html(loops, _PRINT)}
    if isinstance(subject, Compiled):
        kind = f"compiled for {subject._target.name}"
        facts.append(subject.reason.replace("`", ""))
        for language in ("llvm", "ptx" if subject._target.is_gpu else "asm") if schedule else ():
            advice = f'`source("{language}")` gives all of it.'
            panels[language] = listing(subject.source(language), language, advice)
        panels["loops"] = [None if schedule else note(_TOO_LONG), panels["loops"]]
    selected = next(name for name in (stage, "scheduled", "loops") if name in panels)
    shown = tabs({STAGES[name]: panel for name, panel in panels.items()}, STAGES[selected])
    return card(loops.name, kind, filter(None, facts), shown)


def function_html(function: JitFunction) -> Markup:
    variants = function.variants
    first = max(len(variants) - _MOST_VARIANTS, 0)
    parts: list[Content] = [left_out(first, "variant", "These are the latest.")]
    for number, variant in enumerate(variants[first:], first):
        summary = [
            tag("span.badge.blue", f"variants[{number}]"),
            tag("span.mono", f" {shortened(_signature(variant._trace), 200)} "),
            tag("span.faint", prose(f"{variant._target.name} · {shortened(variant.reason, 200)}")),
        ]
        schedule = _quick_schedule(variant)
        with compiling():
            loops = nests_html((schedule or _program_of(variant))._loops, "", _BLOCKS_PER_VARIANT)
        parts.append(
            fold(summary, None if schedule else note(_TOO_LONG), loops, is_open=variant is variants[-1])
        )
    if variants:
        parts.append(note("Display one of `variants` to see all of its stages."))
    else:
        parts += [_definition(function.__wrapped__), note("Call it, or display its `lower(...)`.")]
    return card(
        function.__qualname__, f"{function._decorator} function", [counted(len(variants), "variant")], parts
    )


def _program_panels(program: Program) -> dict[str, Content]:
    dead = removals(program._trace, program._loops)
    panels = {
        "graph": lines_html(GraphListing(program._trace.graph).lines, ""),
        "fusion": fusion_html(program._fusions),
        "dead": removals_html(dead, program._loops) if dead else None,
        "loops": nests_html(program._loops, _PRINT),
    }
    return {name: panel for name, panel in panels.items() if panel}


def _program_of(subject: Subject) -> Program:
    if isinstance(subject, Program):
        return subject
    return subject._source if isinstance(subject, Schedule) else subject._program


def _quick_schedule(subject: Subject) -> Schedule | None:
    """Compiled code has to be scheduled and translated again to be shown, which is slow if it is long."""
    is_long = isinstance(subject, Compiled) and len(subject._program._loops.blocks) > MOST_BLOCKS
    return None if isinstance(subject, Program) or is_long else _schedule_of(subject)


def _schedule_of(subject: Schedule | Compiled) -> Schedule:
    return subject if isinstance(subject, Schedule) else subject._schedule()


def _steps(schedule: Schedule) -> Sequence[Step]:
    pairs = zip(schedule._calls, pairwise(schedule._drafts), strict=True)
    return [Step(call, before.program, after.program) for call, (before, after) in pairs]


def _check_stage(stage: str) -> None:
    if stage not in STAGES:
        raise ValueError(explain(f"{stage!r} is not a stage", f"Choose from {', '.join(STAGES)}."))


def _signature(trace: Trace) -> str:
    def describe(argument: Argument) -> str:
        match argument:
            case ArrayArgument(name, dtype, shape, strides):
                extents = f"[{', '.join(map(trace.graph.shapes.show, shape))}]" * bool(shape)
                return f"{name}: {dtype}{extents}{' strided' * (strides is not None)}"
            case IntArgument(name):
                return f"{name}: int"
            case FloatArgument(name, None):
                return f"{name}: float"
            case FloatArgument(name, value) | StaticArgument(name, value):
                return f"{name}={value!r}"

    return f"({', '.join(map(describe, trace.arguments))})"


def _definition(function: Callable[..., object]) -> Markup | None:
    try:
        return listing(inspect.getsource(function), "python")
    except (OSError, TypeError):
        return None
