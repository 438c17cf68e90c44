import ctypes
import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import c_int64, c_void_p
from pathlib import Path

import numpy as np
import pytest

import looptc as lt
from looptc.codegen.kernel import PARALLEL_NAME
from looptc.errors import Error
from looptc.runtime import threads
from looptc.runtime.threads import ThreadPool
from looptc.support import settings
from tests.runtime.float_modes import MODES, float_mode, mode_signs, needs_modes
from tests.runtime.processes import run_script

TASK = ctypes.CFUNCTYPE(None, c_void_p, c_int64, c_int64, c_int64)
PARALLEL = ctypes.CFUNCTYPE(None, TASK, c_void_p, c_int64, c_int64)
THREADS = 3

needs_two_cpus = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs an affinity of two CPUs"
)


def run(pool, count, grain, during=lambda worker: None):
    """The job's chunks, as (begin, end, worker, thread), after checking that they cover it once."""
    chunks = []

    def task(context, begin, end, worker):
        if begin < end:
            during(worker)
            chunks.append((begin, end, worker, threading.get_ident()))

    PARALLEL(pool.imports[PARALLEL_NAME])(TASK(task), None, count, grain)
    chunks.sort()
    assert [0] + [chunk[1] for chunk in chunks] == [chunk[0] for chunk in chunks] + [max(count, 0)]
    return chunks


def run_on_every_thread(pool):
    """One iteration for each thread, none of which ends until all have begun."""
    barrier = threading.Barrier(pool.size, timeout=60)
    return run(pool, pool.size, 1, lambda worker: barrier.wait())


def on_every_thread(pool, look):
    """What each thread sees, by its number."""
    barrier, seen = threading.Barrier(pool.size, timeout=60), {}
    run(pool, pool.size, 1, lambda worker: (seen.setdefault(worker, look()), barrier.wait()))
    return [seen[worker] for worker in range(pool.size)]


@pytest.fixture(scope="module")
def pool():
    return ThreadPool(THREADS)


@pytest.mark.parametrize("count", [-1, 0, 1, 2, 3, 7, 64, 1001, 2**40 + 1, 2**63 - 1])
@pytest.mark.parametrize("grain", [0, 1, 5, 500])
def test_chunks_cover_the_range_once(pool, count, grain):
    chunks = run(pool, count, grain)
    assert all(end - begin >= max(min(grain, count), 1) for begin, end, *_ in chunks)
    assert all(0 <= worker < THREADS for _, _, worker, _ in chunks)
    assert all((worker == 0) == (thread == threading.get_ident()) for *_, worker, thread in chunks)


def test_small_jobs_and_a_pool_of_one_run_inline(pool):
    assert run(pool, 100, 100) == run(ThreadPool(1), 100, 1) == [(0, 100, 0, threading.get_ident())]


def test_each_thread_starts_on_its_own_share_also_after_sleeping(pool):
    for pause in (0, 0, 0.05, 0.05):
        time.sleep(pause)
        assert [worker for _, _, worker, _ in run_on_every_thread(pool)] == list(range(THREADS))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_job_wakes_only_the_workers_that_it_has_shares_for():
    pool = ThreadPool(80)
    ids = on_every_thread(pool, threading.get_native_id)[1:]

    def sleeps():
        """How often each worker has left its core, once all are asleep."""
        earlier = None
        while True:
            time.sleep(0.02)
            texts = [Path(f"/proc/self/task/{one}/status").read_text() for one in ids]
            counts = [re.findall(r"ctxt_switches:\s+(\d+)", text) for text in texts]
            if counts == earlier and all("(sleeping)" in text for text in texts):
                return counts
            earlier = counts

    for count in (3, 20, 80):
        before, barrier = sleeps(), threading.Barrier(count, timeout=60)
        run(pool, count, 1, lambda worker, barrier=barrier: barrier.wait())
        woken = [worker for worker, (a, b) in enumerate(zip(before, sleeps(), strict=True), 1) if a != b]
        assert woken == list(range(1, count))


def test_a_call_that_finds_the_pool_busy_runs_serially(pool):
    inner = []
    run(pool, THREADS, 1, lambda worker: inner.append([chunk[:3] for chunk in run(pool, 50, 1)]))
    assert inner == [[(0, 50, 0)]] * THREADS


