"""The rejection samplers of `RandomState`, whose streams are frozen, and whose C routines are not exported.

Parameters are NumPy scalars, so arithmetic is C's. It keeps NumPy's order, since each bit must agree.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from looptc.frontend.random.sources import Source, c_function
from looptc.frontend.tracer.routines import routine

log, log1p, exp, power, cos, acos = (
    partial(c_function, name) for name in ("log", "log1p", "exp", "pow", "cos", "acos")
)


@routine
def each(sample: Any, source: Source, out: Any, parameters: Any) -> Any:
    flat = out.reshape(-1)
    for k in range(len(flat)):
        flat[k] = sample(source, *_elements(parameters, k))
    return out


def _elements(parameters: Any, k: Any) -> list[Any]:
    return [x[k] if x.ndim else x for x in parameters]


def _exponential(source: Source) -> Any:
    return -log(1.0 - source.uniform())


@routine
def standard_gamma(source: Source, shape: Any) -> Any:
    """Marsaglia and Tsang's method, and below 1 a rejection from a power."""
    x = np.float64(0.0)
    if shape == 1.0:
        x = _exponential(source)
    elif 0.0 < shape < 1.0:
        while True:
            u, limit = source.uniform(), _exponential(source)
            if u > 1.0 - shape:
                y = -log((1 - u) / shape)
                u, limit = 1.0 - shape + shape * y, limit + y
            x = power(u, 1.0 / shape)
            if x <= limit:
                break
    elif shape != 0.0:
        b = shape - 1.0 / 3.0
        c = 1.0 / np.sqrt(9 * b)
        while True:
            z = source.gaussian()
            v = 1.0 + c * z
            if v <= 0.0:
                continue
            v, u = v * v * v, source.uniform()
            x = b * v
            if u < 1.0 - 0.0331 * (z * z) * (z * z) or log(u) < 0.5 * z * z + b * (1.0 - v + log(v)):
                break
    return x


def gamma(source: Source, shape: Any, scale: Any) -> Any:
    return scale * standard_gamma(source, shape)


def chisquare(source: Source, df: Any) -> Any:
    return 2.0 * standard_gamma(source, df / 2.0)


def f(source: Source, dfnum: Any, dfden: Any) -> Any:
    return chisquare(source, dfnum) * dfden / (chisquare(source, dfden) * dfnum)


@routine
def noncentral_chisquare(source: Source, df: Any, nonc: Any) -> Any:
    degrees = df
    if nonc != 0:
        degrees = df - 1 if df > 1 else df + 2 * source.library("poisson", np.int64, nonc / 2.0)
    x = chisquare(source, degrees)
    if nonc != 0 and df > 1:
        n = source.gaussian() + np.sqrt(nonc)
        x = x + n * n
    return nonc if np.isnan(nonc) else x


def noncentral_f(source: Source, dfnum: Any, dfden: Any, nonc: Any) -> Any:
    return noncentral_chisquare(source, dfnum, nonc) * dfden / (chisquare(source, dfden) * dfnum)


def standard_cauchy(source: Source) -> Any:
    return source.gaussian() / source.gaussian()


@routine
def standard_t(source: Source, df: Any) -> Any:
    return np.sqrt(df / 2) * source.gaussian() / np.sqrt(standard_gamma(source, df / 2))


@routine
def beta(source: Source, a: Any, b: Any) -> Any:
    """Jöhnk's method for small parameters."""
    if not (a <= 1.0 and b <= 1.0):
        x = standard_gamma(source, a)
        return x / (x + standard_gamma(source, b))
    while True:
        u, v = source.uniform(), source.uniform()
        x, y = power(u, 1.0 / a), power(v, 1.0 / b)
        if x + y <= 1.0:
            break
    if x + y > 0:
        return x / (x + y)
    x, y = log(u) / a, log(v) / b
    larger = x if x > y else y
    return exp(x - larger - log(exp(x - larger) + exp(y - larger)))


@routine
def wald(source: Source, mean: Any, scale: Any) -> Any:
    z = source.gaussian()
    y = mean * z * z
    x = mean + mean / (2 * scale) * (y - np.sqrt(4 * scale * y + y * y))
    return x if source.uniform() <= mean / (mean + x) else mean * mean / x


