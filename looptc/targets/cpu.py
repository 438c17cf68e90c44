"""The processor that code is made for."""

from __future__ import annotations

import glob
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

CACHE_LINE = 64
# Elements up to this far apart are loaded as whole vectors and shuffled.
SHUFFLED_STEP = 4
# The hardware prefetches about this many arrays, or rows of one, that are walked side by side.
PREFETCHED_STREAMS = 16
# A core's own cache and its vectors, for the choices that must come out alike on every machine.
TYPICAL_L2_BYTES = 1 << 20
TYPICAL_VECTOR_BYTES = 32


@dataclass(frozen=True)
class Cpu:
    triple: str
    name: str
    features: str
    # The defaults are the smallest of today's processors, for systems that do not publish theirs.
    l1_bytes: int = 32 * 1024
    l2_bytes: int = 512 * 1024
    # Too small a guess at this one would do harm, so it is a common size.
    l3_bytes: int = 32 * 1024 * 1024
    l1_ways: int = 8

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx2") else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    @property
    def l1_way_bytes(self) -> int:
        """Addresses that are a multiple of this far apart fall in one set of L1."""
        return self.l1_bytes // self.l1_ways

    @property
    def streamed_bytes(self) -> int | None:
        """A result this large would not stay in cache beside its inputs, and is best written past it."""
        return self.l3_bytes // 4 if self.is_x86 and self.has("avx2") else None

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or self.has("fma")

    @property
    def byte_dot_lanes(self) -> int:
        return 16 if self.has("avx512vnni") and self.has("avx512vl") else 8 if self.has("avxvnni") else 0

    @property
    def converts_half(self) -> bool:
        """Whether it has instructions that convert between float16 and float32."""
        return not self.is_x86 or self.has("f16c")


@cache
def host_cpu() -> Cpu:
    sizes, ways = {}, {}
    for folder in map(Path, glob.glob("/sys/devices/system/cpu/cpu0/cache/index*")):
        if (folder / "size").exists() and (folder / "type").read_text().strip() != "Instruction":
            level, listed = int((folder / "level").read_text()), folder / "ways_of_associativity"
            sizes[level] = 1024 * int((folder / "size").read_text().strip("K\n"))
            ways[level] = int(listed.read_text()) if listed.exists() else 0
    features = llvm.get_host_cpu_features().flatten()
    return Cpu(
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        features,
        sizes.get(1, Cpu.l1_bytes),
        sizes.get(2, Cpu.l2_bytes),
        sizes.get(3, Cpu.l3_bytes),
        ways.get(1) or Cpu.l1_ways,
    )
