"""Runs the tests that need a GPU, within a time limit."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# The marker, and the two fixtures that give it.
_MAY_NEED_A_CARD = re.compile(r"mark\.gpu|def \w+\([^)]*\b(looptc_)?target\b")
# A test that takes longer has a kernel that hangs. Its worker is ended, and the others go on.
_HUNG_SECONDS = 60
# For pytest to say what has failed so far.
_SUMMARY_SECONDS = 5


def files() -> list[Path]:
    """To collect the others would cost each worker many seconds, and need packages that no GPU test does."""
    everything = sorted(_ROOT.glob("tests/**/test_*.py"))
    return [file for file in everything if _MAY_NEED_A_CARD.search(file.read_text(encoding="utf-8"))]


def run_tests(workers: int, seconds: float) -> int | None:
    """pytest's exit status, or None if it ran out of time."""
    limit = ["-o", f"faulthandler_timeout={_HUNG_SECONDS}", "-o", "faulthandler_exit_on_timeout=true"]
    pytest = [sys.executable, "-m", "pytest", "-q", "-n", str(workers), *limit]
    return run_within(seconds, [*pytest, *map(str, files()), "-m", "gpu"])


def run_within(seconds: float, command: Sequence[str]) -> int | None:
    """It leaves none of the command's processes behind, since one could hold the card."""
    with subprocess.Popen(command, cwd=_ROOT, process_group=0, stdin=subprocess.DEVNULL) as child:
        try:
            return child.wait(seconds)
        except subprocess.TimeoutExpired:
            child.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                child.wait(_SUMMARY_SECONDS)
            return None
        finally:
            # macOS refuses to signal a group whose processes have all exited.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
