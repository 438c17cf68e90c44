"""The grid of blocks for a kernel's blockIdx loops."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from looptc.codegen.gpu.bound_loops import is_block_loop
from looptc.codegen.gpu.plan import Commands, HostLoop
from looptc.codegen.gpu.threads import axis_of
from looptc.errors import ScheduleError, explain
from looptc.ir.statements import Define, IndexValue
from looptc.ir.syntax import Body, For, If, Run, walk
from looptc.symbolic.index import ZERO, Index, ceiling_divide, minimum, product, total
from looptc.targets.gpu import LARGEST_GRID

# The variables that hold blockIdx.
BLOCK = ("#block.x", "#block.y", "#block.z")
# Those that hold gridDim.
BLOCKS = ("#blocks.x", "#blocks.y", "#blocks.z")

# The host's variables that hold the iteration at which a launch starts, if one launch may not cover a loop.
_FIRST = ("#first.x", "#first.y", "#first.z")

# Enough to fill a large card. It bounds the scratch memory of a kernel that needs some for each block,
# and the idle blocks of a loop whose length the host cannot know.
_ENOUGH_BLOCKS = 1024


@dataclass(frozen=True)
class GridAxis:
    """A block takes one of the `trips` iterations, and past the `limit` the host launches the kernel again.

    If `trips` is None, there are `limit` blocks and each takes iterations in turn. `is_exact` says that
    every block has an iteration.
    """

    number: int
    trips: Index | None
    limit: Index
    is_exact: bool = False

    @property
    def first(self) -> Index:
        is_one_launch = self.trips is None or minimum(self.trips, self.limit) == self.trips
        return ZERO if is_one_launch else Index.of(_FIRST[self.number])

    @property
    def blocks(self) -> Index:
        return self.limit if self.trips is None else minimum(self.trips - self.first, self.limit)

    def covering(self, launch: Commands) -> Commands:
        if self.trips is None or self.first == ZERO:
            return launch
        return (HostLoop(str(self.first), ZERO, self.trips, self.limit.offset, launch),)


def grid_for(body: Body, scope: Collection[str], uses_scratch: bool) -> dict[int, GridAxis]:
    """By axis. `scope` holds the variables that the host knows."""
    grid = {}
    budget = _ENOUGH_BLOCKS
    loops = _block_loops(body)
    for place, node in enumerate(loops):
        axis, exact = axis_of(node.loop), ceiling_divide(node.stop - node.start, node.step)
        trips = next((count for count in (exact, node.loop.extent) if is_known(count, scope)), None)
        share = round(budget ** (1 / (len(loops) - place)))
        is_few = trips is not None and trips.constant is not None and trips.offset <= share
        if trips is None or (uses_scratch and not is_few):
            grid[axis] = GridAxis(axis, None, Index.of(share) if trips is None else minimum(trips, share))
        else:
            grid[axis] = GridAxis(axis, trips, Index.of(LARGEST_GRID[axis]), trips is exact)
        budget //= max(1, trips.offset) if trips is not None and is_few else share
    return grid


def block_rank(grid: Collection[int]) -> Index:
    """A block's place among all those of its launch, along these axes."""
    axes = sorted(grid)
    steps = (product(Index.of(BLOCKS[lower]) for lower in axes[:k]) for k in range(len(axes)))
    return total(Index.of(BLOCK[axis]) * step for axis, step in zip(axes, steps, strict=True))


def is_known(size: Index, scope: Collection[str]) -> bool:
    """Whether the host can work it out. A loop whose bound is data has an extent that no array could."""
    return all(name in scope for name in size.variables) and size.evaluate(lambda _: 1) < 1 << 40


def _block_loops(body: Body) -> list[For]:
    """From the outside in. Blocks cannot wait for each other, so nothing may stand between these loops."""
    loops: list[For] = []
    while True:
        match body:
            case (For(loop) as node,) if is_block_loop(loop):
                loops.append(node)
                body = node.body
            case (If(body=inner, otherwise=()),):
                body = inner
            case (For(loop, body=(Run(_, Define(IndexValue())), *rest)),) if loop.kind == "let":
                body = tuple(rest)
            case _:
                break
    for part in walk(body):
        if isinstance(part, For) and is_block_loop(part.loop):
            cause = f"loop `{part.loop.name}` cannot run as {part.loop.marks.bound} where it stands"
            advice = (
                "Each blockIdx loop must be all that the one around it holds, outside any threadIdx loop."
            )
            raise ScheduleError(explain(cause, advice, part.loop.blocks[0].where))
    return loops
