"""Every pass, in order, from a function to loaded code. `Compilation` is the record that they work on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import inf
from typing import TYPE_CHECKING, Any

import optree

from looptc.codegen.cpu.context import Probe
from looptc.codegen.cpu.program import emit_program
from looptc.frontend.origin import Decorated, Origin, described, example
from looptc.frontend.tracing import Calls, trace
from looptc.fusion.decisions import Decisions
from looptc.fusion.dependent_reductions import chunk_dependent_reductions
from looptc.fusion.fuse import Fused, fuse
from looptc.fusion.policy import CPU_POLICY, GPU_POLICY, Policy
from looptc.fusion.two_stage import split_interleaved_reductions
from looptc.graph.assemble import assemble_in_place
from looptc.graph.byte_products import multiply_bytes_as_words
from looptc.graph.gathers import gather_through_views
from looptc.graph.narrow_factors import widen_factors_last
from looptc.graph.program import Graph, refuse_growth, refuse_library_calls
from looptc.graph.radix_sort import without_library_sorts
from looptc.graph.standalone import write_out_standalone
from looptc.ir.analysis.verify import verify
from looptc.ir.loops import LoopProgram
from looptc.ir.lowering.program import lower
from looptc.ir.passes.complex.split import split_complex
from looptc.ir.passes.dead_code import remove_dead_blocks, remove_dead_fills
from looptc.ir.passes.if_conversion import predicate_branches
from looptc.ir.passes.in_place_results import build_in_results
from looptc.ir.passes.multiples import aligning_factors, with_multiples
from looptc.ir.passes.naming import with_final_names
from looptc.ir.passes.outlining import Routines
from looptc.ir.passes.privatise import privatise
from looptc.ir.passes.reductions import keep_products_in_order, recognise_reductions
from looptc.ir.passes.row_lengths import row_lengths, with_bounds
from looptc.runtime.aliases import Alias, call_key
from looptc.runtime.cache.binaries import cached_binary
from looptc.runtime.cache.keys import ProgramKey
from looptc.runtime.cache.winners import Winners
from looptc.runtime.executable import CpuExecutable, Executable
from looptc.runtime.interrupts import compiling
from looptc.runtime.plan import Binary, build_binary
from looptc.runtime.signature import Trace
from looptc.runtime.targets import Target
from looptc.schedule.cpu.plan import schedule_equal_nests_once, schedule_for_cpu
from looptc.schedule.cpu.preferences import Preferences
from looptc.schedule.gpu.preferences import GpuPreferences
from looptc.schedule.preferences import AnyPreferences
from looptc.schedule.steps import History, Steps, history_of
from looptc.support.weak import strong, weakened
from looptc.symbolic.index import Index
from looptc.targets.cpu import Cpu, cpu_named, host_cpu
from looptc.targets.gpu import VECTOR_BYTES

if TYPE_CHECKING:
    from looptc.codegen.gpu.plan import LaunchPlan, Specialisation


@dataclass(frozen=True)
class Lowered:
    """The plain loops, and the fusion of each stretch of the graph that lies between its control flow."""

    loops: LoopProgram
    fusions: tuple[Fused, ...]
    has_control_flow: bool

    @property
    def decisions(self) -> Decisions:
        return Decisions(decision for fused in self.fusions for decision in fused.decisions)

    @property
    def named(self) -> list[str]:
        """The blocks of named tensor expressions."""
        return [stage.name for fused in self.fusions for stage in fused.refinements if stage.name]

    @property
    def is_as_written(self) -> bool:
        """Whether some loops are the user's own, which fusion has not arranged."""
        return self.has_control_flow or bool(self.named)


@dataclass(frozen=True, eq=False)
class Compilation:
    """One kind of call. A stage is worked out when it is first read, since the cache may have the code.

    `target` is what the graph is fused for. A variant for overlapping arguments has no `origin`. `choice` is
    a user's own schedule, or else what the automatic one prefers; None leaves that to the latest tuning.
    """

    trace: Trace
    structure: Hashable
    origin: Origin | None
    target: Target
    lowering: Callable[[], Lowered]
    choice: History | AnyPreferences | None = None
    cpu: Cpu = field(default_factory=lambda: host_cpu())

    @property
    def lowered(self) -> Lowered:
        with compiling():
            return self.lowering()

    @property
    def winners(self) -> Winners:
        return Winners(self.trace, self.target.gpu() if self.target.is_gpu else self.cpu)

    @property
    def preferences(self) -> AnyPreferences:
        winners = self.winners
        if isinstance(self.choice, AnyPreferences) and isinstance(self.choice, type(winners.defaults)):
            return self.choice
        return winners.latest() or winners.defaults

    @property
    def history(self) -> History:
        """The schedule, step by step. An automatic one is made each time, so that no variant keeps it."""
        return self.choice if isinstance(self.choice, History) else schedule_automatically(self)


