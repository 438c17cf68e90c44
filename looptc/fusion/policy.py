"""What fusion is worth on a target. Nothing here affects legality.

The sizes are those of a typical processor and not of this one, so that a program has the same loops on every
machine, and a schedule's script replays on any of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from math import inf

from looptc.targets.cpu import CACHE_LINE, PREFETCHED_STREAMS, TYPICAL_L2_BYTES, TYPICAL_VECTOR_BYTES
from looptc.targets.gpu import KEPT_COLUMN_WORDS, MATRIX_INSTRUCTIONS, WIDEST_COLUMN_GROUP


@dataclass(frozen=True)
class Policy:
    # Whether a value may be computed where it is used. If not, every operation is a stage.
    inlines: bool = True
    # Instructions per element that may be spent on computing a value again. A store and its loads
    # cost about this much while they stay in cache.
    recompute_budget: int = 8
    # Instructions that may be repeated for every element that a value is broadcast to.
    # That is about the cost of the load that would take their place.
    repeat_budget: int = 2
    # The types, by name, of the casts that a product's instruction makes at no cost.
    free_casts: frozenset[tuple[str, str]] = frozenset()
    # A gather loads its lanes of float32 one by one.
    gather_cost: int = TYPICAL_VECTOR_BYTES // 4
    # An array of more bytes than this has left a core's own caches before the next nest reads it...
    cache_bytes: int = TYPICAL_L2_BYTES
    # ...and moving one vector of it to or from memory then takes as long as this many instructions.
    traffic_cost: int = 12

    # How many rows ahead of its consumer a stencil's producer may run. Each strip recomputes that many.
    widest_stencil: int = 32
    # A run of fewer contiguous elements than this wastes part of its cache lines and of its vectors.
    # It is two lines of float32.
    shortest_run: int = 2 * CACHE_LINE // 4
    # A nest that walks more arrays or rows than the hardware prefetches waits for memory.
    most_streams: int = PREFETCHED_STREAMS
    # Stages that go down the columns share the loop along the rows only up to this many rows.
    longest_column: int = PREFETCHED_STREAMS
    # A nest with this much work is worth threads, and needs this many shared iterations to feed them.
    threaded_work: int = 1 << 16
    fewest_shared_trips: int = 8
    # A reduction of at least this extent, with too few results or with its results along the contiguous
    # axis, is divided among threads along the reduced axes. Its consumers wait for the final stage.
    two_stage_extent: int = 1024
    # Too few results alone divide only a reduction of at least this extent.
    longest_undivided_row: int = 1024
    # From this size of array, a reduction that needs another of it shares that one's pass, in chunks.
    least_chunked_bytes: float = 1 << 24
    # That gains nothing if no more elements than this are read between the two reads of each.
    longest_kept_slab: int = 1 << 22
    # The terms of a chunk, down a column and along a row. A GPU's thread and block keep them in registers.
    column_chunk: int = KEPT_COLUMN_WORDS
    row_chunk: int = 4096
    # Whether a column's chunk takes rows that are far apart, which a processor would not prefetch.
    interleaves_chunks: bool = False
    # Below this extent an axis cannot fill a register tile, so a reduction is not treated as a contraction.
    contraction_extent: int = 5
    # The rows of a contraction with `large_weights` are stored, so those on one side may be at most this many
    # times as long as the others.
    # That lies between the usual dense layers, at up to 4, and the scores of attention, from 8.
    most_weight_aspect: int = 6
    # Whether a large `a.T @ a` is computed as one triangle, in loops of its own.
    halves_grams: bool = True
    # Whether a compaction stores every element, and lets the next overwrite one that is not chosen.
    compacts_in_turn: bool = True
    # Whether a scatter may sort its subscripts, so that each row of its target has one owner.
    groups_scatters: bool = False
    # Whether a product of bytes takes them in words of four. Tensor cores take them as they are.
    packs_bytes: bool = True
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

    @property
    def cached_slab(self) -> int:
        """Sharing the loops inside a slab of this many elements saves no traffic.

        Four of them fit in the cache, in float64.
        """
        return self.cache_bytes // (4 * 8)

    @property
    def large_weights(self) -> int:
        """Weights of this many bytes leave too little of the cache for another layer's.

        Their contraction shares all its kept loops or none, so that threads can divide its columns too.
        """
        return self.cache_bytes // 2


CPU_POLICY = Policy()
GPU_POLICY = Policy(
    # A block computes a stencil's producers for its own tile, and has no use for a window that slides.
    widest_stencil=0,
    longest_column=WIDEST_COLUMN_GROUP * KEPT_COLUMN_WORDS,
    halves_grams=False,
    compacts_in_turn=False,
    groups_scatters=True,
    packs_bytes=False,
    free_casts=frozenset(MATRIX_INSTRUCTIONS),
    # A row is the work of one block, so it takes this many to fill a card...
    fewest_shared_trips=128,
    # ...unless the job is so small that more kernels would cost more than the idle blocks.
    threaded_work=1 << 22,
    longest_undivided_row=1 << 15,
    longest_kept_slab=1 << 15,
    interleaves_chunks=True,
)
# One nest for each operation: the reference that fused programs are compared with.
UNFUSED_POLICY = Policy(inlines=False, most_stages=1, least_chunked_bytes=inf)
