"""A traced and fused function, and its schedules: to read, transform and compile."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from looptc import pipeline
from looptc.api.compiled import Compiled
from looptc.api.handles import Handle
from looptc.errors import explain
from looptc.fusion.decisions import Decisions
from looptc.ir.analysis.scratch import bytes_between_nests
from looptc.ir.loops import LoopProgram, Nest
from looptc.ir.passes.storage_folding import plan_storage
from looptc.pipeline import Compilation
from looptc.runtime.interrupts import compiling
from looptc.schedule.steps import History, Steps
from looptc.symbolic.known import ShapeFacts

if TYPE_CHECKING:
    from looptc.tools.view.comparison import ScheduleComparison
    from looptc.tools.view.space_picture import SpacePicture
    from looptc.tools.view.text import Printer


class _Shown(Handle[Compilation]):
    """Printing it shows its loops. The views are slow to import, so they wait until they are needed."""

    @property
    def _loops(self) -> LoopProgram:
        choice = self._record.choice
        return choice.program if isinstance(choice, History) else self._record.lowered.loops

    def __str__(self) -> str:
        from looptc.tools.view.text import program_text

        with compiling():
            return program_text(self._loops)

    def __repr__(self) -> str:
        """A notebook stores this beside the HTML, so that of a long program is cut short."""
        from looptc.tools.view.excerpts import first_lines

        with compiling():
            return "\n".join(map(str, first_lines(self._loops)))

    def _repr_html_(self) -> str:
        from looptc.tools.view.pages import subject_html

        return subject_html(self._record)


class Program(_Shown):
    """What `lower` returns. Printing it shows the fused loop nests."""

    @property
    def nests(self) -> list[NestView]:
        """The top-level loop nests after fusion and dead-code elimination."""
        from looptc.tools.view.text import Printer

        with compiling():
            printer = Printer(plan_storage(self._loops))
        return [NestView(printer, nest) for nest in printer.stored.program.nests]

    @property
    def scratch_bytes(self) -> Any:
        """The bytes that nests pass to each other through memory: an int, or a sympy expression."""
        if (size := bytes_between_nests(self._loops)).constant is not None:
            return size.constant
        from looptc.symbolic.sympy_functions import labelled

        return labelled(size, self._loops.shapes.labels)

    @property
    def shapes(self) -> ShapeFacts:
        """What is known of the named dimensions."""
        return ShapeFacts(self._record.trace.graph.shapes)

    @property
    def decisions(self) -> Decisions:
        """Every fusion that was considered, each with its `kind`, `fused`, `route` and `reason`."""
        return self._record.lowered.decisions

    def schedule(self) -> Schedule:
        """The fused nests as plain loops, before tiles, vectors and threads."""
        return Schedule(self._record, History.of(self._loops))

    def auto_schedule(self, target: str | None = None, arch: str | None = None) -> Schedule:
        """The schedule that `compile` uses: the latest winner of `tune`, or the compiler's own choice."""
        compilation = self._for(target, arch)
        return Schedule(compilation, compilation.history)

    def compile(self, target: str | None = None, arch: str | None = None) -> Compiled:
        """A callable, scheduled automatically.

        Args:
            target: `"cpu"`, `"cuda"` or `"cuda-sim"`. By default, the one that the program was made for.
            arch: A level of CPU, such as `"x86-64-v3"`, or a GPU architecture, such as `"sm_90"`. By default
                this machine's processor or card, or with no card `"sm_80"`.
        """
        compilation = self._for(target, arch)
        return Compiled(pipeline.load(compilation, compilation.target, arch))

    def tune(self, /, *args: Any, seconds: float = 30, **kwargs: Any) -> Schedule:
        """The fastest schedule that a search finds on this machine. From then on, `compile` and calls use it.

        Args:
            args, kwargs: Arguments to time the program on. They are left as they are.
            seconds: The time to search for. A winner that is remembered for these sizes comes at once.
        """
        from looptc.tools.tuning.tuner import tuned

        return Schedule(self._record, tuned(self._record, args, kwargs, seconds).history)

    def _for(self, target: str | None, arch: str | None) -> Compilation:
        return pipeline.for_target(self._record, self._record.target.changed(target, arch))


class NestView:
    """One of a program's nests. Printing it shows its loops."""

    def __init__(self, printer: Printer, nest: Nest) -> None:
        self._printer, self._nest = printer, nest

    def __repr__(self) -> str:
        with compiling():
            return "\n".join(self._printer.nest(self._nest))


class Schedule(Steps, _Shown):
    """A program's loops under transformation. Printing it shows them as they now stand."""

    def __init__(self, source: Compilation, history: History) -> None:
        super().__init__(history, compiling)
        self._source = source

    @property
    def _record(self) -> Compilation:  # type: ignore[override]
        return replace(self._source, choice=self._history)

    def plot(self, down: str, across: str) -> SpacePicture:
        """A picture of two loops' iterations, with their order, their tiles and their dependences.

        A loop that has since been split, tiled or skewed may be named too, to see the new order on its axis.
        A block that is computed in one of their loops gets a picture of its window and its recomputation.
        """
        from looptc.tools.view.space import iteration_space
        from looptc.tools.view.space_picture import SpacePicture

        with compiling():
            return SpacePicture(self._loops.name, iteration_space(self._draft, self._known((down, across))))

    def compare(self, other: Schedule | Program) -> ScheduleComparison:
        """This schedule's loops beside another's, with the lines that differ marked."""
        from looptc.tools.view.comparison import ScheduleComparison

        if not isinstance(other, _Shown):
            cause = f"a schedule can be compared with a schedule or a program, not a {type(other).__name__}"
            raise TypeError(explain(cause, "`auto_schedule()` gives the one that a program compiles with."))
        with compiling():
            return ScheduleComparison(self._loops, other._loops)

    def compile(self, target: str | None = None, arch: str | None = None) -> Compiled:
        """A callable that runs the loops exactly as scheduled. The arguments are as for a program."""
        return Compiled(pipeline.load(self._record, self._source.target.changed(target, arch), arch))
