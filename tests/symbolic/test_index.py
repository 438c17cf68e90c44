"""The canonical form is tested for its meaning, against Python's integers."""

import itertools
import random

import pytest

from looptc.symbolic.index import ZERO, Index, ceiling_divide, maximum, minimum

i, j, n = map(Index.of, "ijn")
SYMBOLS = {"i": i, "j": j, "n": n, "min": minimum, "max": maximum}
# Divisors are positive by contract, and are made of `n` and constants.
POINTS = [{"i": a, "j": b, "n": c} for a, b, c in itertools.product(range(-4, 8), (-5, 0, 1, 6), (1, 2, 5))]
DIVISORS = ["1", "2", "3", "4", "6", "n", "n", "(2 * n)", "(n + 1)", "(n * n)", "(2 * n - 1)", "(n // 2 + 1)"]
FORMS = [
    "({a} + {b})",
    "({a} - {b})",
    "({a} * {b})",
    "({a} * {d} + {b})",
    "({a} // {d})",
    "({a} // {d} // {e})",
    "({a} % {d})",
    "({a} // {d} * {d} + {a} % {d})",
    "({k} - {a})",
    "({k} * {a})",
    "min({a}, {b})",
    "max({a}, {a} + {k})",
    "max({a}, {k})",
]


def random_source(choose, depth):
    if depth == 0:
        return choose.choice("iijjn")
    a, b = (random_source(choose, choose.randrange(depth)) for _ in range(2))
    d, e = choose.choices(DIVISORS, k=2)
    return choose.choice(FORMS).format(a=a, b=b, d=d, e=e, k=choose.randint(-7, 7))


@pytest.fixture(scope="module")
def sources():
    return [random_source(random.Random(seed), 4) for seed in range(300)]


def values_of_source(source):
    code = compile(source, "<index>", "eval")
    return [eval(code, {}, point) for point in POINTS]


def values_of(index):
    return [index.evaluate(point.__getitem__) for point in POINTS]


def build(source):
    return eval(source, {}, SYMBOLS)


@pytest.mark.parametrize("rewrite", [Index.of, Index.recombined], ids=["built", "recombined"])
def test_an_index_means_what_python_computes(sources, rewrite):
    for source in sources:
        assert values_of(rewrite(build(source))) == values_of_source(source), source


def test_its_text_is_python_with_the_same_meaning(sources):
    for source in sources:
        assert values_of_source(f"3 * {build(source).as_operand()}") == values_of_source(f"3 * {source}")


def test_substitution_is_simultaneous(sources):
    for source in sources:
        moved = build(source).substitute({"i": 2 * j - n, "j": i // 3})
        assert values_of(moved) == values_of_source(f"(lambda i, j, n: {source})(2 * j - n, i // 3, n)"), (
            source
        )


def test_a_slope_is_the_step_at_every_point(sources):
    linear = [source for source in sources if build(source).slope("i") is not None]
    assert 50 < len(linear) < len(sources)
    for source in linear:
        step = f"(lambda i, j, n: {source})(i + 1, j, n) - {source}"
        assert values_of(build(source).slope("i")) == values_of_source(step), source


def test_a_quotient_and_its_rest_make_up_the_dividend(sources):
    for source, divisor in zip(sources, itertools.cycle([*DIVISORS, "0", "i - n"])):
        quotient, rest = build(source).divide(Index.of(build(divisor)))
        assert quotient * build(divisor) + rest == build(source)


def test_ceiling_division():
    assert values_of(ceiling_divide(i * n + j, 4)) == values_of_source("-(-(i * n + j) // 4)")


@pytest.mark.parametrize(
    ("written", "simple"),
    [
        ((i + j) * (i - j), i * i - j * j),
        (i - i, ZERO),
        ((6 * i + 7) // 3, 2 * i + 2),
        ((i * n + j) % n, j % n),
        (i // 2 // n, i // (2 * n)),
        (minimum(i, j), minimum(j, i)),
        (maximum(i + 1, i - 1), i + 1),
        ((n * (i // n) + i % n).recombined(), i),
    ],
    ids=str,
)
def test_equal_subscripts_compare_and_hash_alike(written, simple):
    assert written == simple
    assert hash(written) == hash(simple)


def test_the_subscripts_of_an_empty_array_divide_by_zero_quietly():
    assert (i // n + i % n).evaluate({"i": 0, "n": 0}.__getitem__) == 0


def test_three_digits_of_a_split_position_recombine():
    position = Index.of("inner") + Index.of("outer") * 800
    digits = position // 1600 * 1600 + position // 40 % 40 * 40 + position % 40
    assert digits.recombined() == position
