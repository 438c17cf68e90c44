"""What the GPU scheduler measures of a nest: dependences, strides, alignment and sizes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import prod

from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import Block, Loop, Tree, block_paths, loops_in
from looptc.ir.statements import Buffer, Element, HandOver, IndexValue, Resize, subexpressions
from looptc.schedule.analysis.survey import Dependence, LoopSurvey, dependence_of
from looptc.schedule.gpu.preferences import GpuPreferences
from looptc.schedule.primitives.marks import obstacles
from looptc.schedule.steps import Steps
from looptc.symbolic.index import Index
from looptc.targets.gpu import SECTOR_BYTES, VECTOR_BYTES, Gpu

BLOCK_THREADS = 256
# Half of what a card of 128 multiprocessors holds at once, which hides the latency of memory.
PLENTY_OF_THREADS = 1 << 17
# One block for each of its multiprocessors.
PLENTY_OF_BLOCKS = 128
# Most of the limit, which leaves room for padding and for combining results.
SHARED_BUDGET = 40 * 1024
# A loop this short is written out inside a thread, and never shapes a kernel.
SHORT_LOOP = 4
# An innermost loop up to this long is written out, so that what it reads and writes can stay in registers.
LONGEST_UNROLLED = 16


@dataclass(frozen=True)
class Stream:
    """An access to an array that outlives the nest, and so goes to global memory."""

    element: Element
    writes: bool
    block: Block
    # The nest's loops around it.
    loops: tuple[Loop, ...]

    def moves_with(self, loop: Loop) -> bool:
        parts = subexpressions(self.element)
        return any(isinstance(part, Element) and loop.name in part.variables for part in parts)

    def is_looked_up_by(self, loop: Loop) -> bool:
        """Whether a subscript is a variable that is read from data, at a place that moves with the loop."""
        moving = {loop.name}
        for let in (inner for inner in self.loops if inner.kind == "let"):
            for part in subexpressions(let.blocks[0].statement.value):
                read = (
                    part.variables
                    if isinstance(part, Element)
                    else part.index.variables
                    if isinstance(part, IndexValue)
                    else ()
                )
                if not moving.isdisjoint(read):
                    moving.add(let.name)
        return not self.element.variables.isdisjoint(moving - {loop.name})


class GpuSurvey(LoopSurvey):
    def __init__(self, steps: Steps, gpu: Gpu, preferences: GpuPreferences) -> None:
        super().__init__(steps)
        self.gpu, self.preferences = gpu, preferences
        # The blocks that add up partial results, which get no further stage.
        self.merges: set[str] = set()
        # The loops that the host runs, and the blocks of tiled products.
        self.hosted: set[str] = set()
        self.tiled: set[str] = set()

    def dependence(self, name: str) -> Dependence:
        """What the loop carries, but for temporaries of which each iteration can have its own."""
        return self.carried_by(self.loop(name))

    def carried_by(self, loop: Loop) -> Dependence:
        if loop not in self._dependences:
            self._dependences[loop] = self.attempt(lambda: self._carried(loop)) or "other"
        return self._dependences[loop]

    def _carried(self, loop: Loop) -> Dependence:
        if loop.is_pinned or _allocates(loop):
            return "other"
        return dependence_of(loop.name, obstacles(self.draft.copy(), loop.name))

    def independent(self, name: str) -> list[Loop]:
        """The loops at the start of the band that carry nothing."""
        return list(takewhile(lambda loop: self.dependence(loop.name) == "none", self.loop(name).band))

    def reduced(self, name: str) -> list[Loop]:
        """The loops at the start of the band that carry nothing but the same reductions."""
        loop = self.loop(name)

        def reduces_alike(inner: Loop) -> bool:
            return self.dependence(inner.name) == "reduction" and self.reducers(inner) == self.reducers(loop)

        return list(takewhile(reduces_alike, loop.band))

    def reducers(self, loop: Loop) -> list[Block]:
        """The blocks whose results collect the terms of all the loop's iterations."""
        local = self.locals_of(loop)
        return [
            block
            for block in loop.blocks
            if block.reduction and block.target and block.target.buffer not in local
            if loop.name not in block.target.variables
        ]

    def points(self, tree: Tree) -> int:
        """About how many times its busiest statement runs."""
        if isinstance(tree, Block):
            return 1
        return (1 if runs_once(tree) else self.trips(tree)) * max(map(self.points, tree.body))

    def locals_of(self, loop: Loop) -> list[Buffer]:
        written = dict.fromkeys(block.target.buffer for block in loop.blocks if block.target)
        return [buffer for buffer in written if self.draft.is_local(buffer, loop.name)]

    def streams(self, loop: Loop) -> list[Stream]:
        local, found = self.locals_of(loop), {}
        for around, block in block_paths([loop]):
            for access in block.accesses:
                if (element := access.element).buffer not in local:
                    key = element.buffer, element.subscripts, access.writes
                    found[key] = Stream(element, access.writes, block, around)
        return list(found.values())

    def stride(self, stream: Stream, loop: Loop) -> int:
        """About how many bytes lie between the accesses of neighbouring iterations."""
        element = stream.element
        if stream.is_looked_up_by(loop):
            return SECTOR_BYTES
        if loop.name not in element.variables:
            return SECTOR_BYTES * stream.moves_with(loop)
        start = element.address.substitute(
            {other.name: Index.of(0) for other in stream.loops if other is not loop}
        )
        first, second = (start.substitute({loop.name: Index.of(at)}) for at in (0, 1))
        return max(self.estimate(second - first), self.estimate(first - second))

    def traffic(self, streams: Iterable[Stream], *loops: Loop) -> int:
        """The bytes that move if neighbouring threads take neighbouring iterations of one of the loops."""
        moved = 0
        for stream in streams:
            strides = [self.stride(stream, loop) for loop in loops if loop in stream.loops]
            weight = self.trips(*(loop for loop in stream.loops if not runs_once(loop)))
            moved += weight * (1 + stream.writes) * min(SECTOR_BYTES, *strides or [0])
        return moved

    def by_contiguity(self, loops: Sequence[Loop], streams: Sequence[Stream]) -> list[Loop]:
        """The loops in the order of their strides. The last is the best for neighbouring threads."""
        best = min(reversed(loops), key=lambda loop: (self.trips(loop) == 1, self.traffic(streams, loop)))
        written = [stream for stream in streams if stream.writes]
        others = (loop for loop in loops if loop is not best)
        return [*sorted(others, key=lambda loop: -sum(self.stride(one, loop) for one in written)), best]

    def bytes_in(self, buffer: Buffer, loop: Loop) -> int:
        """About how much of a temporary one iteration of the loop writes."""
        sizes = (
            prod(self.trips(inner) for inner in around if inner.name in block.target.variables)
            for around, block in block_paths(loop.body)
            if block.target and block.result is buffer
        )
        return max(sizes, default=0) * buffer.dtype.itemsize


