"""All that is needed to trace and compile a program again, in another process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import optree

from looptc.frontend.compute.tensors import Tensor, tensor
from looptc.graph.dtypes import spelled
from looptc.runtime.layouts import blank


@dataclass(frozen=True)
class Decorated:
    """A user's function, with its decorator's options."""

    function: Callable[..., Any]
    is_kernel: bool = False
    strict_fp: bool = False
    dynamic: bool | None = None
    target: str | None = None

    @property
    def decorator(self) -> str:
        return "kernel" if self.is_kernel else "jit"


@dataclass(frozen=True)
class Origin:
    """`examples` has `described` of each leaf. In a variant's, a static value may be `Weak`.

    `symbolic` is True for all dimensions, or else has the leaf's position and the axis of each symbolic one.
    """

    decorated: Decorated
    structure: optree.PyTreeSpec
    examples: tuple[tuple[Any, ...], ...]
    symbolic: bool | set[tuple[int, int]]


def described(leaf: Any) -> tuple[Any, ...]:
    """What tracing needs of an example, as built-in values. Pickles hold these, so they never change."""
    if isinstance(leaf, np.ndarray):
        return "array", leaf.shape, spelled(leaf.dtype), leaf.strides
    if isinstance(leaf, Tensor):
        shape = tuple(dim if isinstance(dim, int) else str(dim) for dim in leaf.shape)
        return "tensor", shape, spelled(leaf.dtype), leaf.name
    return "value", leaf


def example(description: tuple[Any, ...]) -> Any:
    match description:
        case ("array", shape, dtype, strides):
            return blank(shape, np.dtype(dtype), strides)
        case ("tensor", shape, dtype, name):
            return tensor(shape, dtype, name)
    return description[1]
