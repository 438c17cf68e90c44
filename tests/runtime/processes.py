"""Runs a script in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_script(script, **environment):
    """The script's output. It must end by itself, without an error."""
    finished = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()
