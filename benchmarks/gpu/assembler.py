"""NVIDIA's assembler, from the wheel that the `test` extra installs."""

from __future__ import annotations

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path


def ptxas(text: str, arch: str, folder: Path) -> str:
    """What the assembler reports of each kernel's registers and memory."""
    spec = find_spec("nvidia.cuda_nvcc")
    assert spec and spec.submodule_search_locations, "install nvidia-cuda-nvcc-cu12"
    (package,) = spec.submodule_search_locations
    (folder / "in.ptx").write_text(text)
    command = [Path(package, "bin", "ptxas"), "-v", f"-arch={arch}", "in.ptx", "-o", "out.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stderr


def frames(report: str) -> list[tuple[int, int, int]]:
    """For each kernel, the bytes of its stack, of its stores of spills, and of its loads of them."""
    found = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", report)
    return [(int(stack), int(stores), int(loads)) for stack, stores, loads in found]
