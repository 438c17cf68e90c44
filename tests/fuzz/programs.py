"""Writes whole programs: objects, state that changes between calls, effects, errors and mixed numbers."""

import contextlib
import heapq
import io
import math
import random
import re
import textwrap
import traceback
import warnings
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import optree

import looptc as lt
from looptc.api import function as decorators
from tests.frontend.harness import from_source
from tests.fuzz import edits
from tests.fuzz.case import Refusal, Void

_SETTING = """
GAIN, TABLE, OPTIONS = 2, np.arange(6.0), {"shift": 1, "weights": np.ones(6)}
class Model:
    scale = 3
    def __init__(self):
        self.w, self.t, self.rate, self.log = np.arange(6.0) - 2, 0, 0.5, []
        self.rng = np.random.default_rng(0)
    @property
    def doubled(self):
        return self.w * self.scale
    def tick(self, by):
        self.t += 1
        return by + self.t
def halvings(v):
    return 0 if v < 1 else 1 + halvings(v // 2)
def rises(values):
    for i in range(1, len(values)):
        if values[i] > values[i - 1]:
            yield i
def helper(v, by=1):
    if by > 2:
        return v - by
    return v * by
"""
_START = (
    "a, b, k, m, r, u, t, g, found, other = x * 1, x + 1, 1, n, s, 0, 0.0, 0, [], []; seen, best = {}, None"
)
_CHANGES = [
    *("GAIN = 3", "GAIN = 0", "GAIN = -GAIN", "TABLE = TABLE + 1", "TABLE[2] = 9", "Model.scale = 2"),
    *("OPTIONS['shift'] += 1", "OPTIONS['weights'] = x", "OPTIONS['weights'] *= 2", "OPTIONS['extra'] = 4"),
    *("model.w = model.w + 1", "model.w[::2] = 1", "model.w = x", "model.rate = 0.0", "model = Model()"),
    *("helper = lambda v, by=2: v + by", "x = x[::-1]", "x = TABLE", "x = x - 3", "p = p[::-1].copy()"),
    *("n = 0", "n = 7", "n = 70", "s = 0.0", "s = -2.0", "s = 2"),
]


@dataclass(frozen=True)
class Program:
    """`f` is called once, and then after each of the `changes`. If `is_eager`, every region is compiled."""

    source: str
    changes: tuple
    is_eager: bool
    target: str = "cpu"

    def check(self, observer):
        expected = self._run(lambda function: function)
        worthwhile = mock.patch("looptc.api.regions._WORTHWHILE_NANOSECONDS", 0 if self.is_eager else 6000)
        has_python = self.target == "cpu"
        with worthwhile, mock.patch.object(decorators, "falls_back", lambda decorated: has_python):
            found = self._run(lt.jit(target=self.target))
        for number, (ours, theirs) in enumerate(zip(found, expected, strict=False)):
            if not has_python:
                refusal = ours.get("is_refusal") and Refusal(ours["error"][1])
                ours, theirs = _without_python(ours), _without_python(theirs)
                if refusal and ours["error"] != theirs.get("error"):
                    raise refusal
            if "error" in ours and "outgrown" in ours["error"][1]:
                raise Void("an int has outgrown 64 bits after a write")
            if "error" in theirs and "error" in ours:
                # Written arrays are unspecified now, and so is which of two errors was raised.
                writes = re.search(r"\] .?= |(x|\.w) .= ", self.source)
                assert writes or ours["error"] == theirs["error"], f"wrong error: {ours} for {theirs}"
                return
            assert ours.keys() == theirs.keys(), f"wrong outcome: call {number} gave {ours}, not {theirs}"
            for name in theirs:
                assert _is_same(ours[name], theirs[name]), f"wrong {name}: {ours[name]}, not {theirs[name]}"

    def _run(self, decorate):
        """What can be seen after each call, up to the first error."""
        body = textwrap.dedent(self.source.partition("\n")[2])
        function = from_source("self, x, p, n, s", body, math=math, random=random, heapq=heapq)
        space = function.__globals__
        exec(_SETTING, space)
        space |= {"model": space["Model"](), "x": np.array([3.0, -1, 0, 2, 5, -4]), "n": 4, "s": 1.5}
        space["p"] = np.array([200, 0, 3, 130, 7, 255], np.uint8)
        random.seed(0)
        compiled, outcomes = decorate(function), []
        for change in ("", *self.changes):
            exec(change, space)
            with (
                contextlib.redirect_stdout(io.StringIO()) as printed,
                warnings.catch_warnings(action="ignore"),
            ):
                try:
                    result = compiled(*(space[name] for name in ("model", "x", "p", "n", "s")))
                except (ArithmeticError, LookupError, ValueError, TypeError, NameError) as error:
                    return [*outcomes, {"error": (type(error), str(error)), "is_refusal": _is_refusal(error)}]
            model, arrays = space["model"], [space["x"], space["TABLE"], space["model"].w]
            values = result if type(result) is tuple else (result,)
            state = [
                vars(model) | {"rng": model.rng.random()},
                space["GAIN"],
                space["OPTIONS"],
                random.random(),
            ]
            sharing = [[np.shares_memory(x, y) for y in arrays] for x in values if type(x) is np.ndarray]
            seen = {
                "result": result,
                "state": [*state, *arrays],
                "text": printed.getvalue(),
                "sharing": sharing,
            }
            outcomes.append(_frozen(seen))
        return outcomes

    def simpler(self):
        yield from (replace(self, changes=changes) for changes in edits.with_runs_removed(self.changes))
        yield from (replace(self, source=source) for source in edits.with_fewer_statements(self.source))
        yield from (replace(self, source=source) for source in edits.with_smaller_expressions(self.source))

    def text(self):
        return f"{self.source.rstrip()}\n\n\nCHANGES, IS_EAGER = {self.changes}, {self.is_eager}\n"

    def script(self):
        return f"from tests.fuzz.programs import Program\n\n{self!r}.check(None)\n"


