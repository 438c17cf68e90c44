"""Complex numbers in arrays, views, reductions, products, arguments and loops."""

import cmath
from functools import partial

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import assert_same, cases, check, check_compiled, sample

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")

TABLE = sample(37, dtype="c8")


def writes(z, x):
    z *= z[::-1]
    z[1:, ::2] += 1j
    z.real[0] = x[0]
    z.imag *= 2
    z[2].imag = 0
    fresh = np.zeros(z.shape, z.dtype)
    fresh.real, fresh.imag = z.imag, x
    return fresh, z.real, z.T.imag[1:]


def through_views(z, x):
    pairs = z.view(np.float32)
    pairs[:, 1] = 5
    return pairs * 2, x[:, 1:].copy().view(np.complex64), z.view("u8") + 0, (z * 2)[0, 0].view("u8")


@cases(
    lambda z, x: (z * 2j + x, z / TABLE, abs(z), z.conj(), np.where(x > 0, z, 1j), np.exp(1j * x) * z, z**2),
    lambda z, x: (z.astype("c16"), z.astype("f8"), z.astype(bool), x.astype("f2") + 1j, z.round(1), z[0, 0]),
    lambda z, x: (z.sum(), z.sum(0), z.prod(1), z.max(), z.min(0), z.argmax(1), z.any(), z[:, :2].prod(1)),
    lambda z, x: (z @ z.T.conj(), z @ TABLE, x @ z.T, np.einsum("ij,ij->i", z, z), np.outer(z[0], z[1])),
    lambda z, x: (z[x.argmax(0)], np.concatenate([z, x]), np.pad(z, 1), np.array([z[0, 0], 1j, 2])),
    lambda z, x: (z.mean(0), z.var(), np.linalg.norm(z), np.vdot(z, z), np.angle(z), np.linspace(0, 1j, 5)),
    writes,
    through_views,
)
def test_arrays(function):
    z, x = sample(9, 37, dtype="c8"), sample(9, 37)
    check(function, z, x)
    check_compiled(lt.jit, function, z, x, modes=[False])


def test_strided_arguments_of_any_size():
    def f(z):
        z.imag *= z.real
        return z * z[0], z.real

    check_compiled(lt.jit, f, sample(40, 50, dtype="c16")[::-2].T, modes=[True])


def test_a_python_complex_is_a_weak_run_time_value():
    @lt.jit
    def f(x, c):
        return x * c, np.sqrt(c), c * c - 1 / c, abs(c), c.conjugate().imag, c == -4

    for c in (1 + 2j, complex(-4, 0.0), complex(-4, -0.0)):
        assert_same(f(sample(5), c), f.__wrapped__(sample(5), c))
    assert len(f.variants) == 1
    check(lambda x, c: +x if c == 1j and cmath.exp(c).real > 0 else -x, sample(3), 1j)


def test_parts_that_depend_on_each_other_in_place():
    def f(a):
        for i in range(1, len(a)):
            a[i], a[i - 1] = a[i - 1] * a[i] / 2, a[i] * 1j
        grown = a[:1]
        while len(grown) < 20:
            grown = np.concatenate([grown, grown * a[len(grown)]])
        return grown

    check_compiled(lt.kernel, f, sample(37, dtype="c16"), modes=[True])


def test_on_the_simulator():
    def f(z, h, n):
        z *= z[::-1]
        return np.exp(z) / z, z.sum(0), h * h + h, h.astype("f8").sum().astype("f2"), np.gcd(n, 12)

    arguments = sample(9, 37, dtype="c8"), sample(37, dtype="f2"), sample(37, dtype="i4")
    check_compiled(partial(lt.jit, target="cuda-sim"), f, *arguments, modes=[False])


def test_the_mandelbrot_set():
    def escape_times(height, width):
        times = np.zeros((height, width), np.int32)
        for i in range(height):
            for j in range(width):
                c, z = complex(-2 + 3 * j / width, -1 + 2 * i / height), 0
                while times[i, j] < 50 and abs(z) <= 2:
                    z = z * z + c
                    times[i, j] += 1
        return times

    check_compiled(lt.kernel, escape_times, 21, 31, modes=[False])


def test_scalars_in_loops_and_branches():
    def f(z):
        total, product, last = 0, np.complex128(1), 0j
        for i in range(len(z)):
            total += z[i] * cmath.exp(-1j * i) + cmath.rect(2, cmath.phase(z[i]))
            if z[i].real > 0 and z[i]:
                product *= z[i]
                last = cmath.sqrt(z[i])
            z.imag[i] = abs(last)
        return total, product, last, z[z.real > 0]

    check_compiled(lt.kernel, f, sample(37, dtype="c16"), modes=[True])


def test_control_flow_and_index_expressions():
    def f(z):
        squared = lt.fori_loop(0, 3, lambda i, w: w * w + z, z)
        return squared, lt.compute(z.shape, lambda i: z[i].conj() * i + 1j * z[i].imag)

    z = sample(37, dtype="c8") / 2
    third = ((z * z + z) ** 2 + z) ** 2 + z
    assert_same(lt.jit(f)(z), (third, (z.conj() * np.arange(37) + 1j * z.imag).astype("c8")))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda z, c: z // 2, "floor_divide"),
        (lambda z, c: z.real.fill(c), "Python complex"),
        (lambda z, c: float(z[0]), "real number"),
        (lambda z, c: z.real.view("i4"), "contiguous"),
    ],
)
def test_what_has_no_meaning_is_refused(function, cause):
    with pytest.raises(lt.Error, match=cause):
        lt.kernel(function)(sample(4, dtype="c16"), 1j)
