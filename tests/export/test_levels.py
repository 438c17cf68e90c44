"""Code for a level of CPU, and objects that hold several."""

import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import looptc as lt
from looptc.targets.caches import linux_caches, macos_caches
from looptc.targets.cpu import CPU_LEVELS, host_cpu
from looptc.tools.export.abi import Status
from tests.export.harness import Library, run

X86 = [level for level in CPU_LEVELS if level.startswith("x86")]
WEIGHTS = lt.constant(np.arange(40 * 24, dtype=np.float32).reshape(40, 24) % 7)
needs_x86 = pytest.mark.skipif(not host_cpu().is_x86, reason="this is not an x86-64 processor")

MAIN = """
#include <stdio.h>
#include "layer.h"
static float x[4000 * 40], y[4000 * 24];
int main(void) {
    for (int k = 0; k < 4000 * 40; k++) x[k] = k % 5;
    int status = layer_run(4000, x, y, 0);
    printf("%d %g %g", status, y[0], y[4000 * 24 - 1]);
    return 0;
}
"""


def layer(x):
    return np.maximum(x @ WEIGHTS, 100)


def lowered():
    return lt.jit(layer).lower(lt.tensor(("n", 40), "float32"))


def expected():
    y = layer((np.arange(4000 * 40, dtype=np.float32) % 5).reshape(4000, 40))
    return f"0 {y[0, 0]:g} {y[-1, -1]:g}"


@pytest.mark.parametrize(
    ("level", "has", "lacks"),
    [
        ("x86-64-v2", "mulps", "ymm"),
        ("x86-64-v3", "ymm", "zmm"),
        ("x86-64-v4", "zmm", "fmla"),
        ("aarch64", "fmla", "xmm"),
    ],
)
def test_a_level_has_its_own_instructions(level, has, lacks):
    program = lowered()
    for compiled in (
        program.auto_schedule(arch=level).compile(),
        pickle.loads(pickle.dumps(program.compile(arch=level))),
    ):
        assert has in compiled.source("asm")
        assert lacks not in compiled.source("asm")


@needs_x86
def test_a_lower_level_runs_here_and_another_architecture_says_why_not():
    x = np.ones((5, 40), np.float32)
    np.testing.assert_array_equal(lowered().compile(arch="x86-64-v2")(x), layer(x))
    with pytest.raises(lt.Error, match="cannot run on this"):
        lowered().compile(arch="aarch64")(x)


def test_bad_levels_are_refused_and_write_nothing(tmp_path):
    compiled = lowered().compile()
    for arch, message in [
        ("x86-64-v9", "not a level"),
        (["aarch64", "x86-64-v3"], "one architecture"),
        ([], "one architecture"),
    ]:
        with pytest.raises(ValueError, match=message):
            compiled.export(tmp_path / "out", arch=arch)
    assert not (tmp_path / "out").exists()


@needs_x86
def test_an_object_with_several_levels_runs_the_highest_that_fits(tmp_path):
    lowered().compile().export(tmp_path, arch=X86)
    x, y = np.ones((300, 40), np.float32), np.zeros((300, 24), np.float32)
    assert Library(tmp_path)("layer_run", 300, x, y) == (Status.OK, "")
    np.testing.assert_array_equal(y, layer(x))
    code = run("objdump", "-d", "layer.o", cwd=tmp_path)
    functions = dict(re.findall(r"<(.*)>:\n((?:.+\n)+)", code))
    for register, levels in (("zmm", {"0"}), ("ymm", {"0", "1"})):
        assert {name[-1] for name, body in functions.items() if register in body} <= levels
        assert register in code


@needs_x86
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="qemu-user is not installed")
def test_older_processors_under_qemu(tmp_path):
    lowered().compile().export(tmp_path, arch=X86)
    (tmp_path / "main.c").write_text(MAIN)
    run("cc", "main.c", "layer.o", "-lm", "-pthread", cwd=tmp_path)
    printed = [
        run("qemu-x86_64", "-cpu", model, "a.out", cwd=tmp_path)
        for model in ("Haswell", "Nehalem", "core2duo")
    ]
    assert printed == [expected(), expected(), f"{Status.WRONG_CPU.value} 0 0"]


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc")),
    reason="there are no tools for ARM",
)
def test_an_export_for_arm_under_qemu(tmp_path):
    lowered().compile().export(tmp_path, arch="aarch64")
    (tmp_path / "main.c").write_text(MAIN)
    run("aarch64-linux-gnu-gcc", "-static", "main.c", "layer.o", "-lm", "-pthread", cwd=tmp_path)
    assert run("qemu-aarch64", "a.out", cwd=tmp_path) == expected()


def test_the_caches_of_linux_and_of_macos(tmp_path):
    for number, fields in enumerate(
        [("Data", 1, "48K", 12), ("Instruction", 1, "32K", 8), ("Unified", 2, "1024K", 16)]
    ):
        (folder := tmp_path / f"index{number}").mkdir()
        for name, value in zip(("type", "level", "size", "ways_of_associativity"), fields, strict=True):
            (folder / name).write_text(f"{value}\n")
    assert linux_caches(tmp_path) == {"l1_bytes": 48 << 10, "l1_ways": 12, "l2_bytes": 1 << 20}
    fast = {
        "l1dcachesize": 128 << 10,
        "l2cachesize": 12 << 20,
        "cpusperl2": 4,
        "logicalcpu": 4,
        "physicalcpu": 4,
    }
    apple = {"hw.l1dcachesize": 64 << 10} | {f"hw.perflevel0.{name}": value for name, value in fast.items()}
    intel = {"hw.l1dcachesize": 32 << 10, "hw.l2cachesize": 256 << 10, "hw.l3cachesize": 8 << 20}
    assert macos_caches(lambda name: apple.get(name, 0)) == {"l1_bytes": 128 << 10, "l2_bytes": 3 << 20}
    assert list(macos_caches(lambda name: intel.get(name, 0)).values()) == list(intel.values())


def test_windows_is_refused_before_islpy_is_needed():
    script = "import sys; sys.platform = 'win32'; sys.modules['islpy'] = None; import looptc"
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: looptc does not run on Windows" in finished.stderr
