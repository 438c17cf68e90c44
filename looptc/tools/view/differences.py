"""A schedule's steps, each with the lines that it changed."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from looptc.ir.loops import LoopProgram, Nest, blocks_in
from looptc.tools.view.excerpts import printer_of
from looptc.tools.view.highlight import LONGEST_LINE, highlighted
from looptc.tools.view.markup import (
    Markup,
    chooser,
    counted,
    joined,
    left_out,
    note,
    option,
    part_of,
    shortened,
    tag,
)
from looptc.tools.view.nests import line_html
from looptc.tools.view.text import Line

# isl builds the loops of each step anew, so the blocks are budgeted over all steps.
_MOST_STEPS = 40
_MOST_BLOCKS = 300
_MOST_LINES = 100
_CONTEXT, _WIDE_CONTEXT = 2, 12

# What one step leaves is often what a later one starts from.
_Printed: TypeAlias = dict[Nest, list[Line]]


@dataclass(frozen=True)
class Step:
    call: str
    before: LoopProgram
    after: LoopProgram


def steps_text(steps: Sequence[Step]) -> str:
    lines: list[str] = []
    printed: _Printed = {}
    for step in steps:
        lines += [f"s.{step.call}", *(f"  {sign} {line}" for sign, line in _difference(step, printed))]
    return "\n".join(lines) or "There are no steps."


def steps_html(steps: Sequence[Step]) -> Markup:
    """The list of steps, beside the nests that the chosen one changed."""
    calls, changes, budget = [], [], _MOST_BLOCKS
    printed: _Printed = {}
    shown = steps[:_MOST_STEPS]
    for number, step in enumerate(shown):
        size = len(blocks_in(_changed_trees(step.after, step.before)))
        if size <= budget:
            budget -= size
            body = _difference_html(list(_difference(step, printed, _WIDE_CONTEXT)))
        else:
            body = note(f"Left out: the changes to {counted(size, 'block')}.")
        call = (
            tag("span.line.faint", str(number + 1)),
            tag("span.text", highlighted(shortened(f"s.{step.call}", LONGEST_LINE))),
        )
        calls.append(option(f"row{part_of([number])}", "step", number, call, is_chosen=step is shown[-1]))
        changes.append(tag(f"div.only{part_of([number])}", body))
    hidden = left_out(len(steps) - _MOST_STEPS, "step", "`script()` lists them all.")
    left = tag(
        "div.pane",
        tag("div.code", calls),
        hidden,
        note("Choose a step. The arrow keys then go through them."),
    )
    return chooser("div.linked.narrow", len(calls), left, tag("div.pane", changes))


def signed_html(sign: str, line: Line) -> Markup:
    selector = {"+": "div.added", "-": "div.removed", " ": "div.same"}[sign]
    return tag(selector, tag("span.c", sign), " " + "  " * line.depth, line_html(line))


def matched(old: Sequence[Line], new: Sequence[Line]) -> Iterator[tuple[str, Sequence[Line], Sequence[Line]]]:
    """Stretches of both, each with what `difflib` calls it."""
    for action, old_start, old_stop, start, stop in _matcher(old, new).get_opcodes():
        yield action, old[old_start:old_stop], new[start:stop]


def _matcher(
    old: Sequence[Line], new: Sequence[Line]
) -> difflib.SequenceMatcher[tuple[str, tuple[str, ...]]]:
    # A line that has only moved inwards or outwards has not changed.
    old_keys, new_keys = ([(line.code, line.notes) for line in lines] for lines in (old, new))
    return difflib.SequenceMatcher(None, old_keys, new_keys, autojunk=False)


def _difference_html(lines: list[tuple[str, Line]]) -> Markup:
    if not lines:
        return note("The printed loops stay as they were.")
    rows = (signed_html(sign, line) for sign, line in lines[:_MOST_LINES])
    return joined([tag("div.code", rows), left_out(len(lines) - _MOST_LINES, "line")])


def _difference(step: Step, printed: _Printed, context: int = _CONTEXT) -> Iterator[tuple[str, Line]]:
    old, new = (
        _changed_lines(step.before, step.after, printed),
        _changed_lines(step.after, step.before, printed),
    )
    for position, group in enumerate(_matcher(old, new).get_grouped_opcodes(context)):
        if position:
            yield " ", Line("...")
        for action, old_start, old_stop, start, stop in group:
            if action != "equal":
                yield from (("-", line) for line in old[old_start:old_stop])
            yield from ((" " if action == "equal" else "+", line) for line in new[start:stop])


def _changed_trees(program: LoopProgram, other: LoopProgram) -> Nest:
    same = set(other.nests)
    return tuple(tree for nest in program.nests if nest not in same for tree in nest)


def _changed_lines(program: LoopProgram, other: LoopProgram, printed: _Printed) -> list[Line]:
    trees = _changed_trees(program, other)
    if trees not in printed:
        printer = printer_of(program, blocks_in(trees))
        stored = printer.stored
        printed[trees] = [
            line for buffer in stored.allocations.get(None, ()) for line in printer.declare(buffer)
        ]
        printed[trees] += [line for nest in stored.program.nests for line in printer.lines(nest)]
    return printed[trees]
