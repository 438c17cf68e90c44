"""Rewrites a function's syntax tree into calls of `support`. Every node keeps the user's line.

    for i in range(n):            def <body>(<item>):
        if x[i] > 0:                  nonlocal i, s
            s += x[i]                 i = <item>
                                      def <body>(): ...
                                      <frame>.branch(x[i] > 0, <body>, <else>, ...)
                                  <frame>.for_each(range(n), <body>, ...)

The added names are not identifiers, so they cannot meet the user's.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from looptc.errors import Location, TraceError, explain
from looptc.frontend.python.liveness import Liveness, Names, assigned, own_nodes, parameters

SUPPORT = "<looptc>"
_FRAME, _BODY, _ELSE, _ITEM = "<frame>", "<body>", "<else>", "<item>"
_ADAPTERS = {"reversed", "enumerate", "zip"}

_STATE_ADVICE = "Return the value, or write it to an array that is an argument."
_REFUSED: dict[type[ast.AST], tuple[str, str]] = {
    ast.Try: ("`try`", "Test for the condition with `if`."),
    ast.TryStar: ("`try`", "Test for the condition with `if`."),
    ast.With: ("`with`", "Put it around the call."),
    ast.Match: ("`match`", "Write `if` and `elif`."),
    ast.Global: ("`global`", _STATE_ADVICE),
    ast.Nonlocal: ("`nonlocal`", _STATE_ADVICE),
    ast.Delete: ("`del`", "Leave it out."),
    ast.ClassDef: ("a class definition", "Move it out of the function."),
    ast.AsyncFunctionDef: ("`async def`", "Write a plain function."),
    ast.Yield: ("`yield`", "Fill an array instead."),
    ast.YieldFrom: ("`yield`", "Fill an array instead."),
    ast.NamedExpr: ("`:=`", "Assign in a statement of its own."),
}

N = TypeVar("N", bound=ast.AST)


def rewrite(definition: ast.FunctionDef | ast.Lambda, file: str) -> ast.FunctionDef:
    """The function without its decorators, defaults and annotations, which Python has already evaluated."""
    _refuse_unsupported(definition, file)
    _LoopElse().generic_visit(definition)
    if isinstance(definition, ast.Lambda):
        result = ast.copy_location(ast.Return(definition.body), definition.body)
        definition = ast.copy_location(_function("<lambda>", definition.args, [result]), definition)
    arguments = definition.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    body = _Rewriter(definition, frozenset()).body()
    return ast.copy_location(_function(definition.name, arguments, body), definition)


def _refuse_unsupported(definition: ast.AST, file: str) -> None:
    refusals = []
    for node in ast.walk(definition):
        if isinstance(node, ast.Raise) and node.exc is None:
            refusals.append((node.lineno, "a bare `raise`", "Name the error."))
        elif isinstance(node, ast.stmt | ast.expr) and type(node) in _REFUSED:
            refusals.append((node.lineno, *_REFUSED[type(node)]))
    if refusals:
        line, syntax, advice = min(refusals)
        raise TraceError(explain(f"{syntax} cannot be compiled in `lt.kernel`", advice, Location(file, line)))


class _LoopElse(ast.NodeTransformer):
    """Turns a loop's `else` into an `if` on a flag that each `break` clears."""

    def __init__(self) -> None:
        self._flag: str | None = None

    def visit_For(self, node: ast.For | ast.While) -> list[ast.stmt]:
        otherwise, node.orelse = node.orelse, []
        outer, flag = self._flag, f"<no break at {node.lineno}>"
        self._flag = flag if otherwise else None
        self.generic_visit(node)
        self._flag = outer
        if not otherwise:
            return [node]
        after = self.visit(ast.If(_name(flag), otherwise, []))
        return [self._set(flag, True, node), node, _located(after, node)]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        return self.visit_For(node)

    def visit_Break(self, node: ast.Break) -> list[ast.stmt]:
        return [self._set(self._flag, False, node), node] if self._flag else [node]

    @staticmethod
    def _set(flag: str, value: bool, model: ast.stmt) -> ast.stmt:
        return _located(ast.Assign([ast.Name(flag, ast.Store())], ast.Constant(value)), model)