def _allocates(loop: Loop) -> bool:
    """Whether data inside the loop decides the size of an array, which only the host can then reserve."""
    read = {inner.name for inner in loops_in(loop.body) if inner.is_pinned}
    sizes = (size for buffer in loop.buffers for size in buffer.shape)
    resizes = any(isinstance(block.statement, Resize | HandOver) for block in loop.blocks)
    return resizes or any(not read.isdisjoint(size.variables) for size in sizes)


def lanes_along(loop: Loop, streams: Iterable[Stream]) -> int:
    """How many iterations a thread takes together, so that its accesses are whole aligned vectors."""
    steps = {}
    for stream in streams:
        if loop.name in stream.element.variables:
            slope = stream.element.address.slope(loop.name)
            if slope is not None and slope.constant is not None and abs(slope.offset) <= VECTOR_BYTES:
                steps[stream] = slope.offset
    lanes = VECTOR_BYTES // (max(map(abs, steps.values()), default=0) or VECTOR_BYTES)
    lanes = 1 << lanes.bit_length() - 1
    # Small operands, which a cache holds, have no say beside the large ones.
    most = max((len(stream.element.variables) for stream in steps), default=0)
    steps = {s: step for s, step in steps.items() if len(s.element.variables) > 1 or most == 1}
    while lanes > 1:
        aligned = [s for s, step in steps.items() if _is_aligned(s.element, loop, lanes * abs(step))]
        if 2 * len(aligned) > len(steps) and (loop.extent.constant is None or loop.extent.offset >= lanes):
            break
        lanes //= 2
    return lanes


def _is_aligned(element: Element, loop: Loop, width: int) -> bool:
    start = element.address.substitute({loop.name: loop.start})
    # A strided access is one of several that share a vector.
    is_strided = element.address.slope(loop.name) != element.dtype.itemsize
    factors = [factor for monomial, factor in start.terms.items() if monomial or not is_strided]
    return width > 0 and not element.is_gather and all(factor % width == 0 for factor in factors)


def is_short(loop: Loop, limit: int = SHORT_LOOP) -> bool:
    return loop.extent.constant is not None and loop.extent.offset <= limit and not loop.is_pinned


def is_flat(loop: Loop) -> bool:
    return all(isinstance(tree, Block) for tree in loop.body)


def is_static(loop: Loop) -> bool:
    """Whether the loop, and every loop inside it, has a constant extent that data does not change."""
    return all(inner.extent.constant is not None and not inner.is_pinned for inner in loops_in([loop]))


def holds_bound(loop: Loop) -> bool:
    return any(inner.marks.bound for inner in loops_in(loop.body))


def power_of_two(count: int, least: int = 1, most: int = 1 << 30) -> int:
    """The first power of two that reaches the count, kept within the limits."""
    return max(least, min(most, 1 << max(0, count - 1).bit_length()))
