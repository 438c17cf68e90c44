"""Views, new tensors, and operators that only move elements."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np
from torch.fx.experimental.symbolic_shapes import statically_known_true

from looptc.frontend.numpy.namespace import operand, xp
from looptc.torch.operators.registry import Expected, aten, lowers, prims


def along(axis: int, rank: int, subscript: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (axis % rank), subscript)


def padded(x: Any, widths: list[tuple[Any, Any]], value: Any = 0) -> Any:
    """`widths` are for the last axes. A negative one cuts."""
    widths = [*[(0, 0)] * (x.ndim - len(widths)), *widths]
    kept = (
        slice(-a if a < 0 else 0, n + b if b < 0 else n) for (a, b), n in zip(widths, x.shape, strict=True)
    )
    x, widths = x[tuple(kept)], [(0 if a < 0 else a, 0 if b < 0 else b) for a, b in widths]
    return xp.pad(x, widths, constant_values=value) if any(a != 0 or b != 0 for a, b in widths) else x


@lowers(
    *(aten.view.default, aten._unsafe_view, aten.squeeze, aten.unsqueeze, aten.alias, aten.detach),
    is_free=True,
)
def _reshape(out: Expected, x: Any, *arguments: Any) -> Any:
    return xp.reshape(x, out.shape)


@lowers(aten.expand, is_free=True)
def _expand(out: Expected, x: Any, *arguments: Any) -> Any:
    return xp.broadcast_to(x, out.shape)


@lowers(prims.broadcast_in_dim, is_free=True)
def _broadcast(out: Expected, x: Any, shape: Any, axes: list[int]) -> Any:
    extents = dict(zip(axes, x.shape, strict=True))
    return xp.broadcast_to(xp.reshape(x, [extents.get(axis, 1) for axis in range(len(shape))]), out.shape)


@lowers(aten.permute, is_free=True)
def _permute(out: Expected, x: Any, axes: list[int]) -> Any:
    return xp.transpose(x, axes)


@lowers(aten.slice.Tensor, is_free=True)
def _slice(out: Expected, x: Any, axis: int, start: Any, stop: Any, step: Any) -> Any:
    return x[along(axis, x.ndim, _bounds(start, stop, step))]


def _bounds(start: Any, stop: Any, step: Any) -> slice:
    """An open end is written as the largest int64."""
    return slice(start, None if type(stop) is int and stop == np.iinfo(np.int64).max else stop, step)


@lowers(aten.select.int, is_free=True)
def _select(out: Expected, x: Any, axis: int, position: Any) -> Any:
    return x[along(axis, x.ndim, position)]


@lowers(aten.split_with_sizes, is_free=True)
def _split(out: Expected, x: Any, sizes: list[Any], axis: int) -> Any:
    return [
        x[along(axis, x.ndim, slice(end - n, end))] for n, end in zip(sizes, accumulate(sizes), strict=True)
    ]


@lowers(aten.diagonal.default, is_free=True)
def _diagonal(out: Expected, x: Any, offset: int, first: int, second: int) -> Any:
    return xp.diagonal(x, offset, first, second)


@lowers(aten.full, is_free=True)
def _full(out: Expected, shape: Any, value: Any, *options: Any) -> Any:
    return xp.broadcast_to(operand(value).astype(out.working), out.shape)


# It is not free, since PyTorch would need the model.
lowers(aten.full_like)(_full)


@lowers(aten.scalar_tensor, is_free=True)
def _scalar(out: Expected, value: Any, *options: Any) -> Any:
    return _full(out, (), value)


@lowers(aten.empty.memory_format, aten.empty_strided, aten.empty_permuted, is_free=True)
def _empty(out: Expected, *options: Any) -> Any:
    return xp.empty(out.shape, out.dtype)


@lowers(aten.arange.start_step, is_free=True)
def _range(out: Expected, start: Any, stop: Any, step: Any, *options: Any) -> Any:
    return xp.arange(out.shape[0]) * step + start


@lowers(prims.iota, is_free=True)
def _iota(out: Expected, length: Any, start: Any, step: Any, *options: Any) -> Any:
    return xp.arange(length) * step + start


@lowers(aten.cat.default, widens=False)
def _concatenate(out: Expected, parts: list[Any], axis: int) -> Any:
    return xp.concatenate([part.astype(out.dtype, copy=False) for part in parts], axis)


@lowers(aten.flip, accepts=lambda x, axes: x.ndim, widens=False)
def _flip(out: Expected, x: Any, axes: list[int]) -> Any:
    return xp.flip(x, tuple(axes))


@lowers(aten.repeat, widens=False)
def _repeat(out: Expected, x: Any, counts: list[Any]) -> Any:
    return xp.tile(x, tuple(counts))


@lowers(aten.constant_pad_nd)
def _pad(out: Expected, x: Any, widths: list[Any], value: Any) -> Any:
    return padded(x, [*zip(widths[::2], widths[1::2], strict=True)][::-1], value)


@lowers(aten.slice_scatter, widens=False)
def _slice_scatter(out: Expected, x: Any, part: Any, axis: int, start: Any, stop: Any, step: Any) -> Any:
    result = xp.array(x)
    result[along(axis, x.ndim, _bounds(start, stop, step))] = part
    return result


@lowers(aten.select_scatter, widens=False)
def _select_scatter(out: Expected, x: Any, part: Any, axis: int, position: Any) -> Any:
    result = xp.array(x)
    result[along(axis, x.ndim, position)] = part
    return result


def _changes_nothing(x: Any, shape: list[Any], strides: list[Any], offset: Any) -> bool:
    """Pools and others give an axis of extent 1 the stride that their layout would have."""
    if len(shape) != x.ndim or not statically_known_true((offset or 0) == x.storage_offset()):
        return False
    axes = zip(x.shape, shape, x.stride(), strides, strict=True)
    return all(
        statically_known_true(old == new)
        and (statically_known_true(old == 1) or statically_known_true(a == b))
        for old, new, a, b in axes
    )


lowers(aten.as_strided.default, accepts=_changes_nothing, is_free=True)(_reshape)
