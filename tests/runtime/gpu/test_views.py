"""A view that a call returns shares memory with its argument, whose owner may work on any stream."""

import sys
import weakref
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from tests.runtime.gpu.producers import Array, Consumer, CupyArray, Tensor

X = np.arange(24, dtype=np.float32).reshape(4, 6)
JAX_STREAM, READ_ONLY, IS_COPY = 7, 1, 2

double = lt.jit(lambda x: x + x)
same = lt.jit(lambda x: x)
rest = lt.jit(lambda x: x[1:])
rest_of_second = lt.jit(lambda other, x: x[1:])


@lt.jit
def increment(x):
    x += 1
    return x


def result(fake, host):
    """Memory of looptc's own, on the default stream."""
    return double(Array(fake, host / 2))


def jax_array(fake, host):
    return Array(fake, host, versioned=False)


def rest_on_stream_of(library, fake, x):
    other = library(fake, X)
    fake.mark(library.stream)()
    return rest_of_second(other, x)


def write_later(fake, stream, address, values):
    fake.put(stream, partial(fake.simulator.copy_in, address, values.reshape(-1).view(np.uint8), 0))


every_owner = pytest.mark.parametrize("owner", [Array, Tensor, CupyArray, result])
every_route = pytest.mark.parametrize(
    "route",
    [
        lambda fake, x: rest(x),
        lambda fake, x: rest(same(same(x))),
        lambda fake, x: rest_on_stream_of(Tensor, fake, x),
        lambda fake, x: same(rest_on_stream_of(CupyArray, fake, x)),
    ],
    ids=["view", "view of a view", "on another stream", "and on from there"],
)


@every_owner
@every_route
@pytest.mark.parametrize("is_exported", [False, True])
def test_memory_outlives_the_work_on_a_view(fake, owner, route, is_exported):
    view = route(fake, owner(fake, X))
    if is_exported:
        consumer = Consumer(fake, view, 5)
        values = consumer.read_later()
        consumer.delete()
    else:
        y = double(view)
    del view
    # The default stream, on which results are freed, happens to run first.
    fake.mark(1)()
    fake.mark(5)()
    assert_array_equal(values if is_exported else y.numpy() / 2, X[1:])


@pytest.mark.parametrize("owner", [Array, Tensor])
def test_a_view_keeps_its_owner_and_then_lets_it_go(fake, owner):
    x = owner(fake, X)
    memory, view = weakref.ref(x.memory), rest(x)
    del x
    y = double(view)
    assert memory() is not None
    del view
    assert memory() is None
    assert_array_equal(y.numpy(), 2 * X[1:])


@pytest.mark.parametrize("owner", [Array, Tensor, CupyArray])
@every_route
@pytest.mark.parametrize(
    "read",
    [
        lambda fake, v: v.numpy(),
        lambda fake, v: double(v).numpy() / 2,
        lambda fake, v: Consumer(fake, v, 5).get(),
    ],
    ids=["numpy", "call", "export"],
)
def test_a_view_and_its_owner_see_each_others_writes(fake, owner, route, read, monkeypatch):
    x = owner(fake, X)
    view = route(fake, x)
    increment(view)
    assert_array_equal(x.get()[1:], X[1:] + 1)
    monkeypatch.setattr(owner, "stream", 17)
    write_later(fake, 17, x.memory.address, -X)
    assert_array_equal(read(fake, view), -X[1:])
    increment(view)
    assert_array_equal(x.get()[1:], 1 - X[1:])


@every_route
def test_a_result_and_its_view_see_each_others_writes(fake, route):
    y = result(fake, X)
    view = route(fake, y)
    increment(y)
    assert_array_equal(view.numpy(), X[1:] + 1)
    increment(view)
    assert_array_equal(y.numpy()[1:], X[1:] + 2)


@pytest.mark.parametrize("owner", [Tensor, result])
def test_a_consumer_on_another_stream_and_later_calls_see_each_others_writes(fake, owner):
    y = lt.jit(lambda x: x[:])(owner(fake, X))
    consumer = Consumer(fake, y, 5)
    write_later(fake, 5, consumer.address, -X)
    assert_array_equal(y.numpy(), -X)
    before = consumer.read_later()
    increment(y)
    assert_array_equal([consumer.get(), before], [1 - X, -X])


def test_updates_that_stay_on_one_stream_do_not_wait(fake):
    x = view = Tensor(fake, X)
    for _ in range(3):
        view = increment(view)
    consumer = Consumer(fake, view, Tensor.stream)
    increment(view)
    assert not {"cuStreamSynchronize", "cuCtxSynchronize", "cuStreamWaitEvent"} & fake.calls.keys()
    assert_array_equal([consumer.get(), x.get()], [X + 4] * 2)


