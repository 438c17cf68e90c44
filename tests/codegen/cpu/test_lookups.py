"""Subscripts from data whose range is known, and reads that lie side by side."""

import numpy as np
import pytest

import looptc as lt

RNG = np.random.default_rng(0)
CODES = RNG.integers(-128, 128, 150).astype(np.int8)
CODES[:3] = -128, 127, 0

SUBSCRIPTS = {
    "a clip": (lambda k: np.clip(k, 0, 9).astype(np.int32) * 2 + 1, True),
    "a mask": (lambda k: (k & 15) + 4, True),
    "a remainder": (lambda k: k % 7 + np.where(k > 0, np.int8(1), np.int8(13)), True),
    "a quotient": (lambda k: k.view(np.uint8) // 13, True),
    "one too many": (lambda k: np.clip(k, 0, 20), False),
    "a negative one": (lambda k: np.clip(k, -1, 19), False),
    "a sum that wraps": (lambda k: np.minimum(np.maximum(k, 0) + np.int8(1), 19), False),
    "a cast that wraps": (lambda k: np.minimum(k.view(np.uint8).astype(np.int8), 19), False),
}


@pytest.mark.parametrize("name", SUBSCRIPTS)
def test_only_a_subscript_that_must_be_in_range_goes_unchecked(name):
    (subscript, is_safe), table = SUBSCRIPTS[name], RNG.random(20)
    function = lt.jit(lambda table, k: table[subscript(k)])
    assert ("check_subscript" not in str(function.lower(table, CODES))) == is_safe
    try:
        wanted = table[subscript(CODES)]
    except IndexError:
        with pytest.raises(IndexError):
            function(table, CODES)
    else:
        np.testing.assert_array_equal(function(table, CODES), wanted)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("offsets", [(0, 1), (3, 1, 0, 2), (0, 1, 2), (0, 2, 3, 4, 5)])
def test_neighbours_in_a_table(dtype, offsets):
    def weighted(table, k):
        return sum(table[(k & 15) + offset] * (offset + 1) for offset in offsets)

    table = RNG.integers(0, 9, 16 + max(offsets)).astype(dtype)
    np.testing.assert_array_equal(lt.jit(weighted)(table, CODES), weighted(table, CODES), strict=True)


def test_a_long_chain_of_look_ups_compiles():
    def walk(table, k):
        k = k.view(np.uint8)
        for _ in tuple(range(40)):
            k = table[k.astype(np.int64) + 1]
        return k

    table = RNG.integers(0, 256, 257).astype(np.uint8)
    np.testing.assert_array_equal(lt.jit(walk)(table, CODES), walk(table, CODES))


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_an_enlargement(factor):
    def enlarged(row):
        last = len(row) - 1
        return lt.compute(
            len(row) * factor,
            lambda x: (
                row[np.maximum((x - 1) // factor, 0)] * 3 + row[np.minimum((x + factor - 1) // factor, last)]
            ),
        )

    row, x = RNG.integers(0, 9, 101).astype(np.float32), np.arange(101 * factor)
    wanted = row[np.maximum((x - 1) // factor, 0)] * 3 + row[np.minimum((x + factor - 1) // factor, 100)]
    np.testing.assert_array_equal(lt.jit(enlarged)(row), wanted)


def test_a_look_up_under_a_guard_reads_nothing_where_that_fails():
    def padded(table, x):
        k = np.clip(np.exp(x).astype(np.int64), 10**9, 10**9 + 9)
        return k, np.roll(np.pad(table[k - 10**9], 1), 7) * 2

    arguments = np.arange(10.0), np.full((30, 50), 20.7)
    np.testing.assert_array_equal(lt.jit(padded)(*arguments)[1], padded(*arguments)[1])


def test_one_tables_length_asks_nothing_of_the_next():
    def two_tables(k, long, short):
        k = k & 7
        return np.pad(long, 4)[k] + short[k]

    arguments = np.arange(40), np.ones(30), np.arange(9.0)
    program = lt.jit(two_tables).lower(arguments[0], lt.tensor("n", "float64"), lt.tensor("m", "float64"))
    np.testing.assert_array_equal(program.compile()(*arguments), two_tables(*arguments))
