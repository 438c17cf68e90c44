"""A small array library on the fake driver's memory, which speaks DLPack or `__cuda_array_interface__`."""

import ctypes
import struct
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_void_p, py_object
from functools import partial
from types import SimpleNamespace

import numpy as np

TENSOR, VERSIONED_HEAD = "PiiiBBHPPQ", "IIPPQ"
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
NAMES = b"dltensor", b"dltensor_versioned"
USED_NAMES = b"used_dltensor", b"used_dltensor_versioned"


def python_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
pointer_in = python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename = python_function("PyCapsule_SetName", c_int, py_object, c_char_p)
Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class Memory:
    """Filled by work on a stream, and freed at once, whatever is still queued."""

    def __init__(self, fake, host, stream, card):
        self.fake, self.host = fake, host.copy()
        self.address = fake.simulator.allocate(host.nbytes, 0)
        fake.foreign[range(self.address, self.address + host.nbytes)] = card
        fake.put(stream, partial(fake.simulator.copy_in, self.address, self.bytes.copy(), 0))

    @property
    def bytes(self):
        return self.host.reshape(-1).view(np.uint8)

    def read(self, stream):
        """Brings the mirror on the host up to date with what the next work on the stream sees."""
        self.fake.mark(stream)()
        self.fake.simulator.copy_out(self.bytes, self.address, 0)

    def __del__(self):
        self.fake.foreign.pop(range(self.address, self.address + self.host.nbytes), None)
        self.fake.simulator.free(self.address, 0)


class Array:
    """`view` is a view of the memory's mirror on the host. Like JAX's arrays, it names no current stream."""

    stream = 7

    def __init__(self, fake, host, *, versioned=True, flags=0, device=(2, 0), major=1, type_code=None):
        self.memory = Memory(fake, host, self.stream, device[1])
        self.view, self.dtype = self.memory.host, host.dtype
        self.versioned, self.flags, self.device, self.major = versioned, flags, device, major
        self.type_code = TYPE_CODES[host.dtype.kind] if type_code is None else type_code

    @property
    def address(self):
        return self.memory.address + self.view.ctypes.data - self.memory.host.ctypes.data

    def viewed(self, take):
        other = object.__new__(type(self))
        vars(other).update(vars(self), view=take(self.view))
        return other

    def get(self):
        """The values, as the next work on the library's own stream sees them."""
        self.memory.read(self.stream)
        return self.view.copy()

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream, **options):
        if options and not self.versioned:
            raise TypeError("__dlpack__() got an unexpected keyword argument 'max_version'")
        fake, view = self.memory.fake, self.view
        assert stream != 0
        if stream != self.stream:
            fake.put(stream, fake.mark(self.stream))
        shape, strides = np.array(view.shape, np.int64), np.array(view.strides, np.int64) // view.itemsize
        tensor = struct.pack(
            TENSOR,
            self.memory.address,
            *self.device,
            view.ndim,
            *(self.type_code, 8 * view.itemsize, 1),
            shape.ctypes.data,
            0 if view.flags.c_contiguous and not self.versioned else strides.ctypes.data,
            view.ctypes.data - self.memory.host.ctypes.data,
        )
        head = struct.pack(VERSIONED_HEAD, self.major, 0, 0, 0, self.flags) if self.versioned else b""
        managed = ctypes.create_string_buffer(head + tensor + bytes(16))
        return owning_capsule(
            ctypes.addressof(managed), NAMES[self.versioned], (managed, shape, strides, self)
        )


def owning_capsule(address, name, owner):
    """A capsule that keeps `owner` until it is destroyed."""
    capsule = new_capsule(address, name, ctypes.cast(_forget, c_void_p))
    _owners[id(capsule)] = owner
    return capsule


_owners = {}
_forget = Deleter(lambda capsule: _owners.pop(capsule) and None)


class OnCurrentDevice(Array):
    """PyTorch refuses to export from any other device, and CuPy would order the wrong device's stream."""

    current = 0

    @classmethod
    @contextmanager
    def select(cls, device):
        before, cls.current = cls.current, device
        yield
        cls.current = before

    def __dlpack__(self, **options):
        if self.device[1] != self.current:
            raise BufferError("Can't export tensors on a different CUDA device index")
        return super().__dlpack__(**options)


