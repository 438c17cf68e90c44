"""What dead-code elimination removed: whole lines of the user's, and single blocks."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.errors import Location
from looptc.ir.loops import Block, LoopProgram
from looptc.ir.passes.storage_folding import StoredProgram
from looptc.runtime.signature import Trace
from looptc.tools.view.highlight import LONGEST_LINE, highlighted
from looptc.tools.view.markup import Markup, joined, left_out, shortened, source_line, tag
from looptc.tools.view.text import Printer

_MOST_SHOWN = 50


@dataclass(frozen=True)
class Removal:
    """With no `block`, the line's values were dropped from the graph before they had loops."""

    where: Location | None
    block: Block | None = None


def removals(trace: Trace, loops: LoopProgram) -> list[Removal]:
    used = {node.where for node in trace.graph.nodes() if node.computes}
    found = [Removal(line) for line in trace.lines if line not in used]
    found += [Removal(block.where, block) for block in loops.dead]
    return sorted(found, key=lambda x: (x.where is None, x.where and (x.where.file, x.where.line)))


def removals_text(found: list[Removal], loops: LoopProgram) -> str:
    lines = (f"{_code(removal, loops)}  # {removal.where or 'no line'}" for removal in found)
    return "\n".join(lines) or "Nothing was removed."


def removals_html(found: list[Removal], loops: LoopProgram) -> Markup:
    rows = (
        tag(
            "div.row.removed",
            tag(
                "span.text",
                highlighted(shortened(_code(removal, loops), LONGEST_LINE)),
                tag("span.badge.red", _reason(removal)),
            ),
            tag("span.origin", source_line(removal.where)),
        )
        for removal in found[:_MOST_SHOWN]
    )
    return joined([tag("div.code", rows), left_out(len(found) - _MOST_SHOWN, "removal")])


def _code(removal: Removal, loops: LoopProgram) -> str:
    if removal.block is None:
        return (removal.where and removal.where.text) or "..."
    return "; ".join(Printer(StoredProgram(loops, {})).statement(removal.block))


def _reason(removal: Removal) -> str:
    return "never runs" if removal.block is not None and removal.block.domain.is_empty() else "never read"
