"""Runs many random programs: `python -m tests.fuzz nests --seed 0 --count 1000 --jobs 2`."""

import argparse
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.fuzz.campaign import run_campaign
from tests.fuzz.fuzzers import CPU_ONLY, GENERATORS
from tests.fuzz.summary import Summary

CASES_BETWEEN_REPORTS = 100


def main():
    options, summary, start = _parse(), Summary(), time.monotonic()
    # The threads of NumPy's BLAS would spin, and be counted as compile time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    trials = run_campaign(
        options.kind,
        range(options.seed, options.seed + options.count),
        options.target,
        jobs=options.jobs,
        compile_limit=options.compile_limit,
        shrink_seconds=options.shrink,
    )
    with suppress(KeyboardInterrupt):
        for done, trial in enumerate(trials, 1):
            summary.add(trial)
            if trial.verdict.is_failure or options.show:
                _report(trial, options)
            if done % CASES_BETWEEN_REPORTS == 0:
                print(f"# {done} cases, {len(summary.failures)} failures", flush=True)
    print(f"{options.kind} on {options.target}, {time.monotonic() - start:.0f} s\n{summary}")
    return int(bool(summary.failures) or summary.statuses.total() < options.count)


def _parse():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("kind", choices=GENERATORS)
    add("--seed", type=int, default=0, help="the first seed")
    add("--count", type=int, default=1, help="how many seeds")
    add("--jobs", type=int, default=1, help="how many worker processes")
    add("--target", choices=["cpu", "cuda", "cuda-sim"], default="cpu", help="a GPU gets small sizes")
    add("--compile-limit", type=float, default=10, metavar="SECONDS", help="CPU time that fails a compile")
    add("--shrink", type=float, default=60, metavar="SECONDS", help="time to shrink each failure; 0 for none")
    add("--save", type=Path, metavar="FOLDER", help="write a script for each case that is printed")
    add("--show", action="store_true", help="print every case, not only the failures")
    options = parser.parse_args()
    if options.kind in CPU_ONLY and options.target != "cpu":
        parser.error(f"a GPU refuses every program of `{options.kind}`, so it runs only on the CPU")
    return options


def _report(trial, options):
    case, verdict = trial.smallest
    command = f"python -m tests.fuzz {options.kind} --seed {trial.seed} --target {options.target}"
    header = "".join(f"# {line}\n" for line in [command, verdict.label, *verdict.details.splitlines()])
    print(header + (case.text() if case else ""), flush=True)
    if options.save and case:
        options.save.mkdir(parents=True, exist_ok=True)
        name = f"{options.kind}_{options.target.replace('-', '_')}_{trial.seed}.py"
        (options.save / name).write_text(header + case.script())


if __name__ == "__main__":
    sys.exit(main())
