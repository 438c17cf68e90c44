"""What `python -m benchmarks.gpu` does after an engine has failed."""

from benchmarks.gpu.__main__ import _measure
from benchmarks.gpu.workloads import WORKLOADS
from benchmarks.process import EngineFailure


class FaultsInSoftmax:
    """As in CUDA, every call fails from then on, until the process ends."""

    name, is_lost = "looptc", False

    def first_call(self, workload):
        self.is_lost |= workload.name == "softmax"
        if self.is_lost:
            raise EngineFailure("illegal address")
        return 1.0, []

    def verdict(self):
        return None, 1000

    def round(self, seconds):
        return 0.002

    def close(self):
        self.is_lost = False


def test_a_fault_costs_one_workload_and_each_outcome_is_shown_at_once(capsys):
    team = [FaultsInSoftmax()]
    for name, shown in (("softmax", "failed, illegal address"), ("swiglu", "2.000 ms")):
        _measure([(WORKLOADS[name], team)], rounds=1, seconds=0, bandwidth=1e9)
        assert capsys.readouterr().err == f"  {name}, looptc: {shown}\n"