def test_a_result_that_is_returned_as_it_is_stays_one_object(fake):
    y = result(fake, X)
    assert same(y) is y and increment(y) is y
    assert lt.jit(lambda other, x: [x, other + 1])(Tensor(fake, X), y)[0] is y


@every_owner
@pytest.mark.parametrize("versioned", [True, False])
@pytest.mark.parametrize("stream", [-1, 5, CupyArray.stream])
@pytest.mark.parametrize(
    "take",
    [np.flip, lambda x: x.T[::-2], lambda x: x.view("u1")[:, 1:5].view("f4"), lambda x: x[:, 1:5].view("c8")],
    ids=["flipped", "partly flipped", "misaligned", "misaligned pairs"],
)
def test_a_layout_that_pytorch_cannot_take_is_exported_as_a_copy(fake, owner, take, stream, versioned):
    view = lt.jit(take)(owner(fake, X))
    with pytest.raises(BufferError, match="without a copy"):
        Consumer(fake, view, stream, versioned, copy=False)
    consumer = Consumer(fake, view, stream, versioned)
    del view
    assert min(consumer.strides or [0]) >= 0 and consumer.address % consumer.dtype.itemsize == 0
    assert consumer.flags == IS_COPY * versioned
    assert_array_equal(consumer.get(), take(X))


def test_a_flipped_result_is_still_a_view_after_its_export(fake):
    x = Tensor(fake, X)
    flipped = lt.jit(np.flip)(x)
    Consumer(fake, flipped, 5)
    increment(rest(flipped))
    assert_array_equal(x.get()[:-1], X[:-1] + 1)
    assert_array_equal(Consumer(fake, flipped, 5).get(), np.flip(x.get()))


@pytest.mark.parametrize("take", [lambda x: x[:1, ::2][::-1], lambda x: x[:0, ::-1], lambda x: x[::-1][2:3]])
def test_a_negative_stride_that_is_never_taken_needs_no_copy(fake, take):
    x = Tensor(fake, X)
    consumer = Consumer(fake, lt.jit(take)(x), 5, copy=False)
    assert min(consumer.strides or [0]) >= 0
    assert_array_equal(consumer.get(), take(X))


@pytest.mark.parametrize("owner", [jax_array, result])
@pytest.mark.parametrize(
    "take",
    [
        lambda x: x,
        np.transpose,
        lambda x: x[1:],
        lambda x: x[:, ::2],
        lambda x: np.broadcast_to(x, (2, 4, 6)),
    ],
    ids=["same", "transposed", "offset", "gaps", "broadcast"],
)
def test_any_view_goes_to_jax(fake, owner, take):
    """JAX asks for a legacy capsule, with no gaps or repeats, at a multiple of 16 bytes."""
    consumer = Consumer(fake, lt.jit(take)(owner(fake, X)), JAX_STREAM, versioned=False)
    expected = take(X).copy()
    assert consumer.strides in (None, [stride // 4 for stride in expected.strides])
    assert consumer.address % 16 == 0
    assert_array_equal(consumer.get(), expected)


def test_a_read_only_view_is_shared_only_if_the_capsule_can_say_so(fake):
    x = jax_array(fake, X)
    view = same(x)
    consumer = Consumer(fake, view, Tensor.stream)
    assert (consumer.address, consumer.flags) == (x.memory.address, READ_ONLY)
    assert Consumer(fake, view, Tensor.stream, versioned=False).address != x.memory.address
    with pytest.raises(BufferError, match=r"without a copy.*read-only"):
        Consumer(fake, view, Tensor.stream, versioned=False, copy=False)


@pytest.mark.parametrize(
    ("stream", "versioned"), [(5, True), (None, False), (Tensor.stream, False), (CupyArray.stream, False)]
)
def test_a_consumer_that_can_write_to_a_strided_view_gets_the_memory_itself(fake, stream, versioned):
    x = Tensor(fake, X)
    consumer = Consumer(fake, lt.jit(lambda x: x[1:, ::2])(x), stream, versioned)
    assert (consumer.address, consumer.strides) == (x.memory.address + X.strides[0], [6, 2])


def test_a_write_through_a_view_raises_the_lenders_version(fake, monkeypatch):
    changed = []
    monkeypatch.setattr(sys.modules["torch"].autograd.graph, "increment_version", changed.append)
    x = Tensor(fake, X)
    view = rest(x)
    assert changed == []
    increment(view)
    assert changed == [x]


def test_a_tensor_gives_tensors_in_every_call(fake, monkeypatch):
    monkeypatch.setattr(
        sys.modules["torch"], "from_dlpack", lambda array: Consumer(fake, array, Tensor.stream, True)
    )
    x, doubled = Tensor(fake, X), lt.jit(lambda x: x * 2)
    assert lt.jit(lambda x: x)(x) is x
    assert [type(doubled(x)) for _ in range(4)] == [Consumer] * 4
