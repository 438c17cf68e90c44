"""Builds kernels round a few lines of PTX."""

import numpy as np

from looptc.simulator.syntax import DTYPES
from looptc.testing import run_ptx

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


def kernel(body, parameters=".param .u64 x", before=""):
    """The body starts on line 9 if `before` is one line. %x holds the first argument, and %t the thread."""
    return f"""{HEADER}{before}
.visible .entry k({parameters}) {{
.reg .pred %p<4>; .reg .b32 %r<8>, %t; .reg .b64 %rd<8>, %x;
ld.param.u64 %x, [x];
mov.u32 %t, %tid.x;
{body}
}}"""


def elementwise(instruction, result, types):
    """A kernel that applies one instruction to arrays, whose elements it calls v0, v1 and so on."""
    lines = [
        "mov.u32 %r0, %ctaid.x;",
        "mov.u32 %r1, %ntid.x;",
        "mad.lo.u32 %t, %r0, %r1, %t;",
        ".reg .b16 %h;",
    ]
    for n, type in enumerate([result, *types]):
        bits = 8 * DTYPES[type].itemsize
        lines += [f".reg .{type if type == 'pred' else f'b{max(bits, 16)}'} v{n};"]
        lines += [f"ld.param.u64 %rd{n}, [x{n or ''}];", f"mad.wide.u32 %rd{n}, %t, {bits // 8}, %rd{n};"]
        if n and type == "pred":
            lines += [f"ld.global.u8 %h, [%rd{n}];", f"setp.ne.u16 v{n}, %h, 0;"]
        elif n:
            lines += [f"ld.global.b{bits} v{n}, [%rd{n}];"]
    operands = ", ".join(f"v{n}" for n in range(len(types) + 1))
    lines += [f"{instruction};" if " " in instruction else f"{instruction} {operands};"]
    if result == "pred":
        lines += ["selp.u16 %h, 1, 0, v0;", "st.global.u8 [%rd0], %h;"]
    else:
        lines += [f"st.global.b{8 * DTYPES[result].itemsize} [%rd0], v0;"]
    return kernel("\n".join(lines), ", ".join(f".param .u64 x{n or ''}" for n in range(len(types) + 1)))


def apply(instruction, result, types, *operands):
    operands = [np.array(values, DTYPES[type]) for values, type in zip(operands, types, strict=True)]
    out = np.zeros(operands[0].size, DTYPES[result])
    block = np.gcd(out.size, 1024)
    run_ptx(elementwise(instruction, result, types), "k", out.size // block, block, [out, *operands])
    return out
