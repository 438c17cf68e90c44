"""Comprehensions and generators as ordinary functions with loops, which are then rewritten as any other.

[f(x) for x in xs if x > 0]   ->   def <comprehension>(<source>):
                                       <made> = collector(list)
                                       for x in <source>:
                                           if x > 0: collect(<made>, None, f(x))
                                       return <made>
"""

from __future__ import annotations

import ast
from copy import deepcopy

from looptc.frontend.python.liveness import own_nodes
from looptc.frontend.python.syntax import (
    assign,
    function,
    load,
    located,
    parameter_list,
    support,
    support_call,
)

SOURCE, CONSUMER = "<source>", "<consumer>"
_MADE, _POSITION, _YIELDED = "<made>", "<position>", "<yielded>"
_KINDS = {ast.ListComp: "list", ast.SetComp: "set", ast.DictComp: "dict"}

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def has_yield(statements: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(statements))


def is_simple_generator(definition: ast.FunctionDef) -> bool:
    """Whether each `yield` is a statement, with no handler or clean-up around it."""
    found = list(own_nodes(definition.body))
    statements = {id(node.value) for node in found if isinstance(node, ast.Expr)}
    return not any(
        (isinstance(node, ast.Yield | ast.YieldFrom) and id(node) not in statements)
        or (isinstance(node, ast.Try | ast.TryStar | ast.With | ast.Match) and has_yield([node]))
        or isinstance(node, ast.Nonlocal | ast.Global)
        or (isinstance(node, ast.Return) and node.value is not None)
        for node in found
    )


class _YieldFrom(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if not isinstance(node.value, ast.YieldFrom):
            return node
        body: list[ast.stmt] = [ast.Expr(ast.Yield(load(_YIELDED)))]
        return located(ast.For(ast.Name(_YIELDED, ast.Store()), node.value.value, body, []), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        return node


def generator_forms(definition: ast.FunctionDef, names: list[str]) -> tuple[ast.FunctionDef, ast.FunctionDef]:
    """The generator as it is, and as a function of its consumer too. Both take the named values in order."""
    plain = function("<plain>", parameter_list(*names), deepcopy(definition.body))
    inlined = function("<inlined>", parameter_list(*names, CONSUMER), definition.body)
    _YieldFrom().generic_visit(inlined)
    return located(plain, definition), located(inlined, definition)


def as_function(node: Comprehension) -> ast.FunctionDef:
    """It takes the first iterable, and for a generator expression its consumer too."""
    first, *later = node.generators
    is_lazy = isinstance(node, ast.GeneratorExp)
    is_aligned = isinstance(node, ast.ListComp) and not (later or first.ifs)
    values = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    position = load(_POSITION) if is_aligned else ast.Constant(None)
    step = ast.Yield(values[0]) if is_lazy else support_call("collect", load(_MADE), position, *values)
    body: ast.stmt = located(ast.Expr(step), values[-1])
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = located(ast.If(test, [body], []), test)
        target, source = clause.target, load(SOURCE) if clause is first else clause.iter
        if is_aligned:
            target = ast.Tuple([ast.Name(_POSITION, ast.Store()), target], ast.Store())
            source = support_call("numbered", source, load(_MADE))
        body = located(ast.For(target, source, [body], []), clause.target)
    name = f"<comprehension at {node.lineno}:{node.col_offset}>"
    if is_lazy:
        return located(function(name, parameter_list(SOURCE, CONSUMER), [body]), node)
    kind = ast.Attribute(support("builtins"), _KINDS[type(node)], ast.Load())
    start = assign(_MADE, support_call("collector", kind, *[load(SOURCE)] * is_aligned))
    return located(function(name, parameter_list(SOURCE), [start, body, ast.Return(load(_MADE))]), node)


def is_comprehension(definition: ast.FunctionDef) -> bool:
    return definition.name.startswith("<comprehension")
