"""Splits a function that cannot be compiled whole. Each statement stays, behind regions that may replace it.

    y = np.exp(-x * x) * w       ->   outputs = sites[0]({"x": x, "w": w})
    log.append(y.sum())               if outputs is not None: y = outputs["y"]
                                      else: y = np.exp(-x * x) * w
                                      log.append(y.sum())

A region is a function of the names that its statements read, and gives those that are read later.
"""

from __future__ import annotations
import __future__

import ast
import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from looptc.frontend.python.capture import SHADOWED
from looptc.frontend.python.frames import JUMP
from looptc.frontend.python.liveness import (
    COMPREHENSIONS,
    DEFINITIONS,
    Liveness,
    assigned,
    declared,
    own_nodes,
    read,
)
from looptc.frontend.python.rewrite import OUTPUTS
from looptc.frontend.python.source import find_definition, made_definitions
from looptc.frontend.python.syntax import compiled, function, load, located, parameter_list

# The free variables that the split function gains.
SITES, LIVE, CALLEES, BUILTINS, OWNER, ITSELF = ADDED_NAMES = tuple(
    f"_looptc_{name}" for name in ("sites", "live", "callees", "builtins", "owner", "itself")
)
# In what a site gives: how many statements the region has done, and what the function returns.
COUNT, RESULT = "<count>", "<result>"
# How a region is left. Each `return` has a number of its own, from the last of these on.
ENDS, BREAKS, CONTINUES, RETURNS = range(4)

_SKIP, _VALUES, _OUT = "_looptc_skip", "_looptc_values", "_looptc_out"
_LOOKS_AT_FRAMES = {"locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe", "breakpoint"}
# As in `frame.query("a > @cut")`, `numexpr.evaluate` and a model's formula, which read the caller's locals.
_READS_LOCALS = {"query", "evaluate", "dmatrix", "dmatrices", "from_formula", "ols", "glm"}
_PYTHONS_OWN = DEFINITIONS | ast.Delete | ast.Global | ast.Nonlocal | ast.Import | ast.ImportFrom
_SUSPENDS = ast.Yield | ast.YieldFrom | ast.Await | ast.AsyncFor | ast.AsyncWith
_OPERATIONS = ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call
_LAZY = ast.BoolOp | ast.IfExp | ast.Lambda | ast.NamedExpr | COMPREHENSIONS | _SUSPENDS
LOOPS = ast.For | ast.While

Code: TypeAlias = ast.stmt | ast.expr


@dataclass(frozen=True, eq=False)
class Start:
    """Where a region may start. `run` has one expression, or the statements that it could hold."""

    run: Sequence[Code]
    is_in_loop: bool
    is_in_try: bool


@dataclass(frozen=True)
class Region:
    """`outputs` has the names that are given back, for each way of leaving."""

    function: FunctionType
    inputs: tuple[str, ...]
    outputs: dict[int, tuple[str, ...]] = field(default_factory=dict)


