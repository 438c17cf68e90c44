import numpy as np
import pytest
from numpy.testing import assert_array_equal

from looptc.runtime.gpu.driver import DEFAULT_STREAM, current_card
from looptc.runtime.gpu.views import DeviceView, Queue
from looptc.simulator.device import Simulator


@pytest.fixture(params=["simulator", pytest.param("card", marks=pytest.mark.gpu)])
def queue(request):
    return Queue(current_card(), DEFAULT_STREAM) if request.param == "card" else Queue(Simulator(), 0)


def random_view(rng, shape):
    """A function that takes a view of this shape from an array of (8, 8, 8)."""
    axes, key = rng.permutation(3), []
    for extent in np.array(shape)[np.argsort(axes)].tolist():
        step = int(rng.choice([1, 1, -1, 2])) if extent <= 4 else 1
        start = int(rng.integers(0, 9 - extent * abs(step)))
        key.append(slice(7 - start, None, -1) if step < 0 else slice(start, None, step))
    trim = tuple(map(slice, shape))
    return lambda array: array[tuple(key)].transpose(axes.tolist())[trim]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_a_copy_between_any_two_views_changes_just_the_target(queue, dtype):
    rng = np.random.default_rng(0)
    source, target = (rng.integers(0, 200, (8, 8, 8)).astype(dtype) for _ in range(2))
    on_device = [DeviceView.uploaded(queue, array) for array in (source, target)]
    views = [(lambda x: x[:4], lambda x: x[4:])]
    views += [
        (random_view(rng, shape), random_view(rng, shape)) for shape in rng.choice([1, 3, 4, 8], (8, 3))
    ]
    for read, write in views:
        write(target)[...] = read(source)
        write(on_device[1])[...] = read(on_device[0])
        assert_array_equal(on_device[1].downloaded(), target)
        assert_array_equal(read(on_device[0]).downloaded(), read(source))
