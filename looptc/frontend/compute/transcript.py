"""Writes what was recorded on tensors as built-in values and NumPy's own objects, and reads that back.

Pickles hold transcripts, so every form below must stay readable. A transcript is a list of entries, each of
which may refer to earlier ones. The last is the value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import Location
from looptc.frontend.compute.build import build
from looptc.frontend.compute.elements import Table
from looptc.frontend.compute.expressions import Axis, Expression, Reduced, Scalar, Subscripted, UfuncCall
from looptc.frontend.compute.tensors import (
    Recipe,
    Size,
    Tensor,
    call_method,
    definition_of,
    named_dimension,
    run_call,
    run_part,
    size_of,
)
from looptc.frontend.tracer.traced import call
from looptc.support.walk import postorder

# A tag, and the positions of the entries that are its parts. After the tag "value" comes the value itself.
Entry: TypeAlias = tuple[str, Any]

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "call NumPy": call,
    "call method": call_method,
    "run call": run_call,
    "run part": run_part,
    "run compute": build,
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


def read(entries: Sequence[Entry]) -> Any:
    values: list[Any] = []
    for tag, content in entries:
        values.append(content if tag == "value" else _made(tag, [values[position] for position in content]))
    return values[-1]


def _form(value: Any) -> tuple[str, Sequence[Any]]:
    match value:
        case Size() | Tensor():
            return "size" if isinstance(value, Size) else "tensor", definition_of(value)
        case Recipe(run, operands, where):
            return "recipe", (run, operands, where)
        case Location(file, line):
            return "line", (file, line)
        case Axis():
            return "axis", (value.where, value.extent, value.name, value.reduces)
        case Scalar():
            return "scalar", (value.where, value.value)
        case UfuncCall():
            return "apply", (value.where, value.operands, value.function, value.keywords, value.is_operator)
        case Subscripted():
            return "read", (value.where, value.operands, value.array)
        case Reduced():
            return "reduce", (value.where, value.operands, value.ufunc, value.over)
        case Table():
            return "table", (value.view(np.ndarray),)
        case partial():
            return "partial", (value.func, value.args, value.keywords)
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


def _made(tag: str, parts: list[Any]) -> Any:
    entry: list[Any] = [tag, *parts]
    match entry:
        case "size", text, expression:
            return size_of(text, expression)
        case "tensor", shape, dtype, name, recipe, is_weak:
            return Tensor(shape, np.dtype(dtype), name, recipe, is_weak)
        case "recipe", run, operands, where:
            return Recipe(run, operands, where)
        case "line", file, line:
            return Location(file, line)
        case "axis", where, extent, name, reduces:
            return _written_at(where, Axis(extent, name, reduces))
        case "scalar", where, value:
            return _written_at(where, Scalar(value))
        case "apply", where, operands, function, keywords, is_operator:
            return _written_at(where, UfuncCall(function, keywords, is_operator, operands=operands))
        case "read", where, operands, array:
            return _written_at(where, Subscripted(array, operands=operands))
        case "reduce", where, operands, ufunc, over:
            return _written_at(where, Reduced(ufunc, over, operands=operands))
        case "table", array:
            return array.view(Table)
        case "partial", function, args, keywords:
            return partial(function, *args, **keywords)
        case "slice", start, stop, step:
            return slice(start, stop, step)
        case "named tuple", kind, *items:
            return kind(*items)
        case "tuple" | "list" | "dict", *items:
            return dict(items) if tag == "dict" else items if tag == "list" else tuple(items)
        case "dimension", name:
            return named_dimension(name)
        case "ratio", *operands:
            return _arithmetic("Rational")(*operands)
        case "arithmetic", name, *operands:
            return _arithmetic(name)(*operands)
    return _FUNCTIONS[tag]


def _written_at(where: Location | None, expression: Expression) -> Expression:
    object.__setattr__(expression, "where", where)
    return expression


def _arithmetic(name: str) -> Any:
    import sympy

    from looptc.symbolic import sympy_functions

    return {"Remainder": sympy_functions.Remainder, "CommonExtent": sympy_functions.CommonExtent}.get(
        name
    ) or getattr(sympy, name)
