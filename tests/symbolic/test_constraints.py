import itertools
import random

import pytest

from looptc.errors import TraceError
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import floor_divide
from looptc.symbolic.index import Index


def holds(shapes, *values):
    named = dict(zip(shapes.labels, values, strict=True))
    return all(condition.holds(condition.value.evaluate(named.get)) for condition in shapes.conditions)


def test_an_equality_that_eliminates_a_symbol_stays_a_condition():
    shapes = Shapes()
    a, b, c = (shapes.symbol(label, 4) for label in "abc")
    assert shapes.require(b, "==", c) and shapes.require(2 * a, "==", 2 * b)
    assert shapes.simplify(a + b + c) == 3 * a
    assert holds(shapes, 7, 7, 7) and not holds(shapes, 7, 7, 6) and not holds(shapes, 6, 7, 7)


def test_a_false_requirement_adds_nothing():
    shapes = Shapes()
    assert not shapes.require(shapes.symbol("n", 4), "==", 5)
    assert shapes.conditions == ()


def test_only_the_tightest_bound_is_kept():
    shapes = Shapes()
    n = shapes.symbol("n", 100)
    assert all(shapes.decide(n, ">=", bound) for bound in (3, 50, 7))
    assert shapes.decide(n, "!=", 1)
    assert [condition.text for condition in shapes.conditions] == ["n >= 50"]


def test_a_symbol_with_no_example():
    shapes = Shapes()
    n, m = shapes.symbol("n", None), shapes.symbol("m", 6)
    with pytest.raises(TraceError, match="value of n"):
        shapes.decide(n, ">=", 2)
    assert [Index.of(shapes.minimum(n, 2)).evaluate(lambda _, k=k: k) for k in (1, 5)] == [1, 2]
    assert shapes.presume(n, ">=", 2) and not shapes.decide(n, "==", 0)
    assert shapes.require(n, "==", m) and shapes.concrete(n) == 6


def test_floor_division():
    shapes = Shapes()
    n, m = shapes.symbol("n", 4), shapes.symbol("m", 3)
    assert floor_divide(n * m + n, m + 1) == n
    quotient = Index.of(floor_divide(floor_divide(n - 5, 2) + 1, m))
    for a, b in itertools.product(range(9), range(1, 4)):
        assert quotient.evaluate({"n0": a, "n1": b}.get) == ((a - 5) // 2 + 1) // b


@pytest.mark.parametrize("seed", range(20))
def test_decisions_hold_wherever_the_conditions_do(seed):
    rng, shapes = random.Random(seed), Shapes()
    example = rng.randrange(4), rng.randrange(4)
    a, b = shapes.symbol("a", example[0]), shapes.symbol("b", example[1], is_size=False)
    terms = [a, b, a + 1, b - 2, a + b, 2 * a, a * b, floor_divide(a + b, 2), 0, 1, 3]
    questions = [(rng.choice(terms), rng.choice(["==", "!=", ">="]), rng.choice(terms)) for _ in range(6)]
    answers = [shapes.decide(*question) for question in questions]
    assert holds(shapes, *example)
    for values in itertools.product(range(6), range(-3, 6)):
        if holds(shapes, *values):
            for (left, relation, right), answer in zip(questions, answers, strict=True):
                difference = Index.of(left - right).evaluate(
                    dict(zip(shapes.labels, values, strict=True)).get
                )
                assert {"==": difference == 0, "!=": difference != 0, ">=": difference >= 0}[
                    relation
                ] == answer


@pytest.mark.parametrize("seed", range(40))
def test_broadcasts_admit_exactly_the_sizes_that_numpy_does(seed):
    rng, shapes = random.Random(seed), Shapes()
    symbols = [shapes.symbol(label, None) for label in "abc"]
    dims, steps = [*symbols, 3], []
    for _ in range(4):
        kind = rng.choice(["common", "common", "stretch", "large", "equal"])
        left, right = rng.sample(range(len(dims)), 2)
        if kind == "common":
            accepted = (common := shapes.common_extent(dims[left], dims[right])) is not None
            dims += [common] * accepted
        elif kind == "stretch":
            accepted = shapes.require_stretch(dims[left], dims[right])
        else:
            accepted = shapes.require(dims[left], *((">=", 2) if kind == "large" else ("==", dims[right])))
        if not accepted:
            break
        steps.append((kind, left, right))
    for sizes in itertools.product(range(4), repeat=3):
        values, valid = [*sizes, 3], True
        for kind, left, right in steps:
            a, b = values[left], values[right]
            tests = {"common": a == b or 1 in (a, b), "stretch": a in (1, b), "large": a > 1, "equal": a == b}
            valid = valid and tests[kind]
            values += [b if a == 1 else a] * (kind == "common")
        assert holds(shapes, *sizes) == valid
        if valid:
            named = dict(zip(shapes.labels, sizes, strict=True))
            assert [Index.of(shapes.simplify(dim)).evaluate(named.get) for dim in dims] == values
