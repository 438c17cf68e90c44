"""The verifier refuses each kind of broken program."""

from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc.ir.analysis.verify import InvalidProgram, verify, verify_order
from looptc.ir.loops import Loop, map_blocks
from looptc.ir.statements import Number, substitute
from looptc.symbolic.index import Index


@pytest.fixture
def program():
    return lt.jit(lambda x: x - x.max(axis=1, keepdims=True)).lower(np.ones((9, 20), np.float32))._loops


def with_result_block(program, change):
    nests = (map_blocks(nest, lambda b: [change(b) if b.name == "out" else b]) for nest in program.nests)
    return replace(program, nests=tuple(nests))


def test_a_lowered_program_passes(program):
    verify(program)
    verify_order(program.nests[0])


def test_a_read_of_an_unfinished_reduction(program):
    ((rows,),) = program.nests
    start, reduction, result = rows.body
    with pytest.raises(InvalidProgram, match="has yet to write"):
        verify_order((replace(rows, body=(start, result, reduction)),))


def test_a_subscript_out_of_bounds(program):
    def shifted(block):
        column = block.axes[-1]
        return replace(block, statement=substitute(block.statement, {column: Index.of(column) + 1}))

    with pytest.raises(InvalidProgram, match="bounds"):
        verify(with_result_block(program, shifted))


def test_an_unbound_variable(program):
    def renamed(block):
        return replace(block, statement=substitute(block.statement, {block.axes[-1]: Index.of("stray")}))

    with pytest.raises(InvalidProgram, match="stray"):
        verify(with_result_block(program, renamed))


def test_a_value_of_another_type(program):
    def widened(block):
        return replace(block, statement=replace(block.statement, value=Number(np.float64(0))))

    with pytest.raises(InvalidProgram, match="another type"):
        verify(with_result_block(program, widened))


def test_axes_that_are_not_the_loops(program):
    (rows,) = program.nests[0]
    with pytest.raises(InvalidProgram, match="axes"):
        verify(replace(program, nests=((Loop("outer", Index.of(2), (rows,)),),)))
