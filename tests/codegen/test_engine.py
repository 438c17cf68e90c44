"""What LLVM's optimiser leaves is checked before its back end sees it."""

import numpy as np

import looptc as lt
from looptc.codegen.llvm import engine
from tests.codegen.cpu.harness import CPUS, integers


def test_a_module_that_the_optimiser_breaks_gets_basic_passes(monkeypatch, target):
    def break_it(*arguments):
        module = arguments[-2]

        def verify():
            raise RuntimeError("Instruction does not dominate all uses!")

        broken.append(module)
        module.verify = verify

    broken = []
    monkeypatch.setattr(engine, "_run_function_passes", break_it)
    monkeypatch.setattr("looptc.codegen.gpu.ptx.run_whole_pipeline", break_it)
    x = integers((40, 50), np.int32)
    for name in ("cpu", target):
        broken.clear()
        np.testing.assert_array_equal(
            lt.jit(lambda x: (x * x).sum(axis=1), target=name)(x), (x * x).sum(axis=1)
        )
        assert broken


JOINED_VECTORS = """
define <8 x i16> @joined(ptr %short, ptr %long) {
  %row = alloca [16 x i8]
  %tail = load <2 x i16>, ptr %short
  %end = getelementptr i8, ptr %row, i64 12
  store <2 x i16> %tail, ptr %end, align 1
  %whole = load volatile <16 x i16>, ptr %long
  %head = shufflevector <16 x i16> %whole, <16 x i16> poison,
      <6 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5>
  store <6 x i16> %head, ptr %row, align 1
  %both = load <8 x i16>, ptr %row, align 1
  ret <8 x i16> %both
}
"""


def test_vectors_of_two_lengths_that_meet_in_a_local():
    """LLVM 22's SROA joins them ahead of the second one's load."""
    engine.optimise(JOINED_VECTORS, CPUS["avx512"]).verify()
    assert "joined" in engine.assembly(JOINED_VECTORS, CPUS["avx512"])
