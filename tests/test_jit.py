import gc
import inspect
import pickle
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import looptc as lt
from looptc.api.variants import QUIET_VARIANTS
from looptc.runtime.memory import memory_pool
from tests.runtime.processes import run_script


def double(x):
    """Twice x."""
    return x + x


def centre(x):
    return x - x.mean(axis=0)


def add_into(out, x):
    out += x
    return out


@lt.jit
def decorated(x):
    return x + 1


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def test_forms_and_metadata():
    for function in (lt.jit(double), lt.jit()(double), lt.jit(target="cpu")(double), lt.jit(lt.jit(double))):
        assert (function.__name__, function.__doc__, function.__wrapped__) == ("double", "Twice x.", double)
        assert inspect.signature(function) == inspect.signature(double)
        assert_array_equal(function(ramp(3)), [0, 2, 4])


def test_bad_options():
    with pytest.raises(ValueError, match="'gpu' is not a target"):
        lt.jit(double, target="gpu")
    with pytest.raises(ValueError, match="None, True or False"):
        lt.jit(dynamic="yes")
    with pytest.raises(lt.TraceError, match="by keyword"):
        lt.jit("cpu")


def test_pickling():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert_array_equal(pickle.loads(pickle.dumps(lt.jit(double)))(ramp(2)), [0, 2])


def test_keywords_and_nesting():
    @lt.jit
    def combine(parts, scale=2.0, *, self=None):
        return {"sum": parts["a"] + parts["b"][0] * scale, "count": 2}

    x = ramp(4)
    for _ in range(2):
        result = combine({"a": x, "b": [x]})
        assert_array_equal(result["sum"], 3 * x)
        assert result["count"] == 2
        assert_array_equal(combine({"a": x, "b": [x]}, scale=3.0, self=None)["sum"], 4 * x)
    assert [variant.reason for variant in combine.variants] == [
        "first call",
        "the arguments differ in number, keywords or nesting",
    ]


def test_keywords_reach_their_own_parameters_in_any_order():
    function, x, y = lt.jit(lambda a, b: a - b), ramp(3), 3 * ramp(3)
    for _ in range(2):
        for result in (function(x, y), function(x, b=y), function(a=x, b=y), function(b=y, a=x)):
            assert_array_equal(result, x - y)


def test_methods():
    class Layer:
        def __init__(self, gain):
            self.gain = gain

        @lt.jit
        def apply(self, x):
            return x * self.gain

    first, second, x = Layer(2), Layer(3), ramp(4)
    for _ in range(2):
        assert_array_equal(first.apply(x), 2 * x)
        assert_array_equal(second.apply(x), 3 * x)
    assert len(first.apply.variants) == len(Layer.apply.variants) == 2
    assert_array_equal(first.apply.lower(x).compile()(first, x), 2 * x)


def test_a_nested_call_is_traced_into_its_caller():
    inner, zeros = lt.jit(double), lt.jit(lambda: np.zeros(3, np.float32))
    zeros()

    @lt.jit
    def outer(x):
        out = zeros()
        out[1:] = inner(x)
        return out

    assert_array_equal(outer(ramp(2) + 1), [0, 2, 4])
    assert (len(inner.variants), len(zeros.variants)) == (0, 1)


@pytest.mark.parametrize(
    ("dynamic", "counts"), [(None, [1, 2, 2, 3, 3]), (True, [1] * 5), (False, [1, 2, 3, 4, 5])]
)
def test_dynamic_modes(dynamic, counts):
    function = lt.jit(double, dynamic=dynamic)
    for shape, count in zip([(4, 3), (5, 3), (6, 3), (6, 7), (9, 2)], counts, strict=True):
        assert_array_equal(function(ramp(*shape)), 2 * ramp(*shape))
        assert len(function.variants) == count


def test_reasons_name_what_changed():
    function = lt.jit(double)
    for x in (ramp(4), ramp(5), ramp(5, dtype=np.int32), ramp(10, dtype=np.int32)[::2]):
        assert_array_equal(function(x), 2 * x)
    assert [variant.reason for variant in function.variants] == [
        "first call",
        "`x` has shape (5,), not (4,)",
        "`x` is an array of int32, not an array of float32",
        "`x` has strides (8,), not a C-contiguous layout",
    ]


def test_numbers_are_run_time_values_until_they_are_needed():
    scale, total, x = lt.jit(lambda x, s: x * s), lt.jit(lambda x, axis: x.sum(axis)), ramp(2, 3)
    for s in (2, 4, 8, 0.5, -1.5):
        assert_array_equal(scale(x, s), x * s)
    for axis in (0, 1, 0):
        assert_array_equal(total(x, axis), x.sum(axis))
    assert (len(scale.variants), len(total.variants)) == (2, 2)


