"""A table as NumPy would convert its list, and the order in which Python would sort it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import optree

from looptc.errors import NeedsPython, explain
from looptc.frontend.containers.comparisons import leave_nan_to_python
from looptc.frontend.containers.items import Inner, ItemType, type_of
from looptc.frontend.containers.ragged import Ragged
from looptc.frontend.containers.tables import ItemTable
from looptc.frontend.flow.state import Slot
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.integers import fail_if
from looptc.frontend.tracer.operands import as_array, map_nested
from looptc.frontend.tracer.traced import call
from looptc.frontend.tracer.widened import number_of

_CONVERTING = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.fromiter)
# Each takes the items as arrays of at least this rank, and joins them along this axis.
_JOINING = {np.vstack: (2, 0), np.hstack: (1, 1), np.column_stack: (2, 1)}


def call_on_table(
    owner: Any, table: ItemTable, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """The call, with the array that NumPy would make in the place of the `owner`."""
    is_first = bool(args) and args[0] is owner
    if is_first and function in (np.stack, np.concatenate, *_JOINING):
        fail_if(
            table.size == 0,
            ValueError,
            f"need at least one array to {'stack' if function is np.stack else 'concatenate'}",
        )
        if isinstance(table, Ragged):
            return table.concatenated(function, *(x != 0 for x in (*args[1:], *kwargs.values())))
        return _joined(function, _as_array(table, None, checks_length=False), *args[1:], **kwargs)
    dtype = None
    if is_first and function in _CONVERTING:
        dtype = args[1] if args[1:] else kwargs.get("dtype")
        if function is np.fromiter and len(args) + len(kwargs) > 2:
            raise table.refusal("`np.fromiter` with a count cannot be compiled")
        function = np.array
    elif function in (np.block, np.einsum, np.linalg.multi_dot, np.choose, np.select, np.lexsort):
        raise table.refusal(f"`np.{function.__name__}` of this list cannot be compiled")
    is_subscript = function.__name__ in ("getitem", "setitem") and not (args[2:] and args[2] is owner)
    array = _as_array(table, dtype, checks_length=not is_subscript)
    new_args, new_kwargs = map_nested(lambda x: array if x is owner else x, (tuple(args), dict(kwargs)))
    return call(function, *new_args, **new_kwargs)


def _joined(function: Any, rows: Any, axis: Any = 0) -> Any:
    if function is np.stack:
        return xp.moveaxis(rows, 0, axis).copy()
    if function is not np.concatenate:
        rank, axis = _JOINING[function]
        while rows.ndim <= rank:
            rows = rows[..., None] if function is np.column_stack else rows[:, None]
        axis = min(axis, rows.ndim - 2)
    if axis is None:
        return rows.flatten()
    if rows.ndim == 1:
        raise current().builder.fail(ValueError, explain("zero-dimensional arrays cannot be concatenated"))
    axis = np.lib.array_utils.normalize_axis_index(axis, rows.ndim - 1)
    shape = list(rows.shape[1:])
    shape[axis] *= rows.shape[0]
    return xp.moveaxis(rows, 0, axis).reshape(shape).copy()


def _as_array(table: ItemTable, dtype: Any, checks_length: bool) -> Any:
    kind = table.kind
    if kind is None:
        return xp.zeros(0, dtype or (np.float64 if checks_length else np.intp))
    array = _stacked(kind, table.arrays(), 1, dtype, table.refusal)
    # NumPy cannot see the type and the shape of the items of an empty list.
    if (
        checks_length
        and current().can_restart
        and (array.ndim > 1 or (dtype is None and array.dtype != np.float64))
    ):
        fail_if(table.size == 0, NeedsPython, "an array is made of an empty list")
    return array


def _stacked(
    kind: ItemType, columns: list[Any], depth: int, dtype: Any, refusal: Callable[[str], Exception]
) -> Any:
    """The columns have `depth` axes before those of an item."""
    leaves = []
    for entry, form, own in kind.leaves_with(columns):
        if isinstance(form, Inner) and (inner := type_of(form.site)):
            leaves.append(_stacked(inner, own, depth + 1, dtype, refusal))
        elif isinstance(entry, Slot) and not entry.options:
            leaves.append(_numbers(entry, own, dtype))
        else:
            raise refusal("NumPy is given a list of what are not numbers")

    def stack(structure: optree.PyTreeSpec) -> Any:
        return leaves.pop(0) if structure.is_leaf() else xp.stack([*map(stack, structure.children())], depth)

    return stack(kind.structure)


def _numbers(slot: Slot, columns: Sequence[Any], dtype: Any) -> Any:
    """One leaf of each item. Where tags say that the types differ, Python is left the rarer case."""
    values, *parts = columns
    if slot.kinds:
        widest = [number_of(kind) for kind in slot.kinds if np.dtype(kind) == values.dtype]
        if dtype is None:
            _require(xp.isin(parts[0], widest).any())
    elif slot.mixing:
        mixing = slot.mixing
        wide = np.result_type(values.dtype, mixing.python_type)
        if dtype is None and wide != mixing.python_type:
            _require(~parts[0].all())
        if dtype is None and wide != values.dtype:
            _require(parts[0].any())
        exact = mixing.constant or parts[1:]
        values = xp.where(parts[0], exact[0], values.astype(wide)) if exact else values.astype(wide)
    elif parts and dtype is None:
        _require(~parts[0].all())
    if dtype is None:
        return values
    result = values.astype(dtype)
    if result.dtype.kind in "iu" and not np.can_cast(values.dtype, dtype):
        # Unlike a cast, the conversion of a number raises if that does not fit.
        _require((result == xp.trunc(values)).all())
    return result


def _require(condition: Any) -> None:
    if current().can_restart:
        cause = explain("the type of an array depends on which items its list has")
        current().builder.fail_if(as_array(~condition).node, NeedsPython, cause)


def sorted_order(table: ItemTable, reverse: bool) -> Any:
    """The positions of the items, from the least. Equal ones keep their order, in reverse too."""
    kind, columns, keys = table.kind, table.arrays(), []
    assert kind is not None
    for entry, form, own in kind.leaves_with(columns):
        if (
            form is not None
            or not isinstance(entry, Slot)
            or entry.options
            or entry.kind.dtype.kind not in "biuf"
        ):
            raise table.refusal("only real numbers and tuples of them can be sorted")
        key = _numbers(
            entry, own, np.result_type(own[0].dtype, *[entry.mixing.python_type] if entry.mixing else [])
        )
        if key.dtype.kind == "f":
            leave_nan_to_python(xp.isnan(key).any())
        keys.append(key[::-1] if reverse else key)
    first = xp.argsort(keys[-1], kind="stable")
    order = reduce(lambda order, key: order[xp.argsort(key[order], kind="stable")], keys[-2::-1], first)
    return (order.shape[0] - 1 - order)[::-1] if reverse else order
