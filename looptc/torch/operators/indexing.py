"""Gathers and scatters."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from looptc.frontend.numpy.namespace import xp
from looptc.frontend.tracer.traced import call as traced
from looptc.torch.operators.registry import Expected, aten, lowers


def _from_start(index: Any, extent: Any) -> Any:
    """Only a subscript in brackets may count from the end. Any other negative one is put out of range."""
    return xp.where(index < 0, extent, index)


def _along_axis(x: Any, axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript of `torch.gather`, whose index may be smaller than the tensor along any axis."""
    places = list(xp.indices(index.shape, sparse=True))
    places[axis] = _from_start(index, x.shape[axis])
    return tuple(places)


def _has_axes(x: Any, axis: int, index: Any, *rest: Any) -> bool:
    return bool(x.ndim and x.ndim == index.ndim)


def _has_no_mask(x: Any, indices: list[Any], *rest: Any) -> bool:
    return all(index is None or index.dtype in (torch.int32, torch.int64) for index in indices)


def _subscript(indices: list[Any]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _leading(source: Any, index: Any) -> Any:
    return (
        source[tuple(slice(extent) for extent in index.shape)] if isinstance(source, np.ndarray) else source
    )


def _scattered(x: Any, subscript: Any, values: Any, adds: bool) -> Any:
    result = xp.array(x)
    if adds:
        traced(np.add.at, result, subscript, values)
    else:
        result[subscript] = values
    return result


@lowers(aten.embedding, widens=False)
def _embedding(out: Expected, table: Any, index: Any, *options: Any) -> Any:
    return table[_from_start(index, table.shape[0])]


@lowers(aten.index_select.default, accepts=lambda x, *_: x.ndim, widens=False)
def _index_select(out: Expected, x: Any, axis: int, index: Any) -> Any:
    return xp.take(x, xp.reshape(_from_start(index, x.shape[axis]), -1), axis)


@lowers(aten.gather.default, accepts=_has_axes, widens=False)
def _gather(out: Expected, x: Any, axis: int, index: Any, is_sparse: bool) -> Any:
    return x[_along_axis(x, axis, index)]


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor, accepts=_has_no_mask, widens=False)
def _index(out: Expected, x: Any, indices: list[Any]) -> Any:
    return x[_subscript(indices)]


@lowers(aten.index_put.default, aten._unsafe_index_put, accepts=_has_no_mask)
def _index_put(out: Expected, x: Any, indices: list[Any], values: Any, adds: bool) -> Any:
    return _scattered(x, _subscript(indices), values, adds)


@lowers(aten.scatter.src, aten.scatter.value, accepts=_has_axes)
def _scatter(out: Expected, x: Any, axis: int, index: Any, source: Any) -> Any:
    return _scattered(x, _along_axis(x, axis, index), _leading(source, index), adds=False)


@lowers(aten.scatter_add.default, accepts=_has_axes)
def _scatter_add(out: Expected, x: Any, axis: int, index: Any, source: Any) -> Any:
    return _scattered(x, _along_axis(x, axis, index), _leading(source, index), adds=True)