def test_recompiling_warns_once_with_the_reason():
    function = lt.jit(lambda x, label: x + len(label))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for length in range(QUIET_VARIANTS + 2):
            function(ramp(1), "a" * length)
    (warning,) = caught
    assert "compiled 9 times, this time because `label` is 'aaaaaaaa'" in str(warning.message)
    assert warning.filename == __file__


def test_clear_cache_frees_the_variants():
    offset = 1
    function = lt.jit(lambda x: x + offset)
    function(ramp(1))
    offset = 5
    variant = weakref.ref(function.variants[0])
    function.clear_cache()
    gc.collect()
    assert variant() is None
    assert function(ramp(1)) == 5


def test_a_failed_trace_leaves_no_variant():
    function = lt.jit(lambda a, b: a + b)
    with pytest.raises(lt.ShapeError):
        function(ramp(3), ramp(4))
    assert function.variants == []
    assert_array_equal(function(ramp(3), ramp(3)), [0, 2, 4])


def test_a_bad_argument_is_reported_at_the_call():
    with pytest.raises(lt.TraceError, match=r"neither an array nor hashable\n  test_jit.py:\d+ +lt.jit"):
        lt.jit(double).lower({1})


def test_lower_takes_symbolic_arrays_and_makes_no_variant():
    function = lt.jit(double)
    compiled = function.lower(lt.tensor(("n", 3), "float32")).compile()
    for n in (0, 1, 5):
        assert_array_equal(compiled(ramp(n, 3)), 2 * ramp(n, 3))
    with pytest.raises(lt.ShapeError, match=r"`x` has shape \(2, 4\), not \(n, 3\)"):
        compiled(ramp(2, 4))
    with pytest.raises(lt.TraceError, match=r"`x` is an `lt\.tensor`, which has no data"):
        function(lt.tensor(3, "float32"))
    assert function.variants == []


def test_disable_runs_plain_python(monkeypatch):
    monkeypatch.setenv("LOOPTC_DISABLE", "1")
    function = lt.jit(lambda x: x[x > 1].tolist())
    assert function(ramp(4)) == [2, 3]
    assert function.variants == []


def test_a_bad_thread_count_is_reported(monkeypatch):
    monkeypatch.setenv("LOOPTC_NUM_THREADS", "many")
    with pytest.raises(lt.Error, match="LOOPTC_NUM_THREADS"):
        lt.jit(double)(ramp(3))


def test_swapped_mapped_unaligned_and_unpickled_arrays_share_a_variant(tmp_path):
    function, x = lt.jit(double), ramp(37)
    mapped = np.memmap(tmp_path / "x", x.dtype, "w+", shape=x.shape)
    mapped[:] = x
    unaligned = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1)
    for same in (x.astype(x.dtype.newbyteorder()), x, mapped, unaligned, pickle.loads(pickle.dumps(x))):
        assert_array_equal(function(same), 2 * x, strict=True)
    assert len(function.variants) == 1


def test_writes_reach_the_callers_array():
    function, x = lt.jit(add_into), ramp(4)
    for out in (x.copy(), x.copy(), x.astype(x.dtype.newbyteorder())):
        assert function(out, x) is out
        assert_array_equal(out, 2 * x)
    pairs = ramp(4, 2)
    function(pairs[:, 0], pairs[:, 1])
    assert_array_equal(pairs, [[1, 1], [5, 3], [9, 5], [13, 7]])


def test_read_only_writes_are_refused_before_and_after_compiling():
    function = lt.jit(add_into)
    for _ in range(2):
        with pytest.raises(ValueError, match="read-only"):
            function(np.frombuffer(bytes(16), np.float32), ramp(4))
        function(ramp(4), ramp(4))
    assert len(function.variants) == 1


def test_a_bad_subscript_points_at_its_line():
    @lt.jit
    def look_up(table, where):
        return table[where] + 1

    with pytest.raises(
        IndexError, match=r"index 7 is out of bounds for axis 0 with size 4\n.*table\[where\]"
    ):
        look_up(ramp(4), np.array([0, 7]))
    assert_array_equal(look_up(ramp(4), np.array([0, -1])), [1, 4])


def test_an_impossible_result_is_a_memory_error():
    huge = np.broadcast_to(np.float32(1), (2**28, 2**28))
    with pytest.raises(MemoryError):
        lt.jit(double)(huge)


