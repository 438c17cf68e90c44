"""Makes the compiler treat small programs as it treats large ones, on which CPython would take minutes."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

from looptc.fusion.policy import CPU_POLICY
from looptc.schedule.automatic.preferences import Preferences
from looptc.target import host_cpu


@contextmanager
def lowered_thresholds():
    cpu = replace(host_cpu(), l1_bytes=1 << 12, l2_bytes=1 << 14, l3_bytes=1 << 16)
    tiles = Preferences(skewed_side=4, skewed_row_bytes=128, staggered_rows=4, strip_windows=4, block_tiles=4)
    lowered = {
        "program.host_cpu": lambda: cpu,
        "program.Program._preferences": lambda *_: tiles,
        "program.CPU_POLICY": replace(CPU_POLICY, cache_bytes=1 << 10, cached_slab=64, two_stage_extent=32),
        "codegen.cpu.tasks.THREADED_WORK": 256,
        "schedule.automatic.pivots.THREADED_WORK": 256,
        "schedule.automatic.threads.THREADED_WORK": 256,
        "schedule.automatic.threads._TASK_WORK": 128,
        "schedule.automatic.shared_vectors._FEWEST_TERMS": 256,
        "schedule.automatic.stencils._NARROW_STRIP_WORK": 256,
        "schedule.automatic.wavefronts._LEAST_WORK": 256,
    }
    with ExitStack() as stack:
        for name, value in lowered.items():
            stack.enter_context(mock.patch(f"looptc.{name}", value))
        yield