@routine
def weibull(source: Source, a: Any) -> Any:
    return np.float64(0.0) if a == 0.0 else power(_exponential(source), 1.0 / a)


@routine
def vonmises(source: Source, mu: Any, kappa: Any) -> Any:
    """Best and Fisher's method."""
    if np.isnan(kappa):
        return kappa
    if kappa < 1e-8:
        return np.pi * (2 * source.uniform() - 1)
    r = 1 + np.sqrt(1 + 4 * kappa * kappa)
    rho = (r - np.sqrt(2 * r)) / (2 * kappa)
    s = 1.0 / kappa + kappa if kappa < 1e-5 else (1 + rho * rho) / (2 * rho)
    while True:
        z, v = cos(np.pi * source.uniform()), source.uniform()
        w = (1 + s * z) / (s + z)
        y = kappa * (s - w)
        if y * (2 - y) - v >= 0 or log(y / v) + 1 - y >= 0:
            break
    angle = acos(w)
    angle = (-angle if source.uniform() < 0.5 else angle) + mu
    turned = np.fmod(abs(angle) + np.pi, 2 * np.pi) - np.pi
    return -turned if angle < 0 else turned


def negative_binomial(source: Source, n: Any, p: Any) -> Any:
    return source.library("poisson", np.int64, gamma(source, n, (1 - p) / p))


@routine
def geometric(source: Source, p: Any) -> Any:
    if p >= 1 / 3:
        return source.library("geometric_search", np.int64, p)
    return np.ceil(log1p(-source.uniform()) / log(1 - p)).astype(np.int64)


@routine
def logseries(source: Source, p: Any) -> Any:
    r = log(1.0 - p)
    while True:
        v, count = source.uniform(), np.int64(1)
        if v >= p:
            break
        q = 1.0 - exp(r * source.uniform())
        count = np.floor(1 + log(v) / log(q)).astype(np.int64) if v <= q * q else np.int64(2) - (v >= q)
        if count >= 1 and (v != 0.0 or v > q * q):
            break
    return count


@routine
def zipf(source: Source, a: Any) -> Any:
    exponent = a - 1.0
    b = power(2.0, exponent)
    while True:
        u, v = 1.0 - source.uniform(), source.uniform()
        x = np.floor(power(u, -1.0 / exponent))
        t = power(1.0 + 1.0 / x, exponent)
        if 1.0 <= x <= 2.0**63 and v * x * (t - 1.0) / (b - 1.0) <= t / b:
            break
    return x.astype(np.int64)


@routine
def binomial(source: Source, n: Any, p: Any) -> Any:
    rarer = p if p <= 0.5 else 1.0 - p
    count = _inverted(source, n, rarer) if rarer * n <= 30.0 else _btpe(source, n, rarer)
    return count if p <= 0.5 else n - count


@routine
def _inverted(source: Source, n: Any, p: Any) -> Any:
    q = 1.0 - p
    first, bound = exp(n * log(q)), np.minimum(n, n * p + 10.0 * np.sqrt(n * p * q + 1)).astype(np.int64)
    count, mass, u = np.int64(0), first, source.uniform()
    while u > mass:
        count += 1
        if count > bound:
            count, mass, u = np.int64(0), first, source.uniform()
        else:
            u, mass = u - mass, (n - count + 1) * p * mass / (count * q)
    return count


@routine
def _btpe(source: Source, n: Any, r: Any) -> Any:
    """Kachitvichyanukul and Schmeiser's method: a triangle, two parallelograms and two exponential tails."""
    q, peak = 1.0 - r, n * r + r
    mode, p1 = np.floor(peak), np.floor(2.195 * np.sqrt(n * r * q) - 4.6 * q) + 0.5
    left, right, c = mode + 0.5 - p1, mode + 0.5 + p1, 0.134 + 20.5 / (15.3 + mode)
    a, b = (peak - left) / (peak - left * r), (right - peak) / (right * q)
    left_rate, right_rate, p2 = a * (1.0 + a / 2.0), b * (1.0 + b / 2.0), p1 * (1.0 + 2.0 * c)
    p3 = p2 + c / left_rate
    while True:
        u, v = source.uniform() * (p3 + c / right_rate), source.uniform()
        y = np.floor(mode + 0.5 - p1 * v + u)
        if u <= p1:
            break
        if u <= p2:
            x = left + (u - p1) / c
            y, v = np.floor(x), v * c + 1.0 - abs(mode - x + 0.5) / p1
            is_outside = v > 1.0
        else:
            tail = log(v)
            y = np.floor(left + tail / left_rate if u <= p3 else right - tail / right_rate)
            is_outside = (y < 0 if u <= p3 else y > n) | (v == 0.0)
            v = v * (u - p2) * left_rate if u <= p3 else v * (u - p3) * right_rate
        if not is_outside and _is_under_binomial(v, y, n, r, mode):
            break
    return y.astype(np.int64)


