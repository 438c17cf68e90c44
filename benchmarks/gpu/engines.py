"""How each engine runs a workload on the card. Inputs and results stay there while it is timed."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import looptc as lt
from benchmarks.catalogue import Workload
from benchmarks.engines import DYNAMIC, OURS, torch_compile
from benchmarks.gpu import reference
from benchmarks.gpu.events import OnCard
from benchmarks.process import EngineProcess, serve


def _looptc(workload: Workload, inputs: Sequence[Any], dynamic: bool = False) -> Callable[[], Any]:
    return partial(lt.jit(workload.function(), dynamic=dynamic), *inputs)


def _torch(workload: Workload, inputs: Sequence[Any]) -> Callable[[], Any]:
    from benchmarks import torch_as_numpy

    return torch_compile(workload.function(torch_as_numpy), list(inputs))


def _jax(workload: Workload, inputs: Sequence[Any]) -> Callable[[], Any]:
    jax: Any = importlib.import_module("jax")

    jax.config.update("jax_enable_x64", inputs[0].dtype.itemsize == 8)
    # Otherwise JAX alone would multiply float32 matrices with 10-bit mantissas.
    jax.config.update("jax_default_matmul_precision", "highest")
    placed = jax.block_until_ready([jax.numpy.from_dlpack(tensor) for tensor in inputs])
    return partial(jax.jit(workload.function(jax.numpy)), *placed)


# The names are those of the CPU's engines, whose columns the report uses.
COMPILERS = {
    OURS: _looptc,
    DYNAMIC: partial(_looptc, dynamic=True),
    "jax": _jax,
    "torch on tensors": _torch,
}


def prepare(name: str, workload: Workload) -> OnCard:
    inputs = reference.inputs_of(workload)
    call, judge = COMPILERS[name](workload, inputs), partial(reference.judge, workload, inputs)
    # JAX works on streams of its own.
    return OnCard(call, judge, sys.modules["jax"].block_until_ready) if name == "jax" else OnCard(call, judge)


class GpuProcess(EngineProcess):
    server = "benchmarks.gpu.engines"
    settings = (
        ("JAX_PLATFORMS", "cuda"),
        # JAX would take three quarters of the card's memory from the other engines.
        ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
        # Each process would start a pool of compilers, one for each core.
        ("TORCHINDUCTOR_COMPILE_THREADS", "1"),
    )


if __name__ == "__main__":
    serve(partial(prepare, sys.argv[1]), Connection(int(sys.argv[2])))
