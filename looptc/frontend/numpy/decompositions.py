"""QR, eigenvalues, singular values, and what is computed from those. LAPACK does the work."""

from __future__ import annotations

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
from looptc.frontend.numpy.solving import inverse_in_lapack
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import DataInt, concrete_number, python_int
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph.dtypes import COMPLEX128, FLOAT64, INT64
from looptc.support.numpy_changes import EIGENVALUES_ARE_COMPLEX
from looptc.symbolic.dims import Dim

_NO_EIGENVALUES = "Eigenvalues did not converge"
_NO_SVD = "SVD did not converge"
_NO_QR = "Incorrect argument found while performing QR factorization"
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
    batch, (m, n, k) = array.dims[:-2], _sides(array)
    (tau,) = lapack("qr_r_raw", [], [((k,), array.dtype)], batch, (m, n, k), _NO_QR, changed=[array])
    if mode == "raw":
        return array.mT.astype(dtype), tau.astype(dtype)
    is_complete = mode == "complete" and bool(array.shape[-2] > array.shape[-1])
    r = xp.triu(array if is_complete else array[..., : python_int(k), :]).astype(dtype)
    if mode == "r":
        return r
    name, columns, dims = ("qr_complete", m, (m, n)) if is_complete else ("qr_reduced", k, (m, n, k))
    (q,) = lapack(name, [array, tau], [((m, columns), array.dtype)], batch, dims, _NO_QR)
    return QRResult(q.astype(dtype), r)


def _hermitian(name: str, a: Any, triangle: str, count: int) -> list[Any]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(explain("UPLO argument must be 'L' or 'U'"))
    dtype, array = widened(square_matrices(a))
    name, side = f"{name}_{'lo' if triangle.upper() == 'L' else 'up'}", array.dims[-1:]
    results = [(side, FLOAT64), (side * 2, array.dtype)][:count]
    values, *vectors = lapack(name, [array], results, array.dims[:-2], side, _NO_EIGENVALUES)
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
    batch, (m, n, k) = array.dims[:-2], _sides(array)
    if not compute_uv:
        return lapack("svd", [array], [((k,), FLOAT64)], batch, (m, n, k), _NO_SVD)[0].astype(
            real_type(dtype)
        )
    name, left, right = ("svd_f", m, n) if full_matrices else ("svd_s", k, k)
    results = [((m, left), array.dtype), ((k,), FLOAT64), ((right, n), array.dtype)]
    u, s, vh = lapack(name, [array], results, batch, (m, n, k), _NO_SVD)
    return SVDResult(u.astype(dtype), s.astype(real_type(dtype)), vh.astype(dtype))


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
    x, residuals, rank, s = lapack("lstsq", [left, right, cutoff], results, (), (m, n, count, k), failure)
    x = (xp.zeros_like(x) if is_empty(python_int(m)) else x)[:, :columns]
    has_residuals = (rank == python_int(n)) & (rank < python_int(m))
    residuals = residuals[: xp.where(has_residuals, columns, 0)].astype(real_type(dtype))
    return (x[:, 0] if is_vector else x).astype(dtype), residuals, rank, s.astype(real_type(dtype))


@implements(np.linalg.pinv)
def pseudo_inverse(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = _NOT_GIVEN) -> Any:
    array = matrices(a)
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError(explain("`rtol` and `rcond` can't be both set."))
    if rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    if rcond is None:
        rcond = _longer_side(array) * operand(np.finfo(array.dtype).eps)
    if any(map(is_empty, array.shape[-2:])):
        return array.mT.copy()
    u, s, vh = svd(conjugated(array), full_matrices=False, hermitian=hermitian)
    is_large = s > operand(rcond)[..., None] * s.max(axis=-1, keepdims=True)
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
