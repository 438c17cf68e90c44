"""Loop nests as HTML: highlighted and foldable, with each loop's marks and each block's source line."""

from __future__ import annotations

from collections.abc import Sequence

from looptc.ir.loops import LoopProgram
from looptc.tools.view.excerpts import MOST_BLOCKS, first_lines
from looptc.tools.view.highlight import LONGEST_LINE, MOST_LINES, highlighted
from looptc.tools.view.markup import Markup, joined, left_out, shortened, source_line, tag
from looptc.tools.view.text import Line

_HUES = {"parallel": "green", "vector": "blue", "blockIdx": "violet", "threadIdx": "teal"}


def nests_html(program: LoopProgram, advice: str, most_blocks: int = MOST_BLOCKS) -> Markup:
    """`advice` says where to find what is left out."""
    hidden = left_out(len(program.blocks) - most_blocks, "block", advice)
    return joined([lines_html(first_lines(program, most_blocks), advice), hidden])


def lines_html(lines: Sequence[Line], advice: str) -> Markup:
    """Each line that has deeper ones after it folds them."""
    shown = lines[:MOST_LINES]
    levels: list[list[Markup]] = [[]]

    def close(depth: int) -> None:
        while len(levels) > depth + 1:
            body, head = levels.pop(), levels[-1].pop()
            levels[-1].append(tag("details", tag("summary", head), tag("div.body", body), open=""))

    for line, before in zip(shown, [Line(""), *shown], strict=False):
        close(line.depth)
        if line.depth == len(levels):
            levels.append([])
        levels[-1].append(tag("div.row", tag("span.text", line_html(line)), _origin(line, before)))
    close(0)
    return joined([tag("div.code", levels[0]), left_out(len(lines) - MOST_LINES, "line", advice)])


def line_html(line: Line) -> Markup:
    is_bound = any(note.startswith("blockIdx") for note in line.notes)
    notes = (note for note in line.notes if not (is_bound and note == "parallel"))
    return joined([highlighted(shortened(line.code, LONGEST_LINE)), map(_badge, notes)])


def _origin(line: Line, before: Line) -> Markup | None:
    """What the line before has said is not repeated."""
    if line.block is None and line.where is None:
        return None
    name = None if line.block is None or line.block is before.block else line.block.name
    source = None if line.where == before.where else source_line(line.where)
    return tag("span.origin", tag("span.block", name, title=name and f"block {name}"), source)


def _badge(note: str) -> Markup:
    hue = next((hue for start, hue in _HUES.items() if note.startswith(start)), "amber")
    return tag(f"span.badge.{hue}", note)