class FunctionOutline:
    """A function's tree, with the places where regions may start and the calls that may be of helpers."""

    def __init__(self, definition: ast.FunctionDef, code: CodeType, namespace: dict[str, Any]) -> None:
        self.definition, self.code, self._namespace = definition, code, namespace
        self.starts: list[Start] = []
        self.calls: list[tuple[ast.Call, bool]] = []
        self.calls_itself = False
        self._liveness = Liveness(definition.body)
        self._locals = frozenset((*code.co_varnames, *code.co_cellvars, *code.co_freevars))
        self._outer = declared(definition.body, ast.Global) | declared(definition.body, ast.Nonlocal)
        self._survey(definition.body, is_in_loop=False, is_in_try=False)
        self.numbers = {id(start.run[0]): number for number, start in enumerate(self.starts)}

    @staticmethod
    def of(plain: FunctionType) -> FunctionOutline | None:
        """None without source, or if the function would see the added locals."""
        code = plain.__code__
        definition = find_definition(code, plain.__globals__)
        if definition is None or not _LOOKS_AT_FRAMES.isdisjoint(code.co_names):
            return None
        return FunctionOutline(definition, code, plain.__globals__)

    def _survey(self, block: list[ast.stmt], is_in_loop: bool, is_in_try: bool) -> None:
        stop = 0
        for first, statement in enumerate(block):
            stop = max(stop, first)
            while stop < len(block) and self._may_compile(block[stop]):
                stop += 1
            if stop > first:
                self.starts.append(Start(block[first:stop], is_in_loop, is_in_try))
            if isinstance(statement, DEFINITIONS):
                continue
            repeats = is_in_loop or isinstance(statement, LOOPS)
            for expression in expressions_of(statement):
                self._survey_expression(expression, repeats, is_in_try, may_start=True)
            for inner in blocks_of(statement):
                self._survey(
                    inner, repeats, is_in_try or isinstance(statement, ast.Try | ast.TryStar | ast.With)
                )

    def _may_compile(self, statement: ast.stmt) -> bool:
        is_pythons = any(isinstance(node, _PYTHONS_OWN | _SUSPENDS) for node in own_nodes([statement]))
        return not is_pythons and self._outer.isdisjoint(assigned([statement]))

    def _survey_expression(self, root: ast.AST, is_in_loop: bool, is_in_try: bool, may_start: bool) -> None:
        if isinstance(root, ast.Lambda | ast.JoinedStr):
            return
        if isinstance(root, _OPERATIONS) and may_start:
            parts = list(ast.walk(root))
            # What short-circuits may name a local that is not bound.
            is_lazy = any(isinstance(x, _LAZY) or len(getattr(x, "ops", ())) > 1 for x in parts)
            if not is_lazy and (
                isinstance(root, ast.Call) or sum(isinstance(x, _OPERATIONS) for x in parts) > 1
            ):
                self.starts.append(Start([root], is_in_loop, is_in_try))
        if isinstance(root, ast.Call):
            if isinstance(root.func, ast.Name) and root.func.id == self.definition.name:
                self.calls_itself = True
            self.calls.append((root, is_in_try))
        for part in ast.iter_child_nodes(root):
            self._survey_expression(
                part, is_in_loop, is_in_try, may_start and not isinstance(root, COMPREHENSIONS)
            )

    def inputs(self, run: Sequence[Code]) -> tuple[str, ...]:
        statements = [x for x in run if isinstance(x, ast.stmt)]
        names = Liveness(statements).at_start if statements else read(run[0])
        return tuple(sorted(names & self._locals))

    def outputs(self, run: Sequence[ast.stmt], jump: int) -> tuple[str, ...]:
        liveness, exits = self._liveness, self._liveness.exits[run[0]]
        live = (liveness.after[run[-1]], exits.after, exits.head, frozenset[str]())[min(jump, RETURNS)]
        live = live if _READS_LOCALS.isdisjoint({*self.code.co_names, *self._locals}) else self._locals
        return tuple(sorted(assigned(run) & (live | exits.raised | liveness.captured)))

    def region(self, run: Sequence[Code]) -> Region:
        statements, outputs = [x for x in run if isinstance(x, ast.stmt)], dict[int, tuple[str, ...]]()
        if isinstance(run[0], ast.expr):
            body: list[ast.stmt] = [located(ast.Return(copy.deepcopy(run[0])), run[0])]
        else:
            exits = _Exits(self, statements)
            body, outputs = exits.body(), exits.outputs
        inputs = self.inputs(run)
        definition = located(function(self.code.co_name, parameter_list(*inputs), body), self.definition)
        code = compiled(definition, [], self.code.co_filename)
        # Different trees may give equal code objects, which are the keys of `made_definitions`.
        code = code.replace(co_consts=(*code.co_consts, ast.dump(definition)))
        made_definitions[code] = definition
        made = FunctionType(code, self._namespace)
        setattr(made, SHADOWED, assigned(statements) & self._liveness.captured)
        return Region(made, inputs, outputs)

    def split_code(self, lengths: Sequence[int], callees: Sequence[bool], knows_itself: bool) -> CodeType:
        """`lengths` has the statements that each start's region now holds, and 0 if it is given up."""
        body = _Splitter(self, lengths, callees, knows_itself).block(self.definition.body)
        start = _parsed(f"{_SKIP} = 0", self.definition)
        definition = located(
            function(self.code.co_name, self.definition.args, [*start, *body]), self.definition
        )
        flags = self.code.co_flags & __future__.annotations.compiler_flag
        code = compiled(definition, [*self.code.co_freevars, *ADDED_NAMES], self.code.co_filename, flags)
        return code.replace(co_qualname=self.code.co_qualname)


