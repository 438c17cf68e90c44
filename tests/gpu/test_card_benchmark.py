"""What `python -m benchmarks.gpu` does when something fails or hangs, and what it reports."""

import importlib.util
import os
import select
import sys
import time
from types import SimpleNamespace

import pytest

from benchmarks.gpu import card_tests
from benchmarks.gpu.__main__ import _rows
from benchmarks.gpu.engines import GpuProcess
from benchmarks.gpu.report import Row, report
from benchmarks.gpu.workloads import WORKLOADS
from benchmarks.measure import NoTiming, Timing
from benchmarks.process import EngineFailure
from tests.runtime.processes import run_script


class FaultsInSoftmax:
    """As in CUDA, every call fails from then on, until the process ends."""

    name, is_lost = "looptc", False

    def __init__(self):
        self.jobs = []

    def first_call(self, job):
        self.jobs.append((job.name, job.engine))
        self.is_lost |= job.name == "softmax"
        if self.is_lost:
            raise EngineFailure("illegal address")
        return 1.0, []

    def verdict(self):
        return None, 1000

    def round(self, seconds):
        return 0.002

    def close(self):
        self.is_lost = False


def rows_of(team, *names):
    options = SimpleNamespace(rounds=1, seconds=0)
    return _rows([WORKLOADS[name] for name in names], [team], options, 1e9, time.monotonic() + 1000)


def test_a_fault_costs_one_workload_and_each_outcome_is_shown_at_once(capsys):
    rows = rows_of({"looptc": FaultsInSoftmax()}, "softmax", "swiglu")
    for shown in ("softmax, looptc: failed, illegal address", "swiglu, looptc: 2.000 ms"):
        next(rows)
        assert capsys.readouterr().err.startswith(shown)


def test_each_engine_gets_just_the_workloads_that_it_takes():
    team = {"jax": FaultsInSoftmax(), "Inductor": FaultsInSoftmax()}
    product, compaction = rows_of(team, "byte_product", "compaction")
    assert (list(product.outcomes), list(compaction.outcomes)) == (
        ["jax", "Inductor", "cuBLAS"],
        ["Inductor"],
    )
    assert team["Inductor"].jobs[1] == ("byte_product", "cuBLAS")


def test_an_engine_that_hangs_is_ended_at_the_deadline(tmp_path):
    class Hangs(GpuProcess):
        server, settings = "sleeper", (("PYTHONPATH", str(tmp_path)),)

    (tmp_path / "sleeper.py").write_text("import time; time.sleep(1000)")
    start = time.monotonic()
    with pytest.raises(EngineFailure, match="it hung"):
        Hangs("looptc", start + 0.2).first_call(WORKLOADS["softmax"])
    assert time.monotonic() - start < 15


def test_tests_that_hang_are_ended_with_their_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(card_tests, "_SUMMARY_SECONDS", 0.1)
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(pipe, opener=lambda path, _: os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as held:
        assert card_tests.run_within(0.5, ["sh", "-c", f"trap '' INT; sleep 1000 > '{pipe}' & wait"]) is None
        # The pipe ends when its writer does.
        assert select.select([held], [], [], 15)[0]
    assert card_tests.run_within(100, [sys.executable, "-c", "exit(5)"]) == 5


def test_the_files_that_are_collected_hold_every_test_for_a_card(request):
    """It checks as much of the suite as this run has collected."""
    files = set(card_tests.files())
    assert {item.path for item in request.session.items if item.get_closest_marker("gpu")} <= files
    names = {file.name for file in files}
    assert {"test_libraries.py", "test_products.py"} <= names and "test_notebooks.py" not in names


def test_the_report_sets_each_speed_beside_its_target():
    def row(name, **milliseconds):
        outcomes = {
            engine: Timing(engine, ms / 1e3, 1) if ms else NoTiming(engine, "wrong", "it is off")
            for engine, ms in milliseconds.items()
        }
        return Row(WORKLOADS[name], outcomes, 0.001)

    rows = [
        row("half_product", looptc=4, symbolic=8, tuned=2, Inductor=4, cuBLAS=3),
        row("softmax", looptc=1, jax=2, Inductor=8),
        row("swiglu", looptc=4, Inductor=4),
        row("max_pool", looptc=None, Inductor=4),
        row("time_loop", looptc=1, Inductor=100),
    ]
    text = " ".join(report(rows).split())
    for line in (
        "| half_product | 4.000 | 8.000 | 2.000 | missing | 4.000 | 3.000 | - | 1.00x | 0.75x |",
        "- max_pool, looptc, wrong: it is off",
        "| memory-bound, over a copy | 2 of 3 | 0.50x | 0.25x | 0.90x | 1 of 3 |",
        "| over Inductor | 3 of 4 | 2.00x | 1.00x | 1.00x | 3 of 4 |",
        "| float16 product, over cuBLAS | 1 of 1 | 0.75x | 0.75x | 0.60x | 1 of 1 |",
        "| the same at symbolic sizes | 1 of 1 | 0.38x | 0.38x | 0.60x | 0 of 1 |",
        "| over the best peer | 3 of 4 | 1.14x | 0.75x | - | - |",
        "| tuned over untuned | 1 of 1 | 2.00x | 2.00x | - | - |",
    ):
        assert line in text


@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["torch", "jax"])), reason="it needs the peers")
def test_the_judge_accepts_numpy_and_jax_and_finds_a_wrong_result():
    # In a process of its own, so that the peers' threads stay out of tests that fork.
    run_script("""
    import os
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax, numpy as np
    from benchmarks.gpu import cooperative, hosted, in_jax, reference
    from benchmarks.gpu.counts import HostGenerator
    from benchmarks.gpu.workloads import INPUTS, WORKLOADS
    import torch

    for name in cooperative.WORKLOADS | hosted.WORKLOADS:
        workload, inputs = WORKLOADS[name], INPUTS[name](HostGenerator(24))
        tensors = [torch.from_dlpack(jax.numpy.asarray(x)) for x in inputs]
        right = jax.numpy.asarray(workload.function()(*inputs))
        assert reference.judge(workload, tensors, right)[0] is None, name
        assert reference.judge(workload, tensors, right * 2)[0], name
        if name != "compaction":
            result = jax.jit(in_jax.function_of(workload))(*inputs)
            assert reference.judge(workload, tensors, result)[0] is None, name
    """)
