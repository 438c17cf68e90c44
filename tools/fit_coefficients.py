"""Derives the constants of the maths functions and writes `looptc/codegen/maths/coefficients.py`.

Run it from the repository's root: `python tools/fit_coefficients.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

OUTPUT = Path("looptc/codegen/maths/coefficients.py")
# Even, so that no point falls on the removable singularity in the middle of a symmetric interval.
POINTS = 300
LAWSON_STEPS = 150
# A window of three words, starting at any float64 exponent, stays inside this many.
TURN_WORDS = 20


@dataclass(frozen=True)
class Fit:
    """Minimises the largest `weight(t) * |P(t) - target(t)|`. `terms` is keyed by a float's width."""

    name: str
    formula: str
    interval: tuple[float, float]
    terms: dict[int, int]
    target: Callable[[mp.mpf], mp.mpf]
    weight: Callable[[mp.mpf], mp.mpf]


def odd(name: str, function: str, limit: float, terms: dict[int, int]) -> Fit:
    f = getattr(mp, function)
    return Fit(
        name,
        f"{function}(r) = r + r^3 P(r^2)",
        (0, limit**2),
        terms,
        lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)),
    )


def cotangent(name: str, function: str, limit: float, terms: dict[int, int]) -> Fit:
    f = getattr(mp, function)
    return Fit(
        name,
        f"r / {function}(r) = 1 + r^2 P(r^2)",
        (0, limit**2),
        terms,
        lambda z: (mp.sqrt(z) / f(mp.sqrt(z)) - 1) / z,
        lambda z: z,
    )


def logarithm(name: str, formula: str, skipped: int, terms: dict[int, int]) -> Fit:
    """The series of log((1 + s) / (1 - s)) in s^2, after its first `skipped` terms."""

    def target(z: mp.mpf) -> mp.mpf:
        head = sum(2 * z**k / (2 * k + 1) for k in range(skipped))
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - head) / z**skipped

    formula = f"log((1 + s) / (1 - s)) = {formula}"
    return Fit(name, formula, (0, 0.1716**2), terms, target, lambda z: z**skipped / 2)


def binary_exponential(name: str, terms: dict[int, int]) -> Fit:
    return Fit(name, "2^r = 1 + r P(r)", (-0.5, 0.5), terms, lambda r: (2**r - 1) / r, lambda r: r / 2**r)


def erfc_excess(q: mp.mpf) -> mp.mpf:
    x = 3 * (1 + q) / (1 - q)
    return ((1 + 2 * x) * mp.erfc(x) * mp.exp(x * x) - 1) / ((1 + q) / 2)


def log_gamma_factor(s: mp.mpf) -> mp.mpf:
    x = 2 * (1 + s) / (1 - s)
    return mp.loggamma(x) / ((x - 1) * (x - 2))


def stirling_series(z: mp.mpf) -> mp.mpf:
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r P(r)",
        (-0.3466, 0.3466),
        {32: 5, 64: 11},
        lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r),
    ),
    binary_exponential("EXP2", {32: 5, 64: 11}),
    binary_exponential("EXP2_FOR_FLOAT32", {64: 6}),
    Fit(
        "EXPM1",
        "exp(r) - 1 = r + r^2 P(r)",
        (-0.3466, 0.3466),
        {32: 5, 64: 11},
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
    ),
    cotangent("TANH", "tanh", 0.1733, {32: 2, 64: 5}),
    Fit(
        "LOG1P",
        "log(1 + f) = f + f^2 P(f)",
        (-0.2929, 0.4143),
        {32: 7},
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
    ),
    logarithm("LOG", "2 s + s^3 P(s^2)", 1, {32: 3, 64: 7}),
    logarithm("LOG_FOR_FLOAT32", "2 s + s^3 P(s^2)", 1, {64: 4}),
    logarithm("LOG_EXTENDED", "2 s + 2/3 s^3 + s^5 P(s^2)", 2, {64: 7}),
    # The margins allow for a rounded 1 / pi choosing the neighbouring multiple of a large argument.
    odd("SIN", "sin", 1.02 * np.pi / 2, {32: 4, 64: 8}),
    cotangent("TAN", "tan", 1.04 * np.pi / 4, {32: 4, 64: 9}),
    odd("ARCSIN", "asin", 0.5, {32: 5, 64: 12}),
    odd("ARCTAN", "atan", 1, {32: 8, 64: 19}),
    Fit(
        "CBRT", "cbrt(m) = P(m), roughly", (0.7071, 1.4143), {32: 4, 64: 5}, mp.cbrt, lambda m: 1 / mp.cbrt(m)
    ),
    Fit(
        "ERF",
        "-log(erfc(x)) = x + x P(x)",
        (0, 5.93),
        {32: 9, 64: 25},
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        # The floor keeps the fit well conditioned where erf has all but reached 1.
        lambda x: x * max(mp.erfc(x) / mp.erf(x), 1e-11),
    ),
    Fit(
        "ERFC",
        "(1 + 2 x) exp(x^2) erfc(x) = 1 + s P(2 s - 1), where s = x / (x + 3)",
        (-1, 0.802),
        {32: 10, 64: 23},
        erfc_excess,
        lambda q: (1 + q) / 2,
    ),
    Fit(
        "LOG_GAMMA",
        "log(gamma(x)) = (x - 1) (x - 2) P(s), where s = (x - 2) / (x + 2)",
        (-0.6, 0.6),
        {64: 32},
        log_gamma_factor,
        lambda s: 1 / log_gamma_factor(s),
    ),
    Fit(
        "STIRLING",
        "log(gamma(x)) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
        (0, 1 / 64),
        {64: 6},
        stirling_series,
        lambda z: z,
    ),
    Fit(
        "RECIPROCAL_GAMMA",
        "1 / gamma(1 + r) = 1 + r P(r)",
        (-0.5, 0.5),
        {64: 16},
        lambda r: (mp.rgamma(1 + r) - 1) / r,
        lambda r: r * mp.gamma(1 + r),
    ),
]


