"""The workloads on tensors. Those that NumPy's names do not suit are as a PyTorch user would write them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch

from benchmarks import torch_as_numpy
from benchmarks.catalogue import Workload
from benchmarks.gpu.cooperative import VOCABULARY
from benchmarks.gpu.hosted import SETTLED, STEPS

Function: TypeAlias = Callable[..., Any]


def function_of(workload: Workload, compiler: Callable[[Function], Function] = lambda f: f) -> Function:
    """Only a loop's body is compiled. Dynamo would unroll a `for`, and cannot hold a `while`."""
    if workload.name in _LOOPS:
        loop, body = _LOOPS[workload.name]
        return partial(loop, compiler(body))
    return compiler(_REWRITTEN.get(workload.name) or workload.function(torch_as_numpy))


def _causal_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    position = torch.arange(q.shape[-2], device=q.device)
    return torch.softmax((q @ k.mT * 0.125).masked_fill(position[:, None] < position, -math.inf), -1) @ v


def _embedding_gradient(rows: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return rows.new_zeros((VOCABULARY, rows.shape[1])).index_add_(0, tokens, rows)


def _neighbours(u: torch.Tensor) -> torch.Tensor:
    p = torch_as_numpy.pad(u, 1)
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]


def _time_loop(step: Function, u: torch.Tensor) -> torch.Tensor:
    for _ in range(STEPS):
        u = step(u)
    return u


def _sweep(u: torch.Tensor, source: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    new = source + 0.2 * _neighbours(u)
    return new, (new - u).abs().amax()


def _convergence_loop(sweep: Function, source: torch.Tensor) -> torch.Tensor:
    # Dynamo would compile again once its two arguments were no longer one tensor.
    u, change = source.clone(), math.inf
    while float(change) > SETTLED:
        u, change = sweep(u, source)
    return u


_REWRITTEN: dict[str, Function] = {
    "bfloat_product": lambda a, b: a @ b,
    "byte_product": lambda x, weight: torch._int_mm(x, weight.T),
    "causal_attention": _causal_attention,
    "embedding_gradient": _embedding_gradient,
}
_LOOPS: dict[str, tuple[Function, Function]] = {
    "time_loop": (_time_loop, lambda u: 0.25 * _neighbours(u)),
    "convergence_loop": (_convergence_loop, _sweep),
}
