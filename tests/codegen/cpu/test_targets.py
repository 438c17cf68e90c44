"""Code is emitted for every vector width, whatever the host's is."""

import re
from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads.arrays import WORKLOADS
from looptc.codegen.kernel import PARALLEL_NAME
from looptc.targets.cpu import host_cpu
from tests.codegen.cpu.harness import CPUS, assert_identical, integers
from tests.records import compiled_for

# Arithmetic on a whole register of floats.
FULL_WIDTH = {
    "avx2": r"v(add|mul|fmadd\d+)p[sd]\s.*%ymm",
    "avx512": r"v(add|mul|fmadd\d+)p[sd]\s.*%zmm",
    "neon": r"f(add|mul|mla)\s+v\d+\.(4s|2d)",
}
# Between them: maths in both precisions, reductions, a gather, a transpose, a stencil and a product.
ARGUMENTS = {
    "bias_gelu": [(("n", "m"), "float32"), (("m",), "float32")],
    "cross_entropy": [((131, 1021), "float32"), ((131,), "int64")],
    "haversine": [((30_011,), "float64")] * 4,
    "symmetrise": [((523, 523), "float32")],
    "harris_corners": [((263, 331), "float32")],
    "dense_relu": [((131, 331), "float32"), ((331, 211), "float32"), ((211,), "float32")],
}


def compile_for(cpu, function, *arguments):
    return compiled_for(lt.jit(function).lower(*arguments), cpu)


def undefined_names(assembly):
    """What the code calls or jumps to, but does not define."""
    targets = re.findall(r"^\s+(?:callq|jmpq?|bl?)\s+\*?([A-Za-z_][\w.]*)", assembly, re.MULTILINE)
    got_entries = re.findall(r"([\w.]+)@GOTPCREL|:got:([\w.]+)", assembly)
    defined = re.findall(r"^([\w.]+):", assembly, re.MULTILINE)
    return {*targets, *map("".join, got_entries)} - set(defined)


@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize("target", CPUS)
def test_code_uses_whole_registers_and_no_library(target, name):
    tensors = [lt.tensor(*argument) for argument in ARGUMENTS[name]]
    assembly = compile_for(CPUS[target], WORKLOADS[name][0], *tensors).source("asm")
    assert re.search(FULL_WIDTH[target], assembly)
    assert undefined_names(assembly) - {"memset", "memcpy"} == {PARALLEL_NAME}
    assert ("%zmm" in assembly) == (target == "avx512")


def test_code_for_another_processor_refuses_to_run():
    x = integers(100)
    compiled = compile_for(CPUS["neon" if host_cpu().is_x86 else "avx2"], lambda x: x + 1, x)
    with pytest.raises(lt.Error, match="cannot run on this"):
        compiled(x)


def test_the_architectures_oldest_vectors_give_the_same_values():
    def mixture(x, weight):
        return np.floor(x * 0.5 + 1).sum(0), x.argmax(1), x.T[::-1, ::2] + 1, x @ weight

    name, features = ("x86-64", "+sse2") if host_cpu().is_x86 else ("generic", "+neon")
    arguments = integers((263, 331)), integers((331, 37))
    compiled = compile_for(replace(host_cpu(), name=name, features=features), mixture, *arguments)
    assert_identical(compiled(*arguments), mixture(*arguments))
