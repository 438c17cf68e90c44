"""The distributions that take numbers and a `size`, for a `Generator` and for a `RandomState`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from looptc.frontend.numpy.namespace import xp
from looptc.frontend.random import legacy_samplers as legacy
from looptc.frontend.random import parameters as rules
from looptc.frontend.random.parameters import Distribution, Parameter, python_shape
from looptc.frontend.random.sources import Source, c_function
from looptc.graph.dtypes import FLOAT64, INT64
from looptc.symbolic.dims import Shape

_LOC = Parameter("loc", safe=0.0, is_optional=True)
_SCALE = Parameter("scale", rules.NON_NEGATIVE, 1.0, is_optional=True)
_SHAPE, _NONC = (Parameter(name, rules.NON_NEGATIVE) for name in ("shape", "nonc"))
_A, _B, _DF, _DFNUM, _DFDEN = (Parameter(name, rules.POSITIVE) for name in ("a", "b", "df", "dfnum", "dfden"))
_MOST_BALLS = 10**9


def standard_normal(source: Source, shape: Shape | None) -> Any:
    return source.draw("normal", shape, FLOAT64, routine="random_standard_normal")


def standard_exponential(source: Source, shape: Shape | None) -> Any:
    return source.draw("exponential", shape, FLOAT64, routine="random_standard_exponential")


def _in_numpy(name: str, *parameters: Parameter, dtype: Any = FLOAT64, **options: Any) -> Distribution:
    def sample(source: Source, shape: Shape | None, *values: Any) -> Any:
        return source.library(name, dtype, *(values[::-1] if name == "binomial" else values), shape=shape)

    return Distribution(name, parameters, sample, **options)


def _scaled(name: str, sample: Callable[..., Any], *parameters: Parameter, **options: Any) -> Distribution:
    """Its arithmetic fuses with what follows."""
    return Distribution(name, parameters, sample, may_hang=False, **options)


_FINITE_RANGE = lambda low, high: ~xp.isfinite(high - low), (0.0, np.inf)
_SAMPLE_FITS = lambda good, bad, sample: good + bad < sample, (1, 1, 3)

_MODERN = (
    _scaled(
        "uniform",
        lambda source, shape, low, high: low + (high - low) * source.uniform(shape),
        Parameter("low", safe=0.0, is_optional=True),
        Parameter("high", safe=1.0, is_optional=True),
        joint=[_FINITE_RANGE, (lambda low, high: xp.signbit(high - low), (1.0, 0.0))],
    ),
    _scaled("normal", lambda *draw: draw[2] + draw[3] * standard_normal(*draw[:2]), _LOC, _SCALE),
    _scaled("exponential", lambda source, shape, scale: scale * standard_exponential(source, shape), _SCALE),
    _in_numpy("beta", _A, _B),
    _in_numpy("chisquare", _DF),
    _in_numpy("f", _DFNUM, _DFDEN),
    _in_numpy("gamma", _SHAPE, _SCALE),
    _in_numpy("gumbel", _LOC, _SCALE),
    _in_numpy("laplace", _LOC, _SCALE),
    _in_numpy("logistic", _LOC, _SCALE),
    _in_numpy("lognormal", replace(_LOC, name="mean"), replace(_SCALE, name="sigma")),
    _in_numpy("noncentral_chisquare", _DF, _NONC),
    _in_numpy("noncentral_f", _DFNUM, _DFDEN, _NONC),
    _in_numpy("pareto", _A),
    _in_numpy("power", _A),
    _in_numpy("rayleigh", _SCALE),
    _in_numpy("standard_cauchy"),
    _in_numpy("standard_gamma", _SHAPE),
    _in_numpy("standard_t", _DF),
    _in_numpy(
        "triangular",
        *(Parameter(name, safe=k / 2) for k, name in enumerate(("left", "mode", "right"))),
        joint=[
            (lambda left, mode, right: left > mode, (1.0, 0.0, 2.0)),
            (lambda left, mode, right: mode > right, (0.0, 2.0, 1.0)),
            (lambda left, mode, right: left == right, (0.0, 0.0, 0.0)),
        ],
        may_hang=False,
    ),
    _in_numpy("vonmises", Parameter("mu"), Parameter("kappa", rules.NON_NEGATIVE)),
    _in_numpy("wald", Parameter("mean", rules.POSITIVE), Parameter("scale", rules.POSITIVE)),
    _in_numpy("weibull", Parameter("a", rules.NON_NEGATIVE)),
    _in_numpy("binomial", Parameter("n", rules.COUNT, 1), Parameter("p", rules.PROBABILITY), dtype=INT64),
    _in_numpy("geometric", Parameter("p", rules.ABOVE_0_TO_1), dtype=INT64),
    _in_numpy(
        "hypergeometric",
        *(Parameter(name, rules.COUNT, 1) for name in ("ngood", "nbad", "nsample")),
        dtype=INT64,
        joint=[
            (lambda good, bad, _: xp.maximum(good, bad) >= _MOST_BALLS, (_MOST_BALLS, 1, 1)),
            _SAMPLE_FITS,
        ],
    ),
    _in_numpy("logseries", Parameter("p", rules.FROM_0_BELOW_1), dtype=INT64),
    _in_numpy(
        "negative_binomial",
        Parameter("n", [*rules.NOT_NAN, *rules.POSITIVE]),
        Parameter("p", rules.ABOVE_0_TO_1),
        dtype=INT64,
        joint=[(lambda n, p: (1 - p) / p * (n + 10 * xp.sqrt(n)) > rules.LARGEST_MEAN, (1e30, 0.5))],
    ),
    _in_numpy("poisson", Parameter("lam", rules.MEAN_COUNT, 1.0, is_optional=True), dtype=INT64),
    _in_numpy("zipf", Parameter("a", rules.ABOVE_1, 2.0), dtype=INT64),
)
MODERN = {x.name: x for x in _MODERN}


def _one_by_one(
    sample: Callable[..., Any], dtype: Any, source: Source, shape: Shape | None, *values: Any
) -> Any:
    if shape is None:
        return sample(source, *(x[()] for x in values))
    extents = python_shape(shape)
    flat = [xp.broadcast_to(x, extents).ravel() if x.ndim else x[()] for x in values]
    return legacy.each(sample, source, xp.empty(extents, dtype), flat)


def _by_routine(name: str, dtype: Any = FLOAT64, **changes: Any) -> Distribution:
    return replace(MODERN[name], sample=partial(_one_by_one, getattr(legacy, name), dtype), **changes)


def _by_formula(name: str, formula: Callable[..., Any], base: Callable[..., Any]) -> Distribution:
    """Each element is a formula of one draw, so those are made together."""
    sample = lambda source, shape, *values: formula(base(source, shape), *values)  # noqa: E731
    return replace(MODERN[name], sample=sample, may_hang=False)


def _legacy_exponential(source: Source, shape: Shape | None) -> Any:
    return -c_function("log", 1.0 - source.uniform(shape))


_exp, _pow = partial(c_function, "exp"), partial(c_function, "pow")

_LEGACY = (
    *(MODERN[name] for name in ("gumbel", "laplace", "logistic", "poisson", "triangular")),
    replace(MODERN["uniform"], joint=[_FINITE_RANGE]),
    _scaled("random_sample", Source.uniform),
    _scaled("random", Source.uniform),
    _scaled("standard_normal", Source.gaussian),
    _scaled("standard_exponential", _legacy_exponential),
    _by_formula("normal", lambda x, loc, scale: loc + scale * x, Source.gaussian),
    _by_formula("lognormal", lambda x, mean, sigma: _exp(mean + sigma * x), Source.gaussian),
    _by_formula("exponential", lambda x, scale: scale * x, _legacy_exponential),
    _by_formula("pareto", lambda x, a: _exp(x / a) - 1, _legacy_exponential),
    _by_formula("power", lambda x, a: _pow(1 - _exp(-x), 1.0 / a), _legacy_exponential),
    _by_formula("rayleigh", lambda x, mode: mode * xp.sqrt(-2.0 * c_function("log1p", -x)), Source.uniform),
    *map(_by_routine, ("beta", "chisquare", "f", "gamma", "noncentral_chisquare", "noncentral_f")),
    *map(_by_routine, ("standard_cauchy", "standard_gamma", "standard_t", "vonmises", "wald", "weibull")),
    *(_by_routine(name, INT64) for name in ("binomial", "logseries", "zipf")),
    _by_routine("geometric", INT64, may_hang=False),
    _by_routine(
        "hypergeometric",
        INT64,
        parameters=(
            *MODERN["hypergeometric"].parameters[:2],
            Parameter("nsample", [(lambda x: x < 1, 0)], 1),
        ),
        joint=[_SAMPLE_FITS],
    ),
    _by_routine(
        "negative_binomial",
        INT64,
        parameters=(Parameter("n", rules.POSITIVE), Parameter("p", rules.PROBABILITY)),
        joint=(),
    ),
)
LEGACY = {x.name: x for x in _LEGACY}


@cache
def rounds_each_step() -> bool:
    """Whether NumPy was built without fused multiply-adds in its distributions, as ours have none."""
    first, second = np.random.RandomState(0), np.random.RandomState(0)
    return np.array_equal(first.normal(0.1, 0.7, 64), 0.1 + 0.7 * second.standard_normal(64))
