"""How much memory the nests of a program pass to each other."""

from __future__ import annotations

from collections import Counter

from looptc.ir.loops import LoopProgram
from looptc.symbolic.index import Index, total


def bytes_between_nests(program: LoopProgram) -> Index:
    users = Counter(buffer for nest in program.nests for buffer in {b for tree in nest for b in tree.buffers})
    passed = (buffer for buffer, count in users.items() if count > 1 and buffer.role == "temporary")
    return total(buffer.bytes for buffer in passed)
