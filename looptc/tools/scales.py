"""Estimates, for each element of a result, the size of the numbers that it was computed from.

Rounding errors are in proportion to that scale. Where terms cancel it is far above the element's own size,
and beside a mask of -1e9 it is far below the array's largest. No look at the results alone can tell the two
apart, so the arguments are nudged, to see how far each element moves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from looptc.graph.nodes import NDArray
from looptc.runtime.layouts import with_copied_arrays
from looptc.runtime.tensors import on_host

Scale: TypeAlias = NDArray | float

# Reordered sums and approximate maths functions may change the last third of a type's digits.
TRUSTED_DIGITS = 2 / 3

# Random nudges cancel too, in about one element of a hundred each time.
_TRIALS = 4
# Whole numbers up to this are often labels, counts or masks, which a nudge would turn into something else.
_LARGEST_LABEL = 1 << 16
# An element that moves by this share of its array's largest has taken another branch.
_JUMP = 1 / 4
# Magnitudes within about 1% count as one.
_STEPS_PER_OCTAVE = 64
# An outlier is further than this above the upper quartile of those. Of ten million normal numbers, none is.
_ORDINARY_OCTAVES = 6


def estimate_scales(
    values: Sequence[Any], leaves: Sequence[Any], compute: Callable[[list[Any]], Sequence[Any]]
) -> Iterator[list[Scale]]:
    """Ever wider estimates for `values`, which is what `compute` gives on copies of the leaves.

    Each but the first costs a call. None is above its array's largest magnitude.
    """
    leaves = [on_host(leaf) for leaf in leaves]
    # A nudge shows nothing of numbers that it leaves alone, nor of a cancellation such as `1 - cos(x)`.
    unseen = max([1.0, *(_largest(_exact_part(leaf)) for leaf in leaves if _has_kind(leaf, "iufc"))])
    results = {
        k: np.asarray(x) for k, x in enumerate(values) if _has_kind(x, "fc") or type(x) in (float, complex)
    }
    scales: list[Scale] = [0.0] * len(values)
    for k, result in results.items():
        scales[k] = min(largest_ordinary(result), unseen)
    yield scales

    inexact = [leaf for leaf in leaves if _has_kind(leaf, "fc")]
    if not (results and inexact):
        return
    share = max(float(np.finfo(x.dtype).eps) for x in (*inexact, *results.values())) ** TRUSTED_DIGITS
    generator = np.random.default_rng(0)
    for _ in range(_TRIALS):
        try:
            moved = compute(_nudged(leaves, share, generator))
        except Exception:
            continue  # The function may demand something exact of its arguments, such as symmetry.
        if len(moved) == len(values):
            scales = scales.copy()
            for k, result in results.items():
                scales[k] = np.maximum(scales[k], _scale_of_move(result, moved[k], share))
            yield scales


def largest_ordinary(array: NDArray) -> float:
    """Its largest magnitude, outliers aside. A mask's value counts once, however much of it that fills."""
    magnitudes = np.abs(array[np.isfinite(array) & (array != 0)])
    if not magnitudes.size:
        return 0.0
    if (array == 0).any():
        # Otherwise a mask of 0 and -1e9 would have no other magnitude to stand out from.
        magnitudes = np.append(magnitudes, min(magnitudes.min(), 1))
    steps = np.floor(np.log2(magnitudes, dtype=np.float64) * _STEPS_PER_OCTAVE).astype(np.int32)
    distinct = steps.min() + np.flatnonzero(np.bincount(steps - steps.min()))
    limit = np.quantile(distinct, 0.75, method="lower") + _ORDINARY_OCTAVES * _STEPS_PER_OCTAVE
    return float(magnitudes[steps <= limit].max())


def _nudged(leaves: Sequence[Any], share: float, generator: np.random.Generator) -> list[Any]:
    """Towards zero, so that nothing overflows or leaves a function's domain."""
    copies = with_copied_arrays(leaves)
    for copy, leaf in zip(copies, leaves, strict=True):
        if copy is not leaf and _has_kind(copy, "fc"):
            is_writable, copy.flags.writeable = copy.flags.writeable, True
            factors = np.where(_is_label(copy), 1, 1 - generator.uniform(0, 2 * share, copy.shape))
            with np.errstate(all="ignore"):
                copy[...] = copy * factors
            copy.flags.writeable = is_writable
    return copies


def _scale_of_move(before: NDArray, after: Any, share: float) -> Scale:
    if np.shape(after) != before.shape or np.asarray(after).dtype.kind not in "fc":
        return 0.0
    largest = _largest(before)
    with np.errstate(all="ignore"):
        move = np.abs(after - before).astype(np.float64)
        return np.where(move < _JUMP * largest, np.minimum(move / share, largest), 0)


def _exact_part(array: NDArray) -> NDArray:
    return array if array.dtype.kind in "iu" else array[_is_label(array)]


def _is_label(array: NDArray) -> NDArray:
    is_label: NDArray = (array == np.round(array)) & (np.abs(array) <= np.float32(_LARGEST_LABEL))
    return is_label


def _largest(array: NDArray) -> float:
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


def _has_kind(value: Any, kinds: str) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in kinds
