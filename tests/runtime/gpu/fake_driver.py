"""A stand-in for libcuda, at its C interface, so that NVIDIA's real bindings carry every call.

Memory and kernels are the simulator's. Streams are as lazy as CUDA allows: work runs only when something
waits for it, so a missing wait gives a wrong answer or a fault.
"""

import ctypes
import gc
import re
import subprocess
import threading
from collections import Counter, defaultdict, deque
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from itertools import count

import numpy as np

import looptc as lt
from looptc.simulator.device import Simulator

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE, INVALID_CONTEXT = 1, 2, 100, 101, 201
INVALID_PTX, NOT_FOUND, ILLEGAL_ADDRESS, UNKNOWN = 218, 500, 700, 999
FIRST_CONTEXT, POOL = 0x1000, 0x2000

LIBRARY = """
int (*lookup)(const char *, void **);
int cuGetProcAddress_v2(const char *name, void **found, int version, unsigned long flags, int *status) {
    if (status) *status = 0;
    return lookup(name, found);
}
"""
SIGNATURES = {}
IntOut, WordOut = POINTER(c_int), POINTER(c_uint64)
Parameters = POINTER(POINTER(ctypes.c_int64))


class KernelNode(ctypes.Structure):
    _fields_ = (
        ("function", c_uint64),
        ("shape", c_uint * 7),
        ("parameters", Parameters),
        ("extra", c_void_p),
    )


class MemsetNode(ctypes.Structure):
    _fields_ = (
        *(("address", c_uint64), ("pitch", c_size_t), ("value", c_uint)),
        *(("element_size", c_uint), ("width", c_size_t), ("height", c_size_t)),
    )


def entry(*types, needs_context=True):
    def register(method):
        SIGNATURES[method.__name__] = types, needs_context
        return method

    return register


class Refusal(Exception):
    """Its argument is the return code."""


def host_bytes(address, size):
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


def build_library(source, folder):
    library = folder / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return library


