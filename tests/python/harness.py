"""Runs a small program twice, plain and decorated, and requires the same to be seen of both."""

import contextlib
import copy
import io
import random
import warnings
from unittest import mock

import numpy as np
import pytest

import looptc as lt
from looptc.api.function import JitFunction

# Enough work that a region on it repays its call.
BIG = np.linspace(0.5, 2.0, 20_000)
SMALL = np.arange(1.0, 5.0)
# Too long to unroll over. Their sums are exact in any order.
WHOLE = np.random.default_rng(0).integers(-9, 10, 300)
HALVES = WHOLE / 2


def seen(program, decorator):
    """The result or the error, as text that shows types and every digit, and what was printed."""
    random.seed(0)
    np.random.seed(0)
    with contextlib.redirect_stdout(io.StringIO()) as printed, np.printoptions(floatmode="unique"):
        try:
            with warnings.catch_warnings(action="ignore"):
                return repr(program(decorator)), printed.getvalue()
        except lt.Error:
            raise
        except Exception as error:
            return f"{type(error).__name__}: {error}", printed.getvalue()


def same_as_python(program, decorator):
    assert seen(program, decorator) == seen(program, lambda function: function)


def compiles(program):
    """Makes a test of a program that takes the decorator, and whose function compiles whole."""

    def test():
        same_as_python(program, lt.kernel)

    test.__name__ = program.__name__
    return test


def needs_python(program):
    """The same for one that `lt.kernel` refuses."""

    @pytest.mark.python
    def test():
        same_as_python(program, lt.jit)
        with pytest.raises(lt.Error):
            seen(program, lt.kernel)

    test.__name__ = program.__name__
    return test


def calling(function, calls):
    """A program that makes the calls, and shows their results or errors, and their arguments afterwards."""

    def program(decorator):
        decorated, outcomes = decorator(function), []
        for args in copy.deepcopy(calls):
            args = args if type(args) is tuple else (args,)
            try:
                outcomes.append((decorated(*args), args))
            except lt.Error:
                raise
            except Exception as error:
                outcomes.append(f"{type(error).__name__}: {error}")
        return outcomes

    program.__name__ = function.__name__
    return program


def _never_restart(function, failure):
    pytest.fail(f"Python was handed the call: {failure.__cause__!r}")


def native(*calls):
    """Makes a test of a function, which Python must not make any of these calls for, even after a start."""

    def decorate(function):
        def test():
            # An unrolled loop would give the same answers.
            few = mock.patch("looptc.frontend.python.unrolling._PATIENT_TRIPS", 32)
            small = mock.patch("looptc.frontend.python.unrolling.MAX_TRACED_NODES", 1000)
            with mock.patch.object(JitFunction, "_after", _never_restart), few, small:
                same_as_python(calling(function, calls), lt.kernel)

        test.__name__ = function.__name__
        return test

    return decorate


def compiles_for(*calls):
    return lambda function: compiles(calling(function, calls))


def needs_python_for(*calls):
    return lambda function: needs_python(calling(function, calls))


def marks(function, *args):
    """Where each marked line of the function itself runs, by the line's text."""
    with warnings.catch_warnings(action="ignore"):
        return {line.text.strip(): line.mark for line in function.explain(*args).lines if line.mark}
