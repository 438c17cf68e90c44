"""The NVIDIA GPU that code is made for, and the limits that all of them share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import explain

Dim3: TypeAlias = tuple[int, int, int]
Bytes: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]

WARP = 32
MOST_THREADS = 1024
# By axis: x, y and z.
LARGEST_BLOCK = (1024, 1024, 64)
LARGEST_GRID = (2**31 - 1, 65535, 65535)
MOST_SHARED_BYTES = 48 * 1024
SHARED_BANKS = 32
# The widest access of one thread.
VECTOR_BYTES = 16

# Each compute capability, with the first version of PTX that knows it. An older PTX suits more drivers.
_PTX_VERSIONS = {75: 70, 80: 70, 86: 71, 87: 74, 89: 78, 90: 78, 100: 86, 103: 88, 110: 90, 120: 87, 121: 88}
DEFAULT_ARCH = "sm_80"


@dataclass(frozen=True)
class Gpu:
    """`capability` is 90 for sm_90."""

    capability: int

    @property
    def arch(self) -> str:
        return f"sm_{self.capability}"

    @property
    def ptx_version(self) -> int:
        return _PTX_VERSIONS[self.capability]


def gpu_named(arch: object) -> Gpu:
    for capability in _PTX_VERSIONS:
        if arch == f"sm_{capability}":
            return Gpu(capability)
    choices = ", ".join(f"sm_{capability}" for capability in _PTX_VERSIONS)
    raise ValueError(
        explain(f"{arch!r} is not a GPU architecture that looptc knows", f"Choose from {choices}.")
    )


def gpu_for(capability: int) -> Gpu | None:
    """The newest architecture whose PTX a card of this capability runs."""
    known = [number for number in _PTX_VERSIONS if number <= capability]
    return Gpu(max(known)) if known else None
