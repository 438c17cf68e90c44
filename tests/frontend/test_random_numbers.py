"""Draws give the real generators' streams bit for bit, and leave their states."""

import random
import threading

import numpy as np
import pytest

import looptc as lt
from looptc.frontend.random import distributions, ziggurats
from looptc.runtime import generators
from looptc.testing import check
from tests.fuzz.exact import Exact, state_of
from tests.python.harness import compiles, marks, needs_python

MODERN, LEGACY, STANDARD = "np.random.default_rng(3)", "np.random.RandomState(3)", "random.Random(3)"
# These reach each branch of the samplers.
PARAMETERS = ("0.3, 0.7, 301", "2.5, 0.5, 300", "1.0, 1.0, 50", "1e-3, 1e-6, 300", "0.9, 40.0, 900")


def agrees(generator, body, parameters=PARAMETERS[:2]):
    calls = (f"{generator}, {x}, np.arange(1.0, 8.0)" for x in parameters)
    Exact.of("g, a, b, n, x", body if "return" in body else f"return {body}", *calls).check()


def _arguments(name, count):
    special = {
        "geometric": ["min(a, 1.0)"],
        "logseries": ["min(a, 0.95)"],
        "binomial": ["int(b * 1000)", "min(a, 1.0)"],
        "negative_binomial": ["b", "min(a, 1.0)"],
        "hypergeometric": ["n", "n + 3", "20"],
        "zipf": ["1.5 + a"],
        "uniform": ["-a", "b"],
        "triangular": ["-a", "0", "b"],
    }
    return special.get(name, ["a", "b", "a - 1e-3"][:count])


@pytest.mark.parametrize(
    ("generator", "table"), [(MODERN, distributions.MODERN), (LEGACY, distributions.LEGACY)]
)
@pytest.mark.parametrize("part", range(3))
def test_every_distribution(generator, table, part):
    calls = [[*_arguments(name, len(x.parameters)), "n"] for name, x in table.items()]
    draws = [f"g.{name}({', '.join(call)})" for name, call in zip(table, calls, strict=True)]
    agrees(generator, ", ".join(draws[part::3]), PARAMETERS)


@pytest.mark.parametrize(("generator", "integers"), [(MODERN, "integers"), (LEGACY, "randint")])
@pytest.mark.parametrize(
    "body",
    [
        "g.random(), g.random(()), g.normal(x, x[:, None]), g.poisson(x[1]), g.normal(size=9999)",
        "g.INT(n), g.INT(-5, 5, n), g.INT(0, 2**63, 3), g.INT(2**32), g.INT(x.astype(int)), g.INT(0, 0, 0)",
        "g.INT(0, 2**64, 9, 'u8'), g.INT(0, 200, n, 'u1'), g.INT(-3, n, 7, 'i2'), g.INT(0, 2, 40, bool)",
        "g.shuffle(x[::2]), g.permutation(n), g.permutation(x), g.permutation(np.eye(4))",
        "g.choice(n), g.choice([-1, 1], (2, 3)), g.choice(x, n, p=x / 28), g.choice(x, 5, False, x / 28)",
        "g.choice(x, 3, replace=False), g.choice(12_000, n, False)",
        "g.dirichlet(x * a), g.dirichlet([0.01, a / 30], 5), g.multinomial((n - 300) * 90, x / 28, 3)",
    ],
)
def test_methods_of_both_classes(generator, integers, body):
    agrees(generator, body.replace("INT", integers))


def test_the_hypergeometric_draw_of_a_random_state():
    few = "g.hypergeometric(n, 7, x.astype(int), (40, 7)), g.hypergeometric(3, n, 10, n)"
    agrees(LEGACY, f"{few}, g.hypergeometric(n * 999, 90, n * 900, n), g.hypergeometric(40, n, n + 40)")
    agrees(LEGACY, "g.hypergeometric(0, n, 5), g.hypergeometric(5, 5, int(a * 5) - 1)")


def test_gammas_in_single_precision():
    agrees(
        MODERN,
        "g.standard_gamma(a, n, 'f4'), g.standard_gamma(x, dtype='f4'), g.standard_gamma(b, None, 'f4')",
    )


def test_methods_of_a_generator():
    floats = (
        "g.random(3, 'f4'), g.standard_normal(n, 'f4'), g.standard_exponential(9999), g.random(out=x) is x"
    )
    agrees(MODERN, f"{floats}, g.integers(1, 6, 9, endpoint=True), g.permuted(np.eye(3), axis=0)")


@pytest.mark.parametrize("engine", ["MT19937", "SFC64", "PCG64DXSM"])
def test_other_bit_generators(engine):
    body = "g.random(n), g.integers(9, size=3), g.integers(2**40), g.normal(size=n), g.gamma(a)"
    agrees(f"np.random.Generator(np.random.{engine}(1))", body)


@pytest.mark.parametrize(
    "body",
    [
        "g.random(), g.getrandbits(5), g.getrandbits(40), g.randrange(n), g.randrange(n, 0, -2)",
        "g.shuffle(x), g.choice(x), g.choice(range(3, 30, 4)), g.choices(x, x, k=2), g.choices((1, 2), k=2)",
        "g.randint(1, 6), g.sample([1, 2, 3, 4], 2), g.sample(range(30), 4)",
    ],
)
def test_the_standard_librarys_integers(body):
    agrees(STANDARD, body)


