"""The `looptc` command, as a user types it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from looptc.cli import bench
from looptc.cli.main import main
from looptc.runtime.cache.folder import file_in, write_atomically
from looptc.tools.view.pages import STAGES

MODEL = """\
import numpy as np
import looptc as lt
from neighbour_of_model import ONE

print("loading")

@lt.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)

def total(x, scale=ONE):
    for i in range(1, len(x)):
        if x[i] > 0:
            x[i] += x[i - 1] * scale

def nested(pair, shift, *, axis):
    return (pair["table"][pair["where"]] + shift).sum(axis=axis)

def drifting(x):
    return x + __import__("looptc").frontend.tracer.context.is_tracing()

def interrupted(x):
    raise KeyboardInterrupt

if __name__ == "__main__":
    raise SystemExit("ran as a script")
"""
FILES = {
    "model.py": MODEL,
    "neighbour_of_model.py": "ONE = 1.0\n",
    "syntax.py": "x = 1\ndef f(:\n",
    "imports.py": "import no_such_module\n",
    "exits.py": "raise SystemExit(0)\n",
}


@pytest.fixture
def looptc(tmp_path, monkeypatch, capsys):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(bench, "_SECONDS", 0.01)

    def run(line):
        try:
            code = main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("model.py:softmax float32[n,768]", "def softmax(x: float32[n, 768]):"),
        ("model.py:softmax --stage steps float32[n,768]", "vectorize("),
        ("model.py:softmax float32[8,32] --stage ptx --arch sm_90", ".target sm_90"),
        ("model.py:total float64[n] --kernel -1e-3", "for i in range(1, n):"),
        ("""model.py:nested '{"table": int8[4,3], "where": int64[2]}' 'int8(1)' axis=0""", "int64[3]"),
    ],
)
def test_show_prints_the_stage_and_nothing_else(looptc, line, expected):
    code, out, err = looptc(f"show {line}")
    assert (code, err) == (0, "loading\n")
    assert expected in out and "loading" not in out


def test_show_writes_a_page(looptc):
    assert looptc("show model.py:softmax float32[4,8] --html page.html")[:2] == (0, "")
    page = Path("page.html").read_text(encoding="utf-8")
    assert all(STAGES[stage] in page for stage in ("graph", "loops", "scheduled", "asm"))


@pytest.mark.parametrize(
    "line",
    [
        "model.py:total float64[50] scale=0.5 --kernel",
        """model.py:nested '{"table": complex64[4,3], "where": int64[20]}' 'float32[()]' axis=0""",
    ],
)
def test_bench_checks_and_times(looptc, line):
    code, out, _ = looptc(f"bench {line}")
    assert code == 0
    time = r" +[\d.]+ [mµn]?s\n"
    assert re.fullmatch(rf"results +agree\nfirst call{time}compiled{time}plain{time}speed-up +[\d.]+x\n", out)


@pytest.mark.parametrize(
    ("line", "code", "expected"),
    [
        ("show missing.py:f", 1, "cannot read missing.py: No such file"),
        ("show syntax.py:f", 1, "\n  syntax.py:2    def f(:"),
        ("show imports.py:f", 1, "'no_such_module'\n  imports.py:1    import no_such_module"),
        ("show exits.py:f", 1, "exits when it is imported"),
        ("show model.py:sofmax", 1, "are: softmax, total, nested, drifting, interrupted."),
        ("show model.py:softmax float32[4] --html missing/page.html", 1, "missing/page.html"),
        ("bench model.py:drifting float32[4]", 1, "differs from the plain Python\n  result["),
        ("show model.py", 2, "FILE:FUNCTION"),
        ("show model.py:softmax", 2, "missing a required argument: 'x'"),
        ("show model.py:softmax float32[4", 2, "not well formed"),
        ("show model.py:softmax float32[-4]", 2, "`-4` is not a dimension"),
        ("show model.py:softmax float[4]", 2, "`float` is not one of the types"),
        ("show model.py:softmax 'int8(300)'", 2, "out of bounds"),
        ("show model.py:softmax x=1 x=2", 2, "given twice"),
        ("show model.py:softmax float32[4] --arch sm_1", 2, "looptc knows\n  Choose from sm_75"),
        ("show model.py:softmax float32[4] --stage ptx --target cpu", 2, "for a GPU"),
        ("show model.py:softmax float32[4] --stag asm", 2, "unrecognized arguments: --stag"),
        ("bench model.py:softmax float32[n]", 2, "`n` must be a number"),
        ("cache --tuning", 2, "goes with"),
        ("", 2, "COMMAND"),
        ("show model.py:interrupted float32[4]", 130, ""),
    ],
)
def test_errors(looptc, line, code, expected):
    found, out, err = looptc(line)
    assert (found, out) == (code, "")
    assert expected in err and "Traceback" not in err


def test_the_examples_in_the_help_parse(looptc):
    helps = "".join(looptc(f"{command} --help")[1] for command in ("", "show", "bench"))
    examples = set(re.findall(r"^  looptc ((?:show|bench) .*)", helps, re.MULTILINE))
    assert len(examples) > 3
    for example in examples:
        assert "cannot read absent.py" in looptc(re.sub(r"\w+\.py", "absent.py", example))[2]


def test_info(looptc, cache, monkeypatch):
    monkeypatch.setenv("LOOPTC_NUM_THREADS", "5")
    code, out, _ = looptc("info")
    rows = dict(re.findall(r"^(\w+) +(.*)", out, re.MULTILINE))
    assert (code, rows["threads"], rows["cache"]) == (0, "5", str(cache))
    assert {"looptc", "numpy", "LLVM", "CPU", "features", "GPU"} <= rows.keys()


def test_clearing_keeps_tuned_winners_unless_asked_and_never_takes_other_files(looptc, cache):
    code, winner = (file_in(section, "0" * 32) for section in ("code", "tuning"))
    others = [cache / "notes.txt", cache / "code" / "weights.bin", cache / "tuning" / "mine.json"]
    for file in (code, winner, *others):
        write_atomically(file, bytes(100))
    assert "code      1 file, 100 B\ntuning    1 file, 100 B" in looptc("cache")[1]
    assert "code      0 files, 0 B\ntuning    1 file" in looptc("cache clear")[1]
    assert (code.exists(), winner.exists()) == (False, True)
    assert looptc("cache clear --tuning")[0] == 0
    assert not winner.exists() and all(file.exists() for file in others)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command, root = [sys.executable, "-m", "looptc", "cache"], Path(__file__).parents[2]
    finished = subprocess.run(command, cwd=root, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")
