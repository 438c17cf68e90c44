"""Joins a kernel, its constants, the thread pool and the C entries into one object, and writes the files."""

from __future__ import annotations

import os
import re
from pathlib import Path

import llvmlite.binding as llvm

from looptc.codegen.kernel import KERNEL_NAME, PARALLEL_NAME
from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.errors import Error, explain
from looptc.graph.program import refuse_library_calls
from looptc.pipeline import Variant
from looptc.runtime.executable import CpuExecutable
from looptc.runtime.measure import MEASURE_NAME
from looptc.runtime.plan import Binary
from looptc.runtime.threads import POOL_NAME
from looptc.support.lock import COMPILER_LOCK
from looptc.targets.cpu import CACHE_LINE, Cpu
from looptc.tools.export.entries import constant_name, define_entries
from looptc.tools.export.header import header_text
from looptc.tools.export.processor import define_processor_fits
from looptc.tools.export.signature import Signature, identifier
from looptc.tools.export.threads import define_set_threads, shared_pool_name

_C_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_DECLARATION = re.compile(r"^declare [^@\n]*@([^(]+)\(.*$", re.MULTILINE)
# The functions that Python looks up by name, and that two objects must not both define.
_PRIVATE = re.compile(rf"^define (?= *\w+ @({KERNEL_NAME}|{PARALLEL_NAME}|{MEASURE_NAME})\()", re.MULTILINE)


def export(variant: Variant, directory: str | os.PathLike[str], name: str | None) -> tuple[Path, Path]:
    loaded = variant.executable
    if not isinstance(loaded, CpuExecutable):
        cause = f"only code for the CPU can be exported, and this is for {loaded.target.name!r}"
        raise Error(explain(cause, 'For a GPU, `source("ptx")` gives the kernels.'))
    trace, binary, cpu = loaded.trace, loaded.binary, loaded.cpu
    refuse_library_calls(trace.graph, "from exported code")
    if variant.compilation.origin is None:
        cause = f"this variant of `{trace.graph.name}` cannot be exported: {variant.reason}"
        raise Error(explain(cause, "Pass one array, and slice it inside the function."))
    if name is None:
        name = re.sub(r"^(?=\d)", "f", identifier(trace.graph.name))
    if not (isinstance(name, str) and _C_NAME.fullmatch(name)):
        advice = "Use ASCII letters, digits and underscores, and start with a letter."
        raise ValueError(explain(f"{name!r} cannot name a C function", advice))
    folder = Path(directory)
    with COMPILER_LOCK:
        signature = Signature(trace)
        header = header_text(name, signature, cpu)
        # For the inline assembly that asks the processor.
        llvm.initialize_native_asmparser()
        code = engine.object_code(_module_text(name, signature, binary, cpu), cpu)
    folder.mkdir(parents=True, exist_ok=True)
    object_file, header_file = folder / f"{name}.o", folder / f"{name}.h"
    object_file.write_bytes(code)
    header_file.write_text(header, encoding="ascii")
    return object_file, header_file


def _module_text(name: str, signature: Signature, binary: Binary, cpu: Cpu) -> str:
    """The kernel is kept only as text, which is also all that the disk cache has of it."""
    module = Module()
    module.declarations = {found[1]: found[0] for found in _DECLARATION.finditer(binary.text)}
    define_processor_fits(module, cpu)
    define_set_threads(module, cpu)
    define_entries(module, name, signature, binary, cpu)
    del module.declarations[KERNEL_NAME]
    code = _PRIVATE.sub("define internal ", _DECLARATION.sub("", binary.text) + str(module))
    code = re.sub(rf"@{POOL_NAME}\b", f"@{shared_pool_name()}", code)
    constants = (_constant(constant_name(k), array.tobytes()) for k, array in enumerate(binary.constants))
    return "\n".join([code, *constants])


def _constant(name: str, data: bytes) -> str:
    escaped = "\\" * bool(data) + data.hex("\\")
    return f'@{name} = private constant [{len(data)} x i8] c"{escaped}", align {CACHE_LINE}'
