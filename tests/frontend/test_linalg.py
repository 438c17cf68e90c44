"""`np.linalg`: generated code for small matrices, and LAPACK for the rest."""

import numpy as np
import pytest
from numpy import linalg as la

import looptc as lt
from tests.frontend.harness import assert_same, cases, check, check_compiled, interpret, sample

TYPES = [np.float64, np.float32, np.complex128, np.complex64, np.int16]


def definite(*shape, dtype=np.float64):
    a = sample(*shape, dtype=dtype)
    return a @ a.mT.conj() + (shape[-1] * np.eye(shape[-1])).astype(dtype)


def outcome(function, *args):
    try:
        with np.errstate(all="ignore"):
            return function(*args)
    except la.LinAlgError as error:
        return str(error)


def square_functions(a):
    return (
        (
            la.solve(a, a[..., ::-1][..., :2]),
            la.solve(a, np.ones(a.shape[-1])),
            la.inv(a),
            la.matrix_power(a, -2),
        ),
        (la.det(a), la.slogdet(a), la.cholesky(a), la.cholesky(a, upper=True)),
        (la.eigh(a), la.eigh(a, "u").eigenvalues, la.eigvalsh(a)),
    )


def rectangular_functions(a):
    return (
        [la.qr(a, mode) for mode in ("reduced", "complete", "r", "raw")],
        (la.svd(a), la.svd(a, False), la.svd(a, compute_uv=False), la.svdvals(a)),
        (la.pinv(a), la.pinv(a, 0.5), la.matrix_rank(a), la.matrix_rank(a, 1.5), la.matrix_rank(a, rtol=0.5)),
        [la.matrix_norm(a, ord=order, keepdims=True) for order in (2, "nuc")],
    )


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(3, 3), (2, 1, 9, 9)])
def test_square_matrices(shape, dtype):
    check(square_functions, definite(*shape, dtype=dtype), modes=[len(shape) > 2])


@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2), (2, 0, 0), (1, 1), (2, 3, 2, 2)])
def test_empty_and_batched_squares(shape):
    check(square_functions, definite(*shape), modes=[False])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(5, 3), (2, 2, 4)])
def test_rectangular_matrices(shape, dtype):
    check(rectangular_functions, sample(*shape, dtype=dtype))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 2, 3), (2, 0, 0)])
def test_empty_rectangles(shape):
    check(rectangular_functions, sample(*shape), modes=[False])


@cases(
    lambda a, b: (la.solve(a, b), la.solve(a[0], b[:, None]), la.solve(a[:, None], b[None])),
    lambda a, b: [la.cond(a, p) for p in (None, -2, 1, "fro", -np.inf)],
    lambda a, b: (la.cond(a * 0), la.cond(a[0] * 0, 1), la.matrix_rank(b[0, 0]), la.pinv(a, rtol=None)),
    lambda a, b: (la.norm(a, -2, (2, 0)), la.norm(a[0], "nuc"), la.norm(b, 2, (0, 1), keepdims=True)),
    lambda a, b: (
        la.tensorinv(a[0].reshape(4, 2, 2), 1),
        la.tensorsolve(a[0].reshape(2, 2, 4), b[0, :, 0].reshape(2, 2)),
    ),
    lambda a, b: la.tensorsolve(a[0].reshape(2, 4, 2), b[0, :, 0], axes=(0, 2)),
)
def test_derived_functions(function):
    check(function, definite(2, 4, 4), sample(2, 4, 3, dtype=np.float64))


@pytest.mark.parametrize(
    "shapes", [((6, 3), (6,)), ((2, 4), (2, 3)), ((0, 2), (0,)), ((3, 0), (3, 2)), ((3, 2), (3, 0))]
)
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_least_squares(shapes, dtype):
    check(
        lambda a, b: (la.lstsq(a, b), la.lstsq(a, b, 0.9)), *(sample(*shape, dtype=dtype) for shape in shapes)
    )


def test_everything_in_native_code():
    check_compiled(lt.kernel, square_functions, definite(5, 3, 3))
    check_compiled(
        lt.kernel, lambda a: (la.qr(a), la.svd(a.T), la.lstsq(a, a[:, 0] ** 2)), sample(5, 3), modes=[True]
    )


def test_the_data_decides_the_type_of_eigenvalues():
    def spectrum(a):
        w, v = la.eig(a)
        first = v[:, np.argmax(w.real)]
        return la.eig(a), abs(la.eigvals(a)).max(), first / first.sum(), w[0], w.imag, w.astype(complex)

    compiled = lt.kernel(spectrum)
    for a in (np.array([[2, 1], [1, 3]], np.float32), np.array([[1, -2], [3, 1]], np.float32)):
        assert_same(compiled(a), spectrum(a))
    assert len(compiled.variants) == 1
    check(spectrum, sample(3, 3, dtype=np.complex64))


