"""Builds syntax trees, and compiles a function's tree apart from its class and its module."""

from __future__ import annotations
import __future__

import ast
import warnings
from collections.abc import Sequence
from itertools import pairwise
from types import CodeType
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)

# The free variable through which rewritten code reaches `support.py`.
SUPPORT = "<looptc>"
# The locals that hold the running call's `Frame`, and the form of a recursive function that is a loop.
FRAME, LOOPED = "<frame>", "<looped>"
# In that form, the local that says which part of the body runs next.
NEXT_BLOCK = "<next>"


def located(new: N, model: ast.AST) -> N:
    """Puts the added nodes on the model's first line. Python would report the last line of a longer span."""
    line = getattr(model, "lineno", None)
    pending: list[ast.AST] = [new] if line else []
    while pending:
        node = pending.pop()
        if "lineno" in node._attributes and not hasattr(node, "lineno"):
            column = model.col_offset  # type: ignore[attr-defined]
            vars(node).update(lineno=line, end_lineno=line, col_offset=column, end_col_offset=column)
        elif node is not new and hasattr(node, "lineno"):
            continue
        pending += ast.iter_child_nodes(node)
    return new


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def support(name: str) -> ast.expr:
    return ast.Attribute(load(SUPPORT), name, ast.Load())


def support_call(name: str, *arguments: ast.expr, on: str = SUPPORT) -> ast.Call:
    return ast.Call(ast.Attribute(load(on), name, ast.Load()), list(arguments), [])


def assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def texts(names: Sequence[str]) -> ast.Tuple:
    return ast.Tuple([*map(ast.Constant, names)], ast.Load())


def parameter_list(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def function(name: str, arguments: ast.arguments, body: Sequence[ast.stmt]) -> ast.FunctionDef:
    return ast.FunctionDef(name, arguments, list(body), [])


def standing_alone(definition: ast.FunctionDef | ast.Lambda, code: CodeType) -> ast.FunctionDef:
    """Without the decorators, defaults and annotations, which Python has evaluated, and without its class."""
    if isinstance(definition, ast.Lambda):
        body: list[ast.stmt] = [ast.copy_location(ast.Return(definition.body), definition.body)]
    else:
        body = definition.body
    arguments = definition.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    alone = ast.copy_location(function(code.co_name, arguments, body), definition)
    path = code.co_qualname.split(".")
    classes = [name for name, after in pairwise(path) if "<locals>" not in (name, after)]
    if classes:
        has_class = "__class__" in code.co_freevars and code.co_argcount
        _OutOfClass(classes[-1], code.co_varnames[0] if has_class else None).generic_visit(alone)
    return alone


class _OutOfClass(ast.NodeTransformer):
    """Spells out what the class implied: its private names, and the arguments of `super()`."""

    def __init__(self, owner: str, instance: str | None) -> None:
        self._owner, self._instance = owner.lstrip("_"), instance

    def generic_visit(self, node: ast.AST) -> ast.AST:
        field = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node))
        name = getattr(node, field) if field else ""
        if field and self._owner and name.startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{self._owner}{name}")
        match node:
            case ast.Call(ast.Name("super"), []) if self._instance:
                node.args = [located(load(name), node) for name in ("__class__", self._instance)]
            case ast.ClassDef():
                return node
        return super().generic_visit(node)


def compiled(
    definition: ast.FunctionDef,
    free_names: Sequence[str],
    file: str,
    flags: int = __future__.annotations.compiler_flag,
) -> CodeType:
    """The function's code, as if it stood in another function whose locals are `free_names`."""
    outer = function("<closure>", parameter_list(*free_names), [definition])
    if definition.name not in free_names:
        # The function's own name must still mean the global.
        outer.body.insert(0, ast.Global([definition.name]))
    module = ast.Module([located(outer, definition)], [])
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(module, file, "exec", flags, dont_inherit=True)
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code
