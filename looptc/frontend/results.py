"""Splits what a traced function returned into graph outputs, and a recipe for rebuilding it from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from numbers import Number
from typing import Any

import numpy as np

from looptc.errors import Location, TraceError, explain
from looptc.frontend.in_place import write_in_place
from looptc.frontend.outputs import Outputs, has_scoped_shape
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import SymbolicInt, SymbolicNumber, number_node
from looptc.frontend.tracer.stand_ins import real_object
from looptc.frontend.tracer.storage import Storage
from looptc.graph.nodes import Node
from looptc.runtime.results import (
    Finish,
    Fixed,
    FromArgument,
    FromBlock,
    FromOutput,
    FromSize,
    ResultSource,
)
from looptc.runtime.signature import Argument, StaticArgument, binders
from looptc.support.pytrees import flatten_tree
from looptc.support.weak import Weak, strong

_IMMUTABLE = (type(None), Number, str, bytes, np.generic, np.dtype, type, Enum, range)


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
    symbols = {name: guard.read for name, guard in binders(arguments).items()}
    finish = Finish(structure, tuple(recipes), slots, written, symbols, outputs.symbols)
    return outputs.finish(), finish, False


def _recipe(
    leaf: Any, outputs: Outputs, arguments: Sequence[Argument], where: Location | None
) -> ResultSource:
    if isinstance(leaf, SymbolicInt):
        outputs.export([leaf.dim])
        return FromSize(leaf.dim)
    if isinstance(leaf, SymbolicNumber):
        return FromOutput(outputs.add(number_node(leaf)), is_python_number=True)
    if isinstance(leaf, Tracer | np.ndarray):
        array = as_array(leaf)
        node = array.node
        if array.storage.position is not None:
            for view_op in array.view_ops:
                outputs.export((*getattr(view_op, "starts", ()), *getattr(view_op, "shape", ())))
            return FromArgument(array.storage.position, array.view_ops)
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
