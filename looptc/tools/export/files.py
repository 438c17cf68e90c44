"""Joins a kernel, its constants, the thread pool and the C entries into one object, and writes the files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import llvmlite.binding as llvm

from looptc.codegen.kernel import KERNEL_NAME, PARALLEL_NAME
from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.errors import Error, explain
from looptc.graph.program import refuse_library_calls
from looptc.pipeline import Variant, load
from looptc.runtime.executable import CpuExecutable
from looptc.runtime.targets import CPU
from looptc.runtime.threads import POOL_NAME
from looptc.support.lock import COMPILER_LOCK
from looptc.targets.cpu import CACHE_LINE, CPU_LEVELS, cpu_named
from looptc.tools.export.entries import Level, define_entries
from looptc.tools.export.header import header_text
from looptc.tools.export.signature import Signature, identifier
from looptc.tools.export.threads import define_pool, define_set_threads, shared_pool_name

_C_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_DECLARATION = re.compile(r"^declare [^@\n]*@([^(]+)\(.*$", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:define [^@\n]*)?@([\w.]+)", re.MULTILINE)
# The functions that Python looks up by name, and that two objects must not both define.
_PRIVATE = re.compile(rf"^define (?= *\w+ @({KERNEL_NAME}|{PARALLEL_NAME})\b)", re.MULTILINE)


def export(
    variant: Variant, directory: str | os.PathLike[str], name: str | None, arch: str | Sequence[str] | None
) -> tuple[Path, Path]:
    loaded = variant.executable
    if not isinstance(loaded, CpuExecutable):
        cause = f"only code for the CPU can be exported, and this is for {loaded.target.name!r}"
        raise Error(explain(cause, 'For a GPU, `source("ptx")` gives the kernels.'))
    trace = loaded.trace
    refuse_library_calls(trace.graph, "from exported code")
    if variant.compilation.origin is None:
        cause = f"this variant of `{trace.graph.name}` cannot be exported: {variant.reason}"
        raise Error(explain(cause, "Pass one array, and slice it inside the function."))
    if name is None:
        name = re.sub(r"^(?=\d)", "f", identifier(trace.graph.name))
    if not (isinstance(name, str) and _C_NAME.fullmatch(name)):
        advice = "Use ASCII letters, digits and underscores, and start with a letter."
        raise ValueError(explain(f"{name!r} cannot name a C function", advice))
    folder, levels = Path(directory), [loaded] if arch is None else _at_levels(variant, arch)
    with COMPILER_LOCK:
        signature = Signature(trace)
        header = header_text(name, signature, [level.cpu for level in levels])
        # For the inline assembly that asks the processor.
        llvm.initialize_native_asmparser()
        code = engine.object_code(_module_text(name, signature, levels), levels[-1].cpu)
    folder.mkdir(parents=True, exist_ok=True)
    object_file, header_file = folder / f"{name}.o", folder / f"{name}.h"
    object_file.write_bytes(code)
    header_file.write_text(header, encoding="ascii")
    return object_file, header_file


def _at_levels(variant: Variant, arch: str | Sequence[str]) -> list[CpuExecutable]:
    """The highest comes first."""
    given = list(arch) if isinstance(arch, list | tuple) else [arch]
    if len({cpu_named(level).architecture for level in given}) != 1:
        cause = f"`arch` must name levels of just one architecture, which {arch!r} does not"
        raise ValueError(explain(cause, "Export for ARM and for x86 to different folders."))
    targets = (CPU.changed(None, level) for level in reversed(CPU_LEVELS) if level in given)
    return [cast(CpuExecutable, load(variant.compilation, target).executable) for target in targets]


def _module_text(name: str, signature: Signature, loaded: Sequence[CpuExecutable]) -> str:
    """A kernel is kept only as text, which is also all that the disk cache has of it."""
    lowest = loaded[-1].cpu
    module, levels = Module(architecture=lowest.architecture), []
    constants: dict[bytes, str] = {}
    for number, one in enumerate(loaded):
        module.declarations |= {found[1]: found[0] for found in _DECLARATION.finditer(one.binary.text)}
        contents = (array.tobytes() for array in one.binary.constants)
        names = [constants.setdefault(data, f"looptc.constant{len(constants)}") for data in contents]
        levels.append(Level(one.binary, one.cpu, f".level{number}", tuple(names)))
    define_set_threads(module, lowest)
    if any(level.binary.is_parallel for level in levels):
        define_pool(module)
    define_entries(module, name, signature, levels)
    for level in levels:
        del module.declarations[KERNEL_NAME + level.suffix]
    code = _PRIVATE.sub("define internal ", "".join(map(_kernel_text, levels)) + str(module))
    code = re.sub(rf"@{POOL_NAME}\b", f"@{shared_pool_name(lowest)}", code)
    return "\n".join([code, *(_constant(name, data) for data, name in constants.items())])


def _kernel_text(level: Level) -> str:
    """Its own names get the level's suffix, and its functions the level's processor."""
    text = _DECLARATION.sub("", level.binary.text)
    own = {found[1] for found in _DEFINITION.finditer(text)}
    text = re.sub(r"@([\w.]+)", lambda found: found[0] + level.suffix * (found[1] in own), text)
    return re.sub(
        r"^(define .*)\{$", rf"\1{engine.target_attributes(level.cpu)} {{", text, flags=re.MULTILINE
    )


def _constant(name: str, data: bytes) -> str:
    escaped = "\\" * bool(data) + data.hex("\\")
    return f'@{name} = private constant [{len(data)} x i8] c"{escaped}", align {CACHE_LINE}'
