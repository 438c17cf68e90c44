"""The time, bytes and operations of each nest of a call, as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from looptc.errors import explain
from looptc.pipeline import Compilation, Variant
from looptc.runtime.interrupts import compiling
from looptc.schedule.legality.draft import Draft
from looptc.tools.profiling.loop_reports import LoopReport
from looptc.tools.profiling.measurements import Measurements, NestCost, measure
from looptc.tools.view.excerpts import MOST_BLOCKS
from looptc.tools.view.linked import LinkedListing, reported_text
from looptc.tools.view.markup import (
    aligned,
    card,
    counted,
    joined,
    left_out,
    note,
    source_line,
    table,
    tabs,
    tag,
)
from looptc.tools.view.roofline import Roofline
from looptc.tools.view.units import amount, duration, giga

_MOST_ROWS = 20
_HEADINGS = ("nest", "time", "share", "bytes", "operations", "GB/s", "Gop/s", "limit", "of roof")
_HUES = {"memory": "amber", "arithmetic": "blue"}
_KEY = (
    "Bytes count each element that a nest reads or writes once. An FMA is two operations, and a division "
    "or a maths function counts as its instructions. The roofs were measured on this machine, with all "
    "threads, and the bandwidth on about as much data as the largest nest has."
)


def profile_of(variant: Variant, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Profile:
    if (target := variant.executable.target).is_gpu:
        cause = f"only code for the CPU can be profiled, and this is for {target.name!r}"
        raise ValueError(explain(cause, 'A "cuda-sim" callable has `counts` instead.'))
    compilation = variant.compilation
    draft = compilation.history.drafts[-1]
    return Profile(compilation, draft, measure(compilation, draft.program, args, kwargs))


class LoopReports(dict[str, LoopReport]):
    """A report for each loop, by name. Printing it shows the loops, with their reports."""

    def __init__(self, listing: LinkedListing) -> None:
        super().__init__(listing.reports)
        self._listing = listing

    def __repr__(self) -> str:
        with compiling():
            return reported_text(self._listing.program, self)


class Profile:
    """What `profile` returns. Each of its `nests` has the `seconds`, `bytes` and `operations` of one call."""

    def __init__(self, compilation: Compilation, draft: Draft, measured: Measurements) -> None:
        self.nests = nests = measured.nests
        self._compilation, self._draft, self._measured = compilation, draft, measured
        self._function, self._roofs = draft.program.name, measured.roofs
        self._seconds = sum(nest.seconds for nest in nests)
        slowest = sorted(enumerate(nests, 1), key=lambda pair: -pair[1].seconds)[:_MOST_ROWS]
        self._shown = dict(sorted(slowest, key=lambda pair: pair[0]))

    @property
    def loops(self) -> LoopReports:
        """The `seconds`, `vector_bits`, `spills`, `bytes` and `remarks` of each loop, by its name."""
        return LoopReports(self._listing)

    @cached_property
    def _listing(self) -> LinkedListing:
        with compiling():
            return LinkedListing(
                self._compilation, self._draft, self._measured.sizes, self._measured.loop_seconds
            )

    def __repr__(self) -> str:
        rows = [_HEADINGS, *(self._cells(number, nest) for number, nest in self._shown.items())]
        lines = aligned(rows, gap="  ")
        origins = ["", *(str(nest.where or nest.block) for nest in self._shown.values())]
        lines = [f"{line}  {origin}".rstrip() for line, origin in zip(lines, origins, strict=True)]
        hidden = len(self.nests) - len(self._shown)
        lines += [f"and {counted(hidden, 'quicker nest')}"] * (hidden > 0)
        return "\n".join([f"{self._function}: {', '.join(self._facts())}", *lines])

    def _repr_html_(self) -> str:
        rows = []
        for number, nest in self._shown.items():
            cells: list[str] = list(self._cells(number, nest))
            hue = _HUES[self._limit(nest)]
            cells[0] = tag(
                "span.origin.fitted", str(number), source_line(nest.where) or tag("span.source", nest.block)
            )
            cells[2] = joined(
                [tag(f"span.bar.{hue}", style=f"width:{50 * self._share(nest):.0f}px"), cells[2]]
            )
            cells[-2] = tag(f"span.badge.{hue}", cells[-2])
            rows.append(cells)
        hidden = left_out(len(self.nests) - len(rows), "nest", "They are quicker, and `nests` has them all.")
        listed = tag("div.wide", table(_HEADINGS, rows, numeric=_HEADINGS[1:]))
        plot = tag("div.beside", Roofline(self._shown, self._roofs).svg(), tag("div", note(_KEY)))
        with compiling():
            is_short = len(self._draft.program.blocks) <= MOST_BLOCKS
            loops = self._listing.html() if is_short else note("Left out: the loops of so long a program.")
        shown = tabs({"Loops": loops, "Roofline": plot}, "Loops" if is_short else "Roofline")
        return card(self._function, "profile", self._facts(), listed, hidden, shown)

    def _facts(self) -> list[str]:
        roofs = self._roofs
        return [
            f"{duration(self._seconds)} in {counted(len(self.nests), 'nest')}",
            f"roofs of {giga(roofs.bytes_per_second)} GB/s and {giga(roofs.operations_per_second)} Gop/s",
            counted(roofs.threads, "thread"),
        ]

    def _share(self, nest: NestCost) -> float:
        return nest.seconds / self._seconds

    def _limit(self, nest: NestCost) -> str:
        floors = self._roofs.least_seconds(nest)
        return max(floors, key=floors.__getitem__)

    def _cells(self, number: int, nest: NestCost) -> Sequence[str]:
        return (
            str(number),
            duration(nest.seconds),
            f"{self._share(nest):.0%}",
            amount(nest.bytes, "B"),
            amount(nest.operations),
            giga(nest.bytes / nest.seconds),
            giga(nest.operations / nest.seconds),
            self._limit(nest),
            f"{max(self._roofs.least_seconds(nest).values()) / nest.seconds:.0%}",
        )
