"""Records the reverse run: each statement's adjoint, from the last to the first.

for i: a[i] = sin(a[i - 1])   ->   for i, backwards: d = da[i]; da[i] = 0; da[i - 1] += d * cos(kept[i])

A variable's adjoint holds the cotangent of what the variable held at the same point of the forward run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

from looptc.graph import nodes
from looptc.graph.gradients.activity import Item
from looptc.graph.gradients.kept_values import KeptValues
from looptc.graph.gradients.outline import ForwardOutline
from looptc.graph.gradients.rules import CotangentRules
from looptc.graph.nodes import Node, Variable, ancestors, root_of
from looptc.graph.outline import Path, Site, runs_once
from looptc.graph.recorder import Recorder
from looptc.graph.statements import (
    Assign,
    Branch,
    Call,
    ForRange,
    Loop,
    Made,
    Statement,
    Statements,
    operands,
    walk,
)
from looptc.support.lines import at_line
from looptc.symbolic.dims import Dim

_ASSIGNABLE = nodes.SliceView | nodes.TransposeView | nodes.ReshapeView


@dataclass(frozen=True)
class _Part:
    """The cotangent of what `views`, one after the other, show of a node. The rest of that is zero."""

    views: tuple[Node, ...]
    value: Node


@dataclass
class _Stretch:
    """Statements that all run if the first does, and the cotangents that wait for their nodes' turn."""

    nodes: set[Node]
    waiting: dict[Node, list[_Part]] = field(default_factory=lambda: defaultdict(list))


