"""Loops whose course depends on data."""

import pytest

from tests.schedule.harness import Case, refused


def until_negative(a, o):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] < 0:
                break
            o[i] += a[i, j]


def count_down(a, o):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            w = a[i, j]
            while w > 0:
                o[i, j] += w
                w -= 1


@pytest.mark.parametrize(
    "step",
    [
        "s.split('j', 2)",
        "s.reorder('j', 'i')",
        "s.tile(['i', 'j'], [2, 2])",
        "s.fuse('i', 'j')",
        "s.skew('j', 'i')",
        "s.shift('j', 1)",
        "s.reverse('j')",
        "s.parallel('j')",
        "s.unroll('j')",
        "s.vectorize('i')",
        "s.unroll('i', jam=2)",
        "s.rfactor('j')",
        "s.fission('o', 'i')",
        "s.cache_read('o', 'a', at='i')",
        "s.cache_write('o', at='i')",
    ],
)
def test_a_loop_that_can_end_early_is_neither_changed_nor_crossed(step):
    s = Case(until_negative, (5, 6), (5,)).s
    refused(s, lambda: exec(step, {"s": s}), "can end early")


def test_nothing_moves_past_a_break():
    s = Case(until_negative, (5, 6), (5,)).s
    first = s._draft.loop("j").body[0].name
    refused(s, lambda: s.move("o", before=first), "decides whether")


def test_the_loops_around_a_while_are_free():
    case = Case(count_down, (5, 7), (5, 7))
    s = case.s
    refused(s, lambda: s.vectorize("j"), "`while`")
    s.reorder("j", "i")
    s.parallel(s.tile(["j", "i"], [3, 2])[0])
    case.check()


def test_transform_keeps_a_while_whole():
    case = Case(count_down, (5, 7), (5, 7))
    names = [tree.name for tree in case.s._draft.loop("j").body]
    case.s.transform("i", [(dict.fromkeys(names, ("i + j", "i")), names)])
    case.check()


def test_the_two_sides_of_a_branch_never_meet():
    def signs(a, o):
        for i in range(a.shape[0]):
            if a[i, 0] > 0:
                for j in range(a.shape[1]):
                    o[i] += a[i, j]
            else:
                o[i] = -1.0

    case = Case(signs, (19, 30), (19,))
    case.s.reverse("i")
    case.s.vectorize("i", 4)
    case.check()


def test_a_subscript_that_is_data_may_be_anything():
    def histogram(a, o):
        for i in range(a.shape[0]):
            o[int(a[i]) % 3] = a[i]

    s = Case(histogram, (9,), (3,)).s
    refused(s, lambda: s.parallel("i"), "which iteration")
