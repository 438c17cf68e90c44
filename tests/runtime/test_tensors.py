"""Other libraries' arrays in the host's memory."""

import importlib.util
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from tests.runtime.processes import run_script


class Foreign:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@lt.jit
def add_into(out, more):
    out += more["x"]
    return out[1:], out * 2


def test_a_tensor_is_read_and_written_where_it_is_by_the_variant_for_numpy():
    add_into.clear_cache()
    z = np.ones((3, 4))
    add_into(z.T, more={"x": np.ones(3)})
    view, doubled = add_into(Foreign(z.T), more={"x": Foreign(np.arange(3.0))})
    assert_array_equal(z.T, [[2, 3, 4]] * 4)
    assert np.shares_memory(view, z) and type(doubled) is np.ndarray
    assert len(add_into.variants) == 1


def test_lowering_and_compiled_callables_take_tensors():
    z = np.ones(3)
    add_into.lower(Foreign(z), {"x": 1.0}).compile()(Foreign(z), {"x": 2.0})
    assert z.tolist() == [3] * 3


def test_overlap_and_read_only_tensors_are_seen():
    z = np.ones(4)
    add_into(Foreign(z[1:]), {"x": Foreign(z[:-1])})
    assert z.tolist() == [1, 2, 2, 2]
    with pytest.raises(ValueError, match="read-only"):
        add_into(Foreign(np.broadcast_to(z, (4,))), {"x": 1.0})
    with pytest.raises(lt.TraceError, match=r"argument `more\['x'\]` \(Foreign\) cannot be used"):
        add_into(z, {"x": Foreign(z.astype(">f8"))})


class Versioned(Foreign):
    """Counts the reports that it has been written to."""

    version = 0

    def increment_version(self):
        self.version += 1


@pytest.fixture
def changes(monkeypatch):
    """Calls a function with a tensor for each array, and says whose versions were raised."""
    monkeypatch.setattr("looptc.runtime.tensors.report_write", Versioned.increment_version)

    def call(function, *arrays, error=None):
        tensors = [Versioned(array) for array in arrays]
        with pytest.raises(error) if error else nullcontext():
            function(*tensors)
        return [tensor.version > 0 for tensor in tensors]

    return call


def tally(where, counts, unused):
    for i in range(len(where)):
        counts["all"][where[i]] += 1


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("where_to", ["cpu", "cuda-sim"])
def test_exactly_the_written_tensors_get_a_new_version(changes, where_to, is_compiled):
    function, where, counts = lt.kernel(tally, target=where_to), np.arange(2), np.zeros(8)
    if is_compiled:
        function = function.lower(where, {"all": counts[:4]}, where).compile()

    def call(where, counts, unused):
        function(where, {"all": counts}, unused)

    for written in (counts[:4], counts[:4], counts[::2]):
        assert changes(call, where, written, where) == [False, True, False]
    assert changes(call, where * 9, counts[:4], where, error=IndexError) == [False, True, False]
    assert changes(call, where, np.broadcast_to(counts[:4], 4), where, error=ValueError) == [False] * 3


def test_the_version_follows_the_variant_that_ran(changes):
    @lt.jit
    def fill(a, b, first):
        (a if first else b)[...] = 1

    z = np.zeros(4)
    for first in (True, False) * 2:
        assert changes(partial(fill, first=first), z[:2], z[2:]) == [first, not first]
        assert changes(partial(fill, first=first), z[:3], z[1:]) == [True, True]
    assert changes(partial(fill.lower, first=True), z[:2], z[2:]) == [False, False]


# Each library has a process of its own, so that its threads stay out of the tests that fork.
PRELUDE = """
    import numpy as np, looptc as lt, pytest

    @lt.kernel
    def bump(x):
        x += 1
        return x

    def refuses(x, message, error=lt.TraceError):
        with pytest.raises(error, match=message):
            bump(x)
"""


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_jax():
    script = f"""{PRELUDE}
    import jax
    x = jax.numpy.arange(4.0) * 2
    assert lt.jit(lambda x: x[:])(x).ctypes.data == x.unsafe_buffer_pointer()
    assert lt.jit(np.sum)(x) == 12
    refuses(x, "read-only", ValueError)
    assert lt.kernel(np.sum)(x.astype("bfloat16")).dtype == "bfloat16"
    """
    run_script(script, JAX_PLATFORMS="cpu")
