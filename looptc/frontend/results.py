"""Splits what a traced function returned into graph outputs, and a recipe for rebuilding it from them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from numbers import Number
from types import FunctionType
from typing import Any

import numpy as np
import optree

from looptc.errors import Location, NeedsPython, TraceError, explain
from looptc.frontend.assembly import Assembly
from looptc.frontend.containers.lists import Tabled
from looptc.frontend.flow.births import Births
from looptc.frontend.flow.containers import Copies
from looptc.frontend.flow.optional import Maybe
from looptc.frontend.in_place import write_in_place
from looptc.frontend.inputs import Inputs
from looptc.frontend.numpy.dates import Dates
from looptc.frontend.numpy.real_or_complex import RealOrComplex
from looptc.frontend.outputs import Outputs, has_scoped_shape
from looptc.frontend.python.capture import Capture, is_plain
from looptc.frontend.python.changes import Ownership, refuse_effect
from looptc.frontend.python.purity import is_numpy_routine
from looptc.frontend.python.recipes import recipe_for
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import Encoded, is_whole
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import SymbolicInt, number_node
from looptc.frontend.tracer.stand_ins import ScalarType, StandIn, real_object
from looptc.frontend.tracer.storage import Storage
from looptc.graph.nodes import Node
from looptc.graph.views import sizes_in
from looptc.runtime.results import (
    FRESH,
    VIEW_OF_ARGUMENT,
    Finish,
    Fixed,
    FromArgument,
    FromBlock,
    FromChoice,
    FromOutput,
    FromParts,
    FromRecipe,
    FromSize,
    ResultSource,
)
from looptc.runtime.signature import StaticArgument, binders
from looptc.support.pytrees import MUTABLE_NODES, flatten_tree
from looptc.support.weak import Weak, strong

_IMMUTABLE = (type(None), Number, str, bytes, np.generic, np.dtype, type, Enum, range)


def split_result(
    result: Any, inputs: Inputs, where: Location | None
) -> tuple[tuple[Node, ...], Finish | None, bool]:
    """The graph's outputs, and the `finish` and `returns_tuple` of a `Trace`."""
    items: list[Any] = []
    leaves, structure = Assembly(_containers_kept(items, where), bool(inputs.aliases), where).flattened(
        result
    )
    outputs, recipes, numbers = Outputs(), list[ResultSource](), dict[int, int]()
    distinct = list({id(leaf): leaf for leaf in leaves}.values())
    owners = Counter(x.storage for x in distinct if isinstance(x, Tracer) and x.storage.position is None)
    if current().has_fallback:
        _refuse_unsure_sharing(distinct, owners)
        _refuse_shared_items(distinct, items)
    bases: dict[Storage, tuple[int, int | None]] = {}
    # A snapshot may be exported, and a C caller gives each result memory of its own.
    is_live = not current().part(Capture).reads.is_snapshot
    for leaf in distinct:
        is_array = (
            isinstance(leaf, Tracer)
            and not leaf.is_scalar
            and is_live
            and not isinstance(leaf, RealOrComplex | Encoded)
        )
        if is_array and (
            (owners[leaf.storage] > 1 and not leaf.storage.has_unsure_view) or leaf.storage.origin
        ):
            # Results that share memory are views of one output.
            if leaf.storage not in bases:
                bases[leaf.storage] = len(recipes), _origin_output(leaf.storage, outputs)
                recipes.append(_recipe(Tracer(leaf.storage), outputs, inputs, where))
            _export_views(leaf, outputs)
            number, origin = bases[leaf.storage]
            recipes.append(FromRecipe(number, leaf.view_ops, origin))
        else:
            recipes.append(_recipe(leaf, outputs, inputs, where))
        numbers[id(leaf)] = len(recipes) - 1
    slots, storages = tuple(numbers[id(leaf)] for leaf in leaves), inputs.storages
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
    symbols = {name: guard.read for name, guard in binders(inputs.arguments()).items()}
    finish = Finish(structure, tuple(recipes), slots, written, symbols, outputs.symbols)
    return outputs.finish(), finish, False


def _containers_kept(items: list[Any], where: Location | None) -> Callable[[Any], bool]:
    """The user's own containers are results as they are. Others are built anew, so none may come twice.

    Those that may be in a native container are added to `items`.
    """
    capture, seen = current().part(Capture), set[int]()

    def is_kept(value: Any) -> bool:
        factory = value.default_factory if type(value) is defaultdict else None
        is_traced = issubclass(type(factory), FunctionType | StandIn | ScalarType)
        if is_traced or (issubclass(type(value), dict) and not all(map(is_plain, value))):
            refuse_effect(
                "a result that has a dict whose keys or defaults are made as the function runs", where
            )
        if type(value) not in MUTABLE_NODES or capture.reads.is_snapshot:
            return False
        if capture.source_of(value) is not None:
            return True
        possible = current().part(Copies).possible(value)
        borrowed = [x for x in possible.values() if current().part(Ownership).is_borrowed(x)]
        if current().has_fallback and not (seen.isdisjoint(possible) and _told_apart(value, borrowed)):
            refuse_effect(
                f"a result that shares a {type(value).__name__} with another or with an argument", where
            )
        seen.update(possible)
        items.extend([value] * current().part(Births).is_item(value))
        return False

    return is_kept


