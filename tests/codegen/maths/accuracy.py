"""Arguments that probe each maths function, and errors in units in the last place (ULP)."""

import mpmath
import numpy as np
import scipy.special

from looptc.graph.operations import PRIMITIVES
from tests.codegen.maths.harness import all_edges, any_bits

UNARY = """
    exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
    arctanh cbrt erf erfc expit
"""
FUNCTIONS = [*UNARY.split(), "power", "arctan2", "hypot", "logaddexp", "logaddexp2"]
FLOATS = [np.dtype(np.float32), np.dtype(np.float64)]
HAS_WIDE_FLOAT = np.finfo(np.longdouble).nmant >= 63


def arguments(name, dtype, rng, size):
    """The edge values, then `size` arguments from each of several distributions."""
    arity = PRIMITIVES[name].ufunc.nin
    with np.errstate(all="ignore"):
        groups = [
            all_edges(dtype, arity),
            *zip(*(_spread(dtype, rng, size) for _ in range(arity)), strict=True),
        ]
        if name in ("sin", "cos", "tan"):
            multiples = np.floor(2 ** rng.uniform(0, 45, size)).astype(np.longdouble)
            groups.append([multiples * np.arccos(np.longdouble(0))])
        if name == "erfc":
            groups.append([rng.uniform(0, 1.1 * np.sqrt(np.log(np.finfo(dtype).max)), size)])
        if name == "power":
            # Results over the whole range, where the logarithm's error is magnified most.
            for base in (rng.uniform(0.5, 2, size), np.abs(any_bits(rng, dtype, size))):
                groups.append([base, rng.uniform(-1.2, 1.05, size) * np.finfo(dtype).maxexp / np.log2(base)])
            groups.append([rng.uniform(-9, 9, size), rng.integers(-40, 40, size)])
        return [np.concatenate([part.astype(dtype) for part in parts]) for parts in zip(*groups, strict=True)]


def _spread(dtype, rng, size):
    info = np.finfo(dtype)
    signs = rng.choice([-1, 1], size)
    return [
        any_bits(rng, dtype, size),
        rng.uniform(-1, 1, size),
        rng.uniform(-8, 8, size),
        signs * 2 ** rng.uniform(-30, 45, size),
        signs * (1 + rng.uniform(-1, 1, size) * 2 ** rng.uniform(-info.nmant, 0, size)),
        signs * rng.uniform(0, 1.2 * info.maxexp, size),
        signs * (np.log(info.max) + rng.uniform(-2, 2, size)),
        rng.uniform(-4, 4, size) * info.tiny,
    ]


def reference(name, *operands):
    """NumPy's or SciPy's result in a wider type. Where they have none, it is mpmath's."""
    wider = np.float64 if operands[0].dtype == np.float32 else np.longdouble
    with np.errstate(all="ignore"):
        function = getattr(np, name, None) or getattr(scipy.special, name)
        if name not in ("erf", "erfc") or wider == np.float64:
            return function(*(x.astype(wider) for x in operands))
        exact = function(*operands).astype(wider)
        ordinary = (np.abs(operands[0]) < 30) & (operands[0] != 0)
        exact[ordinary] = from_mpmath(getattr(mpmath, name), operands[0][ordinary])
        return exact


def from_mpmath(function, *operands):
    """Its real results as long doubles."""
    with mpmath.workprec(80):
        parts = [
            mpmath.frexp(function(*point)) for point in zip(*(x.tolist() for x in operands), strict=True)
        ]
        significands = [np.longdouble(float(m)) + float(m - float(m)) for m, _ in parts]
    return np.ldexp(np.array(significands, np.longdouble), np.array([n for _, n in parts], int))


def ulp_errors(name, actual, exact, operands):
    """Infinite where a NaN, an infinity or a sign is wrong."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        scale = np.abs(exact)
        if name.startswith("logaddexp"):
            # The sum max(x, y) + log1p(...) can cancel, here as in NumPy, so its terms set the scale.
            # The second term also inherits the rounding of x - y.
            larger = np.maximum(*operands).astype(exact.dtype)
            gap = np.abs(operands[0] - operands[1]).astype(exact.dtype)
            scale = np.fmax(np.fmax(scale, np.abs(larger)), (exact - larger) * np.clip(gap, 1, info.maxexp))
        ulp = np.ldexp(exact.dtype.type(1), np.frexp(np.maximum(scale, info.tiny))[1] - 1 - info.nmant)
        errors = np.where(np.isfinite(rounded), np.abs(actual - exact) / ulp, np.inf)
        errors[np.isinf(rounded) & (actual == rounded)] = 0
        if not name.startswith("logaddexp"):
            errors[(np.signbit(actual) != np.signbit(exact)) | (exact == 0) & (actual != 0)] = np.inf
        errors[np.isnan(errors)] = np.inf
        errors[np.isnan(actual) & np.isnan(exact)] = 0
    return errors
