"""A graph builder that also records statements, and where among them each node was made."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import LimitError, Location, explain, user_location, watch
from looptc.graph import nodes
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import DType, Node, Operation, Variable, ancestors, root_of
from looptc.graph.statements import (
    Assign,
    Branch,
    Call,
    Fail,
    ForRange,
    Leave,
    Let,
    Made,
    Repeat,
    Statement,
    Statements,
    Verify,
)
from looptc.symbolic.dims import Dim, Shape
from looptc.symbolic.facts import ALWAYS, Facts, Test
from looptc.symbolic.scoped import ScopedShapes

# Tracing this many takes about five seconds, so a runaway loop is reported soon.
MAX_TRACED_NODES = 50_000
# The time that isl takes grows steeply with the depth of a loop nest.
MAX_LOOP_DEPTH = 12
# Loops, branches and calls together. Each takes several frames of Python's stack.
MAX_NESTING = 64
# Each `continue`, early `return` or check nests the rest of a body one level deeper, up to this many.
_MOST_NESTED_SEQUELS = 12

# Makes the statements that hold the rest of a body.
Placer: TypeAlias = Callable[[Statements], Statements]

UNROLLING_ADVICE = (
    "Comprehensions and loops over Python's own objects unroll. Loop over a `range` or an array, or write "
    "whole-array operations."
)


class DeadEnd(BaseException):
    """The path that is being traced never gets further: it has jumped elsewhere, or failed.

    It is no `Exception`, so that the user's `except` clauses let it pass.
    """


class Scope:
    """A list of statements that is being recorded: the top level, a loop's body or one side of a branch.

    When only one side of a branch goes on, everything after the branch is recorded in that side, where
    its nodes and facts can be used. That side is the `sequel` of the scope, and has the same `owner`.
    """

    def __init__(self, parent: Scope | None, facts: Facts, is_conditional: bool) -> None:
        self.parent = parent
        self.facts = facts
        self.is_conditional: bool = is_conditional or (parent is not None and parent.is_conditional)
        self.is_open = True
        self.owner = self
        self.depth: int = parent.depth + 1 if parent else 0
        self.nesting: int = parent.owner.nesting + 1 if parent else 0
        # The bodies of the enclosing loops, outermost first. A body has its loop's `counter`.
        self.loops: tuple[Scope, ...] = parent.loops if parent else ()
        self.counter = ""
        # The traced code's branches around it: each one's condition if that is data, and the side.
        self.forks: tuple[tuple[Node | None, bool], ...] = parent.forks if parent else ()
        # Set on a body that was traced under an assumption that has turned out wrong.
        self.is_stale = False
        self.is_first_attempt = False
        # Reads that still give their variable's present value.
        self.reads: dict[Variable, Node] = dict(parent.reads) if parent else {}
        self.assigned: set[Variable] = set()
        self.lets: dict[Node, Dim] = dict(parent.lets) if parent else {}
        self.sequel: tuple[Scope, Placer] | None = None
        # How many sequels before this one lie in branches, and the loop of one trip that holds it, if any.
        self.branches = 0
        self.section = ""
        self.made: list[Any] = []
        # Statements that hold other scopes are built last, since those may be added to until then.
        self.entries: list[Statement | list[Node] | Callable[[], Statements]] = []

    def chain(self) -> list[Scope]:
        """This scope and its sequels."""
        scopes = [self]
        while scopes[-1].sequel:
            scopes.append(scopes[-1].sequel[0])
        return scopes

    def statements(self, first: int = 0) -> Statements:
        """Those from an entry on."""
        rest: Statements = ()
        for scope in reversed(self.chain()):
            own = scope.own_statements(first if scope is self else 0)
            rest = (*own, *(scope.sequel[1](rest) if scope.sequel else ()))
        return rest

    def own_statements(self, first: int) -> Statements:
        """Without the sequel's."""
        own: list[Statement] = []
        for entry in self.entries[first:]:
            if isinstance(entry, list):
                own.append(Made(tuple(entry)))
            else:
                own += entry() if callable(entry) else (entry,)
        return tuple(own)


