"""Every back end can emit the maths functions, and none of them needs a library to do so."""

import re

import llvmlite.binding as llvm
import pytest

from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.codegen.maths.bodies import BODIES
from looptc.graph.operations import PRIMITIVES
from looptc.targets.cpu import Cpu
from tests.codegen.maths.accuracy import FLOATS, FUNCTIONS
from tests.codegen.maths.harness import write_loop

CPUS = {
    "avx2": Cpu("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"),
    "avx512": Cpu("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f,+fma"),
    "neon": Cpu("aarch64-unknown-linux-gnu", "generic", "+neon"),
}


def all_functions(dtype, lanes):
    module = Module()
    for name in [*FUNCTIONS, "floor_divide", "remainder"]:
        write_loop(module, name, dtype, dtype, PRIMITIVES[name].ufunc.nin, lanes)
    return str(module)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("cpu", CPUS.values(), ids=CPUS)
def test_cpu_code_calls_only_its_own_helpers(cpu, dtype):
    assembly = engine.assembly(all_functions(dtype, cpu.vector_bytes // dtype.itemsize), cpu)
    callees = set(re.findall(r"^\s*(?:callq|bl)\s+(\S+)", assembly, re.MULTILINE))
    assert callees
    assert all(callee.startswith("looptc.") for callee in callees)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ptx_needs_no_external_function(dtype):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(cpu="sm_70")
    module = llvm.parse_assembly(all_functions(dtype, lanes=1))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    ptx = machine.emit_assembly(module)
    assert "map_sin" in ptx
    assert ".extern" not in ptx


def test_every_operation_on_real_numbers_has_a_body():
    assert set(PRIMITIVES) == {*BODIES, "real", "imag", "complex"}
