"""Each fault that is planted in cuda/faulty.cu is caught, and blamed on the right thread and instruction."""

import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import looptc as lt
from looptc.testing import run_ptx

PTX = (Path(__file__).parent / "cuda" / "faulty.ptx").read_text()
SHARED_RACE, GLOBAL_RACE = "race in shared memory", "race in global memory"
# For each kernel: the blocks, the start of the report, the thread, and the instruction.
FAULTS = {
    "past_the_end": (1, "out-of-bounds write of 4 bytes of global memory, at offset 512 of", 63, "st.global"),
    "before_the_start": (
        1,
        "out-of-bounds read of 4 bytes of global memory, at offset -4 of",
        0,
        "ld.global",
    ),
    "null_pointer": (1, "out-of-bounds read of 4 bytes of global memory, at address 0x0,", 0, "ld."),
    "misaligned": (1, "misaligned write of 16 bytes", 0, "st.global.v4"),
    "into_the_next_array": (1, "out-of-bounds read of 4 bytes of shared memory", 63, "ld.shared"),
    "past_the_stack": (1, "out-of-bounds read of 4 bytes of local memory", 8, "ld.local"),
    "uninitialised": (1, "use of an undefined value: the load at PTX line", 23, "st.global"),
    "no_barrier": (1, SHARED_RACE, 0, "ld.shared"),
    "no_second_barrier": (1, SHARED_RACE, 0, "st.shared"),
    "lock_step": (1, SHARED_RACE, 0, "ld.shared"),
    "warp_barrier_for_block": (1, SHARED_RACE, 0, "ld.shared"),
    "narrow_warp_barrier": (1, SHARED_RACE, 0, "ld.shared"),
    "narrow_named_barrier": (1, SHARED_RACE, 0, "ld.shared"),
    "shuffle_for_barrier": (1, SHARED_RACE, 0, "ld.shared"),
    "write_after_many_reads": (1, GLOBAL_RACE, 63, "st.global"),
    "same_cell": (1, GLOBAL_RACE, 0, "st.global"),
    "byte_of_a_word": (1, GLOBAL_RACE, 0, "st.volatile"),
    "atomic_and_plain": (1, GLOBAL_RACE, 0, "ld.global"),
    "between_blocks": (2, GLOBAL_RACE, 0, "ld.global"),
    "distant_blocks": (1000, GLOBAL_RACE, 0, "st.global"),
    "no_fence": (2, GLOBAL_RACE, 0, "ld.global"),
    "skipped_barrier": (1, "divergent barrier", 32, "bar.sync"),
    "two_barriers": (1, "divergent barrier", 0, "bar.sync"),
    "uneven_loop": (1, "divergent barrier", 0, "bar.sync"),
    "count_too_high": (1, "divergent barrier: 96 threads", 0, "bar.sync"),
    "own_lane_left_out": (1, "the mask 0x0000ffff leaves out", 16, "shfl"),
    "source_left_out": (1, "use of an undefined value", 0, "st.global"),
    "source_has_exited": (1, "use of an undefined value", 0, "st.global"),
    "mask_too_wide": (1, "divergent warp", 0, "shfl"),
    "trapped": (1, "the kernel has trapped", 9, "trap"),
}


def test_every_planted_fault_is_listed():
    assert re.findall(r"\.entry (\w+)", PTX) == list(FAULTS)


@pytest.mark.parametrize("entry", FAULTS)
def test_a_planted_fault(entry):
    blocks, cause, thread, instruction = FAULTS[entry]
    x = np.zeros(128, np.int32)
    with pytest.raises(lt.DeviceError) as caught:
        run_ptx(PTX, entry, blocks, 64, [x])
    what, who, where = str(caught.value).split("\n  ")[:3]
    assert what.startswith(cause)
    assert who == f"in kernel `{entry}`, block ({blocks - 1}, 0, 0), thread ({thread}, 0, 0)"
    number, text = re.fullmatch(r"PTX line (\d+): +(.*)", where).groups()
    assert text.startswith(instruction)
    assert " ".join(PTX.splitlines()[int(number) - 1].split()).startswith(text)
    assert not x.any()


@pytest.mark.parametrize(
    ("use", "is_fault"),
    [
        ("selp.b32 %b, %a, 7, %q; st.global.u32 [%x], %b;", False),
        ("st.shared.u32 [cells+4], %a; mov.u32 %b, 7; st.global.u32 [%x], %b;", False),
        ("selp.b32 %b, 7, %a, %q; st.global.u32 [%x], %b;", True),
        ("st.shared.u32 [cells+4], %a; ld.shared.u32 %b, [cells+4]; st.global.u32 [%x], %b;", True),
        ("setp.eq.u32 %q, %a, 0; @%q st.global.u32 [%x], 7;", True),
        ("and.b32 %b, %a, 4; mov.u32 %a, cells; add.u32 %a, %a, %b; st.shared.u32 [%a], 7;", True),
    ],
)
def test_uninitialised_shared_memory_is_a_fault_once_it_is_used(use, is_fault):
    ptx = f""".version 7.0 .target sm_80 .address_size 64
    .visible .entry k(.param .u64 x) {{
        .shared .align 4 .b8 cells[8]; .reg .b32 %a, %b; .reg .b64 %x; .reg .pred %q;
        ld.param.u64 %x, [x]; ld.shared.u32 %a, [cells]; setp.eq.u64 %q, %x, 0;
        {use}
    }}"""
    x = np.zeros(1, np.int32)
    with pytest.raises(lt.DeviceError, match="read uninitialised") if is_fault else nullcontext():
        run_ptx(ptx, "k", 1, 1, [x])
    assert x[0] == (0 if is_fault else 7)


def test_a_race_names_the_other_access():
    with pytest.raises(
        lt.DeviceError, match=r"the write by block \(0, 0, 0\), thread \(63, 0, 0\):\n.*st.shared"
    ):
        run_ptx(PTX, "no_barrier", 1, 64, [np.zeros(128, np.int32)])
