"""A value is computed in the step that uses it, unless that would repeat it or read something stale."""

import numpy as np

from looptc.ir.statements import Apply, subexpressions
from tests.codegen.cpu.harness import integers, static_and_dynamic
from tests.ir.harness import checked, written

X = integers(40, np.float64, low=1)


def roots(program):
    """The number of loops around each square root."""
    return [
        len(block.axes)
        for block in program.blocks
        for part in subexpressions(block.statement.value)
        if isinstance(part, Apply) and part.name == "sqrt"
    ]


def test_a_value_with_one_use_is_not_stored():
    def f(x, y):
        for _ in range(3):
            root = np.sqrt(x)
            y += root

    assert written(checked(f, X, X)) == {"y"}


def test_a_value_is_not_computed_again_in_each_iteration():
    def f(x, y):
        root = np.sqrt(x)
        for _ in range(3):
            y += root

    assert roots(checked(f, X, X)) == [1]


def test_a_value_with_two_uses_is_computed_once():
    def f(x, y, z):
        for _ in range(3):
            root = np.sqrt(x)
            y += root
            z -= root

    assert roots(checked(f, X, X, X)) == [2]


@static_and_dynamic
def test_a_value_is_stored_before_what_it_reads_is_overwritten(dynamic):
    def f(x, y):
        for i in range(3):
            old, view = x[::-1].copy(), x[::-1]
            x[i] = -1
            y += old * 2 + view

    assert written(checked(f, X, X, dynamic=dynamic)) > {"x", "y"}


def test_a_later_write_in_the_loop_counts_for_the_next_iteration():
    def f(x, y):
        first = x[0]
        for i in range(40):
            y[i] = first
            x[0] += 1

    assert written(checked(f, X, X)) > {"x", "y"}


def test_a_write_on_the_other_side_of_a_branch_does_not_count():
    def f(x, y):
        for i in range(40):
            old = x[i]
            if i % 2 == 0:
                x[i] = 0
            else:
                y[i] = old

    assert written(checked(f, X, X)) == {"x", "y"}


def test_a_broadcast_is_not_stored_at_full_size():
    def f(x, y):
        for _ in range(3):
            rows = np.broadcast_to(x.copy(), (40, 40))
            x += 1
            y += rows

    program = checked(f, X, integers((40, 40), np.float64))
    temporaries = {b for block in program.blocks for b in block.buffers if b.role == "temporary"}
    assert [buffer.bytes for buffer in temporaries] == [3 * X.nbytes]
