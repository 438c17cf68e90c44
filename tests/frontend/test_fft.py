"""`np.fft`."""

import random

import numpy as np
import pytest
from numpy import fft

import looptc as lt
from tests.frontend.harness import cases, check, check_compiled, interpret, sample

NORMS = [None, "backward", "ortho", "forward"]
TYPES = [np.float64, np.float32, np.float16, np.int8, bool, np.complex64, np.complex128]
AXES = [{}, {"axes": (1, 0)}, {"axes": (0,)}, {"s": (3, -1), "axes": (-1, 0)}, {"axes": (0, 0)}]


def operand(name, rng):
    x = sample(*rng.choices(range(2, 8), k=rng.randint(2, 3)), dtype=rng.choice(TYPES))
    return x.real if name.startswith(("rfft", "ihfft")) else x


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("seed", range(12))
def test_along_one_axis(name, seed):
    rng = random.Random(f"{name}{seed}")
    n, axis, norm = rng.choice([None, None, *range(1, 9)]), rng.randint(-2, 1), rng.choice(NORMS)
    check(lambda x: getattr(np.fft, name)(x, n, axis, norm), operand(name, rng))


@pytest.mark.parametrize("name", [kind + rank for kind in ("fft", "ifft", "rfft", "irfft") for rank in "2n"])
@pytest.mark.parametrize("options", AXES)
def test_along_several_axes(name, options):
    rng = random.Random(f"{name}{options}")
    norm = rng.choice(NORMS)
    check(lambda x: getattr(np.fft, name)(x, norm=norm, **options), operand(name, rng))


@cases(
    lambda x, d: (fft.fftfreq(len(x), d), fft.fftfreq(x.shape[1]), fft.rfftfreq(len(x), d), fft.fftfreq(1)),
    lambda x, d: (fft.fft(x[:0]), fft.fft(x[:, :0], 3), fft.fftshift(fft.fft2(x.T[::-1]))),
    lambda x, d: (fft.fftn(x, axes=()), fft.ifft2(x, axes=())),
    lambda x, d: (out := np.zeros(x.shape, np.complex64), fft.ifft(x, out=out) is out),
)
def test_frequencies_and_edges(function):
    check_compiled(lt.kernel, function, sample(5, 4, dtype=np.float64), 0.3)


def test_lengths_that_change_inside_a_loop():
    def peaks(x):
        found = np.zeros(len(x))
        for n in range(1, len(x)):
            spectrum = fft.rfft(x[:n], norm="ortho")
            found[n] = abs(spectrum).max() + fft.irfft(spectrum, n)[-1] + fft.rfftfreq(n)[-1]
        return found

    check_compiled(lt.kernel, peaks, sample(9, dtype=np.float64))


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_an_empty_row_is_padded_or_is_an_error(name):
    transform, x = getattr(fft, name), sample(6, dtype=np.float64)
    assert not lt.kernel(lambda x: transform(x, 5))(x[:0]).any()
    padded, plain = lt.kernel(lambda x: transform(x[x > 0], 5)), lt.kernel(lambda x: transform(x[x > 0]))
    np.testing.assert_allclose(padded(x), transform(x[x > 0], 5))
    assert not padded(-abs(x)).any()
    with pytest.raises(ValueError, match="Invalid number of FFT data points"):
        plain(-abs(x))


def test_a_large_batch():
    check_compiled(
        lt.kernel, lambda x: fft.irfft2(fft.rfft2(x) * 2), sample(301, 256, dtype=np.float64), modes=[True]
    )


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: fft.fft(x, 0), ValueError),
        (lambda x: fft.irfft(x[:1]), ValueError),
        (lambda x: fft.fft(x, norm="both"), ValueError),
        (lambda x: fft.rfft(x * 1j), TypeError),
        (lambda x: fft.fft(x, axis=1), IndexError),
        (lambda x: fft.rfftn(x, axes=()), IndexError),
        (lambda x: fft.fftfreq(len(x), 0), ZeroDivisionError),
    ],
)
def test_errors(function, error):
    for run in (function, lambda x: interpret(function, x)):
        with pytest.raises(error):
            run(sample(4))
