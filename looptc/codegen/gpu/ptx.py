"""Turns a module of kernels into PTX. It needs no toolkit, no libdevice and no GPU."""

from __future__ import annotations

from functools import cache
from typing import Any

import llvmlite.binding as llvm

from looptc.codegen.llvm.background import in_background
from looptc.codegen.llvm.engine import optimised, run_whole_pipeline
from looptc.targets.gpu import Gpu

_TRIPLE = "nvptx64-nvidia-cuda"


@cache
def _machine(gpu: Gpu) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(_TRIPLE)
    return target.create_target_machine(cpu=gpu.arch, features=f"+ptx{gpu.ptx_version}", opt=2)


def optimise(text: str, gpu: Gpu) -> str:
    return str(_optimised(text, gpu))


def assemble(text: str, gpu: Gpu) -> str:
    return in_background(text, lambda: str(_machine(gpu).emit_assembly(_optimised(text, gpu))))


def _optimised(text: str, gpu: Gpu) -> Any:
    # O2 narrows the 64-bit divisions in subscripts, which are slow on a GPU.
    return optimised(text, _machine(gpu), 2, run_whole_pipeline)
