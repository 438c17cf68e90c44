import importlib.util

import pytest

from benchmarks.catalogue import BUNDLED, Workload, workloads_in
from benchmarks.engines import ENGINES, NUMBA, OURS
from benchmarks.measure import Measurement, NoTiming, Timing
from benchmarks.reference import Reference, arrays_of
from benchmarks.report import report
from tests.benchmarks.test_loops import rows

FILE = BUNDLED / "programs.py"
CLIFFS = BUNDLED / "cliffs.py"
SIZE = 19


def fault_of(engine, name, file=FILE):
    """Of a second call, which must start as the first did."""
    workload = Workload(file, name, SIZE)
    call = ENGINES[engine].prepare(workload)
    call()
    call.restore()
    results = arrays_of(call())
    return Reference(workload).fault_in(results)


@pytest.mark.parametrize("name", [workload.name for workload in workloads_in([FILE])])
def test_compiles_whole_and_agrees_with_python(name):
    assert fault_of(OURS, name) is None


@pytest.mark.parametrize("name", [workload.name for workload in workloads_in([CLIFFS])])
def test_a_cliff_compiles_whole_and_agrees_with_python(name):
    assert fault_of(OURS, name, CLIFFS) is None


def test_scipy_does_the_same_job():
    assert fault_of("scipy", "median_filter") is None


@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="Numba is not installed")
@pytest.mark.parametrize("name", ["metropolis", "highest_hailstone"])
def test_numba_gets_the_same_draws_and_compiles_helpers(name):
    assert fault_of(NUMBA, name) is None


@pytest.mark.parametrize("name", ["split_step", "drift", "spring_chain"])
def test_complex_numbers_records_and_fields_are_checked(name):
    workload = Workload(FILE, name, SIZE)
    reference, results = Reference(workload), arrays_of(ENGINES["numpy"].prepare(workload)())
    assert len(results) > 1 and reference.fault_in(results) is None
    for k in range(len(results)):
        assert reference.fault_in([x + 1e-6 * (j == k) for j, x in enumerate(results)])


def test_ratios_use_the_best_peer_and_leave_out_what_failed():
    def measurement(name, *times):
        return Measurement(
            Workload(FILE, name),
            [
                Timing(engine, t, t / 2) if t else NoTiming(engine, "failed", "refused")
                for engine, t in zip(engines, times, strict=False)
            ],
        )

    engines = [OURS, "numpy", NUMBA, "scipy"]
    times = [("kalman", 1, 9, 2), ("solve_3x3", None, 1, 1), ("median_filter", 2, 40, None, 16)]
    table = rows(report([measurement(*row) for row in times], engines))
    assert table[2] == ["kalman", "1000.000", "9000.000", "2000.000", "-", "2.00x"]
    assert ["linear algebra", "1 of 2", "2.00x", "2.00x", "0.50"] in table
    assert ["all", "2 of 3", "4.00x", "2.00x", "0.75"] in table
