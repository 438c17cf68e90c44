"""Places temporaries in scratch memory, so that those whose lives do not overlap share it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from looptc.codegen.kernel import SCRATCH_ALIGNMENT
from looptc.ir.statements import Buffer
from looptc.symbolic.index import ZERO, Index, ceiling_divide, maximum


def lay_out(
    sizes: Mapping[Buffer, Index], users: Sequence[Collection[Buffer]]
) -> tuple[dict[Buffer, Index], Index]:
    """Each buffer's offset, and the bytes in all. `users` lists what each statement touches, in order."""
    lives: dict[Buffer, tuple[int, int]] = {}
    for position, buffers in enumerate(users):
        for buffer in buffers:
            if buffer in sizes:
                lives[buffer] = lives.get(buffer, (position,))[0], position
    slot_of: dict[Buffer, int] = {}
    slot_sizes: list[Index] = []
    busy_until: list[int] = []
    for buffer in sorted(sizes, key=lambda buffer: lives.get(buffer, (0,))[0]):
        first, last = lives.get(buffer, (0, 0))
        size = ceiling_divide(sizes[buffer], SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        gaps = {
            slot: (slot_sizes[slot] - size).constant for slot, until in enumerate(busy_until) if until < first
        }
        fits = {slot: abs(gap) for slot, gap in gaps.items() if gap is not None}
        if fits:
            slot = min(fits, key=fits.__getitem__)
            slot_sizes[slot] += max(0, (size - slot_sizes[slot]).offset)
            busy_until[slot] = last
        else:
            slot = len(slot_sizes)
            slot_sizes.append(size)
            busy_until.append(last)
        slot_of[buffer] = slot
    starts = [ZERO]
    for size in slot_sizes:
        # A shape may be valid only under a test, and its buffer is laid out whether or not that holds.
        starts.append(starts[-1] + maximum(size, 0))
    return {buffer: starts[slot] for buffer, slot in slot_of.items()}, starts[-1]
