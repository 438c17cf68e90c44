import importlib.util
import os
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.catalogue import Workload
from benchmarks.chart import chart
from benchmarks.floor import Floor, count_operations, instructions
from benchmarks.measure import Measurement, NoTiming, Timing, measure
from benchmarks.process import EngineProcess, child_environment
from benchmarks.reference import Reference, first_fault
from benchmarks.report import report

SOURCE = """
import os

import numpy as np


def inputs(rng):
    return [rng.random((8, 8), dtype=np.float32)]


def crash(x):
    if os.getpid() != {pid}:
        os._exit(1)
    return x


WORKLOADS = {{
    "tiny": (lambda x: np.exp(x) * 1e-9, inputs),
    "product": (lambda x: x @ x, inputs),
    "cancelling": (lambda x: (x + 1e7) - 1e7, inputs),
    "crash": (crash, inputs),
}}
CONTRACTIONS = {{"product"}}
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("workloads") / "samples.py"
    path.write_text(SOURCE.format(pid=os.getpid()))
    return path


def rows(text):
    return [
        [cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines() if "|" in line
    ]


def test_the_tolerance_follows_the_results_scale(file):
    workload = Workload(file, "tiny")
    reference, right = Reference(workload), workload.function()(*workload.inputs())
    assert reference.fault_in([right]) is None
    assert (reference.read_bytes, reference.written_bytes) == (256, 256)
    for wrong in ([right * 1.01], [right * np.nan], [right[0]], [right.astype(float)], [right, right]):
        assert reference.fault_in(wrong)


def test_a_mask_excuses_no_error_beside_it():
    exact = np.where(np.tri(8, dtype=bool), np.arange(8.0), -1e9)
    assert first_fault([exact + 1e-12], [exact], [exact.dtype]) is None
    assert first_fault([exact + 1e-3], [exact], [exact.dtype]).startswith("result 0 is off by 0.001")


def test_operations_are_counted_from_the_source(file):
    exp = instructions("exp", np.dtype(np.float32))
    assert 10 <= exp <= 30
    assert count_operations(Workload(file, "tiny")) == (exp + 1) * 8**2
    assert count_operations(Workload(file, "product")) == 2 * 8**3


def test_wrong_results_and_crashes_are_reported_and_not_timed(file):
    with closing(EngineProcess("numpy")) as process:
        wrong, crashed, timed = (
            measure(Workload(file, name), [process], 1, 0).of("numpy")
            for name in ("cancelling", "crash", "tiny")
        )
    assert wrong.status == "wrong"
    assert crashed == NoTiming("numpy", "failed", "its process died")
    assert isinstance(timed, Timing)


def test_children_have_no_limit_on_blas_threads(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    assert "OPENBLAS_NUM_THREADS" not in child_environment("cache")


def test_ratios_use_the_best_peer_and_keep_contractions_apart(file):
    def measurement(name, ours, arrays, tensors):
        times = {"looptc": ours, "torch on arrays": arrays, "torch on tensors": tensors}
        outcomes = [Timing(engine, seconds, 1) for engine, seconds in times.items()]
        return Measurement(
            Workload(file, name), [*outcomes, NoTiming("numpy", "wrong", "off")], Floor(1, 2, 1, 4)
        )

    times = [("tiny", 1, 2, 3), ("cancelling", 2, 20, 16), ("product", 1, 0.5, 1)]
    table = rows(report([measurement(*row) for row in times], ["looptc", "numpy", "jax", "torch on arrays"]))
    assert table[2][:7] == ["tiny", "1000.000", "wrong", "missing", "2000.000", "2.00x", "500.000"]
    assert ["fused", "2 of 2", "4.00x", "2.00x", "2.83x"] in table
    assert ["contractions", "1 of 1", "0.50x", "0.50x", "2.00x"] in table


def test_the_chart_has_a_bar_for_each_contest_and_keeps_names_as_text(file):
    def measurement(name, **times):
        return Measurement(Workload(file, name), [Timing(engine, t, 1) for engine, t in times.items()])

    contests = [
        measurement("<b>", looptc=1, numpy=8, jax=4),
        measurement("slow", looptc=2, numpy=1),
        measurement("alone", looptc=1),
    ]
    svg = ElementTree.fromstring(chart(contests))
    assert {"<b>", "4.00x jax", "0.50x numpy"} <= set(svg.itertext())
    faster, slower = ([float(bar.get(key)) for key in ("x", "width")] for bar in svg.findall("{*}rect"))
    assert faster == pytest.approx([sum(slower), 2 * slower[1]], abs=0.2)


def test_the_command(file, capsys, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "jax" else find(name, *rest)
    )
    options = ["--module", str(file), "--engines", "looptc,numpy,jax", "--rounds", "1", "--seconds", "0"]
    assert main(["tiny", *options, "--chart", str(file.with_suffix(".svg"))]) == 0
    assert "tiny" in file.with_suffix(".svg").read_text()
    header, _, row = rows(capsys.readouterr().out)[:3]
    cells = dict(zip(header, row, strict=True))
    assert cells["jax"] == "missing"
    assert cells["best peer / looptc"].endswith("x")


@pytest.mark.parametrize(
    "argv",
    [["nothing"], ["--engines", "fortran"], ["--rounds", "0"], ["--chart", "."], ["--module", "no.py"]],
)
def test_bad_options_are_refused(argv, capsys):
    with pytest.raises(SystemExit):
        main(argv)
    assert "error:" in capsys.readouterr().err
