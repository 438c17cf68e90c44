"""Estimates the counts of launches that are too large to simulate, from a few of their blocks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from looptc.simulator.syntax import PtxFunction

# Where in the grid the sampled runs of blocks lie. They are clear of the edges, of a tiling's seams at simple
# fractions, and are symmetric, for work that grows along the grid.
_PLACES = (0.29, 0.71)
_POLLING = frozenset({"volatile", "relaxed", "acquire"})

_run_length: ContextVar[int | None] = ContextVar("run_length", default=None)


@contextmanager
def sampling(blocks: int) -> Iterator[None]:
    """Inside, each launch runs two runs of so many blocks, and scales its counts. Results mean nothing."""
    token = _run_length.set(blocks)
    try:
        yield
    finally:
        _run_length.reset(token)


def blocks_to_run(kernel: PtxFunction, blocks: int) -> list[range]:
    length = _run_length.get()
    if length is None or blocks <= length * len(_PLACES):
        return [range(blocks)]
    # A block that waits for an earlier one, as in a scan, would wait for ever if that were left out.
    if any(line.opcode == "ld" and _POLLING.intersection(line.modifiers) for line in kernel.body):
        return [range(length * len(_PLACES))]
    starts = (int(place * (blocks - length)) for place in _PLACES)
    first, second = (range(start, start + length) for start in starts)
    return [first, range(max(first.stop, second.start), second.stop)]
