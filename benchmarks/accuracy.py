"""Prints the tables of `docs/maths.md`: each maths function's worst error, or its speed.

Run it from the repository's root: `python -m benchmarks.accuracy {real,complex,speed} [function ...]`.
"""

import argparse
import timeit

import mpmath
import numpy as np

import looptc as lt
from looptc.graph.operations import PRIMITIVES
from tests.codegen.maths.accuracy import FLOATS, FUNCTIONS, arguments, from_mpmath, reference, ulp_errors
from tests.codegen.maths.harness import compile_loop, run
from tests.ir import complex_accuracy

# Small enough that the operands and the result stay in the first-level cache.
TIMED_BYTES = 8192
CHUNK = 1 << 16
# Arguments from each distribution that mpmath takes, at some microseconds each.
MPMATH_SIZE = 2000

# The functions that mpmath lacks, or has under another meaning. It calls `arcsin` `asin`, and so on.
IN_MPMATH = {
    "exp2": lambda x: mpmath.power(2, x),
    "log2": lambda x: mpmath.log(x, 2),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "expit": mpmath.sigmoid,
    "logaddexp": lambda x, y: max(x, y) + mpmath.log1p(mpmath.exp(-abs(mpmath.mpf(x) - y))),
    "logaddexp2": lambda x, y: max(x, y) + mpmath.log1p(2 ** -abs(mpmath.mpf(x) - y)) / mpmath.ln2,
}


def errors(name, operands, exact):
    """The worst with FMA and without it."""
    results = (run(name, *operands, has_fma=has_fma) for has_fma in (True, False))
    return [ulp_errors(name, result, exact, operands).max() for result in results]


def half_error(name):
    """Over every float16. A second operand takes 32 shuffles of them."""
    ufunc, rng = PRIMITIVES[name].ufunc, np.random.default_rng(0)
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    shuffles = np.concatenate([rng.permutation(every) for _ in range(32)])
    operands = [every] if ufunc.nin == 1 else [np.tile(every, 32), shuffles]
    with np.errstate(all="ignore"):
        # C libraries disagree about signalling NaNs.
        operands = [np.where(np.isnan(x), np.float16("nan"), x) for x in operands]
        exact = ufunc(*(x.astype(np.float64) for x in operands))
    # SciPy has no float16 loops, and gives a wider result.
    actual = lt.jit(lambda *xs: ufunc(*xs).astype(np.float16))(*operands)
    return ulp_errors(name, actual, exact, operands).max()


def samples(name, dtype, options):
    """Operands, and the exact results."""
    rng = np.random.default_rng(0)
    is_slow = dtype == np.float64 and name in ("erf", "erfc")
    for _ in range(1 if is_slow else options.rounds):
        operands = arguments(name, dtype, rng, 10_000)
        yield operands, reference(name, *operands)
    if dtype == np.float64:
        operands = arguments(name, dtype, rng, MPMATH_SIZE)
        exact = reference(name, *operands)
        # mpmath has no signed zeros, and no overflow to cut a huge exponential short.
        ordinary = np.all([np.isfinite(x) & (x != 0) for x in (*operands, exact)], axis=0)
        function = IN_MPMATH.get(name) or getattr(mpmath, name.replace("arc", "a"))
        if not is_slow:
            exact[ordinary] = from_mpmath(function, *(x[ordinary] for x in operands))
        yield operands, exact
    elif PRIMITIVES[name].ufunc.nin == 1:
        for start in range(0, 1 << 32, CHUNK * options.stride):
            stop = min(start + CHUNK * options.stride, 1 << 32)
            x = np.arange(start, stop, options.stride).astype(np.uint32).view(np.float32)
            yield [x], reference(name, x)


def real_errors(name, options):
    worst = (np.max([errors(name, *sample) for sample in samples(name, t, options)], axis=0) for t in FLOATS)
    return [half_error(name), *np.concatenate([*worst])]


def complex_errors(name, options):
    compiled, worst = lt.jit(getattr(np, name)), []
    for dtype in complex_accuracy.COMPLEXES:
        operands = complex_accuracy.arguments(name, dtype, np.random.default_rng(0), 2000 * options.rounds)
        exact = complex_accuracy.reference(name, *operands)
        worst.append(complex_accuracy.ulp_errors(name, compiled(*operands), exact, operands).max())
    return worst


def nanoseconds(name, dtype):
    """Per element on one core: the compiled loop, and NumPy's."""
    ufunc, size = PRIMITIVES[name].ufunc, TIMED_BYTES // dtype.itemsize
    rng = np.random.default_rng(0)
    operands = [(rng.uniform(0.01, 0.99, size) + (name == "arccosh")).astype(dtype) for _ in range(ufunc.nin)]
    out = np.empty(size, dtype)
    loop = compile_loop(name, dtype, dtype, ufunc.nin, 128 // dtype.itemsize, True)
    pointers = [array.ctypes.data for array in (out, *operands)]

    def seconds(function, *args):
        return min(timeit.repeat(lambda: function(*args), number=10, repeat=100)) / 10

    ours = seconds(loop, size, *pointers) - seconds(loop, 0, *pointers)
    numpys = seconds(ufunc, *operands, out) - seconds(ufunc, *(x[:1] for x in operands), out[:1])
    return ours / size * 1e9, numpys / size * 1e9


def speeds(name, options):
    return [time for dtype in FLOATS for time in nanoseconds(name, dtype)]


TABLES = {
    "real": (real_errors, FUNCTIONS, ["float16", "float32", "no FMA", "float64", "no FMA"]),
    "complex": (complex_errors, complex_accuracy.FUNCTIONS, ["complex64", "complex128"]),
    "speed": (speeds, FUNCTIONS, ["float32", "NumPy", "float64", "NumPy"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("functions", nargs="*")
    parser.add_argument("--rounds", type=int, default=15, help="each tries at least 80,000 real arguments")
    parser.add_argument("--stride", type=int, default=251, help="between float32 bit patterns; 1 tries all")
    options = parser.parse_args()
    measure, functions, columns = TABLES[options.table]
    print(f"| function | {' | '.join(columns)} |")
    print("|---" * (1 + len(columns)) + "|")
    for name in options.functions or functions:
        print(
            f"| `{name}` | " + " | ".join(f"{cell:.2f}" for cell in measure(name, options)) + " |", flush=True
        )


if __name__ == "__main__":
    main()
