"""`looptc show`: one stage of a function's compilation as text, or all of them as a page."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from looptc.cli.arguments import parse_call
from looptc.cli.failures import UsageError
from looptc.cli.functions import check_call, load_function
from looptc.runtime.targets import CPU
from looptc.tools.view.pages import html_page, stage_text


def show(options: Namespace) -> None:
    needs_gpu = options.stage == "ptx" or options.arch is not None
    if needs_gpu and options.target == "cpu":
        raise UsageError("`--stage ptx` and `--arch` are for a GPU, but the target is the CPU")
    target = options.target or ("cuda" if needs_gpu else None)
    try:
        CPU.changed(target, options.arch)
    except ValueError as error:
        raise UsageError(error) from None
    args, kwargs = parse_call(options.arguments)
    function = load_function(options.function, options.kernel, target)
    check_call(function, args, kwargs)
    with redirect_stdout(sys.stderr):
        program = function.lower(*args, **kwargs)
    program = program._for(program._target.changed(None, options.arch))
    if options.html is None:
        print(stage_text(program, options.stage or "loops"))
    else:
        Path(options.html).write_text(html_page(program.compile(), options.stage), encoding="utf-8")
