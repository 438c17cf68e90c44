"""Tools for testing compiled functions and GPU kernels."""

from looptc.simulator.counts import Counts
from looptc.testing.checking import check
from looptc.testing.ptx import run_ptx

__all__ = ["Counts", "check", "run_ptx"]
