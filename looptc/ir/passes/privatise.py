"""Scalar expansion: gives a local one copy for each iteration of the loops that carry no value in it.

    for i:                    ->   for i:
        s = 0                          s[i] = 0
        for k: s += x[i, k]            for k: s[i] += x[i, k]

The loop over `i` is then free of dependences. Storage folding shrinks the copies again after scheduling.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial

from looptc.ir.analysis.liveness import is_self_contained
from looptc.ir.loops import Loop, LoopProgram, block_paths
from looptc.ir.lowering.segments import per_iteration
from looptc.ir.statements import Buffer
from looptc.symbolic import budgets


def privatise(program: LoopProgram, variables: set[Buffer]) -> LoopProgram:
    around: dict[Buffer, list[tuple[Loop, ...]]] = defaultdict(list)
    for outer, block in block_paths(program.trees):
        for buffer in block.buffers & variables:
            around[buffer].append(outer)
    places = {}
    for buffer, outers in around.items():
        common = [loops[0] for loops in zip(*outers, strict=False) if len(set(loops)) == 1]
        for depth in range(len(common), 0, -1):
            if budgets.proves(partial(is_self_contained, buffer, common[depth - 1].body, depth)):
                places[buffer] = per_iteration(buffer, common[:depth])
                break
    return program.with_blocks(lambda block: [block.relocated(places)])
