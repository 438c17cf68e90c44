"""Runs each `cases_*.py` in a process of its own, so that PyTorch's threads stay out of tests that fork."""

import importlib.util
from pathlib import Path

import pytest

from tests.runtime.processes import run_script


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("cases_*.py")), ids=lambda file: file.stem)
def test_cases(file):
    run_script(f"""
    import contextlib, sys, pytest
    with contextlib.redirect_stdout(sys.stderr):
        sys.exit(pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", {str(file)!r}]))
    """)
