"""No kernel touches a byte outside its arrays."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.codegen.cpu.guarded import KINDS


def run_python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("kind", KINDS)
def test_arrays_beside_a_protected_page(kind):
    finished = run_python("-m", "tests.codegen.cpu.guarded", kind)
    assert (finished.returncode, finished.stdout.splitlines()[-1:]) == (0, ["finished"]), finished.stderr


@pytest.mark.parametrize(("side", "stray"), [("start", -1), ("end", 37)])
def test_the_page_catches_one_stray_byte(side, stray):
    script = f"""
import ctypes, resource, numpy
from tests.codegen.cpu.guarded import guarded
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
x = guarded(numpy.ones(37, numpy.int8), {side!r})
print(x.sum(), flush=True)
ctypes.string_at(x.ctypes.data + {stray}, 1)
"""
    finished = run_python("-c", script)
    assert finished.stdout == "37\n"
    assert -finished.returncode in (signal.SIGSEGV, signal.SIGBUS)
