"""The race check, against a search of every pair of accesses in random kernels."""

import itertools
import random

import numpy as np
import pytest

import looptc as lt
from looptc.simulator import device, races
from looptc.testing import run_ptx
from tests.simulator.harness import kernel

BLOCKS, THREADS = 2, 40
ACCESSES = {
    "read": "ld.u{} %rd1, [%rd0];",
    "write": "st.u{} [%rd0], 1;",
    "atomic": "st.volatile.u{} [%rd0], 1;",
}


def random_kernel(rng):
    """Its text, and for each byte, who accesses it after how many barriers of the block and the warp."""
    lines, log = [f"mov.u32 %r0, %ctaid.x; mad.lo.u32 %t, %r0, {THREADS}, %t;"], {}
    barriers = warp_barriers = 0
    for _ in range(7):
        kind = rng.choice(["read", "read", "read", "write", "atomic", "bar.sync 0;", "bar.warp.sync -1;"])
        if kind not in ACCESSES:
            lines.append(kind)
            barriers, warp_barriers = barriers + (kind == "bar.sync 0;"), warp_barriers + 1
            continue
        first, count = rng.choice([0, 0, 1, 31, 31, 32, 39]), rng.choice([1, 1, 2, 9])
        size = rng.choice([1, 4, 8])
        start, stride = size * rng.randrange(8 // size + 1), size * (rng.random() < 0.4)
        lines.append(
            f"sub.u32 %r1, %t, {first}; setp.lt.u32 %p0, %r1, {count}; mad.wide.u32 %rd0, %r1, {stride}, %x;"
            f"add.u64 %rd0, %rd0, {start}; @%p0 {ACCESSES[kind].format(8 * size)}"
        )
        for turn, byte in itertools.product(range(count), range(size)):
            access = kind, *divmod(first + turn, THREADS), barriers, warp_barriers
            log.setdefault(start + turn * stride + byte, []).append(access)
    return kernel("\n".join(lines)), log


def is_race(first, second):
    kinds, blocks, threads, barriers, warp_barriers = (set(pair) for pair in zip(first, second, strict=True))
    if kinds in ({"read"}, {"atomic"}):
        return False
    in_one_warp = len({thread // 32 for thread in threads}) == 1
    return len(blocks) == 2 or (len(threads) == 2 and len(warp_barriers if in_one_warp else barriers) == 1)


@pytest.mark.parametrize(("wave", "waiting"), [(1024, 10**6), (64, 10**6), (1024, 0)])
def test_a_race_is_reported_exactly_when_there_is_one(wave, waiting, monkeypatch):
    monkeypatch.setattr(device, "_WAVE_THREADS", wave)
    monkeypatch.setattr(races, "_MOST_WAITING", waiting)
    rng, verdicts = random.Random(wave + waiting), []
    for _ in range(60):
        ptx, log = random_kernel(rng)
        verdicts.append(
            any(is_race(*pair) for byte in log.values() for pair in itertools.combinations(byte, 2))
        )
        try:
            run_ptx(ptx, "k", BLOCKS, THREADS, [np.zeros(12)])
        except lt.DeviceError as error:
            assert verdicts[-1] and str(error).startswith("race"), ptx
        else:
            assert not verdicts[-1], ptx
    assert 10 < sum(verdicts) < 50
