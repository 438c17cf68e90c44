"""The C header of an exported function. It is ASCII, and valid as C99 and as C++."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import assert_never

from looptc.graph.nodes import DType
from looptc.symbolic.dims import Shape
from looptc.targets.cpu import Cpu
from looptc.tools.export import abi
from looptc.tools.export.signature import (
    Allocated,
    Array,
    CParameter,
    Result,
    ScalarParameter,
    Signature,
    SizeParameter,
    Sizes,
)

# C99 and C++ share no bool, float16 or complex type. Other types are named as in <stdint.h>.
_ELEMENTS = {
    "bool": ("uint8_t", ", each 0 or 1"),
    "bfloat16": ("uint16_t", ", as the upper bits of floats"),
    "float16": ("uint16_t", ", as IEEE bits"),
    "float32": ("float", ""),
    "float64": ("double", ""),
    "complex64": ("float", ", as pairs (real, imaginary)"),
    "complex128": ("double", ", as pairs (real, imaginary)"),
}

_TEMPLATE = """\
{introduction}

#ifndef LOOPTC_{name}_H
#define LOOPTC_{name}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef LOOPTC_ABI_VERSION
#define LOOPTC_ABI_VERSION {version}

enum looptc_status {{
{statuses}
}};

/* A call that fails leaves a text here, in UTF-8. Pass a null pointer to go without. */
typedef struct looptc_error {{
    char message[{message_bytes}];
}} looptc_error;

/* Chooses the number of threads for all exported functions, and returns the number in force.
   It is chosen once: here, or by the first call that uses threads. 0 asks for the default. */
int {set_threads}(int count);

#elif LOOPTC_ABI_VERSION != {version}
#error "{name}.h has another version of looptc's ABI than a header before it. Export both again."
#endif

/* Runs the function, and returns a looptc_status. Arrays are dense and in C order. */
{run}

/* Checks the sizes, and gives the shapes of the results that the caller must make room for. */
{shapes}

#ifdef __cplusplus
}}
#endif

#endif
"""


def header_text(name: str, signature: Signature, cpus: Sequence[Cpu]) -> str:
    graph = signature.trace.graph
    conditions = dict.fromkeys(f"It needs {condition.text}." for condition in graph.shapes.conditions)
    introduction = [
        f"{graph.name}, compiled by looptc for {', '.join(cpu.name for cpu in cpus)} ({cpus[0].triple}).",
        f"Link with {name}.o -lm -pthread.",
        *signature.notes,
        *conditions,
    ]
    statuses = (
        f"    LOOPTC_{status.name} = {status.value}{',' * (status != max(abi.Status))} {_comment(meaning)}"
        for status, meaning in abi.MEANINGS.items()
    )
    return _TEMPLATE.format(
        introduction=_comment(*introduction),
        name=name,
        version=abi.VERSION,
        statuses="\n".join(statuses),
        message_bytes=abi.MESSAGE_BYTES,
        set_threads=abi.SET_THREADS_NAME,
        run=_prototype(f"{name}_run", signature.run, signature),
        shapes=_prototype(f"{name}_shapes", signature.shapes, signature),
    )


def _prototype(name: str, parameters: Sequence[CParameter], signature: Signature) -> str:
    lines = [f"int {name}("]
    for parameter in parameters:
        kind, remark = _declaration(parameter, signature)
        lines.append(f"{kind}{parameter.name}, {_comment(f'{parameter.label}: {remark}')}")
    return "\n    ".join([*lines, "looptc_error *error);"])


def _declaration(parameter: CParameter, signature: Signature) -> tuple[str, str]:
    """The C type, and what it holds."""

    def typed(dtype: DType, shape: Shape, form: str) -> tuple[str, str]:
        element, remark = _ELEMENTS.get(dtype.name, (f"{dtype.name}_t", ""))
        extents = f"[{', '.join(map(signature.show, shape))}]" * bool(shape)
        return form.format(element), f"{dtype.name}{extents}{remark}"

    match parameter.role:
        case SizeParameter(is_dimension=is_dimension):
            return "int64_t ", "a dimension" if is_dimension else "an int that fits in 32 bits"
        case ScalarParameter(_, dtype):
            return typed(dtype, (), "{} ")
        case Array(_, dtype, shape, written):
            return typed(dtype, shape, "{} *" if written else "const {} *")
        case Result(_, dtype, shape):
            return typed(dtype, shape, "{} *")
        case Allocated(_, dtype):
            kind, remark = typed(dtype, (), "{} **")
            return kind, f"gets an array of {remark}, which the caller must free()"
        case Sizes(dims):
            return "int64_t *", f"gets {{{', '.join(map(signature.show, dims))}}}"
        case unknown:
            assert_never(unknown)


def _comment(*lines: str) -> str:
    """No text can end the comment, start another, or make a trigraph."""
    escaped = (line.encode("unicode_escape").decode() for line in lines)
    safe = (re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", line) for line in escaped)
    return "/* " + "\n   ".join(safe) + " */"
