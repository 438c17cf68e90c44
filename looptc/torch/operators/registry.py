"""The table of operators, and what is done around each: its arguments by name, and its results' types."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from looptc.frontend.numpy.namespace import operand
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.operands import as_dim, map_nested
from looptc.graph.builder import working_type
from looptc.graph.dtypes import BFLOAT16
from looptc.graph.nodes import DType

F = TypeVar("F", bound=Callable[..., Any])

aten, prims = torch.ops.aten, torch.ops.prims

_NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
DTYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES} | {torch.bfloat16: BFLOAT16}


@dataclass(frozen=True)
class Expected:
    """What PyTorch has worked out for one node. `shape` and `dtype` are those of its first result."""

    node: Node
    shape: tuple[Any, ...]
    dtype: DType

    @property
    def working(self) -> DType:
        return working_type(self.dtype)


@dataclass(frozen=True)
class AtenRule:
    """`body` takes an `Expected`, and then the arguments of the operator's schema, with defaults.

    If it `widens`, floats of 16 bits reach it as float32. One that `is_free` costs nothing to repeat.
    """

    body: Callable[..., Any]
    accepts: Callable[..., Any]
    widens: bool
    is_free: bool

    def apply(
        self, node: Node, args: Sequence[Any], kwargs: Mapping[str, Any], size_of: Callable[[Any], Any]
    ) -> Any:
        expected = node.meta["val"]
        first = next(x for x in tree_leaves(expected) if x is not None)
        arguments = _in_order(node, args, kwargs)
        out = Expected(node, tuple(map(size_of, first.shape)), DTYPES[first.dtype])
        result = self.body(out, *(map_nested(widened, arguments) if self.widens else arguments))

        def checked(found: Any, like: Any) -> Any:
            array = operand(found).astype(DTYPES[like.dtype], copy=False)
            shape = tuple(as_dim(size_of(extent)) for extent in like.shape)
            assert shapes_agree(array.dims, shape), f"{node.target} has given another shape than PyTorch's"
            return array

        if isinstance(expected, torch.Tensor):
            return checked(result, expected)
        return [
            None if x is None or y is None else checked(x, y) for x, y in zip(result, expected, strict=True)
        ]


LOWERINGS: dict[Any, AtenRule] = {}


def lowers(
    *operators: Any, accepts: Callable[..., Any] = lambda *_: True, widens: bool = True, is_free: bool = False
) -> Callable[[F], F]:
    """Each is one overload, or all of a name. `accepts` gets the arguments, with fake tensors among them."""

    def register(body: F) -> F:
        LOWERINGS.update(dict.fromkeys(operators, AtenRule(body, accepts, widens and not is_free, is_free)))
        return body

    return register


def lowering_for(node: Node) -> AtenRule | None:
    if not isinstance(node.target, torch._ops.OpOverload):
        return None
    lowering = LOWERINGS.get(node.target) or LOWERINGS.get(node.target.overloadpacket)
    results = [x for x in tree_leaves(node.meta.get("val")) if x is not None]
    operands = [x.meta.get("val") for x in node.all_input_nodes]
    tensors = [
        *results,
        *(x for x in operands if not isinstance(x, torch.SymInt | torch.SymFloat | int | float)),
    ]
    if lowering is None or not results or not all(map(_is_plain, tensors)):
        return None
    arguments = torch.fx.node.map_arg(_in_order(node, node.args, node.kwargs), lambda x: x.meta["val"])
    is_complex = any(isinstance(x, complex) for x in arguments)
    return lowering if not is_complex and lowering.accepts(*arguments) else None


def widened(value: Any) -> Any:
    return value.astype(working_type(value.dtype), copy=False) if isinstance(value, Tracer) else value


def _is_plain(value: Any) -> bool:
    """An empty tensor has cases of its own in most operators, and takes no time."""
    if not isinstance(value, torch.Tensor) or value.device.type != "cpu" or value.layout is not torch.strided:
        return False
    return value.dtype in DTYPES and not value.is_neg() and all(type(x) is not int or x for x in value.shape)


def _in_order(node: Node, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    later = node.target._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(parameter.name, parameter.default_value) for parameter in later)]