def blocks_of(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    for part in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield from (block for name in ("body", "orelse", "finalbody") if (block := getattr(part, name, None)))


def expressions_of(statement: ast.stmt) -> Iterator[ast.expr]:
    """Those that the statement itself evaluates."""
    for name in ("value", "test", "iter", "subject"):
        if isinstance(part := getattr(statement, name, None), ast.expr):
            yield part


def _jumps(run: Sequence[ast.stmt], is_in_loop: bool = False) -> Iterator[ast.stmt]:
    """Those that leave the statements."""
    for statement in run:
        if isinstance(statement, ast.Return) or (
            isinstance(statement, ast.Break | ast.Continue) and not is_in_loop
        ):
            yield statement
        for block in () if isinstance(statement, DEFINITIONS) else blocks_of(statement):
            yield from _jumps(block, is_in_loop or (isinstance(statement, LOOPS) and block is statement.body))


class _Exits(ast.NodeTransformer):
    """Ends each path through a region with its outputs."""

    def __init__(self, outline: FunctionOutline, run: Sequence[ast.stmt]) -> None:
        self._outline, self._run = outline, run
        self._copies = copy.deepcopy(list(run))
        self._leaving = {id(jump) for jump in _jumps(self._copies)}
        self.outputs: dict[int, tuple[str, ...]] = {}

    def body(self) -> list[ast.stmt]:
        return [*map(self.visit, self._copies), self._exit(ENDS, None, self._run[-1])]

    def visit(self, node: ast.AST) -> Any:
        if id(node) not in self._leaving:
            return self.generic_visit(node) if not isinstance(node, ast.expr) else node
        if isinstance(node, ast.Return):
            return self._exit(max(RETURNS, max(self.outputs, default=0) + 1), node.value, node)
        return self._exit(BREAKS if isinstance(node, ast.Break) else CONTINUES, None, node)

    def _exit(self, jump: int, value: ast.expr | None, model: ast.AST) -> ast.stmt:
        self.outputs[jump] = self._outline.outputs(self._run, jump)
        names = ast.Tuple([*map(load, self.outputs[jump])], ast.Load())
        given = ast.Call(load(OUTPUTS), [ast.Constant(jump), names, value or ast.Constant(None)], [])
        return located(ast.Return(given), model)


class _Splitter:
    def __init__(
        self, outline: FunctionOutline, lengths: Sequence[int], callees: Sequence[bool], knows_itself: bool
    ) -> None:
        self._outline, self._lengths, self._knows_itself = outline, lengths, knows_itself
        self._callees = {id(call): k for k, (call, _) in enumerate(outline.calls) if callees[k]}

    def block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        split: list[ast.stmt] = []
        covered = 0
        for position, statement in enumerate(block):
            number = self._outline.numbers.get(id(statement))
            if number is not None and (length := self._lengths[number]):
                split += self._attempt(number, block[position : position + length])
                covered = max(covered, position + length)
            own = statement if isinstance(statement, DEFINITIONS) else self._copy(statement)
            if position < covered:
                own = located(ast.If(load(_SKIP), _parsed(f"{_SKIP} -= 1", statement), [own]), statement)
            split.append(own)
        return split

    def _attempt(self, number: int, run: Sequence[ast.stmt]) -> list[ast.stmt]:
        """The region may have become shorter by the time that it runs, so any of its ends is allowed for."""
        outline, names = self._outline, set[str]()
        for count in range(1, len(run) + 1):
            names.update(*(outline.outputs(run[:count], jump) for jump in (ENDS, BREAKS, CONTINUES)))
        taken = [f"if {name!r} in {_OUT}: {name} = {_OUT}[{name!r}]" for name in sorted(names)]
        kinds = {type(jump) for jump in _jumps(run)}
        taken += [f"if {RESULT!r} in {_OUT}: return {_OUT}[{RESULT!r}]"] * (ast.Return in kinds)
        taken += [f"if {_OUT}[{JUMP!r}] == {BREAKS}: break"] * (ast.Break in kinds)
        taken += [f"if {_OUT}[{JUMP!r}] == {CONTINUES}: continue"] * (ast.Continue in kinds)
        lines = [
            f"if not {_SKIP} and {LIVE}[{number}]:",
            f" try: {_VALUES} = {_dict_of(outline.inputs(run))}",
            f" except {BUILTINS}.NameError: {_VALUES} = {BUILTINS}.locals()",
            f" {_OUT} = {SITES}[{number}]({_VALUES})",
            f" del {_VALUES}",
            f" if {_OUT} is not None:",
            *(f"  {line}" for line in taken),
            f"  {_SKIP}, {_OUT} = {_OUT}[{COUNT!r}], None",
        ]
        return _parsed("\n".join(lines), run[0])

    def _copy(self, node: Any) -> Any:
        """The node with its blocks, its expressions and its calls split."""
        if isinstance(node, list):
            return self.block(node) if node and isinstance(node[0], ast.stmt) else [*map(self._copy, node)]
        if not isinstance(node, ast.AST):
            return node
        own = copy.copy(node)
        for name, part in ast.iter_fields(node):
            setattr(own, name, self._copy(part))
        if isinstance(own, ast.Call):
            own.func = self._callee(own.func, self._callees.get(id(node)))
        number = self._outline.numbers.get(id(node))
        if number is None or not isinstance(node, ast.expr) or not self._lengths[number]:
            return own
        site = f"{SITES}[{number}]({_dict_of(self._outline.inputs([node]))})"
        choice = _expression(f"{_OUT}.pop() if {LIVE}[{number}] and ({_OUT} := {site}) else None", node)
        choice.orelse = own
        return choice

    def _callee(self, callee: ast.expr, number: int | None) -> ast.expr:
        name = self._outline.definition.name
        if self._knows_itself and isinstance(callee, ast.Name) and callee.id == name:
            return _expression(f"{ITSELF} if {name} is {OWNER} else {name}", callee)  # type: ignore[no-any-return]
        if number is None:
            return callee
        return located(ast.Call(_expression(f"{CALLEES}[{number}]", callee), [callee], []), callee)


def _dict_of(names: Sequence[str]) -> str:
    return "{" + ", ".join(f"{name!r}: {name}" for name in names) + "}"


def _parsed(text: str, model: ast.AST) -> list[ast.stmt]:
    """The text's statements, all at the model's line. The only words of the user's in it are identifiers."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        for attribute in node._attributes:
            vars(node).pop(attribute, None)
    return [located(statement, model) for statement in tree.body]


def _expression(text: str, model: ast.AST) -> Any:
    (statement,) = _parsed(text, model)
    assert isinstance(statement, ast.Expr)
    return statement.value
