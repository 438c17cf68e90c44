"""Running totals, and the reductions whose order matters."""

import re

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import assert_same, from_source, sample
from tests.frontend.snippets import (
    check_error,
    check_native,
    check_other_sizes,
    check_traced,
    lines,
    numpy_accepts,
)

GOOD = lines("""
x.cumsum(), np.cumsum(x, 0), np.cumsum(y, -1), np.cumprod(t, 1)
np.cumsum(b, 1), np.cumprod(n, 0, np.int8), np.cumsum(u), np.cumsum(x, dtype=int)
e.cumsum(0), e.cumsum(1), e.cumprod(), s.cumsum(), np.cumsum(s, 0), x[:1].cumsum(0)
np.cumsum(y, 1, out=x), np.cumsum(v, out=v)
np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_prod(w, include_initial=True)
np.maximum.accumulate(g, 1), np.fmin.accumulate(g), np.subtract.accumulate(n), np.logical_or.accumulate(x)
np.subtract.reduce(x), np.divide.reduce(t, -1, keepdims=True), np.subtract.reduce(u, initial=3)
np.bitwise_or.reduce(n, None), np.bitwise_and.reduce(u), np.logical_xor.reduce(b, (1, 0))
np.hypot.reduce(t, (0, 2)), np.logaddexp.reduce(x, 1), np.fmax.reduce(g, 1), np.hypot.reduce(x, ())
np.subtract.reduce(x, 1, where=b, initial=1), np.bitwise_xor.reduce(n, where=b), np.hypot.reduce(e)
np.subtract.reduce(n, 1, np.float32, out=x[:, 0]), np.equal.reduce(b), np.divide.reduce(n | 1)
np.subtract.reduce(s), np.subtract.reduce(e, 1), np.add.reduce(x, initial=None), np.gcd.reduce(n, 1)
np.subtract.outer(w, at), np.less.outer(x, w), np.maximum.outer(w, w, out=x[1:], where=b[1:])
np.add.reduceat(x, at % 5), np.maximum.reduceat(t, [0, 2, 2, 1], -1), np.add.reduceat(u, u)
np.subtract.reduceat(t, [1], 1, np.float32), np.add.reduceat(b, at[:0]), np.add.reduceat(e, [0, 2], 1)
np.split(v, np.cumsum([len(x), len(w)]))
z = np.cumsum(x, 1); z[0] += 1; z.reshape(-1)[::2] = 0; z
""")
BAD = lines("""
np.subtract.reduce(x, (0, 1))
np.subtract.reduce(e)
np.subtract.reduce(x, where=b)
np.add.accumulate(s)
np.add.accumulate(x, None)
np.cumsum(x, 2)
np.less.reduce(x)
np.exp.reduce(x)
np.bitwise_or.reduce(x)
np.cumulative_sum(x)
np.add.reduceat(x, at)
np.add.reduceat(w, [0, 4])
""")


@pytest.mark.parametrize("snippet", GOOD)
def test_as_numpy(snippet):
    check_traced(snippet)
    check_other_sizes(snippet)


@pytest.mark.parametrize("snippet", GOOD)
def test_in_native_code(snippet):
    check_native(snippet)


@pytest.mark.parametrize("snippet", BAD)
def test_errors_as_numpy(snippet):
    check_error(snippet)


BINARY = sorted(
    {name for name, f in vars(np).items() if isinstance(f, np.ufunc) and f.__name__ == name}
    - {
        name
        for name, f in vars(np).items()
        if isinstance(f, np.ufunc) and (f.nin, f.nout, f.signature) != (2, 1, None)
    }
)


@pytest.mark.parametrize("name", BINARY)
def test_every_binary_ufuncs_methods(name):
    # With AVX-512, NumPy's own reductions of these two skip elements along a contiguous axis.
    reduce = "reduce(z.T.copy(), 0)" if name in ("arctan2", "power") else "reduce(z, 1)"
    for operand in ("abs(y) + 1", "n % 3 + 1", "b"):
        for call in (reduce, "accumulate(z)", "outer(z[0], z)", "at(z, at, z[0, 0]), z"):
            snippet = f"z = ({operand}).copy(); np.{name}.{call}"
            (check_traced if numpy_accepts(snippet) else check_error)(snippet)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_bitwise_reductions_in_any_order(target):
    def bits(x):
        rare = np.where(x == 0, 1 << np.arange(x.shape[1]) % 60, 0)
        return np.bitwise_or.reduce(rare, None), np.bitwise_and.reduce(~rare), np.bitwise_xor.reduce(x > 0, 1)

    x = sample(7, 301, dtype=int)
    assert_same(lt.jit(bits, target=target)(x), bits(x))


def test_a_running_sum_has_numpys_bits():
    x = sample(70, 300)
    results = lt.jit(lambda x: (x.cumsum(), (x * x).cumsum(0), x.cumsum(1)))(x)
    for have, want in zip(results, (x.cumsum(), (x * x).cumsum(0), x.cumsum(1)), strict=True):
        assert have.tobytes() == want.tobytes()


def test_the_other_axes_of_a_scan_get_threads_and_lanes():
    def marks(axis):
        program = lt.jit(lambda x: x.cumsum(axis)).lower(lt.tensor((1000, 1000), "float32"))
        lines = str(program.auto_schedule()).splitlines()
        scan = max(k for k, line in enumerate(lines) if re.search(r"item\w* in range\((1, )?1000\)", line))
        return "\n".join(lines[:scan]), lines[scan + 1]

    assert "parallel" in marks(1)[0]
    assert "vector" in marks(0)[1]


def test_an_update_by_maximum_keeps_the_order_of_its_operands():
    body = "m = x[0].copy()\nfor i in range(1, 3):\n m[:] = np.maximum(x[i], m)\nreturn m"
    x = np.repeat([[0.0], [0.0], [-0.0]], 40, axis=1)
    unrolled, looped = (decorator(from_source("x", body))(x) for decorator in (lt.jit, lt.kernel))
    assert looped.tobytes() == unrolled.tobytes()


def test_a_running_total_is_built_in_the_result():
    assert lt.jit(lambda x: x.cumsum(0)).lower(sample(30, 40)).scratch_bytes == 0
    check_native("z = x[1:].cumsum(0); z, z.copy(), z.T, z[::-1], z.astype(float)")
