"""Processes start and end, and functions come and go, without a crash and without growth."""

import ctypes
import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import looptc as lt
from looptc.codegen.llvm import engine
from looptc.targets.cpu import host_cpu
from tests.records import executable_of
from tests.runtime.processes import run_script


class MallocInfo(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


def growth(action, times):
    """The bytes that malloc gives out for good, on each repeat once caches are warm."""
    info = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("only glibc counts its bytes")
    info.restype = MallocInfo
    action()
    gc.collect()
    before = info().in_use
    for _ in range(times):
        action()
    gc.collect()
    return (info().in_use - before) / times


@lt.jit
def centre(x):
    return x - x.mean(0), x.max()


def test_memory_stays_flat_over_a_million_calls():
    x = np.ones((3, 5))
    centre(x)
    blocks = sys.getallocatedblocks()
    assert growth(lambda: centre(x), 1_000_000) < 0.1
    assert sys.getallocatedblocks() - blocks < 1000


def test_the_optimiser_gives_back_its_passes():
    text = executable_of(centre.lower(np.ones((3, 5))).compile()).binary.text
    # A pass manager that is not freed keeps 25 kB, and each function has one.
    assert growth(lambda: engine.optimise(text, host_cpu()), 20) < 8000


def test_a_dropped_function_frees_its_code_and_its_constants():
    def make(weights):
        function = lt.jit(lambda x: np.tanh(x @ weights).sum(0))
        function(np.ones((40, 64)))
        (variant,) = function.variants
        (constants, *_), loaded = executable_of(variant)._native.__self__[2]
        return [weakref.ref(part) for part in (variant, loaded._library, weights, *constants)]

    parts = make(np.random.default_rng(0).random((64, 64)))
    gc.collect()
    assert [part() for part in parts] == [None] * len(parts)


class Model:
    def __init__(self, gain):
        self.gain = gain

    def scaled(self, x):
        return x * self.gain

    compiled = lt.jit(scaled)

    def chained(self, x):
        return self, self.scaled(x)


X = np.arange(3.0)


@pytest.mark.parametrize("decorator", [lt.jit, lt.kernel])
@pytest.mark.parametrize(
    ("function", "call"),
    [
        (Model.scaled, lambda f, model: f(model, X)),
        (Model.scaled, lambda f, model: f(x=X, self=model)),
        (Model.chained, lambda f, model: f(model, X)[1]),
        (lambda parts: parts["model"].scaled(parts["x"]), lambda f, model: f({"x": X, "model": model})),
        (lambda method, x: method(x), lambda f, model: f(model.scaled, X)),
        (lambda method, x: method(x), lambda f, model: f(model.compiled, X)),
    ],
    ids=["self", "keyword", "returned", "nested", "bound method", "compiled method"],
)
def test_a_variant_does_not_keep_an_object_alive(decorator, function, call):
    compiled, kept, model = decorator(function), Model(2), Model(3)
    for _ in range(2):
        assert [call(compiled, each).tolist() for each in (kept, model)] == [[0, 2, 4], [0, 3, 6]]
    reference, count = weakref.ref(model), len(compiled.variants)
    del model
    assert reference() is None
    assert call(compiled, Model(7)).tolist() == [0, 7, 14]
    assert len(compiled.variants) == count == 2


def test_a_variant_is_pickled_with_its_object_and_a_program_keeps_its_example():
    function, model = lt.jit(Model.scaled), Model(2)
    function(model, X)
    twin, variant = pickle.loads(pickle.dumps((model, function.variants[0])))
    assert variant(twin, X).tolist() == [0, 2, 4]
    program = function.lower(Model(3), X)
    gc.collect()
    assert str(pickle.loads(pickle.dumps(program))) == str(program)
    del model
    with pytest.raises(pickle.PicklingError, match="<freed Model>"):
        pickle.dumps(function.variants[0])


def test_a_value_that_another_may_equal_keeps_its_variant():
    @dataclass(frozen=True)
    class Options:
        gain: int

    class Slotted:
        __slots__ = ()
        gain = 2

    function = lt.jit(Model.scaled)
    for make in (lambda: Options(2), lambda: Options(2), Slotted):
        assert function(make(), X).tolist() == [0, 2, 4]
        gc.collect()
    assert len(function.variants) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux to fill the highest gap first")
def test_code_loads_when_the_free_pages_lie_on_both_sides_of_a_large_array():
    script = """
        import mmap, os, numpy as np, looptc as lt
        from looptc.codegen.llvm import engine

        def mapped(size):
            return np.frombuffer(mmap.mmap(-1, size, prot=mmap.PROT_READ), np.uint8)

        def load_with_one_free_page_above(*arguments, load=engine.load):
            while (page := mapped(mmap.PAGESIZE)).ctypes.data > large.ctypes.data:
                fillers.append(page)
            spare.pop()
            return load(*arguments)

        spare = [mapped(mmap.PAGESIZE) for _ in range(20)]
        large, fillers = mapped(3 << 30), []
        engine.load = load_with_one_free_page_above

        def is_right(function):
            x = np.linspace(0, 1, 500_000, dtype=np.float32)
            return np.allclose(lt.jit(function)(x), function(x))

        # The first brings the runtime's own code, and the second comes from the disk cache.
        assert is_right(lambda x: np.exp(x)) and is_right(lambda x: np.exp(x))
        child = os.fork()
        assert is_right(lambda x: np.tanh(x))
        if child:
            print(os.waitpid(child, 0)[1])
    """
    assert run_script(script) == "0"


def test_threads_compile_different_functions_at_once():
    x = np.arange(200_000).reshape(400, -1)

    def is_right(k):
        return (lt.jit(lambda x: (x * k).sum(k % 2))(x) == (x * k).sum(k % 2)).all()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(is_right, range(4)))


