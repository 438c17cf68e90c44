"""Finds where each machine instruction came from, by giving each origin a line in LLVM's debug information.

This is the code that runs, but that on ARM the information may reorder a function's first instructions.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.targets.cpu import Cpu

_PREAMBLE = """
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!1}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: DebugDirectivesOnly)
!1 = !{i32 2, !"Debug Info Version", i32 3}
!2 = !DIFile(filename: "loops", directory: "")
!3 = !DISubroutineType(types: !{})
"""
_FIRST_SCOPE = 4
# A comment, in the syntax of x86 or of ARM, whose numbers begin with a `#` too.
_COMMENT = re.compile(r"\s*(?:#\s|##|//|;).*")
_BOOKKEEPING = re.compile(r"\s*(?:\.(?:file|cfi_\w+)\b|\.?L(?:tmp|func_begin)\d+:)")
_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_BASIC_BLOCK = re.compile(r"^(?=\.?LBB\w+:|\S+ %bb\.\d+:|\s*\.type\s)", re.MULTILINE)
_MACHINE_LOOP = re.compile(r"(?:in Loop: Header=(\w+)|This (?:Inner )?Loop Header:) Depth=(\d+)")
_VECTOR_BITS = (
    (re.compile(r"%zmm"), 512),
    (re.compile(r"%ymm"), 256),
    # A scalar too is moved, cleared and negated as a whole register.
    (re.compile(r"^\s*(?!v?(?:mova|xor|and|or|blend))(?:v?\w+p[sd]|v?p\w+|v?movdqu)\s.*%xmm"), 128),
    (re.compile(r"^\s*(?!movi?\s)\w+\s.*\b(?:v\d+\.(?:16b|8h|4s|2d)|q\d+)\b"), 128),
)


@dataclass(frozen=True)
class AssemblyLine:
    """`origin` is the module's `origin` when it was written. A spill saves or reloads a register."""

    text: str
    origin: object = None
    is_spill: bool = False
    # The depth and the label of the innermost loop of machine code around it.
    machine_loop: tuple[int, str] = (0, "")

    @property
    def is_label(self) -> bool:
        return self.text.endswith(":")

    @property
    def vector_bits(self) -> int:
        return next((bits for pattern, bits in _VECTOR_BITS if pattern.search(self.text)), 0)


def traced_assembly(module: Module, cpu: Cpu) -> list[AssemblyLine]:
    numbers: dict[object, int] = {None: 1}
    parts = module.preamble
    for scope, function in enumerate(module.functions.values(), _FIRST_SCOPE):

        def location(
            origin: object, scope: int = scope, is_helper: bool = "noinline" in "".join(function.attributes)
        ) -> str:
            # A helper serves many places, and was only written for the first.
            origin = None if is_helper else origin
            return (
                f", !dbg !DILocation(line: {numbers.setdefault(origin, len(numbers) + 1)}, scope: !{scope})"
            )

        parts += [
            function.text(f"!dbg !{scope}", location),
            f"!{scope} = distinct !DISubprogram(file: !2, unit: !0, type: !3, spFlags: DISPFlagDefinition)",
        ]
    text = engine.assembly("\n".join([*parts, _PREAMBLE]), cpu, has_comments=True)
    return list(_lines(text, [None, *numbers]))


def _lines(assembly: str, origins: list[object]) -> Iterator[AssemblyLine]:
    for block in _BASIC_BLOCK.split(assembly):
        found = _MACHINE_LOOP.search(block)
        own_label = re.search(r"BB\d+_\d+", block)
        loop = (int(found[2]), found[1] or (own_label[0] if own_label else "")) if found else (0, "")
        # Line 0 is an instruction that LLVM has made or moved, which serves those around it.
        origin = next((origins[int(line)] for line in _LOCATION.findall(block) if int(line)), None)
        for line in block.splitlines():
            text = _COMMENT.sub("", line).rstrip()
            if location := _LOCATION.match(line):
                origin = origins[int(location[1])] if int(location[1]) else origin
            elif text and not _BOOKKEEPING.match(text):
                is_instruction = text.startswith("\t") and not text.startswith("\t.")
                is_spill = "Spill" in line or "Reload" in line
                yield AssemblyLine(text, origin if is_instruction else None, is_spill, loop)
