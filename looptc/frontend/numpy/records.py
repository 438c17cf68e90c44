"""Structured arrays and their records, as an array for each field.

The fields of an array from outside are views of its memory. Those of one that the function makes lie apart,
where vectors read them without shuffles, and are put together only if it is returned.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy.dates import Dates
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.tracer.array import Layout, Tracer
from looptc.frontend.tracer.encoded import Encoded
from looptc.frontend.tracer.operands import as_int, has_traced, map_nested
from looptc.graph.dtypes import INT64, is_supported
from looptc.graph.nodes import DType, NDArray
from looptc.support.pytrees import register_node

BYTE = np.dtype(np.uint8)


def fields_of(dtype: DType) -> list[tuple[str, DType, int]]:
    """Each field's name, type and offset."""
    assert dtype.names is not None and dtype.fields is not None
    return [(name, *dtype.fields[name][:2]) for name in dtype.names]


def is_record_type(dtype: DType) -> bool:
    """One whose fields hold no objects, have sizes, and do not overlap."""
    if not dtype.names or dtype.hasobject or not all(own.itemsize for _, own, _ in fields_of(dtype)):
        return False
    spans = sorted((offset, offset + own.itemsize) for _, own, offset in fields_of(dtype))
    are_apart = all(first[1] <= second[0] for first, second in pairwise(spans))
    return are_apart and all(
        own.base.names is None or is_record_type(own.base) for _, own, _ in fields_of(dtype)
    )


def is_opaque(dtype: DType) -> bool:
    """Such a field, as a string is, can only be moved with its record. It is held as bytes."""
    base = dtype.base
    return not (base.isnative and (base.kind in "mM" or is_supported(base))) and base.names is None


@dataclass(frozen=True)
class _RecordsForm:
    """All of a `Records` but its fields. With `has_attributes` it is a `recarray` or a `record`."""

    dtype: DType
    rank: int
    is_scalar: bool
    has_attributes: bool

    def built(self, *parts: Any) -> Any:
        array = np.zeros(np.shape(parts[0])[: self.rank], self.dtype)
        for (name, own, offset), part in zip(fields_of(self.dtype), parts, strict=True):
            (array.getfield((BYTE, (own.itemsize,)), offset) if is_opaque(own) else array[name])[...] = part
        return array[()] if self.is_scalar else array.view(np.recarray) if self.has_attributes else array


