"""What fusion is worth on a target. Nothing here affects legality.

The sizes are those of a typical processor and not of this one, so that a program has the same loops on every
machine, and a schedule's script replays on any of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from looptc.targets.cpu import PREFETCHED_STREAMS
from looptc.targets.gpu import MATRIX_INSTRUCTIONS


@dataclass(frozen=True)
class Policy:
    # Whether a value may be computed where it is used. If not, every operation is a stage.
    inlines: bool = True
    # Instructions per element that may be spent on computing a value again. A store and its loads
    # cost about this much while they stay in cache.
    recompute_budget: int = 8
    # Instructions that may be repeated for every element that a value is broadcast to.
    repeat_budget: int = 2
    # The types, by name, of the casts that a product's instruction makes at no cost.
    free_casts: frozenset[tuple[str, str]] = frozenset()
    gather_cost: int = 8
    # An array of more bytes than this has left a core's own caches before the next nest reads it...
    cache_bytes: int = 1 << 20
    # ...and moving one vector of it to or from memory then takes as long as this many instructions.
    traffic_cost: int = 12

    # How many rows ahead of its consumer a stencil's producer may run. Each strip recomputes that many.
    widest_stencil: int = 32
    # A slab of this many elements fits in cache, so sharing the loops inside it saves no traffic.
    cached_slab: int = 1 << 15
    # A run of fewer contiguous elements than this wastes part of its cache lines and of its vectors.
    shortest_run: int = 32
    most_streams: int = PREFETCHED_STREAMS
    # A nest with this much work is worth threads, and needs this many shared iterations to feed them.
    threaded_work: int = 1 << 16
    fewest_shared_trips: int = 8
    # A reduction of at least this extent, with too few results or with its results along the contiguous
    # axis, is divided among threads along the reduced axes. Its consumers wait for the final stage.
    two_stage_extent: int = 1024
    # Too few results alone divide only a reduction of at least this extent.
    longest_undivided_row: int = 1024
    # Below this extent an axis cannot fill a register tile, so a reduction is not treated as a contraction.
    contraction_extent: int = 5
    # A contraction with weights of this many bytes shares all its kept loops or none, so that threads can
    # divide its columns too.
    large_weights: int = 1 << 19
    # Its rows are then stored, so those on one side may be at most this many times as long as the others.
    # That lies between the usual dense layers, at up to 4, and the scores of attention, from 8.
    most_weight_aspect: int = 6
    # isl's time grows faster than the number of blocks in a nest.
    most_stages: int = 24
    # So does LLVM's than the instructions in a loop's body. Beside this many, a store and a load are free.
    most_instructions: int = 1024

    # Unrelated elementwise work joins a reduction up to this extent. A longer one wants its own schedule.
    longest_joined_reduction: int = 1024
    # A reduction of symbolic extent may be that long. It joins a sibling only if they share this part of
    # their inputs, or have no more than this many others.
    least_shared_inputs: Fraction = Fraction(1, 6)
    most_unshared_inputs: int = 4


CPU_POLICY = Policy()
GPU_POLICY = Policy(
    # A block computes a stencil's producers for its own tile, and has no use for a window that slides.
    widest_stencil=0,
    free_casts=frozenset(MATRIX_INSTRUCTIONS),
    # A row is the work of one block, so it takes this many to fill a card...
    fewest_shared_trips=128,
    # ...unless the job is so small that more kernels would cost more than the idle blocks.
    threaded_work=1 << 22,
    longest_undivided_row=1 << 15,
)
# One nest for each operation: the reference that fused programs are compared with.
UNFUSED_POLICY = Policy(inlines=False, most_stages=1)
