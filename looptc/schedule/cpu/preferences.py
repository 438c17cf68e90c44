"""The automatic scheduler's choices that no rule settles for every program and processor."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.schedule.analysis.choices import among
from looptc.targets.cpu import CACHE_LINE


@dataclass(frozen=True)
class Preferences:
    """The defaults suit most programs. `tune` measures the other values.

    Most are ratios or latencies. The passes scale them by the processor's registers, vectors and caches.
    """

    # Only a nest with enough work gets threads, so they seldom lose.
    threads: bool = among(True, False, default=True)
    # Registers' worth of lanes in a vector loop; 0 goes by the size of the body.
    registers: int = among(0, 1, 2, 4, 8, default=0)
    # Whether a row's slowest loop asks for the next row ahead of time.
    prefetch: bool = among(True, False, default=True)
    # A contraction's register tile has this many rows, and as many columns as then fit. Six rows load each
    # vector of columns once for six multiply-adds, and divide the accumulators of 16 or 32 registers evenly.
    tile_rows: int = among(3, 4, 6, 12, default=6)
    # Tiles of rows that go through a fused nest together, if its operands are too large to stay in L2.
    # Each operand is then fetched once for that many tiles, which hides the fetch.
    fused_tiles: int = among(4, 8, 16, 32, default=16)
    # Bytes of a contraction's column operand that a task packs; 0 goes by the size of L2.
    column_block_bytes: int = among(0, 1 << 15, 1 << 16, 1 << 17, 1 << 19, default=0)
    # Tiles of rows that then pass by that block, to repay the packing.
    block_tiles: int = among(24, 48, 96, 384, default=96)
    # A transposed tile covers whole cache lines both ways, and few enough pages for the TLB.
    transposed_tile_bytes: int = among(
        *(lines * CACHE_LINE for lines in (2, 4, 8, 16, 64)), default=4 * CACHE_LINE
    )
    # A stencil's strip recomputes the rows that its first window needs, so it is many windows tall.
    strip_windows: int = among(8, 24, 64, default=24)
    # Rows of a stencil that go through the body together, and so share their loads.
    stencil_rows: int = among(1, 2, 4, 6, default=4)
    # Whether a nest that sweeps its arrays many times is tiled across the sweeps, to reuse them in cache.
    skewed_tiles: bool = among(True, False, default=True)
    # A skewed tile's rows are long enough for the widest vectors, and for prefetching to get going...
    skewed_row_bytes: int = among(512, 1024, 2048, 4096, 8192, default=2048)
    # ...and few enough that one sweep of a plane tile takes a quarter of the smallest L2.
    skewed_side: int = among(8, 16, 32, 64, default=32)
    # Rows of a recurrence that advance together, each a step behind the last, to overlap their latencies.
    staggered_rows: int = among(1, 2, 4, 8, 16, default=16)
