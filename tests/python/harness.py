"""Runs a small program twice, plain and decorated, and requires the same to be seen of both."""

import contextlib
import io
import random
import warnings

import numpy as np
import pytest

import looptc as lt

# Enough work that a region on it repays its call.
BIG = np.linspace(0.5, 2.0, 20_000)
SMALL = np.arange(1.0, 5.0)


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


def marks(function, *args):
    """Where each marked line of the function itself runs, by the line's text."""
    with warnings.catch_warnings(action="ignore"):
        return {line.text.strip(): line.mark for line in function.explain(*args).lines if line.mark}
