"""PyTorch's symbolic sizes, which are sympy expressions, as looptc's."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_dim
from looptc.frontend.tracer.scalars import python_int

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "ToFloat": lambda size: size * 1.0,
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow": lambda base, exponent: reduce(operator.mul, [base] * exponent),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    "Max": lambda *pair: python_int(current().shapes.maximum(*map(as_dim, pair))),
    "Min": lambda *pair: python_int(current().shapes.minimum(*map(as_dim, pair))),
}


def is_size(node: Node) -> bool:
    """Whether it is a number, which may be made from sizes."""
    return type(node.meta.get("val")) in (torch.SymInt, torch.SymFloat, int, float)


def expression_of(size: Any) -> Any:
    return sympy.sympify(size) if isinstance(size, int | float) else size.node.expr


def example_of(size: Any) -> int:
    """Its value in the call that is being compiled. Unlike `int`, this adds no guard."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def evaluate(expression: Any, symbols: Mapping[Any, Any]) -> Any:
    if expression.is_Symbol:
        return symbols[expression]
    if expression.is_Number:
        return int(expression) if expression.is_Integer else float(expression)
    operation, operands = (
        _OPERATIONS[type(expression).__name__],
        [evaluate(x, symbols) for x in expression.args],
    )
    return operation(*operands) if len(operands) == 1 else reduce(operation, operands)


def _can_evaluate(expression: Any) -> bool:
    if expression.is_Number or expression.is_Symbol:
        return True
    if type(expression).__name__ in ("Max", "Min") and not expression.is_integer:
        return False
    is_root = expression.is_Pow and not (expression.exp.is_Integer and expression.exp > 0)
    return (
        type(expression).__name__ in _OPERATIONS and not is_root and all(map(_can_evaluate, expression.args))
    )


def _sizes(node: Node) -> list[Any]:
    """Its value if it is a size, or else the extents of its tensors."""
    values = tree_leaves(node.meta.get("val"))
    sizes = (size for x in values for size in (x.shape if isinstance(x, torch.Tensor) else [x]))
    return [expression_of(size) for size in sizes if isinstance(size, torch.SymInt | torch.SymFloat)]


class SizeSources:
    """For each symbol, the argument of the graph that gives it: an int, or a tensor and an axis."""

    def __init__(self, graph: Graph) -> None:
        self._sources: dict[Any, tuple[Node, int | None]] = {}
        for node in graph.find_nodes(op="placeholder"):
            value = node.meta.get("val")
            for axis, size in enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]:
                if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.hint is not None:
                    self._sources.setdefault(size.node.expr, (node, axis))

    def cover(self, node: Node) -> bool:
        """Whether a kernel could work out all the sizes that the node has or takes."""
        nodes = (node, *node.all_input_nodes)
        tensors = (
            x for one in nodes for x in tree_leaves(one.meta.get("val")) if isinstance(x, torch.Tensor)
        )
        has_examples = all(
            x.node.hint is not None for t in tensors for x in t.stride() if isinstance(x, torch.SymInt)
        )
        sizes = (size for one in nodes for size in _sizes(one))
        return has_examples and all(
            _can_evaluate(x) and x.free_symbols <= self._sources.keys() for x in sizes
        )

    def beyond(self, nodes: Iterable[Node], inputs: Iterable[Node]) -> dict[Any, tuple[Node, int | None]]:
        """The sources of the symbols that the nodes use, but that are no extent of the inputs."""
        given = {size for node in inputs for size in _sizes(node)}
        used = (size for node in nodes for one in (node, *node.all_input_nodes) for size in _sizes(one))
        needed = {symbol for size in used for symbol in size.free_symbols} - given
        return {symbol: source for symbol, source in self._sources.items() if symbol in needed}