@pytest.mark.skipif(
    la.eigvals([[1.0]]).dtype.kind == "c", reason="this NumPy's eigenvalues are always complex"
)
@cases(
    lambda a: np.zeros(2, la.eigvals(a).dtype),
    lambda a: isinstance(la.eigvals(a)[0], float),
    lambda a: la.inv(la.eig(a)[1]),
    lambda a: la.eigvals(a).real.fill(0),
    lambda a: np.exp(w := la.eigvals(a), w),
    lambda a: la.eigvals(a).sum(0, None, a[0, :1].reshape(())),
)
def test_uses_of_eigenvalues_that_need_their_type_are_refused(function):
    with pytest.raises(lt.TraceError, match="eigenvalues or eigenvectors"):
        lt.kernel(function)(np.eye(2))


@cases(lambda a: la.inv(a), lambda a: la.slogdet(a), lambda a: la.cholesky(a))
def test_what_is_singular_is_as_in_lapack(function):
    compiled, rng = lt.kernel(function), np.random.default_rng(0)
    for _ in range(3000):
        a = rng.choice([0, 1, -1, 2, 3, 7, 0.1, 0.3], (3, 3))
        if rng.random() < 0.5:
            a[2] = 2 * a[1] - rng.choice([0, 1, 0.7]) * a[0]
        a = a @ a.T if rng.random() < 0.5 else a
        if rng.random() < 0.2:
            a[*rng.integers(3, size=2)] = rng.choice([np.nan, np.inf, -np.inf])
        expected, actual = outcome(function, a), outcome(compiled, a)
        if isinstance(expected, str) or isinstance(actual, str):
            assert actual == expected
        else:
            np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("side", [1, 2, 4, 5, 8])
def test_small_systems_are_as_accurate_as_lapack(side):
    a, b = sample(203, side, side, dtype=np.float64), sample(203, side, 2, dtype=np.float64)
    a[:, 0, 0] *= 1e-9
    x, determinants = lt.kernel(lambda a, b: (la.solve(a, b), la.det(a)))(a, b)
    assert (abs(a @ x - b) <= 1e-14 * (abs(a) @ abs(x) + abs(b)).max(axis=1, keepdims=True)).all()
    np.testing.assert_allclose(determinants, la.det(a), rtol=1e-10)


@cases(
    lambda a: la.inv(a * 0),
    lambda a: [la.solve(a * 0, a), 1][1],
    lambda a: la.cholesky(-a),
    lambda a: la.svd(a * np.nan),
    lambda a: la.eigvals(a * np.inf),
)
def test_errors_are_numpys(function):
    for side in (2, 9):
        a = definite(2, side, side)
        assert outcome(lt.kernel(function), a) == outcome(function, a)


@cases(lambda a: la.inv(a), lambda a: la.det(a[0]), lambda a: la.lstsq(a, a.T), lambda a: la.cond(a[:0]))
def test_wrong_shapes(function):
    with pytest.raises(la.LinAlgError) as raised:
        interpret(function, sample(2, 3))
    assert str(raised.value).startswith(outcome(function, sample(2, 3)))


def test_a_caught_error_leaves_pythons_state():
    def invert(matrices, out):
        for k in range(len(matrices)):
            try:
                out[k] = la.inv(matrices[k])
            except la.LinAlgError:
                out[k] += 1

    matrices = definite(20, 2, 2)
    matrices[7] = 1
    check_compiled(lt.jit, invert, matrices, np.zeros_like(matrices), modes=[False])


def test_a_batch_of_small_matrices_is_in_lanes_and_needs_no_library():
    a, function = definite(64, 3, 3), lt.jit(lambda a: la.solve(a, a[..., :1] + 1))
    program = function.lower(a)
    assert "library" not in str(program) and "vectorize('matrix'" in program.auto_schedule().script()
    assert_same(program.compile("cuda-sim")(a), la.solve(a, a[..., :1] + 1))
    with pytest.raises(la.LinAlgError, match="Singular matrix"):
        program.compile()(a * 0)


def test_a_gpu_refuses_lapack_by_name():
    with pytest.raises(lt.TraceError, match="`eigh_lo` is a routine in a library"):
        lt.kernel(lambda a: la.eigh(a), target="cuda-sim")(np.eye(3))
