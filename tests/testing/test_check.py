import itertools
import re

import numpy as np
import pytest

import looptc as lt
from looptc.frontend.tracer.context import is_tracing
from looptc.support.pytrees import flatten_tree
from looptc.testing import check
from looptc.testing.comparison import Tolerance, differences
from looptc.tools.scales import estimate_scales


def unlike_when_compiled(compiled, plain):
    """A function that tracing sees differently, as if the compiler had a fault."""
    return lambda *args: (compiled if is_tracing() else plain)(*args)


def complaints(found, expected, rtol=None, atol=None, has_single=False):
    (scales,) = estimate_scales(flatten_tree(expected)[0], [], None)
    return [x.text for x in differences("y", found, expected, Tolerance(rtol, atol, has_single), scales)]


def test_a_function_that_compiles_correctly_passes_and_its_arguments_stay(looptc_target):
    @lt.kernel
    def normalise(x, options):
        for i in range(len(x)):
            x[i] /= options["scale"]
        return {"logs": np.log(x), "rest": (x.sum(), len(x), None)}

    x = np.linspace(-1, 2, 41, dtype=np.float32)
    check(normalise, x, {"scale": 3.0}, target=looptc_target)
    assert x[0] == -1
    assert normalise.variants == []


def test_the_worst_difference_is_located_among_results_and_written_arguments():
    def wrong(x, out):
        out[1, 2] = 5
        return {"a": x + np.eye(2, 3) * 1e-3}

    with pytest.raises(AssertionError) as raised:
        check(unlike_when_compiled(wrong, lambda x, out: {"a": x + 0}), np.ones((2, 3)), np.ones((2, 3)))
    title, worst, other = str(raised.value).splitlines()
    assert title == "compiled `<lambda>` differs from the plain Python"
    assert worst.startswith("  argument args[1][1, 2] is 5.0, not 1.0: off by 4, where 7.33e-11 is allowed")
    assert re.fullmatch(r"  result\['a'\]\[1, 1\] is 1.001, not 1.0: .*; 2 of 6 elements differ", other)


def test_the_copies_keep_layout_and_overlap():
    seen = []

    def shift(to, source):
        if not is_tracing():
            seen.append((to.strides, source.ctypes.data - to.ctypes.data, source.flags.writeable))
        to += source

    z = np.arange(10.0)
    source = z[2::2]
    source.flags.writeable = False
    check(shift, z[:-2:2], source)
    assert seen == [((16,), 16, False)]
    assert z.tolist() == list(range(10))


def test_the_plain_side_compiles_nothing_and_the_other_always_does(monkeypatch):
    helper = lt.jit(lambda x: lt.compute(x.shape, lambda i: x[-1 - i]))
    check(lambda x: helper(x) * 2, np.arange(4))
    assert helper.variants == []
    monkeypatch.setenv("LOOPTC_DISABLE", "1")
    with pytest.raises(AssertionError, match=r"result\[0\] is 1, not 0"):
        check(unlike_when_compiled(lambda x: x + 1, lambda x: x), np.arange(1))


def test_a_method():
    class Scale:
        factor = 3

        @lt.jit
        def apply(self, x):
            return x * self.factor

    check(Scale().apply, np.arange(3))


def test_a_schedule_is_compared_with_its_plain_loops():
    @lt.kernel
    def total(x, out):
        for i in range(len(x)):
            out[0] += x[i]

    x = np.array([1e8, 1, -1e8, 1] * 2, np.float32)
    s = total.lower(x, np.zeros(1, np.float32)).schedule()
    s.rfactor(s.split(s.loops("out")[0], 2)[0])
    check(s, np.ones(8, np.float32), np.zeros(1, np.float32))
    with pytest.raises(AssertionError, match=r"its plain loops\n  argument out\[0\] is 0.0, not 1.0"):
        check(s, x, np.zeros(1, np.float32))


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="`rtol` is -1"):
        check(np.exp, np.ones(2), rtol=-1)
    with pytest.raises(ValueError, match="'gpu' is not a target"):
        check(np.exp, np.ones(2), target="gpu")
    with pytest.raises(lt.TraceError, match="a function or a schedule"):
        check(lt.jit(np.exp).lower(np.ones(2)), np.ones(2))


def test_nans_and_infinities_must_match_whatever_the_tolerance():
    specials = [np.nan, np.inf, -np.inf, 1.0]
    for found, expected in itertools.product(specials, repeat=2):
        lines = complaints(np.array([2, found]), np.array([2, expected]), rtol=np.inf, atol=np.inf)
        assert lines == [f"y[1] is {found}, not {expected}; 1 of 2 elements differ"] * (found is not expected)


