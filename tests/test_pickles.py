import copy
import functools
import inspect
import io
import pickle
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from looptc import pickles
from tests.records import history_of
from tests.runtime.processes import run_script
from tests.stored import elements

ROOT = Path(__file__).parents[1]
X = np.arange(12.0).reshape(3, 4)


@lt.kernel(strict_fp=True)
def rows(x, scale):
    """Scales each row by its number."""
    out = np.empty_like(x)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            out[i, j] = x[i, j] * i * scale["by"]
    return out


class Model:
    def __init__(self, weight):
        self.weight = weight

    @lt.jit
    def apply(self, x):
        """Weighs."""
        return x * self.weight


def copied(value):
    return pickle.loads(pickle.dumps(value))


def names_in(data):
    """The classes and functions that opening a pickle needs."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}:{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return names


def test_decorated_functions_and_methods_look_like_the_plain_ones():
    method = Model(2.0).apply
    assert (rows.__name__, rows.__doc__, str(inspect.signature(rows))) == (
        "rows",
        "Scales each row by its number.",
        "(x, scale)",
    )
    assert (method.__name__, method.__doc__, str(inspect.signature(method))) == ("apply", "Weighs.", "(x)")
    assert_array_equal(copied(method)(X), 2 * X)


def test_a_function_keeps_its_options():
    again = copied(lt.jit(rows, target="cuda-sim", dynamic=True))
    assert_array_equal(again(X, {"by": 2}), rows.__wrapped__(X, {"by": 2}))
    assert_array_equal(again(X[:2], {"by": 2}), rows.__wrapped__(X[:2], {"by": 2}))
    (variant,) = again.variants
    assert ".entry" in variant.source("ptx") and copied(rows) is rows


def test_a_callable_keeps_its_guards_its_target_and_its_schedule():
    program = rows.lower(lt.tensor(("n", 4), "float64"), scale={"by": 1.0})
    s = program.schedule()
    s.reorder(*s.loops("out")[::-1])
    for compiled in (s.compile(), program.compile(), program.compile("cuda-sim", "sm_90")):
        data = pickle.dumps(compiled)
        assert names_in(data) == {"looptc.pickles:load", f"{__name__}:rows"}
        again = copied(pickle.loads(data))
        assert again.source("asm") == compiled.source("asm")
        assert_array_equal(again(X, scale={"by": 3.0}), rows.__wrapped__(X, {"by": 3.0}))
        with pytest.raises(lt.ShapeError):
            again(X.T, scale={"by": 3.0})


def test_a_variant_keeps_its_layout_and_symbolic_sizes():
    function = lt.jit(lambda x, axis: x.sum(axis))
    function(X.T, 0), function(X.T[1:], 0)
    again = pickle.loads(cloudpickle.dumps(function.variants[1]))
    assert again.reason == function.variants[1].reason
    assert_array_equal(again(X.T[2:], 0), X.T[2:].sum(0))


# What releases have written. These must always open: add to them, and change none.
STORED_RECORD = {
    "format": 1,
    "kind": "compiled",
    "function": np.multiply,
    "sources": [],
    "is_kernel": False,
    "strict_fp": False,
    "call": ((0, 1), {}),
    "examples": (("array", (3, 4), "<f8", (32, 8)), ("tensor", (4,), "<f8", None)),
    "symbolic": {(0, 0)},
    "fused_for": "cpu",
    "script": "def apply(s):\n    s.split('i', 2)\n",
    "target": "cpu",
    "arch": None,
    "reason": "",
}
STORED_FUNCTION = (
    b"clooptc.pickles\nload\n((dVformat\nI1\nsVkind\nVfunction\nsVfunction\ncnumpy\nmultiply\nsVsources\n(ls"
    b"Vis_kernel\nI00\nsVstrict_fp\nI00\nsVdynamic\nNsVtarget\nNsVis_named\nI00\nstR."
)


def test_stored_pickles_open():
    for function in (pickles.load(STORED_RECORD), pickle.loads(STORED_FUNCTION)):
        assert_array_equal(function(X[:2], X[0]), X[:2] * X[0])
    with pytest.warns(RuntimeWarning, match="no longer applies"):
        compiled = pickles.load({**STORED_RECORD, "script": "def apply(s):\n    s.split('gone', 2)\n"})
    assert_array_equal(compiled(X, X[0]), X * X[0])
    with pytest.raises(pickle.UnpicklingError, match="later release"):
        pickles.load({**STORED_RECORD, "format": pickles.FORMAT + 1})


def test_a_program_of_tensors_needs_no_cloudpickle_and_names_no_class_of_the_compiler():
    A, B, table = lt.tensor(("n", 4), "float64", "A"), lt.tensor(("m", 4), "float64"), np.arange(4.0)
    k, n = lt.reduce_axis(4, "k"), A.shape[0]
    C = lt.compute((n // 2 + n % 2,), lambda i: lt.sum(A[2 * i, k] * table[k], axis=k) / n, name="C")
    left, _ = np.split((A + B)[1 : n - 1].T.astype("f4"), 2)
    s = lt.lower([A, B], {"C": C, "rest": [left > 9, np.add.reduce(A, axis=0) * (1 / n)]}).schedule()
    s.split(s.loops("C")[0], 2)
    compiled = s.compile()
    data = pickle.dumps(compiled)
    assert {name for name in names_in(data) if "looptc" in name or "sympy" in name} == {"looptc.pickles:load"}
    again = copied(pickle.loads(data))
    assert history_of(again).script == s.script()
    np.testing.assert_equal(again(X, X[:1]), compiled(X, X[:1]))


def test_a_stored_program_of_tensors_opens():
    compiled = pickle.loads((ROOT / "tests/stored/tensors-format-1.pickle").read_bytes())
    assert_array_equal(compiled(X), 2 * X[:-1].sum(axis=1)[::-1])


def test_every_kind_of_stored_element_gives_the_program_that_it_gives_today():
    stored, objects = pickle.loads((ROOT / "tests/stored/elements-format-1.pickle").read_bytes())
    for program in (stored, copied(stored), lt.lower(*objects), copied(lt.lower(*objects))):
        assert str(program) == str(lt.lower(*elements.samples()))
    x, at = np.float32([1, 8, -2, 4]), np.int32([3, -3])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), 3)
    expected = [(windows * elements.TABLE).max(1), np.float32([1, 0]), np.array(1.5), x > 2, np.int8([-x])]
    for actual, wanted in zip(stored.compile()(x, at), expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)


def test_a_program_is_traced_again_and_names_no_class_of_the_compiler():
    program = rows.lower(lt.tensor(("n", 4), "float64"), {"by": 1.0})
    data = pickle.dumps(program)
    assert names_in(data) == {"looptc.pickles:load", f"{__name__}:rows"}
    assert str(pickle.loads(data)) == str(program)


@pytest.mark.parametrize("protocol", [None, 2], ids=["stored", "old protocol"])
def test_what_a_script_stores_of_every_kind_opens(monkeypatch, protocol):
    script, main = ROOT / "tests/stored/script.py", ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    exec(compile(script.read_text(), script, "exec"), vars(main))
    committed = script.with_name("script-format-1.pickle").read_bytes()
    stored = pickle.loads(pickle.dumps(main.samples(), protocol) if protocol else committed)
    assert stored["named"] is main.clip
    for name in ("kernel", "scheduled", "variant"):
        assert_array_equal(stored[name](X[0].copy(), limit=2.0), [0, 1, 2, 2])
    assert "s.split" in history_of(stored["scheduled"]).script
    assert_array_equal(stored["program"].compile()(X[0].copy(), limit=1.0), [0, 1, 1, 1])
    assert_array_equal(stored["method"](X), 3 * X)
    found, rest = stored["tensors"](X, X[:1])
    assert isinstance(found, main.Pair)
    assert_array_equal(found.first, X[::2] @ np.arange(4.0) + [0, 1])
    assert_array_equal(found.second, (X + X[:1])[1:].T[:2] > 9)
    np.testing.assert_allclose(rest["mean"], X.mean(axis=0))


HOMES_IN_FORMAT_1 = {
    "jit": "jit kernel",
    "lower": "lower",
    "errors": "Error TraceError ShapeError ScheduleError LimitError DeviceError",
    "frontend.arguments": "tensor",
    "frontend.compute.api": "compute reduce_axis sum prod max min",
    "frontend.control": "cond fori_loop while_loop",
}


def test_a_stored_function_may_name_any_public_object_by_its_old_module():
    for module, names in HOMES_IN_FORMAT_1.items():
        for name in names.split():
            public = getattr(lt, name)
            assert pickle.loads(f"clooptc.{module}\n{name}\n.".encode()) is public is getattr(lt, name)


def test_the_globals_that_a_stored_function_may_bring_along():
    stored = pickle.loads((ROOT / "tests/stored/globals-format-1.pickle").read_bytes())
    (A, B), k = stored["inputs"], stored["axis"]
    weighted, cut = lt.lower([A, B], stored["tensors"]).compile()(X, X[:1])
    assert_array_equal(weighted, X[::2] @ np.arange(4.0))
    assert_array_equal(cut, np.split((X + X[:1])[1:] * 2, 2, axis=1)[0])
    assert_array_equal(lt.jit(lambda x: lt.compute((3,), lambda i: lt.sum(x[i, k], axis=k)))(X), X.sum(1))
    decorated = [decorate(rows.__wrapped__) for decorate in stored["decorators"]]
    assert [repr(function) for function in decorated] == ["<jit function rows>", "<kernel function rows>"]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="cloudpickle sends one version's bytecode")
def test_what_cloudpickle_sent_opens_in_a_new_process_and_gives_the_answers_that_it_gave():
    output = run_script("""
        import pickle, warnings, cloudpickle, numpy as np
        warnings.simplefilter("error")
        stored = pickle.load(open("tests/stored/sent-format-1.pickle", "rb"))
        for name, (data, arguments, expected) in stored.items():
            opened = pickle.loads(data)
            for function in (opened, pickle.loads(cloudpickle.dumps(opened))):
                actual = function(*map(np.copy, arguments))
                assert type(actual) is type(expected), name
                for pair in zip(actual, expected, strict=True):
                    np.testing.assert_allclose(*pair, rtol=1e-14, strict=True, err_msg=name)
        print(len(stored))
    """)
    assert output == "11"


def test_a_decorator_with_options_and_a_wrapper_that_has_been_called():
    function = copied(lt.kernel(strict_fp=True))(lambda x: x * 5)
    wrapper = functools.wraps(function)(lambda x: function(x) + 1)
    assert_array_equal(wrapper(X), X * 5 + 1)
    assert {name for name in names_in(cloudpickle.dumps(wrapper)) if "looptc" in name} == {
        "looptc.pickles:load"
    }
    assert_array_equal(pickle.loads(cloudpickle.dumps(wrapper))(X), X * 5 + 1)


def test_a_schedule_is_copied_but_not_pickled():
    s = lt.jit(np.negative).lower(X).schedule()
    for other in (copy.copy(s), copy.deepcopy(s)):
        other.split("i", 2)
        assert other.script() != s.script()
    with pytest.raises(pickle.PicklingError, match="compile"):
        pickle.dumps(s)


def test_a_stored_function_may_import_modules_that_have_gone():
    run_script("""
        import cloudpickle, importlib.util, looptc as lt, looptc.pickles
        assert importlib.util.find_spec("looptc.view") is None
        for name in ("view", "shapes.dims", "ir.work", "jit", "lower"):
            cloudpickle.cloudpickle.subimport(f"looptc.{name}")
        assert callable(lt.lower) and lt.jit(abs)(-2) == 2
    """)


SENDER = """
import pickle, sys
import cloudpickle, numpy as np, looptc as lt

