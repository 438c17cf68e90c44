"""The command line's grammar, and its exit codes."""

from __future__ import annotations

import os
import re
import signal
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence

from looptc.cli.bench import bench
from looptc.cli.failures import UsageError, describe
from looptc.cli.machine import cache, info
from looptc.cli.show import show
from looptc.runtime.targets import TARGETS
from looptc.tools.view.pages import STAGES

_FAILED, _MISUSED = 1, 2
# Shells report a process that a signal ended as this plus the signal's number.
_SIGNALLED = 128

_EXAMPLES = """\
examples:
  looptc show model.py:softmax 'float32[n,768]'
  looptc bench model.py:softmax 'float32[4096,768]'
  looptc info
  looptc cache clear

The exit code is 0 on success, 1 on failure, and 2 for a wrong command line."""
_ARGUMENTS = """\
an ARGUMENT is one of (quote it, for the shell):
  float32[64,768]   an array; `show` also takes named dimensions, as in float32[n,768]
  2, 0.5, True      a Python literal
  float32(0.5)      a NumPy scalar
  (int8[4], 2)      a tuple, list or dict of these
  axis=1            any of these, by keyword

examples:
"""
_SHOW_EXAMPLES = """\
  looptc show model.py:softmax 'float32[n,768]' --stage scheduled
  looptc show model.py:softmax 'float32[n,768]' --stage ptx --arch sm_90
  looptc show heat.py:step 'float64[512,512]' 0.1 --kernel --html step.html"""
_BENCH_EXAMPLES = """\
  looptc bench model.py:softmax 'float32[4096,768]'
  looptc bench heat.py:step 'float64[512,512]' 0.1 --kernel"""
_CACHE_EXAMPLES = """\
examples:
  looptc cache                 print the folder and its size
  looptc cache clear           remove compiled code
  looptc cache clear --tuning  remove the winners of `tune` too"""


def main(words: Sequence[str] | None = None) -> int:
    """Runs the command, and gives its exit code."""
    options = Namespace()
    try:
        try:
            options = _parse(words)
            options.run(options)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGNALLED + signal.SIGPIPE
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        file = getattr(options, "function", "").rpartition(":")[0]
        print(f"looptc: {describe(error, file)}", file=sys.stderr)
        return _MISUSED if isinstance(error, UsageError) else _FAILED
    return 0


def _parse(words: Sequence[str] | None) -> Namespace:
    parser = _parser()
    # argparse leaves over the arguments that follow an option, and numbers such as -1e-3.
    options, rest = parser.parse_known_args(words)
    takes_arguments = "arguments" in options
    if unknown := [word for word in rest if not takes_arguments or re.match("-+[A-Za-z]", word)]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if takes_arguments:
        options.arguments += rest
    return options


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="looptc",
        description="Compiles NumPy code and plain loops into fused native kernels.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[[Namespace], None], summary: str, epilog: str | None = None) -> ArgumentParser:
        inner = commands.add_parser(
            run.__name__,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=epilog,
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        inner.set_defaults(run=run)
        return inner

    shower = command(show, "print a stage of a function's compilation", _ARGUMENTS + _SHOW_EXAMPLES)
    bencher = command(
        bench, "check and time a function beside its plain Python", _ARGUMENTS + _BENCH_EXAMPLES
    )
    for inner in (shower, bencher):
        inner.add_argument("function", metavar="FILE:FUNCTION", help="a plain, lt.jit or lt.kernel function")
        inner.add_argument("arguments", metavar="ARGUMENT", nargs="*", default=[], help="see below")
        inner.add_argument("--kernel", action="store_true", help="refuse what would run in Python")
    stages = f"one of {', '.join(STAGES)} (default: loops)"
    shower.add_argument("--stage", choices=STAGES, metavar="STAGE", help=stages)
    shower.add_argument("--target", choices=TARGETS, help="default: the function's own, or cpu")
    shower.add_argument(
        "--arch", help="a level of CPU or a GPU, such as x86-64-v3 or sm_90; any machine will do"
    )
    shower.add_argument("--html", metavar="FILE", help="write every stage to a page, which opens at STAGE")

    command(info, "print versions, and the CPU, threads and GPU that looptc sees")
    cacher = command(cache, "print the disk cache's size, or clear it", _CACHE_EXAMPLES)
    cacher.add_argument("action", nargs="?", choices=("size", "clear"), default="size", help="default: size")
    cacher.add_argument("--tuning", action="store_true", help="also clear the winners of `tune`")
    return parser
