"""A traced and fused function, to read, schedule and compile."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

from looptc.errors import explain
from looptc.frontend.origin import Origin, Recipe
from looptc.fusion.decisions import Decision
from looptc.fusion.fuse import Fused
from looptc.fusion.policy import CPU_POLICY, GPU_POLICY
from looptc.ir.loops import LoopProgram, Nest
from looptc.ir.passes.outlining import Routines
from looptc.ir.passes.storage_folding import plan_storage
from looptc.pipeline import graph_to_loops, loops_to_kernel, loops_to_plan
from looptc.runtime.cache.binaries import cached_binary
from looptc.runtime.cache.keys import ProgramKey
from looptc.runtime.cache.winners import Winners
from looptc.runtime.compiled import Compiled, CpuCompiled
from looptc.runtime.interrupts import compiling
from looptc.runtime.plan import build_binary
from looptc.runtime.signature import Trace
from looptc.runtime.targets import CPU, Target
from looptc.schedule.cpu.plan import schedule_equal_nests_once, schedule_for_cpu
from looptc.schedule.cpu.preferences import Preferences
from looptc.schedule.steps import Steps
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import total
from looptc.symbolic.known import ShapeFacts
from looptc.symbolic.labelled import to_labelled
from looptc.targets.cpu import Cpu, host_cpu
from looptc.tools.tuning.bench import Bench

if TYPE_CHECKING:
    from looptc.tools.view.space_picture import SpacePicture
    from looptc.tools.view.text import Printer


class Program:
    """What `lower` returns. Printing it shows the fused loop nests."""

    def __init__(
        self, trace: Trace, structure: Hashable, target: Target = CPU, origin: Origin | None = None
    ) -> None:
        self._trace, self._structure, self._target, self._origin = trace, structure, target, origin
        self._fused: tuple[LoopProgram, list[Fused]] | None = None

    def _fuse(self) -> tuple[LoopProgram, list[Fused]]:
        """A call that finds its code in the disk cache never needs this."""
        with compiling():
            if self._fused is None:
                policy = GPU_POLICY if self._target.is_gpu else CPU_POLICY
                self._fused = graph_to_loops(self._trace.graph, policy)
            return self._fused

    @property
    def _loops(self) -> LoopProgram:
        return self._fuse()[0]

    @property
    def _fusions(self) -> list[Fused]:
        return self._fuse()[1]

    def __str__(self) -> str:
        return _text(self._loops)

    def __repr__(self) -> str:
        return _beginning(self._loops)

    def _repr_html_(self) -> str:
        from looptc.tools.view.pages import subject_html

        return subject_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from looptc.pickles import reduce_program

        return reduce_program(self)

    @property
    def nests(self) -> list[NestView]:
        """The top-level loop nests after fusion and dead-code elimination."""
        from looptc.tools.view.text import Printer

        with compiling():
            printer = Printer(plan_storage(self._loops))
        return [NestView(printer, nest) for nest in printer.stored.program.nests]

    @property
    def scratch_bytes(self) -> Dim:
        """The bytes that nests pass to each other through memory: an int, or a sympy expression."""
        users = Counter(
            buffer for nest in self._loops.nests for buffer in {b for tree in nest for b in tree.buffers}
        )
        passed = (buffer for buffer, count in users.items() if count > 1 and buffer.role == "temporary")
        return to_labelled(total(buffer.bytes for buffer in passed), self._loops.shapes.labels)

    @property
    def shapes(self) -> ShapeFacts:
        """What is known of the named dimensions."""
        return ShapeFacts(self._trace.graph.shapes)

    @property
    def decisions(self) -> Decisions:
        """Every fusion that was considered, each with its `kind`, `fused`, `route` and `reason`."""
        return Decisions(decision for fused in self._fusions for decision in fused.decisions)

    def schedule(self) -> Schedule:
        """The fused nests as plain loops, before tiles, vectors and threads."""
        return Schedule(self)

    def auto_schedule(self, target: str | None = None, arch: str | None = None) -> Schedule:
        """The schedule that `compile` uses: the latest winner of `tune`, or the compiler's own choice."""
        program = self._for(self._target.changed(target, arch))
        return program._gpu_schedule() if program._target.is_gpu else program._auto_schedule(host_cpu())

    def compile(self, target: str | None = None, arch: str | None = None) -> Compiled:
        """A callable, scheduled automatically.

        Args:
            target: `"cpu"`, `"cuda"` or `"cuda-sim"`. By default, the one that the program was made for.
            arch: A GPU architecture, such as `"sm_90"`. By default the card's, or with none `"sm_80"`.
        """
        program = self._for(self._target.changed(target, arch))
        compiled = program._gpu_schedule().compile() if program._target.is_gpu else program._compile_for_cpu()
        compiled._recipe = Recipe(self._origin, compiled._target.name, None, arch)
        return compiled

    def tune(self, /, *args: Any, seconds: float = 30, **kwargs: Any) -> Schedule:
        """The fastest schedule that a search finds on this CPU. From then on, `compile` and calls use it.

        Args:
            args, kwargs: Arguments to time the program on. They are left as they are.
            seconds: The time to search for. A winner that is remembered for these sizes comes at once.
        """
        if isinstance(seconds, bool) or not (isinstance(seconds, Real) and 0 < float(seconds) < math.inf):
            raise ValueError(explain(f"`seconds` is {seconds!r}", "It must be a finite number above 0."))
        if self._target.is_gpu:
            cause = f"only the CPU's schedules can be tuned, and this program is for {self._target.name!r}"
            raise ValueError(explain(cause, "Edit its `auto_schedule()` by hand."))
        # Only a search needs the progress bar, which is slow to import.
        from looptc.tools.tuning.tuner import find_winner

        winners = Winners(self._trace, host_cpu())
        schedule_with = partial(self._schedule_with, host_cpu())
        winner = winners.at((args, kwargs)) or find_winner(
            self._loops, self.schedule(), schedule_with, Bench(self._trace, args, kwargs), float(seconds)
        )
        if winner is not None:
            winners.remember((args, kwargs), winner)
        return self._auto_schedule(host_cpu()) if winner is None else schedule_with(winner)

    def _for(self, target: Target) -> Program:
        """The program for a target. A CPU and a GPU are fused differently."""
        program = Program(self._trace, self._structure, target, self._origin)
        if target.is_gpu == self._target.is_gpu:
            program._fused = self._fused
        return program

    def _gpu_schedule(self) -> Schedule:
        from looptc.schedule.gpu.plan import schedule_for_gpu

        schedule = Schedule(self)
        with compiling():
            schedule_for_gpu(schedule, self._is_as_written, self._named)
        return schedule

    @property
    def _named(self) -> list[str]:
        return [stage.name for fused in self._fusions for stage in fused.refinements if stage.name]

    @property
    def _is_as_written(self) -> bool:
        return bool(self._named or self._trace.graph.steps)

    def _compile_for_cpu(self) -> Compiled:
        cpu = host_cpu()
        preferences = self._preferences(cpu)

        def scheduled() -> Routines:
            return schedule_equal_nests_once(self._loops, cpu, self._is_as_written, preferences, self._named)

        compiled = self._through_cache(preferences, scheduled)
        compiled._program, compiled._schedule = self, partial(self._schedule_with, cpu, preferences)
        return compiled

    def _through_cache(self, choice: object, scheduled: Callable[[], Routines]) -> Compiled:
        """`choice` must hold all that `scheduled` depends on, beyond the trace and the processor."""
        trace, cpu = self._trace, host_cpu()
        with compiling():
            binary = cached_binary(
                ProgramKey(trace, cpu, choice),
                lambda: build_binary(trace, loops_to_kernel(scheduled(), trace, cpu), cpu),
            )
            return CpuCompiled(trace, self._structure, binary, cpu)

    def _preferences(self, cpu: Cpu) -> Preferences:
        return Winners(self._trace, cpu).latest() or Preferences()

    def _auto_schedule(self, cpu: Cpu) -> Schedule:
        return self._schedule_with(cpu, self._preferences(cpu))

    def _schedule_with(self, cpu: Cpu, preferences: Preferences) -> Schedule:
        schedule = Schedule(self)
        with compiling():
            schedule_for_cpu(schedule, cpu, self._is_as_written, preferences, self._named)
        return schedule


