"""A `print` or a logger in a compiled loop calls Python back."""

import io
import logging

import numpy as np
import pytest

import looptc as lt
from tests.python.harness import BIG, HALVES, marks, native, needs_python_for

LOG = logging.getLogger(__name__)


@native(HALVES, HALVES.astype(np.float32))
def test_text_has_the_values_of_its_time(x):
    total = 0
    for i in range(len(x)):
        total += x[i]
        if i % 100 == 0:
            print(f"{i:4d}: {total:.2f}", total, x[i : i + 2], (i, i > 0), "%d" % i, sep=" | ")  # noqa: UP031
            x[i] = 0
    return total


def _relax(u, steps):
    for step in range(steps):
        u = (np.roll(u, 1) + np.roll(u, -1)) / 2
        if step % 50 == 0:
            LOG.warning("step %d of %d", step, steps)
    return u


@pytest.mark.python
def test_a_logger_sees_the_user_s_line(caplog):
    seen = []
    for function in (_relax, lt.jit(_relax)):
        caplog.clear()
        function(BIG, 120)
        seen.append([(x.getMessage(), x.funcName, x.lineno, x.pathname) for x in caplog.records])
    assert seen[0] == seen[1] and len(seen[0]) == 3
    found = marks(lt.jit(_relax), BIG, 120)
    assert found['LOG.warning("step %d of %d", step, steps)'] == "Python"
    assert found["for step in range(steps):"] == "native"


def test_an_error_in_the_callback_is_raised_as_it_is():
    stream = io.StringIO()

    def report(x):
        for i in range(len(x)):
            if x[i] > 4:
                print(i, file=stream)

    lt.kernel(report)(HALVES)
    assert stream.getvalue().split() == [*map(str, np.flatnonzero(HALVES > 4))]
    stream.close()
    # This one is loaded from the disk cache.
    with pytest.raises(ValueError, match="closed file"):
        lt.kernel(report)(HALVES)


@native(HALVES)
def test_a_value_is_formatted_before_a_later_call_changes_it(x):
    stack, count = [0.0], np.zeros(1)

    def advance():
        count[0] += 1

    for value in x:
        stack.append(float(value))
        print(f"{stack} -> {stack.pop()}", str(count), advance(), count)


@needs_python_for(HALVES)
def test_a_handler_takes_an_error_of_the_text(x):
    failures = 0
    for value in x:
        try:
            print(f"{value:d}")
        except ValueError:
            failures += 1
    return failures