def _told_apart(container: Any, borrowed: Sequence[Any]) -> bool:
    """Leaves a call to Python if it may return one of the user's containers, as a loop with no trip does.

    It does not, if an array in the container is fresh. False if there is no array to tell by.
    """
    if not borrowed:
        return True
    theirs = [x for other in borrowed for x in flatten_tree(other)[0] if isinstance(x, np.ndarray)]
    origins = [
        x.storage.origin for x in flatten_tree(container)[0] if isinstance(x, Tracer) and x.storage.origin
    ]
    if not origins or any(other is container for other in borrowed):
        return False
    if not all(isinstance(x, Tracer) and x.storage.position is not None for x in theirs):
        return False
    builder = current().builder
    is_old = builder.fold("logical_and", [builder.apply("not_equal", x, FRESH) for x in origins])
    builder.fail_if(is_old, NeedsPython, explain("a result may be a container that the caller holds"))
    return True


def _origin_output(storage: Storage, outputs: Outputs) -> int | None:
    if storage.origin is None:
        return None
    builder = current().builder
    is_view = builder.apply("equal", storage.origin, VIEW_OF_ARGUMENT)
    if any(rival.lends_views for rival in storage.rivals):
        builder.fail_if(
            is_view, NeedsPython, explain("a result is a view of an argument that a path has chosen")
        )
    return outputs.add(storage.origin)


def _refuse_unsure_sharing(leaves: Sequence[Any], owners: Counter[Storage]) -> None:
    """Results are copies of each other where only NumPy knows if they are views."""
    storages = {
        x.storage for x in leaves if isinstance(x, Tracer) and not x.is_scalar and x.storage.position is None
    }
    storages.update(
        x for leaf in leaves if isinstance(leaf, Tabled) for table in leaf.tables for x in table.witnesses
    )
    for storage in storages:
        is_unsure = storage.has_unsure_view and owners[storage] > 1
        if is_unsure or any(
            other in storages or other.position is not None for other in storage.perhaps_shared
        ):
            raise TraceError(explain("a result may or may not share memory with another array"))
        if not storage.rivals.isdisjoint(storages):
            raise TraceError(explain("two results share memory on only some paths"))


def _refuse_shared_items(leaves: Sequence[Any], lists: Sequence[Any]) -> None:
    """An item is read as a copy, which must not come back beside anything else that may hold it."""
    kinds = (table.kind for leaf in leaves if isinstance(leaf, Tabled) for table in leaf.tables)
    storages = {x.storage for x in leaves if isinstance(x, Tracer) and not x.is_scalar}
    witnesses = Counter(witness for storage in storages for witness in storage.witnesses)
    if len(lists) + any(kind and kind.lists for kind in kinds) > 1 or any(
        count > 1 or witness.perhaps_shared for witness, count in witnesses.items()
    ):
        raise TraceError(explain("a result may be an item of a container, and so the same as another value"))


def _put_together(structure: optree.PyTreeSpec, *leaves: Any) -> Any:
    return structure.unflatten(leaves)


def _export_views(array: Tracer, outputs: Outputs) -> None:
    for view_op in array.view_ops:
        outputs.export(sizes_in(view_op))


def _recipe(leaf: Any, outputs: Outputs, inputs: Inputs, where: Location | None) -> ResultSource:
    if type(leaf) is Maybe:
        parts, structure = flatten_tree(leaf.value, is_leaf=is_whole)
        if (
            any(isinstance(x, np.ndarray | list | dict) for x in (leaf.value, *parts))
            and current().has_fallback
        ):
            raise TraceError(explain("a result is None on some paths, and an array or a container on others"))
        recipes = (_recipe(part, outputs, inputs, where) for part in parts)
        value = FromParts(partial(_put_together, structure), tuple(recipes))
        return FromChoice(outputs.add(number_node(leaf.is_none)), Fixed(None), value)
    if isinstance(leaf, SymbolicInt):
        outputs.export([leaf.dim])
        return FromSize(leaf.dim)
    capture = current().part(Capture)
    if not (isinstance(leaf, Tabled | Encoded) and capture.source_of(leaf)):
        if isinstance(leaf, Encoded) and not (isinstance(leaf, Dates) and current().can_restart):
            leaf.refuse("on only some paths, a result")
        if recipe := recipe_for(leaf, outputs.add, lambda part: _recipe(part, outputs, inputs, where)):
            return recipe
    if issubclass(type(leaf), Tracer | np.ndarray) and not isinstance(leaf, Encoded):
        array = as_array(leaf)
        node = array.node
        if array.storage.position is not None:
            _export_views(array, outputs)
            return FromArgument(array.storage.position, array.view_ops)
        if array.storage.is_frozen:
            raise TraceError(
                explain("a captured array whose values are compiled in cannot be a result", where=where)
            )
        index = outputs.add(node)
        if has_scoped_shape(node):
            return FromBlock(index, node.shape, node.dtype)
        return FromOutput(index, is_array_of_rank_0=not (node.shape or array.is_scalar))
    real, place = capture.source_of(leaf) or (real_object(leaf), None)
    if not issubclass(type(real), StandIn) and (isinstance(real, _IMMUTABLE) or is_numpy_routine(real)):
        return Fixed(real)
    for position, argument in enumerate(inputs.arguments()):
        if isinstance(argument, StaticArgument) and strong(argument.value) is real:
            return FromArgument(position, ()) if isinstance(argument.value, Weak) else Fixed(real)
    if place is not None and not capture.reads.is_snapshot:
        return FromArgument(capture.reads.input(place, real), ())
    advice = "Return arrays and numbers, alone or in tuples, named tuples, lists and dicts."
    raise TraceError(explain(f"a compiled function cannot return a {leaf.__class__.__name__}", advice, where))
