"""Writes short loop programs with what deep nests avoid: errors, rounding, empty arrays and every type."""

import textwrap

from tests.frontend.random_loops import LoopWriter
from tests.fuzz import data
from tests.fuzz.case import Case
from tests.fuzz.options import draw_options

DTYPES = ["float64", "float32", "float32", "int32", "int8", "uint8", "int64", "float16", "complex64"]
LAYOUTS = [layout for layout in data.LAYOUTS if layout != "broadcast"]
SIZES = (4, 5, 3, 7, 8, 9, 15, 16, 17, 4, 9, 17, 1, 2, 0, 31, 33, 67, 130, 300)
# What CPython and the simulator get through in a small part of a second.
MOST_TRIPS, MOST_SIMULATED_TRIPS = 30_000, 400


def random_loops(choose, target):
    """Any control flow, around integers and one other type."""
    options, dtype = draw_options(choose, target), choose.choice(DTYPES)
    is_in_order = options["strict_fp"] and dtype.startswith("float")
    options["strict_fp"] = is_in_order
    writer = _TypedWriter(choose, dtype, is_in_order)
    start = ["n = len(a)", "s, t = 0, 1", "w, v = np.zeros(n, np.int64), a * 1"]
    start += ["x, y = p.dtype.type(1), 0"]
    body = "\n".join([*start, *writer.for_loop(1), *writer.afterwards(), "return s, t, w, v, x, y"])
    values = choose.choice(data.VALUES if is_in_order or "int" in dtype else ["small", "signs"])
    arrays = {"a": (1, "int64"), "b": (1, "int64"), "c": (2, "int64"), "p": (1, dtype)}
    arrays |= {"q": (2, dtype), "r": (2, dtype)}
    calls = [
        {
            name: _argument(choose, (n,) * rank, kind, values if name in "pqr" else "small")
            for name, (rank, kind) in arrays.items()
        }
        for n in _sizes(choose, options, writer.deepest + 1)
    ]
    source = f"def f({', '.join(arrays)}):\n{textwrap.indent(body, ' ')}\n"
    yield Case(source, tuple(calls), options, may_raise=True)


def _sizes(choose, options, depth):
    most = MOST_TRIPS if options["target"] == "cpu" else MOST_SIMULATED_TRIPS
    fitting = [n for n in SIZES if n**depth <= most]
    count = 1 + (choose.random() < (0.7 if options["dynamic"] else 0.08))
    return [choose.choice(fitting) for _ in range(count)]


def _argument(choose, shape, dtype, values):
    layout = choose.choice(LAYOUTS) if choose.random() < 0.4 else "C"
    return f"array{(shape, dtype, values, layout, choose.randrange(256))}"


