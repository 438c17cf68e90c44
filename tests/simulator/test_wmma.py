"""PTX that nvcc made from cuda/wmma.cu."""

import re
from pathlib import Path

import ml_dtypes  # noqa: F401  (It gives NumPy the name "bfloat16".)
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.testing import run_ptx

PTX = (Path(__file__).parent / "cuda" / "wmma.ptx").read_text()
PRODUCTS = re.findall(r"\.entry (\w+_(?:row|col))\(", PTX)
STRIDE = 48


@pytest.mark.parametrize("entry", PRODUCTS)
def test_each_type_shape_and_layout(entry):
    operand, total, rows, columns, *layouts = entry.split("_")
    rng, (m, n) = np.random.default_rng(0), map(int, (rows, columns))
    largest = 6 if total == "float16" else 128
    memory = [
        rng.integers(-largest, largest, (2, 32, STRIDE)).astype(t) for t in (operand, operand, total, total)
    ]
    before = memory[3].copy()

    def matrix(lines, layout, height, width):
        return (lines if layout == "row" else lines.swapaxes(1, 2))[:, :height, :width]

    a, b, c = (x.astype(float) for x in map(matrix, memory, layouts, (m, 16, m), (16, n, n)))
    matrix(before, layouts[3], m, n)[...] = 2 * (a @ b + c)
    run_ptx(PTX, entry, 1, 64, [*memory, np.int32(STRIDE)])
    assert_array_equal(memory[3], before)


def staged(meets=True, skew=0, threads=128):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 32, 48)).astype(np.float16)
    c = np.zeros((32, 32), np.float32)
    run_ptx(PTX, "staged", 1, threads, [a, b, c, np.int32(48), np.bool_(meets), np.int32(skew)])
    assert_array_equal(c, a.astype(np.float32) @ b.T)


def test_tiles_in_shared_memory():
    staged()


@pytest.mark.parametrize(
    ("fault", "mistake"),
    [
        ("race in shared memory", {"meets": False}),
        ("one address and one stride", {"skew": 8}),
        ("needs all 32 threads", {"threads": 127}),
        ("uninitialised shared memory", {"threads": 96}),
    ],
)
def test_faults(fault, mistake):
    with pytest.raises(lt.DeviceError, match=fault):
        staged(**mistake)


@pytest.mark.parametrize(("fault", "stride"), [("misaligned matrix", 20), ("out-of-bounds read", 24)])
def test_a_bad_stride(fault, stride):
    memory = [np.zeros((16, 16), dtype) for dtype in ("f2", "f2", "f4", "f4")]
    with pytest.raises(lt.DeviceError, match=fault):
        run_ptx(PTX, PRODUCTS[0], 1, 32, [*memory, np.int32(stride)])


def test_types_that_do_not_go_together_are_refused():
    with pytest.raises(lt.DeviceError, match=r"no `wmma\.mma` for these types"):
        run_ptx(PTX.replace("s32.s8.s8.s32", "s32.s8.u8.s32"), "staged", 1, 32, [])