class Recorder(GraphBuilder):
    shapes: ScopedShapes

    def __init__(self, shapes: ScopedShapes) -> None:
        super().__init__(shapes)
        shapes.guard = self.guard
        self.root = self.scope = Scope(None, Facts(), is_conditional=False)
        self.has_statements = False
        # An ordered set, so that the first failure in the source is the one reported.
        self.checks: dict[Node, None] = {}
        # How many nodes have been made, and how often one has been asked for again.
        self.traced = self.repeated = 0
        # Given an error and its condition, it may send the failure to a handler, and then gives True.
        self.intercept: Callable[[type[Exception], Callable[[], Node]], bool] | None = None
        # Given a node that is about to be made, it may record its value in another way, and then gives that.
        self.substitute: Callable[[Node], Node | None] | None = None
        # The inputs of each differentiation that is under way, outermost first.
        self.recordings: list[list[Node]] = []
        # For the result of a call that is linear in its first operand: from its cotangent to that one's.
        self.transposes: dict[Variable, Callable[[Node], Node]] = {}
        # The number of places so far after which a failing call skips statements.
        self.failures = 0
        # The user's lines that compute something, in order.
        self.lines: dict[Location, None] = {}

    def node(
        self,
        operation: Operation,
        inputs: Sequence[Node],
        shape: Sequence[Dim],
        dtype: DType,
        where: Location | None = None,
    ) -> Node:
        if self.substitute and (
            other := self.substitute(Node(operation, (*inputs,), (*shape,), dtype, where))
        ):
            return other
        known = len(self._made)
        node = super().node(operation, inputs, shape, dtype, where)
        if len(self._made) > known:
            self.count_operation()
            # A lone int or bool may live on as a subscript or a test, without its node.
            if node.where and node.computes and (shape or dtype.kind not in "biu"):
                self.lines[node.where] = None
            self.scope.made.append(next(reversed(self._made)))
            entries = self.scope.entries
            if entries and isinstance(entries[-1], list):
                entries[-1].append(node)
            else:
                entries.append([node])
        else:
            self.repeated += 1
        return node

    def unshared(self, operation: Operation, source: Node) -> Node:
        """A new node in the source's shape and type, which no equal one is ever taken for."""
        node = Node(operation, (source,), source.shape, source.dtype, user_location())
        self.scope.entries.append([node])
        return node

    def may_vary(self, node: Node) -> bool:
        """Whether it may depend on something that is being differentiated."""
        inputs = {x for own in self.recordings for x in own}
        return bool(inputs) and any(
            x in inputs or isinstance(x.operation, nodes.Read) for x in ancestors([node])
        )

    def read(self, variable: Variable, shape: Shape | None = None) -> Node:
        """The variable's present value. `shape` is for a shapeless variable."""
        if shape is not None or variable not in self.scope.reads:
            self.scope.reads[variable] = self.target(variable, shape)
        return self.scope.reads[variable]

    def read_part(self, target: Node) -> Node:
        """What a part of a variable holds at this place."""
        if isinstance(target.operation, nodes.Read):
            return self.read(target.operation.variable, target.shape)
        return self.node(target.operation, [self.read_part(target.inputs[0])], target.shape, target.dtype)

    def target(self, variable: Variable, shape: Shape | None = None) -> Node:
        """The whole variable, to assign to."""
        known = variable.shape if shape is None else shape
        assert known is not None, "a shapeless variable is read with the shape that it now has"
        return self.node(nodes.Read(variable), (), known, variable.dtype)

    def add(self, statement: Statement) -> None:
        self.has_statements = True
        self.scope.entries.append(statement)

    def assign(self, stores: Sequence[tuple[Node, Node]]) -> None:
        """One `Assign` of the pairs of a target and a value."""
        if not stores:
            return
        targets, values = zip(*stores, strict=True)
        self.add(Assign(targets, values, user_location()))
        self._note_writes(targets)

    def store(self, target: Node | Variable, value: Node) -> None:
        self.assign([(self.target(target) if isinstance(target, Variable) else target, value)])

    def call(self, call: Call) -> None:
        self.count_operation()
        self.add(call)
        self._note_writes(call.targets)
        if call.where:
            self.lines[call.where] = None

    def _note_writes(self, targets: Sequence[Node]) -> None:
        for variable in map(root_of, targets):
            self.scope.reads.pop(variable, None)
            scope: Scope | None = self.scope
            while scope and variable not in scope.assigned:
                scope.assigned.add(variable)
                scope = scope.parent

    def changed_parts(self, target: Node, present: Node | None, value: Node) -> list[tuple[Node, Node]]:
        """The stores that give `value` to the target, which holds `present`. They are to be made in order."""
        parts, base = [], value
        while base is not present and isinstance(base.operation, nodes.Update):
            parts.append((base.operation, base.inputs[1]))
            base = base.inputs[0]
        if base is not present:
            return [(target, value)]
        return [(self.slice(target, at.starts, at.steps, part.shape), part) for at, part in reversed(parts)]

    def let(self, value: Node, label: str, least: Dim, most: Dim) -> Dim:
        """A symbol for an int64 at rank 0, which is sure to lie in the range."""
        if value not in self.scope.lets:
            symbol, in_range = self.shapes.scoped_symbol(label, least, most)
            self.add(Let(str(symbol), value))
            self.scope.lets[value] = symbol
            self.scope.facts = self.shapes.facts = self.scope.facts.given(in_range, [str(symbol)])
        return self.scope.lets[value]

    def verify(self, check: Node) -> None:
        """Until there is another statement, a check is one of the graph's, which is fused with the rest."""
        assert isinstance(check.operation, nodes.CheckSubscripts)
        if check.operation.failure is None and self.is_inside(check.inputs[0], check.operation.extent):
            return
        if check.operation.failure is None and self.is_caught(IndexError, partial(self._is_outside, check)):
            return
        if self.has_statements or self.scope.is_conditional:
            self.add(Verify(check))
        elif check not in self.checks:
            self.checks[check] = None
            self.scope.entries.append(Verify(check))

    def fail_if(self, condition: Node, error: type[Exception], message: str) -> None:
        """For a failure after which the statements that follow are still safe."""
        if self.is_caught(error, lambda: condition):
            return
        known = len(self._made)
        check = self.node(nodes.CheckSubscripts(0, 0, (error, message)), [condition], (), condition.dtype)
        if len(self._made) > known:
            self.verify(check)

    def fail(self, error: type[Exception], message: str) -> BaseException:
        """What to raise at a failure that is certain once this place is reached."""
        self.fail_to_handler(error)
        if not self.scope.is_conditional:
            return error(message)
        self.failures += 1
        self.add(Fail(error, message))
        watch(end := DeadEnd())
        return end

    def guard(self, test: Test, error: type[Exception], message: str) -> None:
        """The rest of this scope runs if the test holds. Otherwise the call fails."""
        if not self.shapes.is_possible(test):
            raise self.fail(error, message)
        is_caught = self.is_caught(error, lambda: self.apply("logical_not", self.holds(test)))
        self.failures += 1
        self.continue_if(
            test, lambda rest: (Branch(test, rest, () if is_caught else (Fail(error, message),)),)
        )

    def fail_to_handler(self, error: type[Exception]) -> None:
        """Returns only if no compiled handler takes the error."""
        self.is_caught(error, lambda: self.literal(np.True_))

    def is_caught(self, error: type[Exception], condition: Callable[[], Node]) -> bool:
        return self.intercept is not None and self.intercept(error, condition)

    def _is_outside(self, check: Node) -> Node:
        assert isinstance(check.operation, nodes.CheckSubscripts)
        (subscripts,), extent = check.inputs, check.operation.extent
        tests = self.apply("less", subscripts, -extent), self.apply("greater_equal", subscripts, extent)
        return self.apply("bitwise_or", *tests)

    def holds(self, test: Test) -> Node:
        """A test of symbols as a bool."""
        cases = [[self.apply("greater_equal", self.size_value(dim), 0) for dim in dims] for dims in test]
        alternatives = [self.fold("bitwise_and", parts or [self.literal(np.True_)]) for parts in cases]
        return self.fold("bitwise_or", alternatives or [self.literal(np.False_)])

    def continue_if(self, test: Test, place: Placer) -> None:
        """Records the rest of this scope in a new side of a branch. See `resume`."""
        with self.nested(test) as side:
            self.has_statements = True
        self.resume(side, place)

    @contextmanager
    def nested(self, test: Test = ALWAYS, counter: str = "", is_conditional: bool = True) -> Iterator[Scope]:
        """Records in a new scope where `test` holds. It is discarded unless it is attached or resumed."""
        outer = self.scope
        scope = Scope(outer, outer.facts.given(test, [counter] if counter else ()), is_conditional)
        if counter:
            scope.loops, scope.counter, scope.reads = (*outer.loops, scope), counter, {}
        _check_depth(scope)
        self._move_to(scope)
        try:
            yield scope
        except Exception as error:
            # Only some calls would raise it, and the scope is left half made.
            watch(error)
            raise
        finally:
            self._close(scope, outer)

    def attach(self, build: Callable[[], Statements], *scopes: Scope) -> None:
        """Adds the statements that `build` will make of the closed scopes."""
        self.has_statements = True
        self.scope.entries.append(build)
        for scope in scopes:
            for variable in scope.assigned:
                self.scope.reads.pop(variable, None)

    @contextmanager
    def loop(self, label: str, start: Dim, stop: Dim, is_open_ended: bool = False) -> Iterator[Dim]:
        """Records the body of a loop, and gives its counter. One that `is_open_ended` has to be left."""
        counter, in_range = self.shapes.scoped_symbol(label, start, stop - 1)
        with self.nested(in_range, counter=str(counter)) as body:
            yield counter
        self.attach_loop(body, None if is_open_ended else (start, stop))

    def attach_loop(self, body: Scope, bounds: tuple[Dim, Dim] | None, *others: Scope) -> None:
        loop = partial(ForRange, body.counter, *bounds) if bounds else partial(Repeat, body.counter)
        self.attach(lambda: (loop(body.statements()),), body, *others)

    @contextmanager
    def only_if(self, condition: Node | Test, otherwise: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Records one side of a branch, and then has `otherwise` record the other."""
        if condition == ALWAYS:
            yield
            return
        with self.nested(ALWAYS if isinstance(condition, Node) else condition) as first:
            yield
        with self.nested() as second:
            otherwise()
        self.attach(lambda: (Branch(condition, first.statements(), second.statements()),), first, second)

    def adopt(self, scope: Scope) -> None:
        """Computes here, whatever the test, the nodes of a closed scope that has no other statements."""
        self.has_statements = True
        self.scope.entries += [list(entry) for entry in scope.entries if isinstance(entry, list)]

    def resume(self, side: Scope, place: Placer | None = None) -> None:
        """Makes a closed scope the sequel of this one. `place` gives the branch that holds its statements."""
        here, last = self.scope, side.chain()[-1]
        last.branches += here.branches + (place is not None)
        last.section = last.section or here.section
        if place is not None and here.branches >= _MOST_NESTED_SEQUELS:
            section = here.section or str(self.shapes.scoped_symbol("section", 0, 0)[0])
            place, last.section = self._flattened(place, section, is_first=not here.section), section
        here.sequel = side, place or (lambda statements: statements)
        for scope in side.chain():
            scope.is_open, scope.owner = True, here.owner
        self._move_to(last)

    def _flattened(self, place: Placer, section: str, is_first: bool) -> Placer:
        """Puts the rest after the branch and not in it. The other side then leaves a loop of one trip."""
        with self.nested(is_conditional=False) as leaving:
            self.add(Leave(section, self.literal(np.True_)))
        hole = Made(())

        def flat(rest: Statements) -> Statements:
            statements = (*_leaving_beside(hole, place((hole,)), leaving.statements()), *rest)
            return (ForRange(section, 0, 1, statements),) if is_first else statements

        return flat

    def retrace_loops_inside(self, outer: Scope) -> None:
        """They may have read, earlier in their bodies, something of that scope which has since changed."""
        for body in self.scope.loops:
            if body.depth > outer.depth:
                body.is_stale = True
                return

    def mark(self) -> Scope:
        """An empty scope at this place, to `visit` later."""
        with self.nested(is_conditional=False) as scope:
            pass
        self.scope.entries.append(scope.statements)
        return scope

    @contextmanager
    def visit(self, scope: Scope) -> Iterator[None]:
        """Records at the end of another scope, sharing no nodes with the rest."""
        if scope is self.scope:
            yield
            return
        here, made, known = self.scope, self._made, len(scope.made)
        was_open, scope.is_open = scope.is_open, True
        self._made, intercept, self.intercept = {}, self.intercept, None
        self._move_to(scope)
        try:
            yield
        finally:
            del scope.made[known:]
            self._made, scope.is_open, self.intercept = made, was_open, intercept
            self._move_to(here)

    def return_to_root(self) -> None:
        """Ends the top level's sequels, so that more can follow them."""
        if self.root.sequel:
            side, place = self.root.sequel
            self.root.sequel = None
            self._close(side, self.root)
            self.root.entries.append(lambda: place(side.statements()))

    def finish(self) -> Statements:
        """The statements for `Graph.statements`; none if there was no control flow and no assignment."""
        return self.root.statements() if self.has_statements else ()

    def count_operation(self) -> None:
        """For a node, or for other work that takes as long to trace."""
        self.traced += 1
        if self.traced > MAX_TRACED_NODES:
            cause = f"the function has more than {MAX_TRACED_NODES:,} operations"
            raise LimitError(explain(cause, UNROLLING_ADVICE))

    def _close(self, scope: Scope, outer: Scope) -> None:
        for closed in scope.chain():
            closed.is_open = False
            # Nothing outside may share a node that was made inside.
            while closed.made:
                self._made.pop(closed.made.pop(), None)
        self._move_to(outer)

    def _move_to(self, scope: Scope) -> None:
        self.scope, self.shapes.facts = scope, scope.facts


def _leaving_beside(hole: Statement, statements: Statements, leave: Statements) -> Statements:
    """Branches around the hole, without it, and with `leave` at the end of each side that misses it."""
    if statements == (hole,):
        return ()
    if not _holds(statements, hole):
        return (*statements, *leave)
    (branch,) = statements
    assert isinstance(branch, Branch)
    sides = (_leaving_beside(hole, side, leave) for side in (branch.body, branch.otherwise))
    return (Branch(branch.condition, *sides),)


def _holds(statements: Statements, hole: Statement) -> bool:
    match statements:
        case [Branch(_, body, otherwise)]:
            return _holds(body, hole) or _holds(otherwise, hole)
    return statements == (hole,)


def _check_depth(scope: Scope) -> None:
    if len(scope.loops) > MAX_LOOP_DEPTH:
        cause = f"loops are nested more than {MAX_LOOP_DEPTH} deep"
        raise LimitError(explain(cause, "Merge some of them, or write the inner ones as array operations."))
    if scope.nesting > MAX_NESTING:
        cause = f"loops, branches and calls are nested more than {MAX_NESTING} deep"
        raise LimitError(explain(cause, "Write a long `elif` chain as a table."))