def test_types_shapes_and_nesting_must_match():
    x = np.ones(2)
    assert complaints(x.astype("f4"), x) == ["y has type float32, not float64"]
    assert complaints(x[None], x) == ["y has shape (1, 2), not (2,)"]
    assert complaints([x], (x,)) == ["y is nested as [_], not (_,)"]
    assert complaints({"a": "left"}, {"a": "right"}) == ["y['a'] is 'left', not 'right'"]
    assert complaints(x, x.astype(">f8")) == complaints(np.float32(0), 0) == []
    assert complaints(np.int64(1), 1.5)


def test_the_default_tolerance_follows_the_type_and_the_scale():
    def passes(dtype, values, error, **options):
        expected = np.array(values, dtype)
        return not complaints(expected + np.array([error, 0], dtype), expected, **options)

    assert passes("f4", [1, 1], 1e-5) and not passes("f4", [1, 1], 1e-4)
    assert passes("f8", [1, 1], 1e-11) and not passes("f8", [1, 1], 1e-9)
    assert passes("f8", [1, 1], 1e-5, has_single=True)
    assert passes("f4", [0, 1], 1e-5) and not passes("f4", [0, 1e-6], 1e-9) and not passes("f4", [0, 1e6], 1)
    assert not passes("f4", [0, 1], 1e-5, atol=0) and not passes("f4", [1, 1], 2e-7, rtol=0)
    assert not passes("i8", [2**62, 0], 1) and passes("u1", [3, 0], 1, atol=1)


RANDOM = np.random.default_rng(0)
SCORES, OTHERS = RANDOM.standard_normal((2, 48, 48))
SPARSE = RANDOM.random(SCORES.shape) < 0.1
SPARSE[0, 0] = True


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, keep: np.where(keep > 0, x, -1e9),
        lambda x, keep: x + (1 - keep) * -1e9,
        lambda x, keep: np.where(keep == 1, x @ x.T, -1e30),
        lambda x, keep: np.where(keep > 0, np.floor(x * 100), -1e9),
        lambda x, keep: np.where(keep > 0, x, x * 1e12),
        lambda x, keep: np.concatenate([x[:1, :1], keep[:1, :1] * -1e9]),
    ],
)
def test_large_elements_excuse_no_error_in_a_small_one(function, dtype):
    def wrong(x, keep):
        result = function(x, keep)
        result[0, 0] += 0.02
        return result

    arguments = SCORES.astype(dtype), SPARSE.astype(dtype)
    check(function, *arguments)
    with pytest.raises(AssertionError, match=r"result\[0, 0\] is .*; 1 of \d+ elements differ"):
        check(unlike_when_compiled(wrong, function), *arguments)


def test_large_integers_that_only_choose_excuse_no_error():
    def causal(times):
        return np.where(times[:, None] >= times, np.float32(0), np.float32(-1e9))

    with pytest.raises(AssertionError, match="elements differ"):
        check(unlike_when_compiled(lambda times: causal(times) + 1, causal), np.arange(32) + 1_700_000_000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x @ x[::-1], RANDOM.standard_normal((300, 300)) * 1e3),
        (lambda x: x @ x[0], RANDOM.standard_normal((3000, 200)) * np.logspace(9, -9, 3000)[:, None]),
        (lambda x: x.T @ x * 1e6, np.linalg.qr(SCORES)[0]),
        (lambda x: x - x.mean(0), RANDOM.standard_normal((500, 300)) * 1e6),
        (lambda x: x - x.mean(0), RANDOM.integers(0, 50_000, (500, 300))),
        (lambda x: np.where(SPARSE, x @ OTHERS.astype(x.dtype), -1e9), SCORES * 1e4),
        (lambda x: 0.5 * x * (1 + np.tanh(x)), np.linspace(-20, 20, 10_000)),
        (lambda x: 1 - np.cos(x), np.linspace(-3, 3, 10_000)),
    ],
    ids=["product", "uneven rows", "identity", "centred", "whole numbers", "masked", "tail", "cosine"],
)
def test_rounding_passes_where_terms_cancel(function, x, dtype):
    check(function, x.astype(dtype))


def test_a_function_that_refuses_nudged_arguments_gets_its_own_verdict():
    def plain(x):
        assert (x == x.T).all()
        return x

    with pytest.raises(AssertionError, match="differs from the plain Python"):
        check(unlike_when_compiled(lambda x: x + 1e-6, plain), SCORES + SCORES.T)