class Records(Encoded):
    """A record is a view in NumPy, so even its fields are arrays, of rank 0."""

    def __init__(
        self,
        dtype: DType,
        parts: Sequence[Any],
        rank: int,
        is_scalar: bool = False,
        has_attributes: bool = False,
    ) -> None:
        has_attributes = dtype.type is np.record if is_scalar else has_attributes
        vars(self)["form"] = _RecordsForm(dtype, rank, is_scalar, has_attributes)
        super().__init__(dtype, parts, rank, is_scalar)
        for name in self._names if has_attributes else ():
            if (name in vars(self) or hasattr(type(self), name)) and not hasattr(self.__class__, name):
                self.refuse(f"with a field `{name}`, an attribute")

    form: _RecordsForm
    # The records and the basic subscript that it was read with, by which a result can be the same view.
    view_of: tuple[Records, tuple[Any, ...]] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type if self.is_scalar else np.recarray if self.form.has_attributes else np.ndarray

    @property
    def _names(self) -> tuple[str, ...]:
        return self.form.dtype.names or ()

    def _with(self, parts: Sequence[Any], is_scalar: bool = False) -> Records:
        rank = self.ndim + parts[0].ndim - self.parts[0].ndim
        return Records(self.dtype, parts, rank, is_scalar and not rank, self.form.has_attributes)

    def mapped(self, function: Callable[[Any], Any]) -> Records:
        parts = [xp.asarray(function(part)) for part in self.parts]
        return self if all(map(operator.is_, parts, self.parts)) else self._with(parts, self.is_scalar)

    def maker(self) -> Callable[..., Any]:
        return self.form.built

    def traced_call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if args[0] is not self or kwargs:
            return NotImplemented
        if function in (operator.getitem, operator.setitem):
            return (self._read if function is operator.getitem else self._write)(*args[1:])
        if function is np.ndarray.view and len(args) == 2 and args[1] is np.recarray and not self.is_scalar:
            return Records(np.dtype((np.record, self.dtype)), self.parts, self.ndim, has_attributes=True)
        if function in (np.equal, np.not_equal) and getattr(args[1], "dtype", None) == self.dtype:
            pairs = zip(self.parts, args[1].parts, strict=True)
            same = reduce(
                operator.and_, (xp.all(a == b, tuple(range(self.ndim - a.ndim, 0))) for a, b in pairs)
            )
            return same if function is np.equal else ~same
        return NotImplemented

    def _position(self, key: Any) -> int | None:
        """That of the field which the key names."""
        if isinstance(key, str):
            np.zeros((), self.dtype)[()][key] if self.is_scalar else np.zeros((), self.dtype)[key]
            return self._names.index(key) if key in self._names else self.refuse("a field's title")
        return (
            range(len(self._names))[as_int(key)]
            if self.is_scalar and isinstance(key, int | np.integer)
            else None
        )

    def _field(self, position: int) -> Any:
        """As an array."""
        own, part = self.dtype[position], self.parts[position]
        if is_opaque(own):
            self.refuse(f"a use of the field `{self._names[position]}`")
        if isinstance(part, Records):
            dtype = np.dtype((np.record, part.dtype)) if self.form.has_attributes else part.dtype
            return Records(dtype, part.parts, part.ndim, has_attributes=self.form.has_attributes)
        # Beside other fields NumPy's is not contiguous, which decides whether `ravel` copies.
        return part.mapped(_scattered) if isinstance(part, Dates) else _scattered(part)

    def _some_fields(self, key: Any) -> Records | None:
        if not (type(key) is list and key and all(isinstance(name, str) for name in key)):
            return None
        dtype = np.zeros((), self.dtype)[key].dtype
        parts = [self.parts[self._names.index(name)] for name in key]
        return Records(dtype, parts, self.ndim, self.is_scalar, self.form.has_attributes)

    def _key_for(self, part: Any, key: Any) -> tuple[Any, ...]:
        """It leaves a field's own axes alone, and gives a view even of one element."""
        items = key if isinstance(key, tuple) else (key,)
        own_axes = (slice(None),) * (part.ndim - self.ndim)
        return (*items, *own_axes) if any(item is ... for item in items) else (*items, ..., *own_axes)

    def _read(self, key: Any) -> Any:
        if (position := self._position(key)) is not None:
            field = self._field(position)
            return field[()] if self.is_scalar and not field.ndim else field
        if (some := self._some_fields(key)) is not None:
            return some
        items = key if isinstance(key, tuple) else (key,)
        arrays = [x for x in items if isinstance(x, np.ndarray)]
        if self.is_scalar or any(not x.ndim for x in arrays):
            self.refuse("this subscript")
        parts = [part[self._key_for(part, key)] for part in self.parts]
        found = self._with(parts, not any(item is ... for item in items))
        if all(x is None or x is ... or isinstance(x, int | np.integer | slice) for x in items):
            found.view_of = self, items
        return found

    def _write(self, key: Any, value: Any) -> None:
        if (position := self._position(key)) is not None:
            field = self._field(position)
            field[... if field.ndim else ()] = value
            return
        if (some := self._some_fields(key)) is not None:
            some._write(..., value)
            return
        # Both may be views of what is written.
        key = map_nested(lambda x: x.copy() if isinstance(x, Tracer) and x.ndim else x, key)
        values = [x.copy() if isinstance(x, Tracer) else x for x in self._by_field(value)]
        for part, own in zip(self.parts, values, strict=True):
            part[self._key_for(part, key)] = own

    def _by_field(self, value: Any) -> Sequence[Any]:
        value = records_from(value, self.dtype) if type(value) is list else value
        types = [own for _, own, _ in fields_of(self.dtype)]
        if isinstance(value, Records) and len(value.parts) == len(types):
            pairs = zip(types, (own for _, own, _ in fields_of(value.dtype)), strict=True)
            if all(a == b or (a.shape == b.shape and not (is_opaque(a) or is_opaque(b))) for a, b in pairs):
                return value.parts
        elif not has_traced(value):
            return constant_records(np.array(value, self.dtype)).parts
        elif not any(map(is_opaque, types)):
            if isinstance(value, tuple):
                np.array((0,) * len(value), [(f"f{k}", BYTE) for k in range(len(types))])
                if all(np.ndim(x) <= own.ndim or own.names for x, own in zip(value, types, strict=True)):
                    return value
            elif not isinstance(value, Records) and not np.ndim(value):
                return [value] * len(types)
        return self.refuse("this assignment to the records")

    def __getattr__(self, name: str) -> Any:
        if self.form.has_attributes and name in self._names and not hasattr(self.__class__, name):
            return self[name]
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "view_ops" in vars(self) and self.form.has_attributes and name in self._names:
            self[name] = value
        else:
            super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self._names) if self.is_scalar else super().__len__()

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))


