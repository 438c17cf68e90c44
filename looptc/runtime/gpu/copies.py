"""Copies between two arrays of any layout on one device."""

from __future__ import annotations

from functools import cache
from math import gcd, prod
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from looptc.graph.nodes import NDArray
from looptc.runtime.gpu.device import Device
from looptc.targets.gpu import LARGEST_GRID, VECTOR_BYTES

# An address, and a blank array with the layout of what is there.
Place: TypeAlias = tuple[int, NDArray]

_THREADS = 256
_ENTRY = "looptc_copy"
_MOVES = {1: ("u8", "%small"), 2: ("u16", "%small"), 4: ("u32", "%word"), 8: ("u64", "%low")}
_MOVES[VECTOR_BYTES] = "v2.u64", "{%low, %high}"

_modules: WeakKeyDictionary[Device, dict[str, Any]] = WeakKeyDictionary()


def copy_elements(device: Device, stream: int, target: Place, source: Place) -> None:
    """The two have one shape and type, and do not overlap."""
    (to, target_layout), (start, source_layout) = target, source
    if not target_layout.size:
        return
    # Each axis is an extent and its two strides, the target's shortest first. Bytes are the first axis.
    axes = [(target_layout.itemsize, 1, 1)]
    given = zip(target_layout.shape, target_layout.strides, source_layout.strides, strict=True)
    for extent, write, read in sorted(given, key=lambda axis: abs(axis[1])):
        run, last_write, last_read = axes[-1]
        if extent == 1 or (write, read) == (run * last_write, run * last_read):
            axes[-1] = run * extent, last_write, last_read
        else:
            axes.append((extent, write, read))
    width = gcd(VECTOR_BYTES, to, start, axes[0][0], *(stride for axis in axes[1:] for stride in axis[1:]))
    axes[0] = axes[0][0] // width, width, width
    count = prod(axis[0] for axis in axes)

    ptx, modules = _kernel(len(axes), width), _modules.setdefault(device, {})
    if ptx not in modules:
        modules[ptx] = device.load(ptx)
    blocks = -(-count // _THREADS)
    assert blocks <= LARGEST_GRID[0], "no card has the memory for so many elements"
    arguments = [to, start, count, *(number for axis in axes for number in axis)]
    device.launch(modules[ptx], _ENTRY, (blocks, 1, 1), (_THREADS, 1, 1), arguments, stream)


@cache
def _kernel(rank: int, width: int) -> str:
    """A thread moves `width` bytes. The last axis takes what is left of its number, with no division."""
    kind, registers = _MOVES[width]
    names = ["to", "from", "count", *(f"{part}{k}" for k in range(rank) for part in ("n", "write", "read"))]
    lines = []
    for axis in range(rank):
        if axis < rank - 1:
            lines += [f"ld.param.u64 %n, [n{axis}];", "rem.u64 %at, %rest, %n;", "div.u64 %rest, %rest, %n;"]
        else:
            lines += ["mov.u64 %at, %rest;"]
        for stride, address in (("write", "%to"), ("read", "%from")):
            lines += [f"ld.param.u64 %n, [{stride}{axis}];", f"mad.lo.s64 {address}, %at, %n, {address};"]
    addresses = "\n    ".join(lines)
    return f"""
.version 7.0
.target sm_75
.address_size 64

.visible .entry {_ENTRY}({", ".join(f".param .u64 {name}" for name in names)})
{{
    .reg .pred %past;
    .reg .b16 %small;
    .reg .b32 %word;
    .reg .b64 %to, %from, %rest, %at, %n, %low, %high;

    mov.u32 %word, %tid.x;
    cvt.u64.u32 %at, %word;
    mov.u32 %word, %ctaid.x;
    cvt.u64.u32 %rest, %word;
    mad.lo.s64 %rest, %rest, {_THREADS}, %at;
    ld.param.u64 %n, [count];
    setp.ge.u64 %past, %rest, %n;
    @%past bra done;
    ld.param.u64 %to, [to];
    ld.param.u64 %from, [from];
    {addresses}
    ld.global.{kind} {registers}, [%from];
    st.global.{kind} [%to], {registers};
done:
    ret;
}}
"""
