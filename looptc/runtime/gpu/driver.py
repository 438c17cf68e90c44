"""NVIDIA's driver as a `Device`, through cuda-bindings. Only `call_lists` also calls the driver."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from looptc.errors import DeviceError, explain
from looptc.runtime.abi import hide_from_collector
from looptc.targets.gpu import Bytes, Dim3, Gpu, gpu_for

# The legacy default stream, as both the driver and DLPack number it.
DEFAULT_STREAM = 1

# No release of cuda-bindings that looptc accepts supports an older one.
_OLDEST_DRIVER = 12000
# CUDA 12.0 brought this function, through which cuda-bindings 13 finds every other.
_LOOKUP = "cuGetProcAddress_v2"
# At each wait the pool gives back idle memory past this share of the card's, for other libraries to use.
_POOLED_SHARE = 0.25
_TEXT_BYTES = 4096

_SIMULATE = 'Without a GPU, `target="cuda-sim"` runs the same kernels.'
_UPDATE = "Update NVIDIA's driver, or install the cuda-bindings release that suits its CUDA version."
_TOO_OLD = "Update it to one for CUDA 12.0 or later."
_NO_DEVICE = f"Check `nvidia-smi` and CUDA_VISIBLE_DEVICES. {_SIMULATE}"
_SPAWN = 'Start worker processes with the "spawn" method.'
_RESTART = 'CUDA cannot go on in this process. If the fault is looptc\'s, `target="cuda-sim"` can locate it.'
_ADVICE = {
    "NO_DEVICE": _NO_DEVICE,
    "INVALID_DEVICE": _NO_DEVICE,
    "STUB_LIBRARY": f"Take the toolkit's `stubs` folder out of LD_LIBRARY_PATH. {_SIMULATE}",
    "NOT_INITIALIZED": f"This happens in a fork of a process that has used CUDA. {_SPAWN}",
    "OUT_OF_MEMORY": "Use smaller arrays, or free some, as `torch.cuda.empty_cache()` does for PyTorch.",
    "UNSUPPORTED_PTX_VERSION": 'Update NVIDIA\'s driver, or compile for an older `arch`, such as "sm_80".',
    "SYSTEM_DRIVER_MISMATCH": "The driver's library and kernel module differ. Restart the machine.",
    "NOT_SUPPORTED": "looptc needs a card and a driver that support CUDA's memory pools.",
    **dict.fromkeys(
        ["ILLEGAL_ADDRESS", "MISALIGNED_ADDRESS", "ILLEGAL_INSTRUCTION", "LAUNCH_FAILED", "LAUNCH_TIMEOUT"],
        _RESTART,
    ),
}

_cards: dict[int, Card] = {}
_cards_lock = threading.Lock()


def _code(failure: DeviceError) -> str:
    """The name of the driver's return code, without `CUDA_ERROR_`, if the failure was one."""
    return str(vars(failure).get("_code", ""))


class _Driver:
    def __init__(self) -> None:
        try:
            self.api = import_module("cuda.bindings.driver")
        except ImportError as error:
            advice = f"Install it with `pip install 'looptc[cuda]'`. {_SIMULATE}"
            raise DeviceError(explain("running on a GPU needs NVIDIA's cuda-bindings", advice)) from error
        self.process = os.getpid()
        self.call("cuInit", 0)
        version = self.call("cuDriverGetVersion")
        if version < _OLDEST_DRIVER:
            cause = f"NVIDIA's driver is for CUDA {version // 1000}.{version % 1000 // 10}, which is too old"
            raise DeviceError(explain(cause, _TOO_OLD))

    def call(self, name: str, *arguments: Any) -> Any:
        """The function's result, if it has one."""
        self.require_same_process()
        try:
            status, *results = getattr(self.api, name)(*arguments)
        except RuntimeError as error:
            # The bindings raise this when the library, or a function in it, is missing.
            if name == "cuInit" and _LOOKUP in str(error):
                cause = "NVIDIA's driver is too old for cuda-bindings to load it"
                raise DeviceError(explain(cause, _TOO_OLD)) from error
            advice = f"Install NVIDIA's driver. {_SIMULATE}" if name == "cuInit" else _UPDATE
            raise DeviceError(explain(f"NVIDIA's driver cannot be used: {error}", advice)) from error
        if status:
            raise self.failure(name, status)
        return results[0] if results else None

    def failure(self, name: str, status: int) -> DeviceError:
        text = self.api.CUresult(status).name
        code = text.removeprefix("CUDA_ERROR_")
        failure = DeviceError(explain(f"{name} failed with {text}", _ADVICE.get(code, "")))
        vars(failure)["_code"] = code
        return failure

    def require_same_process(self) -> None:
        if os.getpid() != self.process:
            raise DeviceError(explain("CUDA cannot be used in a fork of a process that has used it", _SPAWN))


@cache
def _driver() -> _Driver:
    return _Driver()


def card(ordinal: int) -> Card:
    driver = _driver()
    if ordinal not in _cards:
        # After a fork this raises, before a lock that may never be released is waited for.
        device = driver.call("cuDeviceGet", ordinal)
        with _cards_lock:
            if ordinal not in _cards:
                _cards[ordinal] = Card(driver, ordinal, device)
    return _cards[ordinal]


