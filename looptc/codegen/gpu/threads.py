"""A block's threads, and the groups of them that wait for each other and combine results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

from looptc.codegen.gpu.bound_loops import is_thread_loop
from looptc.codegen.gpu.matrix_instructions import assembly
from looptc.codegen.llvm.builder import Function, Value, vector_of
from looptc.codegen.llvm.types import I32, I64, VOID, Type
from looptc.errors import ScheduleError, explain
from looptc.ir.loops import Loop
from looptc.ir.syntax import Body, For, walk
from looptc.symbolic.index import Index, total
from looptc.targets.gpu import LARGEST_BLOCK, MOST_THREADS, WARP

# Of x, y and z, as 0, 1 and 2.
Axes: TypeAlias = frozenset[int]

# The variables that hold threadIdx. No loop or symbol can have these names.
THREAD = ("#thread.x", "#thread.y", "#thread.z")
# A block has 16 barriers, of which the first is for all of its threads.
_GROUP_BARRIERS = 15


def axis_of(loop: Loop) -> int:
    assert loop.marks.bound is not None
    return "xyz".index(loop.marks.bound[-1])


def thread_loops(body: Body) -> list[Loop]:
    return [node.loop for node in walk(body) if isinstance(node, For) and is_thread_loop(node.loop)]


def axes_in(body: Body) -> Axes:
    """The axes along which the threads that run these statements together differ."""
    return frozenset(map(axis_of, thread_loops(body)))


@dataclass(frozen=True)
class ThreadBlock:
    """`waiting` are the groups whose threads wait for each other. `uses_wgmma` says that the tensor cores
    read shared memory for themselves.
    """

    size: tuple[int, int, int]
    waiting: frozenset[Axes]
    uses_wgmma: bool = False

    def count(self, axes: Iterable[int] = range(3)) -> int:
        return prod(self.size[axis] for axis in axes)

    def rank(self, axes: Iterable[int] = range(3)) -> Index:
        """A thread's place among those that differ along the axes."""
        axes = [axis for axis in sorted(axes) if self.size[axis] > 1]
        return total(Index.of(THREAD[axis]) * self.count(axes[:k]) for k, axis in enumerate(axes))

    def can_wait(self, group: Axes) -> bool:
        return self.count(group) == self.count() or self.can_combine(group)

    def can_combine(self, group: Axes) -> bool:
        """Whether the group is whole warps, or an aligned part of one."""
        count = self.count(group)
        last = max((axis for axis in group if self.size[axis] > 1), default=-1)
        if count != self.count(range(last + 1)):
            return False
        if count <= WARP:
            return WARP % count == 0
        return count % WARP == 0 and (
            count == self.count() or self.barriers_for(count)[-1] <= _GROUP_BARRIERS
        )

    def barriers_for(self, count: int) -> range:
        """One for each group of this size. The smaller groups, which may wait meanwhile, have others."""
        smaller = {size for size in map(self.count, self.waiting) if WARP < size < count}
        first = 1 + sum(self.count() // size for size in smaller)
        return range(first, first + self.count() // count)


def block_for(body: Body, waiting: Collection[Axes], combining: Collection[Axes]) -> ThreadBlock:
    """The smallest block for the thread loops in which these groups can work."""
    loops, size = thread_loops(body), [1, 1, 1]
    for loop in loops:
        axis, extent = axis_of(loop), loop.extent.constant
        if extent is None or extent > LARGEST_BLOCK[axis]:
            cause = f"loop `{loop.name}` needs {loop.extent} threads as {loop.marks.bound}"
            advice = f"The limit is {LARGEST_BLOCK[axis]}, and it must be a constant. Split the loop first."
            raise ScheduleError(explain(cause, advice, loop.blocks[0].where))
        size[axis] = max(size[axis], extent)
    x, y, z = size
    names = ", ".join(dict.fromkeys(f"`{loop.name}`" for loop in loops))
    if x * y * z > MOST_THREADS:
        cause = f"loops {names} need a block of {x} x {y} x {z} threads, and the limit is {MOST_THREADS}"
        raise ScheduleError(explain(cause, "Split one of them.", loops[0].blocks[0].where))
    # For a few idle threads, no warp straddles two rows, whose banks no padding could keep apart.
    whole, widest = x + -x % WARP, MOST_THREADS // (y * z)
    for wider in range(whole if y * z > 1 and 8 * (whole - x) <= x and whole <= widest else x, widest + 1):
        block = ThreadBlock((wider, y, z), frozenset([*waiting, *combining]))
        if all(map(block.can_wait, waiting)) and all(map(block.can_combine, combining)):
            return block
    cause = f"the threads of loops {names} cannot wait for each other in groups"
    advice = (
        "Nest threadIdx.z, threadIdx.y and threadIdx.x from the outside in, "
        f"with at most {_GROUP_BARRIERS} groups if each is more than a warp."
    )
    raise ScheduleError(explain(cause, advice, loops[0].blocks[0].where))


def special_register(function: Function, name: str, limit: int) -> Value:
    """The value of a register such as `tid.x`. Its range lets LLVM use 32-bit arithmetic."""
    callee = f"llvm.nvvm.read.ptx.sreg.{name}"
    function.module.declarations.setdefault(callee, f"declare i32 @{callee}()")
    return function.pure(I32, f"call range(i32 0, {I32.literal(limit)}) i32 @{callee}()").convert("zext", I64)


@dataclass(frozen=True)
class ThreadGroup:
    """Threads that are neighbours in their block. `rank` is this thread's place in the block."""

    count: int
    block: ThreadBlock
    rank: Value

    def wait(self) -> None:
        """Returns when all have arrived, and each sees what the others wrote."""
        function = self.rank.function
        if self.block.uses_wgmma:
            # The tensor cores do not otherwise see what threads have written.
            assembly(function, "fence.proxy.async.shared::cta;")
        if self.count == 1:
            return
        if self.count == self.block.count():
            function.call("llvm.nvvm.barrier.cta.sync.aligned.all", VOID, function.constant(I32, 0))
        elif self.count <= WARP:
            function.call("llvm.nvvm.bar.warp.sync", VOID, self._members)
        else:
            first = self.block.barriers_for(self.count).start
            number = self.rank.binary("udiv", self.count).convert("trunc", I32) + first
            # Other groups may be elsewhere, and PTX lets only a whole block use an `.aligned` barrier.
            function.call("llvm.nvvm.barrier.cta.sync.count", VOID, number, number.like(self.count))

    @property
    def lane(self) -> Value:
        return self.rank.convert("trunc", I32) & (WARP - 1)

    @property
    def _members(self) -> Value:
        """The lanes of this thread's warp that belong to the group."""
        lane = self.lane
        if self.count >= WARP:
            return lane.like(-1)
        return lane.like((1 << self.count) - 1) << (lane & -self.count)

    def combine_in_warp(self, value: Value, merge: Callable[[Value, Value], Value], commutes: bool) -> Value:
        """The same bits in every member of the warp."""
        lanes = min(self.count, WARP)
        for step in reversed(range(lanes.bit_length() - 1)):
            value = merge(value, self._shuffle("bfly", value, 1 << step))
        return value if commutes or lanes == 1 else self._shuffle("idx", value, 0)

    def from_lane(self, value: Value, lane: Value | int) -> Value:
        return value if self.count == 1 else self._shuffle("idx", value, lane)

    def _shuffle(self, mode: str, value: Value, lane: Value | int) -> Value:
        function, bits = value.function, value.type.bits * value.type.lanes
        # The high byte cuts the warp into segments, and the low one is the last lane of each.
        segments = function.constant(I32, (WARP - min(self.count, WARP)) << 8 | (WARP - 1))

        def word(part: Value) -> Value:
            operands = self._members, part, function.operand(I32, lane), segments
            return function.call(f"llvm.nvvm.shfl.sync.{mode}.i32", I32, *operands)

        if bits <= I32.bits:
            whole = value.bitcast(Type("int", bits))
            return word(whole.convert("zext", I32)).convert("trunc", whole.type).bitcast(value.type)
        words = value.bitcast(I32.with_lanes(bits // I32.bits))
        return vector_of([word(words.lane(k)) for k in range(words.type.lanes)]).bitcast(value.type)