class FakeDriver:
    def __init__(self, folder):
        self.simulator, self.lock, self.local = Simulator(), threading.RLock(), threading.local()
        self.handles, self.objects, self.sizes = count(0x10000), {}, {}
        self.pending, self.done = defaultdict(deque), Counter()
        # The card of each range of addresses that another library has allocated.
        self.foreign = {}
        self.allowed_shared = {}
        self.reset()
        self.cards = 0
        self.callbacks = {name: self._callback(name, *details) for name, details in SIGNATURES.items()}
        self.lookup = ctypes.CFUNCTYPE(c_int, c_char_p, POINTER(c_void_p))(self._lookup)
        loaded = ctypes.CDLL(build_library(LIBRARY, folder))
        self.callbacks["cuGetProcAddress"] = loaded.cuGetProcAddress_v2
        c_void_p.in_dll(loaded, "lookup").value = ctypes.cast(self.lookup, c_void_p).value
        # The bindings keep these addresses for as long as the process lives.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def reset(self):
        self.cards, self.version, self.capability, self.memory = 2, 13000, (9, 0), 1 << 30
        self.refusals, self.calls, self.launches, self.surprises = {}, Counter(), [], []
        # A real pool does so. Without it, a use after a free is a fault.
        self.reuses_memory, self.pooled = False, defaultdict(list)

    @property
    def contexts(self):
        return vars(self.local).setdefault("stack", [])

    def put(self, stream, work):
        self.pending[stream or 1].append(work)

    @contextmanager
    def alone(self):
        """No finaliser runs inside a real driver. One that waited here would overtake a kernel half done."""
        with self.lock:
            was_collecting = gc.isenabled()
            gc.disable()
            try:
                yield
            finally:
                if was_collecting:
                    gc.enable()

    def mark(self, stream):
        """A function that waits for what is now on the stream."""
        stream = stream or 1
        with self.alone():
            position = self.done[stream] + len(self.pending[stream])

        @self.alone()
        def wait():
            while self.done[stream] < position:
                self.done[stream] += 1
                self.pending[stream].popleft()()

        return wait

    def _lookup(self, name, found):
        callback = self.callbacks.get(name.decode())
        found[0] = ctypes.cast(callback, c_void_p) if callback else None
        return 0 if callback else NOT_FOUND

    def _callback(self, name, types, needs_context):
        def call(*arguments):
            self.calls[name] += 1
            try:
                if needs_context and not self.contexts:
                    return INVALID_CONTEXT
                with self.alone():
                    return self.refusals.get(name) or getattr(self, name)(*arguments) or 0
            except Refusal as refusal:
                return refusal.args[0]
            except Exception as error:
                self.surprises.append(error)
                return ILLEGAL_ADDRESS if isinstance(error, lt.DeviceError) else UNKNOWN

        return ctypes.CFUNCTYPE(c_int, *types)(call)

    def _new(self, out, value):
        out[0] = next(self.handles)
        self.objects[out[0]] = value

    @entry(c_uint, needs_context=False)
    def cuInit(self, flags):
        return 0 if self.cards else NO_DEVICE

    @entry(IntOut, needs_context=False)
    def cuDriverGetVersion(self, out):
        out[0] = self.version

    @entry(IntOut, c_int, needs_context=False)
    def cuDeviceGet(self, out, ordinal):
        out[0] = ordinal
        return 0 if ordinal < self.cards else INVALID_DEVICE

    @entry(IntOut, c_int, c_int, needs_context=False)
    def cuDeviceGetAttribute(self, out, attribute, device):
        out[0] = self.capability[(75, 76).index(attribute)]

    @entry(c_void_p, c_int, c_int, needs_context=False)
    def cuDeviceGetName(self, out, length, device):
        ctypes.memmove(out, b"Simulated card\0", 15)

    @entry(WordOut, c_int, needs_context=False)
    def cuDeviceTotalMem(self, out, device):
        out[0] = self.memory

    @entry(WordOut, c_int, needs_context=False)
    def cuDevicePrimaryCtxRetain(self, out, device):
        out[0] = FIRST_CONTEXT + device

    @entry(WordOut, needs_context=False)
    def cuCtxGetCurrent(self, out):
        out[0] = self.contexts[-1] if self.contexts else 0

    @entry(IntOut)
    def cuCtxGetDevice(self, out):
        out[0] = self.contexts[-1] % 16

    @entry(c_uint64, needs_context=False)
    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    @entry(WordOut)
    def cuCtxPopCurrent(self, out):
        out[0] = self.contexts.pop()

    @entry()
    def cuCtxSynchronize(self):
        for stream in list(self.pending):
            self.mark(stream)()

    @entry(c_uint64)
    def cuStreamSynchronize(self, stream):
        self.mark(stream)()

    @entry(WordOut, IntOut)
    def cuMemPoolCreate(self, out, properties):
        pinned, no_handles, on_a_device = 1, 0, 1
        assert properties[:4] == [pinned, no_handles, on_a_device, self.contexts[-1] - FIRST_CONTEXT]
        out[0] = POOL

    @entry(c_uint64, c_int, WordOut)
    def cuMemPoolSetAttribute(self, pool, attribute, value):
        release_threshold = 4
        assert (pool, attribute) == (POOL, release_threshold) and 0 < value[0] < self.memory

    @entry(WordOut, c_size_t, c_uint64, c_uint64)
    def cuMemAllocFromPoolAsync(self, out, size, pool, stream):
        assert pool == POOL and size
        if sum(self.sizes.values()) + size > self.memory:
            raise Refusal(OUT_OF_MEMORY)
        kept = self.pooled[stream, size]
        out[0] = kept.pop() if kept else self.simulator.allocate(size, 0)
        self.sizes[out[0]] = size

    @entry(c_uint64, c_uint64)
    def cuMemFreeAsync(self, address, stream):
        size = self.sizes.pop(address)
        if self.reuses_memory:
            self.pooled[stream, size].insert(0, address)
        else:
            self.put(stream, lambda: self.simulator.free(address, 0))

    @entry(c_void_p, c_int, c_uint64, needs_context=False)
    def cuPointerGetAttribute(self, out, attribute, address):
        device_pointer, device_ordinal = 3, 9
        card = next((card for span, card in list(self.foreign.items()) if address in span), None)
        if card is None:
            raise Refusal(INVALID_VALUE)
        if attribute == device_ordinal:
            c_int.from_address(out).value = card
        else:
            assert attribute == device_pointer and self.contexts[-1] == FIRST_CONTEXT + card
            c_uint64.from_address(out).value = address

    def _filling(self, address, word, words):
        return lambda: self.simulator.copy_in(address, np.full(words, word, "u4").view("u1"), 0)

    @entry(c_uint64, c_uint, c_size_t, c_uint64)
    def cuMemsetD32Async(self, address, word, words, stream):
        self.put(stream, self._filling(address, word, words))

    @entry(c_uint64, c_void_p, c_size_t, c_uint64)
    def cuMemcpyHtoDAsync(self, address, source, size, stream):
        self.put(stream, lambda: self.simulator.copy_in(address, host_bytes(source, size), 0))

    @entry(c_void_p, c_uint64, c_size_t, c_uint64)
    def cuMemcpyDtoHAsync(self, target, address, size, stream):
        self.put(stream, lambda: self.simulator.copy_out(host_bytes(target, size), address, 0))

    @entry(c_uint64, c_uint64, c_size_t, c_uint64)
    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        data = np.empty(size, np.uint8)
        self.put(stream, lambda: self.simulator.copy_out(data, source, 0))
        self.put(stream, lambda: self.simulator.copy_in(target, data, 0))

    @entry(WordOut, c_char_p, c_uint, IntOut, WordOut)
    def cuModuleLoadDataEx(self, out, image, number, options, values):
        log, log_size = 5, 6
        assert options[:number] == [log, log_size]
        try:
            self._new(out, (self.simulator.load(image.decode()), image.decode()))
        except lt.DeviceError as error:
            remarks = str(error).encode()[: values[1] - 1] + b"\0"
            ctypes.memmove(values[0], remarks, len(remarks))
            raise Refusal(INVALID_PTX) from None

    @entry(WordOut, c_uint64, c_char_p)
    def cuModuleGetFunction(self, out, module, name):
        parameters = re.search(rf"\.entry {name.decode()}\((.*?)\)", self.objects[module][1], re.DOTALL)
        self._new(out, (module, name.decode(), parameters[1].count(".param")))

    @entry(c_uint64)
    def cuModuleUnload(self, module):
        del self.objects[module]

    def _kernel(self, function, shape, parameters, extra):
        grid, block, shared = tuple(shape[:3]), tuple(shape[3:6]), shape[6]
        assert shared <= self.allowed_shared.get(function, 0) and not extra
        module, name, number = self.objects[function]
        arguments = [parameters[k][0] for k in range(number)]
        run, self.last_block = self.simulator.launch, block
        return lambda: run(self.objects[module][0], name, grid, block, arguments, 0, shared)

    @entry(c_uint64, *[c_uint] * 7, c_uint64, Parameters, c_void_p)
    def cuLaunchKernel(self, function, *rest):
        *shape, stream, parameters, extra = rest
        self.launches.append((self.contexts[-1] - FIRST_CONTEXT, stream))
        self.put(stream, self._kernel(function, shape, parameters, extra))

    @entry(c_uint64, c_int, c_int)
    def cuFuncSetAttribute(self, function, attribute, value):
        max_dynamic_shared_size = 8
        assert attribute == max_dynamic_shared_size
        self.allowed_shared[function] = value

    @entry(WordOut, c_uint)
    def cuGraphCreate(self, out, flags):
        self._new(out, {})

    def _add_node(self, out, graph, after, count, work):
        """A graph has its nodes' work by their handles. Only a chain of them keeps their order."""
        nodes, out[0] = self.objects[graph], next(self.handles)
        assert after[:count] == list(nodes)[-1:]
        nodes[out[0]] = work

    @entry(WordOut, c_uint64, WordOut, c_size_t, POINTER(KernelNode))
    def cuGraphAddKernelNode(self, out, graph, after, count, details):
        node = details[0]
        work = self._kernel(node.function, node.shape, node.parameters, node.extra)
        self._add_node(out, graph, after, count, work)

    @entry(WordOut, c_uint64, WordOut, c_size_t, POINTER(MemsetNode), c_uint64)
    def cuGraphAddMemsetNode(self, out, graph, after, count, details, context):
        node = details[0]
        assert (node.element_size, node.height, context) == (4, 1, self.contexts[-1])
        self._add_node(out, graph, after, count, self._filling(node.address, node.value, node.width))

    @entry(WordOut, c_uint64, c_uint64)
    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        self._new(out, list(self.objects[graph].values()))

    @entry(c_uint64, c_uint64)
    def cuGraphLaunch(self, graph, stream):
        for work in self.objects[graph]:
            self.put(stream, work)

    @entry(c_uint64)
    def cuGraphDestroy(self, graph):
        del self.objects[graph]

    @entry(c_uint64)
    def cuGraphExecDestroy(self, graph):
        del self.objects[graph]

    @entry(WordOut, c_uint)
    def cuEventCreate(self, out, flags):
        self._new(out, None)

    @entry(c_uint64, c_uint64)
    def cuEventRecord(self, event, stream):
        self.objects[event] = self.mark(stream)

    @entry(c_uint64, c_uint64, c_uint)
    def cuStreamWaitEvent(self, stream, event, flags):
        self.put(stream, self.objects[event])

    @entry(c_uint64)
    def cuEventSynchronize(self, event):
        self.objects[event]()

    @entry(POINTER(ctypes.c_float), c_uint64, c_uint64)
    def cuEventElapsedTime(self, out, start, end):
        assert self.objects[start] and self.objects[end]
        out[0] = 2.0

    @entry(c_uint64)
    def cuEventDestroy(self, event):
        del self.objects[event]
