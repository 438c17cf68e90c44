"""QR, eigenvalues, singular values, and what is computed from those.

Small real matrices get code of their own. Eigenvectors and singular vectors do not: their signs are LAPACK's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SVDResult

from looptc.errors import explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.lapack import lapack, matrices, real_type, square_matrices, widened
from looptc.frontend.numpy.namespace import conjugated, is_empty, operand, xp
from looptc.frontend.numpy.real_or_complex import RealOrComplex
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.small_matrices import is_small, listed, reshaped, settle
from looptc.frontend.numpy.solving import inverse_in_lapack
from looptc.frontend.routines import factorisations, jacobi
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import DataInt, concrete_number, python_int
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph.dtypes import COMPLEX128, FLOAT64, INT64
from looptc.graph.nodes import DType
from looptc.support.numpy_changes import EIGENVALUES_ARE_COMPLEX
from looptc.symbolic.dims import Dim, element_count

_NO_EIGENVALUES = "Eigenvalues did not converge"
_NO_SVD = "SVD did not converge"
_NO_QR = "Incorrect argument found while performing QR factorization"
# For each side, after how many sweeps Jacobi's methods have converged on 999 random matrices of 1,000.
_SWEEPS = {1: 0, 2: 2, 3: 4, 4: 5, 5: 6, 6: 6, 7: 7, 8: 7}
# With too few matrices to fill vector lanes, LAPACK is quicker past this side.
_LARGEST_ALONE = 4
# It has LAPACK take a matrix over. Where there is none it is no error, as 0 would be.
_LEAST_SHARE = 2.0**-100
_NOT_GIVEN: Any = object()


def _sides(array: Any) -> tuple[Dim, Dim, Dim]:
    """The rows, the columns, and the fewer of the two."""
    m, n = array.dims[-2:]
    return m, n, current().shapes.minimum(m, n)


def _longer_side(array: Any) -> Any:
    return python_int(current().shapes.maximum(*array.dims[-2:]))


@implements(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    if mode in ("f", "full", "e", "economic"):
        raise NoGraphForm(explain(f"the deprecated mode {mode!r} of np.linalg.qr cannot be compiled"))
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(explain(f"Unrecognized mode '{mode}'"))
    dtype, array = widened(matrices(a))
    m, n, k = _sides(array)
    array, tau = _reflectors(array)
    if mode == "raw":
        return array.mT.astype(dtype), tau.astype(dtype)
    is_complete = mode == "complete" and bool(array.shape[-2] > array.shape[-1])
    r = xp.triu(array if is_complete else array[..., : python_int(k), :]).astype(dtype)
    if mode == "r":
        return r
    name, columns, dims = ("qr_complete", m, (m, n)) if is_complete else ("qr_reduced", k, (m, n, k))

    def in_lapack(x: Any, factors: Any, is_rare: bool = False) -> list[Any]:
        return lapack(
            name, [x, factors], [((m, columns), x.dtype)], x.dims[:-2], dims, _NO_QR, is_rare=is_rare
        )

    if not is_small(array):
        return QRResult(in_lapack(array, tau)[0].astype(dtype), r)
    flat, factors = listed(array), listed(tau[..., None])[..., 0]
    q = factorisations.orthogonal_factor(flat, factors, columns)
    settle([q], xp.isfinite(factors).all(axis=-1), lambda i: in_lapack(flat[i], factors[i], is_rare=True))
    return QRResult(_batched([q], array)[0].astype(dtype), r)


def _reflectors(array: Any) -> list[Any]:
    sides = _sides(array)

    def in_lapack(x: Any, is_rare: bool = False) -> list[Any]:
        results, batch = [(sides[2:], x.dtype)], x.dims[:-2]
        return [x, *lapack("qr_r_raw", [], results, batch, sides, _NO_QR, changed=[x], is_rare=is_rare)]

    if not is_small(array):
        return in_lapack(array)
    *found, shares = factorisations.reflectors(flat := listed(array))
    settle(found, shares, lambda k: in_lapack(flat[k].copy(), is_rare=True))
    return _batched(found, array)


def _batched(results: Sequence[Any], array: Any) -> list[Any]:
    return [reshaped(result, (*array.dims[:-2], *result.dims[1:]), array) for result in results]


def _suits_jacobi(array: Any) -> bool:
    if not is_small(array):
        return False
    count = element_count(array.dims[:-2])
    is_alone = isinstance(count, int) and count < 4
    return not (is_alone and min(array.dims[-2:]) > _LARGEST_ALONE and current().can_restart)


def _sweeps(side: int) -> int:
    """With no LAPACK to take over, there must be enough for clustered values, which take twice as many."""
    return _SWEEPS[side] if current().can_restart else 2 * _SWEEPS[side] + 4


def _hermitian(name: str, a: Any, triangle: str, count: int) -> list[Any]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(explain("UPLO argument must be 'L' or 'U'"))
    dtype, array = widened(square_matrices(a))
    name, side = f"{name}_{'lo' if triangle.upper() == 'L' else 'up'}", array.dims[-1:]
    results = [(side, FLOAT64), (side * 2, array.dtype)][:count]

    def in_lapack(x: Any, is_rare: bool = False) -> list[Any]:
        return lapack(name, [x], results, x.dims[:-2], side, _NO_EIGENVALUES, is_rare=is_rare)

    if count == 1 and _suits_jacobi(array):
        flat = listed(array)
        values, converged = jacobi.eigenvalues(flat if name.endswith("lo") else flat.mT, _sweeps(*side))
        values = xp.sort(values)
        settle([values], converged, lambda k: in_lapack(flat[k], is_rare=True), _NO_EIGENVALUES)
        return [_batched([values], array)[0].astype(dtype)]
    values, *vectors = in_lapack(array)
    return [values.astype(real_type(dtype)), *(x.astype(dtype) for x in vectors)]


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    return EighResult(*_hermitian("eigh", a, UPLO, 2))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _hermitian("eigvalsh", a, UPLO, 1)[0]


def _general(name: str, a: Any, count: int) -> list[Any]:
    dtype, array = widened(square_matrices(a))
    is_finite, side = xp.isfinite(array), array.dims[-1:]
    fail_where(~is_finite, LinAlgError, "Array must not contain infs or NaNs")
    # The call is made even after that error, and LAPACK would print a complaint.
    array = xp.where(is_finite, array, 0)
    shapes = [(side, COMPLEX128), (side * 2, COMPLEX128)][:count]
    found = lapack(name, [array], shapes, array.dims[:-2], side, _NO_EIGENVALUES)
    results = [result.astype(np.result_type(dtype, 1j)) for result in found]
    if dtype.kind == "c" or EIGENVALUES_ARE_COMPLEX:
        return results
    is_real = xp.all(found[0].imag == 0)
    return [RealOrComplex(is_real, result.real, result) for result in results]


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return EigResult(*_general("eig", a, 2))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return _general("eigvals", a, 1)[0]


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if hermitian:
        return _hermitian_svd(a) if compute_uv else xp.sort(abs(eigvalsh(a)))[..., ::-1]
    dtype, array = widened(matrices(a))
    if not compute_uv:
        return _with_any_signs(array, "svd")[0].astype(real_type(dtype))
    return _as_svd(_svd_in_lapack(array, "svd_f" if full_matrices else "svd_s"), dtype)


def _as_svd(found: Sequence[Any], dtype: DType) -> Any:
    u, s, vh = found
    return SVDResult(u.astype(dtype), s.astype(real_type(dtype)), vh.astype(dtype))


def _svd_in_lapack(array: Any, name: str, is_rare: bool = False) -> list[Any]:
    m, n, k = _sides(array)
    left, right = (m, n) if name == "svd_f" else (k, k)
    results = [((m, left), array.dtype), ((k,), FLOAT64), ((right, n), array.dtype)]
    wanted = results[1:2] if name == "svd" else results
    return lapack(name, [array], wanted, array.dims[:-2], (m, n, k), _NO_SVD, is_rare=is_rare)


def _by_rotations(flat: Any, has_vectors: bool) -> tuple[list[Any], Any]:
    """The singular values or the reduced SVD, and the smallest value's share, or 0 if it has not converged.

    Beside vectors the values are in no order, and the vectors may have either sign.
    """
    is_tall = flat.shape[1] > flat.shape[2]
    rows = flat.mT if is_tall else flat
    count, side, length = rows.shape
    if has_vectors:
        rows = xp.concatenate([rows, xp.broadcast_to(xp.eye(side), (count, side, side))], -1)
    turned, s, converged = jacobi.orthogonalised(rows, length, _sweeps(side))
    shares = converged * xp.fmax(s.min(axis=-1) / s.max(axis=-1), _LEAST_SHARE)
    if not has_vectors:
        return [xp.sort(s)[:, ::-1].copy()], shares
    long, short = turned[..., :length], turned[..., length:]
    return [long.mT, s, short] if is_tall else [short.mT, s, long], shares


def _with_any_signs(array: Any, name: str) -> list[Any]:
    if not _suits_jacobi(array):
        return _svd_in_lapack(array, name)
    found, shares = _by_rotations(flat := listed(array), has_vectors=name != "svd")
    settle(found, shares, lambda k: _svd_in_lapack(flat[k], name, is_rare=True), _NO_SVD)
    return _batched(found, array)


def _hermitian_svd(a: Any) -> Any:
    values, vectors = eigh(a)
    order = xp.argsort(abs(values))[..., ::-1]
    values, u = xp.take_along_axis(values, order, -1), xp.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), conjugated((u * xp.copysign(1.0, values)[..., None, :]).mT))


@implements(np.linalg.svdvals)
def singular_values(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


@implements(np.linalg.lstsq)
def least_squares(a: Any, b: Any, rcond: Any = None) -> Any:
    left, right = operand(a), operand(b)
    is_vector = right.ndim == 1
    right = right[:, None] if is_vector else right
    for array in (left, right):
        if array.ndim != 2:
            raise LinAlgError(explain(f"{array.ndim}-dimensional array given. Array must be two-dimensional"))
    if not shapes_agree(left.dims[:1], right.dims[:1]):
        raise LinAlgError(explain("Incompatible dimensions"))
    dtype, left, right = widened(left, right)
    (m, n, k), columns = _sides(left), right.shape[1]
    cutoff = operand(2.0**-52 * _longer_side(left) if rcond is None else rcond).astype(FLOAT64).reshape(())
    # LAPACK needs a right-hand side.
    right = xp.zeros((right.shape[0], 1), right.dtype) if is_empty(columns) else right
    count = right.dims[1]
    results = [((n, count), left.dtype), ((count,), FLOAT64), ((), np.dtype(np.intc)), ((k,), FLOAT64)]
    failure = "SVD did not converge in Linear Least Squares"

    def in_lapack(is_rare: bool = False) -> list[Any]:
        return lapack("lstsq", [left, right, cutoff], results, (), (m, n, count, k), failure, is_rare=is_rare)

    if _suits_jacobi(left) and is_small(right):
        found, shares = _least_squares_by_rotations(left, right, cutoff)
        settle(found, shares, lambda _: in_lapack(is_rare=True), failure)
        x, residuals, rank, s = (result[0] for result in _batched(found, left[None]))
    else:
        x, residuals, rank, s = in_lapack()
    x = xp.where(python_int(m) == 0, 0, x)[:, :columns]
    has_residuals = (rank == python_int(n)) & (rank < python_int(m))
    residuals = residuals[: xp.where(has_residuals, columns, 0)].astype(real_type(dtype))
    return (x[:, 0] if is_vector else x).astype(dtype), residuals, rank, s.astype(real_type(dtype))


def _least_squares_by_rotations(a: Any, b: Any, cutoff: Any) -> tuple[list[Any], Any]:
    """LAPACK's results, as a batch of one. It takes its own precision for a cutoff outside (0, 1)."""
    (u, s, vh), shares = _by_rotations(a[None], has_vectors=True)
    is_large = s > xp.where((cutoff > 0) & (cutoff < 1), cutoff, 2.0**-53) * s.max()
    x = vh.mT @ xp.where(is_large[..., None], u.mT @ b / s[..., None], 0)
    found = [
        x,
        ((b - a @ x) ** 2).sum(axis=1),
        is_large.sum(axis=1, dtype=np.intc),
        xp.sort(s)[:, ::-1].copy(),
    ]
    return found, xp.where(xp.isfinite(x).all(), shares, xp.minimum(shares, _LEAST_SHARE))


