"""The runner of other people's code, on a small repository of its own."""

import pytest

from benchmarks.outside.__main__ import main
from benchmarks.outside.catalogue import BUNDLED, entries_of

LIBRARY = """
import heapq

import numpy as np
from numba import njit, prange


@njit(parallel=True)
def doubled(x):
    for i in prange(len(x)):
        x[i] *= 2


def smallest(x):
    return heapq.nsmallest(2, x)


def two_faced(x):
    from looptc.frontend.tracer.context import is_tracing
    return x + is_tracing()
"""
LISTING = """
from benchmarks.outside.catalogue import Repository

INPUTS = dict.fromkeys(["doubled", "smallest", "two_faced"], lambda rng: (rng.random(5),))
REPOSITORY = Repository("https://example.org/sample", "0" * 40, {"sample.core": INPUTS})
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    files = {
        "sample/sample/__init__.py": "raise ImportError('imports everything')",
        "sample/sample/core.py": LIBRARY,
        f"{tmp_path.name}_listings/sample.py": LISTING,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda name: (main([str(tmp_path), name], f"{tmp_path.name}_listings"), capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "status", "verdict"),
    [("doubled", 0, "agrees"), ("smallest", 0, "refused"), ("two_faced", 1, "WRONG")],
)
def test_verdicts(run, name, status, verdict):
    found, printed = run(name)
    assert found == status
    assert printed.endswith(f"static: 1 {verdict}\ndynamic: 1 {verdict}\n")


def test_every_bundled_function_is_listed_once_at_a_whole_commit():
    entries = entries_of(BUNDLED)
    assert len({entry.name for entry in entries}) == len(entries) > 100
    assert {len(entry.repository.commit) for entry in entries} == {40}