@dataclass(frozen=True, eq=False)
class Variant:
    """Loaded code. `arch` is as the user chose it, and `reason` says why a decorated function needed it."""

    compilation: Compilation
    executable: Executable
    arch: str | None = None
    reason: str = ""


def trace_call(
    decorated: Decorated,
    target: Target,
    structure: optree.PyTreeSpec,
    leaves: Sequence[Any],
    symbolic: bool | set[tuple[int, int]],
    aliases: tuple[Alias, ...] = (),
    calls: Calls | None = None,
) -> Compilation:
    """1. The front end: Python to a graph. A snapshot keeps its examples, so it can always be pickled."""
    call: Any = structure.unflatten(leaves)
    with compiling():
        traced = trace(
            decorated.function,
            *call,
            dynamic=symbolic,
            strict_fp=decorated.strict_fp,
            aliases=aliases,
            calls=calls,
            is_for_cpu=not target.is_gpu,
        )
    examples = tuple(described(weakened(leaf) if calls else leaf) for leaf in leaves)
    origin = None if aliases else Origin(decorated, structure, examples, symbolic)
    return Compilation(traced, call_key(structure, aliases), origin, target, _lowering(traced, target))


def snapshot_of(variant: Variant) -> Variant:
    """A decorated function's variant, with what it reads from outside compiled in as it now is."""
    origin, target = variant.compilation.origin, variant.compilation.target
    if origin is None or not variant.reason:
        return variant
    leaves = [example(tuple(map(strong, description))) for description in origin.examples]
    return load(trace_call(origin.decorated, target, origin.structure, leaves, origin.symbolic), target)


def for_target(compilation: Compilation, target: Target) -> Compilation:
    """A CPU and a GPU are fused differently."""
    is_alike = target.is_gpu == compilation.target.is_gpu
    lowering = compilation.lowering if is_alike else _lowering(compilation.trace, target)
    return replace(compilation, target=target, lowering=lowering, cpu=_cpu_for(compilation, target))


def _cpu_for(compilation: Compilation, target: Target) -> Cpu:
    return cpu_named(target.arch) if target.arch and not target.is_gpu else compilation.cpu


def with_plain_loops(compilation: Compilation) -> Compilation:
    """Each product, reduction and scatter keeps its own loops, which a stored schedule may name."""
    policy = replace(
        _policy(compilation.target),
        halves_grams=False,
        packs_bytes=False,
        groups_scatters=False,
        least_chunked_bytes=inf,
        longest_column=CPU_POLICY.longest_column,
    )
    graph = _graph_for(compilation.trace, compilation.target)
    return replace(compilation, lowering=cache(partial(graph_to_loops, graph, policy)))


def _policy(target: Target) -> Policy:
    return GPU_POLICY if target.is_gpu else CPU_POLICY


def _lowering(traced: Trace, target: Target) -> Callable[[], Lowered]:
    return cache(partial(graph_to_loops, _graph_for(traced, target), _policy(target)))


def _graph_for(traced: Trace, target: Target) -> Graph:
    if not target.is_gpu:
        return traced.graph
    refuse_library_calls(graph := without_library_sorts(traced.graph), "on a GPU")
    return graph


def graph_to_loops(graph: Graph, policy: Policy = CPU_POLICY) -> Lowered:
    """2. The passes over the graph, fusion, and the passes over the loops."""
    fusions: list[Fused] = []

    def fuse_segment(segment: Graph) -> Fused:
        segment = gather_through_views(segment)
        segment = multiply_bytes_as_words(segment) if policy.packs_bytes else segment
        segment = widen_factors_last(segment, policy.free_casts)
        segment = chunk_dependent_reductions(segment, policy)
        segment = split_interleaved_reductions(segment, policy)
        fusions.append(fuse(segment, policy))
        return fusions[-1]

    has_control_flow = bool(graph.statements)
    graph = assemble_in_place(graph)
    assembled, graph = (
        graph,
        write_out_standalone(graph, policy.halves_grams, policy.compacts_in_turn, policy.groups_scatters),
    )
    has_control_flow |= graph is not assembled
    loops, variables = lower(graph, fuse_segment)
    loops, variables = split_complex(loops, variables)
    loops = remove_dead_fills(loops, variables)
    loops = remove_dead_blocks(loops)
    if graph.statements:
        loops = privatise(loops, variables)
        loops = recognise_reductions(loops)
        loops = predicate_branches(loops)
        loops = build_in_results(loops, variables)
    loops = keep_products_in_order(loops)
    loops = with_final_names(loops)
    verify(loops)
    return Lowered(loops, tuple(fusions), has_control_flow)


