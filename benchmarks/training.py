"""Times gradients beside JAX and Inductor, and the back end for `torch.compile` beside Inductor.

    python -m benchmarks.training [names]

Every result is checked against another engine's in float64. The exit status is 1 if looptc fails or is wrong.
"""

from __future__ import annotations

import argparse
import importlib
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.catalogue import BUNDLED, SEED, Workload
from benchmarks.engines import OURS, Call
from benchmarks.measure import NoTiming, Timing, after_round
from benchmarks.process import EngineFailure, EngineProcess, serve
from benchmarks.reference import Array
from benchmarks.report import table
from benchmarks.workloads import _losses

FORWARD, JAX, INDUCTOR, EAGER, EXACT = "looptc, forward", "jax", "inductor", "eager", "float64"
SIMULATION = "diffusion"
NETWORKS = [
    f"{name}, {mode}" for name in ("mlp", "transformer", "resnet") for mode in ("inference", "training")
]
# Of a result's norm. In a deep network, rounding tips a few ReLUs over, and each changes many gradients.
_TOLERANCE, _TRAINING_TOLERANCE = 1e-4, 2e-2


@dataclass(frozen=True)
class Table:
    title: str
    names: Sequence[str]
    peers: Sequence[str]
    others: Sequence[str] = ()


TABLES = (
    Table("value_and_grad", [name for name in _losses.WORKLOADS if name != SIMULATION], (JAX, INDUCTOR)),
    Table("value_and_grad", [SIMULATION], (JAX,), (FORWARD,)),
    Table("torch.compile", NETWORKS, (INDUCTOR,), (EAGER,)),
)


class TrainingProcess(EngineProcess):
    server = "benchmarks.training"


def _loss(engine: str, name: str) -> Call:
    function, make, count = _losses.WORKLOADS.get(name) or (lambda x: (x * x).sum(), _losses.normal(999), 1)
    inputs, varied = make(np.random.default_rng(SEED)), tuple(range(count))
    if engine in (OURS, FORWARD):
        import looptc as lt

        compiled = lt.value_and_grad(function, varied) if engine == OURS else lt.kernel(function)
        # The simulation writes to its argument.
        return lambda: compiled(*(x.copy() for x in inputs)) if name == SIMULATION else compiled(*inputs)
    if engine == INDUCTOR:
        return _in_inductor(function, inputs, count)
    jax: Any = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", engine == EXACT or name == SIMULATION)
    _losses.np, _losses.convolve = jax.numpy, lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME")
    placed = [
        jax.device_put(x.astype(float) if engine == EXACT and x.dtype.kind == "f" else x) for x in inputs
    ]
    compiled = jax.jit(
        jax.value_and_grad(_losses.diffusion_by_scan if name == SIMULATION else function, varied)
    )
    return lambda: jax.block_until_ready(compiled(*placed))


def _in_inductor(function: Callable[..., Any], inputs: Sequence[Any], count: int) -> Call:
    import torch

    from benchmarks import torch_as_numpy

    _losses.np, _losses.convolve = torch_as_numpy, partial(torch.nn.functional.conv2d, padding=1)
    tensors = [torch.from_numpy(x).requires_grad_(k < count) for k, x in enumerate(inputs)]
    compiled = torch.compile(function, fullgraph=True, dynamic=False)

    def call() -> Any:
        value = compiled(*tensors)
        return value.detach(), torch.autograd.grad(value, tensors[:count])

    return call


def _network(engine: str, name: str) -> Call:
    import torch

    from benchmarks.workloads._networks import NETWORKS

    torch.manual_seed(SEED)
    kind, _, mode = name.partition(", ")
    model, x = (
        NETWORKS[kind]()
        if kind in NETWORKS
        else (torch.nn.Sequential(torch.nn.Linear(9, 9), torch.nn.GELU()), torch.ones(9))
    )
    cotangent = torch.randn_like(model.eval()(x))
    model.train(is_training := mode != "inference")
    if engine == EXACT:
        model, x, cotangent = model.double(), x.double() if x.is_floating_point() else x, cotangent.double()
    torch.compiler.reset()
    run = (
        model
        if engine in (EAGER, EXACT)
        else torch.compile(model, backend=engine, fullgraph=True, dynamic=False)
    )

    def call() -> Any:
        with torch.set_grad_enabled(is_training):
            result = run(x)
        return result.detach(), torch.autograd.grad(
            result, [*model.parameters()], cotangent
        ) if is_training else ()

    return call


