"""Draws a workload's inputs on the card, and judges results there against eager PyTorch in float64.

On the host, arrays of these sizes would take many times longer than all the compiling and timing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import optree

from benchmarks.catalogue import SEED, Workload
from benchmarks.gpu.workloads import INPUTS
from benchmarks.reference import TOLERANCES
from looptc.tools.scales import largest_ordinary

# The elements from which the scale of a result is judged.
_SAMPLED = 1 << 20


class _Generator:
    """The methods of NumPy's that workloads use. It gives the same tensors in every process."""

    def __init__(self) -> None:
        import torch

        self._torch = torch
        self._options = {"device": "cuda", "generator": torch.Generator("cuda").manual_seed(SEED)}

    def standard_normal(self, shape: Any, dtype: Any = np.float64) -> Any:
        return self._drawn(self._torch.randn, shape, dtype)

    def random(self, shape: Any, dtype: Any = np.float64) -> Any:
        return self._drawn(self._torch.rand, shape, dtype)

    def integers(self, low: int, high: int, shape: Any, dtype: Any = np.int64) -> Any:
        return self._drawn(partial(self._torch.randint, low, high), shape, dtype)

    def _drawn(self, draw: Callable[..., Any], shape: Any, dtype: Any) -> Any:
        extents = np.atleast_1d(shape).tolist()
        return draw(extents, dtype=getattr(self._torch, np.dtype(dtype).name), **self._options)


def inputs_of(workload: Workload) -> list[Any]:
    """PyTorch's tensors."""
    if workload.name not in INPUTS:
        return [_Generator().random(np.shape(value), value.dtype) for value in workload.inputs()]
    return list(INPUTS[workload.name](_Generator()))


def judge(workload: Workload, inputs: Sequence[Any], result: Any) -> tuple[str | None, int]:
    """What is wrong with the result, if anything, and the bytes of it and of the inputs."""
    import torch

    from benchmarks.gpu import in_torch

    widened = [x.double() if x.is_floating_point() else x for x in inputs]
    expected = optree.tree_leaves(in_torch.function_of(workload)(*widened))
    results = [torch.from_dlpack(array) for array in optree.tree_leaves(result)]
    faults = (_fault(*pair, inputs[0].dtype) for pair in zip(results, expected, strict=True))
    fault = next((f"result {position} {text}" for position, text in enumerate(faults) if text), None)
    del widened, expected
    # The other engines need the card's memory.
    torch.cuda.empty_cache()
    return fault, sum(tensor.nbytes for tensor in (*inputs, *results))


def _fault(result: Any, exact: Any, dtype: Any) -> str | None:
    if result.shape != exact.shape:
        return f"has shape {tuple(result.shape)}, not {tuple(exact.shape)}"
    if not exact.is_floating_point():
        return None if bool((result == exact).all()) else "has other values"
    if result.dtype != dtype:
        return f"is {result.dtype}, not {dtype}"
    sample = exact.reshape(-1)[:: exact.numel() // _SAMPLED | 1].cpu().numpy()
    allowed = TOLERANCES[dtype.itemsize] * exact.abs().clamp_min(largest_ordinary(sample))
    excess = float(((result - exact).abs() / allowed).max())
    return None if excess <= 1 else f"is off by {excess:.3g} times what is allowed"
