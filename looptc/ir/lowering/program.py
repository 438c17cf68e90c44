"""A graph, with its statements, as one loop program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import assert_never

import islpy as isl
import numpy as np

from looptc.fusion.fuse import Fused
from looptc.graph import statements
from looptc.graph.nodes import Node
from looptc.graph.placement import stored_nodes
from looptc.graph.program import Graph
from looptc.graph.symbol_uses import SymbolUses
from looptc.ir.loop_names import with_users_loop_names
from looptc.ir.loops import Loop, LoopProgram, Names, Nest
from looptc.ir.lowering.assignments import Assigner
from looptc.ir.lowering.calls import CallLowering
from looptc.ir.lowering.enclosure import UNBOUNDED, Enclosure
from looptc.ir.lowering.leaves import Leaves
from looptc.ir.lowering.lets import Lets, around, block_at
from looptc.ir.statements import (
    Buffer,
    Exit,
    Expression,
    Holds,
    Number,
    Raise,
    applied,
)
from looptc.symbolic import budgets
from looptc.symbolic.index import ZERO, Index, maximum

# isl's time grows exponentially with the remainders in a nest's tests, and steeply with a domain's pieces.
# Two remainders are enough for a chequerboard, or for a stride along each of two axes.
_MOST_DIVISIONS = 2
_MOST_PIECES = 8
_TEST_BUDGET = 200_000


def lower(graph: Graph, fuse: Callable[[Graph], Fused]) -> tuple[LoopProgram, set[Buffer]]:
    """The program, and the buffers of its local variables."""
    procedure = _Procedure(graph, fuse)
    return procedure.run(), procedure.leaves.local_variables()


class _Procedure:
    def __init__(self, graph: Graph, fuse: Callable[[Graph], Fused]) -> None:
        self.graph, self.shapes = graph, graph.shapes
        self.stored = stored_nodes(graph)
        self.uses = SymbolUses(self.stored)
        self.leaves = Leaves(graph)
        taken = [*(buffer.name for buffer in self.leaves.inputs), *self.shapes.labels]
        self.lets = Lets(self.shapes, Names(taken))
        self.assigner = Assigner(self.leaves, self.lets, fuse)
        self._divisions: dict[tuple[str, ...], set[tuple[Index, Index]]] = defaultdict(set)

    def run(self) -> LoopProgram:
        nests: list[Nest] = []
        for nest in self._statements(self.graph.statements, Enclosure(self.shapes), is_whole=True):
            if not nest:
                continue
            # Scalar work is not a nest of its own.
            if nests and not (_has_loop(nest) and _has_loop(nests[-1])):
                nests[-1] += nest
            else:
                nests.append(nest)
        graph, outputs = self.graph, tuple(self.assigner.outputs)
        program = LoopProgram(
            graph.name,
            tuple(nests),
            self.leaves.inputs,
            self.leaves.constants,
            outputs,
            self.shapes,
            graph.strict_fp,
        )
        return with_users_loop_names(program, self.lets.labels, self.lets.loop_names)

    def _statements(
        self, body: Sequence[statements.Statement], where: Enclosure, is_whole: bool = False
    ) -> list[Nest]:
        """The graph's results follow the statements that are its whole body."""
        last_use: dict[str, int] = {}
        if any(isinstance(statement, statements.Let) for statement in body):
            last_use = {
                symbol: k for k, statement in enumerate(body) for symbol in self.uses.of_statement(statement)
            }
            results = (*self.graph.outputs, *self.graph.checks) if is_whole else ()
            last_use |= dict.fromkeys(self.uses.of_values(results), len(body))
        nests: list[Nest] = []
        # For each open "let": its symbol, and what came before it.
        lets: list[tuple[str, list[Nest], Enclosure]] = []
        for position in range(len(body) + is_whole):
            statement = body[position] if position < len(body) else None
            if isinstance(statement, statements.Let):
                before, value = self.assigner.scalar(statement.value, where)
                lets.append((statement.symbol, nests + before, where))
                where, definition = self.lets.let(value, where, statement.value.where, statement.symbol)
                nests = [(definition,)]
            else:
                nests += (
                    self.assigner.results(where) if statement is None else self._statement(statement, where)
                )
            while lets and last_use.get(lets[-1][0], 0) <= position:
                inner = around(where.loops[-1:], nests)
                _, nests, where = lets.pop()
                nests.append(inner)
        return nests

    def _statement(self, statement: statements.Statement, where: Enclosure) -> list[Nest]:
        match statement:
            case statements.Made(made):
                return self.assigner.store([node for node in made if node in self.stored], where)
            case statements.Assign():
                return self.assigner.assign(statement, where)
            case statements.Call():
                return CallLowering(self.assigner, statement, where).nests()
            case statements.Verify(check):
                return self.assigner.check(check, where)
            case statements.Fail(error, message):
                return [(block_at("fail", Raise(Number(np.True_), error, message), where, None),)]
            case statements.Leave(symbol, condition):
                before, value = self.assigner.scalar(condition, where)
                return [
                    *before,
                    (block_at("leave", Exit(value, str(where.names[symbol])), where, condition.where),),
                ]
            case statements.Repeat(symbol, body):
                loop = Loop(self.lets.loop_name(symbol), Index.of(UNBOUNDED), (), kind="while")
                return [
                    around([loop], self._statements(body, where.inside(loop, [Index.of(loop.name)], symbol)))
                ]
            case statements.ForRange():
                return self._for_range(statement, where)
            case statements.Branch():
                return self._branch(statement, where)
            case statements.Let():
                raise AssertionError("a `Let` encloses what follows it, and so is lowered with that")
            case unknown:
                assert_never(unknown)

    def _for_range(self, statement: statements.ForRange, where: Enclosure) -> list[Nest]:
        ends = where.index(statement.start), where.index(statement.stop)

        def build(where: Enclosure, aliases: dict[Index, Index]) -> list[Nest]:
            start, stop = (aliases.get(end, end) for end in ends)
            lowest = where.span(start)[0]
            extent = where.span(stop)[1] - lowest
            extent = extent if where.is_nonnegative(extent) else maximum(extent, 0)
            loop = Loop(self.lets.loop_name(statement.symbol, "i"), extent, (), lowest)
            counter = Index.of(loop.name)
            inside = where.inside(loop, [counter - start, stop - 1 - counter], statement.symbol)
            return [around([loop], self._statements(statement.body, inside))]

        return self.lets.exactly(ends, where, build)

    def _branch(self, statement: statements.Branch, where: Enclosure) -> list[Nest]:
        if isinstance(statement.condition, Node):
            before, value = self.assigner.scalar(statement.condition, where)
        else:
            cases = [tuple(map(where.index, case)) for case in statement.condition]
            if parts := budgets.within_budget(_TEST_BUDGET, partial(self._as_domains, cases, where)):
                return self._statements(statement.body, parts[0]) + self._statements(
                    statement.otherwise, parts[1]
                )
            tests: list[Expression] = [Holds(case or (ZERO,)) for case in cases]
            before, value = [], reduce(lambda a, b: applied("bitwise_or", a, b), tests)
        location = statement.condition.where if isinstance(statement.condition, Node) else None
        inside, definition = self.lets.let(value, where, location, kind="if")
        sides = self._statements(statement.body, inside.at(1)) + self._statements(
            statement.otherwise, inside.at(0)
        )
        return [*before, around(inside.loops[-1:], [(definition,), *sides])]

    def _as_domains(self, cases: list[tuple[Index, ...]], where: Enclosure) -> list[Enclosure] | None:
        """The two sides, if the test may become a part of the domains. Otherwise it runs as one on data."""
        bounds = [bound for case in cases for bound in case]
        if not all(map(where.is_exact, bounds)):
            return None
        parts = (part for bound in bounds for part in bound.compounds() if part.kind in ("//", "%"))
        divisions = self._divisions[where.axes[:1]] | {
            (part.left, part.right) for part in parts if not part.left.variables.isdisjoint(where.axes)
        }
        if len(divisions) > _MOST_DIVISIONS:
            return None
        nothing = isl.Set.empty(where.domain.get_space())
        taken = reduce(isl.Set.union, (where.points([], case) for case in cases), nothing)
        sides = [where.restricted(taken), where.restricted(where.domain.subtract(taken))]
        if any(side.domain.n_basic_set() > _MOST_PIECES for side in sides):
            return None
        self._divisions[where.axes[:1]] = divisions
        return sides


def _has_loop(nest: Nest) -> bool:
    return any(isinstance(tree, Loop) for tree in nest)
