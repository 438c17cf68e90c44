"""What became of one case."""

import re
import traceback
from dataclasses import dataclass
from pathlib import Path

import looptc as lt
from tests.fuzz.arrays import REFUSALS
from tests.fuzz.case import Case, Refusal, Void
from tests.fuzz.observer import Observer

_FRAMES_SHOWN = 4


@dataclass(frozen=True)
class Verdict:
    # "agrees", "refused", "void", or one of the ways to fail.
    status: str
    # It has no numbers or names of the case, so it is the same for one fault in two programs.
    headline: str = ""
    details: str = ""
    compile_seconds: tuple = ()
    passes: frozenset = frozenset()

    @property
    def is_failure(self):
        return self.status not in ("agrees", "refused", "void")

    @property
    def label(self):
        return f"{self.status}: {self.headline}"


def judge(case, compile_limit=0):
    observer, finding = Observer(compile_limit), ("agrees", "", "")
    try:
        with observer.watching():
            case.check(observer)
    except Exception as error:
        finding = _finding(case, error)
    return Verdict(*finding, tuple(observer.compile_seconds), frozenset(observer.passes))


def _finding(case, error):
    message = re.sub(r"`[^`]*`|'\w+\d'|\(.*?\)|-?\d+", "_", str(error).partition("\n")[0])[:120]
    if isinstance(error, Void):
        return "void", message, str(error)
    if isinstance(error, Refusal):
        return "refused", message, str(error)
    is_scheduled = isinstance(case, Case) and case.steps is not None
    if is_scheduled and (cause := _limit_of_a_schedule(case, error)):
        return "refused", cause.format(message), str(error)
    if isinstance(error, lt.LimitError) or (isinstance(error, lt.Error) and REFUSALS.search(str(error))):
        return "refused", f"{type(error).__name__}: {message}", str(error)
    raiser = traceback.extract_tb(error.__traceback__)[-1]
    if isinstance(error, AssertionError) and Path(raiser.filename).parent == Path(__file__).parent:
        return "wrong", re.sub(r"\b[acvmi]_", "_", message.partition(":")[0]), str(error)
    headline = f"{type(error).__name__} in {Path(raiser.filename).name}, {raiser.name}"
    return "internal error", headline, "".join(traceback.format_exception(error, limit=-_FRAMES_SHOWN))


def _limit_of_a_schedule(case, error):
    """A format for the error's message, if accepted primitives may lead to it."""
    if isinstance(error, lt.ScheduleError) and case.options["target"] != "cpu":
        return "past a GPU's limits: {}"
    if isinstance(error, lt.ShapeError) and len(case.calls) > 1 and "do not fit this" in str(error):
        return "the schedule's one variant does not serve the second size"
    if isinstance(error, MemoryError):
        return "the schedule's temporaries are past the worker's memory"
    return None
