"""A function that calls itself, as one loop with its own stack. No depth can overflow the machine's.

    def fib(n):                          while True:
        if n < 2:                            if <next> == 0:
            return n                             if n < 2: <value> = n; <next> = RETURN; continue
        return fib(n - 1) + fib(n - 2)           <saved 1>.append((n,)); <calls>.append(1)
                                                 n = n - 1; continue
                                             if <next> == 1: ...

Statements without such a call keep their form, so their loops are compiled as any other.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from typing import Any

from looptc.frontend.python.liveness import Liveness, assigned, declared, own_nodes
from looptc.frontend.python.syntax import (
    LOOPED,
    NEXT_BLOCK,
    assign,
    function,
    load,
    located,
    parameter_list,
    support_call,
    texts,
)

_VALUE, _CALLS = "<value>", "<calls>"
_RETURN = -1
# The statements of a jump, and two more.
_SHORT_BLOCK = 4


class _Unsupported(Exception):
    pass


def as_loop(definition: ast.FunctionDef, names: list[str]) -> ast.FunctionDef | None:
    """A function of the named parameters, in order. None if it does not call itself, or has no such form."""
    signature, calls = definition.args, _Calls(definition)
    if signature.vararg or signature.kwarg or not calls.are_in(*definition.body):
        return None
    try:
        body = calls.lifted(deepcopy(definition.body))
        loop = _Machine(definition, names, body, calls).statements()
    except _Unsupported:
        return None
    return located(function(LOOPED, parameter_list(*names), loop), definition)


class _Calls:
    """Gives each call of the function itself a statement of its own, and keeps the order of evaluation."""

    def __init__(self, definition: ast.FunctionDef) -> None:
        self._name, self._numbers = definition.name, count()
        self.positional = [x.arg for x in (*definition.args.posonlyargs, *definition.args.args)]

    def is_one(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(ast.Name(name)):
                return name == self._name
            case ast.Call(ast.Attribute(ast.Name(owner), name)):
                return name == self._name and [owner] == self.positional[:1] and owner in ("self", "cls")
        return False

    def are_in(self, *roots: ast.AST) -> bool:
        return any(self.is_one(node) for root in roots for node in ast.walk(root))

    def temporary(self) -> str:
        return f"<part {next(self._numbers)}>"

    def lifted(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [located(new, old) for old in body for new in self._statement(old)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        before: list[ast.stmt] = []
        if not self.are_in(node):
            return [node]
        match node:
            case ast.Assign(targets, value) if not self.are_in(*targets):
                node.value = self._value(value, before)
            case ast.Return(ast.expr() as value) | ast.Expr(value):
                node.value = self._value(value, before)
            case ast.AugAssign(ast.Name(), _, value):
                node.value = self._value(value, before)
            case ast.If(test, body, otherwise):
                node.test, node.body, node.orelse = (
                    self._value(test, before),
                    self.lifted(body),
                    self.lifted(otherwise),
                )
            case ast.While(test, body):
                leave = located(ast.If(ast.UnaryOp(ast.Not(), test), [ast.Break()], []), test)
                node.test, node.body = ast.Constant(True), self.lifted([leave, *body])
            case ast.For(target, source, body) if not self.are_in(source):
                return self.lifted([located(x, node) for x in self._as_while(target, source, body)])
            case _:
                raise _Unsupported
        return [*before, node]

    def _as_while(self, target: ast.expr, source: ast.expr, body: list[ast.stmt]) -> list[ast.stmt]:
        """An iterator could not be saved, so the loop counts. A sequence is evaluated again in each trip."""
        position, stop, step = (self.temporary() for _ in range(3))
        item: ast.expr = load(position)
        if isinstance(source, ast.Call) and not source.keywords:
            bounds = support_call("range_bounds", source.func, *source.args)
        elif _is_constant(source) or (isinstance(source, ast.Name) and source.id not in assigned(body)):
            bounds, item = (
                support_call("sequence_bounds", source),
                ast.Subscript(deepcopy(source), item, ast.Load()),
            )
        else:
            raise _Unsupported
        has_step = isinstance(source, ast.Call) and len(source.args) != 1 and len(source.args) != 2
        stride: ast.expr = load(step) if has_step else ast.Constant(1)
        test = support_call("is_before", load(position), load(stop), stride)
        advance = assign(position, ast.BinOp(load(position), ast.Add(), deepcopy(stride)))
        loop = ast.While(test, [ast.Assign([target], item), advance, *body], [])
        return [ast.Assign([_targets(position, stop, step)], bounds), loop]

    def _value(self, node: ast.expr, before: list[ast.stmt]) -> ast.expr:
        if not self.are_in(node):
            return node
        # A name is not saved ahead of a call, so nothing beside it may assign one.
        if any(isinstance(x, ast.NamedExpr) for x in ast.walk(node)):
            raise _Unsupported
        result = self.temporary()
        match node:
            case ast.IfExp(test, body, otherwise):
                choice = ast.If(test, [assign(result, body)], [assign(result, otherwise)])
                before += self.lifted([located(choice, node)])
                return load(result)
            case ast.BoolOp(operator, [first, *rest]):
                test = load(result) if isinstance(operator, ast.And) else ast.UnaryOp(ast.Not(), load(result))
                later = assign(result, ast.BoolOp(operator, rest) if rest[1:] else rest[0])
                before += self.lifted(
                    [located(x, node) for x in (assign(result, first), ast.If(test, [later], []))]
                )
                return load(result)
            case (
                ast.BinOp()
                | ast.UnaryOp()
                | ast.Compare(ops=[_])
                | ast.Tuple()
                | ast.Subscript()
                | ast.Attribute()
            ):
                slots = list(_slots(node))
            case ast.Call() if not self.are_in(node.func):
                # A function could not be saved, and the recursion is unlikely to change which one it is.
                slots = [slot for slot in _slots(node) if slot[2] is not node.func]
                if not all(isinstance(x, ast.Name | ast.Attribute | ast.Load) for x in ast.walk(node.func)):
                    raise _Unsupported
            case _:
                raise _Unsupported
        last = max((k for k, slot in enumerate(slots) if self.are_in(slot[2])), default=-1)
        for k, (holder, key, part) in enumerate(slots[: last + 1]):
            part = self._value(part, before)
            if k < last and not isinstance(part, ast.Name | ast.Constant):
                if isinstance(part, ast.Starred | ast.Slice):
                    raise _Unsupported
                before.append(assign(kept := self.temporary(), part))
                part = load(kept)
            holder[key] = part
        if not self.is_one(node):
            return node
        before.append(located(assign(result, node), node))
        return load(result)


def _slots(node: ast.AST) -> Iterator[tuple[Any, Any, ast.expr]]:
    """The parts in the order of evaluation, each after the list or the dict that holds it, and its key."""
    for name, value in ast.iter_fields(node):
        for holder, key, part in (
            [(value, k, x) for k, x in enumerate(value)]
            if isinstance(value, list)
            else [(vars(node), name, value)]
        ):
            if isinstance(part, ast.keyword):
                yield from _slots(part)
            elif isinstance(part, ast.expr):
                yield holder, key, part


def _is_constant(node: ast.expr) -> bool:
    plain = ast.Tuple | ast.List | ast.Constant | ast.UnaryOp | ast.unaryop | ast.Load
    return all(isinstance(part, plain) for part in ast.walk(node))


def _targets(*names: str) -> ast.expr:
    return ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())


def _method(owner: str, name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(load(owner), name, ast.Load()), list(arguments), [])


def _is_next(number: int) -> ast.expr:
    return ast.Compare(load(NEXT_BLOCK), [ast.Eq()], [ast.Constant(number)])


def _go_to(number: int, leave: type[ast.Continue | ast.Break] = ast.Continue) -> list[ast.stmt]:
    return [assign(NEXT_BLOCK, ast.Constant(number)), leave()]


@dataclass(frozen=True)
class _CutLoop:
    """The blocks at which a loop that has been cut up starts a trip, and goes on afterwards."""

    head: int
    after: int


class _Machine:
    """Cuts a body into blocks at its calls."""

    def __init__(
        self, definition: ast.FunctionDef, names: list[str], body: list[ast.stmt], calls: _Calls
    ) -> None:
        self._names, self._calls, self._liveness = names, calls, Liveness(body)
        changing = assigned(body) - declared(body, ast.Nonlocal) - declared(body, ast.Global)
        made = [
            x
            for statement in body
            for x in ast.walk(statement)
            if calls.is_one(x) and isinstance(x, ast.Call)
        ]
        self._varying = [
            x for x in names if x in changing or not all(self._passes_on(call, x) for call in made)
        ]
        self._own = changing.union(self._varying)
        # A closure would see another call's locals, and so would a read of one that has no value yet.
        if self._own & self._liveness.captured or (changing & self._liveness.at_start).difference(names):
            raise _Unsupported
        if definition.name in (*changing, *names) or any(
            isinstance(x, ast.Name) and isinstance(x.ctx, ast.Del) for x in own_nodes(body)
        ):
            raise _Unsupported
        self._blocks: list[list[ast.stmt]] = [[]]
        self._stacks = [_CALLS]
        self._add([*body, located(ast.Return(None), body[-1])], self._blocks[0], None)

    def statements(self) -> list[ast.stmt]:
        finish = ast.If(ast.UnaryOp(ast.Not(), load(_CALLS)), [ast.Return(load(_VALUE))], [])
        resume = ast.If(_is_next(_RETURN), [finish, assign(NEXT_BLOCK, _method(_CALLS, "pop"))], [])
        blocks = (
            ast.If(_is_next(k), _with_own_loop(block, k), []) for k, block in _joined_up(self._blocks).items()
        )
        return [
            *(assign(stack, support_call("call_stack")) for stack in self._stacks),
            assign(NEXT_BLOCK, ast.Constant(0)),
            ast.While(ast.Constant(True), [resume, *blocks], []),
        ]

    def _passes_on(self, call: ast.Call, name: str) -> bool:
        given = [call.func.value, *call.args] if isinstance(call.func, ast.Attribute) else call.args
        if any(isinstance(x, ast.Starred) for x in given):
            raise _Unsupported
        bound = dict(zip(self._calls.positional, given, strict=False)) | {
            x.arg: x.value for x in call.keywords
        }
        return isinstance(value := bound.get(name), ast.Name) and value.id == name

    def _new_block(self) -> int:
        self._blocks.append([])
        return len(self._blocks) - 1

    def _add(
        self, body: Sequence[ast.stmt], block: list[ast.stmt], loop: _CutLoop | None
    ) -> list[ast.stmt] | None:
        """Gives the list in which the body ends, or None if every path has jumped."""
        for node in body:
            start = len(block)
            rest: list[ast.stmt] | None
            match node:
                case ast.Assign([ast.Name(result)], ast.Call() as call) if self._calls.is_one(call):
                    rest = self._call(node, result, call, block)
                case ast.If(test, first, second) if self._calls.are_in(node):
                    block.append(choice := ast.If(test, [], []))
                    ends = [
                        self._add(*side, loop) for side in ((first, choice.body), (second, choice.orelse))
                    ]
                    rest = self._joined([end for end in ends if end is not None])
                case ast.While(_, inner) if self._calls.are_in(node):
                    own = _CutLoop(self._new_block(), self._new_block())
                    block += _go_to(own.head)
                    if (end := self._add(inner, self._blocks[own.head], own)) is not None:
                        end += _go_to(own.head)
                    rest = self._blocks[own.after]
                case _:
                    block += _jumps_replaced(node, loop, is_in_loop=False)
                    rest = (
                        None if isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Raise) else block
                    )
            for new in block[start:]:
                located(new, node)
            if rest is None:
                return None
            block = rest
        return block

    def _joined(self, ends: list[list[ast.stmt]]) -> list[ast.stmt] | None:
        if len(ends) < 2:
            return ends[0] if ends else None
        number = self._new_block()
        for end in ends:
            end += _go_to(number)
        return self._blocks[number]

    def _call(self, node: ast.stmt, result: str, call: ast.Call, block: list[ast.stmt]) -> list[ast.stmt]:
        number, saved = self._new_block(), sorted(self._liveness.after[node] & self._own - {result})
        after, stack = self._blocks[number], f"<saved {number}>"
        values = support_call("arguments_of", texts(self._varying), call.func, *call.args)
        values.keywords = call.keywords
        block.append(assign("<arguments>", values))
        if saved:
            self._stacks.append(stack)
            block.append(ast.Expr(_method(stack, "append", ast.Tuple([*map(load, saved)], ast.Load()))))
            after.append(located(ast.Assign([_targets(*saved)], _method(stack, "pop")), node))
        block.append(ast.Expr(support_call("enter", load(_CALLS), ast.Constant(number))))
        block += ast.Assign([_targets(*self._varying)], load("<arguments>")), *_go_to(0)
        after.append(located(assign(result, load(_VALUE)), node))
        return after


def _jumps(block: list[ast.stmt]) -> Iterator[tuple[list[ast.stmt], int | None]]:
    """Each list of statements that ends by leaving the block, and the block that it names, if any."""
    for node in block:
        for side in (node.body, node.orelse) if isinstance(node, ast.If) else ():
            yield from _jumps(side)
    match block:
        case [*_, ast.Assign([ast.Name(name)], ast.Constant(int(number))), ast.Continue()] if (
            name == NEXT_BLOCK
        ):
            yield block, number
        case [*_, ast.Continue()]:
            yield block, None


def _joined_up(blocks: list[list[ast.stmt]]) -> dict[int, list[ast.stmt]]:
    """A block that is short, or that only one jump leads to, takes the place of those jumps."""
    kept = {number: block for number, block in enumerate(blocks) if block}
    for number, block in [*kept.items()][1:]:
        sources = [end for other in kept.values() for end, target in _jumps(other) if target == number]
        is_own = any(target == number for _, target in _jumps(block))
        is_short = len(block) <= _SHORT_BLOCK and not any(hasattr(node, "body") for node in block)
        if sources and not is_own and (len(sources) == 1 or is_short):
            for end in sources:
                end[-2:] = deepcopy(block) if sources[1:] else block
            del kept[number]
    return kept


def _with_own_loop(block: list[ast.stmt], number: int) -> list[ast.stmt]:
    """A block that leads to itself does so without a pass over the others."""
    jumps = [*_jumps(block)]
    if all(target != number for _, target in jumps):
        return block
    for end, target in jumps:
        if target != number:
            end[-1] = located(ast.Break(), end[-1])
    return [located(x, block[0]) for x in (ast.While(ast.Constant(True), block, []), ast.Continue())]


def _jumps_replaced(node: ast.stmt, loop: _CutLoop | None, is_in_loop: bool) -> list[ast.stmt]:
    """For a statement without calls. It `is_in_loop` if one that keeps its form lies around it."""
    leave = ast.Break if is_in_loop else ast.Continue
    match node:
        case ast.Return(value):
            new = [assign(_VALUE, value or ast.Constant(None)), *_go_to(_RETURN, leave)]
        case ast.Break() | ast.Continue() if loop and not is_in_loop:
            new = _go_to(loop.after if isinstance(node, ast.Break) else loop.head)
        case ast.If():
            node.body, node.orelse = (
                [x for part in side for x in _jumps_replaced(part, loop, is_in_loop)]
                for side in (node.body, node.orelse)
            )
            new = [node]
        case ast.For() | ast.While() if any(isinstance(x, ast.Return) for x in own_nodes([node])):
            node.body = [x for part in node.body for x in _jumps_replaced(part, loop, is_in_loop=True)]
            new = [node, ast.If(_is_next(_RETURN), [leave()], [])]
        case ast.For() | ast.While():
            new = [node]
        case _:
            if any(isinstance(x, ast.Return | ast.Break | ast.Continue) for x in own_nodes([node])):
                raise _Unsupported
            new = [node]
    return [located(x, node) for x in new]
