"""The NVIDIA GPU that code is made for, and the limits that all of them share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import explain

Dim3: TypeAlias = tuple[int, int, int]
Bytes: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]

WARP = 32
# The four neighbouring warps that take one `wgmma` together.
WARPGROUP = 4 * WARP
# In a matrix instruction, four neighbouring lanes hold the same rows, and share out the summed axis.
QUAD = 4
MOST_THREADS = 1024
# By axis: x, y and z.
LARGEST_BLOCK = (1024, 1024, 64)
LARGEST_GRID = (2**31 - 1, 65535, 65535)
# A kernel may declare this much. The rest of `Gpu.shared_bytes` must be asked for when it is launched.
STATIC_SHARED_BYTES = 48 * 1024
SHARED_BANKS = 32
# A line of the cache, and of all the banks.
LINE_BYTES = 128
# What global memory moves at the least.
SECTOR_BYTES = 32
# The widest access of one thread.
VECTOR_BYTES = 16
# A warp still reads whole sectors of a row if this many of its lanes share each column...
WIDEST_COLUMN_GROUP = 4
# ...and each can keep this many registers of it.
KEPT_COLUMN_WORDS = 64

# Each compute capability, with the first version of PTX that knows it. An older PTX suits more drivers.
_PTX_VERSIONS = {75: 70, 80: 70, 86: 71, 87: 74, 89: 78, 90: 78, 100: 86, 103: 88, 110: 90, 120: 87, 121: 88}
# The KiB of shared memory that one block may have. Every other architecture has 99.
_SHARED_KIB = {75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}
DEFAULT_ARCH = "sm_80"


@dataclass(frozen=True)
class Mma:
    """It multiplies `height` rows by 8 columns, over `depth` terms, of which a register holds `packed`."""

    height: int
    depth: int
    packed: int
    types: str

    @property
    def parts(self) -> int:
        """The registers that a lane has of one row or column."""
        return self.depth // (QUAD * self.packed)


# By the operands' and the sum's types: each matrix instruction by its first capability, newest first.
MATRIX_INSTRUCTIONS = {
    ("float16", "float32"): {80: Mma(16, 16, 2, "f32.f16.f16.f32"), 75: Mma(16, 8, 2, "f32.f16.f16.f32")},
    ("bfloat16", "float32"): {80: Mma(16, 16, 2, "f32.bf16.bf16.f32")},
    ("float64", "float64"): {90: Mma(16, 8, 1, "f64.f64.f64.f64"), 80: Mma(8, 4, 1, "f64.f64.f64.f64")},
    ("int8", "int32"): {80: Mma(16, 32, 4, "s32.s8.s8.s32"), 75: Mma(8, 16, 4, "s32.s8.s8.s32")},
    ("uint8", "int32"): {80: Mma(16, 32, 4, "s32.u8.u8.s32"), 75: Mma(8, 16, 4, "s32.u8.u8.s32")},
}


@dataclass(frozen=True, order=True)
class Gpu:
    """`capability` is 90 for sm_90. With `has_wgmma` it is sm_90a, whose code no later card runs."""

    capability: int
    has_wgmma: bool = False

    @property
    def arch(self) -> str:
        return f"sm_{self.capability}{'a' * self.has_wgmma}"

    @property
    def ptx_version(self) -> int:
        return 80 if self.has_wgmma else _PTX_VERSIONS[self.capability]

    def runs(self, other: Gpu) -> bool:
        """Whether a card of this architecture runs code that was made for the other."""
        return self == other if other.has_wgmma else self.capability >= other.capability

    @property
    def shared_bytes(self) -> int:
        """The most that one block may have."""
        return _SHARED_KIB.get(self.capability, 99) << 10

    @property
    def copies_asynchronously(self) -> bool:
        return self.capability >= 80

    @property
    def has_nan_max(self) -> bool:
        return self.capability >= 80

    def mma(self, operand: np.dtype[Any], total: np.dtype[Any]) -> Mma | None:
        known = MATRIX_INSTRUCTIONS.get((operand.name, total.name), {})
        return next((mma for since, mma in known.items() if self.capability >= since), None)


GPUS = sorted([*map(Gpu, _PTX_VERSIONS), Gpu(90, has_wgmma=True)])


def gpu_named(arch: object) -> Gpu:
    for gpu in GPUS:
        if arch == gpu.arch:
            return gpu
    choices = ", ".join(gpu.arch for gpu in GPUS)
    raise ValueError(
        explain(f"{arch!r} is not a GPU architecture that looptc knows", f"Choose from {choices}.")
    )


def gpu_for(capability: int) -> Gpu | None:
    """The newest architecture whose PTX a card of this capability runs."""
    return max(filter(Gpu(capability, has_wgmma=capability == 90).runs, GPUS), default=None)
