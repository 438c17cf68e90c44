"""Times the host's share of a call on a GPU, against a driver that does nothing. It needs a C compiler.

python -m benchmarks.launches
"""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

import looptc as lt
from benchmarks.report import table
from looptc.runtime.gpu.array import DeviceArray
from looptc.runtime.gpu.driver import DEFAULT_STREAM, current_card
from looptc.runtime.gpu.views import DeviceView, Queue

# Every function succeeds. Those that give something give one card of sm_90, or a handle.
_DRIVER = r"""
#include <string.h>
typedef unsigned long long word;
static word next = 1 << 20, freed;
static int nothing(void) { return 0; }
static int version(int *out) { *out = 13000; return 0; }
static int zero(int *out) { *out = 0; return 0; }
static int capability(int *out, int attribute) { *out = attribute == 75 ? 9 : 0; return 0; }
static int handle(word *out) { *out = 1ull << 36; return 0; }
static int allocate(word *out) { *out = freed ? freed : (next += 1 << 20); freed = 0; return 0; }
static int release(word address) { freed = address; return 0; }
int cuGetProcAddress_v2(const char *name, void **found, int release_number, word flags, int *status) {
    struct { const char *name; void *function; } known[] = {
        {"cuGetProcAddress", cuGetProcAddress_v2}, {"cuDriverGetVersion", version}, {"cuDeviceGet", zero},
        {"cuCtxGetDevice", zero}, {"cuDeviceGetAttribute", capability}, {"cuDeviceTotalMem", handle},
        {"cuDevicePrimaryCtxRetain", handle}, {"cuCtxGetCurrent", handle}, {"cuMemPoolCreate", handle},
        {"cuModuleLoadDataEx", handle}, {"cuModuleGetFunction", handle}, {"cuGraphCreate", handle},
        {"cuGraphInstantiateWithFlags", handle},
        {"cuMemAllocFromPoolAsync", allocate}, {"cuMemFreeAsync", release}, {0, nothing}};
    int k = 0;
    while (known[k].name && strcmp(known[k].name, name)) k++;
    *found = known[k].function;
    if (status) *status = 0;
    return 0;
}
"""
_CALLS = 2000


def one_result(x: Any, y: Any) -> Any:
    return x * y + 1


def in_place(x: Any, y: Any) -> None:
    x += y


def hundred_steps(x: Any, y: Any) -> None:
    for _ in range(100):
        y[1:-1] = x[:-2] + x[2:]
        x[1:-1] = y[:-2] - y[2:]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libcuda.so.1")
        command = [
            "cc",
            "-O2",
            "-shared",
            "-fPIC",
            f"-Wl,-soname,{library.name}",
            "-o",
            str(library),
            "-xc",
            "-",
        ]
        subprocess.run(command, input=_DRIVER, text=True, check=True)
        ctypes.CDLL(str(library))
    queue = Queue(current_card(), DEFAULT_STREAM)
    arrays = [DeviceArray(DeviceView.empty(queue, [100_000], np.dtype(np.float32))) for _ in range(2)]
    rows = []
    for function in (one_result, in_place, hundred_steps):
        names = {"call": lt.kernel(function), "arrays": arrays}
        seconds = min(timeit.repeat("call(*arrays)", number=_CALLS, repeat=7, globals=names)) / _CALLS
        rows.append([function.__name__, f"{seconds * 1e6:.1f}"])
    print(table(["function", "host's microseconds for a call"], rows))


if __name__ == "__main__":
    main()
