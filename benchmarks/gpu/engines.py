"""How each engine runs a workload on the card. Inputs and results stay there while it is timed."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import looptc as lt
from benchmarks.catalogue import Workload
from benchmarks.engines import OURS, inductor
from benchmarks.gpu import reference
from benchmarks.gpu.cooperative import PRODUCTS
from benchmarks.gpu.events import OnCard
from benchmarks.process import EngineProcess, serve

SYMBOLIC, TUNED, JAX, INDUCTOR, CUBLAS = "symbolic", "tuned", "jax", "Inductor", "cuBLAS"

# `tune` has the card to itself for this long, so it gets one product and one reduction.
TUNING_SECONDS = 10
_TUNED_WORKLOADS = ("half_product", "cross_entropy")
# Several times what an engine should need to start, or to compile, beside all the others.
_PATIENCE_SECONDS = 90


@dataclass(frozen=True)
class GpuEngine:
    """One that `follows` another works alone, in that one's process, once that one has been timed."""

    package: str
    prepare: Callable[[Workload, Sequence[Any]], Callable[[], Any]]
    takes: Callable[[Workload], bool] = lambda workload: True
    follows: str | None = None


@dataclass(frozen=True, kw_only=True)
class Job(Workload):
    """A workload, and the engine that a process is to run it with."""

    engine: str


def _looptc(workload: Workload, inputs: Sequence[Any], dynamic: bool = False) -> Callable[[], Any]:
    # It is `lt.jit`'s code, and Python cannot stand in for it.
    return partial(lt.kernel(workload.function(), dynamic=dynamic), *inputs)


def _tuned(workload: Workload, inputs: Sequence[Any]) -> Callable[[], Any]:
    program = lt.kernel(workload.function(), dynamic=False).lower(*inputs)
    with warnings.catch_warnings():
        # `tune` only warns of a schedule whose results are wrong.
        warnings.filterwarnings("error", category=RuntimeWarning, module=__name__)
        return partial(program.tune(*inputs, seconds=TUNING_SECONDS).compile(), *inputs)


def _inductor(workload: Workload, inputs: Sequence[Any]) -> Callable[[], Any]:
    import torch._dynamo

    from benchmarks.gpu import in_torch

    torch._dynamo.config.capture_dynamic_output_shape_ops = True
    return partial(in_torch.function_of(workload, inductor), *inputs)


def _eager(workload: Workload, inputs: Sequence[Any]) -> Callable[[], Any]:
    from benchmarks.gpu import in_torch

    return partial(in_torch.function_of(workload), *inputs)


def _jax(workload: Workload, inputs: Sequence[Any]) -> Callable[[], Any]:
    import jax

    from benchmarks.gpu import in_jax

    jax.config.update("jax_enable_x64", inputs[0].dtype.itemsize == 8)
    # Otherwise JAX alone would multiply float32 matrices with 10-bit mantissas.
    jax.config.update("jax_default_matmul_precision", "highest")
    placed = jax.block_until_ready([jax.numpy.from_dlpack(tensor) for tensor in inputs])
    return partial(jax.jit(in_jax.function_of(workload)), *placed)


ENGINES = {
    OURS: GpuEngine("looptc", _looptc),
    SYMBOLIC: GpuEngine("looptc", partial(_looptc, dynamic=True)),
    TUNED: GpuEngine("looptc", _tuned, lambda workload: workload.name in _TUNED_WORKLOADS, OURS),
    # `jax.jit` has no size that depends on data.
    JAX: GpuEngine("jax", _jax, lambda workload: workload.name != "compaction"),
    INDUCTOR: GpuEngine("torch", _inductor),
    CUBLAS: GpuEngine("torch", _eager, lambda workload: workload.name in PRODUCTS, INDUCTOR),
}


def prepare(own_engine: str, workload: Workload) -> OnCard:
    name, inputs = workload.engine if isinstance(workload, Job) else own_engine, reference.inputs_of(workload)
    call, judge = ENGINES[name].prepare(workload, inputs), partial(reference.judge, workload, inputs)
    # JAX works on streams of its own.
    return OnCard(call, judge, sys.modules["jax"].block_until_ready) if name == JAX else OnCard(call, judge)


class GpuProcess(EngineProcess):
    """It is not waited for past `deadline`, a time of `time.monotonic`."""

    server = "benchmarks.gpu.engines"
    settings = (
        ("JAX_PLATFORMS", "cuda"),
        # JAX would take three quarters of the card's memory from the other engines.
        ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
        # Each process would start a pool of compilers, one for each core.
        ("TORCHINDUCTOR_COMPILE_THREADS", "1"),
    )

    def __init__(self, name: str, deadline: float) -> None:
        super().__init__(name)
        self._deadline = deadline

    def patience(self) -> float:
        return max(0, min(_PATIENCE_SECONDS, self._deadline - time.monotonic()))


if __name__ == "__main__":
    # A request is of the imported module's `Job`, which is not `__main__`'s.
    from benchmarks.gpu import engines

    serve(partial(engines.prepare, sys.argv[1]), Connection(int(sys.argv[2])))
