"""Measures the peak memory of a call beside NumPy's, at a workload's own size and with ten times the work.

It prints a Markdown table, and needs Linux with glibc. The exit status is 1 if looptc ever needs more.
"""

import argparse
import ctypes
import math
import multiprocessing
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np

import looptc as lt
from benchmarks.catalogue import bundled_files, workloads_in
from benchmarks.floor import count_operations
from benchmarks.report import table
from benchmarks.timing import round_seconds

GROWTH = 10
DEFAULT_NAMES = ("arrays", "float32_square_1024", "float32_left_transposed_1024", "matrix_vector")
# Threads' stacks, Python's own objects and the kernel's batched counting blur the figures by this much.
RESOLUTION = 1 << 20
PR_SET_THP_DISABLE = 41
TIMED_SECONDS = 0.2


def grown(inputs, factor):
    """The inputs, with every axis that is as long as the very first one repeated to `factor` times that."""
    old = inputs[0].shape[0]
    new = round(old * factor)
    return [np.pad(x, [(0, new - old if size == old else 0) for size in x.shape], "wrap") for x in inputs]


def power_of_work(workload, inputs):
    """The power of the first extent that the work grows with: 3 for a product of square matrices."""
    counts = [count_operations(workload, sized) for sized in (inputs, grown(inputs, 2))]
    return max(1, round(math.log2(counts[1] / counts[0]))) if all(counts) else 1


def in_child(function):
    """Its result from a forked process, so that no call finds memory that an earlier one has freed."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(function()))
    child.start()
    sender.close()
    result = receiver.recv()
    child.join()
    return result


def peak_bytes(call):
    """How far the call raises this process's resident memory, its results included."""

    def status(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    # Huge pages would round each block up to 2 MiB.
    libc.prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # This makes the high-water mark start again from the present size.
    Path("/proc/self/clear_refs").write_text("5")
    before, code = status("VmRSS"), status("RssFile")
    results = call()
    peak = status("VmHWM") - before - (status("RssFile") - code)
    del results
    return max(0, peak)


def measure(workload, growth):
    """The peaks of looptc and of NumPy, and looptc's time."""
    function, inputs = workload.function(), workload.inputs()
    if growth > 1:
        inputs = grown(inputs, growth ** (1 / power_of_work(workload, inputs)))
    compiled = partial(lt.jit(function).lower(*inputs).compile(), *inputs)
    ours, theirs = (in_child(partial(peak_bytes, call)) for call in (compiled, partial(function, *inputs)))
    return ours, theirs, in_child(partial(round_seconds, compiled, TIMED_SECONDS))


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("names", nargs="*", default=DEFAULT_NAMES, help="array workloads, or modules of them")
    names = parser.parse_args(argv).names
    workloads = [workload for workload in workloads_in(bundled_files()) if workload.is_arrays]
    if unknown := set(names).difference(*({w.name, w.file.stem} for w in workloads)):
        parser.error(f"there is no array workload {min(unknown)!r}")
    rows, needs_more = [], False
    for workload in (w for w in workloads if w.name in names or w.file.stem in names):
        small, large = (measure(workload, growth) for growth in (1, GROWTH))
        peaks = (f"{peak / 2**20:.1f}" for peak in (*small[:2], *large[:2]))
        rows.append([workload.name, *peaks, f"{large[2] / small[2]:.1f}x"])
        needs_more |= any(ours > theirs + RESOLUTION for ours, theirs, _ in (small, large))
    larger = [f"{label}, {GROWTH}x" for label in ("looptc", "numpy", "time")]
    print(table(["peak MiB", "looptc", "numpy", *larger], rows))
    return int(needs_more)


if __name__ == "__main__":
    sys.exit(main())
