"""The processor that code is made for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from looptc.errors import explain
from looptc.targets.caches import host_caches

CACHE_LINE = 64
# Elements up to this far apart are loaded as whole vectors and shuffled.
SHUFFLED_STEP = 4
# The hardware prefetches about this many arrays, or rows of one, that are walked side by side.
PREFETCHED_STREAMS = 16
# A core's own cache and its vectors, for the choices that must come out alike on every machine.
TYPICAL_L2_BYTES = 1 << 20
TYPICAL_VECTOR_BYTES = 32

_V2 = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+sahf"
_V3 = f"{_V2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
_V4 = f"{_V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
# The architecture, LLVM's name and the features of each level. Those of x86 are the psABI's, in rising order.
CPU_LEVELS = {
    "x86-64-v2": ("x86_64", "x86-64-v2", _V2),
    "x86-64-v3": ("x86_64", "x86-64-v3", _V3),
    "x86-64-v4": ("x86_64", "x86-64-v4", _V4),
    "aarch64": ("aarch64", "generic", "+neon"),
}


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
    def architecture(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")

    @property
    def is_x86(self) -> bool:
        return self.architecture == "x86_64"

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
    features = llvm.get_host_cpu_features().flatten()
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, **host_caches())


def cpu_named(level: object) -> Cpu:
    """Any processor of the level, under this operating system. Its caches are taken to be small."""
    if not (isinstance(level, str) and level in CPU_LEVELS):
        advice = f'Choose from {", ".join(map(repr, CPU_LEVELS))}. For a GPU, add `target="cuda"`.'
        raise ValueError(explain(f"{level!r} is not a level of CPU", advice))
    architecture, name, features = CPU_LEVELS[level]
    host = host_cpu()
    triple = (
        host.triple
        if architecture == host.architecture
        else f"{architecture}-{host.triple.partition('-')[2]}"
    )
    return Cpu(triple, name, features)
