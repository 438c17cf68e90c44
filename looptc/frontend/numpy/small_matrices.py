"""Which matrices get code of their own, and how LAPACK stands in for it where rounding would decide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numpy.linalg import LinAlgError

from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.tracer.array import new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.routines import routine
from looptc.graph.dtypes import FLOAT64
from looptc.symbolic.dims import Shape, element_count

# Up to this side, LAPACK takes longer to start than to work.
_LARGEST_SIDE = 8
# With a pivot below this share of its column, LAPACK's own rounding might have made one of them 0.
_DOUBTFUL_SHARE = 2.0**-26


def is_small(array: Any) -> bool:
    return array.dtype == FLOAT64 and all(
        isinstance(x, int) and 0 < x <= _LARGEST_SIDE for x in array.dims[-2:]
    )


def reshaped(array: Any, shape: Shape, *like: Any) -> Any:
    return new_result(current().builder.reshape(array.node, shape), *like)


def listed(array: Any) -> Any:
    """With one axis for the batch."""
    return reshaped(array, (element_count(array.dims[:-2]), *array.dims[-2:]))


def settle(results: Sequence[Any], shares: Any, of_matrix: Callable[[Any], Any], failure: str = "") -> None:
    """Has LAPACK decide about the matrices that are all but singular, so that NumPy's verdict stands.

    Code that may go to a GPU or be exported has no LAPACK, and goes by its own pivots.
    """
    if current().can_restart:
        _redo(tuple(results), ~(shares > _DOUBTFUL_SHARE), of_matrix)
    elif failure:
        fail_where(shares == 0, LinAlgError, failure)


@routine
def _redo(results: tuple[Any, ...], is_doubtful: Any, of_matrix: Callable[[Any], Any]) -> None:
    for matrix in range(len(is_doubtful)):
        if is_doubtful[matrix]:
            _store(results, matrix, of_matrix(matrix))


def _store(results: Sequence[Any], matrix: Any, values: Sequence[Any]) -> None:
    for result, value in zip(results, values, strict=True):
        result[matrix] = value
