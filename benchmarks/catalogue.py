"""Finds workloads. A module of them has `WORKLOADS`, from name to (function, inputs), and `CONTRACTIONS`."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

BUNDLED = Path(__file__).parent / "workloads"
SEED = 0


@dataclass(frozen=True)
class Workload:
    file: Path
    name: str

    @property
    def is_contraction(self) -> bool:
        return self.name in _load(self.file, None).CONTRACTIONS

    def function(self, numpy: ModuleType | None = None) -> Callable[..., Any]:
        """The function, from a copy of its module in which `np` means `numpy` if that is given."""
        function: Callable[..., Any] = _load(self.file, numpy).WORKLOADS[self.name][0]
        return function

    def inputs(self) -> list[Any]:
        """Fresh arguments, which are the same in every process."""
        return list(_load(self.file, None).WORKLOADS[self.name][1](np.random.default_rng(SEED)))


def bundled_files() -> list[Path]:
    return sorted(file for file in BUNDLED.glob("*.py") if not file.name.startswith("_"))


def workloads_in(files: Iterable[Path]) -> list[Workload]:
    return [Workload(file, name) for file in files for name in _load(file, None).WORKLOADS]


@cache
def _load(file: Path, numpy: ModuleType | None) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"workloads{_load.cache_info().misses}_{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if numpy is not None:
        vars(module)["np"] = numpy
    return module
