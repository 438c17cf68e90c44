"""Finds the nodes and variables that lie between the inputs and the outputs. Only they have cotangents."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NoReturn, TypeAlias

from looptc.errors import Location, TraceError, explain
from looptc.graph import nodes
from looptc.graph.gradients.complex_rules import involves_complex
from looptc.graph.gradients.derivatives import STEPS
from looptc.graph.gradients.rules import has_rule
from looptc.graph.nodes import Node, Variable, operation_name, root_of
from looptc.graph.statements import Assign, Call, Made, Statements, walk
from looptc.support.walk import postorder

Item: TypeAlias = Node | Variable | Call


def active_items(
    body: Statements, inputs: Sequence[Node], outputs: Sequence[Node], linear: Container[Variable]
) -> set[Item]:
    """Refuses whatever is among them and has no derivative. Calls that fill the `linear` ones have one."""
    sources: dict[Item, list[Item]] = defaultdict(list)
    for statement in walk(body):
        match statement:
            case Made(made):
                sources.update({node: _sources(node) for node in made})
            case Assign(targets, values):
                for target, value in zip(targets, values, strict=True):
                    sources[root_of(target)].append(value)
            case Call(_, _, operands, targets, changed):
                sources[statement] = [*operands, *map(root_of, targets[:changed])]
                for target in targets:
                    sources[root_of(target)].append(statement)
    users: dict[Item, list[Item]] = defaultdict(list)
    for item, own in sources.items():
        for source in own:
            users[source].append(item)
    active = _reached(inputs, users) & _reached(outputs, sources)
    ordered = [item for item in sources if item in active]
    # A routine's name says more than the operations around its call.
    for call in (item for item in ordered if isinstance(item, Call)):
        if not any(root_of(target) in linear for target in call.targets):
            _refuse(f"`{call.callee.name}`", call.where)
    for node in (item for item in ordered if isinstance(item, Node)):
        _require_rule(node)
    return active


def _sources(node: Node) -> list[Item]:
    """An integer passes on only what a view of a float's bits gave it, so that a view back is refused."""
    if isinstance(node.operation, nodes.Read):
        return [node.operation.variable]
    name = node.operation.name if isinstance(node.operation, nodes.Elementwise) else ""
    if (name in STEPS and node.dtype.kind != "c") or node.dtype.kind == "b":
        return []
    is_inexact = node.dtype.kind not in "biu"
    return [x for x in node.inputs if name == "bit_cast" or (x.dtype.kind not in "biu") == is_inexact]


def _reached(starts: Iterable[Item], edges: dict[Item, list[Item]]) -> set[Item]:
    return set(postorder(starts, lambda item: edges.get(item, ())))


def _require_rule(node: Node) -> None:
    operation = node.operation
    if isinstance(operation, nodes.Read) and operation.variable.shape is None:
        _refuse("a container that grows, or an array whose shape changes,", node.where)
    if not has_rule(node):
        name = getattr(operation, "name", None) or operation_name(operation)
        _refuse(
            "a view of a float's bits"
            if name == "bit_cast"
            else f"`{name}`{' of complex numbers' * involves_complex(node)}",
            node.where,
        )


def _refuse(what: str, where: Location | None) -> NoReturn:
    advice = "Compute it outside the function, or from arguments that are not differentiated."
    raise TraceError(explain(f"{what} cannot be differentiated", advice, where))
