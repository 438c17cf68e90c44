"""Handles, bad arguments, undo, copy and script."""

import numpy as np
import pytest

import looptc as lt
from tests.schedule.harness import Case, product, product_shapes, refused

JUNK = [None, 2.5, True, [], {}, [["i"]], object(), np.zeros(3), "nowhere", 10**30]
VALID_CALLS = {
    "loops": ["c"],
    "split": ["i", 2],
    "fuse": ["i", "j"],
    "reorder": ["j", "i"],
    "tile": [["i", "j"], [2, 2]],
    "skew": ["j", "i", 1],
    "shift": ["i", 1],
    "reverse": ["i"],
    "merge": ["i", "j"],
    "fission": ["c.1", "j"],
    "move": ["c"],
    "transform": ["i", ["i"]],
    "inline": ["c"],
    "compute_at": ["c", "j"],
    "store_at": ["c", "j"],
    "cache_read": ["c.1", "b"],
    "cache_write": ["c.1"],
    "rfactor": ["k"],
    "parallel": ["i"],
    "vectorize": ["j"],
    "unroll": ["j"],
    "bind": ["i", "blockIdx.x"],
}


@pytest.fixture(scope="module")
def program():
    return Case(product, *product_shapes(4, 5, 6)).program


@pytest.mark.parametrize("primitive", VALID_CALLS)
def test_any_bad_argument_is_a_schedule_error(program, primitive):
    s, valid = program.schedule(), VALID_CALLS[primitive]
    for place in range(len(valid)):
        for junk in JUNK:
            with pytest.raises(lt.ScheduleError):
                getattr(s, primitive)(*valid[:place], junk, *valid[place + 1 :])
    assert s.script() == program.schedule().script()


@pytest.mark.parametrize("factor", [0, -3])
def test_a_factor_below_one(program, factor):
    s = program.schedule()
    refused(s, lambda: s.split("i", factor), "at least 1")
    refused(s, lambda: s.tile(["i", "j"], [2, factor]), "at least 1")
    refused(s, lambda: s.vectorize("j", factor), "at least 1")
    refused(s, lambda: s.unroll("j", jam=factor), "at least 1")


def test_an_unknown_block_lists_the_known_ones(program):
    s = program.schedule()
    refused(s, lambda: s.loops("d"), "The blocks are: c, c.1")


def test_a_handle_is_stale_until_its_step_is_undone(program):
    s = program.schedule()
    plain = str(s)
    s.split("i", 2)
    refused(s, lambda: s.parallel("i"), "may have replaced it")
    s.undo()
    assert str(s) == plain
    refused(s, s.undo, "no step")
    s.parallel("i")


def test_copies_go_their_own_ways(program):
    s = program.schedule()
    s.split("i", 2)
    other = s.copy()
    other.undo()
    other.reorder("j", "i")
    assert (s.loops("c"), other.loops("c")) == (["io", "ii", "j"], ["j", "i"])


def test_a_script_spells_numpy_ints_plainly():
    case = Case(product, *product_shapes(4, 5, 6))
    case.s.tile(("i", "j"), (np.int64(2), 3))
    case.s.shift("k", np.int32(0))
    assert case.s.script() == "def apply(s):\n    s.tile(['i', 'j'], [2, 3])\n    s.shift('k', 0)\n"
    case.check()
