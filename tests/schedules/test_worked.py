import importlib
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import schedules
from benchmarks.reference import arrays_of
from benchmarks.schedules import ARGUMENTS, bind, make_inputs

# Sizes that the tiles divide, and odd ones. Each reaches past one tile.
SIZES = {
    "matmul": ([(12, 1024), (1024, 256)], [(19, 531), (531, 147)]),
    "convolution": ([(2, 6, 14, 8), (3, 3, 8, 32)], [(3, 9, 15, 5), (5, 3, 5, 19)]),
    "blur": ([(130, 258)], [(71, 149)]),
    "transpose": ([(512, 256)], [(301, 523)]),
    "heat": ([2, (34, 514), (34, 514)], [21, (19, 521), (19, 521)]),
    "gauss_seidel": ([2, (66, 258)], [21, (67, 261)]),
    "split_sum": ([(65536,), (65536,)], [(100_003,), (100_003,)]),
}

# The kernels are compared with CPython running their own source.
IN_NUMPY = {
    "matmul": np.matmul,
    "convolution": lambda x, w: np.einsum(
        "nyxcij,ijcf->nyxf", sliding_window_view(x, w.shape[:2], (1, 2)), w
    ),
    "blur": lambda image: sliding_window_view(image, (3, 3)).mean(axis=(2, 3)),
    "transpose": np.transpose,
    "split_sum": np.dot,
}


def test_every_schedule_is_tested_and_timed():
    names = {file.stem for file in Path(schedules.__file__).parent.glob("[!_]*.py")}
    assert names == set(SIZES) == set(ARGUMENTS)


@pytest.mark.parametrize("odd", [False, True], ids=["even", "odd"])
@pytest.mark.parametrize("name", SIZES)
def test_the_answer(name, odd):
    module = importlib.import_module(f"schedules.{name}")
    function, sizes = getattr(module, name), SIZES[name][odd]
    schedule = function.lower(*make_inputs(name, sizes)).schedule()
    module.apply(schedule)
    results, expected = (
        arrays_of(bind(name, version, make_inputs(name, sizes))())
        for version in (schedule.compile(), IN_NUMPY.get(name, function.__wrapped__))
    )
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=100 * np.finfo(wanted.dtype).eps, strict=True)