def test_concurrent_callers(pool):
    with ThreadPoolExecutor(6) as callers:
        assert all(callers.map(lambda count: run(pool, count, 3), range(1, 300)))


def test_a_forked_child_starts_its_own_workers_and_both_exit():
    script = """
        import os, sys
        from tests.runtime.test_threads import ThreadPool, run_on_every_thread
        pool = ThreadPool(3)
        run_on_every_thread(pool)
        child = os.fork()
        workers = {chunk[2] for chunk in run_on_every_thread(pool)}
        if child:
            print(len(workers), os.waitpid(child, 0)[1])
        sys.exit(len(workers) != 3)
    """
    assert run_script(script) == "3 0"


@needs_modes
@pytest.mark.parametrize("through_libm", [False, True])
def test_workers_do_each_job_in_its_callers_floating_point_mode(monkeypatch, through_libm):
    if through_libm:
        # What every processor but x86 does.
        def as_another_processor(module):
            module.architecture = "other"

        monkeypatch.setattr(threads, "POOL_DEFINITIONS", (as_another_processor, *threads.POOL_DEFINITIONS))
    pool, seen = ThreadPool(THREADS), {}
    for mode in ("flush", "default", "upward", "flush", "default"):
        with float_mode(mode):
            assert on_every_thread(pool, mode_signs) == [seen.setdefault(mode, mode_signs())] * THREADS
    assert len(set(seen.values())) == len(MODES)


@needs_modes
@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("mode", ["flush", "upward"])
def test_code_does_not_keep_the_mode_that_it_was_compiled_in(mode, target):
    def nudge(x):
        return x + 1e-39, x + 0.7

    x = np.zeros(3, np.float32)
    with float_mode(mode):
        before = mode_signs()
        compiled = lt.jit(nudge).lower(x).compile(target)
        assert mode_signs() == before
    np.testing.assert_array_equal(compiled(x), nudge(x))


@contextmanager
def pinned():
    """This thread alone."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def on_a_pinned_thread(function):
    with ThreadPoolExecutor(1) as other:
        return other.submit(pinned()(function)).result()


def workers_affinities(pool):
    return on_every_thread(pool, lambda: os.sched_getaffinity(0))[1:]


@needs_two_cpus
def test_a_pinned_thread_confines_neither_the_workers_nor_their_number(monkeypatch):
    pool, allowed = ThreadPool(2), os.sched_getaffinity(0)
    assert on_a_pinned_thread(lambda: workers_affinities(pool)) == [allowed]
    monkeypatch.delenv("LOOPTC_NUM_THREADS")
    assert on_a_pinned_thread(settings.thread_count) == settings.thread_count()


@needs_two_cpus
def test_workers_stay_within_a_confined_process_until_it_is_set_free():
    script = """
        import os
        from tests.runtime.test_threads import ThreadPool, pinned, workers_affinities
        pool = ThreadPool(2)
        for _ in range(2):
            with pinned():
                assert workers_affinities(pool) == [os.sched_getaffinity(0)]
            assert workers_affinities(pool) == [os.sched_getaffinity(0)]
            if child := os.fork():
                raise SystemExit(os.waitpid(child, 0)[1] != 0)
    """
    run_script(script)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_job_completes_when_no_thread_can_be_made():
    script = """
        import resource
        from tests.runtime.test_threads import ThreadPool, run
        pool = ThreadPool(4)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**20, resource.RLIM_INFINITY))
        print({chunk[2] for chunk in run(pool, 1000, 1) + run(pool, 1000, 1)})
    """
    assert run_script(script) == "{0}"


@pytest.mark.parametrize("text", ["0", "-2", "two", "1.5", "99999999"])
def test_a_bad_thread_count_is_refused(monkeypatch, text):
    monkeypatch.setenv("LOOPTC_NUM_THREADS", text)
    with pytest.raises(Error, match=f"LOOPTC_NUM_THREADS is '{text}'"):
        settings.thread_count()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_thread_count_is_the_setting_or_else_the_allowance(monkeypatch):
    monkeypatch.setenv("LOOPTC_NUM_THREADS", "5")
    assert settings.thread_count() == 5
    monkeypatch.delenv("LOOPTC_NUM_THREADS")
    script = """
        from tests.runtime.test_threads import pinned, settings
        print(pinned()(settings.thread_count)())
    """
    assert run_script(script) == "1"
