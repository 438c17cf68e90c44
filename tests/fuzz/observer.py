"""Watches the compiler during one case: how long each compile takes, and which passes change the program."""

import inspect
import signal
import time
from contextlib import ExitStack, contextmanager
from functools import wraps
from unittest import mock

from looptc.api.variants import Variants
from looptc.schedule.cpu import plan, vectorisation

# The passes are the functions that the plan imports from the schedulers, so a new one is counted unasked.
PASSES = {
    name: plan
    for name, value in vars(plan).items()
    if inspect.isfunction(value)
    and value.__module__.startswith((plan.__package__, "looptc.schedule.passes"))
    and value.__module__ != plan.__name__
} | {"tile_contraction": vectorisation}


@contextmanager
def cpu_limit(seconds):
    """Past the limit a signal ends the process, which works inside isl and LLVM too. 0 is no limit."""
    before, _ = signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, before)


class Observer:
    def __init__(self, compile_limit=0):
        self.compile_limit = compile_limit
        self.compile_seconds, self.passes = [], set()

    @contextmanager
    def compiling(self):
        start = time.process_time()
        with cpu_limit(self.compile_limit):
            yield
        self.compile_seconds.append(time.process_time() - start)

    @contextmanager
    def watching(self):
        with ExitStack() as stack:
            timed = self.compiling()(Variants._compile)
            stack.enter_context(mock.patch.object(Variants, "_compile", timed))
            for name, module in PASSES.items():
                stack.enter_context(mock.patch.object(module, name, self._noting(getattr(module, name))))
            yield

    def _noting(self, improve):
        @wraps(improve)
        def noted(survey, *args, **kwargs):
            before = survey.draft.program
            result = improve(survey, *args, **kwargs)
            if survey.draft.program is not before:
                self.passes.add(improve.__name__)
            return result

        return noted
