"""The fuzzers notice each kind of failure, outlive it, shrink it and save it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import looptc as lt
from tests.fuzz import rules
from tests.fuzz.arrays import ArrayCase
from tests.fuzz.case import Case
from tests.fuzz.fuzzers import GENERATORS, drafts_of
from tests.fuzz.patches import PATCHES
from tests.fuzz.reference import Step
from tests.fuzz.shrinking import shrink
from tests.fuzz.verdicts import Verdict, judge
from tests.fuzz.workers import Worker

# It differs when compiled, as if the compiler had a fault.
TRACING = "__import__('looptc').frontend.tracer.context.is_tracing()"


def case_of(body, **fields):
    calls = ({"a": "array((40,), 'int64', 'small', 'sliced')"},)
    return Case(f"def f(a):\n    {body}\n", calls, {"target": "cpu"}, **fields)


def _raising(error):
    def compiled(a):
        raise error

    return compiled


def _write_a_zero_between_elements(a):
    np.lib.stride_tricks.as_strided(a, (2,), (a.itemsize,))[1] = 0
    return a + 1


@pytest.mark.parametrize(
    ("compiled", "label"),
    [
        (lambda a: a + 1, "agrees"),
        (lambda a: a + 1 + (np.arange(40) == 39), "wrong: wrong value"),
        (lambda a: a + 1.0, "wrong: wrong type"),
        (lambda a: np.add(a, 1, out=a), "wrong: wrong value"),
        (_write_a_zero_between_elements, "wrong: memory around"),
        (_raising(KeyError("c2")), "internal error: KeyError"),
        (_raising(lt.TraceError("a refusal that no page lists")), "internal error: TraceError"),
        (_raising(lt.LimitError("too deep")), "refused: LimitError: too deep"),
    ],
)
def test_a_verdict(monkeypatch, compiled, label):
    monkeypatch.setattr(lt, "kernel", lambda *_, **__: compiled)
    assert judge(case_of("return a + 1")).label.startswith(label)


def test_a_worker_outlives_a_stray_read_and_a_slow_compile():
    past_the_end = "return np.lib.stride_tricks.as_strided(a, (41,)).sum()"
    endless_trace = case_of(f"return a + (-1.5 in range(10**12 * {TRACING}))")
    with Worker(compile_limit=0.2) as worker:
        assert worker.judge(case_of(past_the_end)).label == "crash: SIGSEGV"
        assert worker.judge(endless_trace).label == "slow compile: in frontend"
        worker.compile_limit = 0
        assert worker.judge(case_of("return a + 1")).status == "agrees"


@pytest.mark.parametrize("kind", GENERATORS)
def test_a_seed_gives_one_case(kind):
    first, again, other = ([*drafts_of(kind, seed)][-1].text() for seed in (0, 0, 1))
    assert first == again != other


def test_a_failure_shrinks():
    def fails_on_a_stride(case):
        return Verdict("wrong" if ", 2):" in case.source and "] += " in case.source else "agrees")

    cases = (next(drafts_of("nests", seed)) for seed in range(100))
    case = next(case for case in cases if fails_on_a_stride(case).is_failure)
    smallest, _ = shrink(case, Verdict("wrong"), fails_on_a_stride, seconds=600)
    assert fails_on_a_stride(smallest).is_failure
    assert len(smallest.source) < len(case.source) / 3


def test_a_saved_script_fails_without_the_tests(tmp_path):
    body = f"for i in range(40): a[i] += {TRACING}\n    return ()"
    case = case_of(body, steps=("split('i', 3)",), patches=tuple(PATCHES))
    (script := tmp_path / "saved.py").write_text(case.script())
    assert "tests." not in case.script()
    environment = os.environ | {"PYTHONPATH": str(Path(lt.__file__).parents[1])}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert "AssertionError: wrong value: a[0]" in done.stderr


def _write_to_argument(x):
    x[0] = 9
    return x[1:]


def _write_to_gap(x):
    x.base[1] = 9
    return x[1:]


@pytest.mark.parametrize(
    ("text", "rule", "values", "wrong"),
    [
        ("a1 + a1", rules.exact, "any", lambda x: np.nextafter(x + x, np.inf)),
        ("a1 - a1", rules.exact, "any", lambda x: -(x - x)),
        ("a1 + a1", rules.exact, "any", lambda x: (x + x).astype(float)),
        ("a1.sum()", rules.total, "quarters", lambda x: np.nextafter(x.sum(), np.inf)),
        ("a1.sum()", rules.total, "any", lambda x: x.sum() + abs(x).sum() * 1e-5),
        ("np.exp(a1)", rules.function, "any", lambda x: np.exp(x) * (1 + 2e-6)),
        ("a1[1:]", rules.exact, "any", lambda x: x[1:].copy()),
        ("a1[1:]", rules.exact, "any", _write_to_argument),
        ("a1[1:]", rules.exact, "any", _write_to_gap),
        ("a1[99]", rules.exact, "any", lambda x: x[0]),
    ],
)
def test_a_small_fault_is_noticed(monkeypatch, text, rule, values, wrong):
    monkeypatch.setattr(lt, "kernel", lambda *_, **__: lambda x: [wrong(x)])
    calls = [{"a1": f"array(9, 'float32', '{values}', 'sliced')"}]
    case = ArrayCase((Step("v2", f"v2 = {text}", rule, text),), ("v2",), ("v2",), calls, {"strict_fp": False})
    with pytest.raises(AssertionError):
        case.check()
