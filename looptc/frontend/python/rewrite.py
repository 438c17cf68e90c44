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
from typing import Any

from looptc.frontend.python.liveness import (
    COMPREHENSIONS,
    Liveness,
    Names,
    assigned,
    declared,
    own_nodes,
    parameters,
)
from looptc.frontend.python.syntax import assign, function, load, located, parameter_list, texts

SUPPORT = "<looptc>"
# A region ends with `return <outputs>(jump, (name, ...), value)`.
OUTPUTS = "<outputs>"
_FRAME, _BODY, _ELSE, _ITEM = "<frame>", "<body>", "<else>", "<item>"
_ADAPTERS = {"reversed", "enumerate", "zip"}
_JUMPS = ast.Return | ast.Break | ast.Continue
# Their parts become lambdas, in which `:=` would assign another name.
_DEFERRING = ast.BoolOp | ast.IfExp | ast.Assert | COMPREHENSIONS


def rewrite(definition: ast.FunctionDef, free_names: Sequence[str]) -> ast.FunctionDef:
    _LoopElse().generic_visit(definition)
    definition.body = _Rewriter(definition, frozenset(), frozenset(free_names)).body()
    return definition


def _unsupported(statement: ast.stmt) -> str | None:
    """What in the statement itself, short of the statements inside it, cannot be rewritten."""
    parts = [x for x in ast.iter_child_nodes(statement) if isinstance(x, ast.expr | ast.withitem)]
    deferred: list[ast.AST] = [x for x in (statement, *own_nodes(parts)) if isinstance(x, _DEFERRING)]
    deferred += [x for x in own_nodes(parts) if isinstance(x, ast.Compare) for x in x.comparators]
    deferred += parts * isinstance(statement, ast.While)
    if any(isinstance(x, ast.NamedExpr) for part in deferred for x in ast.walk(part)):
        return "this `:=`"
    has_finally = isinstance(statement, ast.Try) and statement.finalbody
    if has_finally and any(isinstance(x, _JUMPS) for x in own_nodes([statement])):
        return "a jump through a `finally`"
    return "`except*`" if isinstance(statement, ast.TryStar) else None


def _has_changing_method(definition: ast.stmt) -> bool:
    """Whether a class has one, besides `__init__`, that assigns to an object or calls for an effect."""
    methods = [x for x in ast.iter_child_nodes(definition) if isinstance(x, ast.FunctionDef)]
    return isinstance(definition, ast.ClassDef) and any(
        isinstance(node, ast.Nonlocal | ast.AugAssign)
        or (isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load))
        or (isinstance(node, ast.Attribute) and node.attr.startswith(("pop", "setdefault")))
        or (isinstance(node, ast.Name) and node.id == "next")
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        for method in methods
        if method.name != "__init__"
        for node in ast.walk(method)
    )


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
        after = self.visit(ast.If(load(flag), otherwise, []))
        return [self._set(flag, True, node), node, located(after, node)]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        return self.visit_For(node)

    def visit_Break(self, node: ast.Break) -> list[ast.stmt]:
        return [self._set(self._flag, False, node), node] if self._flag else [node]

    @staticmethod
    def _set(flag: str, value: bool, model: ast.stmt) -> ast.stmt:
        return located(assign(flag, ast.Constant(value)), model)


