"""Real functions that pass through complex numbers and Fourier transforms."""

import numpy as np
import pytest

import looptc as lt
from looptc.graph.gradients.complex_rules import HOLOMORPHIC
from tests.gradients.harness import check, uniform, weighed

X, Y = uniform(3, 6), uniform(3, 6, seed=1)


def folded(z):
    return weighed(z.real) + weighed(np.sin(z.imag))


def test_holomorphic_functions():
    ufuncs = [
        getattr(np, name) for name in sorted(HOLOMORPHIC) if isinstance(getattr(np, name, None), np.ufunc)
    ]

    def every(x, y):
        z, w = x + 1j * y, y - 0.5j * x
        return sum(folded(ufunc(*(z, w)[: ufunc.nin])) for ufunc in ufuncs)

    check(every, X[0, :3], Y[0, :3])


@pytest.mark.parametrize(
    "function",
    [
        lambda z: abs(z) + 1j * np.angle(z) + z.conj() * z**3 + np.where(z.real > 0.5, z, 1 / z),
        lambda z: (z @ z.conj().T).sum(0) + np.cumprod(z, 1)[[0, 2, 0], [1, 5, 1]] + z.var(),
        lambda z: np.linalg.solve(z[:, :3] + 2 * np.eye(3), z[:, 4]),
    ],
)
def test_other_operations(function):
    check(lambda x, y: folded(function(x + 1j * y)), X, Y)


def test_an_unused_part_leaks_no_nan():
    gradient = lt.grad(lambda x: np.where(x > 0, abs(np.log(x + 0j)), 0).sum() + abs(x * 1j).sum())
    np.testing.assert_allclose(gradient(np.array([0.0, 2.0])), [0, 1.5])


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms(name):
    transform = getattr(np.fft, name)

    def every(x, y):
        a = x * y if name in ("rfft", "ihfft") else x + 1j * y
        forms = [(None, -1, None), (9, 1, "ortho"), (4, 1, "forward"), (14, 1, None), (3, 0, None)]
        return sum(folded(transform(a, *form) + 0j) for form in forms)

    check(every, X, Y)


def spectral_steps(u, decay):
    for _ in range(20):
        u = np.fft.irfft2(np.fft.rfft2(np.sin(u)) * np.exp(-decay / 20), u.shape)
    return weighed(u)


@pytest.mark.parametrize("dynamic", [False, True])
def test_transforms_in_a_loop(dynamic):
    check(spectral_steps, X, Y[:, :4], dynamic=dynamic)


def test_a_second_derivative_through_a_transform():
    slope = lt.grad(lambda x: (abs(np.fft.rfft(x)) ** 3).sum())
    check(lt.kernel(lambda x: weighed(slope(x))), X[0])
