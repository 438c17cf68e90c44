"""Loops, branches and writes in place, against finite differences."""

import math
import sys

import numpy as np
import pytest

import looptc as lt
from looptc.graph.gradients import checkpoints
from tests.gradients.harness import check, differences, uniform, weighed
from tests.runtime.processes import run_script


def summed(x, k):
    total = 0.0
    for i in range(len(x)):
        total += math.sin(x[i] * k) * x[i]
    return total


def in_place(x, k):
    for i in range(1, len(x)):
        x[i] = np.sin(x[i - 1]) * x[i] + k
    return weighed(x)


def whole_arrays(x, k):
    for _ in range(40):
        x = x + 0.1 * k * np.tanh(np.roll(x, 1) - x * x)
    return weighed(x)


def swapped(x, k):
    new = x.copy()
    for _ in range(35):
        for i in range(1, len(x) - 1):
            new[i] = x[i] + 0.2 * k * (x[i - 1] - 2 * x[i] + x[i + 1]) - 0.01 * x[i] ** 2
        x, new = new, x
    return weighed(x)


def branches(x, k):
    best = 0.0
    for i in range(len(x)):
        if x[i] > 0.6:
            x[i] = np.sqrt(x[i] - 0.6) * best
        elif i % 3:
            best = best * 0.5 + x[i] * x[i - 1]
        else:
            x[i], x[0] = x[0] * k, x[i]
    return best + weighed(x)


def newton(x, k):
    root = x * k + 1
    while abs(root * root - x * k).max() > 1e-14:
        root = (root + x * k / root) / 2
    return weighed(root)


def early_exits(x, k):
    total = 1.0
    for i in range(len(x)):
        if x[i] < 0.3:
            continue
        for j in range(len(x)):
            total = np.cos(total * x[j]) + k * x[i]
            if x[j] > 0.8 and j > i:
                break
            if i * j > 900:
                return total * total
        total *= 0.9
    return total


def triangle(x, k):
    for i in range(1, len(x)):
        x[i] = np.tanh(x[:i] @ np.sin(x[:i]) * k / i) * x[i]
    return weighed(x)


def subscripts_from_data(x, k):
    bins = np.ones(8)
    for value in x:
        at = int(value * 8)
        bins[at] = np.sin(bins[at] * value) + k * bins[at - 1]
    return weighed(bins)


def trajectory(x, k):
    states = np.zeros((40, 3))
    states[0] = x[:3]
    for t in range(39):
        before = states[t].copy()
        for j in range(3):
            states[t + 1, j] = np.sin(before[j] * k + before[j - 1]) * x[t]
    return weighed(states)


def checked(x, k):
    if k < 0:
        raise ValueError("negative")
    y = np.exp(x * k)
    if y.sum() > 3:
        y = y * x
    return weighed(y) / k


PROGRAMS = [
    *(summed, in_place, whole_arrays, swapped, branches, newton, early_exits, triangle),
    *(subscripts_from_data, trajectory, checked),
]
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)


@each_program
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_program(program, dynamic):
    check(program, uniform(41), 0.7, dynamic=dynamic)


def until_small(x, k):
    steps = 0
    while x.max() > 0.3:
        x, steps = np.sin(x) * (1 - k / 20), steps + 1
    for i in range(3, 200):
        x = x * (1 + k / i) + x[i % 5] / 99
        if x[0] > 2:
            break
        x[1] *= x[2] / x[0]
    return weighed(x) * steps


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "program", [in_place, whole_arrays, swapped, trajectory, triangle, subscripts_from_data, until_small]
)
def test_checkpoints_change_nothing(program, dynamic, monkeypatch):
    def every_seventh_trip(sweep, loop, record):
        outline = sweep.outline
        if outline.sites[loop].loops or outline.exits[loop] or checkpoints.runs_once(loop):
            return None
        length = None if dynamic or outline.can_end_early(loop) else 7
        return checkpoints.Checkpoints(sweep.builder, loop, checkpoints._state(sweep, loop), length, record)

    monkeypatch.setattr("looptc.graph.gradients.recording.checkpoints_for", every_seventh_trip)
    check(program, uniform(41), 0.7, dynamic=dynamic)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's peak of memory")
