"""Times what it costs to keep Python's meaning: the guards on state, and functions that run in Python.

Both sides of a row take turns in one process, and the best of the rounds is shown.
"""

import argparse
import math
import random
import timeit
import types
import warnings
from fractions import Fraction
from functools import partial

import numpy as np

import looptc as lt
from benchmarks.report import table

SMALL, LARGE = np.ones(8), np.linspace(0, 1, 200_000)
READS = 20


def _reader(kind, count):
    """A call that reads `count` values of one kind."""
    names = {f"v{k}": float(k) for k in range(count)}
    read = {"global": "{}", "attribute": "owner.{}", "item": "table[{!r}]"}[kind]
    space = {**names, "table": names}
    exec(f"def f(x, owner): return x + sum([{', '.join(map(read.format, names))}])", space)
    return partial(lt.kernel(space["f"]), SMALL, types.SimpleNamespace(**names))


def one_draw():
    return random.random()


def word_counts(count=5_000):
    counts = {}
    for number in range(count):
        word = str(number * 7919 % 97)
        counts[word] = counts.get(word, 0) + 1
    return max(counts.values())


def exact_sum(count=300):
    total = Fraction(0)
    for number in range(1, count):
        total += Fraction(1, number)
    return float(total)


def polynomial_roots(x):
    return [np.abs(np.roots(x[i : i + 4] + 1)).max() for i in range(len(x) - 4)]


def momentum(state, gradient):
    state.steps += 1
    state.mean = 0.9 * state.mean + 0.1 * gradient
    state.square = 0.99 * state.square + 0.01 * gradient * gradient
    return state.mean / (np.sqrt(state.square) + 1e-8)


def logged_diffusion(u):
    peaks = []
    for _ in range(10):
        u = u + 0.2 * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
        peaks.append(round(float(u[100]), 6))
    return peaks


def _state():
    return types.SimpleNamespace(steps=0, mean=0.0, square=0.0)


CASES = {
    "one draw": (one_draw, tuple),
    "counting words": (word_counts, tuple),
    "a sum of fractions": (exact_sum, tuple),
    "roots of many cubics": (polynomial_roots, lambda: [LARGE[:100]]),
    "an optimiser's step, 8 weights": (momentum, lambda: (_state(), SMALL)),
    "an optimiser's step, 200,000": (momentum, lambda: (_state(), LARGE)),
    "diffusion with a log": (logged_diffusion, lambda: [LARGE]),
}


def _best(calls, rounds):
    """Seconds for each call."""
    for call in calls * 30:
        call()
    number = max(1, int(0.02 / max(timeit.timeit(calls[0], number=3) / 3, 1e-7)))
    best = [math.inf] * len(calls)
    for position, call in [*enumerate(calls)] * rounds:
        best[position] = min(best[position], timeit.timeit(call, number=number) / number)
    return best


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.meaning", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="turns for each side (default: %(default)s)")
    rounds = max(parser.parse_args().rounds, 1)
    warnings.simplefilter("ignore", lt.PerformanceWarning)
    rows = []
    for kind in ("global", "attribute", "item"):
        none, many = _best([_reader(kind, 0), _reader(kind, READS)], rounds)
        rows.append([kind, f"{(many - none) / READS * 1e9:.0f}"])
    print(table(["guard", "ns for each value"], rows), end="\n\n")
    rows = []
    for name, (function, arguments) in CASES.items():
        calls, results = [partial(version, *arguments()) for version in (function, lt.jit(function))], []
        for call in calls:
            random.seed(0)
            results.append(call())
        np.testing.assert_array_equal(*results)
        plain, decorated = _best(calls, rounds)
        rows.append([name, f"{plain * 1e6:,.1f}", f"{decorated * 1e6:,.1f}", f"{plain / decorated:.2f}x"])
    print(table(["µs for a call", "Python", "looptc", "Python / looptc"], rows))


if __name__ == "__main__":
    main()
