"""Finds how sums depend on the reductions before them, where that is only by a factor common to all terms.

A term `exp(u - m) * v / z`, in which `m` is the maximum of `u` and `z` a finished sum, is `exp(u - s) * v`
times `exp(s - m) / z` for any shift `s`. The factor is followed through products, casts and temporaries.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias, assert_never

import numpy as np

from looptc.errors import ScheduleError
from looptc.graph.dtypes import is_float
from looptc.ir.loops import Block, Loop, Tree, blocks_in
from looptc.ir.statements import (
    Apply,
    Buffer,
    Define,
    DType,
    Element,
    Expression,
    Holds,
    IndexValue,
    Number,
    Store,
    children,
    is_same_element,
    loads,
    rewrite,
    subexpressions,
    substitute,
)
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.refusals import cannot
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index

# What was left out of a value, besides the shift's correction: each a "multiply" or a "divide", and by what.
Factors: TypeAlias = tuple[tuple[str, Expression], ...]


@dataclass
class Rescaling:
    """`changes` has the loops' blocks with `shift` for the maximum, and no factors. `sums` go by their names.

    `subtracted` is the maximum as the exponents had it. `later` are the statements that need a result.
    """

    draft: Draft
    loops: Sequence[Loop]
    action: str
    maximum: Block
    shift: Element | None = None
    subtracted: Expression | None = None
    changes: dict[Block, list[Block]] = field(default_factory=dict)
    sums: dict[str, Factors] = field(default_factory=dict)
    later: list[Tree] = field(default_factory=list)
    _finished: set[Buffer] = field(default_factory=set)
    _derived: dict[Buffer, Store] = field(default_factory=dict)
    _scaled: dict[Buffer, tuple[Block, Factors]] = field(default_factory=dict)

    def follow(self, trees: Sequence[Tree], shift: Element) -> None:
        """`shift` gives the place for the shift, whose type is then that of the exponents."""
        self.shift = shift
        for tree in trees:
            if isinstance(tree, Loop) and tree in self.loops:
                results = [
                    block.target.buffer for block in tree.blocks if block.target and self._take(block, tree)
                ]
                self._finished.update(results)
            else:
                self._pass(tree)
        kept = (read for blocks in self.changes.values() for read in loads(blocks[0].statement))
        if not self.sums or any(read.buffer in self._finished for read in kept):
            raise self._refusal("a term needs a finished result, and not as a factor or `exp(x - maximum)`")

    def _pass(self, tree: Tree) -> None:
        """A statement between the loops. A scalar that only restates results is read through."""
        written = {block.target.buffer for block in blocks_in([tree]) if block.target}
        if not written.isdisjoint([*self._finished, *self._derived]):
            raise self._refusal(f"`{tree.name}` changes a result between them")
        needed = self._finished.union(*(one.buffers for one in self.later))
        if not needed.isdisjoint(tree.buffers):
            self.later.append(tree)
            if isinstance(tree, Block) and tree.target and not tree.reduction:
                value = self._read_through(tree).value
                self._derived |= (
                    {tree.target.buffer: Store(tree.target, value)} if self._is_final(value) else {}
                )

    def _take(self, block: Block, loop: Loop) -> bool:
        """Returns whether the block makes a result, which is whole only when its loop ends."""
        store, scales = self._read_through(block), dict[Expression, Factors]()
        value = rewrite(Define(store.value), lambda part: self._without_factors(part, scales, block)).value
        self.changes[block], target = [replace(block, statement=replace(store, value=value))], store.target
        is_maximum = self.maximum.target is not None and target.buffer is self.maximum.target.buffer
        if target.buffer in self._finished or (is_maximum and block is not self.maximum):
            raise self._refusal(f"`{block.name}` changes a result")
        is_result = block.reduction is not None and loop.name not in target.variables
        if any(
            child in scales and part not in scales
            for part in subexpressions(value)
            for child in children(part)
        ):
            raise self._refusal(f"`{block.name}` does more with an exponential than multiply it")
        if value in scales and is_result and block.reduction == "sum":
            self.sums[block.name] = scales[value]
        elif value in scales:
            users = self.draft.users(target.buffer)
            writers = [user for user in users if user.result is target.buffer]
            is_own = target.buffer.role == "temporary" and set(users) <= set(blocks_in(self.loops))
            is_new = users[0] is block and all(x.buffer is not target.buffer for x in loads(block.statement))
            if (
                block.reduction
                or not (is_own and is_new)
                or len(writers) > 1
                or loop.name not in target.variables
            ):
                raise self._refusal(f"`{target.buffer.name}` would keep values that are not final")
            self._scaled[target.buffer] = block, scales[value]
        return is_result

    def _without_factors(
        self, part: Expression, scales: dict[Expression, Factors], block: Block
    ) -> Expression:
        """Notes in `scales` what has been left out of the part that it returns, if that is an exponential."""
        match part:
            case Element(buffer) if buffer in self._scaled:
                writer, scales[part] = self._scaled[buffer]
                # An element from another tile would have that tile's shift.
                if not ((same := self._alike(writer, block)) and is_same_element(part, same.target)):
                    raise self._refusal(f"`{block.name}` reads `{buffer.name}` of another iteration")
            case Apply("exp", (power,)) if (shifted := self._shifted(power, block)) is not None:
                part = replace(part, operands=(shifted,))
                scales[part] = ()
            case Apply("cast", (one,), dtype) if one in scales and is_float(dtype):
                scales[part] = scales[one]
            case Apply("multiply" | "divide" as name, (left, right)) if (left in scales) != (right in scales):
                one, other = (left, right) if left in scales else (right, left)
                if name == "multiply" or one is left:
                    is_dropped = self._is_final(other)
                    part, factors = (replace(one), ((name, other),)) if is_dropped else (part, ())
                    scales[part] = (*scales[one], *factors)
        return part

    def _shifted(self, power: Expression, block: Block) -> Expression | None:
        """`u - shift` for `u - maximum`, within any casts."""
        maximum, target = self.maximum, self.maximum.target
        match power:
            case Apply("cast", (inner,)) if is_float(inner.dtype):
                shifted = self._shifted(inner, block)
                return shifted and replace(power, operands=(shifted,))
            case Apply("subtract", (term, top)) if target and target.buffer in self._finished:
                own = self._alike(maximum, block)
                is_term = own is not None and self._is_at_most(term, top, own.value)
                is_maximum = is_term and _form(_uncast(top)) == _form(target)
                if is_maximum and _form(top) == _form(self.subtracted or top) and self.shift:
                    if self.subtracted is None:
                        self.shift = replace(self.shift, buffer=replace(self.shift.buffer, dtype=top.dtype))
                    self.subtracted = top
                    return replace(power, operands=(term, replace(self.shift)))
        return None

    def _is_at_most(self, term: Expression, top: Expression, compared: Expression) -> bool:
        """Whether `term` is the value that the maximum `compared`, rounded just as `top` is.

        Otherwise it can exceed its tile's shift by a rounding error, and at a mask of -1e9 `exp` overflows.
        """
        exact = _uncast(term)
        own, *others = (
            {cast.dtype for cast in _casts(value) if not self._fits(exact, cast.dtype)}
            for value in (term, top, compared)
        )
        return _form(exact) == _form(_uncast(compared)) and own == set().union(*others)

    def _fits(self, value: Expression, dtype: DType, seen: frozenset[Buffer] = frozenset()) -> bool:
        """Whether a cast leaves it as it is. A temporary may hold narrow floats in a wider type."""
        match value:
            case _ if np.can_cast(value.dtype, dtype):
                return True
            case Apply("cast", (inner,)):
                return np.can_cast(inner.dtype, value.dtype) and self._fits(inner, dtype, seen)
            case Element(buffer) if buffer.role == "temporary" and buffer not in seen:
                return all(
                    isinstance(writer.statement, Store)
                    and not writer.reduction
                    and self._fits(writer.statement.value, dtype, seen | {buffer})
                    for writer in self.draft.users(buffer)
                    if writer.result is buffer
                )
        return False

    def _alike(self, earlier: Block, block: Block) -> Store | None:
        """The earlier block's statement at this one's place in the row, if it runs wherever this one does."""
        depth = len(self.draft.around(self.loops[0])) + 1
        if len(earlier.axes) != depth or not polyhedra.onto(block.domain, depth).is_subset(earlier.domain):
            return None
        moved = substitute(self._read_through(earlier), {earlier.axes[-1]: Index.of(block.axes[depth - 1])})
        assert isinstance(moved, Store)
        return moved

    def _is_final(self, value: Expression) -> bool:
        """Whether it is made of finished results and numbers, and is the same in all iterations."""
        names = frozenset().union(*(loop.names for loop in self.loops))
        parts = [part for part in subexpressions(value) if not isinstance(part, Apply | Number)]
        return bool(parts) and all(
            isinstance(x, Element) and x.buffer in self._finished and names.isdisjoint(x.variables)
            for x in parts
        )

    def _read_through(self, block: Block) -> Store:
        def rule(part: Expression) -> Expression:
            known = self._derived.get(part.buffer) if isinstance(part, Element) else None
            return known.value if known and is_same_element(part, known.target) else part

        if not isinstance(block.statement, Store):
            raise self._refusal(f"`{block.name}` is not a store")
        return replace(block.statement, value=rewrite(Define(block.statement.value), rule).value)

    def _refusal(self, reason: str) -> ScheduleError:
        return cannot(self.action, reason, where=self.maximum.where)


def _casts(value: Expression) -> Iterator[Apply]:
    """Those around a float, from the outermost."""
    while isinstance(value, Apply) and value.name == "cast" and is_float(value.operands[0].dtype):
        yield value
        value = value.operands[0]


def _uncast(value: Expression) -> Expression:
    casts = list(_casts(value))
    return casts[-1].operands[0] if casts else value


def _form(value: Expression) -> object:
    """Equal for expressions that are written alike."""
    numbers: dict[Expression, int] = {}
    seen: dict[object, int] = {}
    for part in subexpressions(value):
        match part:
            case Apply(name, _, dtype):
                own: object = name, dtype
            case Element(buffer, _, guard):
                own = buffer, tuple(part.indices), guard
            case Number(number):
                own = number.dtype, number.tobytes()
            case IndexValue(index):
                own = index
            case Holds(guard):
                own = guard
            case unknown:
                assert_never(unknown)
        numbers[part] = seen.setdefault((own, *(numbers[child] for child in children(part))), len(seen))
    return tuple(seen)