class _Rewriter(ast.NodeTransformer):
    """Rewrites one function. `outer` has the locals of the rewritten functions around it.

    `foreign` has those of the functions around these, which outlive the trace.
    """

    def __init__(self, definition: ast.FunctionDef, outer: Names, foreign: Names) -> None:
        body = definition.body
        self._function = definition
        self._globals, self._nonlocals = declared(body, ast.Global), declared(body, ast.Nonlocal)
        self._assigned = assigned(body) - self._globals - self._nonlocals
        self._foreign = foreign - self._assigned - parameters(definition)
        self._locals = (outer - self._globals) | self._assigned | parameters(definition)
        self._liveness = Liveness(body)
        compound = [x for x in body if not isinstance(x, ast.Return)]
        self._returns_early = any(isinstance(node, ast.Return) for node in own_nodes(compound))

    def body(self) -> list[ast.stmt]:
        definition = self._function
        unbound: list[ast.expr] = [
            ast.Name(name, ast.Store()) for name in sorted(self._assigned - parameters(definition))
        ]
        every = ast.Tuple([load(name) for name in sorted(self._assigned)], ast.Load())
        body = [*self._declarations(frozenset()), assign(_FRAME, _call("Frame", _lambda(every)))]
        if unbound:
            body.append(ast.Assign(unbound, _support("UNBOUND")))
        if self._returns_early:
            body += self._nested(_BODY, definition.body), ast.Return(_call("run", load(_BODY), on=_FRAME))
        else:
            body += self._statements(definition.body)
        return [located(statement, definition) for statement in body]

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return located(super().visit(node), node)
        checks: list[ast.stmt] = []
        if what := _unsupported(node):
            return located(ast.Expr(_call("refuse_syntax", ast.Constant(what))), node)
        parts = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr | ast.withitem | ast.alias)]
        for name in sorted(assigned(parts) & (self._globals | self._nonlocals)):
            is_foreign = name in self._globals or name in self._foreign
            checks.append(ast.Expr(_call("rebinding", ast.Constant(name), ast.Constant(is_foreign))))
        result = super().visit(node)
        return [located(new, node) for new in (*checks, *(result if isinstance(result, list) else [result]))]

    def _statements(self, body: Iterable[ast.stmt]) -> list[ast.stmt]:
        results = map(self.visit, body)
        return [new for result in results for new in (result if isinstance(result, list) else [result])]

    def _declarations(self, names: Names) -> list[ast.stmt]:
        kinds = (ast.Global, self._globals), (ast.Nonlocal, names | self._nonlocals)
        return [kind(sorted(listed)) for kind, listed in kinds if listed]

    def _nested(self, name: str, body: Sequence[ast.stmt], *arguments: str) -> ast.FunctionDef:
        statements = [*self._declarations(assigned(body) & self._assigned), *self._statements(body)]
        return function(name, parameter_list(*arguments), statements or [ast.Pass()])

    def _flow(self, node: ast.If | ast.For | ast.While) -> ast.expr:
        """The names that the statement assigns, and those of them that are live after it and at its head."""
        names, liveness = assigned([node]) & self._assigned, self._liveness
        groups = names, names & liveness.after[node], names & liveness.head.get(node, frozenset())
        return _call(
            "Flow", *(texts(sorted(x)) for x in groups), *map(ast.Constant, (node.lineno, node.col_offset))
        )

    def _test(self, node: ast.expr) -> ast.expr:
        """Only its truth is needed, so `and` and `or` can combine tests of counters into one."""
        if isinstance(node, ast.BoolOp):
            name = "all_hold" if isinstance(node.op, ast.And) else "any_holds"
            return located(_call(name, *(_lambda(self._test(value)) for value in node.values)), node)
        if isinstance(node, ast.Compare) and len(node.ops) > 1:
            return located(self._chain(node, is_test=True), node)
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
            # An iterator that an item or an attribute holds is checked as one in a local is.
            is_held = isinstance(node, ast.Subscript | ast.Attribute)
            return _call("bound", self.visit(node), ast.Constant("")) if is_held else self.visit(node)
        is_adapter = ast.unparse(node.func).rpartition(".")[2] in _ADAPTERS
        arguments = [*map(self._iterable if is_adapter else self.visit, node.args)]
        callee = _call("counting", self.visit(node.func))
        return located(ast.Call(callee, arguments, [*map(self.visit, node.keywords)]), node)

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        flow, test = self._flow(node), self._test(node.test)
        sides = self._nested(_BODY, node.body), self._nested(_ELSE, node.orelse)
        return [*sides, ast.Expr(_call("branch", flow, test, load(_BODY), load(_ELSE), on=_FRAME))]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        flow, source = self._flow(node), self._iterable(node.iter)
        label = next((x.id for x in ast.walk(node.target) if isinstance(x, ast.Name)), "i")
        has_jumps = any(isinstance(x, ast.Break | ast.Continue) for x in own_nodes(node.body))
        binding = located(ast.Assign([node.target], load(_ITEM)), node.target)
        arguments = flow, source, load(_BODY), ast.Constant(label), ast.Constant(has_jumps)
        body = self._nested(_BODY, [binding, *node.body], _ITEM)
        return [body, ast.Expr(_call("for_each", *arguments, on=_FRAME))]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        flow, test = self._flow(node), _lambda(self._test(node.test))
        return [
            self._nested(_BODY, node.body),
            ast.Expr(_call("repeat", flow, test, load(_BODY), on=_FRAME)),
        ]

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return ast.Expr(_call("break_loop", on=_FRAME))

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return ast.Expr(_call("continue_loop", on=_FRAME))

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        match node.value:
            case ast.Call(ast.Name(name), [jump, ast.Tuple(names), result]) if name == OUTPUTS:
                listed = texts([x.id for x in names if isinstance(x, ast.Name)])
                value: ast.expr = _call("outputs", jump, listed, self.visit(result), on=_FRAME)
            case _:
                value = self.visit(node.value) if node.value else ast.Constant(None)
        return ast.Expr(_call("return_value", value, on=_FRAME)) if self._returns_early else ast.Return(value)

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        if node.exc is None:
            return node
        return ast.Raise(
            _call("failure", _lambda(self.visit(node.exc)), ast.Constant(bool(node.cause))), None
        )

    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        self.generic_visit(node)
        # A jump is an exception while tracing.
        node.handlers.insert(0, located(ast.ExceptHandler(_support("DeadEnd"), None, [ast.Raise()]), node))
        return [ast.Expr(_call("catching")), node]

    def visit_withitem(self, node: ast.withitem) -> ast.withitem:
        self.generic_visit(node)
        node.context_expr = located(_call("manager", node.context_expr), node.context_expr)
        return node

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        node.subject = located(_call("subject", self.visit(node.subject)), node)
        for case in node.cases:
            case.guard, case.body = case.guard and self.visit(case.guard), self._statements(case.body)
        return node

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for target in node.targets:
            if isinstance(target, ast.Name) and target.id in self._assigned:
                statements += ast.Expr(self.visit(load(target.id))), assign(target.id, _support("UNBOUND"))
            else:
                statements.append(ast.Delete([self.visit(target)]))
        return statements

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def visit_ClassDef(self, node: ast.stmt) -> list[ast.stmt]:
        """Its code runs as it is written."""
        catches = any(isinstance(x, ast.Try | ast.With) for x in ast.walk(node))
        checks = ["defining_class"] * _has_changing_method(node) + ["catching"] * catches
        return [*(ast.Expr(_call(check)) for check in checks), node]

    visit_AsyncFunctionDef = visit_ClassDef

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
        present = _call("augmented", self.visit(load(node.target.id)))
        return [assign(node.target.id, present), node]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt | list[ast.stmt]:
        if any(isinstance(x, ast.Yield | ast.YieldFrom) for x in own_nodes(node.body)):
            return self.visit_ClassDef(node)
        node.args, node.decorator_list = self.visit(node.args), [*map(self.visit, node.decorator_list)]
        node.body = _Rewriter(node, self._locals, self._foreign).body()
        return node

    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        node.iter = located(_call("unrolled", node.iter), node.iter)
        return node

    def visit_List(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return _call("born", node) if isinstance(getattr(node, "ctx", ast.Load()), ast.Load) else node

    visit_Dict = visit_Set = visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_List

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
        if not isinstance(node.ctx, ast.Load):
            node.value = _call("assignable", node.value)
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
        with_none = isinstance(right := node.comparators[0], ast.Constant) and right.value is None
        if len(node.ops) > 1 or (
            isinstance(node.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot) and not with_none
        ):
            return self._chain(node, is_test=False)
        return self.generic_visit(node)


def _support(name: str) -> ast.expr:
    return ast.Attribute(load(SUPPORT), name, ast.Load())


def _call(name: str, *arguments: ast.expr, on: str = SUPPORT) -> ast.Call:
    return ast.Call(ast.Attribute(load(on), name, ast.Load()), list(arguments), [])


def _lambda(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(parameter_list(), body)
