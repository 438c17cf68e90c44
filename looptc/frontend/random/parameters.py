"""A distribution's parameters: their types, the result's shape, and NumPy's errors for bad ones."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.random.sources import Source, refuse
from looptc.frontend.tracer.operands import as_shape
from looptc.frontend.tracer.scalars import python_int, python_number
from looptc.graph.dtypes import FLOAT64, INT64
from looptc.symbolic.dims import Shape

# Tells which elements are bad, and has an example of one.
Rule: TypeAlias = tuple[Callable[..., Any], Any]
# The largest mean of a Poisson draw that NumPy takes.
LARGEST_MEAN = 2.0**63 - 10 * 2.0**31.5

NON_NEGATIVE: list[Rule] = [(lambda x: xp.signbit(x) & ~xp.isnan(x), -1.0)]
POSITIVE: list[Rule] = [(lambda x: x <= 0, 0.0)]
NOT_NAN: list[Rule] = [(xp.isnan, np.nan)]
PROBABILITY: list[Rule] = [(lambda x: ~((x >= 0) & (x <= 1)), 2.0)]
ABOVE_0_TO_1: list[Rule] = [(lambda x: ~((x > 0) & (x <= 1)), 2.0)]
FROM_0_BELOW_1: list[Rule] = [(lambda x: ~((x >= 0) & (x < 1)), 2.0)]
ABOVE_1: list[Rule] = [(lambda x: ~(x > 1), 0.0)]
MEAN_COUNT: list[Rule] = [(lambda x: x < 0, -1.0), (xp.isnan, np.nan), (lambda x: x > LARGEST_MEAN, np.inf)]
COUNT: list[Rule] = [(lambda x: x < 0, -1)]


@dataclass(frozen=True)
class Parameter:
    """`safe` is a valid value, whose type says if it is an integer. It may be the default too."""

    name: str
    rules: Sequence[Rule] = ()
    safe: float = 0.5
    is_optional: bool = False


@dataclass(frozen=True)
class Distribution:
    """`sample(source, shape, *parameters)` draws. A `joint` rule has all parameters in its test and example.

    Code goes on after an error, so a sampler that `may_hang` on bad parameters is given safe ones instead.
    """

    name: str
    parameters: Sequence[Parameter]
    sample: Callable[..., Any]
    joint: Sequence[Rule] = ()
    may_hang: bool = True

    def __call__(self, scratch: Any, source: Source, /, *args: Any, **kwargs: Any) -> Any:
        """`scratch` is a real generator of the same class, which is asked for the errors."""
        *given, size = self._bound(args, kwargs)
        values = [converted(x, INT64 if type(p.safe) is int else FLOAT64) for x, p in self._with(given)]
        shape = None if size is None else as_shape(size)
        if shape is None and any(x.ndim for x in values):
            shape = as_shape(xp.broadcast_shapes(*(x.shape for x in values)))
        for value in values:
            xp.broadcast_to(value, python_shape(shape))
        flags = []
        for is_bad, example in self._checks(values):
            like = [np.array(x, ndmin=min(value.ndim, 1)) for x, value in zip(example, values, strict=True)]
            fail_as(is_bad, getattr(scratch, self.name), *like)
            flags.append(is_bad)
        if flags and self.may_hang:
            is_bad = reduce(xp.logical_or, flags)
            values = [operand(xp.where(is_bad, p.safe, x)) for x, p in self._with(values)]
        drawn = self.sample(source, shape, *values)
        return python_number(drawn.node) if shape is None else xp.asarray(drawn)

    def _with(self, values: Sequence[Any]) -> Iterator[tuple[Any, Parameter]]:
        return zip(values, self.parameters, strict=True)

    def _bound(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        kind, required = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        defaults = {p.name: p.safe if p.is_optional else required for p in self.parameters} | {"size": None}
        signature = inspect.Signature([inspect.Parameter(x, kind, default=y) for x, y in defaults.items()])
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return list(bound.arguments.values())

    def _checks(self, values: Sequence[Any]) -> Iterator[tuple[Any, Sequence[Any]]]:
        for k, (value, parameter) in enumerate(self._with(values)):
            for test, example in parameter.rules:
                yield test(value), [example if j == k else p.safe for j, p in enumerate(self.parameters)]
        for test, example in self.joint:
            yield test(*values), example


def python_shape(shape: Shape | None) -> tuple[Any, ...]:
    return tuple(map(python_int, shape or ()))


def converted(value: Any, dtype: Any) -> Any:
    array = operand(value)
    if not np.can_cast(array.dtype, dtype):
        refuse(f"a random draw with a parameter of type {array.dtype}")
    return operand(array.astype(dtype))


def error_of(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[type[Exception], str]:
    """Each version of a library has its own texts."""
    try:
        with np.errstate(all="ignore"):
            function(*args, **kwargs)
    except Exception as error:
        return type(error), str(error)
    return refuse(f"with this version's checks of its parameters, `{function.__name__}`")


def fail_as(is_bad: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """If any element is true, the call raises what the real function does for these bad arguments."""
    if is_bad is not False:
        fail_where(is_bad, *error_of(function, *args, **kwargs))
