"""What the compiler knows of a C routine that native code calls."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.graph.nodes import Sort
from looptc.graph.samplers import Sampler


@dataclass(frozen=True)
class Callee:
    """A routine with the form of a ufunc's strided loop: `int loop(context, data, dims, steps, auxiliary)`.

    It returns 0, or `k` to make the call raise `failures[k - 1]`. Unless it `takes_strides`, its arrays are
    C-contiguous. One that `has_effect` changes more than its arrays: it runs even if nothing reads them, and
    not after a failure. If it `is_parallel`, several threads may be in it at once.
    One that `is_rare` only stands in for generated code, on unusual data. One that `is_python` is a callback.
    With a `sampler` it is a random draw, whose code is generated instead. One with a `sort` does
    the work of that node.
    """

    name: str
    failures: tuple[tuple[type[Exception], str], ...] = ()
    takes_strides: bool = False
    has_effect: bool = False
    is_parallel: bool = False
    is_rare: bool = False
    is_python: bool = False
    sampler: Sampler | None = None
    sort: Sort | None = None

    @property
    def is_in_library(self) -> bool:
        return self.sampler is None or self.sampler.method == "library"

    @property
    def must_run(self) -> bool:
        return self.has_effect or bool(self.failures)
