"""Hands one affine nest to isl's AST builder as a schedule tree, and reads back the loops that it builds.

isl finds tight bounds and strides, and moves tests out of loops:

    for i in range(n):                for i in range(0, n, 2):
        if i % 2 == 0: A(i)     ->        A(i)
        if i % 2 == 1: B(i)               if i + 1 < n: B(i + 1)

It may drop a loop of one iteration, cut one into several, and shift, scale or renumber its iterators. So
nothing is read from an iterator's name: a `for` belongs to the mark above it, and only the arguments of a
statement say which iteration runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial, reduce
from typing import Any

import islpy as isl

from looptc.ir.generation.stand_ins import run_at
from looptc.ir.loops import Block, Loop, Tree, blocks_in
from looptc.ir.syntax import Allocations, Body, Condition, For, If, with_locals
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.index import ONE, ZERO, Index, maximum, minimum, product

# islpy's type stubs give these enumerations other names and types than they have.
_OPERATOR: Any = isl.ast_expr_op_type
_NODE: Any = isl.ast_node_type
_EXPRESSION: Any = isl.ast_expr_type
_LOCALS = "locals of "


def isl_loops(trees: Sequence[Tree], allocations: Allocations, context: isl.Set) -> Body:
    """`context` is what is known of the parameters."""
    # Otherwise isl may generate one iteration in several parts, which would each get their own locals.
    isl.DEFAULT_CONTEXT.set_ast_build_group_coscheduled(1)
    # To shift a loop's statements, isl adds a dimension to it.
    iterators = _iterators(2 * max(len(block.axes) for block in blocks_in(trees)))
    nest = _Nest(allocations)
    build = isl.AstBuild.from_context(context).set_iterators(iterators)
    return nest.read(build.node_from_schedule(nest.schedule(trees, 0)[0]), None)


def bounds_hold(trees: Sequence[Tree]) -> bool:
    """Whether the outline from which isl takes each loop's bounds is shown to cover the loop's iterations.

    To draw it, isl drops the divisions of the loop's variable. From `(k + i // 10) % 2 == 0` and `0 <= k < 7`
    it then concludes that `k` has one value for each `i`: it compares the 7 with the 10, and not with the 2.
    """

    def covers(points: isl.Set, depth: int) -> bool:
        outer = polyhedra.onto(points, depth + 1).compute_divs()
        return outer.is_subset(outer.remove_divs_involving_dims(polyhedra.SET, depth, 1))

    return all(
        budgets.proves(partial(covers, block.domain, depth))
        for block in blocks_in(trees)
        for depth in range(len(block.axes))
    )


@cache
@budgets.in_full
def _iterators(count: int) -> isl.IdList:
    """isl's own names, `c0` and so on, could be those of the user's loops, which are parameters here."""
    names = (isl.Id(f"#{depth}") for depth in range(count))
    return reduce(isl.IdList.add, names, isl.IdList.alloc(isl.DEFAULT_CONTEXT, count))


class _Nest:
    def __init__(self, allocations: Allocations) -> None:
        self.allocations = allocations
        self.blocks: dict[str, Block] = {}
        self.loops: dict[str, Loop] = {}
        # The variable that each iterator in scope has become.
        self.variables: dict[str, Index] = {}

    def schedule(self, trees: Sequence[Tree], depth: int) -> tuple[isl.Schedule, list[isl.Space]]:
        """The siblings' schedule, and the spaces of their statements."""
        parts = [self._loop(tree, depth) if isinstance(tree, Loop) else self._block(tree) for tree in trees]
        spaces = [space for _, own in parts for space in own]
        return reduce(isl.Schedule.sequence, (schedule for schedule, _ in parts)), spaces

    def _block(self, block: Block) -> tuple[isl.Schedule, list[isl.Space]]:
        label = f"S{len(self.blocks)}"
        self.blocks[label] = block
        domain = block.domain.set_tuple_name(label)
        return isl.Schedule.from_domain(isl.UnionSet.from_set(domain)), [domain.get_space()]

    def _loop(self, loop: Loop, depth: int) -> tuple[isl.Schedule, list[isl.Space]]:
        self.loops[loop.name] = loop
        inner, spaces = self.schedule(loop.body, depth + 1)
        if loop.name in self.allocations:
            inner = inner.get_root().child(0).insert_mark(isl.Id(_LOCALS + loop.name)).get_schedule()
        position = reduce(isl.UnionPwAff.union_add, (_axis(space, depth) for space in spaces))
        band = (
            inner.get_root().child(0).insert_partial_schedule(isl.MultiUnionPwAff.from_union_pw_aff(position))
        )
        # Iterations that run together must run the same blocks. Elsewhere an `if` is cheaper than a copy.
        style = isl.ast_loop_type.separate if loop.marks.in_step else isl.ast_loop_type.atomic
        marked = band.band_member_set_ast_loop_type(0, style).insert_mark(isl.Id(loop.name))
        return marked.get_schedule(), spaces

    def read(self, node: isl.AstNode, marked: Loop | None) -> Body:
        """`marked` is the loop of the mark above, unless a `for` lies between."""
        match node.get_type():
            case _NODE.block:
                parts = node.block_get_children()
                return tuple(s for k in range(len(parts)) for s in self.read(parts.get_at(k), marked))
            case _NODE.mark:
                name = node.mark_get_id().get_name()
                if name.startswith(_LOCALS):
                    body = self.read(node.mark_get_node(), None)
                    return with_locals(body, name.removeprefix(_LOCALS), self.allocations)
                return self.read(node.mark_get_node(), self.loops[name])
            case _NODE.for_:
                return (self._for(node, marked),)
            case _NODE.if_:
                condition = self._condition(node.if_get_cond())
                otherwise = self.read(node.if_get_else_node(), marked) if node.if_has_else_node() else ()
                return (If(condition, self.read(node.if_get_then_node(), marked), otherwise),)
        callee, *arguments = _arguments(node.user_get_expr())
        return (run_at(self.blocks[callee.get_id().get_name()], [*map(self._index, arguments)]),)

    def _for(self, node: isl.AstNode, loop: Loop | None) -> For:
        iterator, test = node.for_get_iterator(), node.for_get_cond()
        is_bound = test.get_op_type() in (_OPERATOR.le, _OPERATOR.lt) and test.get_op_arg(0).is_equal(
            iterator
        )
        assert loop is not None and is_bound, f"unexpected loop in isl's {node.to_C_str()}"
        stop = self._index(test.get_op_arg(1)) + int(test.get_op_type() == _OPERATOR.le)
        start, step = self._index(node.for_get_init()), self._index(node.for_get_inc()).offset
        name = iterator.get_id().get_name()
        self.variables[name] = Index.of(loop.name)
        body = self.read(node.for_get_body(), None)
        del self.variables[name]
        return For(loop, start, stop, step, body)

    def _index(self, expression: isl.AstExpr) -> Index:
        match expression.get_type():
            case _EXPRESSION.int:
                return Index.of(expression.get_val().to_python())
            case _EXPRESSION.id:
                name = expression.get_id().get_name()
                return self.variables[name] if name in self.variables else polyhedra.parameter_value(name)
        operator, arguments = expression.get_op_type(), _arguments(expression)
        if operator in (_OPERATOR.cond, _OPERATOR.select):
            cases = self._condition(arguments[0])
            flags = [product(minimum(maximum(bound + 1, ZERO), ONE) for bound in case) for case in cases]
            if_true, if_false = map(self._index, arguments[1:])
            return if_false + reduce(maximum, flags) * (if_true - if_false)
        values = [self._index(argument) for argument in arguments]
        match operator:
            case _OPERATOR.minus:
                return -values[0]
            case _OPERATOR.add:
                return values[0] + values[1]
            case _OPERATOR.sub:
                return values[0] - values[1]
            case _OPERATOR.mul:
                return values[0] * values[1]
            case _OPERATOR.div | _OPERATOR.fdiv_q | _OPERATOR.pdiv_q:
                return values[0] // values[1]
            case _OPERATOR.pdiv_r | _OPERATOR.zdiv_r:
                return values[0] % values[1]
            case _OPERATOR.min:
                return reduce(minimum, values)
            case _OPERATOR.max:
                return reduce(maximum, values)
        raise AssertionError(f"unexpected operator in isl's {expression.to_C_str()}")

    def _condition(self, expression: isl.AstExpr) -> Condition:
        if expression.get_type() == _EXPRESSION.int:
            return ((self._index(expression) - 1,),)
        operator = expression.get_op_type()
        left, right = _arguments(expression)
        if operator in (_OPERATOR.or_, _OPERATOR.or_else):
            return self._condition(left) + self._condition(right)
        if operator in (_OPERATOR.and_, _OPERATOR.and_then):
            return tuple(one + other for one in self._condition(left) for other in self._condition(right))
        excess = self._index(left) - self._index(right)
        bounds = {
            _OPERATOR.eq: (excess, -excess),
            _OPERATOR.ge: (excess,),
            _OPERATOR.gt: (excess - 1,),
            _OPERATOR.le: (-excess,),
            _OPERATOR.lt: (-excess - 1,),
        }
        return (bounds[operator],)


def _axis(space: isl.Space, depth: int) -> isl.UnionPwAff:
    return isl.UnionPwAff.from_pw_aff(
        isl.PwAff.var_on_domain(isl.LocalSpace.from_space(space), polyhedra.SET, depth)
    )


def _arguments(expression: isl.AstExpr) -> list[isl.AstExpr]:
    return [expression.get_op_arg(k) for k in range(expression.get_op_n_arg())]
