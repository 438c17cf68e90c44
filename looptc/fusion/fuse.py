"""Fusion from end to end: a graph becomes groups of stages under shared loops."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.fusion.groups import Decision, Group, Grouper
from looptc.fusion.links import find_links
from looptc.fusion.policy import Policy
from looptc.fusion.profit import Profit
from looptc.fusion.refine import Refinement, refine
from looptc.fusion.stages import Stage, choose_stages
from looptc.graph.nodes import Graph


@dataclass(frozen=True)
class Fused:
    graph: Graph
    refinements: dict[Stage, Refinement]
    groups: list[Group]
    decisions: tuple[Decision, ...] = ()


def fuse(graph: Graph, policy: Policy) -> Fused:
    stages = choose_stages(graph, policy)
    refinements = refine(stages, graph.shapes)
    free = {stage: list(stage.extents) for stage in stages}
    profit = Profit(refinements, graph.shapes, policy)
    return Fused(graph, refinements, Grouper(free, find_links(refinements), profit, outermost=True).run())
