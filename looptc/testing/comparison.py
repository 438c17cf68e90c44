"""Finds where two nested results differ, and says so in words."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.graph.nodes import NDArray
from looptc.support.pytrees import flatten_tree
from looptc.tools.scales import TRUSTED_DIGITS, Scale, estimate_scales

_PYTHON_NUMBERS = (bool, int, float, complex)


@dataclass(frozen=True)
class Tolerance:
    """None follows the type. `has_single` says that a float64 may have been computed in float32."""

    rtol: float | None
    atol: float | None
    has_single: bool

    def of(self, expected: NDArray, scale: Scale) -> tuple[float, Scale]:
        if expected.dtype.kind not in "fc":
            return self.rtol or 0.0, self.atol or 0.0
        eps = max(float(np.finfo(expected.dtype).eps), float(np.finfo(np.float32).eps) * self.has_single)
        rtol = eps**TRUSTED_DIGITS if self.rtol is None else self.rtol
        with np.errstate(all="ignore"):
            return rtol, rtol * scale if self.atol is None else self.atol


@dataclass(frozen=True)
class Difference:
    """`excess` is the difference over what is allowed. It is infinite where no tolerance would help."""

    excess: float
    text: str


@dataclass(frozen=True)
class Outcome:
    """What a call returned, and its flattened arguments afterwards."""

    result: Any
    leaves: Sequence[Any]

    @property
    def values(self) -> list[Any]:
        return [*self.leaves, *flatten_tree(self.result)[0]]


def call_differences(
    names: Sequence[str],
    found: Outcome,
    expected: Outcome,
    leaves: Sequence[Any],
    repeat: Callable[[Sequence[Any]], Outcome],
    rtol: float | None = None,
    atol: float | None = None,
) -> list[str]:
    """A line for each result or array argument that differs, the worst first.

    `expected` is what `repeat` gives for the `leaves`, which have the `names`.
    """
    has_single = any(getattr(leaf, "dtype", None) in ("f2", "f4", "c8") for leaf in expected.leaves)
    tolerance = Tolerance(rtol, atol, has_single)
    for scales in estimate_scales(expected.values, leaves, lambda nudged: repeat(nudged).values):
        faults = list(differences("result", found.result, expected.result, tolerance, scales[len(leaves) :]))
        for name, leaf, wanted, scale in zip(names, found.leaves, expected.leaves, scales, strict=False):
            if isinstance(leaf, np.ndarray):
                faults += differences(f"argument {name}", leaf, wanted, tolerance, [scale])
        if not faults or atol is not None or rtol == 0:
            break
    return [fault.text for fault in sorted(faults, key=lambda fault: -fault.excess)]


def differences(
    name: str, found: Any, expected: Any, tolerance: Tolerance, scales: Sequence[Scale]
) -> Iterator[Difference]:
    """The worst one in each leaf that has any. Each of the expected leaves has one of the `scales`."""
    (values, structure), (wanted, wanted_structure) = flatten_tree(found), flatten_tree(expected)
    if structure != wanted_structure or structure.paths() != wanted_structure.paths():
        shapes = (tree.unflatten([...] * tree.num_leaves) for tree in (structure, wanted_structure))
        yield Difference(np.inf, "{} is nested as {}, not {}".format(name, *shapes).replace("Ellipsis", "_"))
        return
    for path, value, reference, scale in zip(structure.paths(), values, wanted, scales, strict=True):
        label = name + "".join(f"[{step!r}]" for step in path)
        if isinstance(reference, (np.ndarray, np.generic, *_PYTHON_NUMBERS)):
            yield from _in_array(label, value, reference, tolerance, scale)
        elif value is not reference and (type(value) is not type(reference) or value != reference):
            yield Difference(np.inf, f"{label} is {value!r}, not {reference!r}")


def _in_array(
    name: str, value: Any, reference: Any, tolerance: Tolerance, scale: Scale
) -> Iterator[Difference]:
    found, expected = np.asarray(value), np.asarray(reference)
    # A Python number is weak: a kernel's variable takes the type of what might be added to it.
    if type(reference) in _PYTHON_NUMBERS and found.dtype.kind in "biufc":
        expected = expected.astype(found.dtype) if found.dtype.kind in "fc" else expected
    elif found.dtype.newbyteorder("=") != expected.dtype.newbyteorder("="):
        yield Difference(np.inf, f"{name} has type {found.dtype}, not {expected.dtype}")
        return
    if found.shape != expected.shape:
        yield Difference(np.inf, f"{name} has shape {found.shape}, not {expected.shape}")
        return
    differs = np.asarray((found != expected) & ((found == found) | (expected == expected)))
    if not differs.any():
        return
    rtol, atols = tolerance.of(expected, scale)
    got, wanted, atol = found[differs], expected[differs], np.broadcast_to(atols, found.shape)[differs]
    with np.errstate(all="ignore"):
        errors = _distances(got, wanted)
        allowed = atol + rtol * np.abs(wanted.astype(np.result_type(wanted, np.float64)))
        is_wrong = ~((errors <= allowed) & np.isfinite(errors))
        excess = np.where(is_wrong, np.nan_to_num(errors / allowed, nan=np.inf, posinf=np.inf), 0)
    if not is_wrong.any():
        return
    worst = np.lexsort((errors, excess))[-1]
    at = ", ".join(map(str, np.argwhere(differs)[worst]))
    text = f"{name}{f'[{at}]' if at else ''} is {got[worst]!s}, not {wanted[worst]!s}"
    if np.isfinite(errors[worst]) and (rtol or atol[worst]):
        text += f": off by {errors[worst]:.3g}, where {allowed[worst]:.3g} is allowed"
        text += f" (rtol={rtol:.3g}, atol={atol[worst]:.3g})"
    yield Difference(float(excess[worst]), f"{text}; {is_wrong.sum()} of {found.size} elements differ")


def _distances(first: NDArray, second: NDArray) -> NDArray:
    """Integers are subtracted exactly, since a float64 cannot tell large neighbours apart."""
    exact = np.result_type(first, second, np.float64) if second.dtype.kind in "fc" else object
    distances: NDArray = np.abs(first.astype(exact) - second.astype(exact)).astype(np.float64)
    return distances
