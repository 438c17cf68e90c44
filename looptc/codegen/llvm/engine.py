"""Optimises LLVM IR, compiles it, and loads the result into this process."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm

from looptc.codegen.llvm.background import in_background
from looptc.codegen.llvm.builder import HAS_RECURRENCE, HAS_SCALAR_LOOP
from looptc.targets.cpu import Cpu

_library_numbers = itertools.count()


class Library:
    """Loaded machine code. It is unloaded when this object is freed."""

    def __init__(self, tracker: Any) -> None:
        self._tracker = tracker

    def address(self, name: str) -> int:
        return int(self._tracker[name])


def _features(cpu: Cpu) -> str:
    # Without this, LLVM splits 512-bit vectors in two on the processors where it prefers 256 bits.
    return cpu.features + ",-prefer-256-bit" * cpu.has("avx512f")


def target_attributes(cpu: Cpu) -> str:
    """Those of a function that is for this processor, whichever the rest of its module is for."""
    return f'"target-cpu"="{cpu.name}" "target-features"="{_features(cpu)}"'


@cache
def _machine(cpu: Cpu, has_comments: bool = False) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu=cpu.name, features=_features(cpu), opt=2, reloc="pic", codemodel="small"
    )
    machine.set_asm_verbosity(has_comments)
    return machine


@cache
def _jit() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # JITLink maps an object as one block. The default linker maps code and constants apart, and aborts the
    # process if a large array lies between them, since the small code model reaches only 2 GiB.
    return llvm.create_lljit_compiler(use_jit_link=True)


def prepare(text: str, machine: Any, speed_level: int) -> tuple[Any, Any]:
    """The verified module, and a builder of passes."""
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    return module, _pass_builder(machine, speed_level)


def _pass_builder(machine: Any, speed_level: int, unrolls: bool = False) -> Any:
    """Its passes add no vectors to ours."""
    options = llvm.create_pipeline_tuning_options(speed_level=speed_level)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    options.loop_unrolling = unrolls
    return llvm.create_pass_builder(machine, options)


def run_once(passes: Any, code: Any, builder: Any) -> None:
    """Runs a pass manager and frees it. llvmlite would not: an empty `_dispose` hides the real one."""
    try:
        passes.run(code, builder)
    finally:
        llvm.NewPassManager._dispose(passes)
        passes.detach()


def optimised(text: str, machine: Any, speed_level: int, run_passes: Callable[[Any, Any], None]) -> Any:
    """LLVM can leave a value used ahead of its definition, and its back end would then abort the process.

    A module that does not verify gets a few basic passes instead. Failing those, its locals stay in memory.
    """
    for run in (run_passes, partial(_run_basic_passes, True)):
        module, builder = prepare(text, machine, speed_level)
        run(module, builder)
        with suppress(RuntimeError):
            module.verify()
            return module
    module, builder = prepare(text, machine, speed_level)
    _run_basic_passes(False, module, builder)
    module.verify()
    return module


def _run_basic_passes(promotes_locals: bool, module: Any, builder: Any) -> None:
    passes = llvm.create_new_module_pass_manager()
    if promotes_locals:
        passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    run_once(passes, module, builder)


def run_whole_pipeline(module: Any, builder: Any) -> None:
    run_once(builder.getModulePassManager(), module, builder)


def _run_function_passes(machine: Any, module: Any, builder: Any) -> None:
    """A whole pipeline takes twice as long as its function passes, and O3's give no better vector loops."""
    functions = [(x, b" ".join(x.attributes).decode()) for x in module.functions if not x.is_declaration]
    for function, attributes in functions:
        if "optnone" not in attributes:
            own = _pass_builder(machine, 3, unrolls=True) if HAS_SCALAR_LOOP in attributes else builder
            run_once(own.getFunctionPassManager(), function, own)
    if any(HAS_RECURRENCE in attributes for _, attributes in functions):
        run_whole_pipeline(module, builder)


def optimise(text: str, cpu: Cpu) -> Any:
    return optimised(text, _machine(cpu), 1, partial(_run_function_passes, _machine(cpu)))


def assembly(text: str, cpu: Cpu, has_comments: bool = False) -> str:
    return in_background(text, lambda: str(_machine(cpu, has_comments).emit_assembly(optimise(text, cpu))))


def object_code(text: str, cpu: Cpu) -> bytes:
    return in_background(text, lambda: bytes(_machine(cpu).emit_object(optimise(text, cpu))))


def load(code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None) -> Library:
    """Links an object against `imports` and the symbols of this process (libc, CPython)."""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in (imports or {}).items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    return Library(builder.link(_jit(), f"looptc{next(_library_numbers)}"))
