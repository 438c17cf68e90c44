"""How each engine turns a workload into a call. An engine's library is imported only in its own process."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.catalogue import Workload

Call = Callable[[], Any]


@dataclass(frozen=True)
class Engine:
    """`prepare` places the inputs, and gives a call that compiles at its first use and waits for its result.

    Engines that share a `package` share a column, which shows the fastest of them.
    """

    package: str
    prepare: Callable[[Workload], Call]


def _numpy(workload: Workload) -> Call:
    return partial(workload.function(), *workload.inputs())


def _looptc(workload: Workload) -> Call:
    from looptc.jit import jit

    return partial(jit(workload.function()), *workload.inputs())


def _jax(workload: Workload) -> Call:
    jax: Any = importlib.import_module("jax")

    inputs = workload.inputs()
    jax.config.update("jax_enable_x64", any(getattr(value, "dtype", None) == np.float64 for value in inputs))
    placed = [jax.device_put(value) if isinstance(value, np.ndarray) else value for value in inputs]
    jax.block_until_ready(placed)
    compiled = jax.jit(workload.function(jax.numpy))
    return lambda: jax.block_until_ready(compiled(*placed))


def _torch_compile(function: Callable[..., Any], inputs: list[Any]) -> Call:
    import torch

    torch.set_grad_enabled(False)
    # Without `fullgraph`, what cannot be compiled would run eagerly under the compiler's name.
    return partial(torch.compile(function, fullgraph=True, dynamic=False), *inputs)


def _torch_on_arrays(workload: Workload) -> Call:
    return _torch_compile(workload.function(), workload.inputs())


def _torch_on_tensors(workload: Workload) -> Call:
    import torch

    from benchmarks import torch_as_numpy

    inputs = [torch.from_numpy(v) if isinstance(v, np.ndarray) else v for v in workload.inputs()]
    return _torch_compile(workload.function(torch_as_numpy), inputs)


ENGINES = {
    "looptc": Engine("looptc", _looptc),
    "numpy": Engine("numpy", _numpy),
    "jax": Engine("jax", _jax),
    "torch on arrays": Engine("torch", _torch_on_arrays),
    "torch on tensors": Engine("torch", _torch_on_tensors),
}

PACKAGES = list(dict.fromkeys(engine.package for engine in ENGINES.values()))
