import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from tests.runtime.gpu.producers import Array, Consumer, CupyArray, Tensor

X = np.arange(24, dtype=np.float32).reshape(4, 6)


@lt.jit(dynamic=False)
def double(x):
    return x + x


@lt.jit
def add_into(out, x):
    out += x
    return out[1:]


@lt.kernel
def count_up(x):
    for i in range(len(x)):
        x[i] += i


@pytest.mark.parametrize(("library", "stream"), [(Tensor, 11), (CupyArray, 13)])
def test_a_call_runs_on_the_librarys_current_stream_without_a_copy_or_a_wait(fake, library, stream):
    x = library(fake, X)
    y = double(double(x))
    assert fake.launches == [(0, stream)] * 2
    assert not {"cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuStreamSynchronize"} & fake.calls.keys()
    assert (y.shape, y.dtype, y.__dlpack_device__(), repr(y)) == (
        X.shape,
        X.dtype,
        (2, 0),
        "<float32[4, 6] on GPU 0>",
    )
    assert_array_equal(y.numpy(), 4 * X, strict=True)


@pytest.mark.parametrize("versioned", [True, False])
def test_an_array_with_no_known_stream_is_waited_for_and_then_let_go(fake, versioned):
    x = Array(fake, X, versioned=versioned)
    memory, y = weakref.ref(x.memory), double(x)
    del x
    assert memory() is None
    assert_array_equal(y.numpy(), 2 * X)


def test_arrays_of_several_libraries_and_of_the_host_mix(fake):
    out, ours = CupyArray(fake, X), double(double(Array(fake, X / 2)))
    total = lt.jit(lambda a, out, b, c: np.add(a + b, c, out=out))(Tensor(fake, X), out, ours, X)
    assert fake.launches[-1] == (0, Tensor.stream)
    assert_array_equal(out.get(), 4 * X)
    assert_array_equal(total.numpy(), 4 * X)
    host = X.copy()
    assert add_into(host, Tensor(fake, X)).base is host
    assert_array_equal(host, 2 * X)


@pytest.mark.parametrize("take", [lambda x: x.reshape(-1)[1:17], lambda x: x.T[::-2, 1:]])
def test_strides_and_offsets_are_read_and_written_in_place(fake, take):
    x, expected = Tensor(fake, X), X.copy()
    assert_array_equal(double(x.viewed(take)).numpy(), 2 * take(X))
    rest = add_into(x.viewed(take), 0.5)
    count_up(x.viewed(take))
    add_into.__wrapped__(take(expected), 0.5)
    count_up.__wrapped__(take(expected))
    assert_array_equal(x.get(), expected)
    assert_array_equal(Consumer(fake, rest, 5).get(), take(expected)[1:])


def test_a_callable_for_contiguous_arrays_takes_other_layouts(fake):
    x = Tensor(fake, X)
    compiled = count_up.lower(x.viewed(lambda x: x.reshape(6, 4))).compile()
    compiled(x.viewed(np.transpose))
    assert_array_equal(x.get(), X + np.arange(6))


def test_overlapping_arguments_give_numpys_result(fake):
    x, expected = Tensor(fake, X), X.copy()
    rest = add_into(x.viewed(lambda x: x[1:, ::2]), x.viewed(lambda x: x[:-1, ::2]))
    add_into(x, x)
    expected_rest = add_into.__wrapped__(expected[1:, ::2], expected[:-1, ::2])
    expected += expected
    assert_array_equal(x.get(), expected)
    assert_array_equal(rest.numpy(), expected_rest)


def test_results_of_every_kind_stay_on_the_device(fake):
    @lt.kernel
    def mixture(x):
        total = x.sum()
        return total, total, x[x > 20], x.T.reshape(-1), np.broadcast_to(x[0], (2, 6)), x[:0] + 1, len(x)

    results = mixture(Tensor(fake, X))
    assert results[0] is results[1] and results[-1] == 4
    for result, expected in zip(results[:-1], mixture.__wrapped__(X), strict=False):
        assert_array_equal(result.numpy(), expected, strict=True)
    assert [Consumer(fake, result, 5).flags & 1 for result in results[3:5]] == [0, 1]


