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
from copy import deepcopy
from typing import Any

from looptc.frontend.python.call_stacks import as_loop
from looptc.frontend.python.desugaring import (
    CONSUMER,
    SOURCE,
    Comprehension,
    as_function,
    generator_forms,
    has_yield,
    is_comprehension,
    is_simple_generator,
)
from looptc.frontend.python.flags import flag_clauses, flag_of
from looptc.frontend.python.liveness import (
    COMPREHENSIONS,
    Liveness,
    Names,
    assigned,
    declared,
    own_nodes,
    parameters,
)
from looptc.frontend.python.reports import as_report
from looptc.frontend.python.syntax import (
    FRAME,
    LOOPED,
    assign,
    function,
    load,
    located,
    parameter_list,
    support,
    support_call,
    texts,
)

# A region ends with `return <outputs>(jump, (name, ...), value)`.
OUTPUTS = "<outputs>"
_BODY, _ELSE, _ITEM = "<body>", "<else>", "<item>"
_ADAPTERS = {"reversed", "enumerate", "zip", "map", "filter", "product", "combinations"}
# The first argument of a call by one of these names may be gone through by a compiled loop.
_CONSUMERS = {"list", "set", "dict", "deque", "Counter", "sorted", "sum", "min", "max", "extend", "update"}
_JUMPS = ast.Return | ast.Break | ast.Continue
# Their parts become lambdas, in which `:=` would assign another name.
_DEFERRING = ast.BoolOp | ast.IfExp | ast.Assert | COMPREHENSIONS


def rewrite(definition: ast.FunctionDef, free_names: Sequence[str]) -> ast.FunctionDef:
    flag_clauses(definition)
    return _rewritten(definition, frozenset(), frozenset(free_names))


def _rewritten(definition: ast.FunctionDef, outer: Names, foreign: Names) -> ast.FunctionDef:
    names = sorted(parameters(definition))
    if CONSUMER in names or not has_yield(definition.body):
        if (looped := as_loop(definition, names)) is None:
            definition.body = _Rewriter(definition, outer, foreign).body()
            return definition
        forms = located(function("<unrolled>", parameter_list(*names), definition.body), definition), looped
        call = support_call("recursive", *map(load, (forms[0].name, LOOPED, *names)))
        definition.body = [
            *(_rewritten(x, outer, foreign) for x in forms),
            located(ast.Return(call), definition),
        ]
        return definition
    plain, inlined = generator_forms(definition, names)
    made = support_call("generator", *map(load, (plain.name, inlined.name, *names)))
    definition.body = [plain, _rewritten(inlined, outer, foreign), located(ast.Return(made), definition)]
    return definition


