"""Lets an array whose length is data take over the memory of the temporary that it would be copied from.

result = empty([size])              ->   if 4 * size >= len(kept): result = kept
for j: result[j] = kept[j]               else: the copy
"""

from __future__ import annotations

from collections.abc import Collection

from looptc.codegen.gpu import plan
from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import LoopProgram, block_paths
from looptc.ir.statements import Buffer, Element, Store

# An array holds on to at most this many times its size. A smaller one is quick to copy.
_MOST_WASTE = 4


def adoptions(program: LoopProgram, temporaries: Collection[Buffer]) -> dict[str, plan.Adopt]:
    """By the name of each copy that runs once, alone fills its target, and is the last use of its source."""
    found, users = {}, program.users()
    for around, block in block_paths(program.trees):
        match block.statement:
            case Store(Element(target, place, ()), Element(source, subscripts, ()), None) if (
                target.role == "growable"
                and source in temporaries
                and target.shape
                and (source.dtype, subscripts) == (target.dtype, place)
                and users[source][-1] is block
                and [x for x in users[target] if x.target and x.target.buffer is target] == [block]
                and all(runs_once(loop) or len(loop.blocks) == 1 for loop in around)
            ):
                found[block.name] = plan.Adopt(target, source)
    return found


def adopted_or(copy: plan.Commands, adopt: plan.Adopt) -> plan.HostBranch:
    """Rows lie alike only if they are as long."""
    (length, *row), (room, *other) = adopt.buffer.shape, adopt.source.shape
    gaps = [sign * (one - two) for one, two in zip(row, other, strict=True) for sign in (1, -1)]
    return plan.HostBranch(((_MOST_WASTE * length - room, room - length, *gaps),), (adopt,), copy)
