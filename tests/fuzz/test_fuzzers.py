"""A seeded slice of each fuzzer. `python -m tests.fuzz KIND --seed SEED` shrinks a failure."""

import pytest

from looptc.schedule.steps import Steps
from tests.fuzz.campaign import run_campaign
from tests.fuzz.primitives import PRIMITIVES
from tests.fuzz.summary import Summary

# The slices are not timed. This only ends a compile that never would.
ENDLESS_COMPILE_SECONDS = 300


def agreeing(kind, count, target="cpu"):
    summary = Summary()
    for trial in run_campaign(kind, range(count), target, compile_limit=ENDLESS_COMPILE_SECONDS):
        summary.add(trial)
    reports = [f"seed {trial.seed}: {trial.verdict.details}" for trial in summary.failures]
    assert not reports, "\n".join([str(summary), *reports])
    assert summary.statuses["agrees"] >= count * 3 // 4, str(summary)
    return summary


def passes_reached(summary):
    return {*summary.passes, *summary.passes_when_lowered}


def test_nests():
    summary = agreeing("nests", 24)
    assert passes_reached(summary) >= {"isolate_pivots", "merge_neighbours", "coalesce"}
    assert set(summary.passes) >= {"tile_dependent_loops", "use_vectors", "use_threads"}


def test_chains():
    summary = agreeing("chains", 6)
    assert passes_reached(summary) >= {"coalesce", "use_vectors", "use_threads", "tile_contraction"}


def test_schedules():
    summary = agreeing("schedules", 20)
    assert set(summary.primitives) >= {"transform", "rfactor", "move", "merge", "compute_at", "parallel"}


@pytest.mark.parametrize(("kind", "count"), [("nests", 2), ("chains", 2), ("schedules", 6)])
def test_on_the_simulator(kind, count):
    agreeing(kind, count, "cuda-sim")


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("operations", 16),
        ("arrays", 24),
        ("loops", 12),
        ("programs", 20),
        ("draws", 5),
        ("records", 5),
        ("objects", 4),
    ],
)
def test_small_programs(kind, count):
    agreeing(kind, count)


def test_every_primitive_is_fuzzed():
    public = {name for name in vars(Steps) if not name.startswith("_")}
    assert set(PRIMITIVES) == public - {"blocks", "loops", "copy", "script"}
