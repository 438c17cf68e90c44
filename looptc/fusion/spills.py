"""The recompute merge between nests: finds large arrays that are cheaper to compute again than to keep.

    e = exp(x); s = sum(e, 0); y = e / s   ->   s = sum(exp(x), 0); y = exp(x) / s

Stages are chosen on the assumption that they stay in cache. Only grouping shows which do not.
"""

from __future__ import annotations

from collections import defaultdict

from looptc.fusion.choose import Staging
from looptc.fusion.groups import Group
from looptc.fusion.policy import Policy
from looptc.fusion.stages import Stage
from looptc.graph.nodes import Node
from looptc.symbolic.constraints import Shapes

# Writing a line of memory reads it first.
_WRITE_TRAFFIC = 2


def cheaper_recomputed(staging: Staging, groups: list[Group], shapes: Shapes, policy: Policy) -> set[Node]:
    """The nodes of the stages that should be copied into all of their consumers instead."""
    nest_of = {stage: group for group in groups for stage in group.stages}
    # For each stage, the nests that read it, and how many reads they make in all.
    nests: dict[Stage, set[Group]] = defaultdict(set)
    reads: dict[Stage, float] = defaultdict(float)
    for stage in staging.stages:
        for source in stage.sources.values():
            nests[source].add(nest_of[stage])
    found: set[Node] = set()

    def is_large(value: Stage | Node) -> bool:
        node = value.node if isinstance(value, Stage) else value
        count = value.trips(shapes, value.kept) if isinstance(value, Stage) else staging.costs.size(value)
        return count * node.dtype.itemsize > policy.cache_bytes

    def is_in_memory(value: Stage | Node) -> bool:
        return not isinstance(value, Stage) or value.output is not None or nests[value] != {nest_of[value]}

    for stage in reversed(staging.stages):
        evaluations = float(stage.trips(shapes))
        if stage in staging.refusals and is_in_memory(stage) and is_large(stage):
            streams = set(filter(is_large, (stage.sources.get(read.node, read.node) for read in stage.reads)))
            operations = len(stage.reads) + sum(staging.costs.own(element.node) for element in stage.computed)
            # A nest that holds the stage alone goes too, with its pass over the stage's sources.
            later = len(nests[stage] - {nest_of[stage]})
            passes = later - (len(nest_of[stage].stages) == 1)
            added = (reads[stage] / evaluations - 1) * operations + passes * len(
                streams
            ) * policy.traffic_cost
            # A large source that now lives inside one nest would only take this stage's place in memory.
            if added < (_WRITE_TRAFFIC + later) * policy.traffic_cost and all(map(is_in_memory, streams)):
                found.update(element.node for element in stage.computed)
                evaluations = reads[stage]
                for source in stage.sources.values():
                    nests[source] |= nests[stage]
        for read in stage.reads:
            if read.node in stage.sources:
                source = stage.sources[read.node]
                # A part of a concatenation is read only where it is in range.
                in_range = (
                    source.trips(shapes, source.kept) if read.guard and not stage.reduced else evaluations
                )
                reads[source] += min(evaluations, in_range)
    return found
