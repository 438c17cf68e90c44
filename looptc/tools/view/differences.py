"""A schedule's steps, each with the lines that it changed."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from looptc.ir.loops import LoopProgram, Nest, blocks_in
from looptc.tools.view.excerpts import printer_of
from looptc.tools.view.highlight import LONGEST_LINE, highlighted
from looptc.tools.view.markup import Markup, counted, fold, joined, left_out, note, shortened, tag
from looptc.tools.view.nests import line_html
from looptc.tools.view.text import Line

# isl builds the loops of each step anew, so the blocks are budgeted over all steps.
_MOST_STEPS = 40
_MOST_BLOCKS = 300
_MOST_LINES = 60
_OPEN_STEPS = 3
_CONTEXT = 2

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
    folds, budget = [], _MOST_BLOCKS
    printed: _Printed = {}
    for number, step in enumerate(steps[:_MOST_STEPS], 1):
        size = len(blocks_in(_changed_trees(step.after, step.before)))
        if size <= budget:
            budget -= size
            body = _difference_html(list(_difference(step, printed)))
        else:
            body = note(f"Left out: the changes to {counted(size, 'block')}.")
        call = highlighted(shortened(f"s.{step.call}", LONGEST_LINE))
        summary = [tag("span.faint", f"{number}. "), tag("span.mono", call)]
        folds.append(fold(summary, body, is_open=number > len(steps) - _OPEN_STEPS))
    return joined([folds, left_out(len(steps) - _MOST_STEPS, "step", "`script()` lists them all.")])


def _difference_html(lines: list[tuple[str, Line]]) -> Markup:
    classes = {"+": "div.added", "-": "div.removed", " ": "div.same"}
    rows = (
        tag(classes[sign], tag("span.c", sign), " " + "    " * line.depth, line_html(line))
        for sign, line in lines[:_MOST_LINES]
    )
    if not lines:
        return note("The printed loops stay as they were.")
    return joined([tag("div.code", rows), left_out(len(lines) - _MOST_LINES, "line")])


def _difference(step: Step, printed: _Printed) -> Iterator[tuple[str, Line]]:
    old, new = (
        _changed_lines(step.before, step.after, printed),
        _changed_lines(step.after, step.before, printed),
    )
    # A line that has only moved inwards or outwards has not changed.
    old_keys, new_keys = ([(line.code, line.notes) for line in lines] for lines in (old, new))
    matcher = difflib.SequenceMatcher(None, old_keys, new_keys, autojunk=False)
    for position, group in enumerate(matcher.get_grouped_opcodes(_CONTEXT)):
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
