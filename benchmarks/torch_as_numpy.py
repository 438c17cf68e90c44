"""NumPy's names for the functions that a PyTorch user would call.

`torch.compile` can trace NumPy itself, but that adds conversions which are sometimes slow. This module
stands in for `np`, so that the same source runs on tensors. Names that mean the same in both pass through.
"""

from __future__ import annotations

from typing import Any

import torch

Axes = int | tuple[int, ...] | None

newaxis = None
expand_dims = torch.unsqueeze
power = torch.pow


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(torch, name)


def max(x: torch.Tensor, axis: Axes = None, keepdims: bool = False) -> torch.Tensor:
    return torch.amax(x, () if axis is None else axis, keepdims)


def min(x: torch.Tensor, axis: Axes = None, keepdims: bool = False) -> torch.Tensor:
    return torch.amin(x, () if axis is None else axis, keepdims)


def var(x: torch.Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> torch.Tensor:
    return torch.var(x, axis, correction=ddof, keepdim=keepdims)


def std(x: torch.Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> torch.Tensor:
    return torch.std(x, axis, correction=ddof, keepdim=keepdims)


def maximum(x: Any, y: Any) -> torch.Tensor:
    return torch.clamp_min(x, y) if isinstance(x, torch.Tensor) else torch.clamp_min(y, x)


def minimum(x: Any, y: Any) -> torch.Tensor:
    return torch.clamp_max(x, y) if isinstance(x, torch.Tensor) else torch.clamp_max(y, x)


def transpose(x: torch.Tensor, axes: tuple[int, ...] | None = None) -> torch.Tensor:
    return x.permute(tuple(reversed(range(x.ndim))) if axes is None else axes)


def take_along_axis(x: torch.Tensor, indices: torch.Tensor, axis: int = -1) -> torch.Tensor:
    return torch.take_along_dim(x, indices, axis)


def sort(x: torch.Tensor, axis: int = -1) -> torch.Tensor:
    return torch.sort(x, axis).values


def ascontiguousarray(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous()


def histogram(x: torch.Tensor, bins: int, range: tuple[float, float]) -> tuple[torch.Tensor, None]:
    return torch.histc(x, bins, *range).long(), None


def pad(x: torch.Tensor, pad_width: int) -> torch.Tensor:
    return torch.nn.functional.pad(x, (pad_width,) * 2 * x.ndim)
