"""`lt.grad`, `lt.value_and_grad` and `lt.vjp` as users call them, and what they refuse."""

import numpy as np
import pytest
from scipy import special

import looptc as lt

X = np.array([1.0, 2.0, 3.0])


def loss(weights, x):
    hidden = x * weights["scale"] + weights["biases"][1]
    return (hidden**2).sum(), {"hidden": hidden}


def test_nested_arguments_and_auxiliary_results():
    weights = {"scale": X, "biases": [X, 0.5], "absent": None}
    (value, aux), gradient = lt.value_and_grad(loss, has_aux=True)(weights, x=np.ones(3))
    assert (value, aux["hidden"].tolist()) == (20.75, [1.5, 2.5, 3.5])
    assert gradient["scale"].tolist() == [3, 5, 7]
    assert (gradient["biases"][0].tolist(), gradient["biases"][1], gradient["absent"]) == (
        [0, 0, 0],
        15,
        None,
    )


def test_a_gradient_is_part_of_the_compiled_function_that_takes_it():
    @lt.kernel
    def descend(x, steps):
        for _ in range(steps):
            x = x - 0.25 * lt.grad(lambda y: ((y - X) ** 2).sum())(x)
        return x

    np.testing.assert_allclose(descend(np.zeros(3), 100), X)


def test_only_the_argument_varies_though_a_closure_holds_the_same_value():
    assert lt.kernel(lambda x: lt.grad(lambda y: (x * y).sum())(x))(X).tolist() == X.tolist()
    assert lt.grad(lambda x: x * lt.grad(lambda y: x + y)(x))(2.0) == 1
    assert lt.grad(lambda a, b: a @ b)(X, X).tolist() == X.tolist()


def test_a_constant_argument_is_not_folded_away():
    assert lt.kernel(lambda: lt.grad(lambda x: np.sort(np.exp(x)).sum())(np.zeros(2)))().tolist() == [1, 1]


def test_second_derivatives_where_the_first_are_zero():
    assert lt.grad(lt.grad(lambda x: np.sin(x) ** 2))(0.0) == 2
    assert lt.grad(lt.grad(lt.grad(lambda x: x**4)))(2.0) == 48


def test_a_pullback_keeps_what_the_function_saw():
    scale, x = X.copy(), X.copy()
    result, pullback = lt.vjp(lambda x: (x * x * scale, x.sum()), x)
    scale[:] = x[:] = 0
    assert result[0].tolist() == [1, 8, 27]
    assert pullback(([1, 1, 0], 10))[0].tolist() == [12, 18, 10]


def test_a_pullback_in_compiled_code_can_be_used_again():
    def halved(x):
        while x.max() > 1:
            x = x * x / 4
        return x

    @lt.kernel
    def jacobian(x):
        rows, (_, pullback) = np.zeros((3, 3)), lt.vjp(halved, x)
        for row in range(3):
            rows[row] = pullback(np.eye(3)[row])[0]
        return rows

    np.testing.assert_allclose(jacobian(X), np.diag(8 * X**7 / 4**7))


def _grown(x):
    found = []
    while x.sum() < 100:
        x = x * 2
        found.append(x[0])
    return np.array(found).sum()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: special.gammaln(x).sum(), "`gammaln` cannot be differentiated"),
        (lambda x: (x.view(np.int64) + 1).view(float).sum(), "bits cannot be differentiated"),
        (lambda x: np.sign(x + 1j).real.sum(), "`sign` of complex numbers cannot be differentiated"),
        (lambda x: np.linalg.eigvalsh(np.outer(x, x))[2], "cannot be differentiated"),
        (lambda x: np.random.gamma(x).sum(), "cannot be differentiated"),
        (_grown, "a container that grows"),
        (lambda x: float(f"{x[0]}"), "array data"),
    ],
)
def test_what_has_no_derivative_is_refused_at_its_line(function, cause):
    with pytest.raises(lt.TraceError, match=f"(?s){cause}.*test_interface.py"):
        lt.grad(function)(X)


def test_an_operation_without_a_rule_may_lie_off_the_way():
    gradient, _ = lt.grad(lambda x, n: ((x - special.gammaln(n)).sum(), special.gammaln(x)), has_aux=True)(
        X, X
    )
    assert gradient.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: lt.grad(np.sin)(X), "one number"),
        (lambda: lt.grad(np.sin)(1), "real floats"),
        (lambda: lt.grad(np.argmax)(X), "real floats"),
        (lambda: lt.grad(np.sum, 1)(X), "argnums"),
        (lambda: lt.grad(np.sum, has_aux=True)(X), "a pair"),
    ],
)
def test_a_wrong_call(call, cause):
    with pytest.raises(TypeError, match=cause):
        call()


def test_the_functions_own_error_is_raised():
    with pytest.raises(IndexError):
        lt.grad(lambda x, at: x[at].sum())(X, np.array([5]))


def test_a_cotangent_is_none_only_where_its_result_is():
    with pytest.raises(TypeError, match="None just where"):
        lt.kernel(lambda x: lt.vjp(lambda y: (y * 2, None), x)[1]((None, x)))(X)
