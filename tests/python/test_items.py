"""A native container holds copies. Wherever that could show, the answer must still be Python's."""

import os
from collections import Counter, deque

import numpy as np
import pytest

import looptc as lt
from tests.python.harness import WHOLE, calling, compiles_for, native, needs_python_for, same_as_python

POSITIONS = WHOLE + 9


@needs_python_for(POSITIONS)
def test_a_row_stays_in_its_grid(x):
    grid = [[0] * 3 for _ in range(20)]
    row = grid[3]
    os.getpid()
    grid[3][1] = x[0]
    return row


@needs_python_for(POSITIONS)
def test_a_list_stays_an_item(x):
    first = [1, 2]
    rows = [first]
    for value in x:
        rows.append([int(value), 1])
    os.getpid()
    first[0] += 1
    return rows[0]


@needs_python_for(POSITIONS)
def test_a_chosen_row_is_the_item(x):
    rows = [[int(value), 1] for value in x]
    best = rows[0]
    for row in rows:
        if row[0] > best[0]:
            best = row
    os.getpid()
    best[1] = 99
    return sum(row[1] for row in rows)


@needs_python_for(POSITIONS)
def test_two_reads_give_one_array(x):
    arrays = [np.zeros(2) + value for value in x]
    one, other = arrays[x[0]], arrays[int(x[0])]
    os.getpid()
    one += 1
    return other


@needs_python_for(POSITIONS)
def test_an_item_that_is_collected_twice(x):
    arrays = [np.zeros(2) + value for value in x]
    firsts = [arrays[0] for _ in x]
    os.getpid()
    firsts[0][0] = 99
    return firsts[1]


@compiles_for(POSITIONS)
def test_an_array_item_is_itself(x):
    arrays = [np.zeros(2) + value for value in x]
    return arrays[0] is arrays[0]


@compiles_for(POSITIONS)
def test_a_list_item_is_itself(x):
    rows = [[int(value), 1] for value in x]
    return rows[0] is rows[0]


@needs_python_for(POSITIONS)
def test_ties_show_the_order_of_a_set(x):
    return sorted({int(value) * 8 for value in x}, key=lambda value: value % 3)


@needs_python_for(POSITIONS)
def test_a_set_keeps_its_order_after_removals(x):
    keys = {int(value) * 64 for value in x}
    for value in x[:30]:
        keys.discard(int(value) * 128)
    return keys


@needs_python_for(POSITIONS)
def test_a_set_of_a_set_has_its_own_order(x):
    return set({int(value) * 64 for value in x})


@native(POSITIONS)
def test_a_generator_sees_its_list_as_it_is_later(x):
    items = [int(value) for value in x]
    longer = (i * item for i, item in enumerate(items))
    items.append(7)
    total = sum(longer)
    empty = (i * item for i, item in enumerate(items))
    items.clear()
    return total, sum(empty)


@native((POSITIONS, 5), (POSITIONS, 7))
def test_the_limit_of_a_deque_may_be_an_argument(x, width):
    window = deque(maxlen=width)
    for value in x:
        window.append(value)
    return window


@needs_python_for(POSITIONS)
def test_a_refusal_that_c_code_replaces(x):
    counts = Counter()
    counts.update({int(value): True for value in x})
    return counts


@compiles_for(POSITIONS)
def test_adding_an_array_to_a_list_is_a_sum(x):
    items = [int(value) for value in x]
    items += x
    return items


@native(POSITIONS, POSITIONS + 1)
def test_a_table_of_several_types_keeps_them(x):
    k = x[0] % 2
    return (1, 2.5)[k], (True, 3)[k], ((1, 0.5), (False, 2))[k][1 - k]


def test_a_position_must_be_an_integer():
    def insert(x):
        items = []
        for value in x:
            items.insert(value / 2, 1)
        return items

    with pytest.raises(TypeError, match="cannot be interpreted as an integer"):
        lt.kernel(insert)(POSITIONS)


@pytest.mark.python
def test_a_long_list_may_hold_a_huge_int():
    def total(items, x):
        return sum(items[value] for value in x)

    same_as_python(calling(total, [([2**70, *range(200)], POSITIONS)]), lt.jit)


@needs_python_for(POSITIONS)
def test_a_list_that_grows_as_an_item_is_seen_by_its_name(x):
    evens = []
    groups = [evens, []]
    for i, value in enumerate(x):
        groups[value % 2].append(i)
    return len(evens)


@needs_python_for(POSITIONS)
def test_a_default_that_is_kept_is_the_item(x):
    groups, total = {}, 0
    for i, value in enumerate(x):
        default = []
        groups.setdefault(int(value), default).append(i)
        total += len(default)
    return total
