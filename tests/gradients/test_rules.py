"""Each operation's rule, against finite differences."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import looptc as lt
from looptc.graph.gradients.derivatives import DERIVATIVES
from tests.gradients.harness import check, differences, uniform, weighed

_UFUNCS = {name: x for name in DERIVATIVES if isinstance(x := getattr(np, name, None), np.ufunc)}
_UFUNCS |= {"erf": special.erf, "erfc": special.erfc, "expit": special.expit}


@pytest.mark.parametrize("name", sorted(_UFUNCS))
def test_a_ufunc(name):
    ufunc = _UFUNCS[name]
    signs = (
        1 if name.startswith(("log", "sqrt", "arccosh")) or "power" in name else np.array([1, -1, 1, -1, 1])
    )
    first = uniform(5) * signs + (name == "arccosh")
    second = np.arange(5) if name == "ldexp" else uniform(5, seed=1)
    check(lambda *x: weighed(ufunc(*x)), *(first, second)[: ufunc.nin])


def test_an_integer_operand_leaves_the_type_of_a_derivative_alone():
    powers = np.array([-1, 0, 3])
    slope = lt.grad(lambda x: (np.ldexp(x, powers) ** 2).sum())
    np.testing.assert_array_equal(slope(np.ones((50, 3))), np.tile([0.5, 2, 128], (50, 1)))
    np.testing.assert_array_equal(lt.grad(lambda x: slope(x).sum())(np.ones(3)), [0.5, 2, 128])


_ROWS, _COLUMNS = np.array([3, 0, 3, -1, 1]), np.array([0, 4, 0, 2, 2])


def _stored(x, y):
    x[_ROWS, _COLUMNS] = y * y
    return x * x


def _added_at(x, y):
    np.add.at(x, (_ROWS, _COLUMNS), np.sin(y))
    return x * x


def _written_through_views(x, y):
    x[1:3].T[::2] *= y[:2]
    x[x > 0.7] = y[0]
    x[0] = x[1] * x[0]
    return x


ARRAY_CODE = {
    "broadcast": lambda x, y: x * y + x[:, :1] / y[0],
    "views": lambda x, y: x.T[::-2, 1:].reshape(-1)[2:7] * y,
    "joins": lambda x, y: np.concatenate([x, np.stack([y, y * y])]) ** 2,
    "padding": lambda x, y: np.pad(x, 2, "reflect") * np.pad(x * y, 2),
    "roll": lambda x, y: np.roll(x, 2, 1) * np.tile(y, (4, 1)),
    "windows": lambda x, y: sliding_window_view(x, (2, 3))[::2] * y[:3],
    "diagonal": lambda x, y: np.diagonal(x) * np.trace(np.outer(y, y)),
    "extremes": lambda x, y: x.max(0) * y.min() + np.clip(x, 0.4, y).min(0),
    "statistics": lambda x, y: x.var(0) * y.mean() + np.linalg.norm(x, axis=0) * y.std(),
    "prod": lambda x, y: x.prod(0) * (y - y[1]).prod() + x.prod(),
    "scans": lambda x, y: np.cumsum(x, 0) * np.cumprod(y) + np.maximum.accumulate(x, 1),
    "products": lambda x, y: (x.T @ x) @ y + np.einsum("ij,ik,k->j", x, x, y),
    "gathers": lambda x, y: x[_ROWS] * y + x[_ROWS, _COLUMNS] + x[:, _COLUMNS].sum(0),
    "along": lambda x, y: np.take_along_axis(x, np.argsort(x * y, 1), 1),
    "short sort": lambda x, y: np.sort(x * y) + np.median(y),
    "masks": lambda x, y: (x[x > 0.5] ** 2).sum() * np.cumsum(y[y > 0.4]).sum(),
    "powers": lambda x, y: x**3 + y**-2 + x**1.5 + y**7 + 2**x,
    "interp": lambda x, y: np.interp(x, np.linspace(0, 1, 5), y),
    "convolve": lambda x, y: np.convolve(x.ravel(), y, "same"),
    "steps": lambda x, y: np.floor(x * 5) * y + np.sign(y) + (x > y) * x,
    "stored": _stored,
    "added at": _added_at,
    "written through views": _written_through_views,
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ARRAY_CODE)
def test_array_code(name, dynamic):
    code = ARRAY_CODE[name]
    check(lambda x, y: weighed(code(x, y)), uniform(4, 5), uniform(5), dynamic=dynamic)


SOLVERS = {
    "solve": lambda a: np.linalg.solve(a, a[0] ** 2),
    "solve many": lambda a: np.linalg.solve(np.stack([a, a.T]), a[:, :2] ** 2),
    "solve with a constant": lambda a: np.linalg.solve(np.eye(len(a)) + 0.1, a[0] ** 2),
    "inv": np.linalg.inv,
    "negative power": lambda a: np.linalg.matrix_power(a, -2),
    "det": lambda a: np.linalg.det(a / len(a)),
    "slogdet": lambda a: np.linalg.slogdet(-a)[1],
    "cholesky": np.linalg.cholesky,
    "upper cholesky": lambda a: np.linalg.cholesky(a, upper=True),
}


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize("side", [3, 20])
def test_a_solver(name, side):
    solver = SOLVERS[name]
    check(lambda a: weighed(solver(a)), uniform(side, side) + side * np.eye(side))


@pytest.mark.parametrize("name", SOLVERS)
def test_a_solvers_second_derivative(name):
    solver, a, direction = SOLVERS[name], uniform(20, 20) + 8 * np.eye(20), uniform(20, 20, seed=1)
    slope = lt.grad(lambda t: weighed(solver(a + t * direction)))
    np.testing.assert_allclose(lt.grad(slope)(0.1), differences(slope, [0.1], 0), rtol=1e-5)


def test_a_long_sort():
    check(lambda x: weighed(np.sort(x)) + np.quantile(x, 0.3), uniform(100))


SPECIAL_CASES = {
    "xlogy": lambda x: special.xlogy(x, x + 3) + special.xlog1py(x, x + 2),
    "log_expit": special.log_expit,
    "logsumexp": lambda x: special.logsumexp(x * np.array([1, 2, 0])),
    "sinc": lambda x: np.sinc(x) + np.sinc(x / 10),
    "interp at knots": lambda x: np.interp(x, np.arange(-2.0, 3), np.arange(5.0)) ** 2,
    "even coordinates": lambda x: np.gradient(np.array([1.0, 5, 2]), x + np.array([0, 2, 1])),
}


@pytest.mark.parametrize("name", SPECIAL_CASES)
def test_a_formulas_special_case_has_both_derivatives(name):
    formula, x = SPECIAL_CASES[name], np.array([0.0, -1, 1])
    check(lambda x: weighed(formula(x)), x)
    slope = lt.grad(lambda t: weighed(formula(x + t * np.array([1, 3, 2]))))
    np.testing.assert_allclose(lt.grad(slope)(0.0), differences(slope, [0.0], 0), rtol=1e-5)


def test_ties_share_evenly():
    x = np.array([0.0, 2.0, 2.0])
    assert lt.grad(np.max)(x).tolist() == [0, 0.5, 0.5]
    assert lt.grad(lambda x: np.maximum(x, 0).sum())(x).tolist() == [0.5, 1, 1]
    assert lt.grad(lambda x: abs(x).sum())(x).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x > 0, np.sqrt(x), 0),
        lambda x: np.where(x > 0, x * np.log(x) + 1 / x, 0) * 0 + np.where(x > 0, x**0.5, 0),
        lambda x: np.sqrt(np.maximum(x, 0)),
        lambda x: np.sqrt(x)[1:],
    ],
)
def test_what_is_not_used_leaks_no_nan(function):
    assert lt.grad(lambda x: function(x).sum())(np.array([-1.0, 4.0])).tolist() == [0, 0.25]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_gradient_has_its_arguments_type(dtype):
    gradient = lt.grad(lambda x: (np.sin(x) * np.float64(2)).sum())(np.zeros(3, dtype))
    np.testing.assert_array_equal(gradient, np.full(3, 2, dtype), strict=True)


def test_an_extreme_that_is_nan_has_no_slope_of_zero():
    x = np.array([[1.0, np.nan], [2.0, 3.0]])
    np.testing.assert_array_equal(lt.grad(lambda x: x.max(1).sum())(x), [[np.nan, np.nan], [0, 1]])
    np.testing.assert_array_equal(lt.grad(lambda x: x.max(1)[1])(x), [[0, 0], [0, 1]])


def test_a_singular_determinant_is_named():
    with pytest.raises((lt.TraceError, np.linalg.LinAlgError), match="ingular matrix"):
        lt.grad(np.linalg.det)(np.ones((2, 2)))


@pytest.mark.parametrize("weights", [uniform(3, 2), uniform(3)])
def test_an_unused_row_of_a_product_leaks_no_nan(weights):
    def masked(w, x, is_known):
        return np.where(is_known, np.sin(x @ w).T, 0).sum()

    def branched(w, x, is_known):
        rows, total = x @ w, 0.0
        for i in range(len(x)):
            if is_known[i]:
                total += np.sin(rows[i]).sum()
        return total

    x, is_known = uniform(40, 3), np.arange(40) % 3 > 0
    expected = lt.grad(masked)(weights, x, is_known)
    x[~is_known, 1], x[0, 0] = np.nan, np.inf
    for function in (masked, branched):
        np.testing.assert_allclose(lt.grad(function)(weights, x, is_known), expected)
    assert np.isnan(lt.grad(lambda w, x: np.where(is_known, 0, (x @ w).T).sum())(weights, x)[1]).all()
