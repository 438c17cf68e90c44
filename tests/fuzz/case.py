"""A program as text, with its calls, for which compiled code must give exactly what CPython gives."""

import inspect
import linecache
import re
import signal
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

import looptc as lt
from looptc.schedule.legality.refusals import witness_of
from tests.codegen.cpu import guarded
from tests.fuzz import comparison, data, edits, patches
from tests.fuzz.comparison import Call, compare, plain
from tests.schedule.witnesses import confirm

ERRORS = (IndexError, OverflowError, ValueError)
WIDER = {"float16": "float64", "float32": "float64", "float64": "longdouble", "complex64": "complex128"}
# Generated programs take about a second at most, but shrinking can make an endless one.
MOST_PLAIN_SECONDS = 6


class Refusal(Exception):
    """The compiler may refuse the case, and has."""


class Void(Exception):
    """The case promises no answer, so it tests nothing."""


@dataclass(frozen=True)
class Case:
    # It defines `f`.
    source: str
    # For each call, the texts that `Call` takes.
    calls: tuple
    options: dict
    # Calls of primitives, such as "split('i', 4)". With None, the function is compiled by calling it.
    steps: tuple | None = None
    starts_automatic: bool = False
    # Keys of `PATCHES`.
    patches: tuple = ()
    # Whether an error in CPython is an answer, which compiled code must give too.
    may_raise: bool = False

    def check(self, observer):
        function = self.function()
        with warnings.catch_warnings(action="ignore"), patches.patched(self.patches):
            expectations = [self._expected(function, texts) for texts in self.calls]
            compiled = self._compiled(function, observer)
            for texts, expected in zip(self.calls, expectations, strict=True):
                if isinstance(expected, Exception):
                    _check_raises(compiled, Call(function, texts), expected)
                else:
                    self._check_call(function, compiled, texts, expected)

    def function(self):
        file, namespace = f"<case {hash(self.source)}>", {"np": np, "lt": lt}
        linecache.cache[file] = len(self.source), None, self.source.splitlines(keepends=True), file
        exec(compile(self.source, file, "exec"), namespace)
        return namespace["f"]

    def first_schedule(self, function):
        example = Call(function, self.calls[0]).arguments.values()
        program = lt.kernel(function, **self.options).lower(*example)
        return program.auto_schedule() if self.starts_automatic else program.schedule()

    def _compiled(self, function, observer):
        if self.steps is None:
            return lt.kernel(function, **self.options)
        with observer.compiling():
            schedule = self.first_schedule(function)
            if not all(accepts(schedule, step) for step in self.steps):
                raise Void("a primitive is refused")
            return schedule.compile()

    def _expected(self, function, texts):
        try:
            with _python_limit(MOST_PLAIN_SECONDS):
                return Call(function, texts).run(plain(function))
        except Exception as error:
            if self.may_raise and isinstance(error, ERRORS):
                return error
            raise Void(f"CPython raises {error!r}") from error

    def _check_call(self, function, compiled, texts, expected):
        actual = Call(function, texts).run(compiled)
        try:
            compare(actual, expected)
        except AssertionError:
            if not self.options.get("strict_fp") and _rounds(function, texts, expected):
                raise Void("floats round, so another order may differ") from None
            raise

    def simpler(self):
        """Cases that are one edit smaller, the most promising first."""
        if len(self.calls) > 1:
            yield from (replace(self, calls=(texts,)) for texts in self.calls)
        for steps in edits.with_runs_removed(self.steps or ()):
            yield replace(self, steps=steps)
        if self.starts_automatic:
            yield replace(self, starts_automatic=False)
        yield from (replace(self, patches=names) for names in edits.with_runs_removed(self.patches))
        if self.options.get("dynamic"):
            yield replace(self, options=self.options | {"dynamic": None})
        yield from map(self._with_source, edits.with_fewer_statements(self.source))
        yield from (replace(self, calls=calls) for calls in edits.with_plainer_arguments(self.calls))
        yield from map(self._with_source, edits.with_smaller_expressions(self.source))

    def _with_source(self, source):
        source = edits.without_unused(source)
        return replace(self, source=source, calls=edits.arguments_used_by(source, self.calls))

    def text(self):
        """The part of the script that is about this case."""
        function = f"lt.kernel(f, **{self.options})"
        body = [f"return {function}"]
        if self.steps is not None:
            start = "auto_schedule" if self.starts_automatic else "schedule"
            body = [f"s = {function}.lower(*Call(f, CALLS[0]).arguments.values()).{start}()"]
            body += [*(f"s.{step}" for step in self.steps), "return s.compile()"]
        calls = "".join(f"    {texts},\n" for texts in self.calls)
        note = f"  # With {' and '.join(self.patches)}." if self.patches else ""
        build = "\n    ".join([f"def build():{note}", *body])
        return f"{self.source.rstrip()}\n\n\nCALLS = [\n{calls}]\n\n\n{build}\n"

    def script(self):
        """A file that repeats the check, and needs only looptc."""
        modules = [data, comparison, *[patches] * bool(self.patches)]
        copies = [re.sub(r'(?m)^(from tests\.|""").*\n', "", inspect.getsource(one)) for one in modules]
        return _SCRIPT.format(
            case=self.text(),
            copies="\n".join([inspect.getsource(guarded.guarded), *copies]),
            context=f"patched({self.patches})" if self.patches else "contextlib.nullcontext()",
        )


_SCRIPT = """import numpy as np
import looptc as lt

{case}

# The rest is the fuzzer's own comparison.
import contextlib, ctypes, os
from numpy.lib.array_utils import byte_bounds

_PROT_NONE = 0
{copies}

if __name__ == "__main__":
    os.environ["LOOPTC_CACHE_DIR"] = os.devnull
    with {context}:
        compiled = build()
        for texts in CALLS:
            compare(Call(f, texts).run(compiled), Call(f, texts).run(plain(f)))
"""


def accepts(schedule, step):
    """Takes the step. A refusal must change nothing, and the conflict that it shows must be real."""
    before = schedule.script(), schedule._draft.program
    try:
        eval(f"s.{step}", {"s": schedule})
    except lt.ScheduleError as error:
        assert (schedule.script(), schedule._draft.program) == before, "a refusal changed the schedule"
        if (witness := witness_of(error)) is not None:
            confirm(witness, str(error))
        return False
    return True


@contextmanager
def _python_limit(seconds):
    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _rounds(function, texts, expected):
    """Whether wider floats give another answer, or the values come near enough to it for another order to."""
    floats = {name: x for name, x in expected.values.items() if np.asarray(x).dtype.kind in "fc"}
    if not all(np.all(abs(x) < 0.25 / np.finfo(np.asarray(x).dtype).eps) for x in floats.values()):
        return True
    if not floats:
        return False
    wide = Call(function, texts, WIDER).run(plain(function))
    return not all(np.array_equal(x, wide.values[name]) for name, x in floats.items())


def _check_raises(compiled, call, expected):
    try:
        call.run(compiled)
    except type(expected):
        return
    raise AssertionError(f"only CPython raises: {expected!r}")
