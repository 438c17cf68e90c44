"""Writes what was recorded on tensors as built-in values and NumPy's own objects, and reads that back.

Pickles hold transcripts, so every form below must stay readable. A transcript is a list of entries, each of
which may refer to earlier ones. The last is the value.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import Location
from looptc.frontend.compute.arrays import whole_array
from looptc.frontend.compute.calls import Axis, RecordedCall
from looptc.frontend.compute.tensors import (
    Size,
    Table,
    Tensor,
    call_method,
    definition_of,
    named_dimension,
    size_of,
)
from looptc.frontend.numpy import reductions
from looptc.frontend.tracer.operands import as_operand
from looptc.frontend.tracer.traced import call
from looptc.support.walk import postorder

# A tag, and the positions of the entries that are its parts. After the tag "value" comes the value itself.
Entry: TypeAlias = tuple[str, Any]
# For each tag, what makes the value from its parts.
Makers: TypeAlias = Mapping[str, Callable[..., Any]]

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "call NumPy": call,
    "call method": call_method,
    "operand": as_operand,
    "reduction": reductions.reduce,
    "compute": whole_array,
}


def write(root: object) -> list[Entry]:
    # Tensors overload `==`, so the walk is over identities. `values` keeps those from being reused.
    values, forms = {id(root): root}, {}

    def parts_of(identity: int) -> list[int]:
        _, parts = forms[identity] = _form(values[identity])
        values.update({id(part): part for part in parts})
        return [id(part) for part in parts]

    positions = {identity: k for k, identity in enumerate(postorder([id(root)], parts_of))}
    return [
        (tag, values[identity] if tag == "value" else [positions[id(part)] for part in parts])
        for identity in positions
        for tag, parts in [forms[identity]]
    ]


def read(entries: Sequence[Entry], former: Makers) -> Any:
    """`former` has the tags that are no longer written."""
    makers = {**_MAKERS, **former}
    values: list[Any] = []
    for tag, content in entries:
        if tag in makers:
            values.append(makers[tag](*(values[position] for position in content)))
        else:
            values.append(content if tag == "value" else _FUNCTIONS[tag])
    return values[-1]


def _form(value: Any) -> tuple[str, Sequence[Any]]:
    match value:
        case Size() | Tensor():
            return "size" if isinstance(value, Size) else "tensor", definition_of(value)
        case RecordedCall(function, args, kwargs, where, over):
            return "call", (function, args, kwargs, where, over)
        case Location(file, line):
            return "line", (file, line)
        case Axis(extent, name, reduces):
            return "index", (extent, name, reduces)
        case Table():
            return "table", (value.view(np.ndarray),)
        case slice():
            return "slice", (value.start, value.stop, value.step)
        case tuple() if hasattr(value, "_fields"):
            return "named tuple", (type(value), *value)
        case tuple() | list():
            return "tuple" if isinstance(value, tuple) else "list", value
        case dict():
            return "dict", list(value.items())
    if hasattr(type(value), "free_symbols"):
        if value.is_Rational or value.is_Symbol:
            return ("ratio", (value.p, value.q)) if value.is_Rational else ("dimension", (value.name,))
        return "arithmetic", (type(value).__name__, *value.args)
    return next((tag for tag, function in _FUNCTIONS.items() if function is value), "value"), ()


def _arithmetic(name: str, *operands: Any) -> Any:
    import sympy

    from looptc.symbolic.sympy_functions import CommonExtent, Remainder

    return ({"Remainder": Remainder, "CommonExtent": CommonExtent}.get(name) or getattr(sympy, name))(
        *operands
    )


_MAKERS: Makers = {
    "size": size_of,
    "tensor": lambda shape, dtype, *rest: Tensor(shape, np.dtype(dtype), *rest),
    "call": RecordedCall,
    "line": Location,
    "index": Axis,
    "table": lambda array: array.view(Table),
    "slice": slice,
    "named tuple": lambda kind, *items: kind(*items),
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": lambda *items: dict(items),
    "dimension": named_dimension,
    "ratio": lambda *operands: _arithmetic("Rational", *operands),
    "arithmetic": _arithmetic,
}
