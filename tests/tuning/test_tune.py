import io
import json
import sys
from dataclasses import replace

import numpy as np
import platformdirs
import pytest

import looptc as lt
from looptc.api.handles import record_of
from looptc.pipeline import load
from looptc.runtime.cache import version, winners
from looptc.schedule.cpu.preferences import Preferences
from looptc.tools.tuning import search, tuner
from looptc.tools.tuning.agreement import agrees, rounding_allowance
from looptc.tools.tuning.bench import Bench
from tests.runtime.processes import run_script

X = np.random.default_rng(0).random(1003, np.float32)
# Every search here runs out of candidates long before this.
AMPLE = 600


def scale(x):
    return x * 2 + 1


@pytest.fixture(autouse=True)
def rigged(monkeypatch):
    """One register wins every race, whatever the machine is doing. The calls are still made."""

    def candidate(preferences, consulted, time):
        def rigged_time():
            time()
            return 1 if preferences.registers == 1 else 1.5

        return search.Candidate(preferences, consulted & {"registers"}, rigged_time)

    monkeypatch.setattr(tuner, "Candidate", candidate)
    monkeypatch.setattr("looptc.tools.tuning.bench._TURN_SECONDS", 0)


@pytest.fixture
def compiled_scripts(monkeypatch):
    scripts = []

    def spy(compilation, target):
        scripts.append(compilation.history.script)
        return load(compilation, target)

    monkeypatch.setattr(tuner, "load", spy)
    return scripts


def script(function=scale, x=X, **options):
    return lt.jit(function, **options).lower(x).auto_schedule().script()


def tuned(**options):
    return lt.jit(scale, **options).lower(X).tune(X, seconds=AMPLE).script()


def test_the_winner_is_used_from_then_on(compiled_scripts):
    untuned = lt.jit(scale).lower(X).compile().source("llvm")
    automatic, winner = script(), tuned()
    assert winner != automatic
    assert len(set(compiled_scripts)) == len(compiled_scripts) > 3
    compiled_scripts.clear()
    assert (tuned(), script(), compiled_scripts) == (winner, winner, [])
    function = lt.jit(scale)
    np.testing.assert_allclose(function(X), scale(X))
    code = function.variants[0].source("llvm")
    assert code == function.lower(X).auto_schedule().compile().source("llvm") != untuned


def test_a_new_process_uses_the_winner_if_it_has_as_many_threads():
    automatic, winner = script(), tuned()
    source = """
        import numpy as np, looptc as lt
        def scale(x):
            return x * 2 + 1
        print(lt.jit(scale).lower(np.ones(1003, np.float32)).auto_schedule().script())
    """
    threads = winners.thread_pool().size
    assert run_script(source, LOOPTC_NUM_THREADS=str(threads)) == winner.strip()
    assert run_script(source, LOOPTC_NUM_THREADS=str(threads + 1)) == automatic.strip()


def test_other_programs_and_versions_miss(monkeypatch):
    def namesake(x):
        return x * 3 + 1

    namesake.__name__ = "scale"
    others = [{"function": namesake}, {"x": X[1:]}, {"x": X.astype(float)}, {"strict_fp": True}]
    automatic, before = script(), [script(**other) for other in others]
    tuned()
    assert [script(**other) for other in others] == before
    monkeypatch.setattr(version, "_code_version", lambda: "another")
    assert script() == automatic


def test_a_symbolic_program_is_tuned_for_each_size_and_uses_the_latest(monkeypatch):
    program, first = lt.jit(scale, dynamic=True).lower(X), tuned(dynamic=True)
    monkeypatch.setattr(tuner, "find_winner", lambda *arguments: Preferences(registers=8))
    second = program.tune(X[:50]).script()
    assert script(dynamic=True) == second != first
    assert program.tune(X).script() == first == script(dynamic=True)


def test_looking_up_an_untuned_program_builds_no_key_and_no_folder(monkeypatch, cache):
    monkeypatch.setattr(winners, "outline_key", None)
    assert "vectorize" in script()
    assert not cache.exists()


def test_a_damaged_entry_is_a_miss_and_is_replaced(cache):
    automatic, winner = script(), tuned()
    (file,) = (cache / "tuning").iterdir()
    text = file.read_text()
    (record,) = json.loads(text)
    changes = [{"registers": value} for value in (True, 1.0, -1, "1", [1], 1 << 40)] + [{"unknown": 1}]
    altered = [json.dumps([{**record, "preferences": record["preferences"] | change}]) for change in changes]
    for damaged in [*altered, "", "null", "[1]", "[{}]", '{"a": 1}', "\xff\0", "[" * 100_000, text[:-20]]:
        file.write_bytes(damaged.encode("latin-1"))
        assert script() == automatic, damaged[:200]
    assert tuned() == winner
    assert file.read_text() == text


def test_the_default_folder_is_the_users_own(monkeypatch, cache):
    monkeypatch.delenv("LOOPTC_CACHE_DIR")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name, **options: cache / name)
    tuned()
    made = list(cache.rglob("*"))
    assert {path.suffix for path in made} == {"", ".bin", ".json"}
    assert not any(path.stat().st_mode & 0o077 for path in made)


def test_an_unwritable_folder_keeps_the_winner_for_this_process(cache):
    cache.write_text("a file is in the way")
    assert script() != tuned() == script()