def test_six_threads_compile_once_and_share_no_scratch():
    function, start = lt.jit(centre), threading.Barrier(6)

    def calls(seed):
        x = np.random.default_rng(seed).random((600, 500)) + seed
        expected = centre(x)
        start.wait()
        return max(np.abs(function(x) - expected).max() for _ in range(20))

    with ThreadPoolExecutor(6) as callers:
        assert_allclose(list(callers.map(calls, range(6))), 0, atol=1e-12)
    assert len(function.variants) == 1


def test_calls_keep_no_references_and_reuse_memory():
    function, x = lt.jit(centre), ramp(300, 400)
    function(x)
    before = sys.getrefcount(x), sorted(memory_pool().idle_sizes())
    result = weakref.ref(function(x))
    for _ in range(200):
        function(x)
    assert result() is None
    assert (sys.getrefcount(x), sorted(memory_pool().idle_sizes())) == before


def test_the_thread_count_does_not_change_the_bits():
    script = """
        import hashlib, numpy as np, looptc as lt
        x = np.random.default_rng(0).standard_normal((1501, 701), dtype=np.float32)
        results = lt.jit(lambda x: (np.exp(x).sum(), x.sum(0), x.var(1)))(x)
        print(hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest())
    """
    assert len({run_script(script, LOOPTC_NUM_THREADS=count) for count in ("1", "2", "5")}) == 1


def test_fork_during_calls_and_compiles_and_exit_with_threads_running():
    script = """
        import os, threading, numpy as np, looptc as lt
        x = np.ones((1000, 1000))
        square = lt.jit(lambda x: x * x + 1)
        square(x)
        tracing = threading.Event()

        def call_forever():
            while True:
                square(x)

        threading.Thread(target=call_forever, daemon=True).start()
        threading.Thread(target=lt.jit(lambda x: (tracing.set(), np.tanh(x))), args=(x,)).start()
        tracing.wait()
        child = os.fork()
        is_right = (square(x) == 2).all() and (lt.jit(lambda x: x * 3)(x) == 3).all()
        if child == 0:
            os._exit(not is_right)
        print(is_right, os.waitpid(child, 0)[1])
    """
    assert run_script(script, LOOPTC_NUM_THREADS="3") == "True 0"


def test_a_callable_objects_attributes_hide_no_method():
    class Clip:
        def __init__(self):
            self.lower = 1.0

        def __call__(self, x):
            return np.maximum(x, self.lower)

    assert lt.jit(Clip()).lower(np.zeros(2)).compile()(np.zeros(2)).tolist() == [1, 1]


def test_code_for_distinct_arrays_refuses_one_array_twice_if_it_could_tell():
    x = np.ones(2)
    compiled = lt.jit(lambda a, b: a * 3 if a is b else a + b).lower(x, x).compile()
    assert compiled(x, x.copy()).tolist() == [2, 2]
    with pytest.raises(lt.TraceError, match="distinct arrays"):
        compiled(x, x)


@pytest.mark.python
def test_calls_of_every_outcome_leak_no_references():
    function = lt.jit(lambda x, k=2: (x[0] * 2, int(x[1]) ** 30 // k))
    small, large, odd = np.array([1, 1]), np.array([1, 7]), np.array([1])

    def calls():
        assert function(small) == (2, 0) and function(small, k=1) == (2, 1)
        assert function(large) == (2, 7**30 // 2)
        with pytest.raises(IndexError):
            function(odd)

    def counts():
        for _ in range(50):
            calls()
        gc.collect()
        return [sys.getrefcount(x) for x in (function, small, large, odd, function._variants.positional)]

    with warnings.catch_warnings(action="ignore"):
        before, after = counts(), counts()
    assert after == before


@pytest.mark.parametrize("keys", [(2, 2.0), (2.0, 2), (1, True), (0.0, -0.0), ((2,), (2.0,))])
def test_equal_keys_of_other_types_are_other_calls(keys):
    def weighted(parts):
        ((key, x),) = parts["inner"].items()
        return (key[0] if type(key) is tuple else key) * x

    compiled = lt.jit(weighted)
    for key in keys * 2:
        parts = (
            {"inner": {key: np.full(2, 100, np.int8)}, 0.5: {1.5: 1j}}
            if key
            else {"inner": {key: np.ones(2)}}
        )
        for argument in (parts, {"inner": parts["inner"]}):
            assert repr(compiled(argument)) == repr(weighted(argument))
