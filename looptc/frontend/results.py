"""Splits what a traced function returned into graph outputs, and a recipe for rebuilding it from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import optree

from looptc.errors import Location, TraceError, explain
from looptc.frontend.arguments import flatten_tree
from looptc.frontend.in_place import write_in_place
from looptc.frontend.outputs import Outputs, has_scoped_shape, take_block
from looptc.frontend.python.stand_ins import real_object
from looptc.frontend.trace import Argument, ArrayArgument, IntArgument, StaticArgument
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import SymbolicInt, SymbolicNumber, number_node
from looptc.frontend.tracer.views import Step, Storage
from looptc.graph.nodes import DType, Node
from looptc.support.weak import Weak, strong
from looptc.symbolic.dims import Dim, Shape, to_index

_IMMUTABLE = (type(None), Number, str, bytes, np.generic, np.dtype, type, Enum, range)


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
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class FromSize:
    dim: Dim


@dataclass(frozen=True)
class Fixed:
    value: object


Recipe: TypeAlias = FromOutput | FromBlock | FromArgument | FromSize | Fixed


@dataclass(frozen=True)
class Finish:
    """Copies written arguments back, and builds the result. It holds nothing of the example arrays.

    `slots` gives each leaf's recipe by its number, so that an array returned twice is made once.
    `symbols` gives the leaf, and for a size the axis, that each symbol takes its value from, and
    `computed` the output that holds each of the other symbols.
    """

    structure: optree.PyTreeSpec
    recipes: tuple[Recipe, ...]
    slots: tuple[int, ...]
    written: Mapping[int, int]
    symbols: Mapping[str, tuple[int, int | None]]
    computed: Mapping[str, int]

    def __call__(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
        def symbol_value(name: str) -> int:
            if name in self.computed:
                return int(outputs[self.computed[name]])
            position, axis = self.symbols[name]
            return int(leaves[position] if axis is None else leaves[position].shape[axis])

        def size_of(dim: Dim) -> int:
            return dim if isinstance(dim, int) else to_index(dim).evaluate(symbol_value)

        for position, index in self.written.items():
            leaves[position][...] = outputs[index]
        values = [_make(recipe, leaves, outputs, size_of) for recipe in self.recipes]
        return self.structure.unflatten([values[slot] for slot in self.slots])


def _make(
    recipe: Recipe, leaves: Sequence[Any], outputs: Sequence[Any], size_of: Callable[[Dim], int]
) -> Any:
    match recipe:
        case FromOutput(index, is_python_number):
            return outputs[index].item() if is_python_number else outputs[index]
        case FromBlock(index, shape, dtype):
            take = outputs[index] if callable(outputs[index]) else partial(take_block, int(outputs[index]))
            return take([*map(size_of, shape)], dtype)
        case FromArgument(position, steps):
            array = leaves[position]
            for step in steps:
                is_on_gpu = hasattr(array, "after")
                array = array.after(step, size_of) if is_on_gpu else step.replay(array, size_of)
            return array
        case FromSize(dim):
            return size_of(dim)
        case Fixed(value):
            return value


def split_result(
    result: Any, arguments: Sequence[Argument], storages: Mapping[int, Storage], where: Location | None
) -> tuple[tuple[Node, ...], Finish | None, bool]:
    """The graph's outputs, and the `finish` and `returns_tuple` of a `Trace`."""
    leaves, structure = flatten_tree(result)
    outputs = Outputs()
    distinct = {id(leaf): leaf for leaf in leaves}
    recipes = [_recipe(leaf, outputs, arguments, where) for leaf in distinct.values()]
    numbers = {identity: number for number, identity in enumerate(distinct)}
    slots = tuple(numbers[id(leaf)] for leaf in leaves)
    if not outputs:
        write_in_place(storages)
    written = {}
    for position, storage in storages.items():
        if storage.written and storage.variable is None:
            assert isinstance(storage.source, Node)
            written[position] = outputs.add(storage.source)
    is_tuple = type(result) is tuple and structure.is_one_level()
    are_outputs = [recipes[slot] for slot in slots] == [FromOutput(k) for k in range(len(outputs))]
    if outputs and are_outputs and (is_tuple or structure.is_leaf()):
        return outputs.finish(), None, is_tuple
    finish = Finish(structure, tuple(recipes), slots, written, _symbols(arguments), outputs.symbols)
    return outputs.finish(), finish, False


def _recipe(leaf: Any, outputs: Outputs, arguments: Sequence[Argument], where: Location | None) -> Recipe:
    if isinstance(leaf, SymbolicInt):
        outputs.export([leaf.dim])
        return FromSize(leaf.dim)
    if isinstance(leaf, SymbolicNumber):
        return FromOutput(outputs.add(number_node(leaf)), is_python_number=True)
    if isinstance(leaf, Tracer | np.ndarray):
        array = as_array(leaf)
        node = array.node
        if array.storage.position is not None:
            for step in array.steps:
                outputs.export((*getattr(step, "starts", ()), *getattr(step, "shape", ())))
            return FromArgument(array.storage.position, array.steps)
        index = outputs.add(node)
        return FromBlock(index, node.shape, node.dtype) if has_scoped_shape(node) else FromOutput(index)
    leaf = real_object(leaf)
    for position, argument in enumerate(arguments):
        if isinstance(argument, StaticArgument) and strong(argument.value) is leaf:
            return FromArgument(position, ()) if isinstance(argument.value, Weak) else Fixed(leaf)
    if isinstance(leaf, _IMMUTABLE):
        return Fixed(leaf)
    advice = "Return arrays and numbers, alone or in tuples, named tuples, lists and dicts."
    raise TraceError(explain(f"a compiled function cannot return a {type(leaf).__name__}", advice, where))


def _symbols(arguments: Sequence[Argument]) -> dict[str, tuple[int, int | None]]:
    symbols: dict[str, tuple[int, int | None]] = {}
    for position, argument in enumerate(arguments):
        if isinstance(argument, IntArgument):
            symbols[argument.symbol] = position, None
        elif isinstance(argument, ArrayArgument):
            for axis, dim in enumerate(argument.shape):
                if not isinstance(dim, int):
                    symbols.setdefault(dim.name, (position, axis))
    return symbols