class Sweep:
    """`special` has, for some loops, another way to reverse them."""

    def __init__(
        self, builder: Recorder, outline: ForwardOutline, active: set[Item], outputs: Sequence[Node]
    ) -> None:
        self.builder, self.outline, self.active = builder, outline, active
        self.memory = KeptValues(builder, outline)
        self.special: dict[Statement, Callable[[Sweep], None]] = {}
        has_choices = any(isinstance(x, Branch) for x in walk(outline.body)) or any(
            isinstance(x, Node) and x.operation == nodes.Elementwise("where") for x in active
        )
        self._rules = CotangentRules(builder, self.memory.new, self.memory.value, has_choices)
        self.used = set(ancestors([*outputs, *(x for own in walk(outline.body) for x in operands(own))]))
        self._locals: dict[Path, list[Variable]] = defaultdict(list)
        for variable in filter(active.__contains__, list(outline.writes)):
            self._locals[outline.home(variable, self.used)].append(variable)
        # The nodes whose cotangents come from statements inside others, and so need a variable.
        self._gathering: set[Node] = set()
        self._adjoints: dict[Variable | Node, Variable] = {}
        # Adjoints that are zero, though that has not been stored yet.
        self._cleared: dict[Variable, None] = {}
        self._results: dict[Node, Node | None] = {}
        self._stretch = _Stretch(set())

    def run(self, inputs: Sequence[Node], seeds: Sequence[tuple[Node, Node]]) -> list[Node]:
        """The inputs' cotangents, given those of some nodes."""
        self._results, self._adjoints, self._cleared = dict.fromkeys(inputs), {}, {}
        self.memory.rewind()
        self._list(self.outline.body, (), seeds=seeds)
        return [self._results[x] or self._rules.zeros(x.shape, x.dtype) for x in inputs]

    def adjoint(self, of: Variable | Node) -> Node:
        """The whole of it, to read or to assign to."""
        variable = self._adjoints.get(of) or self._declare(of)
        self._store_zeros([variable] * (variable in self._cleared))
        return self.builder.target(variable)

    def give(self, node: Node, cotangent: Node, site: Site) -> None:
        self._give(node, _Part((), cotangent), site)

    def accumulate(self, of: Variable | Node, cotangent: Node) -> None:
        """From inside statements that follow the node's own."""
        self._gathering.update([of] if isinstance(of, Node) else [])
        self._add_to(of, [_Part((), cotangent)])

    def _declare(self, of: Variable | Node) -> Variable:
        assert of.shape is not None
        name = f"d_{of.name}" if isinstance(of, Variable) else "cotangent"
        variable = self._adjoints[of] = Variable(name, of.dtype, self.memory.new.shape(of.shape))
        self._cleared[variable] = None
        return variable

    def _store_zeros(self, variables: Sequence[Variable]) -> None:
        for variable in variables:
            del self._cleared[variable]
            whole = self.builder.target(variable)
            self.builder.store(whole, self._rules.zeros(whole.shape, whole.dtype))

    def _list(
        self,
        body: Statements,
        path: Path | None,
        symbols: Mapping[str, Dim] | None = None,
        seeds: Sequence[tuple[Node, Node]] = (),
    ) -> None:
        """There is no `path` for the rest of a list."""
        outer, before = self._stretch, set(self._adjoints.values())
        self._stretch = _Stretch(set())
        with self.memory.scope(symbols):
            own = self._arrive(body)
            for node, cotangent in seeds:
                self.give(node, cotangent, self.outline.sites.get(node, Site(0)))
            for variable in self._locals[path] if path is not None else ():
                if not self.outline.varies_inside(*variable.shape or ()):
                    self._declare(variable)
            if any(map(self._is_active, rest := body[len(own) :])):
                self._store_zeros(list(self._cleared))
                with self.builder.only_if(self.memory.was_passed(own[-1])):
                    self._list(rest, None)
            for statement in filter(self._is_active, reversed(own)):
                self._reverse(statement)
        self._store_zeros([variable for variable in self._cleared if variable in before])
        self._stretch, self._cleared = outer, {}
        self._adjoints = {of: variable for of, variable in self._adjoints.items() if variable in before}

    def _arrive(self, body: Statements) -> Statements:
        """Prepares the statements up to the first that may leave a loop, and gives them."""
        for count, statement in enumerate(body, 1):
            self.memory.arrive_at(statement)
            made = self.outline.made_at(statement)
            self._stretch.nodes.update(made)
            for node in filter(self._gathering.__contains__, made):
                self._declare(node)
            for variable in self._locals[self.outline.sites[statement].path]:
                # Its shape may use a symbol of this list.
                is_first = self.outline.is_inside(self.outline.writes[variable][0], statement)
                if is_first and self.outline.varies_inside(*variable.shape or ()):
                    self._declare(variable)
            if self.outline.exits[statement]:
                return body[:count]
        return body

    def _is_active(self, statement: Statement) -> bool:
        return any(
            not self.active.isdisjoint(own.nodes if isinstance(own, Made) else map(root_of, own.targets))
            for own in walk((statement,))
            if isinstance(own, Made | Assign | Call)
        )

    def _reverse(self, statement: Statement) -> None:
        site = self.outline.sites[statement]
        if isinstance(statement, Made):
            for node in filter(self.active.__contains__, reversed(statement.nodes)):
                at_line(node.where, partial(self._node, node, site))
        elif isinstance(statement, Assign | Call):
            at_line(statement.where, partial(self._assignment, statement, site))
        elif isinstance(statement, Branch | Loop):
            self._store_zeros(list(self._cleared))
            self._nested(statement, site.path)

    def _nested(self, statement: Branch | Loop, path: Path) -> None:
        builder, memory = self.builder, self.memory
        body = partial(self._list, statement.body, (*path, (statement, True)))
        if isinstance(statement, Branch):
            test = statement.condition
            condition = memory.value(test) if isinstance(test, Node) else memory.new.test(test)
            otherwise = partial(self._list, statement.otherwise, (*path, (statement, False)))
            with builder.only_if(condition, otherwise):
                body()
        elif statement in self.special:
            self.special[statement](self)
        elif runs_once(statement):
            body({statement.symbol: 0})
        else:
            trips = memory.trips(statement)
            last = trips - 1 + memory.new.dim(statement.start if isinstance(statement, ForRange) else 0)
            with builder.loop(builder.shapes.labels[statement.symbol], 0, trips) as counter:
                body({statement.symbol: last - counter})

    def _assignment(self, statement: Assign | Call, site: Site) -> None:
        builder, given = self.builder, []
        values = statement.values if isinstance(statement, Assign) else [None] * len(statement.targets)
        for target, value in reversed([*zip(statement.targets, values, strict=True)]):
            if (variable := root_of(target)) not in self.active:
                continue
            read, *views = ancestors([target])
            cotangent = self._viewed(self.adjoint(variable), views)
            if isinstance(statement, Call) and statement in self.active:
                given.append((statement.operands[0], builder.transposes[variable](cotangent)))
            if (
                len(values) == 1
                and value
                and _adds_to(target, value)
                and self.outline.is_current(read, variable, site)
            ):
                # What was there passes its cotangent on unchanged.
                value, cotangent = value.inputs[1], self._rules.cotangent(value, 1, cotangent)
            elif views:
                builder.store(cotangent, self._rules.zeros(cotangent.shape, cotangent.dtype))
            else:
                self._cleared[self._adjoints[variable]] = None
            given += [(value, cotangent)] if value else []
        for value, cotangent in given:
            self.give(value, cotangent, site)

    def _viewed(self, whole: Node, views: Sequence[Node]) -> Node:
        return reduce(lambda base, view: self.memory.new.node(view, [base]), views, whole)

    def _give(self, node: Node, part: _Part, site: Site) -> None:
        if node not in self.active:
            return
        if isinstance(node.operation, nodes.Broadcast):
            # Summed at once, each product's cotangent is a product too.
            self.give(node.inputs[0], self._rules.cotangent(node, 0, self._total([part])), site)
        elif node in self._stretch.nodes:
            self._stretch.waiting[node].append(part)
        elif isinstance(node.operation, nodes.Read) and self.outline.is_current(node, root_of(node), site):
            self._add_to(node.operation.variable, [part])
        else:
            self._gathering.add(node)
            self._add_to(node, [part])

    def _node(self, node: Node, site: Site) -> None:
        parts = self._stretch.waiting.pop(node, [])
        if node in self._gathering:
            parts.append(_Part((), self.adjoint(node)))
        if not parts:
            return
        if node in self._results:
            self._results[node] = self._total(parts)
        elif isinstance(node.operation, nodes.Read):
            self._add_to(node.operation.variable, parts)
        elif isinstance(node.operation, _ASSIGNABLE):
            for part in parts:
                self._give(node.inputs[0], _Part((node, *part.views), part.value), site)
        else:
            total = self._total(parts)
            for position, source in enumerate(node.inputs):
                if source in self.active and source.dtype.kind not in "biu":
                    self.give(source, self._rules.cotangent(node, position, total), site)

    def _total(self, parts: Sequence[_Part]) -> Node:
        wholes = (
            reduce(
                lambda value, view: self._rules.cotangent(view, 0, value), reversed(part.views), part.value
            )
            for part in parts
        )
        return self.builder.fold("add", wholes)

    def _add_to(self, of: Variable | Node, parts: Sequence[_Part]) -> None:
        builder, estimate = self.builder, self.builder.shapes.estimate
        variable = self._adjoints.get(of) or self._declare(of)
        # Parts that cover most of it, as a stencil's do, are added in one pass.
        large = [
            x for x in parts if not x.views or 2 * estimate(*x.value.shape) > estimate(*variable.shape or ())
        ]
        parts = [part for part in parts if part not in large]
        if large and variable in self._cleared:
            del self._cleared[variable]
            builder.store(variable, self._total(large))
        elif large:
            parts.append(_Part((), self._total(large)))
        for part in parts:
            target = self._viewed(self.adjoint(of), part.views)
            builder.store(target, builder.apply("add", target, part.value))


def _adds_to(target: Node, value: Node) -> bool:
    is_sum = value.operation in (nodes.Elementwise("add"), nodes.Elementwise("subtract"))
    return is_sum and value.inputs[0] is target