def minimax(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Lawson's algorithm: least squares, with ever more emphasis on the points that fit worst."""
    emphasis = np.ones(len(values))
    for _ in range(LAWSON_STEPS):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], values * root, rcond=None)[0]
        emphasis *= np.abs(basis @ solution - values)
        emphasis = emphasis / emphasis.max() + 1e-12
    return solution


def solve(fit: Fit, bits: int) -> tuple[list[float], float]:
    """The coefficients and their weighted error. Each is rounded in turn, and later ones make up for it."""
    low, high = map(mp.mpf, fit.interval)
    nodes = np.polynomial.chebyshev.chebpts1(POINTS)
    points = np.array([(low + high) / 2 + (high - low) / 2 * mp.mpf(node) for node in nodes])
    weights = np.array([abs(fit.weight(t)) for t in points])
    targets = np.array([fit.target(t) for t in points])
    count = fit.terms[bits]
    coefficients = np.array([mp.mpf(0)] * count)

    def errors() -> np.ndarray:
        return (weights * (targets - np.polyval(coefficients[::-1], points))).astype(float)

    # Corrections are found in float64, in the well-conditioned Chebyshev basis, and added up in mpmath.
    node = np.array([-(low + high), mp.mpf(2)]) / (high - low)
    chebyshev = [np.array([mp.mpf(1)]), node]
    while len(chebyshev) < count:
        chebyshev.append(2 * np.convolve(node, chebyshev[-1]) - np.append(chebyshev[-2], [0, 0]))
    for fixed in range(count):
        scale = (weights * points**fixed).astype(float)
        basis = np.polynomial.chebyshev.chebvander(nodes, count - fixed - 1) * scale[:, None]
        for _ in range(3 if fixed == 0 else 1):
            for amount, polynomial in zip(minimax(basis, errors()), chebyshev, strict=False):
                coefficients[fixed : fixed + len(polynomial)] += polynomial * mp.mpf(amount)
        coefficients[fixed] = mp.mpf(float(np.dtype(f"f{bits // 8}").type(float(coefficients[fixed]))))
    return [float(c) for c in coefficients], np.abs(errors()).max()


def rows(items: list[str], per_row: int, indent: int) -> list[str]:
    return [" " * indent + ", ".join(items[k : k + per_row]) + "," for k in range(0, len(items), per_row)]


def main() -> None:
    lines = [
        '"""Written by `tools/fit_coefficients.py`. Polynomials: by float width, lowest power first."""',
        "",
        "from fractions import Fraction",
        "",
        "# fmt: off",
    ]
    with mp.workprec(64 * TURN_WORDS + 64):
        for name, value in {"PI": +mp.pi, "LN2": mp.log(2), "LOG10_2": mp.log10(2)}.items():
            lines.append(f"{name} = Fraction({int(value * 2**192):#x}, 2**192)")
        turns = int(2 ** (64 * (TURN_WORDS - 1)) / (2 * mp.pi))
    words = [f"{(turns >> 64 * k) % 2**64:#018x}" for k in reversed(range(TURN_WORDS))]
    lines += ["", "# 1 / (2 pi) in base 2^64, starting with its whole part.", "TURNS_PER_RADIAN = ("]
    lines += [*rows(words, 5, 4), ")"]
    mp.mp.prec = 200
    for fit in FITS:
        low, high = fit.interval
        lines += ["", f"# {fit.formula}, with P on [{low:.4g}, {high:.4g}]", f"{fit.name} = {{"]
        for bits in fit.terms:
            coefficients, error = solve(fit, bits)
            lines.append(f"    {bits}: [  # relative error {error:.1e}")
            lines += [*rows([repr(c) for c in coefficients], 4, 8), "    ],"]
        lines.append("}")
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
