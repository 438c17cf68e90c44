"""Hand-written PTX, bad input, and the simulator as a device."""

import numpy as np
import pytest

import looptc as lt
from looptc.simulator.device import Simulator
from looptc.testing import Counts, run_ptx
from tests.simulator.harness import HEADER, kernel

MINE = "mad.wide.u32 %rd0, %t, 4, %x;"
FILL = kernel(f"{MINE} st.global.u32 [%rd0], %t;")


def run(body, threads=64, blocks=1, before=""):
    x = np.zeros(threads, np.int32)
    run_ptx(kernel(f"{MINE} {body}", before=before), "k", blocks, threads, [x])
    return x


def test_guards_jump_tables_and_scopes():
    x = run("""
        rem.u32 %r0, %t, 3; setp.lt.u32 %p0, %t, 10;
        table: .branchtargets zero, one, two;
        brx.idx %r0, table;
        zero: mov.u32 %r1, 010; bra join;
        two: { .reg .b32 %r1; mov.u32 %r1, 5; bra join; mov.u32 %r2, 9; join: } mov.u32 %r1, -0x10; bra join;
        one: mov.u32 %r1, 0b11; /* a comment; with } marks */
        join: @!%p0 add.u32 %r1, %r1, 100; @%p0 st.u32 [%rd0], %r1; @%p0 exit; st.u32 [%rd0], %r1;""")
    t = np.arange(64)
    assert np.array_equal(x, np.array([8, 3, -16])[t % 3] + 100 * (t >= 10))


def test_warps_that_run_ahead_round_a_loop_have_skipped_no_barrier():
    x = run("""
        mov.u32 %r0, 0; setp.lt.u32 %p0, %t, 32;
        again: bar.sync 0; add.u32 %r0, %r0, 1; @%p0 bar.sync 1, 32;
        st.global.u32 [%rd0], %r0; setp.lt.u32 %p1, %r0, 3; @%p1 bra again;""")
    assert (x == 3).all()


def test_two_parties_may_not_wait_at_one_barrier():
    with pytest.raises(lt.DeviceError, match="barrier 1 with different counts"):
        run("setp.lt.u32 %p0, %t, 32; selp.u32 %r0, 64, 128, %p0; barrier.sync 1, %r0;")


def test_order_passes_from_one_barrier_to_the_next():
    chain = """
        setp.eq.u32 %p0, %t, 0; @%p0 st.global.u32 [%x], 7;
        setp.lt.u32 %p0, %t, {0}; @%p0 {1};
        setp.ge.u32 %p0, %t, {2}; @%p0 {3};
        setp.eq.u32 %p0, %t, {4}; @%p0 ld.global.u32 %r0, [%x]; @%p0 st.global.u32 [%rd0], %r0;"""
    assert run(chain.format(64, "bar.sync 1, 64", 32, "bar.sync 2, 64", 95), 96)[95] == 7
    assert run(chain.format(2, "bar.warp.sync 3", 1, "bar.warp.sync 6", 2), 3)[2] == 7
    with pytest.raises(lt.DeviceError, match="race"):
        run(chain.format(1, "bar.warp.sync 1", 1, "bar.warp.sync 6", 2), 3)


def test_red_on_pairs_of_float16_and_on_subnormal_numbers():
    x = run("""
        setp.eq.u32 %p0, %t, 0; @%p0 st.global.v2.u32 [%x], {0, 0}; bar.sync 0;
        mov.b32 %r0, 0x40003C00; red.global.add.noftz.f16x2 [%x], %r0;
        red.global.add.f32 [%x+4], 0f00000001;""")
    assert list(x.view(np.float16)[:4]) == [64, 128, 0, 0]


def test_a_release_and_an_acquire_order_two_blocks():
    handover = """
        mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 1; setp.ne.u32 %p1, %t, 0; @%p1 ret;
        @%p0 bra give;
        wait: ld.acquire.gpu.u32 %r1, [%x]; setp.eq.u32 %p1, %r1, 0; @%p1 bra wait;
        ld.u32 %r1, [%x+4]; st.u32 [%x+8], %r1; ret;
        give: st.u32 [%x+4], 7; st.{}.gpu.u32 [%x], 1;"""
    assert run(handover.format("release"), blocks=2)[2] == 7
    with pytest.raises(lt.DeviceError, match="race"):
        run(handover.format("relaxed"), blocks=2)


def test_counts_are_for_each_warp():
    counts = run_ptx(FILL, "k", 1, 40, [np.zeros(40, np.int32)])
    assert counts == Counts(instructions=8, store_requests=2, store_sectors=5)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("frobnicate.b32 %r0, %r1;", "`frobnicate` is unknown"),
        ("ret; add.shiny.u32 %r0, %r1, %r2;", r"`\.shiny` is unknown"),
        ("add.rn.rz.f32 %r0, %r1, %r2;", r"`\.rz` is unknown"),
        ("fma.f32 %r0, %r1, %r2, %r3;", r"needs one of \.rn"),
        (".reg .b16 %h; add.ftz.f32.f16 %r0, %h, %r1;", r"`\.ftz` is unknown"),
        ("add.sat.f32x2 %rd0, %rd1, %rd2;", r"`\.sat` is unknown"),
        ("max.f64 %rd0, %rd1, %rd2, %rd3;", "expected 3 operands, not 4"),
        ("add.u32 %r0, %r1;", "expected 3 operands, not 2"),
        ("add.u32 %r0, %r8, 1;", "`%r8` is not declared"),
        ("add.u32 %r0, %rd1, 1;", r"`%rd1` is a \.b64"),
        ("add.u32 %r0, %r1, 1.5;", "not a constant of type"),
        ("add.u32 %r0, %r1, 1 add.u32 %r0, %r1, 1;", "cannot read"),
        ("@%r0 ret;", r"is no \.pred"),
        ("bra nowhere;", "no label `nowhere`"),
        ("ld.global.v4.u32 {%r0, %r1}, [%x];", "a vector of 4"),
        ("ld.shared.u32 %r0, [x];", "in param memory"),
        ("bar.sync 0, 48;", "multiple of 32"),
        (".shared .b24 s[4];", "not supported"),
        ("ret", "ends with `;`"),
    ],
)
def test_bad_ptx_is_refused_with_its_line(body, cause):
    with pytest.raises(lt.DeviceError, match=f"{cause}.*\n  PTX line 9:"):
        run(body)