def test_the_standard_librarys_distributions():
    names = "uniform gauss normalvariate lognormvariate vonmisesvariate gammavariate weibullvariate"
    draws = [f"{name}(a, b)" for name in names.split()]
    draws += "betavariate(a, 2)", "triangular(-a, b, 0)", "expovariate(a)", "paretovariate(a + 1)"
    loops = "".join(f"for i in range(n): y[{k}, i] = g.{draw}\n" for k, draw in enumerate(draws))
    agrees(STANDARD, f"y = np.zeros((11, n))\n{loops}return y", PARAMETERS)


@pytest.mark.parametrize(
    "body",
    [
        "np.random.default_rng(n).random(3), np.random.default_rng([1, 2]).normal()",
        "np.random.randn(), np.random.seed(n), np.random.randn(3), np.random.RandomState(4).rand(2, 2)",
        "random.gauss(0, 1), random.seed(n), random.gauss(0, 1), random.Random('a').random()",
        "np.random.default_rng(n << 40).random(), random.Random(-n << 40).random()",
        "np.random.default_rng().random() != np.random.default_rng().random(), np.random.default_rng(g) is g",
    ],
)
def test_seeds(body):
    agrees(MODERN, body)


def test_another_seed_does_not_compile_again():
    f = lt.kernel(lambda seed: np.random.default_rng(seed).random())
    assert [f(seed) for seed in range(4)] == [np.random.default_rng(seed).random() for seed in range(4)]
    assert len(f.variants) == 1


@pytest.mark.parametrize(
    "draw",
    [
        *("normal(0, -a)", "poisson(x - 2)", "zipf(a * np.nan)", "uniform(0, a * np.inf)"),
        *("integers(n, 5)", "integers(-x.argmin())", "integers(n, dtype='i1')", "choice(x, p=x)"),
    ],
)
def test_bad_parameters_raise_numpys_errors(draw):
    """After a write, the call is not made again in Python."""
    agrees(MODERN, f"x[0] = 1\nreturn g.{draw}", PARAMETERS[:1])


@compiles
def test_an_error_leaves_pythons_state(decorate):
    @decorate
    def f(rng, scales):
        total = 0.0
        for scale in scales:
            total += rng.normal(0, scale)
        return total

    with pytest.raises(ValueError, match="scale < 0"):
        f(rng := np.random.default_rng(0), np.array([1.0, 2.0, -1.0, 3.0]))
    return state_of(rng)


@compiles
def test_a_call_that_python_makes_again_draws_once(decorate):
    @decorate
    def f(rng, n):
        number = 1
        for _ in range(n):
            number = number * 3 + int(rng.integers(2)) + (random.gauss(0, 1) > np.random.randn())
        return number

    return f(rng := np.random.default_rng(0), 99), f(rng, 9), state_of(rng), random.gauss(), np.random.randn()


@compiles
def test_generators_are_state(decorate):
    class Walker:
        def __init__(self):
            self.rng = np.random.default_rng(1)
            self.step = self.rng.normal

        @decorate
        def move(self, other):
            return self.rng.random(), other.random(), self.step(), isinstance(other, np.random.Generator)

    walker, other = Walker(), np.random.default_rng(2)
    seen = [walker.move(x) for x in (other, walker.rng, np.random.Generator(walker.rng.bit_generator), other)]
    walker.rng = np.random.RandomState(5)
    return seen, walker.move(other), state_of(other)


@needs_python
def test_what_stays_in_python(decorate):
    class Loaded(random.Random):
        def random(self):
            return 0.25

    philox = np.random.Generator(np.random.Philox(1))
    made = decorate(lambda seed: np.random.default_rng(seed))(3)
    return made.random(), decorate(lambda a, b: a.random() + b.uniform(0, 1))(philox, Loaded())


@pytest.mark.parametrize("make", [np.random.default_rng, random.Random])
def test_threads_share_one_stream(make):
    def draws(source, out):
        for i in range(len(out)):
            out[i] = source.random()

    f, source, outs = lt.kernel(draws), make(0), np.zeros((4, 100_000))
    threads = [threading.Thread(target=f, args=(source, out)) for out in outs[:3]]
    f(make(0), outs[0])
    for thread in threads:
        thread.start()
    draws(source, outs[3])
    for thread in threads:
        thread.join()
    f(make(0), expected := np.zeros(outs.size))
    assert np.array_equal(np.sort(outs, axis=None), np.sort(expected))


def test_an_unknown_layout_is_refused(monkeypatch):
    monkeypatch.setattr(generators, "layout_of", lambda kind: None)
    with pytest.raises(lt.TraceError, match="unknown layout"):
        lt.kernel(lambda rng: rng.random())(np.random.default_rng(0))


@pytest.mark.parametrize("is_normal", [False, True])
def test_nearly_every_draw_of_a_ziggurat_is_inline(is_normal):
    assert ziggurats.ziggurat_table(is_normal)[:, 0].mean() > 0.97 * 2.0 ** (53 - is_normal)


def test_explain_shows_numpys_routines():
    def f(rng):
        x = rng.random(3)
        return x + rng.gamma(2.0)

    found = marks(lt.kernel(f), np.random.default_rng(0))
    assert found == {"x = rng.random(3)": "native", "return x + rng.gamma(2.0)": "library"}


def test_other_targets_refuse():
    with pytest.raises(lt.TraceError, match="in a snapshot or for a GPU"):
        lt.jit(lambda x: x + np.random.rand()).lower(np.ones(3))
    with pytest.raises(lt.Error, match="random numbers cannot be drawn"):
        lt.jit(lambda x: x + np.random.default_rng(0).random(), target="cuda-sim")(np.ones(3))


def test_check_gives_both_sides_one_stream():
    check(
        lambda x, rng: x + rng.random(3) + np.random.rand() + random.random(),
        np.ones(3),
        np.random.default_rng(),
    )
