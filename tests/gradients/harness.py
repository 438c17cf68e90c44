"""Compares a gradient with central differences of the plain function."""

import copy

import numpy as np

import looptc as lt

_STEP = 1e-6


def uniform(*shape, low=0.2, high=0.9, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape)


def differences(function, arguments, position):
    point = np.asarray(arguments[position])
    slopes = np.zeros(point.shape)
    for at in np.ndindex(point.shape):
        for sign in (1, -1):
            moved, own = point.copy(), list(copy.deepcopy(arguments))
            moved[at] += sign * _STEP
            own[position] = moved if moved.ndim else moved.item()
            slopes[at] += sign * function(*own) / (2 * _STEP)
    return slopes


def check(function, *arguments, dynamic=False):
    """For every argument that holds floats. None of them may change."""
    positions = [k for k, x in enumerate(arguments) if np.asarray(x).dtype.kind == "f"]
    before = copy.deepcopy(arguments)
    value, gradients = lt.value_and_grad(lt.kernel(function, dynamic=dynamic), positions)(*arguments)
    for argument, kept in zip(arguments, before, strict=True):
        np.testing.assert_array_equal(argument, kept)
    np.testing.assert_allclose(value, function(*before), rtol=1e-12, atol=1e-12)
    for position, gradient in zip(positions, gradients, strict=True):
        expected = differences(function, arguments, position)
        np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7 * max(1, abs(value)), strict=True)


def weighed(array):
    """One number, in which each element counts differently."""
    return (array * np.cos(np.arange(np.size(array))).reshape(np.shape(array))).sum()
