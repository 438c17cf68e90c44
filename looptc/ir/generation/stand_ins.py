"""Blocks that stand for other code, so that the loops around that code can be generated without it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import islpy as isl

from looptc.ir.loops import Block, Loop
from looptc.ir.statements import Define, Holds, substitute
from looptc.ir.syntax import Body, For, Run, Syntax, map_bodies, substituted
from looptc.symbolic import budgets
from looptc.symbolic.index import Index
from looptc.symbolic.polyhedra import PARAMETER, SET, extended

_PREFIX = "#code of "
# isl's operations for dropping the constraints that are known to hold. Testing them again is only slower.
_GIST_BUDGET = 50_000


def stand_in(name: str, axes: tuple[str, ...], domain: isl.Set) -> Block:
    """Its statement lists the axes, and so comes back from loop generation with their values."""
    return Block(_PREFIX + name, axes, domain, Define(Holds(tuple(map(Index.of, axes)))))


def run_at(block: Block, position: Sequence[Index]) -> Run:
    """The block's iteration with these values of its axes."""
    changed = {axis: value for axis, value in zip(block.axes, position, strict=True) if value.atom != axis}
    return Run(block, substitute(block.statement, changed) if changed else block.statement)


def position_of(run: Run) -> dict[str, Index]:
    """The values of the axes that a stand-in was made with."""
    axes, values = run.block.statement.value, run.statement.value
    assert isinstance(axes, Holds) and isinstance(values, Holds)
    return dict(zip(map(str, axes.guard), values.guard, strict=True))


def expanded(body: Body, code_of: Callable[[str], Body], loops: Mapping[str, Loop]) -> Body:
    """Puts back the code for which blocks stand, and the `loops` that hold it."""
    result: list[Syntax] = []
    for node in body:
        if isinstance(node, Run) and node.block.name.startswith(_PREFIX):
            moved = {axis: value for axis, value in position_of(node).items() if value.atom != axis}
            result += substituted(code_of(node.block.name.removeprefix(_PREFIX)), moved)
            continue
        if isinstance(node, For):
            node = replace(node, loop=loops[node.loop.name])
        result.append(map_bodies(node, lambda inner: expanded(inner, code_of, loops)))
    return tuple(result)


def over_parameters(block: Block, outer: tuple[str, ...], known: isl.Set) -> Block:
    """The block as it is in one iteration of the `outer` loops, which is among the `known` ones."""
    if not outer:
        return block
    simplify = partial(block.domain.gist, extended(known, len(block.axes)))
    points = budgets.within_budget(_GIST_BUDGET, simplify)
    points = block.domain if points is None else points
    for depth in reversed(range(len(outer))):
        if points.involves_dims(SET, depth, 1):
            points = points.set_dim_name(SET, depth, outer[depth]).move_dims(PARAMETER, 0, SET, depth, 1)
        else:
            points = points.remove_dims(SET, depth, 1)
    return replace(block, axes=block.axes[len(outer) :], domain=points.drop_unused_params())
