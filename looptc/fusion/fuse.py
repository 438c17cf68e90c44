"""Fusion from end to end: a graph becomes groups of stages under shared loops.

e = exp(x + 1)         ->   for i:
s = sum(e, axis=1)              for j: e[i, j] = exp(x[i, j] + 1); s[i] += e[i, j]
y = e / s[:, None]              for j: y[i, j] = e[i, j] / s[i]
"""

from __future__ import annotations

from dataclasses import dataclass

from looptc.fusion.choose import choose_stages
from looptc.fusion.decisions import Decision
from looptc.fusion.groups import Group, Grouper
from looptc.fusion.links import find_links
from looptc.fusion.policy import Policy
from looptc.fusion.profit import Profit
from looptc.fusion.record import record_decisions
from looptc.fusion.refine import Refinement, refine
from looptc.fusion.spills import cheaper_recomputed
from looptc.fusion.stages import Stage
from looptc.fusion.traits import measure
from looptc.graph.nodes import Node
from looptc.graph.program import Graph

# Recomputing an array changes the groups, which may expose another. Later rounds rarely find any.
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Fused:
    graph: Graph
    refinements: dict[Stage, Refinement]
    groups: list[Group]
    decisions: tuple[Decision, ...]


def fuse(graph: Graph, policy: Policy) -> Fused:
    shapes = graph.shapes
    recomputed: set[Node] = set()
    for _ in range(_MOST_ROUNDS):
        staging = choose_stages(graph, policy, recomputed)
        refinements = refine(staging.stages, shapes, policy)
        free = {stage: list(stage.extents) for stage in staging.stages}
        profit = Profit(measure(refinements, shapes, policy), shapes, policy)
        grouper = Grouper(free, find_links(refinements, shapes), profit, outermost=True)
        groups = grouper.run()
        spilled = cheaper_recomputed(staging, groups, shapes, policy)
        if spilled <= recomputed:
            break
        recomputed |= spilled
    return Fused(graph, refinements, groups, record_decisions(staging, refinements, grouper, shapes))
