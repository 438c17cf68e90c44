"""What fusion is worth on a target. Nothing here affects legality."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    # Instructions per element that may be spent on computing a value again. A store and its loads
    # cost about this much, once the traffic is counted.
    recompute_budget: int = 8
    # Instructions that may be repeated for every element that a value is broadcast to.
    repeat_budget: int = 2
    gather_cost: int = 8
    # How many rows ahead of its consumer a stencil's producer may run. Each strip recomputes that many.
    widest_stencil: int = 32
    # A nest with this much work is worth threads, and needs this many shared iterations to feed them.
    threaded_work: int = 1 << 16
    fewest_shared_trips: int = 8
    # A reduction of at least this extent, with too few results or with its results along the contiguous
    # axis, is divided among threads along the reduced axes. Its consumers wait for the final stage.
    two_stage_extent: int = 1024
    # Below this extent an axis cannot fill a register tile, so a reduction is not treated as a contraction.
    contraction_extent: int = 5
    # isl's time grows faster than the number of blocks in a nest.
    most_stages: int = 24


CPU_POLICY = Policy()