def clipped(value):
    if value > LIMIT:
        return LIMIT
    return value

LIMIT = 2.0

@lt.kernel
def clip(x):
    for i in range(len(x)):
        x[i] = clipped(x[i])
    return x

class Model:
    @lt.jit
    def apply(self, x):
        return clip(x + 1)

def closure(offset):
    return lt.kernel(lambda x: x + offset if x[0] == 0 else x)

assert pickle.loads(pickle.dumps(clip)) is clip
compiled = clip.lower(np.ones(4)).compile()
assert pickle.loads(pickle.dumps(compiled))(np.arange(4.0)).tolist() == [0, 1, 2, 2]
sys.stdout.buffer.write(cloudpickle.dumps([clip, compiled, Model().apply, closure(5)]))
"""


def test_a_scripts_kernels_go_to_a_process_that_lacks_their_source(tmp_path):
    script, stored = tmp_path / "sender.py", tmp_path / "stored.pickle"
    script.write_text(f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{SENDER}")
    stored.write_bytes(subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True).stdout)
    script.unlink()
    output = run_script(f"""
        import pickle, cloudpickle, numpy as np
        functions = pickle.load(open({str(stored)!r}, "rb"))
        functions = pickle.loads(cloudpickle.dumps(functions))
        print(functions[0].__qualname__, *(f(np.arange(4.0)) for f in functions))
    """)
    assert output == "clip [0. 1. 2. 2.] [0. 1. 2. 2.] [1. 2. 2. 2.] [5. 6. 7. 8.]"