class _Rewriter(ast.NodeTransformer):
    """Rewrites one function. `outer` has the locals of the rewritten functions around it."""

    def __init__(self, function: ast.FunctionDef, outer: Names) -> None:
        self._function = function
        self._assigned = assigned(function.body)
        self._locals = outer | self._assigned
        self._liveness = Liveness(function.body)
        branching = [x for x in function.body if isinstance(x, ast.If | ast.For | ast.While)]
        self._returns_early = any(isinstance(node, ast.Return) for node in own_nodes(branching))

    def body(self) -> list[ast.stmt]:
        function = self._function
        unbound: list[ast.expr] = [
            ast.Name(name, ast.Store()) for name in sorted(self._assigned - parameters(function))
        ]
        every = ast.Tuple([_name(name) for name in sorted(self._assigned)], ast.Load())
        body: list[ast.stmt] = [ast.Assign([ast.Name(_FRAME, ast.Store())], _call("Frame", _lambda(every)))]
        if unbound:
            body.append(ast.Assign(unbound, ast.Attribute(_name(SUPPORT), "UNBOUND", ast.Load())))
        if self._returns_early:
            body += self._nested(_BODY, function.body), ast.Return(_call("run", _name(_BODY), on=_FRAME))
        else:
            body += self._statements(function.body)
        return [_located(statement, function) for statement in body]

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        for new in result if isinstance(result, list) else [result]:
            _located(new, node)
        return result

    def _statements(self, body: Iterable[ast.stmt]) -> list[ast.stmt]:
        results = map(self.visit, body)
        return [new for result in results for new in (result if isinstance(result, list) else [result])]

    def _nested(self, name: str, body: Sequence[ast.stmt], *arguments: str) -> ast.FunctionDef:
        names = sorted(assigned(body))
        statements = [*([ast.Nonlocal(names)] if names else ()), *self._statements(body)]
        return _function(name, _arguments(*arguments), statements or [ast.Pass()])

    def _flow(self, node: ast.If | ast.For | ast.While) -> ast.expr:
        """The names that the statement assigns, and those of them that are live after it and at its head."""
        names, liveness = assigned([node]), self._liveness
        groups = names, names & liveness.after[node], names & liveness.head.get(node, frozenset())
        return _call("Flow", *(ast.Tuple([*map(ast.Constant, sorted(x))], ast.Load()) for x in groups))

    def _test(self, node: ast.expr) -> ast.expr:
        """Only its truth is needed, so `and` and `or` can combine tests of counters into one."""
        if isinstance(node, ast.BoolOp):
            name = "all_hold" if isinstance(node.op, ast.And) else "any_holds"
            return _located(_call(name, *(_lambda(self._test(value)) for value in node.values)), node)
        if isinstance(node, ast.Compare) and len(node.ops) > 1:
            return _located(self._chain(node, is_test=True), node)
        result: ast.expr = self.visit(node)
        return result

    def _chain(self, node: ast.Compare, is_test: bool) -> ast.expr:
        links: list[ast.expr] = [
            ast.Tuple([ast.Constant(type(operator).__name__), _lambda(self.visit(right))], ast.Load())
            for operator, right in zip(node.ops, node.comparators, strict=True)
        ]
        return _call("compare", ast.Constant(is_test), self.visit(node.left), *links)

    def _iterable(self, node: ast.expr) -> ast.expr:
        """`counting` goes by what is called, so `range` may have any name, such as `prange`."""
        if not isinstance(node, ast.Call):
            result: ast.expr = self.visit(node)
            return result
        is_adapter = ast.unparse(node.func).rpartition(".")[2] in _ADAPTERS
        arguments = [*map(self._iterable if is_adapter else self.visit, node.args)]
        function = _call("counting", self.visit(node.func))
        return _located(ast.Call(function, arguments, [*map(self.visit, node.keywords)]), node)

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        flow, test = self._flow(node), self._test(node.test)
        sides = self._nested(_BODY, node.body), self._nested(_ELSE, node.orelse)
        return [*sides, ast.Expr(_call("branch", flow, test, _name(_BODY), _name(_ELSE), on=_FRAME))]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        flow, source = self._flow(node), self._iterable(node.iter)
        label = next((x.id for x in ast.walk(node.target) if isinstance(x, ast.Name)), "i")
        has_jumps = any(isinstance(x, ast.Break | ast.Continue) for x in own_nodes(node.body))
        binding = _located(ast.Assign([node.target], _name(_ITEM)), node.target)
        arguments = flow, source, _name(_BODY), ast.Constant(label), ast.Constant(has_jumps)
        body = self._nested(_BODY, [binding, *node.body], _ITEM)
        return [body, ast.Expr(_call("for_each", *arguments, on=_FRAME))]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        flow, test = self._flow(node), _lambda(self._test(node.test))
        return [
            self._nested(_BODY, node.body),
            ast.Expr(_call("repeat", flow, test, _name(_BODY), on=_FRAME)),
        ]

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return ast.Expr(_call("break_loop", on=_FRAME))

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return ast.Expr(_call("continue_loop", on=_FRAME))

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        value = self.visit(node.value) if node.value else ast.Constant(None)
        return ast.Expr(_call("return_value", value, on=_FRAME)) if self._returns_early else ast.Return(value)

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        assert node.exc is not None
        return ast.Raise(_call("failure", self.visit(node.exc)), None)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = [_lambda(self.visit(node.msg))] if node.msg else []
        return ast.Expr(_call("assert_that", self._test(node.test), *message))

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Name):
            node.value = _call("named", node.value, ast.Constant(node.targets[0].id))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return self.visit_Assign(ast.Assign([node.target], node.value)) if node.value else ast.Pass()

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return [node]
        present = _call("writable", self.visit(_name(node.target.id)), ast.Constant(True))
        return [ast.Assign([ast.Name(node.target.id, ast.Store())], present), node]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        node.args, node.decorator_list = self.visit(node.args), [*map(self.visit, node.decorator_list)]
        node.body = _Rewriter(node, self._locals).body()
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and node.id in self._locals:
            return _call("bound", node, ast.Constant(node.id))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = _call("indexable" if isinstance(node.ctx, ast.Load) else "writable", node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _call("writable", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _call("callee", node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        name = "and_values" if isinstance(node.op, ast.And) else "or_values"
        return _call(name, *(_lambda(self.visit(value)) for value in node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _call("negated", self._test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        sides = [_lambda(self.visit(side)) for side in (node.body, node.orelse)]
        return _call("choose", self._test(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 or isinstance(node.ops[0], ast.In | ast.NotIn):
            return self._chain(node, is_test=False)
        return self.generic_visit(node)


def _located(new: N, model: ast.AST) -> N:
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


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(name: str, *arguments: ast.expr, on: str = SUPPORT) -> ast.Call:
    return ast.Call(ast.Attribute(_name(on), name, ast.Load()), list(arguments), [])


def _arguments(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _lambda(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(_arguments(), body)


def _function(name: str, arguments: ast.arguments, body: Sequence[ast.stmt]) -> ast.FunctionDef:
    return ast.FunctionDef(name, arguments, list(body), [])


def enclosed(definition: ast.FunctionDef, free_names: Sequence[str]) -> ast.Module:
    """A module that defines the function inside another, whose parameters are then its free variables."""
    outer = _function("<closure>", _arguments(*free_names), [definition])
    if definition.name not in free_names:
        # The function's own name must still mean the global.
        outer.body.insert(0, ast.Global([definition.name]))
    return ast.Module([_located(outer, definition)], [])
