"""Compiles a part of an FX graph as one kernel, and calls it on tensors."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.node import map_arg

from looptc.api.function import kernel
from looptc.errors import PerformanceWarning
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.tracer.context import current, is_tracing
from looptc.frontend.tracer.operands import as_dim
from looptc.graph.dtypes import BFLOAT16
from looptc.runtime.pytorch import from_numpy
from looptc.torch.operators import lowering_for
from looptc.torch.sizes import evaluate, example_of, expression_of, is_size


class _NotTracing(Exception):
    """looptc has handed the call back to Python."""


class GraphKernel:
    """It takes a tensor for each of `inputs`, and then an int for each of `symbols`.

    If it cannot be compiled, it calls `report`, and PyTorch runs its nodes from then on.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Node],
        symbols: Sequence[Any],
        outputs: Sequence[Node],
        report: Callable[[], None],
    ) -> None:
        self._part, self._report = _Subgraph(nodes, inputs, symbols, outputs), report
        is_dynamic = bool(symbols) or any(
            isinstance(x, torch.SymInt) for node in inputs for x in node.meta["val"].shape
        )
        self.function = kernel(self._part, dynamic=is_dynamic)
        self._orders = [_moved(_memory_order(node)) for node in inputs]
        self._inverses = [_moved(_inverse(_memory_order(node))) for node in outputs]
        self._is_refused = False

    def run(self, *values: Any) -> Sequence[Any]:
        if not self._is_refused:
            try:
                results = self.function(*map(_as_array, values, self._orders), *values[len(self._orders) :])
            except (_NotTracing, IndexError, ZeroDivisionError):
                pass  # PyTorch raises its own error.
            except MemoryError:
                raise
            except Exception as error:
                self._is_refused = True
                self._report()
                cause = f"PyTorch runs {len(self._part.nodes)} operators that could not be compiled: {error}"
                warnings.warn(cause, PerformanceWarning, stacklevel=2)
            else:
                return [*map(_as_tensor, results, self._inverses)]
        return self._part.in_pytorch(values)


@dataclass(frozen=True, eq=False)
class _Subgraph:
    """As a function of arrays, whose axes are in the order in which PyTorch expects them in memory."""

    nodes: Sequence[Node]
    inputs: Sequence[Node]
    symbols: Sequence[Any]
    outputs: Sequence[Node]

    __name__ = "graph"

    def __call__(self, *values: Any) -> tuple[Any, ...]:
        if not is_tracing():
            raise _NotTracing
        arrays = [
            x.transpose(_inverse(_memory_order(node))) for x, node in zip(values, self.inputs, strict=False)
        ]
        symbols = self._symbols(arrays, values)
        for array, node in zip(arrays, self.inputs, strict=True):
            for extent, size in zip(array.shape, node.meta["val"].shape, strict=True):
                expected = as_dim(evaluate(expression_of(size), symbols))
                assert current().shapes.require(as_dim(extent), "==", expected), "a tensor has another shape"
        results = self._interpret(arrays, symbols, _lowered)
        pairs = zip(results, self.outputs, strict=True)
        return tuple(xp.array(xp.transpose(x, _memory_order(node))) for x, node in pairs)

    def in_pytorch(self, values: Sequence[Any]) -> list[Any]:
        tensors = values[: len(self.inputs)]
        return self._interpret(
            tensors,
            self._symbols(tensors, values),
            lambda node, args, kwargs, _: node.target(*args, **kwargs),
        )

    def _symbols(self, arrays: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
        symbols = dict(zip(self.symbols, values[len(arrays) :], strict=True))
        for array, node in zip(arrays, self.inputs, strict=True):
            for extent, size in zip(array.shape, node.meta["val"].shape, strict=True):
                symbols.setdefault(expression_of(size), extent)
        return symbols

    def _interpret(
        self, arrays: Sequence[Any], symbols: dict[Any, Any], apply: Callable[..., Any]
    ) -> list[Any]:
        values = dict(zip(self.inputs, arrays, strict=True))

        def size_of(size: Any) -> Any:
            return evaluate(expression_of(size), symbols)

        for node in self.nodes:
            args, kwargs = map_arg(
                (node.args, node.kwargs), lambda x: size_of(x.meta["val"]) if is_size(x) else values[x]
            )
            values[node] = (
                args[0][args[1]] if node.target is operator.getitem else apply(node, args, kwargs, size_of)
            )
        return [values[node] for node in self.outputs]


def _lowered(node: Node, args: Any, kwargs: Any, size_of: Callable[[Any], Any]) -> Any:
    lowering = lowering_for(node)
    assert lowering is not None
    return lowering.apply(node, args, kwargs, size_of)


def _memory_order(node: Node) -> tuple[int, ...]:
    """The axes by falling stride. One of extent 1 keeps its place."""
    value = node.meta["val"]
    long = [axis for axis, extent in enumerate(value.shape) if example_of(extent) > 1]
    by_stride = iter(sorted(long, key=lambda axis: -example_of(value.stride(axis))))
    return tuple(next(by_stride) if axis in long else axis for axis in range(value.ndim))


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


def _moved(order: tuple[int, ...]) -> tuple[int, ...] | None:
    return None if list(order) == sorted(order) else order


def _as_array(tensor: Any, order: tuple[int, ...] | None) -> Any:
    tensor = (tensor.permute(order) if order else tensor).contiguous()
    return (
        tensor.view(torch.uint16).numpy().view(BFLOAT16) if tensor.dtype is torch.bfloat16 else tensor.numpy()
    )


def _as_tensor(array: Any, order: tuple[int, ...] | None) -> Any:
    return from_numpy(array.transpose(order) if order else np.asarray(array))