class Decisions(list[Decision]):
    """A list that prints one decision to a line."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self))


class NestView:
    """One of a program's nests. Printing it shows its loops."""

    def __init__(self, printer: Printer, nest: Nest) -> None:
        self._printer, self._nest = printer, nest

    def __repr__(self) -> str:
        with compiling():
            return "\n".join(self._printer.nest(self._nest))


class Schedule(Steps):
    """A program's loops under transformation. Printing it shows them as they now stand."""

    def __init__(self, program: Program) -> None:
        super().__init__(program._loops, compiling)
        self._source = program

    @property
    def _loops(self) -> LoopProgram:
        return self._draft.program

    def __str__(self) -> str:
        return _text(self._loops)

    def __repr__(self) -> str:
        return _beginning(self._loops)

    def _repr_html_(self) -> str:
        from looptc.tools.view.pages import subject_html

        return subject_html(self)

    def plot(self, down: str, across: str) -> SpacePicture:
        """A picture of two loops' iterations, with their order, their tiles and their dependences.

        A loop that has since been split, tiled or skewed may be named too, to see the new order on its axis.
        """
        from looptc.tools.view.space import iteration_space
        from looptc.tools.view.space_picture import SpacePicture

        with compiling():
            return SpacePicture(self._loops.name, iteration_space(self._draft, (down, across)))

    def compile(self, target: str | None = None, arch: str | None = None) -> Compiled:
        """A callable that runs the loops exactly as scheduled. The arguments are as for a program."""
        source = self._source
        chosen = source._target.changed(target, arch)
        if chosen.is_gpu:
            compiled = self._compile_for_gpu(chosen)
        else:
            compiled = source._through_cache(self._loops, partial(Routines.of, self._loops))
        compiled._recipe = Recipe(source._origin, source._target.name, self.script(), arch)
        compiled._program, compiled._schedule = source, self.copy().copy
        return compiled

    def _compile_for_gpu(self, target: Target) -> Compiled:
        from looptc.runtime.gpu.compiled import GpuCompiled, SimulatedCompiled

        source, gpu = self._source, target.gpu()
        kind = SimulatedCompiled if target.name == "cuda-sim" else GpuCompiled
        with compiling():
            make_plan = partial(loops_to_plan, self._loops, source._trace, gpu)
            return kind(source._trace, source._structure, make_plan, gpu)

    def _compile(self, cpu: Cpu) -> Compiled:
        """For any processor, and without the cache."""
        with compiling():
            return CpuCompiled(
                self._source._trace,
                self._source._structure,
                loops_to_kernel(self._loops, self._source._trace, cpu),
                cpu,
            )


def _text(loops: LoopProgram) -> str:
    from looptc.tools.view.text import program_text

    with compiling():
        return program_text(loops)


def _beginning(loops: LoopProgram) -> str:
    """A notebook stores the `repr` beside the HTML, so that of a long program is cut short."""
    from looptc.tools.view.excerpts import first_lines

    with compiling():
        return "\n".join(map(str, first_lines(loops)))
