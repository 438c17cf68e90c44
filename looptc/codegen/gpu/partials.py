"""Gives each thread a partial result of its own for a reduction whose loop is bound to threads.

`for t: s += x` becomes `for t: partial += x` and then `s += partial`. The emitter starts the partial
results before the loop, and combines those of all threads after it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from looptc.codegen.gpu.bound_loops import is_thread_loop
from looptc.errors import ScheduleError, explain
from looptc.ir.analysis.cooperation import can_be_atomic
from looptc.ir.analysis.dependences import carried
from looptc.ir.loops import Block, Loop, Marks, Nest, Tree, loops_in, map_blocks, wrap
from looptc.ir.statements import Buffer, Element, Store, substitute
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index, product

# Each partial result is a register in every thread, and some shuffles.
_MOST_PARTIALS = 256


@dataclass(frozen=True)
class Partial:
    buffer: Buffer
    reduction: str


@dataclass
class Partials:
    """By a thread loop's name, `of` lists its partial results, and `finals` what takes them after it."""

    allocations: dict[str | None, list[Buffer]]
    of: dict[str, list[Partial]] = field(default_factory=dict)
    finals: dict[str, list[str]] = field(default_factory=dict)

    def locals_of(self, loop: Loop) -> set[Buffer]:
        """The buffers of which each iteration of the loop has its own."""
        local = {buffer for name in loop.names for buffer in self.allocations.get(name, ())}
        return local | {partial.buffer for name in loop.names for partial in self.of.get(name, ())}

    def add_to(self, trees: Sequence[Tree], depth: int = 0) -> Nest:
        result: Nest = ()
        for tree in trees:
            if isinstance(tree, Loop):
                tree = replace(tree, body=self.add_to(tree.body, depth + 1))
            result += self._split(tree, depth) if isinstance(tree, Loop) and is_thread_loop(tree) else (tree,)
        return result

    def _split(self, loop: Loop, depth: int) -> Nest:
        local = self.locals_of(loop)
        targets = {block.target.buffer for block in loop.blocks if block.target and block.reduction} - local
        shared = {buffer for buffer in targets if any(carried(loop.blocks, depth, buffer))}
        inner = {other.name: other for other in loops_in(loop.body)}
        finals: list[Tree] = []

        def redirect(block: Block) -> list[Tree]:
            target, reduction = block.target, block.reduction
            if target is None or reduction is None or target.buffer not in shared:
                return [block]
            if loop.name in target.variables:
                return [block]
            sides = [inner[axis] for axis in block.axes[depth + 1 :] if axis in target.variables]
            is_scatter = any(side.is_pinned for side in sides)
            if is_scatter and can_be_atomic(block.statement):
                return [block]
            if is_scatter:
                cause = f"the threads of loop `{loop.name}` may update one element of `{target.buffer.name}`"
                advice = "Its subscript depends on data. `unorder` the loop first, or bind another."
                raise ScheduleError(explain(cause, advice, block.where))
            buffer = Buffer(
                f"{target.buffer.name} of one thread", target.dtype, tuple(s.extent for s in sides)
            )
            if (product(buffer.shape).constant or _MOST_PARTIALS + 1) > _MOST_PARTIALS:
                cause = (
                    f"the threads of loop `{loop.name}` would each need too many results of `{block.name}`"
                )
                advice = f"Move loop `{sides[0].name}` outside it. The limit is {_MOST_PARTIALS}."
                raise ScheduleError(explain(cause, advice, block.where))
            self.of.setdefault(loop.name, []).append(Partial(buffer, reduction))
            partial = Element(buffer, tuple(Index.of(side.name) - side.start for side in sides))
            finals.extend(_final(block, Store(target, partial, reduction), depth, sides))
            return [replace(block, statement=Store(partial, block.statement.value, reduction))]

        redirected = map_blocks([loop], redirect)
        self.finals[loop.name] = [tree.name for tree in finals]
        return (*redirected, *finals)


def _final(block: Block, update: Store, depth: int, sides: list[Loop]) -> Nest:
    """The update, for just those targets that some iteration of the block has."""
    outer = block.axes[:depth]
    domain = polyhedra.project(block.domain, block.axes, (*outer, *(side.name for side in sides)))
    names = {side.name: f"{side.name} after {block.name}" for side in sides}
    statement = substitute(update, {old: Index.of(new) for old, new in names.items()})
    final = Block(f"{block.name} of all threads", (*outer, *names.values()), domain, statement, block.where)
    loops = [replace(side, name=names[side.name], marks=Marks(unrolled=True)) for side in sides]
    return wrap(loops, [final])
