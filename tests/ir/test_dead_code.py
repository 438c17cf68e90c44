"""Blocks that cannot affect a result go, with the loops and branches that they leave empty."""

from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc.ir.loops import map_blocks
from looptc.ir.passes.dead_code import remove_dead_blocks
from looptc.ir.statements import Check, Number
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index
from tests.codegen.cpu.harness import integers
from tests.ir.harness import checked, loops_of, written

X = integers(40, np.float64)


def test_a_chain_of_blocks_that_nothing_reads_goes_with_its_loops():
    def f(x):
        first, second = np.zeros(40), np.zeros(40)
        for i in range(40):
            first[i] = x[i] * 2
        for i in range(40):
            second[i] = first[39 - i]
        return x + 1

    program = checked(f, X)
    assert written(program) == {"out"}
    assert len(program.nests) == len(loops_of(program)) == 1


def test_a_write_to_an_argument_stays():
    def f(x):
        for i in range(40):
            x[i] = i

    assert written(checked(f, X)) == {"x"}


def test_an_accumulator_that_only_feeds_itself_goes():
    def f(x):
        unused, used = 1.0, 0.0
        for i in range(40):
            unused = unused * 0.5 + x[i]
            used += x[i]
        return used

    assert written(checked(f, X)) == {"used", "out"}


def test_what_only_a_condition_or_a_bound_reads_stays():
    def f(x):
        flags, counts = np.zeros(40), np.zeros(40, np.int64)
        for i in range(1, 40):
            flags[i] = x[i] - flags[i - 1]
            counts[i] = (counts[i - 1] + 2) % 5
        for i in range(40):
            if flags[i] > 0:
                for _ in range(counts[i]):
                    x[i] += 1

    targets = {block.target.buffer for block in checked(f, X).blocks if block.target}
    assert {b.dtype.kind for b in targets if b.role == "temporary" and b.shape == (40,)} == {"f", "i"}


def test_a_store_through_one_view_stays_for_a_load_through_another():
    def f(x):
        table = np.zeros((5, 8))
        flat, turned = table.reshape(-1), table.T
        for i in range(40):
            flat[i] = x[i]
        return turned[3] * 2

    program = checked(f, X)
    assert any(read.element.buffer.name == "x" for block in program.blocks for read in block.accesses)


def unused_lookup(x, at):
    unused = np.zeros(3)
    for i in range(3):
        unused[i] = x[at[i]]
    return x + 1


def unused_gather(x, at):
    x[at]
    return x + 1


@pytest.mark.parametrize(("decorator", "function"), [(lt.kernel, unused_lookup), (lt.jit, unused_gather)])
def test_an_unproved_subscript_check_stays(decorator, function):
    program = checked(function, X, np.array([0, -40, 39]), decorator=decorator)
    assert written(program) == {"out"}
    assert any(isinstance(block.statement, Check) for block in program.blocks)
    with pytest.raises(IndexError, match="40"):
        decorator(function)(X, np.array([0, 40, 1]))


def test_a_block_with_an_empty_domain_goes_with_what_only_it_reads():
    def f(x):
        running = np.zeros(40)
        for i in range(1, 40):
            running[i] = running[i - 1] + x[i]
        for i in range(40):
            x[i] = running[i]
        return x[0] + 1

    def emptied(block):
        never = polyhedra.where([Index.of(-1)], block.axes)
        return [replace(block, domain=never) if block.target.buffer.name == "x" else block]

    program = checked(f, X)
    assert written(program) == {"running", "x", "out"}
    program = remove_dead_blocks(replace(program, nests=tuple(map_blocks(n, emptied) for n in program.nests)))
    assert (written(program), loops_of(program)) == ({"out"}, [])


def test_an_empty_else_branch_goes():
    def f(x):
        unused = np.zeros(40)
        for i in range(40):
            if x[i] > 0:
                for j in range(i):
                    x[j] += 1
            else:
                for j in range(i):
                    unused[j] += 1

    assert [loop.kind for loop in loops_of(checked(f, X))] == ["for", "if", "for"]
    assert "else" not in str(lt.kernel(f).lower(X))


def test_an_if_with_nothing_left_goes_with_its_condition():
    def f(x):
        unused, flags = np.zeros(40), np.zeros(40)
        for i in range(1, 40):
            flags[i] = flags[i - 1] + x[i]
            if flags[i] > 0:
                unused[i] = 1
            else:
                unused[:i] += 2
            x[i] += 1

    program = checked(f, X)
    assert (written(program), [block.name for block in program.blocks]) == ({"x"}, ["x"])


@pytest.mark.parametrize(("stop", "fills"), [(40, 0), (39, 1)])
def test_a_first_fill_goes_only_if_all_of_it_is_overwritten(stop, fills):
    def f(x):
        squares = np.full(40, 7.0)
        for i in range(stop):
            squares[i] = x[i] * x[i]
        return squares[::-1] + 1

    assert sum(isinstance(block.statement.value, Number) for block in checked(f, X).blocks) == fills


def test_a_fill_in_a_loop_stays_if_only_an_earlier_iteration_overwrites_it():
    def f(x):
        for i in range(40):
            scale = 2.0
            if i == 0:
                scale = x[1]
            x[i] *= scale

    checked(f, X)
