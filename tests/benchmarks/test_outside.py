"""The runner of other people's code, on a small repository of its own."""

import os

import pytest

from benchmarks.outside import speed
from benchmarks.outside.__main__ import main
from benchmarks.outside.catalogue import BUNDLED, entries_of

LIBRARY = """
import heapq
import os
import random

import numpy as np
from numba import njit, prange

from looptc.frontend.tracer.context import is_tracing


def is_jitted(function):
    return is_tracing() or hasattr(function, "explain")


@njit(parallel=True)
def doubled(x):
    for i in prange(len(x)):
        x[i] *= 2


def smallest(x):
    return heapq.nsmallest(2, x[:9].tolist())


def unwritten_tail(x):
    result = np.empty(len(x) + 9)
    result[:-9] = x
    return result


class Smoother:
    level = 0.0

    def update(self, x):
        self.level = self.level * 0.9 + np.exp(x) * x + np.random.rand()
        print(self.level.sum())

    def other_state(self, x):
        self.level += 1
        self.is_late = self.level > 2 and is_jitted(Smoother.other_state)


def other_result(x):
    return x + is_jitted(other_result)


def other_argument(x):
    x += is_jitted(other_argument)


def other_error(x):
    if x[0] > 0.6:
        raise ValueError(is_jitted(other_error))


def other_print(x):
    print(0.5 + is_jitted(other_print))


def other_draws(x):
    np.random.rand(is_jitted(other_draws) + 1)


def other_choices(x):
    random.choices("ab", k=is_jitted(other_choices))


def other_items(x):
    yield is_jitted(other_items)


def always_fails(x):
    raise ValueError


def exits(x):
    os._exit(3)
"""
VERDICTS = {
    "doubled": "native",
    "smallest": "Python",
    "unwritten_tail": "native",
    "Smoother.update": "partly",
    "exits": "crash",
    "always_fails": "bad entry",
    "Smoother.other_state": "WRONG",
    **{
        f"other_{part}": "WRONG"
        for part in ("result", "argument", "error", "print", "draws", "choices", "items")
    },
}
LISTING = f"""
from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import new


def inputs(name):
    return lambda rng: (*[new("sample.core:Smoother")] * ("." in name), rng.random(50_000))


INPUTS = {{name: inputs(name) for name in {list(VERDICTS)}}}
REPOSITORY = Repository("https://example.org/sample", "0" * 40, {{"sample.core": INPUTS}})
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
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    def run(*words, command=main):
        return command([str(tmp_path), *words], f"{tmp_path.name}_listings"), capsys.readouterr().out

    return run


def test_verdicts(run):
    status, printed = run("sample")
    assert status == 1
    rows = printed.partition("\n\n")[0].splitlines()
    assert {row.split("sample.core:")[1].split()[0]: row[:14].strip() for row in rows} == VERDICTS


def test_a_function_that_agrees_in_python_passes_but_is_not_counted_as_compiled(run):
    status, printed = run("smallest")
    assert status == 0
    assert printed.endswith("Outcomes\n1 Python\n")


def test_what_a_gpu_refuses_is_no_failure(run):
    status, printed = run("doubled", "Smoother.update", "--target", "cuda-sim")
    assert status == 0
    assert printed.endswith("Outcomes\n1 native, 1 refused\n")


def test_every_bundled_function_is_listed_once_at_a_whole_commit():
    entries = entries_of(BUNDLED)
    assert len({entry.name for entry in entries}) == len(entries) > 200
    assert {len(entry.repository.commit) for entry in entries} == {40}


@pytest.mark.parametrize(("name", "status"), [("smallest", 0), ("other_result", 1)])
def test_only_a_function_that_agrees_is_timed(run, tmp_path, name, status):
    # The peer's process imports Numba, which the tests do not install.
    (tmp_path / "numba.py").write_text("prange = range\ndef njit(**options): return lambda f: f\n")
    found, printed = run(name, "--rounds=1", "--seconds=0", command=speed.main)
    assert (found, "first call" in printed.splitlines()[0]) == (status, not status)
