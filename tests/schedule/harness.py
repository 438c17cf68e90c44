"""Small programs to schedule, and the comparison of a schedule with plain Python."""

import numpy as np
import pytest

import looptc as lt
from looptc.schedule.legality.refusals import witness_of
from tests.schedule.witnesses import confirm


def whole_numbers(*shapes):
    """Floats whose sums and products are exact in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(np.float64) for shape in shapes]


def outcome(function, arguments):
    """What a call returns, and what it leaves in its arguments."""
    copies = [np.copy(a) for a in arguments]
    results = function(*copies)
    return [*(results if isinstance(results, tuple) else [results]), *copies]


class Case:
    """A kernel's schedule `s`, and the arguments to check it on."""

    def __init__(self, function, *shapes, **options):
        self.function, self.arguments = function, whole_numbers(*shapes)
        self.program = lt.kernel(function, **options).lower(*self.arguments)
        self.s = self.program.schedule()

    def check(self, *other_shapes):
        """The schedule, and its script replayed, give Python's answer."""
        replayed, namespace = self.program.schedule(), {}
        exec(self.s.script(), namespace)
        namespace["apply"](replayed)
        assert str(replayed) == str(self.s)
        compiled = self.s.compile()
        for arguments in (self.arguments, *(whole_numbers(*shapes) for shapes in other_shapes)):
            for got, wanted in zip(
                outcome(compiled, arguments), outcome(self.function, arguments), strict=True
            ):
                np.testing.assert_array_equal(got, wanted)


def refused(s, step, match=None):
    """The message of a refusal that left the schedule as it was, and whose witness, if any, is real."""
    before = str(s), s.script()
    with pytest.raises(lt.ScheduleError, match=match) as caught:
        step()
    assert (str(s), s.script()) == before
    if (witness := witness_of(caught.value)) is not None:
        confirm(witness, str(caught.value))
    return str(caught.value)


def product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = 0.0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def product_shapes(n, m, k):
    return (n, k), (k, m), (n, m)


def smooth(a):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] = 0.5 * (a[i, j - 1] + a[i - 1, j])


def diagonal(a):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1] - 1):
            a[i, j] = a[i - 1, j + 1] + 1


def scale(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            b[i, j] = 2 * a[i, j]


def differences(x, t, o):
    for i in range(x.shape[0]):
        t[i] = x[i] * x[i]
    for j in range(x.shape[0] - 1):
        o[j] = t[j + 1] - t[j]
