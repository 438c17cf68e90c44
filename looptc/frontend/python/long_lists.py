"""A long list of numbers from outside, which becomes an array at each call and is then only read."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.frontend.containers.lists import NativeList
from looptc.frontend.containers.tables import ItemTable
from looptc.frontend.python.state import Place, Reads
from looptc.frontend.tracer.scalars import python_number
from looptc.graph.dtypes import is_supported
from looptc.graph.nodes import NDArray

# A shorter list's numbers are arguments of their own, and code that takes hundreds is slow to compile.
MOST_NUMBERS = 128
_NANOSECONDS_PER_ITEM = 30


def is_long_list(value: Any) -> bool:
    if type(value) is not list or len(value) <= MOST_NUMBERS:
        return False
    kind = type(value[0])
    is_number = kind in (bool, int, float, complex) or (
        issubclass(kind, np.number) and is_supported(value[0].dtype)
    )
    if not (is_number and _has_only(value, kind)):
        return False
    return kind is not int or -(2**63) <= min(value) <= max(value) < 2**63


def _has_only(items: list[Any], kind: type) -> bool:
    return set(map(type, items)) == {kind}


def _converted(items: list[Any], kind: type) -> NDArray:
    if type(items) is not list or not _has_only(items, kind):
        raise TypeError  # The guard fails.
    return np.fromiter(items, kind, len(items))


def native_list(value: list[Any], place: Place, reads: Reads) -> NativeList:
    kind = type(value[0])
    code = f"{reads.name_for(_converted)}({reads.variable(place)}, {reads.name_for(kind)})"
    array = reads.by_reference(Place(code, place.label), _converted(value, kind))
    reads.nanoseconds += _NANOSECONDS_PER_ITEM * len(value)
    table = ItemTable(("outside", place.label), place.label, array.dims[0])
    table.borrow(array, array[0] if issubclass(kind, np.generic) else python_number(array[0].node))
    return NativeList(table)
