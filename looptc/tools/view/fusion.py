"""What fusion did, as HTML: each graph beside the decisions that shaped it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from looptc.fusion.decisions import Decision, values_of
from looptc.fusion.fuse import Fused
from looptc.graph.nodes import Node
from looptc.tools.view.graph_picture import GraphPicture
from looptc.tools.view.graph_text import node_name
from looptc.tools.view.markup import Markup, counted, fold, joined, left_out, note, prose, tag

_MOST_OPERATIONS = 120
_MOST_GRAPHS = 8
_MOST_DECISIONS = 40
_ADVICE = "`program.decisions` lists them all."
_KEY = (
    "A bold box is stored, a thin one is computed where it is used, and a dashed one is a view. "
    "An orange edge passes through memory, from one group to another."
)


def fusion_html(fusions: Sequence[Fused]) -> Markup | None:
    """None if there is no work on whole arrays, as in a kernel of scalar statements."""
    graphs = [fused for fused in fusions if fused.graph.inputs and any(s.extents for s in fused.refinements)]
    parts: list[Markup | None] = []
    room = _MOST_OPERATIONS
    for fused in graphs[:_MOST_GRAPHS]:
        if room <= 0:
            break
        picture = GraphPicture(fused, room)
        room -= len(picture)
        refused = [decision for decision in fused.decisions if not decision.fused]
        numbers: dict[Node, list[int]] = defaultdict(list)
        for number, decision in enumerate(refused[:_MOST_DECISIONS], 1):
            numbers[values_of(decision)[0]].append(number)
        figure = tag("div.beside", picture.svg(numbers), tag("div", _decisions(fused.decisions, refused)))
        parts.append(joined([figure, left_out(picture.hidden, "operation")]))
    return joined([parts, left_out(len(graphs) - len(parts), "graph"), note(_KEY)]) if graphs else None


def _decisions(decisions: Sequence[Decision], refused: Sequence[Decision]) -> Markup:
    fused = [decision for decision in decisions if decision.fused]
    routed = [decision for decision in fused[:_MOST_DECISIONS] if decision.route]
    direct = [decision for decision in fused[:_MOST_DECISIONS] if not decision.route]
    items = [_item(decision, f"✕{k} refused") for k, decision in enumerate(refused[:_MOST_DECISIONS], 1)]
    items += [_item(decision, "fused") for decision in routed]
    plain = [_item(decision, "fused") for decision in direct]
    summary = f"{counted(len(plain), 'fusion')} with no change of axes"
    hidden = len(decisions) - len(items) - len(plain)
    return joined(
        [
            items,
            fold(summary, plain, is_open=not items) if plain else None,
            left_out(hidden, "decision", _ADVICE),
        ]
    )


def _item(decision: Decision, verdict: str) -> Markup:
    joint = " → " if decision.kind in ("vertical", "recompute") else " and "
    first, second = values_of(decision)
    route = " → ".join(map(str, decision.route or ())) if decision.fused else ""
    return tag(
        "div.item",
        tag("span.badge.green" if decision.fused else "span.badge.red", verdict),
        [
            " ",
            _value(first),
            joint,
            _value(second),
            tag("span.faint", f" · {decision.kind}"),
        ],
        tag("div.faint", prose(decision.reason)),
        tag("div.mono.t", route) if route else None,
    )


def _value(node: Node) -> Markup:
    line = None if node.where is None else tag("span.faint", f":{node.where.line}")
    return tag("span.mono", node_name(node), line, title=str(node.where or ""))