def current_card() -> Card:
    """The card of this thread's current context, which `torch.cuda.set_device` chooses, or else the first."""
    driver = _driver()
    return card(int(driver.call("cuCtxGetDevice")) if int(driver.call("cuCtxGetCurrent")) else 0)


def ordinal_at(address: int) -> int | None:
    """The number of the card that has this address, if one has."""
    return _pointer_attribute(_driver().call, "DEVICE_ORDINAL", address)


def _pointer_attribute(call: Callable[..., Any], name: str, address: int) -> int | None:
    attribute = getattr(_driver().api.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    try:
        return int(call("cuPointerGetAttribute", attribute, address))
    except DeviceError as failure:
        if _code(failure) != "INVALID_VALUE":
            raise
        return None


def why_no_card() -> str | None:
    """One line on why no GPU can be used, or None if one can."""
    try:
        current_card()
    except DeviceError as error:
        return str(error).partition("\n")[0]
    return None


def _when_dropped(owner: object, release: Callable[..., None], *arguments: object) -> None:
    hide_from_collector(owner)
    weakref.finalize(owner, release, *arguments).atexit = False


class CudaGraph:
    def __init__(self, handle: int) -> None:
        self.handle = handle


class _Module:
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.functions: dict[str, int] = {}


class Card:
    """One GPU, in its primary context, which PyTorch, CuPy and JAX use too."""

    def __init__(self, driver: _Driver, ordinal: int, device: Any) -> None:
        self.ordinal = ordinal
        self._driver, self._device, self._is_lost = driver, device, False
        self._functions: dict[str, int] = {}
        self.require_same_process = driver.require_same_process
        api = driver.api
        major, minor = (
            driver.call("cuDeviceGetAttribute", getattr(api.CUdevice_attribute, attribute), device)
            for attribute in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
        )
        gpu = gpu_for(10 * major + minor)
        if gpu is None:
            cause = f"GPU {ordinal} has compute capability {major}.{minor}, and looptc needs 7.5 or later"
            raise DeviceError(explain(cause, _SIMULATE))
        self.gpu: Gpu = gpu
        self.context = int(driver.call("cuDevicePrimaryCtxRetain", device))
        # The driver's pool hands a freed block to another stream only once it has ordered the two.
        properties = api.CUmemPoolProps()
        properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = ordinal
        self.pool = int(self.call("cuMemPoolCreate", properties))
        self.memory_bytes: int = driver.call("cuDeviceTotalMem", device)
        kept = api.cuuint64_t(int(self.memory_bytes * _POOLED_SHARE))
        threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self.call("cuMemPoolSetAttribute", self.pool, threshold, kept)

    @property
    def name(self) -> str:
        text: bytes = self.call("cuDeviceGetName", _TEXT_BYTES, self._device)
        return text.partition(b"\0")[0].decode()

    def call(self, name: str, *arguments: Any) -> Any:
        """Calls the driver in this card's context, and leaves the thread's current context as it was."""
        is_current = int(self._driver.call("cuCtxGetCurrent")) == self.context
        if not is_current:
            self._driver.call("cuCtxPushCurrent", self.context)
        try:
            return self._driver.call(name, *arguments)
        except DeviceError as failure:
            self._is_lost |= _ADVICE.get(_code(failure)) == _RESTART
            raise
        finally:
            if not is_current:
                self._driver.call("cuCtxPopCurrent")

    def function(self, name: str) -> int:
        """The address of one of the driver's functions, for native code to call."""
        if name not in self._functions:
            self._functions[name] = int(
                self._driver.call("cuGetProcAddress", name.encode(), _OLDEST_DRIVER, 0)
            )
        return self._functions[name]

    def failure(self, name: str, status: int, is_pushed: bool = False) -> DeviceError:
        """The error for a call that was made directly. `is_pushed` has it put the thread's context back."""
        if is_pushed:
            self._driver.call("cuCtxPopCurrent")
        failure = self._driver.failure(name, status)
        self._is_lost |= _ADVICE.get(_code(failure)) == _RESTART
        return failure

    def graph_of(self, calls: Sequence[tuple[str, Sequence[int]]]) -> CudaGraph:
        """The work of calls to `cuLaunchKernel` and `cuMemsetD32Async`, in their order. None of it runs now.

        To capture a stream instead would make any other thread's wait for the whole card fail.
        """
        graph, earlier = self.call("cuGraphCreate", 0), list[Any]()
        try:
            for name, arguments in calls:
                adder, *details = self._node(name, arguments)
                earlier = [self.call(adder, graph, earlier, len(earlier), *details)]
            executable = CudaGraph(int(self.call("cuGraphInstantiate", graph, 0)))
        finally:
            self.call("cuGraphDestroy", graph)
        # Launches that are queued still run.
        _when_dropped(executable, self._clean_up, "cuGraphExecDestroy", executable.handle)
        return executable

    def _node(self, name: str, arguments: Sequence[int]) -> tuple[Any, ...]:
        """The function that adds this call to a graph, and its last arguments."""
        if name == "cuLaunchKernel":
            node = self._driver.api.CUDA_KERNEL_NODE_PARAMS()
            node.func, *shape, node.sharedMemBytes, _, node.kernelParams = arguments
            node.gridDimX, node.gridDimY, node.gridDimZ, node.blockDimX, node.blockDimY, node.blockDimZ = (
                shape
            )
            return "cuGraphAddKernelNode", node
        node = self._driver.api.CUDA_MEMSET_NODE_PARAMS()
        node.dst, node.value, node.width, _ = arguments
        node.elementSize, node.height = 4, 1
        return "cuGraphAddMemsetNode", node, self.context

    def allocate(self, size: int, stream: int) -> int:
        try:
            return int(self.call("cuMemAllocFromPoolAsync", max(size, 1), self.pool, stream))
        except DeviceError as failure:
            if _code(failure) != "OUT_OF_MEMORY":
                raise
            cause = f"GPU {self.ordinal} has not enough free memory for {size:,} bytes"
            raise DeviceError(explain(cause, _ADVICE[_code(failure)])) from None

    def free(self, address: int, stream: int) -> None:
        api = self._driver.api
        # Every result comes here, so in the usual state it skips the layers of `call`.
        is_usual = os.getpid() == self._driver.process and not self._is_lost
        if not (is_usual and int(api.cuCtxGetCurrent()[1]) == self.context):
            self._clean_up("cuMemFreeAsync", address, stream)
        elif status := api.cuMemFreeAsync(address, stream)[0]:
            raise self.failure("cuMemFreeAsync", status)

    def address_for_kernels(self, address: int) -> int | None:
        """Where this context's kernels find another library's memory, if they can reach it."""
        return _pointer_attribute(self.call, "DEVICE_POINTER", address)

    def clear(self, address: int, size: int, stream: int) -> None:
        self.call("cuMemsetD32Async", address, 0, size // 4, stream)

    def copy_in(self, address: int, data: Bytes, stream: int) -> None:
        self.call("cuMemcpyHtoDAsync", address, data.ctypes.data, data.size, stream)
        self.wait(stream)

    def copy_out(self, data: Bytes, address: int, stream: int) -> None:
        self.call("cuMemcpyDtoHAsync", data.ctypes.data, address, data.size, stream)
        self.wait(stream)

    def load(self, ptx: str) -> _Module:
        log, option = bytearray(_TEXT_BYTES), self._driver.api.CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            module = _Module(
                self.call("cuModuleLoadDataEx", ptx.encode() + b"\0", 2, options, [log, len(log)])
            )
        except DeviceError as failure:
            if remarks := log.partition(b"\0")[0].decode(errors="replace").strip():
                failure.add_note(remarks)
            raise
        _when_dropped(module, self._unload, module.handle)
        return module

    def kernel(self, module: _Module, entry: str, shared_bytes: int) -> int:
        """The handle of a kernel that may be launched with this much shared memory."""
        if entry not in module.functions:
            function = self.call("cuModuleGetFunction", module.handle, entry.encode())
            if shared_bytes:
                most = self._driver.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                self.call("cuFuncSetAttribute", function, most, shared_bytes)
            module.functions[entry] = int(function)
        return module.functions[entry]

    def launch(
        self,
        module: _Module,
        entry: str,
        grid: Dim3,
        block: Dim3,
        arguments: Sequence[int],
        stream: int,
        shared_bytes: int = 0,
    ) -> None:
        kernel = self.kernel(module, entry, shared_bytes)
        parameters = tuple(value % 2**64 for value in arguments), (ctypes.c_uint64,) * len(arguments)
        self.call("cuLaunchKernel", kernel, *grid, *block, shared_bytes, stream, parameters, 0)

    def wait(self, stream: int) -> None:
        self.call("cuStreamSynchronize", stream)

    def wait_for_all(self) -> None:
        self._clean_up("cuCtxSynchronize")

    def order(self, first: int, then: int) -> None:
        """What goes on the stream `then` from now on runs after what is already on `first`."""
        event = self.call("cuEventCreate", self._driver.api.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        try:
            self.call("cuEventRecord", event, first)
            self.call("cuStreamWaitEvent", then, event, 0)
        finally:
            self.call("cuEventDestroy", event)

    def seconds_of(self, work: Callable[[], object], stream: int) -> float:
        """The time between two events, round what `work` puts on the stream."""
        start, end = (self.call("cuEventCreate", 0) for _ in range(2))
        try:
            self.call("cuEventRecord", start, stream)
            work()
            self.call("cuEventRecord", end, stream)
            self.call("cuEventSynchronize", end)
            return float(self.call("cuEventElapsedTime", start, end)) / 1e3
        finally:
            for event in (start, end):
                self.call("cuEventDestroy", event)

    def _unload(self, handle: Any) -> None:
        self.wait_for_all()
        self._clean_up("cuModuleUnload", handle)

    def _clean_up(self, name: str, *arguments: Any) -> None:
        """Nothing is left to clean up in a forked child, or after a fault that has already been raised."""
        if os.getpid() == self._driver.process and not self._is_lost:
            self.call(name, *arguments)
