"""The GPU scheduler's choices that no rule settles for every program and card."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.schedule.analysis.choices import among


@dataclass(frozen=True)
class GpuPreferences:
    """The defaults suit most programs. `tune` measures the other values."""

    # In a block whose threads work alone, or in groups on rows of their own.
    block_threads: int = among(128, 256, 512, default=256)
    # What a thread that works alone should have on its way from memory.
    bytes_in_flight: int = among(16, 32, 64, default=32)
    # Of one row, in each thread of the group that shares it.
    row_elements: int = among(8, 16, 32, 64, default=32)
    # Of a row that a block reads to sum down the columns. A cache line leaves most threads for the terms.
    column_words: int = among(32, 64, 128, default=32)
    # A thread takes this many rows of a stencil, which share their loads.
    stencil_rows: int = among(2, 4, 8, default=4)
    # Of shared memory for each thread of a scan. A small tile makes the blocks wait for each other.
    scan_bytes: int = among(32, 64, 128, default=128)
    # The registers for one thread's results of a product. Tensor cores take twice as many.
    result_words: int = among(16, 32, 64, default=64)
    # The bytes of each row of an operand's tile. Tensor cores take twice as many.
    slab_bytes: int = among(32, 64, 128, default=64)
    # How many such tiles are in shared memory, or on their way.
    stages: int = among(2, 3, 4, default=3)
    # Whether narrow results of tensor cores pass through shared memory, to be stored as whole vectors.
    shares_stores: bool = among(False, True, default=False)
    # Whether two products with a softmax between them are one kernel.
    chains_products: bool = among(True, False, default=True)
