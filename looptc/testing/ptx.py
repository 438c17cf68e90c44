"""Runs one kernel of any PTX on the simulator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from looptc.simulator.counts import Counts
from looptc.simulator.device import Simulator
from looptc.simulator.program import PtxKernel
from looptc.simulator.syntax import Array, PtxVariable
from looptc.targets.gpu import Dim3


def run_ptx(
    ptx: str,
    entry: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[Any],
    *,
    shared_bytes: int | None = None,
) -> Counts:
    """Runs a kernel on the host, and returns the counts of its instructions and memory traffic.

    Args:
        ptx: The text of a module, from any compiler.
        entry: The kernel's name.
        grid: The number of blocks, or up to three numbers for x, y and z.
        block: The number of threads in a block, likewise.
        args: A contiguous NumPy array for each pointer, which is updated in place, and a NumPy scalar of the
            parameter's size for each value.
        shared_bytes: The size of dynamic shared memory. By default, it is what is left of 48 KiB.

    Raises:
        DeviceError: The PTX or the launch is invalid, or the kernel has a fault. No array is changed then.
    """
    if not isinstance(ptx, str):
        raise TypeError(f"ptx must be the text of a module, not a {type(ptx).__name__}")
    if not isinstance(args, list | tuple):
        raise TypeError(f"args must be a list or a tuple, not a {type(args).__name__}")
    device = Simulator()
    module = device.load(ptx)
    kernel = module.program.kernel(entry)
    if shared_bytes is not None and not (isinstance(shared_bytes, int) and shared_bytes >= 0):
        raise kernel.refusal(f"shared_bytes must be an int of at least 0, not {shared_bytes!r}")
    parameters = kernel.function.parameters
    if len(args) != len(parameters):
        raise kernel.refusal(f"it takes {len(parameters)} arguments, not {len(args)}")
    for position, (value, parameter) in enumerate(zip(args, parameters, strict=True)):
        if problem := _mismatch(value, parameter):
            raise kernel.refusal(f"argument {position} {problem}")
    dimensions = _dim3(kernel, "grid", grid), _dim3(kernel, "block", block)
    arrays = {
        position: np.asarray(value).ravel("K").view(np.uint8)
        for position, value in enumerate(args)
        if isinstance(value, np.ndarray)
    }
    addresses = _place(device, arrays)
    values = [np.uint64(addresses[n]) if n in addresses else value for n, value in enumerate(args)]
    counts = device.run(module, entry, *dimensions, [value.tobytes() for value in values], shared_bytes)
    changes = []
    for position, data in arrays.items():
        device.copy_out(result := np.empty_like(data), addresses[position])
        if not np.array_equal(result, data):
            if not data.flags.writeable:
                raise kernel.refusal(f"it writes to argument {position}, which is read-only")
            changes.append((data, result))
    for data, result in changes:
        data[:] = result
    return counts


def _mismatch(value: object, parameter: PtxVariable) -> str | None:
    declared = f"`{parameter.name}` is a .{parameter.type}"
    if not isinstance(value, np.ndarray | np.generic):
        return f"is a {type(value).__name__}, not a NumPy array or a NumPy scalar such as np.int32(1)"
    if value.dtype.hasobject or not value.dtype.isnative:
        return f"has the type {value.dtype}, which a GPU cannot read"
    if isinstance(value, np.ndarray):
        if parameter.type not in ("u64", "b64", "s64"):
            return f"is an array, but {declared}, not a pointer"
        return None if value.flags.forc else "is not contiguous"
    # A .b type holds any bits.
    if parameter.type[0] != "b" and (parameter.type[0] == "f") != (value.dtype.kind == "f"):
        return f"is a {value.dtype}, but {declared}"
    return None


def _place(device: Simulator, arrays: dict[int, Array]) -> dict[int, int]:
    """Copies bytes to the device, and returns their addresses. Those that overlap share an allocation."""
    starts = {position: data.ctypes.data for position, data in arrays.items()}
    ends = {position: starts[position] + data.size for position, data in arrays.items()}
    groups: list[list[int]] = []
    for position in sorted(arrays, key=starts.__getitem__):
        if not groups or starts[position] >= max(map(ends.__getitem__, groups[-1])):
            groups.append([])
        groups[-1].append(position)
    addresses = {}
    for group in groups:
        start, name = starts[group[0]], f"argument {' and '.join(map(str, sorted(group)))}"
        base = device.allocate(max(map(ends.__getitem__, group)) - start, name=name)
        for position in group:
            addresses[position] = base + starts[position] - start
            device.copy_in(addresses[position], arrays[position])
    return addresses


def _dim3(kernel: PtxKernel, what: str, given: Any) -> Dim3:
    sizes = list(given) if isinstance(given, list | tuple) else [given]
    if not 1 <= len(sizes) <= 3 or not all(isinstance(size, int | np.integer) for size in sizes):
        raise kernel.refusal(f"the {what} must be one to three integers, not {given!r}")
    x, y, z = map(int, [*sizes, 1, 1][:3])
    return x, y, z
