"""What a traced function sees in place of modules, NumPy's functions and NumPy's scalar types."""

from __future__ import annotations

import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

import numpy as np

from looptc.errors import Location, TraceError, explain
from looptc.frontend.tracer.traced import call


class StandIn:
    """Forwards attributes to the real object, and passes what it finds there through `wrap`."""

    _looptc_real: Any
    _looptc_wrap: Callable[[Any], Any]

    def __init__(self, real: Any, wrap: Callable[[Any], Any]) -> None:
        vars(self).update(_looptc_real=real, _looptc_wrap=wrap)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._looptc_real)

    def __getattr__(self, name: str) -> Any:
        return self._looptc_wrap(getattr(self._looptc_real, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._looptc_real, name, value)

    def __eq__(self, other: object) -> Any:
        return self._looptc_real == real_object(other)

    def __hash__(self) -> int:
        return hash(self._looptc_real)

    def __repr__(self) -> str:
        return repr(self._looptc_real)


class NumpyFunction(StandIn):
    """Traces the call even when no operand is a traced array, as in `np.zeros(3)`."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self._looptc_real, *args, **kwargs)


class NumpyIndexer(StandIn):
    """`np.r_` and `np.c_`."""

    def __getitem__(self, key: Any) -> Any:
        return call(type(self._looptc_real).__getitem__, self._looptc_real, key)


class RandomSource(StandIn):
    """`np.random`, or a generator. Its numbers would be frozen into the compiled code."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise _random_error()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._looptc_real, name)
        return found if name.startswith("__") else RandomSource(found, self._looptc_wrap)


def _random_error(where: Location | None = None) -> TraceError:
    cause = "np.random cannot be compiled: every call would reuse the numbers drawn while tracing"
    return TraceError(explain(cause, "Draw the numbers outside, and pass them as an argument.", where))


@contextmanager
def refusing_random_draws(where: Location | None) -> Iterator[None]:
    """Catches a draw from NumPy's global generator by code that got no stand-ins, such as a library's."""
    before = _random_state()
    yield
    after = _random_state()
    if before is not None and after is not None and before != after:
        raise _random_error(where)


def _random_state() -> bytes | None:
    """None if another thread could be the one that draws. NumPy imports its `random` only on demand."""
    if "numpy.random" not in sys.modules or threading.active_count() > 1:
        return None
    return pickle.dumps(np.random.get_state(legacy=False))


class ScalarType(type):
    """The type of the stand-ins for `np.float32` and its relatives, which NumPy accepts as dtypes."""

    dtype: np.dtype[Any]
    _looptc_real: type

    def __call__(cls, *args: Any) -> Any:
        return call(cls._looptc_real, *args)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls._looptc_real)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(real_object(subclass), cls._looptc_real)

    def __eq__(cls, other: object) -> Any:
        return cls._looptc_real == real_object(other)

    def __hash__(cls) -> int:
        return hash(cls._looptc_real)


@cache
def scalar_type(real: type) -> ScalarType:
    members = {"dtype": np.dtype(real), "_looptc_real": real, "__module__": "numpy"}
    return ScalarType(real.__name__, (), members)


def real_object(value: Any) -> Any:
    return value._looptc_real if issubclass(type(value), StandIn | ScalarType) else value