class _TypedWriter(LoopWriter):
    """Adds the vector `p`, the matrices `q` and `r`, the scalar `x` and the weak total `y`, of one type."""

    early_return = "return t, s, w, v, x, y"

    def __init__(self, rng, dtype, is_in_order):
        super().__init__(rng)
        self.dtype, self.is_in_order = dtype, is_in_order
        self.typed_share = rng.choice([1, 1, 0.6, 0])
        # Long programs compile slowly and find no more.
        self.statements_left = rng.randint(1, 5)
        self.deepest = 0

    def is_typed(self):
        return self.rng.random() < self.typed_share

    def afterwards(self):
        return self.block(0) if self.statements_left > 0 else []

    def block(self, depth):
        lines = self.statement(depth)
        while self.statements_left > 0 and self.rng.random() < 0.5:
            lines += self.statement(depth)
        return lines

    def statement(self, depth):
        self.deepest = max(self.deepest, len(self.counters))
        return super().statement(depth) if self.statements_left > 0 else self.simple_statement()

    def iterable(self):
        outer = self.pick(*self.counters or ["2"])
        triangles = [f"range({outer})", f"range({outer} + 1, n)", f"range(max({outer} - 2, 0), {outer})"]
        return self.pick("range(n)", "range(n)", "range(0, n, 3)", *triangles, *[super().iterable] * 4)

    def test(self, depth=1):
        if self.is_typed() and self.rng.random() < 0.5:
            return f"{self.scalar(0)} {self.pick('<', '>=', '==', '!=')} {self.pick('1', self.cell)}"
        return super().test(depth if self.rng.random() < 0.5 else 0)

    def at(self):
        return self.pick(*self.counters * 4, self.subscript)

    def cell(self):
        return self.pick(
            lambda: f"p[{self.at()}]", lambda: f"{self.pick('q', 'r')}[{self.at()}, {self.at()}]"
        )

    def vector(self, span):
        return self.pick(f"p[{span}]", f"q[{self.at()}, {span}]", f"r[{span}, {self.at()}]")

    def span(self):
        at = self.at()
        return self.pick(":", f":{at}", f"{at}:", f"{at} + 1:", "1:-1", "::-1", f"{at}::2", f"{at}:{at} + 3")

    def scalar(self, depth=2):
        if not depth:
            return self.pick(self.cell, self.cell, self.cell, "x")
        left, right, span = self.scalar(depth - 1), self.scalar(self.rng.randrange(depth)), self.span()
        rounded = [f"({left} / (abs({right}) + 1))", f"np.sqrt(abs({left}))", f"({left} * 0.1)"]
        reordered = [
            lambda: f"({self.vector(span)} @ {self.vector(span)})",
            lambda: f"{self.vector(span)}.sum(dtype=np.{self.dtype})",
        ]
        return self.pick(
            left,
            *[f"({left} {operator} {right})" for operator in "+-*"],
            f"({left} + {self.pick('2', *self.counters[-1:])})",
            f"{self.pick('min', 'max', 'np.minimum', 'np.maximum')}({left}, {right})",
            lambda: f"({left} if {self.test(0)} else {right})",
            lambda: f"{self.vector(span)}.{self.pick('max', 'min')}(initial={self.pick('1', 'x')})",
            *(rounded if self.is_in_order else reordered),
        )

    def vectors(self, span):
        left, right = self.vector(span), self.vector(span)
        return self.pick(
            left,
            f"{left} - {right}",
            lambda: f"{left} * {self.scalar(0)}",
            f"np.where({left} > 0, {right}, x)",
            f"{left}[::-1]",
            f"np.cumsum({left}, dtype=np.{self.dtype})",
        )

    def simple_statement(self):
        self.statements_left -= 1
        if not self.is_typed():
            return super().simple_statement()
        update, span, at = self.pick("=", "+=", "-="), self.span(), self.at()
        text = self.pick(
            *[lambda: f"{self.cell()} {update} {self.scalar()}"] * 4,
            *[lambda: f"{self.vector(span)} {update} {self.vectors(span)}"] * 3,
            lambda: f"x {update} {self.scalar()}",
            lambda: f"x = {self.pick('max', 'min')}(x, {self.scalar(1)})",
            lambda: f"y += {self.scalar(1)}",
            lambda: f"x = {self.scalar(1)}\n{self.cell()} {update} x * x",
            lambda: "{0}, {1} = {1}, {0}".format(self.cell(), self.cell()),
            lambda: f"row = {self.vector(':')}\nrow[{at}] {update} {self.scalar(1)}",
            lambda: f"row = {self.vectors(':')} + 1\n{self.cell()} {update} row[{at}] - row[0]",
            lambda: f"q[{span}, {span}] -= np.outer({self.vector(span)}, {self.vector(span)})",
            lambda: f"{self.pick('q', 'r')}[1:, :-1] {update} q[:-1, 1:] - r[1:, 1:]",
            lambda: f"s += {self.pick('np.argmax', 'np.count_nonzero')}({self.vector(':')})",
            lambda: f"for k, value in enumerate({self.vector(span)}):\n p[k] {update} value",
        )
        return text.splitlines()
