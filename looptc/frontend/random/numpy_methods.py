"""The methods of `Generator` and of `RandomState` that compile. Each takes a `Source` first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from looptc.frontend.numpy.namespace import xp
from looptc.frontend.random import distributions, integers, seeding, selection, vectors
from looptc.frontend.random.sources import Source, c_function, refuse
from looptc.frontend.tracer.array import Layout, Tracer
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.operands import as_shape
from looptc.frontend.tracer.scalars import python_number
from looptc.graph.dtypes import FLOAT64
from looptc.graph.nodes import DType
from looptc.symbolic.dims import Shape

Methods: TypeAlias = dict[str, Callable[..., Any]]


def _filled(sample: Callable[[Shape | None, DType], Any], size: Any, kind: Any, out: Any) -> Any:
    dtype, shape = np.dtype(kind), None if size is None else as_shape(size)
    if dtype not in (FLOAT64, np.float32):
        refuse(f"a draw of floats of type {dtype}")
    if out is None:
        drawn = sample(shape, dtype)
        return python_number(drawn.astype(FLOAT64).node) if shape is None else xp.asarray(drawn)
    fits = isinstance(out, Tracer) and out.dtype == dtype and out.layout == Layout.CONTIGUOUS
    if not fits or (shape is not None and not shapes_agree(shape, out.dims)):
        refuse("a draw into an `out` that may not be contiguous, or has another shape or type,")
    out[...] = sample(out.dims, dtype)
    return out


def _random(source: Source, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _filled(partial(source.draw, "uniform"), size, dtype, out)


def _standard(name: str, source: Source, shape: Shape | None, dtype: DType) -> Any:
    if dtype == FLOAT64:
        return getattr(distributions, name)(source, shape)
    return source.library(f"{name}_f", dtype, shape=shape)


def _standard_normal(source: Source, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _filled(partial(_standard, "standard_normal", source), size, dtype, out)


def _standard_exponential(
    source: Source, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
) -> Any:
    def inverted(shape: Shape | None, own: DType) -> Any:
        return (-c_function("log1p", -source.draw("uniform", shape, own))).astype(own)

    sample = partial(_standard, "standard_exponential", source) if method == "zig" else inverted
    return _filled(sample, size, dtype, out)


def _standard_gamma(
    scratch: Any, source: Source, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None
) -> Any:
    def single(source: Source, extents: Shape | None, value: Any) -> Any:
        drawn = source.library("standard_gamma_f", np.float32, value.astype(np.float32), shape=extents)
        return drawn.astype(FLOAT64) if extents is None else drawn

    gamma = distributions.MODERN["standard_gamma"]
    if np.dtype(dtype) not in (FLOAT64, np.float32) or out is not None:
        refuse("`standard_gamma` with an `out`, or of this type,")
    return (gamma if np.dtype(dtype) == FLOAT64 else replace(gamma, sample=single))(
        scratch, source, shape, size
    )


def _permuted(source: Source, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    if out is not None or not isinstance(x, Tracer) or (axis is None and x.layout < Layout.ORDERED):
        refuse("this form of `permuted`")
    result = xp.array(x)
    selection.shuffle_each(source, result.reshape(-1) if axis is None else xp.moveaxis(result, axis, -1))
    return result


def _with_errors_of(scratch: Any, table: Methods) -> Methods:
    table = {**table, "dirichlet": vectors.dirichlet, "multinomial": vectors.multinomial}
    return {name: partial(method, scratch) for name, method in table.items()}


@cache
def generator_methods() -> Methods:
    return _with_errors_of(
        np.random.default_rng(0), {**distributions.MODERN, "standard_gamma": _standard_gamma}
    ) | {
        "random": _random,
        "standard_normal": _standard_normal,
        "standard_exponential": _standard_exponential,
        "integers": integers.integers,
        "choice": selection.choice,
        "shuffle": selection.shuffle,
        "permutation": selection.permutation,
        "permuted": _permuted,
    }


def _seed(source: Source, seed: Any = None) -> None:
    if source.engine != "MT19937":
        refuse(f"seeding a `RandomState` over a {source.engine}")
    seeding.reseed(seeding.legacy_state, source, seed)


@cache
def legacy_methods() -> Methods:
    table = _with_errors_of(np.random.RandomState(0), {**distributions.LEGACY})
    return table | {
        "rand": lambda source, *size: table["random_sample"](source, size or None),
        "randn": lambda source, *size: table["standard_normal"](source, size or None),
        "randint": integers.randint,
        "choice": selection.legacy_choice,
        "shuffle": lambda source, x: selection.shuffle(source, x),
        "permutation": lambda source, x: selection.permutation(source, x),
        "seed": _seed,
    }