def test_a_loop_of_unknown_length_keeps_about_the_root_of_its_trips():
    script = """
    import resource, numpy as np, looptc as lt
    from tests.gradients.test_control_flow import counted, timed
    x = np.linspace(0.2, 0.9, 2000)
    for gradient in map(lt.grad, (counted, timed)):
        gradient(x, 40)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert gradient(x, 20_000).all() and len(gradient.variants) == 1
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10)
    """
    # Every trip's state would take 305 MiB.
    assert all(int(megabytes) < 40 for megabytes in run_script(script).split())


def counted(x, steps):
    for _ in range(steps):
        x = np.sin(x)
    return x.sum()


def timed(x, steps):
    time = 0.0
    while time < steps:
        x, time = np.sin(x), time + 1
    return x.sum()


def test_a_long_loop_keeps_about_the_root_of_its_trips():
    def simulate(x):
        for _ in range(10_000):
            x = np.sin(x)
        return x.sum()

    x = uniform(1000)
    gradient, expected, state = lt.grad(simulate), np.ones(1000), x
    for _ in range(10_000):
        expected, state = expected * np.cos(state), np.sin(state)
    np.testing.assert_allclose(gradient(x), expected, rtol=1e-9)
    text = str(gradient.lower(x))
    assert "[100, 1000]" in text
    assert "[10000, 1000]" not in text


@pytest.mark.parametrize("program", [summed, in_place, whole_arrays, branches, checked])
def test_a_gradient_is_differentiated_again(program):
    slope = lt.grad(program, 1)
    arguments = uniform(41), 0.7
    for position, found in enumerate(lt.grad(slope, (0, 1))(*arguments)):
        np.testing.assert_allclose(found, differences(slope, arguments, position), rtol=1e-5, atol=1e-6)


def shifted_nests(x, y):
    out = np.zeros((5, 4))
    for j in range(1, 4):
        for i in range(4):
            out[i + 1, j] = x[3 - i, j - 1] * y[j] + np.sin(x[i, 2 * j - 2]) * y[0]
            out[i + 1, j] *= x[j, i]
    for i in range(4):
        out[i, i] += y[i] ** 2
    for i in range(1, 5):
        out[i, 0] = out[i - 1, 0] * x[0, i]
    for i in range(3):
        for j in range(2):
            x[i, j] = out[j, i] * y[i + j]
    for i in range(3):
        for j in range(4):
            y[j] = y[j] * x[i, j]
    return weighed(out) + weighed(x) + weighed(y)


@pytest.mark.parametrize("dynamic", [False, True])
def test_loops_that_are_and_are_not_statements_on_slices(dynamic):
    check(shifted_nests, uniform(4, 5), uniform(4), dynamic=dynamic)


def test_the_reverse_of_a_stencil_gathers():
    def smoothed(u):
        v = u.copy()
        for i in range(1, len(u) - 1):
            v[i] = u[i - 1] * u[i + 1]
        return (v * v).sum()

    assert "+=" not in str(lt.grad(smoothed).lower(uniform(100)))


@pytest.mark.parametrize("widths", [(3,), (2, 3)])
def test_a_convolution_and_its_second_derivative(widths):
    axes, pixels, taps = tuple(range(2, 2 + len(widths))), "xy"[: len(widths)], "ij"[: len(widths)]

    def energy(x, w):
        seen = np.lib.stride_tricks.sliding_window_view(x, widths, axes)
        return weighed(np.sin(np.einsum(f"nc{pixels}{taps},fc{taps}->nf{pixels}", seen, w)))

    x, w = uniform(2, 2, *[4] * len(widths)), uniform(3, 2, *widths)
    check(energy, x, w)
    check(lt.kernel(lambda x, w: weighed(lt.grad(energy)(x, w))), x, w)
