"""What a traced function sees in place of modules, NumPy's functions and NumPy's scalar types."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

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
    """`np.r_`, `np.mgrid` and their relatives."""

    def __getitem__(self, key: Any) -> Any:
        return call(type(self._looptc_real).__getitem__, self._looptc_real, key)


class ObjectStandIn(StandIn):
    """For an object that can change. NumPy must not be given the real one, whose state no guard would see."""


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
    """What a stand-in for a function or a class stands for."""
    kind = type(value)
    if issubclass(kind, ObjectStandIn) and not issubclass(value.__class__, type):
        return value
    return value._looptc_real if issubclass(kind, StandIn | ScalarType) else value
