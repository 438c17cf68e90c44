"""What is proved from the axes' ranges must hold at every point of them."""

import itertools
import random

import pytest

from looptc.symbolic.index import Index, maximum, minimum
from looptc.symbolic.ranges import Ranges

i, j, k, n, m, shift = map(Index.of, ["i", "j", "k", "n", "m", "shift"])
# `shift` is an int argument, which may be negative.
RANGES = Ranges({"i": n, "j": m, "k": Index.of(4)}, sizes={"n", "m"})
POINTS = [
    {"n": rows, "m": columns, "shift": offset, "i": a, "j": b, "k": c}
    for rows, columns, offset in [(1, 1, -3), (2, 3, 0), (5, 2, 2), (3, 5, -1), (1, 4, 5)]
    for a, b, c in itertools.product(range(rows), range(columns), range(4))
]
LEAVES = [i, j, k, i * m + j, j * n + i, 4 * j + k, (i * m + j) * 4 + k, n - 1 - i, 3 - k, n, i + shift]
DIVISORS = [*map(Index.of, (2, 3, 4, 8, 12)), n, m, 2 * m, 4 * m, n * m, m + 1]


def random_index(choose, depth):
    if depth == 0:
        return choose.choice(LEAVES)
    a, b = (random_index(choose, choose.randrange(depth)) for _ in range(2))
    divisor, constant = choose.choice(DIVISORS), choose.randint(-2, 2)
    forms = [a + b, a - b, a * divisor + b, (a + constant) // divisor, (a + constant) % divisor]
    return choose.choice([*forms, a // divisor, a % divisor, minimum(a, b + constant), maximum(a, constant)])


@pytest.fixture(scope="module")
def indices():
    return [random_index(random.Random(seed), 4) for seed in range(600)]


def values_of(index):
    return [index.evaluate(point.__getitem__) for point in POINTS]


def test_simplifying_keeps_the_meaning(indices):
    changed = [(index, simple) for index in indices if (simple := RANGES.simplify(index)) != index]
    assert len(changed) > 100
    for index, simple in changed:
        assert values_of(simple) == values_of(index), f"{index} became {simple}"


def test_only_what_is_never_negative_is_proved_so(indices):
    candidates = (side for index in indices for side in (index, index - 1, m - 1 - index, 3 - index))
    proved = list(filter(RANGES.is_nonnegative, candidates))
    assert len(proved) > 100
    for index in proved:
        assert min(values_of(index)) >= 0, index


@pytest.mark.parametrize(
    ("index", "simple"),
    [
        ((i * m + j) // m, i),
        ((i * m + j) % m, j),
        ((4 * j + k) // 8, j // 2),
        ((4 * j + k) % 8, 4 * (j % 2) + k),
        (minimum(i, n), i),
        (maximum(k - 3, 0), 0),
    ],
    ids=str,
)
def test_reshapes_and_clamps_fold_away(index, simple):
    assert RANGES.simplify(index) == simple


@pytest.mark.parametrize("index", [(j + 1) % m, (k - 1) // 4, k % 3, maximum(i + shift, 0)], ids=str)
def test_what_can_leave_its_range_stays(index):
    assert RANGES.simplify(index) == index
