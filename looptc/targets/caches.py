"""The sizes of this machine's data caches, as the operating system gives them."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path


def host_caches() -> dict[str, int]:
    """The fields of a `Cpu` that are known."""
    if sys.platform == "darwin":
        return macos_caches(_sysctl)
    return linux_caches(Path("/sys/devices/system/cpu/cpu0/cache"))


def linux_caches(folder: Path) -> dict[str, int]:
    found = {}
    for cache in folder.glob("index*"):
        if (cache / "size").exists() and (cache / "type").read_text().strip() != "Instruction":
            level, ways = int((cache / "level").read_text()), cache / "ways_of_associativity"
            found[f"l{level}_bytes"] = 1024 * int((cache / "size").read_text().strip("K\n")) * (level <= 3)
            if level == 1 and ways.exists():
                found["l1_ways"] = int(ways.read_text())
    return {field: value for field, value in found.items() if value}


def macos_caches(sysctl: Callable[[str], int]) -> dict[str, int]:
    """Apple's processors list their fastest cores under `perflevel0`, and several of those share an L2."""
    l1, l2, l3 = (
        sysctl(f"hw.perflevel0.{name}cachesize") or sysctl(f"hw.{name}cachesize")
        for name in ("l1d", "l2", "l3")
    )
    logical, physical = sysctl("hw.perflevel0.logicalcpu"), sysctl("hw.perflevel0.physicalcpu")
    sharers = max(sysctl("hw.perflevel0.cpusperl2") * physical // max(logical, 1), 1)
    found = {"l1_bytes": l1, "l2_bytes": l2 // sharers, "l3_bytes": l3}
    return {field: value for field, value in found.items() if value}


def _sysctl(name: str) -> int:
    """0 if the system has no such number."""
    value, size = ctypes.c_int64(0), ctypes.c_size_t(8)
    read = ctypes.CDLL(None).sysctlbyname
    read(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value
