"""The compiler's stages, in order."""

from __future__ import annotations

from looptc.codegen.cpu.program import emit_program
from looptc.codegen.kernel import Kernel
from looptc.fusion.fuse import fuse
from looptc.fusion.policy import CPU_POLICY
from looptc.graph.contract import contract_multiply_adds
from looptc.graph.nodes import Graph
from looptc.ir.dead_code import remove_dead_blocks
from looptc.ir.loops import LoopProgram
from looptc.ir.lowering import lower
from looptc.ir.verify import verify
from looptc.target import Cpu


def graph_to_loops(graph: Graph) -> LoopProgram:
    graph = contract_multiply_adds(graph)
    fused = fuse(graph, CPU_POLICY)
    loops = remove_dead_blocks(lower(fused))
    verify(loops)
    return loops


def loops_to_kernel(scheduled: LoopProgram, cpu: Cpu) -> Kernel:
    """`scheduled` is the result of `graph_to_loops`, after any primitives."""
    return emit_program(scheduled, cpu)
