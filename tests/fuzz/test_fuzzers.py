"""A seeded slice of each fuzzer. `python -m tests.fuzz KIND --seed SEED` shrinks a failure."""

import pytest

import looptc as lt
from looptc.schedule.steps import Steps
from looptc.simulator.device import Simulator
from tests.fuzz.__main__ import main
from tests.fuzz.campaign import run_campaign
from tests.fuzz.fuzzers import drafts_of
from tests.fuzz.primitives import PRIMITIVES
from tests.fuzz.summary import Summary
from tests.fuzz.verdicts import judge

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


@pytest.mark.parametrize(("kind", "count"), [("nests", 2), ("chains", 2), ("schedules", 6), ("objects", 1)])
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


@pytest.mark.parametrize("kind", ["programs", "objects"])
def test_the_target_is_the_one_that_runs(kind, monkeypatch):
    def run(*arguments):
        raise lt.DeviceError("it reached the simulator")

    monkeypatch.setattr(Simulator, "run", run)
    verdicts = (judge(case) for seed in range(20) for case in drafts_of(kind, seed, "cuda-sim"))
    assert any(verdict.is_failure and "it reached the simulator" in verdict.details for verdict in verdicts)


def test_a_kind_that_no_gpu_takes_is_refused(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["fuzz", "records", "--target", "cuda-sim"])
    with pytest.raises(SystemExit):
        main()
    assert "runs only on the CPU" in capsys.readouterr().err


def test_every_primitive_is_fuzzed():
    public = {name for name in vars(Steps) if not name.startswith("_")}
    assert set(PRIMITIVES) == public - {"blocks", "loops", "copy", "script"}
