"""Compares one random NumPy program with NumPy.

No tolerance covers a whole program. A step that may round is returned too, and checked against its own bound.
NumPy then goes on from the compiled value, so the steps after it must again agree to the bit.
"""

import re
import warnings
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import special

import looptc as lt
from tests.frontend.harness import from_source
from tests.fuzz import edits
from tests.fuzz.patches import patched
from tests.fuzz.reference import NAME, Reference
from tests.fuzz.rules import Doubt, Leeway, mismatches

ERRORS = (IndexError, OverflowError, TypeError, ValueError)
# The refusals that docs/numpy.md, docs/runtime.md and docs/numpy.md list.
REFUSALS = re.compile(
    "share memory with|skip NaN cannot|among complex|interp of complex|a single bool as|"
    "multi_dot of mixed types|piecewise of one number|unique along an axis|lexsort of single|"
    "own elements|is a routine in a library|"
    "overlap in memory|is byte-swapped|Take the view of a|bool is only 0 or 1"
)
# Python cannot use a length that is data, and it is not broadcast.
_SIZE_FROM_DATA = re.compile(r"bincount|unique|1d\(|repeat|compress|extract|delete|argwhere|trim_zeros")
_RUN_TIME_EXTENT = re.compile("changes as the function runs|the shapes do not fit")
# A subscript that is array data may give a copy.
_DATA_SUBSCRIPT = re.compile(r"argmax\(\) %|\[(:, )*i\d+\]")


@dataclass(frozen=True)
class ArrayCase:
    steps: tuple
    results: tuple
    rounded: tuple
    # For each call, an expression for each argument.
    calls: list
    options: dict
    # Keys of `PATCHES`.
    patches: tuple = ()

    @property
    def body(self):
        return "\n".join([*(step.line for step in self.steps), f"return [{', '.join(self.results)}]"])

    def text(self):
        parameters = ", ".join(self.calls[0])
        lines = [f"@lt.kernel(**{self.options})", f"def f({parameters}):"]
        lines += ["    " + line for line in self.body.splitlines()]
        context = f"with patched({self.patches}): " if self.patches else ""
        for call in self.calls:
            lines += [*(f"{name} = {text}" for name, text in call.items()), f"{context}f({parameters})"]
        return "\n".join(lines)

    def script(self):
        """A file that makes the calls. Judging them takes the rules, so it needs the tests beside it."""
        imports = ["import numpy as np", "from scipy import special", "import looptc as lt"]
        imports += ["from tests.fuzz.data import array", "from tests.fuzz.patches import patched"]
        return "\n".join([*imports, "", self.text(), ""])

    def simpler(self):
        """Cases that are one edit smaller. Every value that may round stays a result."""
        if self.patches:
            yield replace(self, patches=())
        if len(self.calls) > 1:
            yield from (replace(self, calls=[call]) for call in self.calls)
        for steps in edits.with_runs_removed(self.steps):
            lines, made = " ".join(step.line for step in steps), [step.name for step in steps]
            if steps and set(NAME.findall(lines)) <= {*made, *self.calls[0]}:
                results = tuple(name for name in made if name in self.results or name == made[-1])
                yield replace(
                    self, steps=steps, results=results, calls=edits.arguments_used_by(lines, self.calls)
                )
        yield from (replace(self, calls=calls) for calls in edits.with_plainer_arguments(self.calls))

    def check(self, observer=None):
        function = lt.kernel(
            from_source(", ".join(self.calls[0]), self.body, special=special), **self.options
        )
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), patched(self.patches):
            for call in self.calls:
                self._check_call(function, call)

    def _check_call(self, function, call):
        ours, theirs = (self._bound(call) for _ in range(2))
        try:
            results = dict(zip(self.results, function(*map(ours.evaluate, call)), strict=True))
        except ERRORS as error:
            self._check_error(theirs, error)
            return
        for step in self.steps:
            self._check_step(theirs, step, results)
        for name, value in [*results.items(), *((name, ours.values[name]) for name in call)]:
            _compare(name, value, theirs.values[name], Leeway(theirs.doubt(name)))
        self._check_memory(results, call, ours, theirs)

    def _bound(self, call):
        reference = Reference(self.options["strict_fp"])
        for name, text in call.items():
            reference.values[name] = reference.evaluate(text)
        return reference

    def _check_step(self, theirs, step, results):
        try:
            leeway = theirs.run(step)
        except ERRORS as error:
            raise AssertionError(f"only NumPy raises at `{step.line}`: {error!r}") from None
        if leeway.bound is None:
            theirs.settle(step, leeway.doubt)
        elif step.name not in self.rounded:
            theirs.settle(step, Doubt.ANY_VALUE)
        else:
            _compare(step.name, results[step.name], theirs.values[step.name], leeway)
            if isinstance(theirs.values[step.name], np.ndarray):
                theirs.values[step.name][...] = results[step.name]
            else:
                theirs.values[step.name] = results[step.name]

    def _check_error(self, theirs, error):
        if isinstance(error, lt.Error) and REFUSALS.search(str(error)):
            raise error
        if _SIZE_FROM_DATA.search(self.body) and _RUN_TIME_EXTENT.search(str(error)):
            return
        for step in self.steps:
            try:
                theirs.run(step)
            except ERRORS as expected:
                if any(isinstance(error, kind) and isinstance(expected, kind) for kind in ERRORS):
                    return
                raise AssertionError(f"NumPy raises {expected!r}, not {error!r}") from error
        raise error

    def _check_memory(self, results, call, ours, theirs):
        def overlaps(values, name):
            return [x for x in call if np.shares_memory(values[name], values[x])]

        fresh = {}
        for name, value in results.items():
            actual, expected = overlaps(ours.values | results, name), overlaps(theirs.values, name)
            is_copy = not actual and _DATA_SUBSCRIPT.search(self.body)
            assert actual == expected or is_copy, f"{name} overlaps {actual}, not {expected}"
            if isinstance(value, np.ndarray) and value.size and not actual:
                fresh[name] = value
        for (name, value), (other_name, other) in combinations(fresh.items(), 2):
            overlap = np.shares_memory(theirs.values[name], theirs.values[other_name])
            assert np.shares_memory(value, other) == overlap, f"{name} overlaps {other_name} unlike NumPy's"
        for name, value in fresh.items():
            assert value.base is not None or value.flags.c_contiguous, f"{name} is not C-ordered"
        arrays = [name for name in call if isinstance(ours.values[name], np.ndarray)]
        for name in arrays:
            if ours.values[name].flags.writeable:
                ours.values[name][...] = theirs.values[name][...] = 0
        for name in arrays:
            owners = (np.asarray(side.values[name].base) for side in (ours, theirs))
            assert len({owner.tobytes() for owner in owners}) == 1, f"memory around {name} was written"


def _compare(name, actual, expected, leeway):
    actual, expected = np.asarray(actual), np.asarray(expected)
    got, wanted = ((x.dtype.name, x.shape) for x in (actual, expected))
    assert got == wanted, f"wrong type or shape: {name} is {got}, not {wanted}"
    wrong = mismatches(actual, expected, leeway)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"wrong value: {name}{list(at)} is {actual[at]!r}, not {expected[at]!r}; {wrong.sum()} differ"
        )
