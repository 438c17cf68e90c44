"""Puts the stages of a program, a schedule or compiled code together, as text or as HTML."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias, assert_never

from looptc.errors import explain
from looptc.frontend.origin import Decorated
from looptc.ir.analysis.scratch import bytes_between_nests
from looptc.pipeline import Compilation, Variant, load
from looptc.runtime.interrupts import compiling
from looptc.runtime.signature import (
    Argument,
    ArrayArgument,
    FloatArgument,
    IntArgument,
    ObjectArgument,
    StaticArgument,
    Trace,
)
from looptc.schedule.steps import History
from looptc.tools.view import markup
from looptc.tools.view.dead_code import removals, removals_html, removals_text
from looptc.tools.view.differences import Step, steps_html, steps_text
from looptc.tools.view.excerpts import MOST_BLOCKS
from looptc.tools.view.fusion import fusion_html
from looptc.tools.view.graph_text import GraphListing
from looptc.tools.view.highlight import listing
from looptc.tools.view.linked import LinkedListing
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

# A compilation stands for a schedule if its choice is a `History`, and otherwise for a program.
Subject: TypeAlias = Compilation | Variant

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


def stage_text(compilation: Compilation, stage: str) -> str:
    """The whole text of one of `STAGES`. The program is scheduled and compiled as far as the stage needs."""
    _check_stage(stage)
    if stage in ("llvm", "asm", "ptx"):
        return load(compilation, compilation.target).executable.source(stage)
    lowered = compilation.lowered
    with compiling():
        match stage:
            case "graph":
                return "\n".join(map(str, GraphListing(compilation.trace.graph).lines))
            case "fusion":
                return repr(lowered.decisions) or "No fusion was considered."
            case "dead":
                return removals_text(removals(compilation.trace, lowered.loops), lowered.loops)
            case "steps":
                return steps_text(_steps(compilation.history))
            case "scheduled":
                return program_text(compilation.history.program)
        return program_text(lowered.loops)


def html_page(subject: Subject, stage: str | None = None) -> str:
    """A whole document, with every stage that the subject has been through. It opens at `stage`."""
    if stage is not None:
        _check_stage(stage)
    return markup.document(_compilation_of(subject).trace.graph.name, subject_html(subject, stage))


def subject_html(subject: Subject, stage: str | None = None) -> Markup:
    compilation, history = _compilation_of(subject), _quick_history(subject)
    loops = history.program if history else compilation.lowered.loops
    kind = "schedule" if history else "program"
    facts = [counted(len(loops.nests), "nest"), counted(len(loops.blocks), "block")]
    with compiling():
        panels = _program_panels(compilation)
        if history is None:
            passed = bytes_between_nests(loops)
            size = amount(passed, "B") if isinstance(passed, int) else f"{passed} bytes"
            facts.append(f"{size} between nests" * (passed != 0))
        elif steps := _steps(history):
            facts.append(counted(len(steps), "step"))
            panels |= {"steps": steps_html(steps), "scheduled": nests_html(loops, _PRINT)}
    if isinstance(subject, Variant):
        code = subject.executable
        kind = f"compiled for {code.target.name}"
        facts.append(subject.reason.replace("`", ""))
        for language in ("llvm", *["ptx"] * code.target.is_gpu) if history else ():
            panels[language] = listing(code.source(language), language)
        if history and not code.target.is_gpu:
            with compiling():
                panels["asm"] = LinkedListing(
                    compilation, history.drafts[-1], loops.shapes.examples, {}
                ).html()
        panels["loops"] = [None if history else note(_TOO_LONG), panels["loops"]]
    selected = next(name for name in (stage, "scheduled", "loops") if name in panels)
    shown = tabs({STAGES[name]: panel for name, panel in panels.items()}, STAGES[selected])
    return card(loops.name, kind, filter(None, facts), shown)


def function_html(decorated: Decorated, name: str, variants: Sequence[Variant]) -> Markup:
    first = max(len(variants) - _MOST_VARIANTS, 0)
    parts: list[Content] = [left_out(first, "variant", "These are the latest.")]
    for number, variant in enumerate(variants[first:], first):
        summary = [
            tag("span.badge.blue", f"variants[{number}]"),
            tag("span.mono", f" {shortened(_signature(variant.compilation.trace), 200)} "),
            tag("span.faint", prose(f"{variant.executable.target.name} · {shortened(variant.reason, 200)}")),
        ]
        history = _quick_history(variant)
        program = history.program if history else variant.compilation.lowered.loops
        with compiling():
            loops = nests_html(program, "", _BLOCKS_PER_VARIANT)
        parts.append(
            fold(summary, None if history else note(_TOO_LONG), loops, is_open=variant is variants[-1])
        )
    if variants:
        parts.append(note("Display one of `variants` to see all of its stages."))
    else:
        parts += [_definition(decorated.function), note("Call it, or display its `lower(...)`.")]
    return card(name, f"{decorated.decorator} function", [counted(len(variants), "variant")], parts)


def _program_panels(compilation: Compilation) -> dict[str, Content]:
    trace, lowered = compilation.trace, compilation.lowered
    dead = removals(trace, lowered.loops)
    panels = {
        "graph": lines_html(GraphListing(trace.graph).lines, ""),
        "fusion": fusion_html(lowered.fusions),
        "dead": removals_html(dead, lowered.loops) if dead else None,
        "loops": nests_html(lowered.loops, _PRINT),
    }
    return {name: panel for name, panel in panels.items() if panel}


def _compilation_of(subject: Subject) -> Compilation:
    return subject.compilation if isinstance(subject, Variant) else subject


def _quick_history(subject: Subject) -> History | None:
    """Compiled code has to be scheduled and translated again to be shown, which is slow if it is long."""
    if isinstance(subject, Compilation):
        return subject.choice if isinstance(subject.choice, History) else None
    is_long = len(subject.compilation.lowered.loops.blocks) > MOST_BLOCKS
    return None if is_long else subject.compilation.history


def _steps(history: History) -> Sequence[Step]:
    pairs = zip(history.calls, pairwise(history.drafts), strict=True)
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
            case ObjectArgument(name, kind):
                return f"{name}: {kind.__name__}"
            case FloatArgument(name, value) | StaticArgument(name, value):
                return f"{name}={value!r}"
            case unknown:
                assert_never(unknown)

    return f"({', '.join(map(describe, trace.arguments))})"


def _definition(function: Callable[..., object]) -> Markup | None:
    try:
        return listing(inspect.getsource(function), "python")
    except (OSError, TypeError):
        return None
