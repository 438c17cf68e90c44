"""Decides a kernel's block of threads, its barriers, and where each of its temporaries lives."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal

from looptc.codegen.gpu.banks import Padding, padded_strides
from looptc.codegen.gpu.barriers import Barriers
from looptc.codegen.gpu.bound_loops import is_thread_loop
from looptc.codegen.gpu.context import NO_SWIZZLE, Swizzle
from looptc.codegen.gpu.grid import is_known
from looptc.codegen.gpu.partials import Partial
from looptc.codegen.gpu.pipelines import Pipeline
from looptc.codegen.gpu.positions import width
from looptc.codegen.gpu.registers import Temporary, is_in_one_thread, is_replicated, temporaries_in
from looptc.codegen.gpu.threads import Axes, ThreadBlock, axes_in, axis_of, block_for, thread_loops
from looptc.errors import ScheduleError, explain
from looptc.ir.loops import Loop
from looptc.ir.statements import Buffer
from looptc.ir.syntax import Allocate, Body, For, Syntax, held_by
from looptc.symbolic.index import Index, ceiling_divide, maximum
from looptc.symbolic.ranges import Ranges
from looptc.targets.gpu import STATIC_SHARED_BYTES, VECTOR_BYTES, WARP

# The driver sets this much aside for every thread that the card could run at once.
_LARGEST_LOCAL = 512


@dataclass(frozen=True)
class BufferHome:
    """There is an instance for each place along the thread `axes`, and each of `copies` in a thread.

    `largest` is the buffer at the greatest shape that it can have. In a pipeline, each is a ring of `stages`.
    """

    space: Literal["registers", "local", "shared", "scratch"]
    largest: Buffer
    axes: Axes = frozenset()
    copies: int = 1
    padding: Padding = field(default_factory=Padding)
    swizzle: Swizzle = NO_SWIZZLE
    stages: int = 1

    @property
    def strides(self) -> tuple[Index, ...]:
        return padded_strides(self.largest, self.padding)

    @property
    def instance_bytes(self) -> Index:
        shape = self.largest.shape
        size = self.strides[0] * shape[0] if len(shape) > 1 else self.largest.bytes
        return ceiling_divide(maximum(size, 0), VECTOR_BYTES) * VECTOR_BYTES

    def block_bytes(self, block: ThreadBlock) -> Index:
        return self.instance_bytes * (block.count(self.axes) * self.copies * self.stages)


@dataclass(frozen=True)
class KernelLayout:
    """`staging` has the shared array through which the warps of a group pass each partial result."""

    block: ThreadBlock
    homes: dict[Buffer, BufferHome]
    replicated: frozenset[Buffer]
    barriers: frozenset[Syntax]
    partials: Mapping[str, list[Partial]]
    staging: dict[Buffer, Buffer]
    pipelines: Mapping[For, Pipeline]

    def in_space(self, space: str) -> dict[Buffer, BufferHome]:
        return {buffer: home for buffer, home in self.homes.items() if home.space == space}

    @property
    def shared_bytes(self) -> int:
        return sum(home.block_bytes(self.block).offset for home in self.in_space("shared").values())

    def with_home(self, buffer: Buffer, home: BufferHome) -> KernelLayout:
        return replace(self, homes={**self.homes, buffer: home})


def lay_out(
    body: Body,
    partials: Mapping[str, list[Partial]],
    scope: Collection[str],
    pipelines: Mapping[For, Pipeline],
    most_shared: int,
) -> KernelLayout:
    """`scope` holds the variables that the host knows. Pipelines get as many of their stages as fit."""
    for most in range(max((node.loop.marks.stages for node in pipelines), default=1), 1, -1):
        rings = {t: min(most, node.loop.marks.stages) for node, one in pipelines.items() for t in one.tiles}
        with suppress(ScheduleError):
            return _lay_out(body, partials, scope, pipelines, rings, most_shared)
    return _lay_out(body, partials, scope, {}, {}, most_shared)


def _lay_out(
    body: Body,
    partials: Mapping[str, list[Partial]],
    scope: Collection[str],
    pipelines: Mapping[For, Pipeline],
    rings: Mapping[Buffer, int],
    most_shared: int,
) -> KernelLayout:
    own = tuple({p.buffer: None for loop in thread_loops(body) for p in partials.get(loop.name, ())})
    temporaries = [
        replace(temporary, of_group=False) if temporary.buffer in own else temporary
        for temporary in temporaries_in((Allocate(own, body),))
    ]
    free = [t for t in temporaries if t.buffer not in rings]
    replicated = frozenset(t.buffer for t in free if t.of_group and is_replicated(t))
    homes = {t.buffer: home for t in free if (home := _private_home(t, replicated, own))}
    barriers = Barriers(homes.keys(), replicated, pipelines)
    barriers.place(body, axes_in(body))
    combining = dict(_combining_groups(body, axes_in(body), partials))
    block = block_for(body, barriers.groups, set(combining.values()))
    warps = Index.of(-(-block.count() // WARP))
    staging = {
        buffer: Buffer(f"{buffer.name}, by warp", buffer.dtype, (Index.of(_count(buffer)) * warps,))
        for buffer, group in combining.items()
        if block.count(group) > WARP
    }
    homes |= {buffer: BufferHome("shared", buffer) for buffer in staging.values()}
    layout = KernelLayout(block, homes, replicated, frozenset(barriers.before), partials, staging, pipelines)
    # What the schedule asked for comes first, and then the smallest.
    rest = [(t.buffer, _memory_home(t, scope)) for t in temporaries if t.buffer not in homes]
    asked = {buffer for buffer, _ in rest if buffer.scope == "shared" or buffer in rings}
    rest.sort(key=lambda item: (item[0] not in asked, item[1].block_bytes(block).offset))
    for buffer, home in rest:
        home = replace(home, stages=rings.get(buffer, 1))
        # Unless the schedule counts on it, more would leave room for too few blocks on a multiprocessor.
        size, limit = home.block_bytes(block), most_shared if asked else STATIC_SHARED_BYTES
        fits = size.constant is not None and layout.shared_bytes + size.offset <= limit
        if buffer in asked and not fits:
            cause = f"`{buffer.name}` brings a block's shared memory to {size + layout.shared_bytes} bytes"
            advice = f"The limit is {most_shared}, and it must be a constant. Use smaller tiles."
            raise ScheduleError(explain(cause, advice))
        layout = layout.with_home(buffer, home if fits else replace(home, space="scratch"))
    return layout


def largest_shape(buffer: Buffer, loops: Collection[Loop], scope: Collection[str]) -> Buffer | None:
    """The buffer at a shape that is enough for all iterations of the loops, if the host can know one."""
    counted = {
        loop.name: loop.start + loop.extent
        for loop in loops
        if not loop.is_pinned and loop.start.constant is not None and loop.start.offset >= 0
    }
    shape = tuple(Ranges(counted).bound(extent, upper=True) for extent in buffer.shape)
    return replace(buffer, shape=shape) if all(is_known(extent, scope) for extent in shape) else None


def _count(buffer: Buffer) -> int:
    return prod(extent.offset for extent in buffer.shape)


def _private_home(
    temporary: Temporary, replicated: Collection[Buffer], own: Collection[Buffer]
) -> BufferHome | None:
    buffer = temporary.buffer
    if buffer in replicated or is_in_one_thread(temporary):
        return BufferHome("registers", buffer)
    size = buffer.bytes.constant
    is_small = size is not None and size <= _LARGEST_LOCAL and buffer.scope != "shared"
    return BufferHome("local", buffer) if buffer in own or (is_small and not temporary.of_group) else None


def _memory_home(temporary: Temporary, scope: Collection[str]) -> BufferHome:
    largest = largest_shape(temporary.buffer, temporary.loops, scope)
    if largest is None:
        bound = next(loop for loop in temporary.loops if loop.marks.bound)
        cause = f"cannot bind loop `{bound.name}`: the size of `{temporary.buffer.name}` depends on data"
        raise ScheduleError(explain(cause, "Leave the loop to the host.", bound.blocks[0].where))
    axes = frozenset(axis_of(loop) for loop in temporary.loops if is_thread_loop(loop))
    return BufferHome("shared", largest, axes, prod(map(width, temporary.loops)))


def _combining_groups(
    body: Body, group: Axes, partials: Mapping[str, list[Partial]]
) -> Iterator[tuple[Buffer, Axes]]:
    for node in body:
        if isinstance(node, For) and is_thread_loop(node.loop):
            yield from ((partial.buffer, group) for partial in partials.get(node.loop.name, ()))
            yield from _combining_groups(node.body, axes_in(node.body), partials)
        else:
            yield from _combining_groups(held_by(node), group, partials)
