"""The compiler's stages, in order."""

from __future__ import annotations

from looptc.codegen.cpu.program import Probe, emit_program
from looptc.codegen.gpu.plan import LaunchPlan
from looptc.codegen.kernel import Kernel
from looptc.fusion.fuse import Fused, fuse
from looptc.fusion.policy import CPU_POLICY, Policy
from looptc.graph.assemble import assemble_in_place
from looptc.graph.gathers import gather_through_views
from looptc.graph.multiply_adds import contract_multiply_adds
from looptc.graph.nodes import Graph
from looptc.ir.analysis.verify import verify
from looptc.ir.loops import LoopProgram
from looptc.ir.lowering.program import lower
from looptc.ir.passes.complex.split import split_complex
from looptc.ir.passes.dead_code import remove_dead_blocks, remove_dead_fills
from looptc.ir.passes.if_conversion import predicate_branches
from looptc.ir.passes.in_place_results import build_in_results
from looptc.ir.passes.naming import with_final_names
from looptc.ir.passes.outlining import Routines
from looptc.ir.passes.privatise import privatise
from looptc.ir.passes.reductions import recognise_reductions
from looptc.runtime.signature import ArrayArgument, IntArgument, Trace
from looptc.targets.cpu import Cpu
from looptc.targets.gpu import Gpu


def graph_to_loops(graph: Graph, policy: Policy = CPU_POLICY) -> tuple[LoopProgram, list[Fused]]:
    """The plain loops, and the fusion of each stretch of the graph between its steps."""
    fusions: list[Fused] = []

    def fuse_segment(segment: Graph) -> Fused:
        fusions.append(fuse(contract_multiply_adds(gather_through_views(segment)), policy))
        return fusions[-1]

    graph = assemble_in_place(graph)
    loops, variables = split_complex(*lower(graph, fuse_segment))
    loops = remove_dead_blocks(remove_dead_fills(loops, variables))
    if graph.steps:
        loops = predicate_branches(recognise_reductions(privatise(loops, variables)))
        loops = build_in_results(loops, variables)
    loops = with_final_names(loops)
    verify(loops)
    return loops, fusions


def loops_to_kernel(
    scheduled: LoopProgram | Routines, trace: Trace, cpu: Cpu, probe: Probe | None = None
) -> Kernel:
    """`scheduled` is the result of `graph_to_loops`, after any primitives."""
    return emit_program(scheduled, symbols_of(trace), cpu, probe)


def loops_to_plan(
    scheduled: LoopProgram, trace: Trace, gpu: Gpu, unaligned: frozenset[int] = frozenset()
) -> LaunchPlan:
    """`unaligned` are the positions of the inputs that may not start at a multiple of 16 bytes."""
    # The CPU has no need of this back end, so it is imported only here.
    from looptc.codegen.gpu.program import emit_plan

    return emit_plan(scheduled, symbols_of(trace), gpu, unaligned)


def symbols_of(trace: Trace) -> tuple[str, ...]:
    symbols = []
    for argument in trace.arguments:
        if isinstance(argument, ArrayArgument):
            symbols += [
                str(dim) for dim in (*argument.shape, *(argument.strides or ())) if not isinstance(dim, int)
            ]
        elif isinstance(argument, IntArgument):
            symbols.append(argument.symbol)
    return tuple(dict.fromkeys(symbols))
