"""Changes to the compiler that keep every right answer, and make a fault show at a small size."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

from looptc.codegen.cpu import tasks
from looptc.fusion.policy import CPU_POLICY, GPU_POLICY
from looptc.schedule.cpu.preferences import Preferences
from looptc.targets.cpu import host_cpu

_SMALL_CHUNKS = {"least_chunked_bytes": 0, "longest_kept_slab": 20, "column_chunk": 4, "row_chunk": 16}


@contextmanager
def patched(names):
    with ExitStack() as stack:
        for name in names:
            for place, value in PATCHES[name]().items():
                stack.enter_context(mock.patch(f"looptc.{place}", value))
        yield


def _low_thresholds():
    """Small programs are treated as large ones are, on which CPython would take minutes."""
    cpu = replace(host_cpu(), l1_bytes=1 << 12, l2_bytes=1 << 14, l3_bytes=1 << 16)
    tiles = Preferences(skewed_side=4, skewed_row_bytes=128, staggered_rows=4, strip_windows=4, block_tiles=4)
    return {
        "pipeline.host_cpu": lambda: cpu,
        "pipeline.Compilation.preferences": tiles,
        "pipeline.CPU_POLICY": replace(CPU_POLICY, cache_bytes=1 << 10, two_stage_extent=32, **_SMALL_CHUNKS),
        "codegen.cpu.tasks.THREADED_WORK": 256,
        "schedule.cpu.pivots.THREADED_WORK": 256,
        "schedule.cpu.parallelisation.THREADED_WORK": 256,
        "schedule.cpu.parallelisation._TASK_WORK": 128,
        "schedule.cpu.shared_vectors._FEWEST_TERMS": 256,
        "schedule.cpu.stencils._NARROW_STRIP_WORK": 256,
        "schedule.cpu.wavefronts._LEAST_WORK": 256,
    }


def _low_gpu_thresholds():
    """The same for a GPU, whose large programs would take the simulator minutes."""
    chunks = {"longest_column": 20, "longest_undivided_row": 20, **_SMALL_CHUNKS}
    return {
        "pipeline.GPU_POLICY": replace(GPU_POLICY, fewest_shared_trips=2, **chunks),
        "schedule.gpu.binding._SHORTEST_ALIGNED": 8,
        "schedule.gpu.column_sums.KEPT_WORDS": 2,
        "schedule.gpu.column_sums.WIDEST_GROUP": 32,
        "schedule.gpu.maps.PLENTY_OF_THREADS": 4,
        "schedule.gpu.tilings._LEAST_REUSE": 1,
        "schedule.gpu.transposes._LEAST_PAIRED_BYTES": 0,
        "schedule.gpu.windows.PLENTY_OF_BLOCKS": 0,
        "graph.grouped_scatter._FEWEST_UPDATES": 1,
        "graph.grouped_scatter._FEWEST_ELEMENTS_IN_A_LOOP": 0,
        "graph.grouped_scatter._SHORTEST_ROW": 0,
        "graph.grouped_scatter._MOST_ROWS_PER_UPDATE": 1,
        "graph.grouped_scatter._FAN_IN": 2,
        "graph.grouped_scatter._SYMBOLIC_UPDATES": 8,
        "graph.radix_sort._MANY_ROWS": 1,
    }


def _reversed_tasks():
    """Each thread takes its tasks last to first. In order, a loop that is wrongly parallel seldom shows."""
    in_slices = tasks.in_slices

    @contextmanager
    def backwards(work, context, first, stop):
        with in_slices(work, context, first, stop) as task:
            yield first + stop - 1 - task

    return {"codegen.cpu.tasks.in_slices": backwards}


def _plain_loops():
    """isl's AST builder runs out of budget at once, which it seldom does by itself."""
    return {"ir.generation.generate._BUDGET": 1}


def _vectors(size, registers):
    """Another processor's vectors, which LLVM splits or pads to fit this one's."""
    return lambda: {"targets.cpu.Cpu.vector_bytes": size, "targets.cpu.Cpu.vector_registers": registers}


PATCHES = {
    "low thresholds": _low_thresholds,
    "low GPU thresholds": _low_gpu_thresholds,
    "reversed tasks": _reversed_tasks,
    "plain loops": _plain_loops,
    "narrow vectors": _vectors(16, 16),
    "wide vectors": _vectors(64, 32),
}