def centred_total(seed):
    return centre(np.arange(300_000.0).reshape(600, -1) + seed)[1]


def test_scheduling_waits_for_the_compiler_and_holds_no_other_lock_meanwhile():
    run_script("""
        import threading, time, numpy as np, looptc as lt
        from looptc.support.lock import COMPILER_LOCK
        first, second = (lt.jit(np.negative).lower(np.ones(n)) for n in (3, 4))
        with COMPILER_LOCK:
            waiting = threading.Thread(target=first.auto_schedule)
            waiting.start()
            time.sleep(0.2)
            second.auto_schedule()
        waiting.join()
    """)


def test_spawned_processes_share_a_cache_that_starts_empty(cache):
    script = """
        import multiprocessing
        from tests.runtime.test_lifetimes import centred_total
        with multiprocessing.get_context("spawn").Pool(2) as processes:
            print(*processes.map(centred_total, range(3)), centred_total(3))
    """
    assert run_script(script) == "299999.0 300000.0 300001.0 300002.0"
    assert any(cache.rglob("*"))


@lt.kernel
def never_settles(x, goal):
    for i in range(len(x)):
        while x[i] < goal:
            x[i] = np.sin(x[i])


def test_exit_while_daemon_threads_are_in_a_kernel_and_in_the_compiler():
    script = """
        import threading, time, numpy as np
        from tests.runtime.test_lifetimes import never_settles
        x = np.ones(100_000)
        never_settles(x, 0)

        def compile_forever():
            while True:
                never_settles.variants[0].source("asm")

        threading.Thread(target=never_settles, args=(x, 5), daemon=True).start()
        threading.Thread(target=compile_forever, daemon=True).start()
        time.sleep(0.3)
        print("leaving")
    """
    assert run_script(script) == "leaving"


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: np.ones((n, n, n)) * x[0],
        lambda x, n: np.tile(x, 2**62),
        lambda x, n: np.cumsum(np.broadcast_to(x[0], (2**40, 2**40)), 0)[:, 5].max(),
        lambda x, n: np.bincount(x * 2**61),
    ],
    ids=["symbolic result", "static result", "scratch", "sized by data"],
)
def test_sizes_beyond_any_memory_or_beyond_64_bits(function):
    with pytest.raises(MemoryError):
        lt.jit(function).lower(np.ones(3, int), 2**22).compile()(np.ones(3, int), 2**22)


def test_scratch_for_a_branch_that_is_not_taken_does_not_fail_the_call():
    @lt.kernel
    def rarely(x, n):
        if x[0] > 0:
            x[1] = np.cumsum(np.arange(n * n) * x[0])[x[1]]
        else:
            x[1] += 1

    x = np.array([0, 2])
    rarely(x, 2**24)
    x[0] = 2
    rarely(x, 40)
    assert x.tolist() == [2, 12]
    with pytest.raises(MemoryError):
        rarely(x, 2**24)
