"""`looptc show`: one stage of a function's compilation as text, or all of them as a page."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from looptc.api.handles import record_of
from looptc.cli.arguments import parse_call
from looptc.cli.failures import UsageError
from looptc.cli.functions import check_call, load_function
from looptc.pipeline import for_target, load
from looptc.runtime.targets import CPU
from looptc.targets.cpu import CPU_LEVELS
from looptc.tools.view.pages import html_page, stage_text


def show(options: Namespace) -> None:
    needs_gpu = options.stage == "ptx" or options.arch not in (None, *CPU_LEVELS)
    if needs_gpu and options.target == "cpu":
        raise UsageError(
            "`--stage ptx` and an `--arch` such as sm_90 are for a GPU, but the target is the CPU"
        )
    target = options.target or ("cuda" if needs_gpu else None)
    try:
        CPU.changed(target, options.arch)
    except ValueError as error:
        raise UsageError(error) from None
    args, kwargs = parse_call(options.arguments)
    function = load_function(options.function, options.kernel, target)
    check_call(function, args, kwargs)
    with redirect_stdout(sys.stderr):
        compilation = record_of(function.lower(*args, **kwargs))
    compilation = for_target(compilation, compilation.target.changed(None, options.arch))
    if options.html is None:
        print(stage_text(compilation, options.stage or "loops"))
    else:
        page = html_page(load(compilation, compilation.target), options.stage)
        Path(options.html).write_text(page, encoding="utf-8")
