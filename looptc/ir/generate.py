"""Hands a nest to isl as a schedule tree, and reads back the loops and branches that isl builds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import islpy as isl

from looptc.ir import polyhedra
from looptc.ir.loops import Block, Loop, Nest, Tree, blocks_in, map_blocks, paths
from looptc.ir.pieces import cut_into_pieces
from looptc.ir.statements import Buffer, substitute
from looptc.ir.syntax import Allocate, Body, Condition, For, If, Leavable, Run
from looptc.shapes.constraints import Shapes
from looptc.shapes.index import ONE, ZERO, Index, maximum, minimum, product

# islpy's type stubs give these enumerations other names and types than they have.
_OPERATOR: Any = isl.ast_expr_op_type
_NODE: Any = isl.ast_node_type
_EXPRESSION: Any = isl.ast_expr_type
_LOCALS = "locals of "


def generate(nest: Nest, allocations: Mapping[str | None, Sequence[Buffer]], shapes: Shapes) -> Body:
    # Otherwise isl may generate one iteration in several parts, which would each get their own locals.
    isl.DEFAULT_CONTEXT.set_ast_build_group_coscheduled(1)
    build = isl.AstBuild.from_context(_context(shapes))
    body: Body = ()
    for tree in map_blocks(nest, lambda b: cut_into_pieces(b) if b.target else [b]):
        generator = _Generator(tree, allocations)
        body += generator.read(build.node_from_schedule(generator.schedule(tree)))
    return body


def _context(shapes: Shapes) -> isl.Set:
    bounds = [Index.of(name) for name in sorted(shapes.sizes)]
    bounds += [condition.value for condition in shapes.conditions if condition.relation == ">="]
    return polyhedra.where(bounds, ()).params()


class _Generator:
    def __init__(self, root: Tree, allocations: Mapping[str | None, Sequence[Buffer]]) -> None:
        self.allocations = allocations
        self.labels = {block: f"S{k}" for k, block in enumerate(blocks_in([root]))}
        self.blocks = {label: block for block, label in self.labels.items()}
        self.loops = {
            tree.name: (len(outer), tree) for outer, tree in paths([root]) if isinstance(tree, Loop)
        }
        # isl names the iterator at depth d `c<d>`; the marks on the way down say which loop that is.
        self.iterators: dict[str, Loop] = {}

    def schedule(self, tree: Tree) -> isl.Schedule:
        if isinstance(tree, Block):
            return isl.Schedule.from_domain(isl.UnionSet.from_set(self._domain(tree)))
        inner = reduce(isl.Schedule.sequence, map(self.schedule, tree.body))
        if tree.name in self.allocations:
            inner = inner.get_root().child(0).insert_mark(isl.Id(_LOCALS + tree.name)).get_schedule()
        depth = self.loops[tree.name][0]
        position = reduce(isl.UnionPwAff.union_add, (self._axis(block, depth) for block in tree.blocks))
        band = (
            inner.get_root().child(0).insert_partial_schedule(isl.MultiUnionPwAff.from_union_pw_aff(position))
        )
        # Iterations that run together must run the same blocks. Elsewhere an `if` is cheaper than a copy.
        style = isl.ast_loop_type.separate if tree.marks.in_step else isl.ast_loop_type.atomic
        return band.band_member_set_ast_loop_type(0, style).insert_mark(isl.Id(tree.name)).get_schedule()

    def _domain(self, block: Block) -> isl.Set:
        return block.domain.set_tuple_name(self.labels[block])

    def _axis(self, block: Block, depth: int) -> isl.UnionPwAff:
        space = isl.LocalSpace.from_space(self._domain(block).get_space())
        return isl.UnionPwAff.from_pw_aff(isl.PwAff.var_on_domain(space, polyhedra.SET, depth))

    def read(self, node: isl.AstNode) -> Body:
        match node.get_type():
            case _NODE.block:
                parts = node.block_get_children()
                return tuple(syntax for k in range(len(parts)) for syntax in self.read(parts.get_at(k)))
            case _NODE.mark:
                name = node.mark_get_id().get_name()
                if name.startswith(_LOCALS):
                    buffers = tuple(self.allocations[name.removeprefix(_LOCALS)])
                    return (Allocate(buffers, self.read(node.mark_get_node())),)
                depth, loop = self.loops[name]
                self.iterators[f"c{depth}"] = loop
                body = self.read(node.mark_get_node())
                return (Leavable(name, body),) if name in loop.exits else body
            case _NODE.for_:
                loop = self.iterators[node.for_get_iterator().get_id().get_name()]
                test = node.for_get_cond()
                stop = self._index(test.get_op_arg(1)) + int(test.get_op_type() == _OPERATOR.le)
                start, step = self._index(node.for_get_init()), self._index(node.for_get_inc()).offset
                return (For(loop, start, stop, step, self.read(node.for_get_body())),)
            case _NODE.if_:
                condition, body = self._condition(node.if_get_cond()), self.read(node.if_get_then_node())
                return (
                    If(
                        condition, body, self.read(node.if_get_else_node()) if node.if_has_else_node() else ()
                    ),
                )
        callee, *arguments = _arguments(node.user_get_expr())
        block = self.blocks[callee.get_id().get_name()]
        values = zip(block.axes, map(self._index, arguments), strict=True)
        changed = {axis: value for axis, value in values if value.atom != axis}
        return (Run(block, substitute(block.statement, changed) if changed else block.statement),)

    def _index(self, expression: isl.AstExpr) -> Index:
        match expression.get_type():
            case _EXPRESSION.int:
                return Index.of(expression.get_val().to_python())
            case _EXPRESSION.id:
                name = expression.get_id().get_name()
                return (
                    Index.of(self.iterators[name].name)
                    if name in self.iterators
                    else polyhedra.parameter_value(name)
                )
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


def _arguments(expression: isl.AstExpr) -> list[isl.AstExpr]:
    return [expression.get_op_arg(k) for k in range(expression.get_op_n_arg())]