@routine
def _is_under_binomial(v: Any, y: Any, n: Any, r: Any, mode: Any) -> Any:
    q, k = 1.0 - r, abs(y - mode)
    variance = n * r * q
    if not 20 < k < variance / 2.0 - 1:
        odds, ratio = r / q, np.float64(1.0)
        i = np.minimum(mode, y)
        while i < np.maximum(mode, y):
            i += 1
            factor = odds * (n + 1) / i - odds
            ratio = ratio * factor if mode < y else ratio / factor
        return ~(v > ratio)
    margin = k / variance * ((k * (k / 3.0 + 0.625) + 1 / 6) / variance + 0.5)
    estimate, height = -k * k / (2 * variance), log(v)
    if height < estimate - margin or height > estimate + margin:
        return height < estimate - margin
    x, f, z, w = y + 1, mode + 1, n + 1.0 - mode, n - y + 1
    exact = (mode + 0.5) * log(f / x) + (n - mode + 0.5) * log(z / w) + (y - mode) * log(w * r / (x * q))
    return ~(height > exact + _stirling(f) + _stirling(z) + _stirling(x) + _stirling(w))


def _stirling(x: Any) -> Any:
    square = x * x
    return (13680.0 - (462.0 - (132.0 - (99.0 - 140.0 / square) / square) / square) / square) / x / 166320.0


@routine
def hypergeometric(source: Source, good: Any, bad: Any, sample: Any) -> Any:
    """Up to ten balls are taken one by one."""
    if sample > 10:
        return _ratio_of_uniforms(source, good, bad, sample)
    left, steps = np.minimum(good, bad), sample
    while left > 0 and steps > 0:
        left -= np.floor(source.uniform() + left / (good + bad - sample + steps)).astype(np.int64)
        steps -= 1
    taken = np.minimum(good, bad) - left
    return sample - taken if good > bad else taken


@routine
def _ratio_of_uniforms(source: Source, good: Any, bad: Any, sample: Any) -> Any:
    """Stadlober's method, for the rarer colour in the smaller part."""
    total, rare, common = good + bad, np.minimum(good, bad), np.maximum(good, bad)
    part, share = np.minimum(sample, total - sample), rare / total
    spread = np.sqrt(np.float64(total - part) * sample * share * (1.0 - share) / (total - 1) + 0.5)
    centre, width = part * share + 0.5, 1.7155277699214135 * spread + 0.8989161620588988
    mode = np.floor(np.float64(part + 1) * (rare + 1) / (total + 2)).astype(np.int64)
    peak = _log_factorials(mode, rare, part, common)
    bound = np.minimum(np.minimum(part, rare) + 1.0, np.floor(centre + 16 * spread))
    while True:
        u, v = source.uniform(), source.uniform()
        w = centre + width * (v - 0.5) / u
        if w < 0.0 or w >= bound:
            continue
        count = np.floor(w).astype(np.int64)
        height = peak - _log_factorials(count, rare, part, common)
        if u * (4.0 - u) - 3.0 <= height or (u * (u - height) < 1 and 2.0 * log(u) <= height):
            break
    count = part - count if good > bad else count
    return good - count if part < sample else count


def _log_factorials(count: Any, rare: Any, part: Any, common: Any) -> Any:
    cells = count, rare - count, part - count, common - part + count
    a, b, c, d = (c_function("random_loggam", x + 1, library=np.random._generator.__file__) for x in cells)
    return a + b + c + d
