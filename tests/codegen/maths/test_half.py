"""Conversions of float16, with the processor's instructions and without."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest

from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.targets.cpu import Cpu
from tests.codegen.maths.harness import any_bits, assert_identical, edge_values, run, write_loop
from tests.codegen.maths.test_targets import CPUS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HALF = np.dtype(np.float16)
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(HALF)
OTHERS = [np.dtype(code) for code in ("?", "i1", "u2", "i4", "i8", "u8", "f4", "f8")]
both_ways = pytest.mark.parametrize("has_fma", [True, False], ids=["hardware", "software"])


@both_ways
@pytest.mark.parametrize("to", OTHERS, ids=str)
def test_every_float16_converts(to, has_fma):
    x = EVERY_HALF
    if to.kind in "iu":
        x = x[(x.astype(float) >= np.iinfo(to).min) & (x.astype(float) <= np.iinfo(to).max)]
    assert_identical(run("cast", x, result=to, has_fma=has_fma), x.astype(to), x)


@both_ways
@pytest.mark.parametrize("source", OTHERS, ids=str)
def test_narrowing_rounds_once(source, has_fma):
    parts = [edge_values(source), any_bits(np.random.default_rng(0), source, 10_000)]
    ladder = np.append(EVERY_HALF[:0x7C00].astype(float), 2**16)
    ties = ((ladder[1:] + ladder[:-1]) / 2).astype(source)
    if source.kind == "f":
        parts += [-ties, np.nextafter(ties, np.inf), np.nextafter(ties, 0)]
    x = np.concatenate([*parts, ties])
    assert_identical(run("cast", x, result=HALF, has_fma=has_fma), x.astype(HALF), x)


def test_the_neighbours_of_every_float16():
    x = EVERY_HALF
    assert_identical(run("spacing", x), np.spacing(x), x)
    for goal in (np.inf, -np.inf, 0.5, np.nan):
        assert_identical(run("nextafter", x, np.full_like(x, goal)), np.nextafter(x, goal), x)


def conversions(converts_half, lanes):
    """Modules, since a loop is named after its primitive."""
    for other in OTHERS[-4:]:
        for pair in ((HALF, other), (other, HALF)):
            module = Module(converts_half=converts_half)
            write_loop(module, "cast", *pair, 1, lanes)
            yield str(module)


@pytest.mark.parametrize("cpu", [Cpu("x86_64-unknown-linux-gnu", "x86-64", "+sse2"), CPUS["neon"]])
def test_no_processor_calls_a_library(cpu):
    for text in (*conversions(cpu.converts_half, 1), *conversions(cpu.converts_half, 8)):
        assert not re.search(r"^\s*(callq|bl)\s", engine.assembly(text, cpu), re.MULTILINE)


def test_ptx_needs_no_external_function():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(cpu="sm_70")
    for text in conversions(True, 1):
        ptx = machine.emit_assembly(llvm.parse_assembly(text))
        assert ".f16" in ptx
        assert ".extern" not in ptx
