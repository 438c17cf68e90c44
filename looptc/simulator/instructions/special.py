"""The special registers, such as %tid.x."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from looptc.simulator.state import Threads
from looptc.simulator.syntax import Array
from looptc.targets.gpu import WARP, Dim3


def _coordinate(number: Array, extents: Dim3, axis: int) -> Array | int:
    if extents[axis] == 1:
        return 0
    coordinate: Array = number // math.prod(extents[:axis]) % extents[axis]
    return coordinate


_BY_AXIS: dict[str, Callable[[int, Threads], Array | int]] = {
    "%tid": lambda axis, threads: _coordinate(threads.within_block, threads.wave.launch.block, axis),
    "%ntid": lambda axis, threads: threads.wave.launch.block[axis],
    "%ctaid": lambda axis, threads: _coordinate(
        threads.blocks + threads.wave.first, threads.wave.launch.grid, axis
    ),
    "%nctaid": lambda axis, threads: threads.wave.launch.grid[axis],
}

SPECIAL_REGISTERS: dict[str, Callable[[Threads], Array | int]] = {
    **{
        f"{name}.{letter}": partial(value, axis)
        for name, value in _BY_AXIS.items()
        for axis, letter in enumerate("xyz")
    },
    "WARP_SZ": lambda threads: WARP,
    "%laneid": lambda threads: threads.lanes,
    "%warpid": lambda threads: threads.within_block // WARP,
    "%lanemask_eq": lambda threads: 1 << threads.lanes,
    "%lanemask_lt": lambda threads: (1 << threads.lanes) - 1,
    "%lanemask_le": lambda threads: (2 << threads.lanes) - 1,
    "%lanemask_ge": lambda threads: -1 << threads.lanes,
    "%lanemask_gt": lambda threads: -2 << threads.lanes,
    "%dynamic_smem_size": lambda threads: threads.wave.launch.dynamic_bytes,
}
