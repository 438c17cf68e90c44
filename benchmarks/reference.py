"""Judges an engine's results against those of the plain Python, on float64 copies of the inputs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import optree

from benchmarks.catalogue import Workload
from benchmarks.timing import InPlace, Seeded

Array = np.ndarray[Any, Any]

# The largest error, as a share of an element or of the largest that is no outlier, by item size. They leave
# room for a plain running sum of 100,000 terms, which some of the engines use.
TOLERANCES = {2: 1e-2, 4: 2e-4, 8: 1e-11}


def arrays_of(result: Any) -> list[Array]:
    """Records are taken apart into their fields."""
    arrays = [np.asarray(leaf) for leaf in optree.tree_leaves(result)]
    return [part for x in arrays for part in ([x[name] for name in x.dtype.names] if x.dtype.names else [x])]


class Reference:
    def __init__(self, workload: Workload) -> None:
        inputs = workload.inputs()
        widened = [value.astype(np.float64) if _is_float(value) else value for value in workload.inputs()]
        self.exact = _results(workload, widened)
        self.dtypes = [array.dtype for array in _results(workload, inputs)]
        self.read_bytes = sum(np.asarray(leaf).nbytes for leaf in optree.tree_leaves(inputs))
        self.written_bytes = sum(a.size * t.itemsize for a, t in zip(self.exact, self.dtypes, strict=True))

    def fault_in(self, results: Sequence[Array]) -> str | None:
        """What is wrong with the results, if anything."""
        return first_fault(results, self.exact, self.dtypes)


def first_fault(
    results: Sequence[Array], expected: Sequence[Array], dtypes: Sequence[np.dtype[Any]]
) -> str | None:
    if len(results) != len(expected):
        return f"{len(results)} results, not {len(expected)}"
    for position, (result, exact, dtype) in enumerate(zip(results, expected, dtypes, strict=True)):
        fault = _fault(result, exact, dtype)
        if fault:
            return f"result {position} {fault}"
    return None


def _results(workload: Workload, inputs: Sequence[Any]) -> list[Array]:
    function = workload.function()
    if workload.is_arrays:
        return arrays_of(function(*inputs))
    # What a program prints would be among the tables.
    with redirect_stdout(None):
        return arrays_of((InPlace if workload.is_loops else Seeded)(function, *inputs)())


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _fault(result: Array, exact: Array, dtype: np.dtype[Any]) -> str | None:
    # The peers' processes import this module, and must not load looptc.
    from looptc.tools.scales import largest_ordinary

    if result.shape != exact.shape:
        return f"has shape {result.shape}, not {exact.shape}"
    if dtype.kind not in "fc":
        # JAX has 32-bit integers unless it is asked for 64-bit floats too, so only the values are compared.
        return None if np.array_equal(result, exact) else "has other values"
    if result.dtype != dtype:
        return f"is {result.dtype}, not {dtype}"
    sizes = np.maximum(np.abs(np.where(np.isfinite(exact), exact, 0)), largest_ordinary(exact))
    allowed = np.asarray(TOLERANCES[np.finfo(dtype).dtype.itemsize] * sizes)
    wrong = ~np.isclose(result, exact, rtol=0, atol=allowed, equal_nan=True)
    if wrong.any():
        errors = np.abs(result[wrong] - exact[wrong])
        return f"is off by {errors.max():.2g}, where {allowed[wrong][errors.argmax()]:.2g} is allowed"
    return None
