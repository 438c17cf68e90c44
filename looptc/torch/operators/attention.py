"""Scaled dot-product attention, which PyTorch's decompositions give no gradient for."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.frontend.numpy.namespace import operand, xp
from looptc.torch.operators.registry import Expected, aten, lowers


def _scale(query: Any, scale: float | None) -> Any:
    return scale if scale is not None else 1 / xp.sqrt(operand(query.shape[-1]).astype(query.dtype))


def _for_each_head(x: Any, query: Any) -> Any:
    """Several heads may share their keys and values."""
    return x if x.shape[1] == query.shape[1] else xp.repeat(x, query.shape[1] // x.shape[1], 1)


def _over_sharers(gradient: Any, x: Any) -> Any:
    if gradient.shape[1] == x.shape[1]:
        return gradient
    return xp.sum(xp.reshape(gradient, (*x.shape[:2], gradient.shape[1] // x.shape[1], *x.shape[2:])), 2)


def _scores(query: Any, key: Any, is_causal: bool, mask: Any, scale: float | None) -> Any:
    scores = query @ _for_each_head(key, query).mT * _scale(query, scale)
    if is_causal:
        scores = xp.where(xp.arange(query.shape[2])[:, None] >= xp.arange(key.shape[2]), scores, -np.inf)
    return scores if mask is None else scores + mask


@lowers(aten._scaled_dot_product_flash_attention_for_cpu, accepts=lambda q, k, v, dropout, *_: not dropout)
def _attention(out: Expected, query: Any, key: Any, value: Any, dropout: float, *options: Any) -> Any:
    """A row that is all masked gives zeros."""
    scores = _scores(query, key, *options)
    largest = xp.max(scores, -1, keepdims=True)
    largest = xp.where(largest == -np.inf, 0, largest)
    weights = xp.exp(scores - largest)
    total = xp.sum(weights, -1, keepdims=True)
    total = xp.where(total == 0, 1, total)
    return (weights * (1 / total)) @ _for_each_head(value, query), (largest + xp.log(total))[..., 0]


@lowers(
    aten._scaled_dot_product_flash_attention_for_cpu_backward, accepts=lambda *arguments: not arguments[6]
)
def _gradients(out: Expected, y: Any, query: Any, key: Any, value: Any, result: Any, *others: Any) -> Any:
    logarithm, _, *options = others
    weights = xp.exp(_scores(query, key, *options) - logarithm[..., None])
    of_weights = y @ _for_each_head(value, query).mT - xp.sum(y * result, -1, keepdims=True)
    of_scores = weights * of_weights * _scale(query, options[-1])
    return (
        of_scores @ _for_each_head(key, query),
        _over_sharers(of_scores.mT @ query, key),
        _over_sharers(weights.mT @ y, value),
    )
