"""Finds the temporaries of a kernel that can live in registers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

from looptc.codegen.gpu.bound_loops import is_block_loop, is_thread_loop
from looptc.codegen.gpu.positions import assignments, at
from looptc.codegen.gpu.threads import THREAD, axes_in, axis_of
from looptc.ir.loops import Loop
from looptc.ir.statements import Buffer, Element, Store, elements
from looptc.ir.syntax import Allocate, Body, For, Run, held_by
from looptc.symbolic.index import ONE, ZERO, Index

Key: TypeAlias = tuple[int, ...]

# A thread has 255 registers, and its code needs some of them.
_MOST_REGISTERS = 192
# A copy of more elements than this in every thread is a waste of them.
_MOST_REPLICATED = 32


@dataclass(frozen=True)
class Use:
    """`loops` are around the access, and `inner` are those of them that lie inside the allocation.

    `by_group` says that the statement stands beside thread loops, so that several threads reach it.
    """

    element: Element
    writes: bool
    loops: tuple[For, ...]
    inner: tuple[For, ...]
    by_group: bool


@dataclass(frozen=True)
class Temporary:
    """`loops` are around the allocation. `of_group` says that several threads share each instance."""

    buffer: Buffer
    loops: tuple[Loop, ...]
    of_group: bool
    uses: list[Use]


def temporaries_in(body: Body) -> list[Temporary]:
    """Those that the statements allocate, in order."""
    homes: dict[Buffer, tuple[tuple[Loop, ...], bool]] = {}
    uses: dict[Buffer, list[Use]] = defaultdict(list)

    def visit(body: Body, loops: tuple[For, ...], depths: dict[Buffer, int], by_group: bool) -> None:
        for node in body:
            match node:
                case Run(_, statement):
                    touched = elements(statement)
                    for place, element in enumerate(touched, 1):
                        writes = isinstance(statement, Store) and place == len(touched)
                        if element.buffer in depths:
                            within = loops[depths[element.buffer] :]
                            uses[element.buffer].append(Use(element, writes, loops, within, by_group))
                case Allocate(buffers, inner):
                    for buffer in buffers:
                        # isl may repeat an allocation, with fewer loops around one copy than another.
                        earlier, of_group = homes.get(buffer, ((), False))
                        around = dict.fromkeys((*earlier, *(outer.loop for outer in loops)))
                        homes[buffer] = tuple(around), of_group or by_group
                    visit(inner, loops, depths | dict.fromkeys(buffers, len(loops)), by_group)
                case For(loop, body=inner):
                    # A group's first thread runs a `while` alone.
                    is_own = loop.marks.bound or loop.kind == "while"
                    visit(inner, (*loops, node), depths, bool(axes_in(inner)) if is_own else by_group)
                case _:
                    visit(held_by(node), loops, depths, by_group)

    visit(body, (), {}, bool(axes_in(body)))
    return [Temporary(buffer, *home, uses[buffer]) for buffer, home in homes.items()]


def thread_position(node: For) -> Index:
    """The value of a thread loop's variable in the thread that runs it."""
    return node.start if node.stop - node.start == 1 else node.start + Index.of(THREAD[axis_of(node.loop)])


def key_of(subscripts: Iterable[Index]) -> Key:
    """Which of a thread's registers holds an element."""
    return tuple(subscript.offset for subscript in subscripts)


def is_in_one_thread(temporary: Temporary) -> bool:
    """Whether each element belongs to one thread, which finds it by a constant key."""
    found = _owner_and_keys(temporary.uses)
    if found is None or len(found[1]) > _MOST_REGISTERS or temporary.buffer.scope == "shared":
        return False
    if not temporary.of_group:
        return True
    if any(use.by_group for use in temporary.uses):
        return False
    owner, keys = found
    sizes = dict.fromkeys(THREAD, 1)
    for node in (node for use in temporary.uses for node in use.inner if is_thread_loop(node.loop)):
        name = THREAD[axis_of(node.loop)]
        sizes[name] = max(sizes[name], (node.stop - node.start).offset)
    if any(not part.variables <= {name for name, size in sizes.items() if size > 1} for part in owner):
        return False
    origins = [
        tuple(part.evaluate(dict(zip(sizes, thread, strict=True)).__getitem__) for part in owner)
        for thread in product(*map(range, sizes.values()))
    ]
    owned = {tuple(map(int.__add__, origin, key)) for origin in origins for key in keys}
    return len(owned) == len(origins) * len(keys)


def is_replicated(temporary: Temporary) -> bool:
    """Whether all threads of the group can compute the temporary alike, each for itself."""
    found = _owner_and_keys(temporary.uses)
    if found is None or len(found[1]) > _MOST_REPLICATED or temporary.buffer.scope == "shared":
        return False
    writes = [use for use in temporary.uses if use.writes]
    by_all = not any(node.loop.marks.bound for use in writes for node in use.inner)
    # The threads would have to agree on when a fault ends a `while`.
    in_while = any(node.loop.kind == "while" for use in writes for node in use.loops)
    return by_all and not in_while and all(part == ZERO for part in found[0])


def _owner_and_keys(uses: Collection[Use]) -> tuple[tuple[Index, ...], set[Key]] | None:
    """The part of the subscripts that all uses share, if each adds only a constant to it."""
    owners: set[tuple[Index, ...]] = set()
    keys: set[Key] = set()
    for use in uses:
        if use.element.is_gather:
            return None
        threads = {node.loop.name: thread_position(node) for node in use.loops if is_thread_loop(node.loop)}
        # A grid may be one block wide, and its variable then moves nothing.
        threads |= {
            x.loop.name: ZERO for x in use.loops if is_block_loop(x.loop) and (x.start, x.stop) == (ZERO, ONE)
        }
        for values in assignments((node.loop for node in use.loops), use.element.variables):
            subscripts = [at(subscript, threads | values) for subscript in use.element.indices]
            owners.add(tuple(subscript - subscript.offset for subscript in subscripts))
            keys.add(key_of(subscripts))
            if len(owners) > 1 or len(keys) > _MOST_REGISTERS:
                return None
    owner = next(iter(owners), ())
    return (owner, keys) if all(part.variables <= set(THREAD) for part in owner) else None
