"""Source lines, loops and assembly side by side. Choosing a line of one shows its part of the others."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby, pairwise

from looptc.codegen.cpu.program import emit_program
from looptc.codegen.llvm.line_tables import AssemblyLine, traced_assembly
from looptc.errors import Location
from looptc.ir.analysis.dependences import runs_once
from looptc.ir.analysis.work import work
from looptc.ir.loops import Block, Loop, LoopProgram, Tree, paths
from looptc.pipeline import Compilation
from looptc.schedule.legality.draft import Draft
from looptc.tools.profiling.loop_reports import LoopReport, loop_reports
from looptc.tools.view.excerpts import first_lines
from looptc.tools.view.highlight import LONGEST_LINE, MOST_LINES, highlighted
from looptc.tools.view.markup import Markup, chooser, counted, note, option, part_of, prose, shortened, tag
from looptc.tools.view.nests import line_html
from looptc.tools.view.text import Line
from looptc.tools.view.units import amount, duration

_WHOLE = 0
# Lines that make no code of their own are shown too, in gaps up to this long.
_LONGEST_GAP = 6
_HELP = "Choose a source line, a loop or an instruction. The `def` line shows all of the assembly."


def figures(report: LoopReport) -> list[str]:
    return [
        *([duration(report.seconds)] if report.seconds else []),
        *[f"{report.vector_bits}-bit"] * bool(report.vector_bits),
        *[counted(report.spills, "spill")] * bool(report.spills),
        *([amount(report.bytes, "B")] if report.bytes else []),
    ]


def reported_text(program: LoopProgram, reports: Mapping[str, LoopReport]) -> str:
    """The loops, each with its report in comments."""
    lines = []
    for line in first_lines(program):
        report = reports.get(line.loop.name) if line.loop else None
        lines += [Line(f"# {remark}", line.depth) for remark in report.remarks] if report else []
        lines.append(replace(line, notes=(*line.notes, *figures(report))) if report else line)
    return "\n".join(map(str, lines))


class LinkedListing:
    """Each source line, loop and block has a number, and each thing shown is part of some of those."""

    def __init__(
        self, compilation: Compilation, draft: Draft, sizes: Mapping[str, int], seconds: Mapping[str, float]
    ) -> None:
        self.program = program = draft.program
        kernel = emit_program(program, tuple(compilation.trace.symbols), compilation.cpu)
        self._assembly = traced_assembly(kernel.module, compilation.cpu)
        self.reports = loop_reports(draft, self._assembly, sizes, seconds)
        self._numbers: dict[object, int] = {None: _WHOLE}
        # For a tree, its own number is the last.
        self._parts: dict[object, list[int]] = {None: [_WHOLE]}
        self._sources: dict[Location, set[int]] = {}
        for outer, tree in paths(program.trees):
            where = tree.where if isinstance(tree, Block) else None
            keys = [*map(_key, outer), *filter(None, [where]), _key(tree)]
            self._parts[_key(tree)] = [self._numbers.setdefault(key, len(self._numbers)) for key in keys]
            if where is not None:
                self._sources.setdefault(where, set()).update(self._parts[_key(tree)])
        self._chosen = self._numbers[_key(self._hottest())]

    def html(self) -> Markup:
        loops = tag("div.code", map(self._loop_row, first_lines(self.program)))
        left = tag("div.pane", tag("div.code.ruled", self._source_rows()), loops, note(_HELP))
        right = tag("div.pane.code.assembly", self._basic_blocks())
        return chooser("div.linked", len(self._numbers), left, right)

    def _hottest(self) -> Loop | None:
        """The loop with the most time or work of its own, but not one that is written out inside another."""
        costs: dict[Loop, float] = {}
        is_timed = any(report.seconds for report in self.reports.values())
        for outer, tree in paths(self.program.trees):
            loops = [x for x in outer if not runs_once(x) and (not is_timed or self._seconds(x))]
            if is_timed and isinstance(tree, Loop) and (seconds := self._seconds(tree)):
                costs[tree] = seconds
                costs.update((parent, costs[parent] - seconds) for parent in loops[-1:])
            elif not is_timed and isinstance(tree, Block):
                cost = self.program.shapes.estimate(work(tree), *(x.extent for x in loops if x.kind == "for"))
                real = [x for x in loops if not x.marks.unrolled and (x.extent - x.marks.lanes).constant != 0]
                costs.update((parent, costs.get(parent, 0) + cost) for parent in real[-1:])
        return max(costs, key=costs.__getitem__, default=None)

    def _seconds(self, loop: Loop) -> float | None:
        return self.reports[loop.name].seconds if loop.name in self.reports else None

    def _option(self, selector: str, number: int, parts: Iterable[int], *content: Markup | None) -> Markup:
        is_chosen = number == self._chosen and selector == "row"
        return option(selector + part_of(parts), "code", number, *content, is_chosen=is_chosen)

    def _source_rows(self) -> Iterator[Markup]:
        for file, places in groupby(sorted(self._sources, key=lambda x: (x.file, x.line)), lambda x: x.file):
            numbers = [where.line for where in places]
            gaps = (
                range(a, b if b - a <= _LONGEST_GAP else a + 1)
                for a, b in pairwise([*numbers, numbers[-1] + 1])
            )
            shown = {n: linecache.getline(file, n).rstrip() for gap in gaps for n in gap}
            margin = min((len(text) - len(text.lstrip()) for text in shown.values() if text), default=0)
            for number, text in shown.items():
                where, code = Location(file, number), highlighted(shortened(text[margin:], LONGEST_LINE))
                row = tag("span.line.faint", str(number), title=where.place), tag("span.text", code)
                if where in self._sources:
                    yield self._option("row", self._numbers[where], self._sources[where], *row)
                else:
                    yield tag("div.row", row)

    def _loop_row(self, line: Line) -> Markup:
        parts, indent = (
            self._parts.get(_key(line.loop or line.block), [_WHOLE]),
            f"margin-left:{2 * line.depth}ch",
        )
        text = tag("span.text", line_html(line), style=indent)
        if line.depth and parts == [_WHOLE]:
            return tag("div.row", text)
        report = self.reports.get(line.loop.name) if line.loop else None
        if report is None:
            return self._option("row", parts[-1], parts, text)
        remarks = (tag("span.remark", prose(remark), style=indent) for remark in report.remarks)
        facts = tag("span.facts", " · ".join(figures(report)))
        return self._option("row", parts[-1], parts, text, facts, *remarks)

    def _basic_blocks(self) -> Iterator[Markup]:
        """A choice shows each basic block that has an instruction of its own."""
        blocks: list[list[AssemblyLine]] = [[]]
        for line in self._assembly:
            blocks += [[]] * (line.is_label and any(earlier.origin for earlier in blocks[-1]))
            blocks[-1].append(line)
        is_coloured = len(self._assembly) <= 4 * MOST_LINES
        for block in blocks:
            runs, seen = [], {_WHOLE}
            for key, lines in groupby(block, lambda line: _key(line.origin)):
                text = "\n".join(
                    shortened(line.text, LONGEST_LINE) + "\t# spill" * line.is_spill for line in lines
                )
                code = highlighted(text, "asm") if is_coloured else tag("span", text)
                parts = self._parts.get(key, [_WHOLE])
                seen.update(parts)
                runs.append(tag("div", code) if key is None else self._option("run", parts[-1], parts, code))
            yield tag(f"div.only{part_of(seen)}", runs)


def _key(tree: Tree | object) -> object:
    """Printing and emitting each make trees of their own, which keep the names."""
    return (type(tree), tree.name) if isinstance(tree, Loop | Block) else None
