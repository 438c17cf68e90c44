import importlib.util

import numpy as np
import pytest

from benchmarks import schedules
from benchmarks.__main__ import main
from benchmarks.catalogue import BUNDLED, Workload, workloads_in
from benchmarks.engines import ENGINES, NUMBA, OURS, PRANGE
from benchmarks.measure import CPYTHON_SIZE, Measurement, NoTiming, Timing, measure
from benchmarks.reference import Reference
from benchmarks.report import report
from benchmarks.timing import InPlace, round_seconds

LOOPS = workloads_in([BUNDLED / "loops.py"])

SOURCE = """
def double(a):
    for i in range(a.shape[0]):
        a[i] *= 2


WORKLOADS = {"double": (double, lambda rng, n: [rng.random(n)])}
SIZES = {"double": 100}
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("workloads") / "samples.py"
    path.write_text(SOURCE)
    return path


def rows(text):
    return [
        [cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines() if "|" in line
    ]


def test_arguments_are_restored_before_each_timed_call():
    def spoil(a):
        seen.append(a[0])
        a += 1

    seen = []
    round_seconds(InPlace(spoil, np.zeros(1)), 0)
    assert len(seen) > 1
    assert not any(seen)


@pytest.mark.parametrize("name", [workload.name for workload in LOOPS if workload.with_prange()])
def test_a_prange_may_run_in_any_order(name):
    workload = Workload(BUNDLED / "loops.py", name, size=7)
    backwards = workload.with_prange(lambda *bounds: reversed(range(*bounds)))
    assert Reference(workload).fault_in(InPlace(backwards, *workload.inputs())()) is None


class StandIn:
    """An engine in this process, which is wrong on arrays of one size."""

    def __init__(self, name, wrong_at=None):
        self.name, self.wrong_at = name, wrong_at

    def first_call(self, workload):
        (result,) = InPlace(workload.function(), *workload.inputs())()
        return 1, [result + (len(result) == self.wrong_at)]

    def round(self, seconds):
        return 1


@pytest.mark.parametrize(("wrong_at", "ours"), [(None, Timing), (CPYTHON_SIZE, NoTiming), (100, NoTiming)])
def test_loops_are_checked_at_both_sizes(file, wrong_at, ours):
    measurement = measure(Workload(file, "double"), [StandIn(OURS, wrong_at), StandIn(NUMBA)], 1, 0)
    assert [type(outcome) for outcome in measurement.outcomes] == [ours, Timing]


def test_each_numba_has_a_mean_and_a_worst_ratio():
    def measurement(name, *times):
        outcomes = [Timing(engine, t, 1) for engine, t in zip((OURS, NUMBA, PRANGE), times, strict=False)]
        return Measurement(Workload(BUNDLED / "loops.py", name), outcomes)

    engines = [name for name in ENGINES if name != "looptc dynamic"]
    table = rows(report([measurement("gemm", 1, 8, 3), measurement("gauss_seidel", 2, 4)], engines))
    assert table[3] == ["gauss_seidel", "2000.000", "4000.000", "-", "2.00x", "-"]
    assert ["numba / looptc", "2 of 2", "4.00x", "2.00x", "8.00x"] in table
    assert ["numba prange / looptc", "1 of 2", "3.00x", "3.00x", "3.00x"] in table


@pytest.mark.parametrize(
    ("options", "column"), [(["--dynamic"], "looptc dynamic"), (["--engines", "looptc,numba"], "numba")]
)
def test_the_command(file, capsys, options, column):
    if column == "numba" and not importlib.util.find_spec("numba"):
        pytest.skip("Numba is not installed")
    assert main(["double", "--module", str(file), "--rounds", "1", "--seconds", "0", *options]) == 0
    header, _, row = rows(capsys.readouterr().out)[:3]
    assert dict(zip(header, row, strict=True))[f"{column} / looptc"].endswith("x")


def test_the_schedules_command_times_only_what_agrees(capsys, monkeypatch):
    command = ["split_sum", "--rounds", "1", "--seconds", "0"]
    assert schedules.main(command) == 0
    assert rows(capsys.readouterr().out)[2][4].endswith("x")
    monkeypatch.setattr(schedules, "first_fault", lambda *arguments: "off")
    assert schedules.main(command) == 1
    assert rows(capsys.readouterr().out)[2] == ["split_sum", "-", "wrong", "-", "off", ""]