def _unsupported(statement: ast.stmt) -> str | None:
    """What in the statement itself, short of the statements inside it, cannot be rewritten."""
    parts = [x for x in ast.iter_child_nodes(statement) if isinstance(x, ast.expr | ast.withitem)]
    deferred: list[ast.AST] = [x for x in (statement, *own_nodes(parts)) if isinstance(x, _DEFERRING)]
    deferred += [x for x in own_nodes(parts) if isinstance(x, ast.Compare) for x in x.comparators]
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
        # The comprehensions of the present statement, as functions to define before it. None in a lambda.
        self._hoisted: list[ast.stmt] | None = None
        compound = [x for x in body if not isinstance(x, ast.Return)]
        self._returns_early = any(isinstance(node, ast.Return) for node in own_nodes(compound))

    def body(self) -> list[ast.stmt]:
        definition = self._function
        unbound: list[ast.expr] = [
            ast.Name(name, ast.Store()) for name in sorted(self._assigned - parameters(definition))
        ]
        consumer = [load(name) for name in parameters(definition) if name == CONSUMER]
        every = ast.Tuple([load(name) for name in sorted(self._assigned)], ast.Load())
        body = [
            *self._declarations(frozenset()),
            assign(FRAME, support_call("Frame", _lambda(every), *consumer)),
        ]
        if unbound:
            body.append(ast.Assign(unbound, support("UNBOUND")))
        if self._returns_early:
            body += (
                self._nested(_BODY, definition.body),
                ast.Return(support_call("run", load(_BODY), on=FRAME)),
            )
        else:
            body += self._statements(definition.body)
        return [located(statement, definition) for statement in body]

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return located(super().visit(node), node)
        checks: list[ast.stmt] = []
        if what := _unsupported(node):
            return located(ast.Expr(support_call("refuse_syntax", ast.Constant(what))), node)
        parts = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr | ast.withitem | ast.alias)]
        for name in sorted(assigned(parts) & (self._globals | self._nonlocals)):
            is_foreign = name in self._globals or name in self._foreign
            checks.append(ast.Expr(support_call("rebinding", ast.Constant(name), ast.Constant(is_foreign))))
        outer, self._hoisted = self._hoisted, checks
        result = super().visit(node)
        self._hoisted = outer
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

    def _flow(self, node: ast.stmt) -> ast.expr:
        """The names that the statement assigns, and those of them that are live after it and at its head."""
        names, liveness = assigned([node]) & self._assigned, self._liveness
        groups = names, names & liveness.after[node], names & liveness.head.get(node, frozenset())
        traits = bool(names & liveness.captured), is_comprehension(self._function), has_yield([node])
        constants = map(ast.Constant, (node.lineno, node.col_offset, *traits))
        return support_call("Flow", *(texts(sorted(x)) for x in groups), *constants)

    def _test(self, node: ast.expr) -> ast.expr:
        """Only its truth is needed, so `and` and `or` can combine tests of counters into one."""
        if isinstance(node, ast.BoolOp):
            name = "all_hold" if isinstance(node.op, ast.And) else "any_holds"
            return located(support_call(name, *(_lambda(self._test(value)) for value in node.values)), node)
        if isinstance(node, ast.Compare) and len(node.ops) > 1:
            return located(self._chain(node, is_test=True), node)
        return self._or_none(node)

    def _or_none(self, node: ast.expr) -> ast.expr:
        """For a place that takes a value which is None on some paths."""
        match node:
            case ast.Name(name) if name in self._locals:
                return located(support_call("bound_or_none", node, ast.Constant(name)), node)
            case ast.IfExp(test, body, otherwise):
                sides = [_lambda(self._or_none(side)) for side in (body, otherwise)]
                label = ast.Constant(f"the value at line {node.lineno}")
                return located(support_call("choose_or_none", self._test(test), *sides, label), node)
        result: ast.expr = self.visit(node)
        if isinstance(node, ast.Call) and isinstance(result, ast.Call):
            result.func = located(support_call("taking_none", result.func), result)
        return result

    def _chain(self, node: ast.Compare, is_test: bool) -> ast.expr:
        links: list[ast.expr] = [
            ast.Tuple([ast.Constant(type(operator).__name__), _lambda(self.visit(right))], ast.Load())
            for operator, right in zip(node.ops, node.comparators, strict=True)
        ]
        return support_call("compare", ast.Constant(is_test), self.visit(node.left), *links)

    def _iterable(self, node: ast.expr) -> ast.expr:
        """`counting` goes by what is called, so `range` may have any name, such as `prange`."""
        if not isinstance(node, ast.Call):
            # An iterator that an item or an attribute holds is checked as one in a local is.
            is_held = isinstance(node, ast.Subscript | ast.Attribute)
            return support_call("bound", self.visit(node), ast.Constant("")) if is_held else self.visit(node)
        is_adapter = ast.unparse(node.func).rpartition(".")[2] in _ADAPTERS
        arguments = [*map(self._iterable if is_adapter else self.visit, node.args)]
        callee = support_call("counting", self.visit(node.func))
        return located(ast.Call(callee, arguments, [*map(self.visit, node.keywords)]), node)

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        flow, test = self._flow(node), self._test(node.test)
        sides = self._nested(_BODY, node.body), self._nested(_ELSE, node.orelse)
        return [*sides, ast.Expr(support_call("branch", flow, test, load(_BODY), load(_ELSE), on=FRAME))]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        flow, source = self._flow(node), self._iterable(node.iter)
        label = next((x.id for x in ast.walk(node.target) if isinstance(x, ast.Name)), "i")
        has_jumps = any(isinstance(x, ast.Break | ast.Continue) for x in own_nodes(node.body))
        binding = located(ast.Assign([node.target], load(_ITEM)), node.target)
        arguments = flow, source, load(_BODY), ast.Constant(label), ast.Constant(has_jumps)
        body = self._nested(_BODY, [binding, *node.body], _ITEM)
        return [body, ast.Expr(support_call("for_each", *arguments, on=FRAME))]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        flow, test = self._flow(node), _lambda(self._test(node.test))
        return [
            self._nested(_BODY, node.body),
            ast.Expr(support_call("repeat", flow, test, load(_BODY), on=FRAME)),
        ]

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if report := as_report(node.value):
            template, parts, early = report
            values = (
                support_call("snapshot", x) if k in early else x for k, x in enumerate(map(self.visit, parts))
            )
            node.value = support_call("report", template, *values)
        else:
            node.value = self._or_none(node.value)
        return node

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return ast.Expr(support_call("break_loop", on=FRAME))

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return ast.Expr(support_call("continue_loop", on=FRAME))

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        match node.value:
            case ast.Call(ast.Name(name), [jump, ast.Tuple(names), result]) if name == OUTPUTS:
                listed = texts([x.id for x in names if isinstance(x, ast.Name)])
                value: ast.expr = support_call("outputs", jump, listed, self.visit(result), on=FRAME)
            case ast.Tuple(items) if not (self._returns_early or any(type(x) is ast.Starred for x in items)):
                value = support_call("results", *map(self._or_none, items), on=FRAME)
            case _:
                value = self._or_none(node.value) if node.value else ast.Constant(None)
                if not self._returns_early:
                    value = support_call("result", value, on=FRAME)
        return (
            ast.Expr(support_call("return_value", value, on=FRAME))
            if self._returns_early
            else ast.Return(value)
        )

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        if node.exc is None:
            return node
        return ast.Raise(
            support_call("failure", _lambda(self.visit(node.exc)), ast.Constant(bool(node.cause))), None
        )

    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        before: ast.stmt = ast.Expr(support_call("catching"))
        if flag := flag_of(node):
            flow, before, node.body = self._flow(node), self._nested(_BODY, node.body), []
            errors = [
                self.visit(deepcopy(x.type)) if x.type else load("BaseException") for x in node.handlers
            ]
        self.generic_visit(node)
        if flag:
            arguments = flow, load(_BODY), ast.Constant(flag), _lambda(ast.Tuple(errors, ast.Load()))
            node.body = [ast.Expr(support_call("attempt", *arguments, on=FRAME))]
        # A jump is an exception while tracing.
        node.handlers.insert(0, located(ast.ExceptHandler(support("DeadEnd"), None, [ast.Raise()]), node))
        return [before, node]

    def visit_withitem(self, node: ast.withitem) -> ast.withitem:
        self.generic_visit(node)
        node.context_expr = located(support_call("manager", node.context_expr), node.context_expr)
        return node

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        node.subject = located(support_call("subject", self.visit(node.subject)), node)
        for case in node.cases:
            case.guard, case.body = case.guard and self.visit(case.guard), self._statements(case.body)
        return node

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for target in node.targets:
            if isinstance(target, ast.Name) and target.id in self._assigned:
                statements += ast.Expr(self.visit(load(target.id))), assign(target.id, support("UNBOUND"))
            else:
                statements.append(ast.Delete([self.visit(target)]))
        return statements

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def visit_ClassDef(self, node: ast.stmt) -> list[ast.stmt]:
        """Its code runs as it is written."""
        catches = any(isinstance(x, ast.Try | ast.With) for x in ast.walk(node))
        checks = (
            ["defining_class"] * _has_changing_method(node)
            + ["catching"] * catches
            + ["note_plain_closure", "note_plain_code"]
        )
        return [*(ast.Expr(support_call(check)) for check in checks), node]

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = [_lambda(self.visit(node.msg))] if node.msg else []
        return ast.Expr(support_call("assert_that", self._test(node.test), *message))

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        def are_locals(targets: Sequence[ast.expr]) -> bool:
            return all(isinstance(x, ast.Name) and x.id in self._locals for x in targets)

        match node.targets, node.value:
            case targets, value if are_locals(targets):
                node.value = self._or_none(value)
            case [ast.Tuple(targets)], ast.Tuple(items) if are_locals(targets):
                items[:] = map(self._or_none, items)
            case _:
                self.generic_visit(node)
        if isinstance(node.targets[0], ast.Name):
            node.value = support_call("named", node.value, ast.Constant(node.targets[0].id))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return self.visit_Assign(ast.Assign([node.target], node.value)) if node.value else ast.Pass()

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return [node]
        present = support_call("augmented", self.visit(load(node.target.id)))
        return [assign(node.target.id, present), node]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt | list[ast.stmt]:
        checks = self.visit_ClassDef(node)[:-1] if has_yield(node.body) else []
        if has_yield(node.body) and not is_simple_generator(node):
            return [*checks, node]
        node.args, node.decorator_list = self.visit(node.args), [*map(self.visit, node.decorator_list)]
        return [*checks, _rewritten(node, self._locals, self._foreign)]

    def visit_Lambda(self, node: ast.expr) -> ast.AST:
        outer, self._hoisted = self._hoisted, None
        self.generic_visit(node)
        self._hoisted = outer
        return node

    def visit_Yield(self, node: ast.Yield) -> ast.expr:
        return support_call("emit", self.visit(node.value or ast.Constant(None)), on=FRAME)

    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        node.iter = located(support_call("unrolled", node.iter), node.iter)
        return node

    def visit_List(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return support_call("born", node) if isinstance(getattr(node, "ctx", ast.Load()), ast.Load) else node

    def visit_Set(self, node: ast.Set | ast.Dict) -> ast.expr:
        is_set = isinstance(node, ast.Set)
        parts = (
            node.elts
            if isinstance(node, ast.Set)
            else [x for pair in zip(node.keys, node.values, strict=True) for x in pair]
        )
        if not all(x and not isinstance(x, ast.Starred) for x in parts):
            return self.visit_List(node)
        kind = ast.Attribute(support("builtins"), "set" if is_set else "dict", ast.Load())
        return support_call("display", kind, *map(self.visit, filter(None, parts)))

    visit_Dict = visit_Set

    def visit_ListComp(self, node: Comprehension) -> ast.expr:
        if self._hoisted is None:
            return support_call("born", self.visit_Lambda(node))  # type: ignore[arg-type]
        plain = deepcopy(node) if isinstance(node, ast.GeneratorExp) else None
        source, loops = self._iterable(node.generators[0].iter), as_function(node)
        self._hoisted.append(_rewritten(loops, self._locals, self._foreign))
        if plain is None:
            return ast.Call(load(loops.name), [source], [])
        plain.generators[0].iter = located(load(SOURCE), node)
        lazy = ast.Lambda(parameter_list(SOURCE), self.visit_Lambda(plain))  # type: ignore[arg-type]
        return support_call("generator", lazy, load(loops.name), source)

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        has_display = [isinstance(x, ast.List) for x in (node.left, node.right)]
        is_joined = isinstance(node.op, ast.Add) and any(map(_is_list, (node.left, node.right)))
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult) and any(has_display):
            return support_call("repeated", node.left, node.right)
        return support_call("born", node) if is_joined else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and node.id in self._locals:
            return support_call("bound", node, ast.Constant(node.id))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = support_call("indexable" if isinstance(node.ctx, ast.Load) else "writable", node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = support_call("assignable", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        if name in _CONSUMERS and node.args and isinstance(first := node.args[0], ast.Call):
            rest = ast.Call(node.func, node.args[1:], node.keywords)
            self.generic_visit(rest)
            return ast.Call(
                support_call("consuming", rest.func), [self._iterable(first), *rest.args], rest.keywords
            )
        self.generic_visit(node)
        node.func = support_call("callee", node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        name, visit = (
            ("and_values", self.visit) if isinstance(node.op, ast.And) else ("or_values", self._or_none)
        )
        return support_call(name, *map(_lambda, (*map(visit, node.values[:-1]), self.visit(node.values[-1]))))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return support_call("negated", self._test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        sides = [_lambda(self.visit(side)) for side in (node.body, node.orelse)]
        return support_call("choose", self._test(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        with_none = isinstance(right := node.comparators[0], ast.Constant) and right.value is None
        if len(node.ops) > 1 or (
            isinstance(node.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot) and not with_none
        ):
            return self._chain(node, is_test=False)
        if isinstance(node.ops[0], ast.Is | ast.IsNot):
            test = support_call("is_none", self._or_none(node.left))
            return test if isinstance(node.ops[0], ast.Is) else support_call("negated", test)
        self.generic_visit(node)
        name = ast.Constant(type(node.ops[0]).__name__)
        return node if with_none else support_call("ordered", name, node.left, node.comparators[0])


def _lambda(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(parameter_list(), body)


def _is_list(node: ast.expr) -> bool:
    """Whether it plainly makes one."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return isinstance(node.left, ast.List)
    return isinstance(node, ast.List | ast.ListComp)
