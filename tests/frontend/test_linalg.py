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


@pytest.mark.parametrize("threshold", [-9, 0.8, 9])
def test_rows_that_a_mask_selects(threshold):
    def fit(a, b):
        kept = b > threshold
        return la.lstsq(a[kept], b[kept]), la.pinv(a[kept])

    check(fit, sample(9, 3, dtype=np.float64), sample(9, dtype=np.float64), modes=[False])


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


def awkward(m, n):
    """Matrices that are random, sparse, of low rank, graded, clustered, huge, tiny and zero."""
    rng, count = np.random.default_rng([m, n]), 40
    plain = rng.normal(size=(count, m, n))
    u, s, vh = la.svd(plain, full_matrices=False)
    clustered = (u * (1 + 10 ** rng.uniform(-17, 0, s.shape))[:, None]) @ vh
    kinds = [plain, rng.integers(-1, 2, plain.shape), plain[:, :, :1] * plain[:, :1], clustered]
    kinds += [plain * 10 ** rng.uniform(-12, 0, (count, 1, n)), plain * 1e300, plain * 1e-300, plain[:1] * 0]
    return np.concatenate(kinds)


def assert_close_for_each(actual, expected, tolerance):
    """The error is measured against each matrix's own largest result."""
    sizes = abs(expected).reshape(len(expected), -1).max(axis=1)
    assert (abs(actual - expected).reshape(len(expected), -1).max(axis=1) <= tolerance * sizes).all()


@pytest.mark.parametrize("shape", [(2, 5), (3, 3), (8, 7)])
def test_small_decompositions_are_as_accurate_as_lapack(shape):
    def decomposed(a):
        square = a[:, : min(shape), : min(shape)]
        return la.eigvalsh(square, "U"), la.svdvals(a), *la.qr(a, "complete"), la.pinv(a), la.matrix_rank(a)

    a = awkward(*shape)
    *actual, inverse, rank = lt.kernel(decomposed)(a)
    *expected, wanted_inverse, wanted_rank = decomposed(a)
    conditions = np.minimum(la.cond(a), 1e8)
    for have, want, factor in zip(actual, expected, (1, 1, conditions, conditions), strict=True):
        assert_close_for_each(have, want, 1e-14 * factor)
    assert_close_for_each(inverse, wanted_inverse, 1e-14 * conditions)
    assert (rank == wanted_rank).all()


def test_small_decompositions_converge_with_no_library():
    def decomposed(a):
        q, r = la.qr(a)
        return la.eigvalsh(a), la.svdvals(a), q @ r, a @ la.pinv(a, 1e-13) @ a

    a = awkward(5, 5)
    program = lt.jit(decomposed).lower(a)
    assert "library" not in str(program) and "vectorize('matrix'" in program.auto_schedule().script()
    factors = (1, 1, 1, np.minimum(la.cond(a), 1e13))
    for have, want, factor in zip(program.compile()(a), decomposed(a), factors, strict=True):
        assert_close_for_each(have, want, 1e-14 * factor)


@cases(lambda a: la.eigvalsh(a), lambda a: la.qr(a), lambda a: la.pinv(a))
def test_small_decompositions_on_a_gpu(function):
    a = definite(2, 2, 2)
    assert_same(lt.kernel(function, target="cuda-sim")(a), function(a))


@cases(
    lambda a, b: la.eigvalsh(a[:3]),
    lambda a, b: la.qr(a),
    lambda a, b: (la.pinv(a), la.norm(a, 2)),
    lambda a, b: la.lstsq(np.nan_to_num(a), b),
)
def test_small_matrices_with_special_values(function):
    compiled, rng = lt.kernel(function), np.random.default_rng(0)
    for _ in range(500):
        both = rng.choice([0, 1, -1, 2, 0.3], (4, 4))
        if rng.random() < 0.3:
            both[:, 2] = both[:, 0] - both[:, 1]
        if rng.random() < 0.3:
            # NumPy's own SVD may never end on an infinity.
            both[*rng.integers(4, size=2)] = np.nan
            both[0, 3] = np.inf
        expected, actual = (outcome(f, both[:, :3], both[:, 3]) for f in (function, compiled))
        if isinstance(expected, str) or isinstance(actual, str):
            assert actual == expected
            continue
        for have, want in zip(actual, expected, strict=True):
            np.testing.assert_allclose(have, want, rtol=1e-9, atol=1e-9, strict=True)


def test_a_loop_of_light_calls_runs_on_threads():
    def fits(x, y, out):
        for t in range(len(out)):
            out[t] = la.lstsq(x[t : t + rows], y[t : t + rows])[0]

    x, y, out = sample(1200, 3, dtype=np.float64), sample(1200, dtype=np.float64), np.zeros((200, 3))
    for rows in (1000, 30):
        assert ("parallel('t')" in lt.jit(fits).lower(x, y, out).auto_schedule().script()) == (rows == 30)
    check_compiled(lt.kernel, fits, x, y, out, modes=[False])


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