def _prepare(engine: str, title: str, workload: Workload) -> Call:
    """A process starts with a workload that is not listed, and gets a small one of the table's kind."""
    return (_network if title == TABLES[-1].title else _loss)(engine, workload.name)


def _fault(found: Sequence[Array], expected: Sequence[Array], tolerance: float) -> str | None:
    """The result is judged alone. Gradients are judged together, since some are zero but for rounding."""
    for part in (slice(1), slice(1, None)):
        pairs = [(np.asarray(x), np.asarray(y)) for x, y in zip(found[part], expected[part], strict=True)]
        error, size = (
            math.hypot(*map(np.linalg.norm, x)) for x in ([a - b for a, b in pairs], [b for _, b in pairs])
        )
        if not error <= tolerance * size:
            return f"it is off by {error / size:.1e} of its norm"
    return None


def _measure(
    name: str, processes: dict[str, EngineProcess], rounds: int, seconds: float
) -> dict[str, Timing | NoTiming]:
    workload, outcomes = Workload(BUNDLED, name), dict[str, Timing | NoTiming]()
    expected = processes[EXACT].first_call(workload)[1]
    for engine in (engine for engine in processes if engine != EXACT):
        try:
            first, found = processes[engine].first_call(workload)
            wanted = expected[:1] if engine == FORWARD else expected
            fault = _fault(found, wanted, _TRAINING_TOLERANCE if name.endswith("training") else _TOLERANCE)
            outcomes[engine] = NoTiming(engine, "wrong", fault) if fault else Timing(engine, math.inf, first)
        except EngineFailure as failure:
            outcomes[engine] = NoTiming(engine, "failed", str(failure))
    for engine in [*outcomes] * rounds:
        outcomes[engine] = after_round(outcomes[engine], processes[engine], seconds)
    return outcomes


def _report(kind: Table, results: dict[str, dict[str, Timing | NoTiming]]) -> str:
    engines, rows, speeds, firsts = (OURS, *kind.others, *kind.peers), [], [], []
    for name, outcomes in results.items():
        ours, peers = outcomes[OURS], [x for peer in kind.peers if isinstance(x := outcomes[peer], Timing)]
        rows.append(
            [
                name,
                *(
                    f"{x.seconds * 1e3:.2f}" if isinstance(x, Timing) else x.status
                    for x in map(outcomes.__getitem__, engines)
                ),
                "",
                "",
            ]
        )
        if isinstance(ours, Timing) and peers:
            best = min(peers, key=lambda peer: peer.seconds)
            speeds.append(best.seconds / ours.seconds)
            firsts.append(ours.first_call_seconds / best.first_call_seconds)
            rows[-1][-2:] = (
                f"{speeds[-1]:.2f}x",
                f"{ours.first_call_seconds:.1f} / {best.first_call_seconds:.1f}",
            )
    if len(speeds) > 1:
        means = f"{statistics.geometric_mean(speeds):.2f}x", f"{statistics.geometric_mean(firsts):.2f}"
        rows.append(["geometric mean", *[""] * len(engines), *means])
    header = [f"{kind.title}, ms", *engines, "best peer / looptc", "first call, s: looptc / that peer"]
    faults = (
        f"{name}, {x.engine}: {x.detail}"
        for name, own in results.items()
        for x in own.values()
        if isinstance(x, NoTiming)
    )
    return "\n".join([table(header, rows), *faults, ""])


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.training",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="parts of the rows' names, or a table's title")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.3, help="length of a turn (default: %(default)s)")
    options = parser.parse_args(argv)
    has_failed = False
    for kind in TABLES:
        names = [
            name
            for name in kind.names
            if any(part in name or part == kind.title for part in options.names or [""])
        ]
        with ExitStack() as stack:
            engines = (EXACT, OURS, *kind.others, *kind.peers)
            processes = {
                x: stack.enter_context(closing(TrainingProcess(f"{x}/{kind.title}"))) for x in engines
            }
            results = {name: _measure(name, {**processes}, options.rounds, options.seconds) for name in names}
        print(_report(kind, results) + "\n" if results else "", end="", flush=True)
        has_failed |= any(isinstance(outcomes[OURS], NoTiming) for outcomes in results.values())
    return int(has_failed)


if __name__ == "__main__":
    if "/" in "".join(sys.argv[1:2]):
        serve(partial(_prepare, *sys.argv[1].split("/")), Connection(int(sys.argv[2])))
    else:
        sys.exit(main())