def test_a_user_without_a_home_can_compile(monkeypatch):
    def homeless(name, **options):
        raise RuntimeError("no home")

    monkeypatch.delenv("LOOPTC_CACHE_DIR")
    monkeypatch.setattr(platformdirs, "user_cache_path", homeless)
    np.testing.assert_allclose(lt.jit(scale)(X), scale(X))


def test_nothing_is_remembered_if_nothing_was_compared(cache):
    assert lt.jit(scale).lower(X).tune(X, seconds=1e-9).script() == script()
    assert not (cache / "tuning").exists()


@pytest.mark.parametrize("compiler", [lt.jit, lt.kernel])
def test_written_arguments_stay_as_they_were(compiler):
    def accumulate(pair, factor):
        pair["total"][...] += pair["step"] * factor

    whole = np.random.default_rng(0).random((9, 70))
    whole[2, 3] = np.nan
    pair, before = {"total": whole[::-2, 1:], "step": np.ones((5, 69))}, whole.copy()
    schedule = compiler(accumulate).lower(pair, factor=2.0).tune(pair, factor=2.0, seconds=AMPLE)
    np.testing.assert_array_equal(whole, before)
    schedule.compile()(pair, factor=2.0)
    np.testing.assert_array_equal(pair["total"], before[::-2, 1:] + 2)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12.0).reshape(3, 4).T,
        np.arange(24.0).reshape(4, 6)[::-1, 1::2],
        np.zeros(41, np.uint8)[1:].view(np.float64),
        np.arange(5, dtype=">f8"),
        np.array(1.0),
    ],
)
def test_each_call_gets_the_original_values_in_the_original_layout(array):
    def increment(x):
        x[...] += 1
        seen.append(x)

    seen, program = [], lt.jit(lambda x: x.__setitem__(..., x + 1)).lower(array)
    bench = Bench(record_of(program).trace, [array], {})
    bench.seconds(increment)
    np.testing.assert_array_equal(bench.answer(increment)[0], array + 1)
    layouts = {(x.strides, x.dtype, x.ctypes.data % 64) for x in (array, *seen)}
    assert len(layouts) == 1


def test_a_wrong_candidate_cannot_win(monkeypatch):
    program = lt.jit(scale).lower(X)
    fastest = replace(record_of(program), choice=Preferences(registers=1)).history.script
    wrong = record_of(lt.jit(lambda x: scale(x) + 1e-6).lower(X).compile())

    def miscompile(compilation, target):
        return wrong if compilation.history.script == fastest else load(compilation, target)

    monkeypatch.setattr(tuner, "load", miscompile)
    with pytest.warns(RuntimeWarning, match="passed over 1 of"):
        assert program.tune(X, seconds=AMPLE).script() != fastest


@pytest.mark.filterwarnings("error")
def test_a_sum_that_drifts_in_the_plain_loops_can_be_tuned():
    x = np.full(1_000_000, 0.1, np.float32)
    program = lt.jit(lambda x: x.sum()).lower(x)
    assert program.schedule().compile()(x) != pytest.approx(1e5, rel=1e-3)
    automatic, winner = program.auto_schedule(), program.tune(x, seconds=AMPLE)
    assert winner.script() != automatic.script()
    assert winner.compile()(x) == pytest.approx(1e5, rel=1e-6)


def test_agreement():
    expected = [np.array([np.nan, np.inf, 100, 0])]
    assert agrees([np.array([np.nan, np.inf, 100, 0.05])], expected, 1e-3, [100])
    assert agrees([np.array([np.nan, np.inf, 100.05, 0])], expected, 1e-3, [0])
    for wrong in ([0, np.inf, 100, 0], [np.nan, -np.inf, 100, 0], [np.nan, np.inf, 100, 0.2], [np.nan]):
        assert not agrees([np.array(wrong)], expected, 1e-3, [100])
    assert not agrees([np.array([10**6 + 1])], [np.array([10**6])], 1e-3, [0])


def test_a_mask_widens_no_other_elements_allowance():
    x = np.random.default_rng(0).standard_normal((64, 64), np.float32) * 100
    program = lt.jit(lambda x: np.where(np.tri(64, dtype=bool), x @ x, -1e9)).lower(x)
    bench, compiled = Bench(record_of(program).trace, [x], {}), program.compile()
    limits = rounding_allowance(program._loops), bench.scales(compiled)
    (answer,), expected = bench.answer(compiled), bench.answer(program.schedule().compile())
    assert agrees([answer], expected, *limits)
    answer[0, 0] += 1000
    assert not agrees([answer], expected, *limits)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, capsys, terminal):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    tuned()
    assert "best 1.50x" in stream.getvalue() if terminal else not stream.getvalue()
    assert not capsys.readouterr().out


@pytest.mark.parametrize("seconds", [0, -1, np.nan, np.inf, "3", None, True])
def test_a_bad_budget_is_refused(seconds):
    with pytest.raises(ValueError, match="seconds"):
        lt.jit(scale).lower(X).tune(X, seconds=seconds)


@pytest.mark.parametrize(
    "arguments", [(), (X, X), (X[1:],), (X.astype(float),), ([X],), (lt.tensor(1003, "f"),)]
)
def test_arguments_that_do_not_fit_are_refused_even_after_tuning(arguments, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tuner, "find_winner", lambda *arguments: Preferences())
        tuned()
    with pytest.raises((lt.TraceError, lt.ShapeError)):
        lt.jit(scale).lower(X).tune(*arguments)
