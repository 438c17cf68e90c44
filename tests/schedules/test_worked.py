import importlib
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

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
    "bilateral_grid": ([(32, 64)], [(24, 40)]),
    "local_laplacian": ([(192, 64)],),
}


def bilateral_grid(image):
    (height, width), (y, x) = image.shape, np.indices(image.shape)
    grid = np.zeros((height // 8 + 1, width // 8 + 1, 12, 2))
    np.add.at(grid, (y // 8, x // 8, (image * 10 + 0.5).astype(int)), np.stack([image, image**0], -1))
    for axis in range(3):
        grid = ndimage.convolve1d(grid, [1, 4, 6, 4, 1], axis, mode="constant")
    total, weight = (
        ndimage.map_coordinates(grid[..., c], [y / 8, x / 8, image * 10], order=1) for c in (0, 1)
    )
    return (total / weight).astype(np.float32)


def local_laplacian(image):
    def pyramid(layer):
        yield layer
        for _ in range(5):
            for axis in (0, 1):
                layer = ndimage.correlate1d(
                    layer, np.array([1, 3, 3, 1]) / 8, axis, mode="nearest", origin=-1
                )
            yield (layer := layer[::2, ::2])

    def enlarged(layer):
        return ndimage.zoom(layer, 2, order=1, mode="nearest", grid_mode=True)

    distances = [image * 7.0 - k for k in range(8)]
    stacks = [[*pyramid(image + distance * np.exp(-(distance**2) / 2) / 7)] for distance in distances]
    result = None
    for scale, plain in reversed([*enumerate(pyramid(image))]):
        bands = [own[scale] - (0 if result is None else enlarged(own[scale + 1])) for own in stacks]
        detail = sum(band * np.maximum(1 - abs(plain * 7 - k), 0) for k, band in enumerate(bands))
        result = detail + (0 if result is None else enlarged(result))
    return result.astype(np.float32)


# The kernels are compared with CPython running their own source.
IN_NUMPY = {
    "matmul": np.matmul,
    "convolution": lambda x, w: np.einsum(
        "nyxcij,ijcf->nyxf", sliding_window_view(x, w.shape[:2], (1, 2)), w
    ),
    "blur": lambda image: sliding_window_view(image, (3, 3)).mean(axis=(2, 3)),
    "transpose": np.transpose,
    "split_sum": np.dot,
    "bilateral_grid": bilateral_grid,
    "local_laplacian": local_laplacian,
}


def test_every_schedule_is_tested_and_timed():
    names = {file.stem for file in Path(schedules.__file__).parent.glob("[!_]*.py")}
    assert names == set(SIZES) == set(ARGUMENTS)


@pytest.mark.parametrize(("name", "sizes"), [(name, sizes) for name in SIZES for sizes in SIZES[name]])
def test_the_answer(name, sizes):
    module = importlib.import_module(f"schedules.{name}")
    function = getattr(module, name)
    schedule = function.lower(*make_inputs(name, sizes)).schedule()
    module.apply(schedule)
    results, expected = (
        arrays_of(bind(name, version, make_inputs(name, sizes))())
        for version in (schedule.compile(), IN_NUMPY.get(name, function.__wrapped__))
    )
    for result, wanted in zip(results, expected, strict=True):
        # A pyramid's result is a sum of signed bands, so its error is not relative to the pixel.
        error = 100 * np.finfo(wanted.dtype).eps
        np.testing.assert_allclose(result, wanted, error, error * (name == "local_laplacian"), strict=True)
