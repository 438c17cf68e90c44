import pytest

from tests.codegen.cpu.harness import check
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