def schedule_automatically(compilation: Compilation) -> History:
    """3. Tiles, vectors and threads. `schedule/cpu/plan.py` and its GPU twin list these passes."""
    lowered = compilation.lowered
    with compiling():
        steps = Steps(History.of(lowered.loops))
        if isinstance(preferences := compilation.preferences, GpuPreferences):
            # The CPU has no need of the GPU's scheduler or its back end, so they are imported where they run.
            from looptc.schedule.gpu.plan import schedule_for_gpu

            schedule_for_gpu(
                steps, compilation.target.gpu(), lowered.is_as_written, preferences, lowered.named
            )
        else:
            schedule_for_cpu(steps, compilation.cpu, lowered.is_as_written, preferences, lowered.named)
    return history_of(steps)


def load(compilation: Compilation, target: Target, arch: str | None = None) -> Variant:
    """4. Code generation, LLVM and the loader. A user's schedule may run on another target than its own."""
    compilation = replace(compilation, cpu=_cpu_for(compilation, target))
    if compilation.choice is None:
        compilation = replace(compilation, choice=compilation.preferences)
    if target.is_gpu:
        return Variant(compilation, _load_for_gpu(compilation, target), arch)
    choice, traced, cpu = compilation.choice, compilation.trace, compilation.cpu
    with compiling():
        key = ProgramKey(traced, cpu, choice.program if isinstance(choice, History) else choice)
        binary = cached_binary(key, lambda: machine_code(traced, scheduled_routines(compilation), cpu))
        return Variant(compilation, CpuExecutable(traced, compilation.structure, binary, cpu), target.arch)


def scheduled_routines(compilation: Compilation) -> Routines:
    if isinstance(compilation.choice, History):
        return Routines.of(compilation.choice.program)
    lowered, preferences = compilation.lowered, compilation.preferences
    assert isinstance(preferences, Preferences)
    return schedule_equal_nests_once(
        lowered.loops, compilation.cpu, lowered.is_as_written, preferences, lowered.named
    )


def machine_code(
    traced: Trace, scheduled: LoopProgram | Routines, cpu: Cpu, probe: Probe | None = None
) -> Binary:
    """Storage folding and loop generation are the emitter's first steps, since they follow any schedule."""
    with compiling():
        return build_binary(traced, emit_program(scheduled, tuple(traced.symbols), cpu, probe), cpu)


def _load_for_gpu(compilation: Compilation, target: Target) -> Executable:
    from looptc.codegen.gpu.program import emit_plan
    from looptc.runtime.gpu.executable import GpuExecutable, SimulatedExecutable

    gpu, kind = target.gpu(), SimulatedExecutable if target.name == "cuda-sim" else GpuExecutable
    lowered, traced = compilation.lowered, compilation.trace
    if not compilation.target.is_gpu:
        refuse_library_calls(traced.graph, "on a GPU")
    refuse_growth(traced.graph, "for a GPU")

    @cache
    def scheduled(
        multiples: tuple[tuple[str, int], ...], bounds: tuple[tuple[Index, int], ...]
    ) -> LoopProgram:
        """Rows that are known to be aligned, or within a bound, get an automatic schedule of their own."""
        if isinstance(compilation.choice, History):
            return with_multiples(compilation.choice.program, dict(multiples))
        loops = with_multiples(with_bounds(lowered.loops, dict(bounds)), dict(multiples))
        return replace(compilation, lowering=lambda: replace(lowered, loops=loops)).history.program

    def make_plan(call: Specialisation) -> LaunchPlan:
        return emit_plan(scheduled(call.multiples, call.bounds), tuple(traced.symbols), gpu, call)

    with compiling():
        factors = aligning_factors(lowered.loops, VECTOR_BYTES)
        lengths = () if isinstance(compilation.choice, History) else row_lengths(lowered.loops)
        return kind(traced, compilation.structure, make_plan, factors, lengths, gpu)
