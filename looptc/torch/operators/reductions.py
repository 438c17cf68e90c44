"""Reductions, running totals and matrix products."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from looptc.frontend.numpy.namespace import operand, xp
from looptc.torch.operators.pointwise import promoted
from looptc.torch.operators.registry import Expected, aten, lowers, prims


def _axes(x: Any, axes: Any) -> tuple[int, ...]:
    """None and an empty list both mean all of them."""
    axes = [axes] if isinstance(axes, int) else axes
    return tuple(axes if axes and x.ndim else range(x.ndim))


def _reduce(function: Callable[..., Any], out: Expected, x: Any, axes: Any = None, *options: Any) -> Any:
    """Where an overload has no axes, a type may stand in their place."""
    axes = _axes(x, axes if isinstance(axes, int | list | tuple) else None)
    return xp.reshape(function(promoted(x, out.dtype), axes), out.shape)


_REDUCTIONS = {
    xp.sum: (aten.sum.default, aten.sum.dim_IntList, prims.sum),
    xp.mean: (aten.mean.default, aten.mean.dim),
    xp.prod: (aten.prod.default, aten.prod.dim_int),
    xp.max: (aten.amax, aten.max.default),
    xp.min: (aten.amin, aten.min.default),
    xp.any: (aten.any.default, aten.any.dim),
}
for _function, _operators in _REDUCTIONS.items():
    lowers(*_operators, widens=False)(partial(_reduce, _function))


@lowers(aten.any.dims)
def _any(out: Expected, x: Any, axes: list[int] | None, keeps: bool) -> Any:
    return xp.reshape(xp.any(x, None if axes is None or not x.ndim else tuple(axes)), out.shape)


@lowers(aten.var_mean.correction)
def _variance_and_mean(out: Expected, x: Any, axes: Any, correction: Any, keeps: bool) -> Any:
    axes = _axes(x, axes)
    mean = xp.mean(x, axes, keepdims=True)
    count = operand(prod(x.shape[axis] for axis in axes)).astype(x.dtype)
    variance = xp.sum((x - mean) ** 2, axes) / xp.maximum(
        count - (1 if correction is None else correction), 0
    )
    return xp.reshape(variance, out.shape), xp.reshape(mean, out.shape)


@lowers(aten.var.correction)
def _variance(out: Expected, *arguments: Any) -> Any:
    return _variance_and_mean(out, *arguments)[0]


def _position(function: Callable[..., Any], out: Expected, x: Any, axis: int | None, keeps: bool) -> Any:
    return xp.reshape(function(x, axis if x.ndim else None), out.shape)


def _extreme(function: Callable[..., Any], locate: Callable[..., Any], out: Expected, *arguments: Any) -> Any:
    return _position(function, out, *arguments), _position(locate, out, *arguments)


lowers(aten.argmax)(partial(_position, xp.argmax))
lowers(aten.argmin)(partial(_position, xp.argmin))
lowers(aten.max.dim)(partial(_extreme, xp.max, xp.argmax))
lowers(aten.min.dim)(partial(_extreme, xp.min, xp.argmin))


@lowers(aten.cumsum.default, accepts=lambda x, *_: x.ndim, widens=False)
def _running_total(out: Expected, x: Any, axis: int, dtype: Any) -> Any:
    """PyTorch adds float32 in float64."""
    return xp.cumsum(promoted(x, out.dtype), axis, "float64" if out.dtype == "float32" else None)


@lowers(aten.mm.default, aten.bmm.default)
def _product(out: Expected, left: Any, right: Any) -> Any:
    return left @ right


@lowers(aten.addmm.default, accepts=lambda *arguments: arguments[-1] != 0)
def _affine(out: Expected, bias: Any, left: Any, right: Any, beta: Any, alpha: Any) -> Any:
    product = left @ right if alpha == 1 else left @ right * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)
