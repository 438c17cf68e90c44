"""Random loop programs over integers, for which compiled code must give CPython's exact answer."""

import random

import numpy as np

from tests.frontend.harness import from_source

MAX_DEPTH = 3
MOST_LINES = 40
SIZES = (1, 4, 5, 6)


class LoopWriter:
    """`s` and `t` are scalars, `a`, `b` and `w` vectors that are written, and `v` one that is rebound."""

    early_return = "return t, s, w, v"

    def __init__(self, rng):
        self.rng = rng
        self.counters = []
        self.loops = 0

    def pick(self, *makers):
        choice = self.rng.choice(makers)
        return choice() if callable(choice) else choice

    def small(self):
        return str(self.rng.randint(0, 3))

    def affine(self):
        counter = self.pick(*self.counters or ["1"])
        other = self.pick(*self.counters, "n", "2")
        return self.pick(
            counter, counter, f"{counter} - 1", f"{other} - {counter} - 1", f"-{counter}", self.small
        )

    def subscript(self):
        return self.pick(
            self.affine,
            self.affine,
            lambda: f"({self.affine()} + 2) % n",
            "s % n",
            lambda: f"b[{self.affine()}] % 3",
        )

    def element(self):
        if self.rng.random() < 0.25:
            return f"c[{self.subscript()}, {self.subscript()}]"
        return f"{self.pick('a', 'b', 'w')}[{self.subscript()}]"

    def part(self):
        start, stop = (self.pick("", self.affine, self.affine, "t % 4") for _ in range(2))
        return f"{self.pick('a', 'b', 'w')}[{start}:{stop}:{self.pick('', '', '2', '-1')}]"

    def value(self, depth=2):
        if not depth:
            return self.pick("s", "t", self.element, self.element, lambda: f"({self.affine()})")
        left, right = self.value(depth - 1), self.value(depth - 1)
        return self.pick(
            left,
            f"({left} {self.pick('+', '-', '^')} {right})",
            f"({left} * {right} % 7)",
            f"{self.pick('min', 'max')}({left}, {right})",
            lambda: f"({left} if {self.test(0)} else {right})",
            lambda: f"{self.part()}.sum()",
            "v.sum()",
        )

    def test(self, depth=1):
        if depth and self.rng.random() < 0.4:
            return f"{self.pick('', 'not ')}({self.test(0)} {self.pick('and', 'or')} {self.test(depth - 1)})"
        relation = self.pick("<", ">=", "==", "!=")
        return self.pick(
            lambda: f"{self.affine()} {relation} {self.affine()}",
            lambda: f"{self.value(0)} {relation} {self.value(0)}",
            lambda: f"{self.value(0)} % 2",
        )

    def block(self, depth):
        return [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth)]

    def statement(self, depth):
        if depth < MAX_DEPTH and self.rng.random() < 0.7 - 0.15 * depth:
            return self.rng.choice([self.branch, self.branch, self.for_loop, self.for_loop, self.while_loop])(
                depth + 1
            )
        return self.simple_statement()

    def simple_statement(self):
        return [
            self.pick(
                lambda: f"{self.element()} {self.pick('=', '+=', '-=')} {self.value()}",
                lambda: f"{self.element()} {self.pick('=', '+=', '-=')} {self.value()}",
                lambda: f"{self.pick('s', 't')} {self.pick('=', '+=')} {self.value()} % 100",
                lambda: f"s, t = t, {self.value(1)} % 100",
                lambda: f"{self.part()} += {self.value(1)}",
                lambda: f"{self.pick('a', 'w')}[1:] = {self.pick('a', 'b', 'w')}[:-1] - 1",
                lambda: f"v = {self.pick('v[::-1] + 1', 'v[1:] * 1', 'a + t', self.part() + ' * 2')}",
            )
        ]

    def side(self, depth):
        lines = self.block(depth)
        if self.rng.random() < 0.35:
            lines.append(self.pick(self.early_return, *["break", "continue"] * 2 * bool(self.loops)))
        return _indented(lines)

    def branch(self, depth):
        lines = [f"if {self.test()}:", *self.side(depth)]
        if self.rng.random() < 0.25:
            lines += [f"elif {self.test()}:", *self.side(depth)]
        return [*lines, "else:", *self.side(depth)] if self.rng.random() < 0.4 else lines

    def iterable(self):
        return self.pick(
            "range(n)",
            "range(n)",
            "range(1, n - 1)",
            "range(n - 1, 0, -2)",
            lambda: f"range({self.affine()}, n)",
            lambda: f"reversed(range({self.affine()}))",
            lambda: f"range({self.value(0)} % 4)",
            "(0, 2)",
        )

    def for_loop(self, depth):
        source = self.iterable()
        self.counters.append(f"i{depth}")
        body = self.body(depth)
        return [f"for {self.counters.pop()} in {source}:", *body]

    def while_loop(self, depth):
        head = f"while k{depth} < 3 and {self.test(0)}:"
        return [f"k{depth} = 0", head, f" k{depth} += 1", *self.body(depth)]

    def body(self, depth):
        self.loops += 1
        lines = self.block(depth)
        self.loops -= 1
        return _indented(lines)


def _indented(lines):
    return [" " + line for line in lines]


def random_loops(seed):
    """The source, the function and its arguments. Some subscripts are out of range."""
    writer = LoopWriter(random.Random(seed))
    start = ["n = len(a)", "s, t = 0, 1", "w, v = np.zeros(n, np.int64), a * 1"]
    while len(lines := [*writer.for_loop(1), *writer.block(0)]) > MOST_LINES:
        pass
    source = "\n".join([*start, *lines, "return s, t, w, v"])
    rng = np.random.default_rng(seed)
    n = rng.choice(SIZES)
    return source, from_source("a, b, c", source), [rng.integers(-5, 9, shape) for shape in (n, n, (n, n))]


def outcome(function, arguments):
    """The results and the arguments afterwards, as lists of ints, or the type of an IndexError."""
    copies = [array.copy() for array in arguments]
    try:
        with np.errstate(all="ignore"):
            results = function(*copies)
    except IndexError:
        return IndexError
    return [np.asarray(value).tolist() for value in (*results, *copies)]