class Tensor(OnCurrentDevice):
    stream = 11
    is_cuda, is_nested, requires_grad, layout = True, False, False, "strided"
    shape = property(lambda self: self.view.shape)

    def stride(self):
        return tuple(step // self.view.itemsize for step in self.view.strides)

    def data_ptr(self):
        return self.address

    def get_device(self):
        return self.device[1]

    def is_neg(self):
        return False

    is_conj = is_inference = is_neg


TORCH = SimpleNamespace(
    Tensor=Tensor,
    # Results stay looptc's own arrays, whose lifetimes and streams the tests follow.
    from_dlpack=lambda array: array,
    jit=SimpleNamespace(is_tracing=lambda: False),
    autograd=SimpleNamespace(
        forward_ad=SimpleNamespace(unpack_dual=lambda tensor: SimpleNamespace(tangent=None)),
        graph=SimpleNamespace(increment_version=lambda tensor: None),
    ),
    from_numpy=np.asarray,
    strided=Tensor.layout,
    nn=SimpleNamespace(Parameter=None),
    _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda device: Tensor.stream),
    cuda=SimpleNamespace(
        device=Tensor.select,
        is_initialized=lambda: True,
    ),
)


class CupyArray(OnCurrentDevice):
    stream = 13
    shape = property(lambda self: self.view.shape)
    strides = property(lambda self: self.view.strides)
    data = property(lambda self: SimpleNamespace(ptr=self.address, device_id=self.device[1]))


CUPY = SimpleNamespace(
    ndarray=CupyArray,
    cuda=SimpleNamespace(
        get_current_stream=lambda device: SimpleNamespace(ptr=CupyArray.stream), Device=CupyArray.select
    ),
)


class Described:
    """An array with only `__cuda_array_interface__`. `changes` replaces entries, and `...` removes one."""

    def __init__(
        self, fake, host, *, take=np.asarray, stream=19, version=3, card=0, is_read_only=False, changes=()
    ):
        self.memory, self.stream = Memory(fake, host, stream, card), stream
        self.view = view = take(self.memory.host)
        address = self.memory.address + view.ctypes.data - self.memory.host.ctypes.data
        self.entries = {
            "shape": view.shape,
            "typestr": view.dtype.str,
            "data": (address if view.size else 0, is_read_only),
            "strides": None if view.flags.c_contiguous else view.strides,
            "version": version,
            "stream": stream if version == 3 else ...,
            **dict(changes),
        }

    @property
    def __cuda_array_interface__(self):
        return {key: value for key, value in self.entries.items() if value is not ...}

    def get(self):
        self.memory.read(self.stream)
        return self.view.copy()


class Consumer:
    """Takes a capsule as another library would, to read it on its own stream."""

    def __init__(self, fake, array, stream, versioned=True, **options):
        self.fake, self.stream = fake, stream or 1
        capsule = array.__dlpack__(stream=stream, **({"max_version": (1, 1)} if versioned else {}), **options)
        self.managed = pointer_in(capsule, NAMES[versioned])
        rename(capsule, USED_NAMES[versioned])
        layout = VERSIONED_HEAD + TENSOR if versioned else TENSOR + "PP"
        fields = struct.unpack(layout, ctypes.string_at(self.managed, struct.calcsize(layout)))
        self.deleter, self.flags = (fields[3], fields[4]) if versioned else (fields[-1], 0)
        data, *self.device, rank, code, bits, _, shape, strides, offset = (
            fields[5:] if versioned else fields[:10]
        )
        self.address = data + offset
        self.dtype = np.dtype(f"{'iuf??cb'[code]}{bits // 8}")
        self.shape = (ctypes.c_int64 * rank).from_address(shape)[:] if rank else []
        self.strides = (ctypes.c_int64 * rank).from_address(strides)[:] if strides else None

    def read_later(self):
        """An array that is filled when the stream gets there."""
        values, address, size = np.zeros(self.shape, self.dtype), self.address, self.dtype.itemsize

        def read():
            for number, index in enumerate(np.ndindex(*values.shape)):
                at = number if self.strides is None else int(np.dot(index, self.strides))
                self.fake.simulator.copy_out(values[(*index, None)].view(np.uint8), address + at * size, 0)

        self.fake.put(self.stream, read)
        return values

    def get(self):
        values = self.read_later()
        self.fake.mark(self.stream)()
        return values

    def delete(self):
        Deleter(self.deleter)(self.managed)
