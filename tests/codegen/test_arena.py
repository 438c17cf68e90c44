"""Intermediates whose lives do not overlap share memory."""

import numpy as np

import looptc as lt
from looptc.codegen.arena import lay_out
from looptc.ir.statements import Buffer
from looptc.symbolic.index import Index
from tests.codegen.cpu.harness import CPUS, integers
from tests.ir.harness import agree
from tests.records import binary_of

A, B, C = (Buffer(name, np.dtype(np.int8), ()) for name in "abc")


def planned(sizes, users, n=0):
    offsets, size = lay_out(dict(zip((A, B, C), sizes, strict=True)), users)
    return [at.evaluate(lambda _: n) for at in (offsets[A], offsets[B], offsets[C], size)]


def test_a_slot_is_taken_again_only_after_its_last_use():
    sizes = [Index.of(100), Index.of(64), Index.of(200)]
    assert planned(sizes, [{A}, {A, B}, {B, C}, {C}]) == [0, 256, 0, 320]
    assert planned(sizes, [{A}, {B}, {B, C}, {A}]) == [0, 128, 192, 448]


def test_equal_symbolic_sizes_share():
    assert planned([Index.of("n") * 8] * 3, [{A}, {A, B}, {B, C}], n=16) == [0, 128, 0, 256]


def test_a_negative_size_takes_no_room_from_the_others():
    sizes = [Index.of(64), Index.of("n") * 8, Index.of(64)]
    assert planned(sizes, [{A, B, C}], n=-1000) == [0, 64, 64, 128]


def test_a_chain_of_nests_needs_two_arrays():
    def f(x):
        for _ in list(range(6)):
            x = (x @ x) % 5
        return x

    x = integers((96, 96))
    program = lt.jit(f).lower(x)
    agree(program.compile(), f, x)
    kernel = binary_of(program, CPUS["avx2"])
    assert program.scratch_bytes == 5 * x.nbytes
    assert kernel.shared_bytes == 2 * x.nbytes


def test_an_array_that_is_made_only_when_its_size_is_valid():
    def f(x, size):
        s = 0.0
        for m in range(9):
            if m < size:
                ones = np.ones(size)
                for i in range(1, size):
                    ones[i] += ones[i - 1]
                s += ones.sum()
            scaled = x * m
            for i in range(1, len(x)):
                scaled[i] += scaled[i - 1]
            s += scaled.sum()
        return s

    compiled = lt.kernel(f)
    for size in (1000, -(10**9), 0):
        agree(compiled, f, integers(1000, np.float64), size)
    assert len(compiled.variants) == 1
