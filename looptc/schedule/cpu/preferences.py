"""The automatic scheduler's choices that no rule settles for every program and processor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Preferences:
    """The defaults suit most programs. `tune` measures the values of `CHOICES`."""

    threads: bool = True
    # Registers' worth of lanes in a vector loop; 0 goes by the size of the body.
    registers: int = 0
    # Whether a row's slowest loop asks for the next row ahead of time.
    prefetch: bool = True
    # A contraction's register tile has this many rows, and as many columns as then fit.
    tile_rows: int = 6
    # Tiles of rows that go through a fused nest together, if its operands are too large to stay in L2.
    fused_tiles: int = 16
    # Bytes of a contraction's column operand that a task packs; 0 goes by the size of L2.
    column_block_bytes: int = 0
    # Tiles of rows that then pass by that block, to repay the packing.
    block_tiles: int = 96
    # A transposed tile covers whole cache lines both ways, and few enough pages for the TLB.
    transposed_tile_bytes: int = 256
    # A stencil's strip recomputes the rows that its first window needs, so it is many windows tall.
    strip_windows: int = 24
    # Rows of a stencil that go through the body together, and so share their loads.
    stencil_rows: int = 4
    skewed_tiles: bool = True
    # A skewed tile's rows are long enough for vectors and prefetching, and few enough to stay in L2.
    skewed_row_bytes: int = 2048
    skewed_side: int = 32
    # Rows of a recurrence that advance together, each a step behind the last, to overlap their latencies.
    staggered_rows: int = 16

    CHOICES: ClassVar[dict[str, tuple[object, ...]]] = {
        "threads": (True, False),
        "registers": (0, 1, 2, 4, 8),
        "prefetch": (True, False),
        "tile_rows": (3, 4, 6, 12),
        "fused_tiles": (4, 8, 16, 32),
        "column_block_bytes": (0, 1 << 15, 1 << 16, 1 << 17, 1 << 19),
        "block_tiles": (24, 48, 96, 384),
        "transposed_tile_bytes": (128, 256, 512, 1024, 4096),
        "strip_windows": (8, 24, 64),
        "stencil_rows": (1, 2, 4, 6),
        "skewed_tiles": (True, False),
        "skewed_row_bytes": (512, 1024, 2048, 4096, 8192),
        "skewed_side": (8, 16, 32, 64),
        "staggered_rows": (1, 2, 4, 8, 16),
    }
