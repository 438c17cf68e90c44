"""The collector may let go of results, graphs and modules at any moment, in any order and on any thread."""

import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.runtime.gpu.call_lists import CallList
from tests.runtime.gpu import producers
from tests.runtime.gpu.producers import Consumer, CupyArray, Tensor

X = np.arange(300) ** 2 % 7
WEIGHTS = lt.constant(X % 3)


@pytest.fixture
def collecting(fake):
    """Freed addresses come again, and a collection is quick, since it skips all that is older."""
    fake.reuses_memory, thresholds = True, gc.get_threshold()
    gc.collect()
    gc.freeze()
    yield fake
    gc.disable()
    gc.unfreeze()
    gc.set_threshold(*thresholds)


class Cycle:
    """Only the collector finds it. It then calls `last`."""

    def __init__(self, last=lambda cycle: None):
        self.itself, self.last = self, last

    def __del__(self):
        self.last(self)


def diffused(x, steps):
    y = x * WEIGHTS
    for _ in range(steps):
        y[1:-1] = y[:-2] + y[2:] - y[1:-1]
    return y


@pytest.mark.parametrize("threads", [1, 3])
def test_results_are_right_wherever_a_collection_comes(collecting, monkeypatch, threads):
    fake, kernel, launch = collecting, lt.kernel(diffused, dynamic=True), collecting.simulator.launch
    kernel(Tensor(fake, X), 5).numpy()

    def work(number):
        x = Tensor(fake, X + number)
        for _ in range(8):
            cycle = Cycle()
            # Its finaliser waits for the whole card, since another stream has it.
            cycle.shared = kernel(x, 5)
            Consumer(fake, cycle.shared, 17).delete()
            cycle.result = result = kernel(cycle.shared, 5)
            del cycle
            assert_array_equal(result.numpy(), diffused(diffused(X + number, 5), 5))

    monkeypatch.setattr(fake.simulator, "launch", lambda *given: ([[] for _ in range(9)], launch(*given)))
    gc.set_threshold(1, 1, 1)
    gc.enable()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))


def test_a_finaliser_may_call_code_for_the_cpu_that_is_collected_with_it():
    kernel, found = lt.kernel(diffused), []
    kernel(X, 5)
    gc.collect()
    cycle = Cycle(lambda cycle: found.append(cycle.kernel(X, 5)))
    cycle.kernel = kernel
    del cycle, kernel
    gc.collect()
    assert_array_equal(found, [diffused(X, 5)])


def test_a_finaliser_may_use_a_result_and_a_function_that_are_collected_with_it(collecting):
    kernel, x, found = lt.kernel(diffused, dynamic=True), Tensor(collecting, X), []
    results = [kernel(x, 5) for _ in range(5)]

    def last(cycle):
        later = [cycle.kernel(cycle.results[-1], 5) for _ in range(5)]
        found.extend(array.numpy() for array in (cycle.results[-1], later[-1]))

    cycle = Cycle(last)
    cycle.kernel, cycle.results = kernel, results
    del cycle, kernel, results
    gc.collect()
    assert_array_equal(found, [diffused(X, 5), diffused(diffused(X, 5), 5)])


def test_a_result_is_freed_before_its_stream_is_destroyed(collecting, monkeypatch):
    held = []

    class Stream:
        ptr = CupyArray.stream

        def __del__(self):
            held.append(address in collecting.sizes)

    streams = [Stream()]
    monkeypatch.setattr(producers.CUPY.cuda, "get_current_stream", lambda device: streams[0])
    cycle, x = Cycle(), CupyArray(collecting, X)
    cycle.result = lt.jit(np.negative)(x)
    address = max(collecting.sizes)
    streams[0] = SimpleNamespace(ptr=CupyArray.stream)
    del cycle
    gc.collect()
    assert held == [False]


def test_a_call_that_has_begun_keeps_its_constants(fake, monkeypatch):
    kernel, x = lt.kernel(diffused, dynamic=True), Tensor(fake, X)
    for _ in range(3):
        kernel(x, 5).numpy()
    # As another thread might.
    monkeypatch.setattr(Tensor, "data_ptr", lambda x: (kernel.clear_cache(), gc.collect(), x.address)[-1])
    assert_array_equal(kernel(x, 5).numpy(), diffused(X, 5))


def test_a_finaliser_may_call_the_function_that_it_interrupts(collecting, monkeypatch):
    fake, kernel, found = collecting, lt.kernel(diffused, dynamic=True), []
    x, other = Tensor(fake, X), Tensor(fake, X + 1)
    for _ in range(6):
        kernel(x, 5)
    call = CallList.__call__
    monkeypatch.setattr(CallList, "__call__", lambda *given: (gc.collect(), call(*given))[-1])
    Cycle(lambda cycle: found.append(kernel(other, 5)))
    assert_array_equal(kernel(x, 5).numpy(), diffused(X, 5))
    assert_array_equal(found[0].numpy(), diffused(X + 1, 5))
