"""Python's comparisons of tuples, and the equality by which it finds an item in a container."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, explain
from looptc.frontend.flow.branches import as_condition
from looptc.frontend.flow.carriers import selected
from looptc.frontend.flow.paths import Leaf
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import number_node
from looptc.frontend.tracer.traced import Traced, call
from looptc.support.walk import nested_values


def compared(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """`operation(left, right)`. Tuples of scalars are compared with no branch."""
    if not _are_sequences(left, right):
        return operation(left, right)
    if operation in (operator.eq, operator.ne):
        equal = is_same_item(left, right)
        return equal if operation is operator.eq else equal ^ True
    result: Any = operation(len(left), len(right))
    for first, second in reversed([*zip(left, right, strict=False)]):
        is_tied = is_same_item(first, second)
        if is_tied is not True:
            # It is what the first items that differ give, which may be NumPy's bool.
            own = compared(operation, first, second)
            result = own if is_tied is False else selected(number_node(is_tied), *map(Leaf.of, (result, own)))
    return result


def is_same_item(left: Any, right: Any) -> Any:
    """`left is right or left == right`."""
    if _are_sequences(left, right):
        result: Any = len(left) == len(right)
        for first, second in zip(left, right, strict=False):
            result = result is not False and _both(result, is_same_item(first, second))
        return result
    if left is right:
        return True
    if all(isinstance(x, float | complex | np.inexact) for x in (left, right)) and current().can_restart:
        leave_nan_to_python(call(np.logical_and, call(np.isnan, left), call(np.isnan, right)))
    return as_condition(left == right)


def leave_nan_to_python(is_nan: Any) -> None:
    if isinstance(is_nan, Traced) or is_nan:
        flag = as_array(is_nan).node
        current().builder.fail_if(
            flag, NeedsPython, explain("only Python can tell if two NaNs are one object")
        )


def _both(left: Any, right: Any) -> Any:
    return right if left is True else left if right is True else left & right


def _are_sequences(left: Any, right: Any) -> bool:
    methods = [type(x).__lt__ for x in (left, right)]
    if methods not in ([tuple.__lt__] * 2, [list.__lt__] * 2) or type(left).__eq__ is not type(right).__eq__:
        return False
    values = list(nested_values([left, right]))
    return any(isinstance(x, Traced) for x in values) and not any(isinstance(x, np.ndarray) for x in values)