@implements(np.linalg.pinv)
def pseudo_inverse(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = _NOT_GIVEN) -> Any:
    array = matrices(a)
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError(explain("`rtol` and `rcond` can't be both set."))
    if rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    if rcond is None:
        rcond = _longer_side(array) * operand(np.finfo(array.dtype).eps)
    # NumPy keeps the type of an empty matrix. Floats need no test, so their sizes may be data.
    if 0 in array.dims[-2:] or (array.dtype.kind not in "fc" and any(map(is_empty, array.shape[-2:]))):
        return array.mT.copy()
    dtype, wide = widened(conjugated(array))
    u, s, vh = (
        _hermitian_svd(conjugated(array)) if hermitian else _as_svd(_with_any_signs(wide, "svd_s"), dtype)
    )
    is_large = s > operand(rcond)[..., None] * s.max(axis=-1, keepdims=True, initial=0)
    return vh.mT @ (xp.where(is_large, 1 / s, 0)[..., None] * u.mT)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    if rtol is not None and tol is not None:
        raise ValueError(explain("`tol` and `rtol` can't be both set."))
    array = operand(A)
    if array.ndim < 2:
        return DataInt(xp.any(array != 0).astype(INT64).node)
    s = svd(array, compute_uv=False, hermitian=hermitian)
    if tol is None:
        share = _longer_side(array) * operand(np.finfo(s.dtype).eps) if rtol is None else operand(rtol)
        tol = s.max(axis=-1, initial=0) * share
    return xp.count_nonzero(s > operand(tol)[..., None], axis=-1)


@implements(np.linalg.cond)
def condition_number(x: Any, p: Any = None) -> Any:
    array, order = matrices(x), concrete_number(p)
    if any(map(is_empty, array.shape[-2:])):
        raise LinAlgError(explain("cond is not defined on empty arrays"))
    if order in (None, 2, -2):
        s = singular_values(array)
        ratio = s[..., -1] / s[..., 0] if order == -2 else s[..., 0] / s[..., -1]
    else:
        dtype, wide = widened(square_matrices(array))
        first, second = (call(np.linalg.norm, y, order, (-2, -1)) for y in (array, inverse_in_lapack(wide)))
        ratio = (first * second).astype(real_type(dtype))
    return xp.where(xp.isnan(ratio) & ~xp.isnan(array).any(axis=(-2, -1)), np.inf, ratio)[()]
