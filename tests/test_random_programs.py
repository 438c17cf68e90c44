from dataclasses import replace

import pytest

from looptc import pipeline
from looptc.fusion.policy import CPU_POLICY
from looptc.targets.cpu import Cpu, host_cpu
from tests.codegen.cpu.harness import check, integers
from tests.random_programs import LARGE, SMALL, random_program

SLICES = {
    "small-static": (SMALL, False, range(20)),
    "small-dynamic": (SMALL, True, range(20, 32)),
    "large-static": (LARGE, False, range(32, 52)),
    "large-dynamic": (LARGE, True, range(52, 64)),
}


@pytest.mark.parametrize(
    ("sizes", "dynamic", "seed"),
    [
        pytest.param(sizes, dynamic, seed, id=f"{name}-{seed}")
        for name, (sizes, dynamic, seeds) in SLICES.items()
        for seed in seeds
    ],
)
def test_agrees_exactly_with_numpy(sizes, dynamic, seed):
    program = random_program(seed, sizes)
    print(program.source, *((x.dtype, x.shape, x.strides) for x in program.arguments), sep="\n")
    check(program.function, program.arguments, dynamic=dynamic)


def layers(x, w):
    return (x @ w).clip(0, 9) @ w.T


def blurred(x):
    rows = x[:-2] + x[1:-1] + x[2:]
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]).T + 1


def sweeps(x):
    x = x.copy()
    for _ in range(12):
        for i in range(1, x.shape[0]):
            for j in range(1, x.shape[1]):
                x[i, j] = (x[i, j] + x[i - 1, j] + x[i, j - 1]) & 255
    return x


@pytest.mark.parametrize(
    ("vector_bytes", "registers", "l1_bytes", "l2_bytes"),
    [(16, 16, 1 << 12, 1 << 15), (32, 32, 1 << 17, 1 << 24)],
    ids=["small", "large"],
)
def test_on_a_processor_with_other_vectors_and_caches(
    monkeypatch, vector_bytes, registers, l1_bytes, l2_bytes
):
    """LLVM splits or pads the vectors to fit this one's."""
    cpu = replace(host_cpu(), l1_bytes=l1_bytes, l2_bytes=l2_bytes, l3_bytes=4 * l2_bytes)
    monkeypatch.setattr(pipeline, "host_cpu", lambda: cpu)
    monkeypatch.setattr(pipeline, "CPU_POLICY", replace(CPU_POLICY, cache_bytes=l2_bytes))
    monkeypatch.setattr(Cpu, "vector_bytes", vector_bytes)
    monkeypatch.setattr(Cpu, "vector_registers", registers)
    check(layers, (integers((70, 150)), integers((150, 131), seed=1)), dynamic=False)
    check(blurred, (integers((301, 203)),), dynamic=True)
    check(sweeps, (integers((70, 150), "int64"),), dynamic=False)
    for seed in range(64, 70):
        program = random_program(seed, LARGE)
        check(program.function, program.arguments, dynamic=seed % 3 == 0)