def _scattered(array: Any) -> Any:
    if type(array) is not Tracer:
        return array
    array.storage.contiguous &= array.storage.position is not None
    return Tracer(array.storage, array.view_ops, min(array.layout, Layout.ORDERED))


def _unflattened(form: _RecordsForm, parts: Sequence[Any]) -> Any:
    known = Records.known(form.dtype, parts)
    is_known = known is not None and known.form == form
    return known if is_known else Records(form.dtype, parts, form.rank, form.is_scalar, form.has_attributes)


register_node(Records, lambda x: (x.parts, x.form, x.dtype.names), _unflattened)


def new_array(make: Callable[[Any, DType], Any], shape: tuple[Any, ...], dtype: DType) -> Any:
    """`make(shape, dtype)` gives each array of numbers."""
    shape, base = (*shape, *dtype.shape), dtype.base
    if base.names is None:
        return Dates(base, make(shape, INT64)) if base.kind in "mM" else make(shape, base)
    if not is_record_type(base):
        raise TraceError(explain(f"records of type {base} cannot be compiled"))
    types = [np.dtype((BYTE, (x.itemsize,))) if is_opaque(x) else x for _, x, _ in fields_of(base)]
    return Records(base, [new_array(make, shape, own) for own in types], len(shape))


def constant_records(real: Any) -> Records:
    def part(array: NDArray, name: str, own: DType, offset: int) -> Any:
        if is_opaque(own):
            return xp.array(array.getfield((BYTE, (own.itemsize,)), offset))
        if own.base.names:
            return constant_records(array[name])
        return (
            Dates(own.base, xp.array(array[name].view(INT64)))
            if own.base.kind in "mM"
            else xp.array(array[name])
        )

    if not is_record_type(real.dtype):
        raise TraceError(explain(f"records of type {real.dtype} cannot be compiled"))
    parts = [part(np.asarray(real), *field) for field in fields_of(real.dtype)]
    return Records(real.dtype, parts, real.ndim, isinstance(real, np.void), isinstance(real, np.recarray))


def records_from(rows: Any, dtype: DType) -> Any:
    """`np.array` of a tuple, a record, or lists of them."""
    if not has_traced(rows):
        return constant_records(np.array(rows, dtype))
    items = [records_from(row, dtype) for row in rows] if type(rows) is list else None
    shape = (len(items), *items[0].shape) if items else () if isinstance(rows, tuple) else operand(rows).shape
    array = new_array(xp.zeros, shape, dtype)
    for key, item in enumerate(items) if items else [(..., rows)]:
        array[key] = item
    return array
