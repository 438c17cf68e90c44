"""A function whose results, arguments and random states must be those of Python in every bit."""

import random
import textwrap
import warnings
from dataclasses import dataclass, replace

import numpy as np

import looptc as lt
from tests.frontend.harness import from_source
from tests.fuzz import edits


@dataclass(frozen=True)
class Exact:
    """Each of `calls` is the source of a tuple of arguments, on which `f` is called twice."""

    source: str
    calls: tuple
    target: str = "cpu"

    @staticmethod
    def of(parameters, body, *calls, target="cpu"):
        return Exact(f"def f({parameters}):\n{textwrap.indent(body, '    ')}\n", calls, target)

    def check(self, observer=None, decorate=lt.kernel):
        head, _, body = self.source.partition("\n")
        plain = from_source(
            head[len("def f(") : -len("):")], textwrap.dedent(body), random=random, Tally=Tally
        )
        compiled = decorate(plain, target=self.target)
        for call in self.calls:
            for ours, theirs in zip(_outcomes(compiled, call), _outcomes(plain, call), strict=True):
                assert ours == theirs, f"wrong outcome: with {call}\n{_around(ours, theirs)}"

    def simpler(self):
        yield from (replace(self, calls=calls) for calls in edits.with_runs_removed(self.calls))
        yield from (replace(self, source=source) for source in edits.with_fewer_statements(self.source))

    def text(self):
        return f"{self.source.rstrip()}\n\n\nCALLS = {self.calls}\n"

    def script(self):
        return f"from tests.fuzz.exact import Exact\n\n{self!r}.check()\n"


def _outcomes(function, call):
    random.seed(1)
    np.random.seed(1)
    args, seen = eval(call, {"np": np, "random": random, "filled": filled, "Tally": Tally}), []
    for _ in range(2):
        with warnings.catch_warnings(action="ignore"):
            try:
                result = function(*args)
            except lt.Error:
                raise
            except Exception as error:
                # What has been written is unspecified now.
                return [*seen, f"{type(error).__name__}: {str(error).splitlines()[0]}"]
        states = [*map(state_of, (*args, random.random.__self__, np.random.mtrand._rand))]
        with np.printoptions(floatmode="unique", threshold=10**9):
            seen.append(repr((result, states)))
    return seen


@dataclass
class Tally:
    values: np.ndarray
    count: int = 0
    total: float = 0.0

    def takes(self, value):
        if value < 0:
            return False
        self.count += 1
        if self.count % 3 == 0:
            return False
        self.total += value
        return True


def filled(count, dtype, seed):
    """Records or dates of small values, and of both signs. The first date and every ninth is NaT."""
    array, rng = np.zeros(count, dtype), np.random.default_rng(seed)

    def fill(part):
        for name in part.dtype.names or ():
            fill(part[name])
        if part.dtype.kind in "mM":
            part[...] = rng.integers(-4000, 4000, part.shape)
            part[::9] = "NaT"
        elif not part.dtype.names:
            part[...] = rng.integers(-3, 4, part.shape) * (0.25 if part.dtype.kind in "fc" else 1)

    fill(array)
    return array


def state_of(value):
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    return value.__getstate__() if isinstance(value, np.random.RandomState | random.Random) else value


def _around(ours, theirs):
    first = next((k for k, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), 0)
    return "\n".join(text[max(first - 100, 0) : first + 200] for text in (ours, theirs))
