"""Reads the CPU quota that Linux's control groups, of version 1 or 2, put on this process."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS = Path("/proc/self")
# By the type of the file system. Together, the files hold a quota and its period.
_QUOTA_FILES = {"cgroup2": ("cpu.max",), "cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


def cpu_quota() -> int | None:
    """The CPUs' worth of time that the process may use: the least that its group or any above it allows."""
    quotas = []
    for folder, kind in _groups():
        # No limit reads as "max", or as -1.
        with suppress(OSError, ValueError):
            quota, period = (
                int(word) for name in _QUOTA_FILES[kind] for word in _text(folder / name).split()
            )
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _groups() -> Iterator[tuple[Path, str]]:
    """The folders of the process's group and of its ancestors, as far as they are mounted."""
    own = {}
    for line in _text(_PROCESS / "cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for kind, root, top in _mounts():
        group = own.get(kind, root)
        # A container mounts only its own part of the hierarchy.
        steps = group.relative_to(root).parts if group.is_relative_to(root) else ()
        for depth in range(len(steps) + 1):
            yield top.joinpath(*steps[:depth]), kind


def _mounts() -> Iterator[tuple[str, Path, Path]]:
    """The type of each mount that may hold quotas, the group at its top, and that group's folder."""
    for line in _text(_PROCESS / "mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        if (kind := file_system.partition(" ")[0]) in _QUOTA_FILES:
            root, top = (Path(re.sub(r"\\([0-7]{3})", _unescaped, field)) for field in mount.split(" ")[3:5])
            yield kind, root, top


def _unescaped(octal: re.Match[str]) -> str:
    return chr(int(octal[1], 8))


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
