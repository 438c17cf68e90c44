"""Arguments that have only `__cuda_array_interface__`."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from tests.runtime.gpu.producers import Consumer, Described, Tensor

X = np.arange(24, dtype=np.float32).reshape(4, 6)

double = lt.jit(lambda x: x + x)


@lt.jit
def add_into(out, x):
    out += x
    return out[1:]


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f8", "c8"])
def test_it_is_read_where_it_is_and_then_let_go(fake, dtype):
    host = X.astype(dtype)
    x = Described(fake, host)
    memory, y = weakref.ref(x.memory), double(x)
    del x
    assert memory() is None and not fake.calls["cuMemcpyHtoDAsync"]
    assert_array_equal(y.numpy(), host + host, strict=True)


@pytest.mark.parametrize(("version", "stream"), [(3, 1), (3, 2), (3, 19), (2, 19)])
def test_a_call_comes_between_its_owners_earlier_and_later_work(fake, version, stream):
    x, other = Described(fake, X, stream=stream, version=version), Tensor(fake, X)
    add_into(x, other)
    assert_array_equal(x.get(), 2 * X)
    assert fake.calls["cuCtxSynchronize"] == (version == 2)


def test_an_array_that_is_ready_is_not_waited_for(fake):
    x = Described(fake, X, changes={"stream": None})
    x.get()
    assert_array_equal(double(x).numpy(), 2 * X)
    assert not {"cuCtxSynchronize", "cuStreamWaitEvent"} & fake.calls.keys()


@pytest.mark.parametrize("take", [np.transpose, lambda x: x[::-2, 1:], lambda x: x[2, 3, ...]])
def test_strides_are_read_and_written_in_place(fake, take):
    x, expected = Described(fake, X, take=take), X.copy()
    lt.jit(lambda x: np.negative(x, out=x))(x)
    take(expected)[...] *= -1
    x.get()
    assert_array_equal(x.memory.host, expected)


def test_a_view_keeps_the_owner_alive_for_its_work(fake):
    view = add_into(Described(fake, X), 1)
    y, consumer = double(view), Consumer(fake, view, 5)
    values = consumer.read_later()
    consumer.delete()
    del view
    fake.mark(5)()
    assert_array_equal([values, y.numpy() / 2], [X[1:] + 1] * 2)


def test_the_read_only_flag_is_kept(fake):
    x = Described(fake, X, is_read_only=True)
    assert_array_equal(double(x).numpy(), 2 * X)
    for argument in (x, lt.jit(np.transpose)(x)):
        with pytest.raises(ValueError, match="read-only"):
            add_into(argument, 1)


def test_the_driver_says_which_card_it_is_on(fake):
    x = Described(fake, X, card=1)
    assert double(x).__dlpack_device__() == (2, 1) and fake.launches[-1][0] == 1
    with pytest.raises(lt.DeviceError, match="different GPUs: 0 and 1"):
        add_into(x, Tensor(fake, X))


def test_an_empty_array_has_no_address_and_suits_any_card(fake):
    empty, other = Described(fake, X[:0]), Described(fake, X, card=1)
    assert_array_equal(double(empty).numpy(), X[:0], strict=True)
    joined = lt.jit(lambda a, b: np.concatenate([a, b]))(empty, other)
    assert joined.__dlpack_device__() == (2, 1)
    assert_array_equal(joined.numpy(), X)


def test_the_interface_may_be_an_objects_own_attribute_and_serves_a_compiled_callable(fake):
    x = Described(fake, X)
    plain = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    assert_array_equal(double.lower(plain).compile()(plain).numpy(), 2 * X)


def test_an_object_that_withholds_the_interface_is_no_array():
    class OnTheHost:
        scale = 3

        @property
        def __cuda_array_interface__(self):
            raise AttributeError

    assert_array_equal(lt.jit(lambda x, options: x * options.scale)(X, OnTheHost()), 3 * X)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": object()}, "has a mask"),
        ({"stream": 0}, "0 is not a stream"),
        ({"version": 4}, "version 4"),
        ({"typestr": ">f4"}, "type >f4"),
        ({"typestr": "|V4"}, r"type \|V4"),
        ({"typestr": "nonsense"}, "nonsense"),
        ({"shape": (4, -6)}, "do not describe an array"),
        ({"strides": (4,)}, "do not describe an array"),
        ({"strides": (22, 4)}, "not multiples of their size"),
        ({"data": (X.ctypes.data, False)}, "not in memory that CUDA knows"),
        ({"data": (0, False)}, "not in memory that CUDA knows"),
        ({"data": ...}, "lacks 'data'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_array_is_named(fake, changes, message):
    with pytest.raises(lt.TraceError, match=f"(?s)argument `x` .*{message}.*test_array_interface.py"):
        double(Described(fake, X, changes=changes))
