"""An error that a `try` catches is a jump in compiled code."""

import math

import numpy as np

import looptc as lt
from tests.python.harness import HALVES, WHOLE, compiles_for, native


class _TooLarge(ValueError):
    pass


def _checked(value):
    if value > 4:
        raise _TooLarge(f"{value} is too large")
    return math.sqrt(value)


def _ratios(x):
    out, failures = np.zeros(len(x)), 0
    for i in range(1, len(x)):
        try:
            out[i] = 1
            out[i] += float(x[i]) / float(x[i - 1])
        except ZeroDivisionError:
            failures += 1
    return out, failures


test_writes_before_the_error_stay = native(HALVES, HALVES + 9)(_ratios)


def test_a_gpu_catches_too(target):
    np.testing.assert_equal(lt.kernel(_ratios, target=target)(HALVES), _ratios(HALVES))


@native(HALVES)
def test_the_first_handler_that_fits_runs(x):
    counts, last = [0, 0, 0], -1.0
    for i in range(len(x)):
        try:
            root = _checked(x[i])
            last = 1 / root
        except _TooLarge as error:  # noqa: F841
            counts[0] += 1
        except (ValueError, ZeroDivisionError):
            counts[1] += 1
            continue
        else:
            counts[2] += root > 1
        x[i] = last
    return counts


@native(WHOLE)
def test_an_error_leaves_inner_loops(x):
    total = 0
    for start in range(0, len(x), 7):
        try:
            position = start
            for _ in range(50):
                position += 5 * abs(int(x[position])) + 1
                total += 1
        except IndexError:
            total += position
    return total


@native((HALVES[:9], WHOLE[:40]), (HALVES[:30], WHOLE[:40]))
def test_a_gather_out_of_range(x, positions):
    try:
        return x[positions]
    except IndexError:
        return np.zeros(len(positions))


@native(WHOLE)
def test_containers_raise_into_a_handler(x):
    counts, stack, misses = {}, [], 0
    for value in x:
        try:
            counts[value] += 1
        except KeyError:
            counts[value] = 1
        try:
            try:
                stack.append(value) if value > 3 else stack.remove(stack.pop() - 1)
            except ValueError:
                misses += 1
        except LookupError:
            misses += 1000
    return counts, stack, misses


@compiles_for(WHOLE[:296].reshape(-1, 2, 2) * 1.0)
def test_a_library_s_error_is_caught_by_python(matrices):
    count = 0
    for matrix in matrices:
        try:
            np.linalg.cholesky(matrix)
            count += 1
        except np.linalg.LinAlgError:
            pass
    return count


@compiles_for(HALVES)
def test_a_handler_that_reads_its_error(x):
    for i in range(len(x)):
        try:
            x[i] = math.log(x[i])
        except ValueError as error:
            x[i] = len(error.args)


@compiles_for(HALVES, HALVES + 9)
def test_a_handler_that_cannot_be_compiled(x):
    try:
        return math.sqrt(x.min())
    except ValueError:
        return "negative"


@compiles_for(HALVES)
def test_a_finally_between_runs_first(x):
    steps = 0
    for value in x:
        try:
            try:
                math.sqrt(value)
            finally:
                steps += 1
        except ValueError:
            steps += 1000
    return steps
