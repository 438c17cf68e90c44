"""Asks the processor, when exported code runs, whether it has the instructions that the code may use."""

from __future__ import annotations

from collections.abc import Sequence

from looptc.codegen.llvm.builder import Function, Module, Value
from looptc.codegen.llvm.types import BOOL, I32, VOID, Type
from looptc.targets.cpu import Cpu

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x8000_0000
# By CPUID leaf, subleaf and register: the bits of the features that LLVM may use without being asked to.
_FEATURE_BITS = {
    (1, 0, _ECX): {
        "sse3": 0, "ssse3": 9, "fma": 12, "cx16": 13, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23,
        "avx": 28, "f16c": 29,
    },
    (7, 0, _EBX): {
        "bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512ifma": 21, "avx512cd": 28,
        "avx512bw": 30, "avx512vl": 31,
    },
    (7, 0, _ECX): {
        "avx512vbmi": 1, "avx512vbmi2": 6, "gfni": 8, "avx512vnni": 11, "avx512bitalg": 12,
        "avx512vpopcntdq": 14,
    },
    (7, 0, _EDX): {"avx512fp16": 23},
    (7, 1, _EAX): {"avxvnni": 4, "avx512bf16": 5, "avxifma": 23},
    (7, 1, _EDX): {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10, "avx10.1": 19, "egpr": 21},
    (_EXTENDED + 1, 0, _ECX): {"sahf": 0, "lzcnt": 5, "sse4a": 6, "xop": 11, "fma4": 16, "tbm": 21},
}  # fmt: skip
_OSXSAVE_BIT = 27
# The bits of XCR0 which say that the operating system saves a feature's registers.
_SAVED_STATE = {"avx": 0b110, "avx512f": 0b1110_0110, "egpr": 1 << 19}

_UNKNOWN, _FITS, _LACKS = range(3)


def portable_function(
    module: Module, cpu: Cpu, name: str, result: Type, parameters: Sequence[Type], linkage: str = "internal"
) -> Function:
    """Starts a function that any processor of the architecture can run."""
    attributes = '"target-cpu"="x86-64" "target-features"="+sse2"' * cpu.is_x86
    return module.function(name, result, parameters, exported=True, attributes=attributes, convention=linkage)


def define_processor_fits(module: Module, name: str, cpu: Cpu) -> None:
    """The answer is kept, since CPUID takes microseconds in a virtual machine. Only x86-64 is asked."""
    function = portable_function(module, cpu, name, BOOL, [])
    if not cpu.is_x86:
        function.return_(True)
        return
    module.globals[f"{name}.verdict"] = f"@{name}.verdict = internal global i64 {_UNKNOWN}"
    verdict = function.address_of(f"{name}.verdict")
    known = verdict.load_atomic("monotonic")
    function.return_if(known.ne(_UNKNOWN), known.eq(_FITS))

    def answer(value: int) -> None:
        verdict.store_atomic(value, "monotonic")
        function.return_(value == _FITS)

    def require(register: Value, bits: int) -> None:
        with function.if_((register & bits).ne(bits)):
            answer(_LACKS)

    needed = {
        place: sum(1 << bit for feature, bit in features.items() if cpu.has(feature))
        for place, features in _FEATURE_BITS.items()
    }
    needed[1, 0, _ECX] |= cpu.has("avx") << _OSXSAVE_BIT
    for (leaf, subleaf, register), bits in needed.items():
        if bits:
            with function.if_(_cpuid(function, leaf & _EXTENDED, 0, _EAX).compare("ult", leaf)):
                answer(_LACKS)
            require(_cpuid(function, leaf, subleaf, register), bits)
    for feature, bits in _SAVED_STATE.items():
        if cpu.has(feature):
            state = 'call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)'
            require(function.instruction(I32, state), bits)
    answer(_FITS)


def _cpuid(function: Function, leaf: int, subleaf: int, register: int) -> Value:
    four = "{i32, i32, i32, i32}"
    operands = ", ".join(str(function.constant(I32, number)) for number in (leaf, subleaf))
    constraints = "={ax},={bx},={cx},={dx},{ax},{cx}"
    registers = function.instruction(VOID, f'call {four} asm sideeffect "cpuid", "{constraints}"({operands})')
    return function.instruction(I32, f"extractvalue {four} {registers.name}, {register}")
