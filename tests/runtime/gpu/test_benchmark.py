"""The GPU benchmark, on the fake driver, whose events are always 2 ms apart."""

import math
import threading
import time
from functools import partial
from multiprocessing import Pipe
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import card_tests, engines, events, reference, workloads
from benchmarks.process import serve
from looptc.tools.tuning import tuner
from tests.runtime.gpu.producers import Tensor


class EngineThread(engines.GpuProcess):
    """Another process would not have the fake driver."""

    def _start(self):
        self._connection, theirs = Pipe()
        self._child = threading.Thread(target=serve, args=(partial(engines.prepare, self.name), theirs))
        self._child.start()

    def close(self):
        if self._child:
            self._connection.close()
            self._child.join()


@pytest.fixture
def arguments(fake, monkeypatch):
    monkeypatch.setattr(command, "GpuProcess", EngineThread)
    monkeypatch.setattr(command.importlib.util, "find_spec", lambda package: package == "looptc")
    # The command waits for the default stream. Work on another would outlive its arrays.
    monkeypatch.setattr(Tensor, "stream", events.DEFAULT_STREAM)
    monkeypatch.setattr(events, "BATCH", 2)
    monkeypatch.setattr(events, "COPIED_BYTES", 1_000_000)
    # The real inputs and their judge are PyTorch's.
    monkeypatch.setattr(reference, "inputs_of", lambda workload: [Tensor(fake, np.ones(1000, "f4"))] * 4)
    monkeypatch.setattr(reference, "judge", lambda workload, inputs, result: (None, 28_000))
    return ["adam_step", "--rounds", "1", "--seconds", "0"]


def test_the_command_runs_the_tests_checks_the_results_and_reports(arguments, monkeypatch, capsys):
    ran = []
    monkeypatch.setattr(card_tests, "run_within", lambda seconds, words: ran.append(words) or 0)
    assert command.main(arguments) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert ran[0][-2:] == ["-m", "gpu"] and "The tests passed." in output
    assert "Simulated card (sm_90a), 2 GB/s in a copy." in output
    assert "| adam_step | 1.000 | 1.000 | - | missing | missing | - | 0.01x | - | - |" in output

    monkeypatch.setattr(reference, "judge", lambda workload, inputs, result: ("has other values", 28_000))
    assert command.main([*arguments, "--no-tests"]) == 1
    assert "adam_step, looptc, wrong" in capsys.readouterr().out and len(ran) == 1


def test_what_the_deadline_leaves_out_is_named(arguments, monkeypatch, capsys):
    def inputs_of(workload, usual=reference.inputs_of):
        if workload.name == "haversine":
            clock.monotonic = lambda: math.inf
        return usual(workload)

    monkeypatch.setattr(command, "time", clock := SimpleNamespace(monotonic=time.monotonic))
    monkeypatch.setattr(reference, "inputs_of", inputs_of)
    assert (
        command.main(["--no-tests", "--at-once", "1", arguments[0], "haversine", "softmax", *arguments[1:]])
        == 3
    )
    output = capsys.readouterr().out
    assert "| adam_step " in output and "benchmarks.gpu --no-tests haversine softmax\n" in output


def test_a_wrong_schedule_fails_the_tuning(fake, arguments, monkeypatch, capsys):
    monkeypatch.setattr(engines, "_TUNED_WORKLOADS", ["adam_step"])
    monkeypatch.setattr(engines, "TUNING_SECONDS", 0.5)
    assert command.main([*arguments, "--no-tests"]) == 0
    assert "| tuned over untuned | 1 of 1 |" in " ".join(capsys.readouterr().out.split())

    def search(loops, *rest):
        builder = build(loops, *rest)
        builder.wrong.append("other values")
        return builder

    build = tuner._CandidateBuilder
    monkeypatch.setattr(tuner, "_CandidateBuilder", search)
    # The winner for the first size is remembered.
    monkeypatch.setattr(reference, "inputs_of", lambda workload: [Tensor(fake, np.ones(900, "f4"))] * 4)
    assert command.main([*arguments, "--no-tests"]) == 1
    assert "adam_step, tuned, failed: RuntimeWarning" in capsys.readouterr().out


def test_without_a_card_it_says_so(fake, capsys):
    fake.cards = 0
    assert command.main([]) == 2
    assert "There is no usable GPU, so nothing was tested or timed" in capsys.readouterr().err


def test_every_array_workload_has_a_large_size():
    assert workloads.INPUTS.keys() == workloads.WORKLOADS.keys()
