"""Reads the expressions and recipes of format 1 as recorded calls, from transcripts or pickled objects."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from looptc.frontend.compute.arrays import whole_array
from looptc.frontend.compute.calls import OPERATOR_UFUNCS, Axis, RecordedCall
from looptc.frontend.compute.transcript import Makers
from looptc.frontend.numpy import reductions
from looptc.frontend.tracer.operands import as_operand

_OPERATORS: dict[Any, Any] = {ufunc: function for function, ufunc in OPERATOR_UFUNCS.items()}


# A recipe held a `partial` of one of these three, which is now given the recipe's line.
def run_call(function: Any, arguments: Any, where: Any) -> RecordedCall:
    args, kwargs = arguments
    # A comparison was a `partial` too.
    if isinstance(function, partial):
        function, args = function.func, (*function.args, *args)
    return RecordedCall(function, args, kwargs, where)


def run_part(recipe: RecordedCall, position: int, where: Any) -> RecordedCall:
    return RecordedCall(operator.getitem, (recipe, position), {}, where)


def build(root: RecordedCall, axes: Any, name: str | None, where: Any) -> RecordedCall:
    return RecordedCall(whole_array, (root, name), {}, where, tuple(axes))


# The parameters have the order of a transcript's parts, and the names of an object's fields.
FORMER_TAGS: Makers = {
    "run call": lambda: run_call,
    "run part": lambda: run_part,
    "run compute": lambda: build,
    "partial": lambda function, args, keywords: partial(function, *args, **keywords),
    "recipe": lambda run, operands, where: run(where),
    "axis": lambda where, extent, name, reduces: Axis(extent, name, reduces),
    "scalar": lambda where, value: RecordedCall(as_operand, (value,), {}, where),
    "apply": lambda where, operands, function, keywords, is_operator: RecordedCall(
        (is_operator and _OPERATORS.get(function)) or function, operands, keywords, where
    ),
    "read": lambda where, operands, array: RecordedCall(operator.getitem, (array, operands), {}, where),
    "reduce": lambda where, operands, ufunc, over: RecordedCall(
        reductions.reduce, (ufunc, *operands), {}, where, over
    ),
}


def _former_class(make: Callable[..., RecordedCall]) -> type:
    """An instance turns into a recorded call once its fields have been read."""

    def set_state(self: object, fields: dict[str, Any]) -> None:
        vars(self).update(vars(make(*(fields[name] for name in inspect.signature(make).parameters))))
        self.__class__ = RecordedCall

    return type("FormerCall", (), {"__setstate__": set_state})


Recipe, Scalar, Apply, Read, Reduction = (
    _former_class(FORMER_TAGS[tag]) for tag in ("recipe", "scalar", "apply", "read", "reduce")
)
