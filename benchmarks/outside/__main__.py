"""Runs functions of public repositories as plain Python and under `lt.jit`, and compares what they do.

    python -m benchmarks.outside FOLDER              every function whose repository has a clone in FOLDER
    python -m benchmarks.outside FOLDER brent aeon   those with one of these words in `module:function`

Nothing is downloaded. The exit status is 1 unless every function agrees, and no call takes over 10 s.
"""

from __future__ import annotations

import argparse
import shlex
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from benchmarks.outside.catalogue import BUNDLED, Repository, entries_of
from benchmarks.outside.report import Row, summary
from benchmarks.outside.trial import try_in_child
from looptc.runtime.targets import TARGETS


def main(argv: Sequence[str] | None = None, catalogue: str = BUNDLED) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.outside",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path, help="holds your clones")
    parser.add_argument("names", nargs="*", help="parts of the functions' names")
    parser.add_argument(
        "--limit", type=float, default=120, help="seconds for a function (default: %(default)s)"
    )
    parser.add_argument("--dynamic", action="store_true", help="compile with symbolic shapes")
    parser.add_argument("--target", choices=TARGETS, default="cpu", help="as for `lt.jit`")
    parser.add_argument("--details", action="store_true", help="print explanations and every difference")
    options = parser.parse_intermixed_args(argv)
    entries = entries_of(catalogue)
    for name in options.names:
        if not any(name in entry.name for entry in entries):
            parser.error(f"no function has {name!r} in its name")
    entries = [entry for entry in entries if any(name in entry.name for name in options.names or [""])]

    clones = options.folder.resolve()
    for repository in {entry.listed_in: entry.repository for entry in entries}.values():
        _advise_on_clone(repository, clones / repository.folder)
    entries = [entry for entry in entries if (clones / entry.repository.folder).is_dir()]
    if not entries:
        parser.error(f"{options.folder} has none of the clones")

    rows, chosen = [], {"dynamic": options.dynamic, "target": options.target}
    for _, group in groupby(entries, lambda entry: entry.listed_in):
        for entry, verdict in try_in_child(list(group), clones, chosen, options.limit):
            rows.append(Row(entry.name, verdict))
            print(rows[-1], flush=True)
            if options.details and verdict.details:
                print(textwrap.indent(verdict.details, "    "), flush=True)
    print(f"\n{summary(rows)}")
    return int(any(row.verdict.is_failure for row in rows))


def _advise_on_clone(repository: Repository, clone: Path) -> None:
    path = shlex.quote(str(clone))
    checkout = f"git -C {path} checkout {repository.commit}"
    if not clone.is_dir():
        print(f"Skipping {clone.name}:\n  git clone {repository.url} {path} && {checkout}", file=sys.stderr)
    elif (clone / ".git").exists():
        head = subprocess.run(["git", "-C", clone, "rev-parse", "HEAD"], capture_output=True, text=True)
        if head.stdout.strip() != repository.commit:
            print(f"{clone.name} is at another commit, which may not fit:\n  {checkout}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
