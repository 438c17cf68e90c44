"""How each engine turns a workload into a call. An engine's library is imported only in its own process."""

from __future__ import annotations

import importlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import optree

from benchmarks.catalogue import Workload
from benchmarks.timing import InPlace, Seeded

Call = Callable[[], Any]


@dataclass(frozen=True)
class Engine:
    """`prepare` places the inputs, and gives a call that compiles at its first use and waits for its result.

    Engines that share a `column` are shown as the fastest of them.
    """

    package: str
    column: str
    prepare: Callable[[Workload], Call]
    takes: Callable[[Workload], bool] = lambda workload: workload.is_arrays and not workload.is_model


def _bind(function: Callable[..., Any], workload: Workload) -> Call:
    kind = partial if workload.is_arrays else InPlace if workload.is_loops else Seeded
    return kind(function, *workload.inputs())


def _numpy(workload: Workload) -> Call:
    return _bind(workload.function(), workload)


def _scipy(workload: Workload) -> Call:
    return _bind(workload.in_scipy() or workload.function(), workload)


def _looptc(workload: Workload, dynamic: bool = False) -> Call:
    import looptc as lt

    # It is `lt.jit`'s code, and Python cannot stand in for it.
    return _bind(lt.kernel(workload.function(), dynamic=dynamic), workload)


class _SeededInNumba(Seeded):
    """Numba has generators of its own behind `random` and `np.random`. They get the state of Python's."""

    def restore(self) -> None:
        super().restore()
        helpers: Any = importlib.import_module("numba._helperlib")
        *words, position = random.getstate()[1]
        helpers.rnd_set_state(helpers.rnd_get_py_state_ptr(), (position, words))
        _, key, position, *_ = np.random.get_state()
        helpers.rnd_set_state(helpers.rnd_get_np_state_ptr(), (position, key.tolist()))


def _numba(workload: Workload, parallel: bool = False, fastmath: bool = True) -> Call:
    numba: Any = importlib.import_module("numba")

    if workload.is_program:
        return _SeededInNumba(workload.decorated(partial(numba.njit, fastmath=fastmath)), *workload.inputs())
    function = (parallel and workload.with_prange(numba.prange)) or workload.function()
    return _bind(numba.njit(function, fastmath=True, parallel=parallel), workload)


def _jax(workload: Workload) -> Call:
    jax: Any = importlib.import_module("jax")

    inputs = workload.inputs()
    jax.config.update("jax_enable_x64", any(getattr(value, "dtype", None) == np.float64 for value in inputs))
    placed = [jax.device_put(value) if isinstance(value, np.ndarray) else value for value in inputs]
    jax.block_until_ready(placed)
    compiled = jax.jit(workload.function(jax.numpy))
    return lambda: jax.block_until_ready(compiled(*placed))


def inductor(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    torch.set_grad_enabled(False)
    # Without `fullgraph`, what cannot be compiled would run eagerly under the compiler's name.
    return torch.compile(function, fullgraph=True, dynamic=False)


def _torch_on_arrays(workload: Workload) -> Call:
    return partial(inductor(workload.function()), *workload.inputs())


def _torch_on_tensors(workload: Workload) -> Call:
    import torch

    from benchmarks import torch_as_numpy

    inputs = [torch.from_numpy(v) if isinstance(v, np.ndarray) else v for v in workload.inputs()]
    return partial(inductor(workload.function(torch_as_numpy)), *inputs)


def _torch_operators(workload: Workload) -> Call:
    import torch

    torch.set_grad_enabled(False)
    inputs = optree.tree_map(
        lambda x: torch.from_numpy(x) if isinstance(x, np.ndarray) else x, workload.inputs()
    )
    # The workload that starts an engine is no model.
    return partial(workload.in_torch() if workload.is_model else workload.function(), *inputs)


OURS, DYNAMIC = "looptc", "looptc dynamic"
NUMBA, PRANGE = "numba", "numba prange"

ENGINES = {
    OURS: Engine("looptc", OURS, _looptc, lambda workload: True),
    DYNAMIC: Engine("looptc", DYNAMIC, partial(_looptc, dynamic=True), lambda workload: True),
    "numpy": Engine("numpy", "numpy", _numpy, lambda workload: not workload.is_loops),
    "scipy": Engine("scipy", "scipy", _scipy, lambda workload: workload.in_scipy() is not None),
    "jax": Engine("jax", "jax", _jax),
    "torch on arrays": Engine("torch", "torch", _torch_on_arrays),
    "torch on tensors": Engine("torch", "torch", _torch_on_tensors),
    "torch operators": Engine("torch", "torch", _torch_operators, lambda workload: workload.is_model),
    NUMBA: Engine("numba", NUMBA, _numba, lambda workload: not workload.is_arrays),
    # `fastmath` can make a program wrong, such as one that compares with infinity.
    "numba without fastmath": Engine("numba", NUMBA, partial(_numba, fastmath=False), lambda w: w.is_program),
    PRANGE: Engine("numba", PRANGE, partial(_numba, parallel=True), lambda w: w.with_prange() is not None),
}

PACKAGES = list(dict.fromkeys(engine.package for engine in ENGINES.values()))