def test_damaged_text_is_run_or_refused_but_crashes_nothing():
    text = kernel(
        f"""{MINE} .shared .align 8 .b8 s[16]; setp.eq.u32 %p0|%p1, %t, 0; @%p1 bra end;
        st.shared.v2.f32 [s+8], {{0f3F800000, 2.5}}; mov.b64 {{%r0, %r1}}, %x; ld.const.u32 %r2, [c+4];
        end: bar.sync 0; shfl.sync.up.b32 %r3|%p2, %t, 1, 0, -1; atom.global.add.u32 %r4, [%rd0], 1;""",
        before=".const .u32 c[2] = {1, 2};",
    )
    rng, refused = np.random.default_rng(0), 0
    for start, length in zip(rng.integers(0, len(text), 400), rng.integers(1, 9, 400), strict=True):
        try:
            run_ptx(text[:start] + text[start + length :], "k", 1, 2, [np.zeros(2, np.int32)])
        except lt.DeviceError:
            refused += 1
    assert 300 < refused < 400


X = np.zeros(64, np.int32)
SCALE = kernel("", ".param .u64 x, .param .f32 scale")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("int main() { return 0; }", "k", 1, 1, []), r"starts with \.version"),
        ((FILL[:-1], "k", 1, 1, [X]), "ends inside `k`"),
        ((HEADER, "k", 1, 1, []), "no kernel 'k'"),
        ((FILL, "k", 0, 1, [X]), "the grid is"),
        ((FILL, "k", (1, 65536), 1, [X]), "the grid is"),
        ((FILL, "k", 1, (1, 1, 65), [X]), "the block is"),
        ((FILL, "k", 1, (64, 32), [X]), "2048 threads"),
        ((FILL, "k", 1.5, 1, [X]), "one to three integers"),
        ((FILL.replace(") {", ") .maxntid 32 {"), "k", 1, 33, [X]), "the most is 32"),
        ((kernel(".shared .b8 s[49153]; mov.u32 %r0, s;"), "k", 1, 1, [X]), "49,153 bytes of shared"),
        ((FILL, "k", 1, 1, [X, X]), "takes 1 arguments, not 2"),
        ((FILL, "k", 1, 1, [X[::2]]), "not contiguous"),
        ((FILL, "k", 1, 2, [np.frombuffer(bytes(8), np.int32)]), "read-only"),
        ((SCALE, "k", 1, 1, [X, 1.0]), "is a float, not a NumPy"),
        ((SCALE, "k", 1, 1, [X, np.int32(1)]), r"is a int32, but `scale` is a \.f32"),
        ((SCALE, "k", 1, 1, [X, np.float64(1)]), "has 8 bytes, not 4"),
        ((SCALE, "k", 1, 1, [X, X]), "not a pointer"),
        ((kernel("call f;", before=".func f() { call f; }"), "k", 1, 1, [X]), "stack overflow"),
        ((kernel("call f;", before=".extern .func f();"), "k", 1, 1, [X]), "does not define"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_launch(arguments, cause):
    with pytest.raises(lt.DeviceError, match=cause):
        run_ptx(*arguments)


def test_arguments_that_share_memory_do_so_on_the_device():
    body = (
        "ld.param.u64 %rd0, [y]; st.global.u32 [%x+4], 5; ld.global.u32 %r0, [%rd0]; st.global.u32 [%x], %r0;"
    )
    ptx, x = kernel(body, ".param .u64 x, .param .u64 y"), np.zeros(4, np.int32)
    run_ptx(ptx, "k", 1, 1, [x[:3], x[1:]])
    assert list(x) == [5, 5, 0, 0]


def test_device_memory_starts_as_garbage_and_is_checked_to_the_byte():
    device = Simulator()
    module, address, data = device.load(FILL), device.allocate(15), np.empty(12, np.uint8)
    assert address % 256 == 0
    device.launch(module, "k", (1, 1, 1), (2, 1, 1), [address])
    device.launch(module, "k", (1, 1, 1), (1, 1, 1), [address])
    device.copy_out(data, address)
    assert list(data.view(np.int32)[:2]) == [0, 1]
    assert np.isnan(data.view(np.float32)[2])
    assert (device.counts.store_requests, device.last_counts.store_requests) == (2, 1)
    with pytest.raises(lt.DeviceError, match=r"offset 12 of an allocation \(15 bytes\)"):
        device.launch(module, "k", (1, 1, 1), (4, 1, 1), [address])
    with pytest.raises(lt.DeviceError, match="out-of-bounds copy"):
        device.copy_in(address + 4, data)
    device.free(address)
    device.allocate(15)
    with pytest.raises(lt.DeviceError, match="has been freed"):
        device.launch(module, "k", (1, 1, 1), (1, 1, 1), [address])
    with pytest.raises(lt.DeviceError, match="cannot free"):
        device.free(address)
    with pytest.raises(lt.DeviceError, match="no room"):
        device.allocate(2**50)