def _frozen(value):
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(_frozen, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _is_refusal(error):
    """Where Python cannot take over. An error that tracing meets is then raised, on whatever path it lies."""
    is_traced = any(frame.name == "trace_call" for frame in traceback.extract_tb(error.__traceback__))
    return is_traced or isinstance(error, lt.Error) or "outgrown" in str(error)


def _without_python(outcome):
    """What is promised on a GPU: not an error's text, a number's type, or which results are views."""
    if "error" in outcome:
        return {
            "error": (next(kind for kind in outcome["error"][0].__mro__ if kind.__module__ == "builtins"), "")
        }
    result = optree.tree_map(lambda x: x if np.ndim(x) else float(x), outcome["result"])
    return outcome | {"result": result, "sharing": None}


def _is_same(ours, theirs):
    if type(theirs).__name__ == "Model" or type(ours) is not type(theirs):
        return type(ours).__name__ == type(theirs).__name__ == "Model"
    if isinstance(theirs, dict):
        return list(ours) == list(theirs) and _is_same([*ours.values()], [*theirs.values()])
    if isinstance(theirs, tuple | list):
        return len(ours) == len(theirs) and all(map(_is_same, ours, theirs))
    if not isinstance(theirs, np.ndarray | float):
        return ours == theirs
    # Sums may be reordered.
    is_alike = np.shape(ours) == np.shape(theirs) and np.result_type(ours) == np.result_type(theirs)
    return is_alike and np.allclose(ours, theirs, rtol=1e-12, atol=1e-12, equal_nan=True)


def random_programs(choose, target):
    writer = _Writer(choose)
    writer.effects *= target == "cpu"
    body = "\n".join([_START, *writer.block(0, choose.randint(2, 6)), f"return {writer.results()}"])
    if target != "cpu":
        # A GPU neither writes nor returns a captured array, and does not act on floating-point errors.
        body = body.replace("self.w", "w").replace("TABLE", "table").replace("all='raise'", "all='ignore'")
        body = f"w, table = self.w * 1, TABLE * 1\n{body}"
    source = "def f(self, x, p, n, s):\n" + textwrap.indent(body, "    ") + "\n"
    yield Program(
        source, tuple(choose.choices(_CHANGES, k=choose.randint(1, 3))), choose.random() < 0.7, target
    )


class _Writer:
    """`a` and `b` are arrays, `k` and `m` ints, and `r` a float.

    `u` is an int, a uint8 or an int16, `t` a number of Python's or a float64, and `g` any number of Python's.
    """

    def __init__(self, choose):
        self.choose, self.counters, self.loops = choose, [], 0
        self.effects = choose.choice([0, 0, 0.15, 0.4])

    def pick(self, *options):
        option = self.choose.choice(options)
        return option() if callable(option) else option

    def at(self):
        return self.pick(*self.counters * 4, "0", "-1", "k % 6", lambda: f"{self.integer(1)} % 6", "n")

    def integer(self, depth=2):
        if not depth:
            return self.pick("k", "m", "n", "2", "3", "GAIN", "self.t", "OPTIONS['shift']", *self.counters)
        left, right = self.integer(depth - 1), self.integer(self.choose.randrange(depth))
        return self.pick(
            *(
                left,
                left,
                f"({left} + {right})",
                f"({left} - {right})",
                f"({left} * {right})",
                f"({left} // {right})",
            ),
            *(f"({left} % 5)", f"({left} * 10**17 % 1000003)", f"({left} * 10**9)", f"max({left}, {right})"),
            *(f"helper({left}, 2)", "OPTIONS.get('extra', 0)", f"({left} << 3 & 255)", f"abs({left})"),
            *(f"math.comb({left} % 80, {right} % 40)", f"math.factorial({left} % 23)", f"math.isqrt({left})"),
            lambda: f"int({self.scalar(0)})",
            lambda: self.pick(
                *("len(found)", f"seen.get({left} % 4, 0)", f"halvings({left} % 99)", "sum(rises(x))"),
                *(f"len([v for v in a if v > {left} % 3])", f"max(j * j % 7 for j in range({left} % 40))"),
            ),
            lambda: f"({left} if {self.test()} else {right})",
        )

    def real(self, depth=2):
        if not depth:
            return self.pick("r", "self.rate", "0.5", "2.0", lambda: f"float(x[{self.at()}])")
        left, right = self.real(depth - 1), self.pick(lambda: self.real(0), lambda: self.integer(0), "s")
        return self.pick(
            left, *(f"({left} {x} {right})" for x in "+-*/"), f"math.sqrt({left})", f"min({left}, 1.0)"
        )

    def scalar(self, depth=1):
        if not depth:
            return f"{self.pick('x', 'a', 'TABLE', 'self.w')}[{self.at()}]"
        other = self.pick("t", "t", "0.5", "k % 3")
        return self.pick(
            lambda: f"({self.scalar(0)} {self.pick('+', '-', '*')} {other})",
            lambda: f"{self.array(1)}.{self.pick('max', 'min')}()",
            lambda: self.scalar(0),
        )

    def array(self, depth=2):
        if not depth:
            return self.pick("a", "b", "x", "x", "TABLE", "self.w", "self.doubled", "OPTIONS['weights']")
        left = self.array(depth - 1)
        other = self.pick(lambda: self.array(0), "GAIN", "s", "r", "t", "k % 3", lambda: self.scalar(0))
        return self.pick(
            *(f"({left} {x} {other})" for x in "+-*"),
            *(
                f"helper({left}, n)",
                f"np.roll({left}, 1)",
                f"{left}[::-1]",
                f"np.where({left} > 0, {other}, 0.5)",
            ),
        )

    def test(self):
        return self.pick(
            lambda: f"{self.scalar(0)} > {self.pick('0', 't', 's')}",
            lambda: f"p[{self.at()}] > 100",
            lambda: self.pick("found", "best is None", "k % 4 in seen", f"(k, r) < (m, {self.scalar(0)})"),
            lambda: f"{self.integer(0)} {self.pick('<', '==', '>')} {self.integer(0)}",
            lambda: f"(s > 1 {self.pick('and', 'or')} {self.scalar(0)} < 1)",
        )

    def results(self):
        return ", ".join(self.choose.sample([*"abkmrutg", "found", "other", "self.w", "seen", "best"], 5))

    def block(self, depth, count=None):
        return [line for _ in range(count or self.choose.randint(1, 3)) for line in self.statement(depth)]

    def nested(self, head, depth):
        return [head, *(f"    {line}" for line in self.block(depth + 1))]

    def loop(self, depth):
        counter = f"i{depth}"
        head = self.pick(
            *(
                f"for {counter} in {x}:"
                for x in ("range(6)", "range(n)", "range(len(x))", "(0, 2)", "rises(x * 1)")
            )
        )
        self.counters.append(counter)
        self.loops += 1
        lines = self.nested(head, depth)
        self.counters.pop()
        self.loops -= 1
        return lines + (self.nested("else:", depth) if self.choose.random() < 0.1 else [])

    def statement(self, depth):
        chance = self.choose.random()
        if depth < 2 and chance < 0.4:
            errors = self.pick("ZeroDivisionError", "(LookupError, ValueError)", "Exception")
            return self.pick(
                *[lambda: self.loop(depth)] * 4,
                lambda: self.nested(f"if {self.test()}:", depth),
                lambda: self.nested(f"if {self.test()}:", depth) + self.nested("else:", depth),
                lambda: self.nested("try:", depth) + self.nested(f"except {errors}:", depth),
                lambda: self.nested(f"with np.errstate(all={self.pick('ignore', 'raise')!r}):", depth),
            )
        return [self.effect() if self.choose.random() < self.effects else self.pure()]

    def pure(self):
        jumps = ["break", "continue"] * bool(self.loops) + [
            "raise ValueError(f'bad {k}')",
            "raise KeyError('no')",
        ]
        return self.pick(
            *[lambda: f"{self.pick('a', 'b')} = {self.array()}"] * 2,
            lambda: f"{self.pick('a', 'b')} = {self.pick('x', 'self.w', 'TABLE', 'x[::-1]')}",
            lambda: f"{self.pick('a', 'x', 'self.w')} += {self.array(1)}",
            lambda: (
                f"{self.pick('a', 'b', 'x', 'self.w')}[{self.at()}] = {self.pick(self.scalar, 'u', 't', 'g')}"
            ),
            *[lambda: f"{self.pick('k', 'm')} {self.pick('=', '+=')} {self.integer()}"] * 2,
            # A number that is squared in each trip would take Python itself years.
            lambda: f"{self.pick('k', 'm')} *= min(max({self.integer()}, -(10**12)), 10**12)",
            lambda: self.pick(
                "found = other", "other = found", "other = []", "other.append(k)", "other = [k]"
            ),
            lambda: f"r {self.pick('=', '+=')} {self.real()}",
            lambda: f"u = {self.pick('255', '7', f'p[{self.at()}]', 'u + 1', 'max(u, p[-2])', 'u // 2')}",
            lambda: f"u = np.int16(p[{self.at()}])",
            lambda: f"t {self.pick('=', '+=')} {self.pick(self.scalar, self.scalar, '1.0', 't / k', 'r')}",
            lambda: f"g = {self.pick('g + 1', 'g / 2', '0.5', 'k % 3', 'g * 2', 'max(g, r)', 'k > m', '-g')}",
            lambda: (
                f"if {self.test()}: {self.pick(*jumps, lambda: f'return {self.results()}', 'return None')}"
            ),
            lambda: f"found.append({self.pick('k', 'u', 't', 'g')})",
            lambda: self.pick(
                *(
                    "seen[k % 4] = m",
                    "seen[m % 4] += 1",
                    "seen.pop(k % 4, 0)",
                    "g = found.pop()",
                    "found.sort()",
                ),
                *("heapq.heappush(other, k)", "m = int(heapq.heappop(other))", "best = None", "best = t"),
                *("t = t + best", "best = seen.get(m % 4)"),
            ),
        )

    def effect(self):
        return self.pick(
            lambda: f"self.{self.pick('w', 'last')} = {self.array()}",
            lambda: f"self.log.append({self.pick('k', 'u', 't', 'g', 'a', self.scalar)})",
            lambda: f"print({self.pick('k', 'u', 'm', 'type(t)', 'type(g)')})",
            lambda: f"OPTIONS[{self.pick('shift', 'extra')!r}] = {self.integer(1)} % 9",
            lambda: f"a = {self.pick('np.sort', 'np.sort_complex')}({self.array()}).real",
            lambda: f"t += np.{self.pick('median', 'real_if_close')}({self.array()}).sum()",
            *("k = self.tick(k)", "self.t += 1", "r = random.random()", "b = b + self.rng.integers(0, 9, 6)"),
            *("a.sort()", "np.copyto(b, np.sort(x))"),
        )