def test_every_kind_of_view_of_an_argument_is_numpys(fake):
    def views(x):
        windows = np.lib.stride_tricks.sliding_window_view(x, 2, 1)
        return x.view("u1")[:, 1:5].view("f4"), x.view("c8").imag, np.diagonal(x), windows, x[::2].ravel()

    x = Tensor(fake, X)
    results = lt.jit(views)(x)
    for result, expected in zip(results, views(X), strict=True):
        assert_array_equal(result.numpy(), expected, strict=True)
        assert Consumer(fake, result, 5).flags & 1 != expected.flags.writeable
    with pytest.raises(lt.TraceError, match="not multiples of their size"):
        double(results[0])


@pytest.mark.parametrize("versioned", [True, False])
@pytest.mark.parametrize("stream", [None, 5, Tensor.stream])
def test_a_result_is_ready_on_the_consumers_stream_and_outlives_its_work(fake, stream, versioned):
    x = Tensor(fake, X)
    consumer = Consumer(fake, double(x), stream, versioned)
    assert consumer.device == [2, 0] and consumer.address in fake.sizes
    values = consumer.read_later()
    consumer.delete()
    assert consumer.address not in fake.sizes
    fake.mark(Tensor.stream)()
    fake.mark(stream)()
    assert_array_equal(values, 2 * X, strict=True)


def test_the_ways_out_of_a_result(fake):
    x = Tensor(fake, X, device=(2, 1))
    y = double(x)
    assert fake.launches[-1][0] == y.__dlpack_device__()[1] == 1
    assert_array_equal(np.from_dlpack(y, device="cpu"), 2 * X)
    copy = Consumer(fake, y, 5, copy=True)
    assert copy.address != Consumer(fake, y, -1).address
    assert (copy.flags, Consumer(fake, y, -1).flags) == (2, 0)
    assert_array_equal(copy.get(), 2 * X)
    for implicit in (np.asarray, bool, pickle.dumps):
        with pytest.raises(TypeError, match=r"`\.numpy\(\)`"):
            implicit(y)
    with pytest.raises(BufferError):
        y.__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.parametrize("options", [{"flags": 1}, {"flags": 2}, {"versioned": False}])
def test_an_array_that_is_read_only_or_a_copy_or_may_be_immutable_is_not_written(fake, options):
    with pytest.raises(ValueError, match="read-only"):
        count_up(Array(fake, X, **options))
    x = Tensor(fake, X, versioned=False)
    count_up(x)
    assert_array_equal(x.get(), X + np.arange(4)[:, None])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"type_code": 4}, "no such type"), ({"major": 2}, "DLPack 2"), ({"device": (10, 0)}, "type 10")],
)
def test_an_unusable_array_is_named(fake, options, message):
    with pytest.raises(lt.TraceError, match=f"argument `x` .*{message}"):
        double(Array(fake, X, **options))


def test_arrays_on_the_wrong_device(fake):
    x = Tensor(fake, X)
    with pytest.raises(lt.DeviceError, match="different GPUs: 0 and 1"):
        add_into(x, Tensor(fake, X, device=(2, 1)))
    for function in (lt.jit(double, target="cuda-sim"), double.lower(X).compile()):
        with pytest.raises(lt.DeviceError, match="is on a GPU, but the target is"):
            function(x)


def test_one_function_follows_its_arguments_between_devices(fake):
    negate, x = lt.jit(np.negative), Tensor(fake, X)
    for _ in range(2):
        assert_array_equal(negate(x).numpy(), negate(X))
    assert [variant.reason for variant in negate.variants] == [
        "first call",
        "the arguments are on another device",
    ]


@pytest.mark.parametrize("library", [Tensor, CupyArray])
def test_an_array_need_not_be_on_its_librarys_current_device(fake, library):
    x = library(fake, X, device=(2, 1))
    assert_array_equal(double(x).numpy(), 2 * X)
    assert library.current == 0


def chosen_by_data(x):
    total, optional = 0, x.sum() if x[0] > 0 else None
    for value in x:
        if value > 0:
            total += value
    several = 1 if x[0] > 0 else x[1] if x[1] > 0 else True
    return total, optional, several, 1 if x[0] > 0 else 2.5, "up" if x[0] > 0 else "down"


def test_data_on_a_card_chooses_a_results_type(fake):
    kernel = lt.kernel(chosen_by_data)
    for values in ([1, 2], [-1, 2], [-1, -2]):
        x = np.array(values, np.float32)
        found = [y.numpy()[()] if hasattr(y, "numpy") else y for y in kernel(CupyArray(fake, x))]
        assert repr(found) == repr([*chosen_by_data(x)])
