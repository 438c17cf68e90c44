"""Finds workloads. A module of them has `WORKLOADS`, from name to (function, inputs).

A module of array workloads also has `CONTRACTIONS`. One of loop workloads has `SIZES` instead, and may have
a neighbour `_<module>_prange.py` whose `VARIANTS` are the same loops with `prange` in them.
One of whole programs has `SIZES`, `TOPICS` and `IN_SCIPY`. One of models has a neighbour
`_<module>_torch.py`, whose functions of the same names use PyTorch's own operators.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

BUNDLED = Path(__file__).parent / "workloads"
SEED = 0


@dataclass(frozen=True)
class Workload:
    """`size` replaces the size that loops, or a program, are timed at."""

    file: Path
    name: str
    size: int | None = None

    @property
    def is_arrays(self) -> bool:
        return not hasattr(_load(self.file), "SIZES")

    @property
    def is_program(self) -> bool:
        return hasattr(_load(self.file), "TOPICS")

    @property
    def is_model(self) -> bool:
        return self._neighbour("torch").exists()

    @property
    def is_loops(self) -> bool:
        return not (self.is_arrays or self.is_program)

    @property
    def topic(self) -> str:
        topics, function = _load(self.file).TOPICS, self.function()
        return next(topic for topic, rows in topics.items() if any(row[0] is function for row in rows))

    @property
    def is_contraction(self) -> bool:
        return self.name in _load(self.file).CONTRACTIONS

    def function(self, numpy: ModuleType | None = None) -> Callable[..., Any]:
        """The function, from a copy of its module in which `np` means `numpy` if that is given."""
        module = _load(self.file) if numpy is None else _load(self.file, np=numpy)
        function: Callable[..., Any] = module.WORKLOADS[self.name][0]
        return function

    def decorated(self, decorator: Callable[..., Any]) -> Callable[..., Any]:
        """The function, from a copy of its module in which its helpers have the decorator too."""
        module = _load(self.file, _decorator=decorator)
        names = vars(module)
        names |= {name: decorator(value) for name, value in names.items() if type(value) is FunctionType}
        function: Callable[..., Any] = decorator(module.WORKLOADS[self.name][0])
        return function

    def in_scipy(self) -> Callable[..., Any] | None:
        """SciPy's routine for the same job, if there is one."""
        return _load(self.file).IN_SCIPY.get(self.name) if self.is_program else None

    def with_prange(self, prange: object = range) -> Callable[..., Any] | None:
        """The variant with parallel loops, if there is one."""
        file = self._neighbour("prange")
        return _load(file, prange=prange).VARIANTS.get(self.name) if file.exists() else None

    def in_torch(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(_load(self._neighbour("torch")), self.function().__name__)
        return function

    def _neighbour(self, kind: str) -> Path:
        return self.file.with_name(f"_{self.file.stem}_{kind}.py")

    def inputs(self) -> list[Any]:
        """Fresh arguments, which are the same in every process."""
        module = _load(self.file)
        sizes = [] if self.is_arrays else [self.size or module.SIZES[self.name]]
        return list(module.WORKLOADS[self.name][1](np.random.default_rng(SEED), *sizes))


def bundled_files() -> list[Path]:
    return sorted(file for file in BUNDLED.glob("*.py") if not file.name.startswith("_"))


def workloads_in(files: Iterable[Path]) -> list[Workload]:
    return [Workload(file, name) for file in files for name in _load(file).WORKLOADS]


@cache
def _load(file: Path, **replaced: object) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"workloads{_load.cache_info().misses}_{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module).update(replaced)
    return module
