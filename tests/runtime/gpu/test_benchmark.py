"""The GPU benchmark, on the fake driver, whose events are always 2 ms apart."""

import threading
from functools import partial
from multiprocessing import Pipe
from types import SimpleNamespace

import numpy as np

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import engines, events, reference, workloads
from benchmarks.process import serve
from tests.runtime.gpu.producers import Tensor


class EngineThread(engines.GpuProcess):
    """Another process would not have the fake driver."""

    def _start(self):
        self._connection, theirs = Pipe()
        self._child = threading.Thread(target=serve, args=(partial(engines.prepare, self.name), theirs))
        self._child.start()

    def close(self):
        self._connection.close()
        self._child.join()


def test_the_command_runs_the_tests_checks_the_results_and_reports(fake, monkeypatch, capsys):
    ran = []
    monkeypatch.setattr(command, "GpuProcess", EngineThread)
    monkeypatch.setattr(command.importlib.util, "find_spec", lambda package: package == "looptc")
    monkeypatch.setattr(
        command.subprocess, "run", lambda *a, **k: ran.extend(a) or SimpleNamespace(returncode=0)
    )
    # The command waits for the default stream. Work on another would outlive its arrays.
    monkeypatch.setattr(Tensor, "stream", events.DEFAULT_STREAM)
    monkeypatch.setattr(events, "BATCH", 2)
    monkeypatch.setattr(events, "COPIED_BYTES", 1_000_000)
    # The real inputs and their judge are PyTorch's.
    faults = [None, "result 0 has other values"]
    monkeypatch.setattr(reference, "inputs_of", lambda workload: [Tensor(fake, np.ones(1000, "f4"))] * 4)
    monkeypatch.setattr(reference, "judge", lambda workload, inputs, result: (faults.pop(0), 28_000))
    arguments = ["adam_step", "--rounds", "1", "--seconds", "0"]
    assert command.main(arguments) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert ran[0][-2:] == ["-m", "gpu"]
    assert "Simulated card (sm_90a), 2 GB/s in a copy." in output
    assert "| adam_step | 1.000 | missing | missing | - | 0.014 | 2 GB/s | 71.43x |" in output

    assert command.main([*arguments, "--no-tests"]) == 1
    assert "adam_step, looptc, wrong" in capsys.readouterr().out and len(ran) == 1


def test_without_a_card_it_says_so(fake, capsys):
    fake.cards = 0
    assert command.main([]) == 2
    assert "There is no usable GPU, so nothing was tested or timed" in capsys.readouterr().err


def test_every_array_workload_has_a_large_size():
    assert workloads.INPUTS.keys() == workloads.WORKLOADS.keys()
