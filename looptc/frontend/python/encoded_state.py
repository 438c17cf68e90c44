"""Records and dates from outside. They are read as state is: as views that hold numbers, made at each call.

Neighbouring fields of one type are the columns of one view, so records of floats are one plain matrix.
"""

from __future__ import annotations

import copy
from math import prod
from typing import Any

import numpy as np

from looptc.frontend.numpy.dates import Dates
from looptc.frontend.numpy.records import BYTE, Records, fields_of, is_opaque, is_record_type
from looptc.frontend.python.state import Place, Reads
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import Encoded
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import DType, NDArray


def is_encoded(value: Any) -> bool:
    kind = type(value)
    if kind not in (np.ndarray, np.recarray, np.void, np.record, np.datetime64, np.timedelta64):
        return False
    is_date = value.dtype.kind in "mM" and value.dtype.isnative and kind is not np.recarray
    return is_date or is_record_type(value.dtype)


def encoded_for(value: Any, reads: Reads, place: Place) -> Encoded:
    """The class of the value is guarded already."""
    dtype, is_scalar = value.dtype, isinstance(value, np.generic)
    # The names of a type's fields can be assigned to.
    test = "({0}.dtype is {1} and {1}.names is {2} or {0}.dtype == {3} and {0}.dtype.type is {1}.type)"
    reads.require(place, test, dtype, dtype.names, copy.deepcopy(dtype))
    if dtype.kind in "mM":
        counts = Place(f"{reads.variable(place)}.view({reads.name_for(INT64)})", f"{place.label}.view('i8')")
        return Dates(dtype, (reads.number if is_scalar else reads.by_reference)(counts, value.view(INT64)))
    if type(value) is not np.ndarray:
        place = Place(f"{reads.name_for(np.asarray)}({reads.variable(place)})", place.label)
    parts = _fields(np.asarray(value), reads, place)
    records = Records(dtype, parts, value.ndim, is_scalar, isinstance(value, np.recarray))
    for leaf in records.leaves() if is_scalar else ():
        leaf.storage.forbid_writes("this writes to a record from outside", "Pass its array and its position.")
    return records


def _held_as(dtype: DType) -> tuple[DType, int]:
    """The type and the count of the numbers in a field."""
    if is_opaque(dtype):
        return BYTE, dtype.itemsize
    return INT64 if dtype.base.kind in "mM" else dtype.base, prod(dtype.shape)


def _fields(array: NDArray, reads: Reads, place: Place, like: Any = None) -> list[Any]:
    """`like` is another view, whose extents are those of the array as far as it has any."""
    parts: dict[str, Any] = {}
    shapes, variable, rank = current().shapes, reads.variable(place), array.ndim
    for run in _runs(array.dtype):
        (name, own, offset), counts = run[0], [_held_as(x)[1] for _, x, _ in run]
        label = f"{place.label}[{', '.join(repr(field[0]) for field in run)}]"
        if own.base.names:
            inner = _fields(array[name], reads, reads.item(place, name), like)
            parts[name] = Records(own.base, inner, rank + own.ndim)
            like = like or next(parts[name].leaves()).dims[:rank]
            continue
        row = np.dtype((_held_as(own)[0], (sum(counts),)))
        view = reads.by_reference(
            Place(f"{variable}.getfield({reads.name_for(row)}, {offset})", label), array.getfield(row, offset)
        )
        for dim, other in (*zip(view.dims, like or (), strict=False), (view.dims[-1], sum(counts))):
            shapes.require(dim, "==", other)
        like = like if like and len(like) >= rank else view.dims[:rank]
        for k, (name, own, _) in enumerate(run):
            start = sum(counts[:k])
            part = view[..., start : start + counts[k]] if own.shape or is_opaque(own) else view[..., start]
            part = _split_last(part, own.shape) if own.ndim > 1 and not is_opaque(own) else part
            parts[name] = Dates(own.base, part) if own.base.kind in "mM" and not is_opaque(own) else part
    return [parts[name] for name in array.dtype.names or ()]


def _split_last(array: Any, shape: tuple[int, ...]) -> Any:
    return array.reshape(*array.shape[:-1], *shape)


def _runs(dtype: DType) -> list[list[tuple[str, DType, int]]]:
    runs: list[list[tuple[str, DType, int]]] = []
    for field in sorted(fields_of(dtype), key=lambda field: field[2]):
        _, own, offset = runs[-1][-1] if runs else field
        follows = offset + own.itemsize == field[2] and not own.base.names
        if follows and _held_as(own)[0] == _held_as(field[1])[0]:
            runs[-1].append(field)
        else:
            runs.append([field])
    return runs
