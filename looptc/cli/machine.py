"""`looptc info` and `looptc cache`: what looptc sees of this machine, and what it keeps there."""

from __future__ import annotations

import platform
import shutil
import textwrap
from argparse import Namespace
from importlib import metadata

import llvmlite.binding as llvm

from looptc.cli.failures import UsageError
from looptc.runtime.cache.folder import Section, cache_folder, cache_size, clear_cache
from looptc.runtime.gpu.driver import current_card, why_no_card
from looptc.support import settings
from looptc.targets.cpu import host_cpu
from looptc.tools.view.markup import counted
from looptc.tools.view.units import amount

_LABEL_WIDTH = 10


def info(_: Namespace) -> None:
    cpu, no_card = host_cpu(), why_no_card()
    features = " ".join(sorted(name[1:] for name in cpu.features.split(",") if name.startswith("+")))
    width = max(shutil.get_terminal_size().columns - _LABEL_WIDTH, 40)
    _print_rows(
        {
            "looptc": _version("looptc"),
            "Python": platform.python_version(),
            **{name: _version(name) for name in ("numpy", "islpy", "llvmlite")},
            "LLVM": ".".join(map(str, llvm.llvm_version_info)),
            "CPU": f"{cpu.name} ({cpu.triple})",
            "vectors": f"{cpu.vector_registers} registers of {8 * cpu.vector_bytes} bits",
            "L1, L2": f"{cpu.l1_bytes >> 10} KiB, {cpu.l2_bytes >> 10} KiB",
            "features": ("\n" + " " * _LABEL_WIDTH).join(textwrap.wrap(features, width)),
            "threads": str(settings.thread_count()),
            "GPU": f"none: {no_card}" if no_card else f"{current_card().name} ({current_card().gpu.arch})",
            "cache": str(cache_folder()),
        }
    )


def cache(options: Namespace) -> None:
    if options.tuning and options.action != "clear":
        raise UsageError("`--tuning` goes with `looptc cache clear`")
    if options.action == "clear":
        clear_cache(("code", "tuning") if options.tuning else ("code",))
    _print_rows({"folder": str(cache_folder()), "code": _size("code"), "tuning": _size("tuning")})


def _size(section: Section) -> str:
    files, size = cache_size([section])
    return f"{counted(files, 'file')}, {amount(size, 'B')}"


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


def _print_rows(rows: dict[str, str]) -> None:
    for label, text in rows.items():
        print(f"{label:{_LABEL_WIDTH}}{text}")
