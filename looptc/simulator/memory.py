"""Regions of memory, and their addresses.

Each allocation and each variable sits alone in the middle of a wide slot of addresses, so that an access
past its end never lands in a neighbour. The first slots of the generic space are windows on the others.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from looptc.errors import DeviceError
from looptc.simulator.syntax import Array

# The sizes of a slot, in bits. Addresses in spaces other than the global one must fit in 32 bits.
GLOBAL_SLOT = 36
SMALL_SLOT = 20
WINDOWS = {
    space: number << GLOBAL_SLOT for number, space in enumerate(["shared", "local", "const", "param"], 1)
}
# A region's storage is padded to a multiple of the widest access.
_PADDING = 32
# Repeated, this is a NaN of every width, and a large integer.
_GARBAGE = 0x7FFB7FFB7FFB7FFB


def garbage(size: int) -> Array:
    return np.full(-(-size // 8), _GARBAGE, np.uint64).view(np.uint8)[:size]


@dataclass(eq=False)
class MemoryRegion:
    """`data` holds a copy for each "block" or "thread", `stride` bytes apart, or one for the "grid"."""

    name: str
    space: str
    base: int
    size: int
    owner: str
    stride: int
    data: Array
    writable: bool = True
    # For shared memory: 1 for each byte that has been written.
    written: Array | None = None

    @property
    def copies(self) -> Array:
        return self.data.reshape(-1, self.stride)[:, : self.size]


class StateSpace:
    """A slot is never used twice, so an address that was freed stays invalid."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.slot_bits = GLOBAL_SLOT if name == "global" else SMALL_SLOT
        self.regions: dict[int, MemoryRegion] = {}
        self._first = self._next = len(WINDOWS) + 1

    def add(self, name: str, size: int, alignment: int, owner: str = "grid", copies: int = 1) -> MemoryRegion:
        """The region is aligned as asked and no better, so that code which counts on luck is caught."""
        half = 1 << (self.slot_bits - 1)
        if size + alignment > half or self._next >> ((63 if self.name == "global" else 32) - self.slot_bits):
            raise DeviceError(
                f"the simulator has no room in {self.name} memory for {name}, of {size:,} bytes"
            )
        stride = max(-(-size // _PADDING), 1) * _PADDING
        try:
            data = garbage(stride * copies)
        except MemoryError:
            raise DeviceError(f"the host has no memory left to simulate {name}, of {size:,} bytes") from None
        base = (self._next << self.slot_bits) + half + alignment
        region = self.regions[self._next] = MemoryRegion(name, self.name, base, size, owner, stride, data)
        self._next += 1
        return region

    def at(self, address: int) -> MemoryRegion | None:
        return self.regions.get(address >> self.slot_bits)

    def remove(self, region: MemoryRegion) -> None:
        del self.regions[region.base >> self.slot_bits]

    def describe(self, address: int) -> str:
        if region := self.at(address):
            return f"offset {address - region.base:,} of {region.name} ({region.size:,} bytes)"
        if self._first <= address >> self.slot_bits < self._next:
            return f"address {address:#x}, which has been freed"
        return f"address {address % 2**64:#x}, where there is no {self.name} memory"
