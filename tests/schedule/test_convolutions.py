"""Convolutions and short rows give the exact answer on whole numbers, whichever loop takes the lanes."""

import re

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads.models import conv, depthwise, windows
from tests.codegen.cpu.harness import integers


def scheduled(function, *shapes, dtype=np.float32):
    arguments = [integers(shape, dtype, -3, 4) for shape in shapes]
    schedule = lt.kernel(function).lower(*arguments).auto_schedule()
    np.testing.assert_array_equal(schedule.compile()(*arguments), function(*arguments), strict=True)
    return schedule


@pytest.mark.parametrize(
    ("image", "filters", "stride"),
    [
        ((1, 19, 7, 7), (130, 19, 3, 3), 1),
        ((3, 16, 13, 9), (67, 16, 3, 3), 2),
        ((2, 3, 41, 37), (64, 3, 7, 7), 2),
        ((5, 70, 5, 6), (33, 70, 1, 1), 1),
        ((1, 3, 50, 131), (4, 3, 3, 3), 1),
    ],
)
def test_a_convolution_with_its_activation(image, filters, stride):
    scheduled(lambda x, w: np.maximum(conv(x, w, stride), 0) + 1, image, filters)


def test_the_pixels_of_a_small_image_are_one_loop_of_rows():
    script = scheduled(conv, (1, 64, 7, 7), (128, 64, 3, 3)).script()
    assert "fuse(" in script


def test_channels_last():
    def layer(x, w):
        return np.einsum("nchwij,ijcf->nhwf", windows(x.transpose(0, 3, 1, 2), 3, 1, 1), w)

    scheduled(layer, (2, 9, 11, 21), (3, 3, 21, 70), dtype=np.float64)


@pytest.mark.parametrize(("side", "window", "stride"), [(7, 7, 1), (14, 5, 1), (29, 3, 2), (45, 7, 1)])
def test_a_depthwise_convolution(side, window, stride):
    scheduled(lambda x, w: depthwise(x, w, stride), (2, 11, side, side), (11, window, window))


def _centred(x):
    highest = x.max(axis=1, keepdims=True)
    return (x - highest) * (x - highest).sum(axis=1, keepdims=True)


@pytest.mark.parametrize("length", [5, 10, 16, 17, 45])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_any_length_with_a_ragged_number_of_them(length, dtype):
    scheduled(_centred, (1003, length), dtype=dtype)


def test_short_rows_go_across_the_lanes():
    text = str(scheduled(_centred, (1003, 5)))
    assert not re.search(r"range\(5\):  # vector", text)
    assert "# vector" in text
