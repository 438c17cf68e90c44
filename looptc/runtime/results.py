"""Builds a function's result from a kernel's outputs and the call's arguments."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias, assert_never

import numpy as np
import optree

from looptc.graph.nodes import DType, NDArray
from looptc.graph.views import ViewOp
from looptc.symbolic.dims import Dim, Shape
from looptc.symbolic.index import Index


@dataclass(frozen=True)
class FromOutput:
    index: int
    is_python_number: bool = False


@dataclass(frozen=True)
class FromBlock:
    """An output that is the address of an array's data or, from a GPU, a function of its shape and type."""

    index: int
    shape: Shape
    dtype: DType


@dataclass(frozen=True)
class FromArgument:
    position: int
    view_ops: tuple[ViewOp, ...]


@dataclass(frozen=True)
class FromSize:
    dim: Dim


@dataclass(frozen=True)
class Fixed:
    value: object


ResultSource: TypeAlias = FromOutput | FromBlock | FromArgument | FromSize | Fixed


@dataclass(frozen=True)
class Finish:
    """Copies written arguments back, and builds the result. It holds nothing of the example arrays.

    `slots` gives each leaf's recipe by its number, so that an array returned twice is made once.
    `symbols` reads the arguments' symbols from the leaves. `computed` has the outputs that hold the rest.
    """

    structure: optree.PyTreeSpec
    recipes: tuple[ResultSource, ...]
    slots: tuple[int, ...]
    written: Mapping[int, int]
    symbols: Mapping[str, Callable[[Sequence[Any]], int]]
    computed: Mapping[str, int]

    def __call__(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
        def symbol_value(name: str) -> int:
            return int(outputs[self.computed[name]]) if name in self.computed else self.symbols[name](leaves)

        def size_of(dim: Dim) -> int:
            return dim if isinstance(dim, int) else Index.of(dim).evaluate(symbol_value)

        for position, index in self.written.items():
            leaves[position][...] = outputs[index]
        values = [_make(recipe, leaves, outputs, size_of) for recipe in self.recipes]
        return self.structure.unflatten([values[slot] for slot in self.slots])


def _make(
    recipe: ResultSource, leaves: Sequence[Any], outputs: Sequence[Any], size_of: Callable[[Dim], int]
) -> Any:
    match recipe:
        case FromOutput(index, is_python_number):
            return outputs[index].item() if is_python_number else outputs[index]
        case FromBlock(index, shape, dtype):
            take = outputs[index] if callable(outputs[index]) else partial(take_block, int(outputs[index]))
            return take([*map(size_of, shape)], dtype)
        case FromArgument(position, view_ops):
            array = leaves[position]
            for view_op in view_ops:
                is_on_gpu = hasattr(array, "after")
                array = array.after(view_op, size_of) if is_on_gpu else view_op.replay(array, size_of)
            return array
        case FromSize(dim):
            return size_of(dim)
        case Fixed(value):
            return value
        case unknown:
            assert_never(unknown)


def take_block(address: int, shape: list[int], dtype: DType) -> NDArray:
    """Copies memory that the kernel allocated into an array, and frees it."""
    try:
        array = np.empty(shape, dtype)
        if array.size:
            ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array
    finally:
        _free()(ctypes.c_void_p(address))


@cache
def _free() -> Any:
    free = ctypes.CDLL(None).free
    free.restype = None
    return free
