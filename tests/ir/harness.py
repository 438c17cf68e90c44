"""Looks at a function's plain loops, once its compiled form has been compared with Python."""

import numpy as np

import looptc as lt
from looptc.ir.loops import Loop, paths
from tests.codegen.cpu.harness import as_tuple, assert_identical


def copies(arguments):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]


def agree(compiled, function, *arguments):
    """The results and the written arguments are the same, down to the signs of zeros."""
    ours, theirs = copies(arguments), copies(arguments)
    actual, expected = (*as_tuple(compiled(*ours)), *ours), (*as_tuple(function(*theirs)), *theirs)
    assert_identical(actual, expected)
    for have, want in zip(actual, expected, strict=True):
        if want is not None:
            np.testing.assert_array_equal(np.signbit(have), np.signbit(want))


def checked(function, *arguments, decorator=lt.kernel, dynamic=False):
    program = decorator(function, dynamic=dynamic).lower(*arguments)
    agree(program.compile(), function, *arguments)
    return program._loops


def loops_of(program):
    return [tree for _, tree in paths(program.trees) if isinstance(tree, Loop)]


def written(program):
    return {block.target.buffer.name for block in program.blocks if block.target}
