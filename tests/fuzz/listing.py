"""The lines of a loop program as they are written, and the time that CPython will take over them."""

from contextlib import contextmanager
from math import prod

from tests.fuzz.operands import Counter, Operands, shifted

# Microseconds in CPython, for each subscript and the arithmetic that goes with it.
_ELEMENT_COST = 0.17
_SLICE_COST = 1.0
_SLICED_ELEMENT_COST = 0.004
# The share of its trips on which a branch is taken, or a triangle has work.
SOMETIMES = 0.6


class Listing(Operands):
    def __init__(self, choose, is_affine):
        super().__init__(choose, is_affine)
        self.lines, self.depth, self.names = [], 1, 0
        # Each cost is a product of numbers and sizes, and `trips` are the factors of the loops now open.
        self.costs, self.trips = [], []

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def emit(self, line, over=()):
        """`over` are the sizes that the line's slices run along."""
        self.lines.append("    " * self.depth + line)
        count = line.count("[") + 0.5 * line.count("(") + 0.3
        self.costs.append((*self.trips, count * (_SLICE_COST if over else _ELEMENT_COST)))
        if over:
            self.costs.append((*self.trips, *over, count * _SLICED_ELEMENT_COST))

    def microseconds(self, sizes):
        return sum(prod(sizes.get(factor, factor) for factor in cost) for cost in self.costs)

    @contextmanager
    def block(self, header, trips=(SOMETIMES,), counters=()):
        """What the block defines is not used after it, where it may be unbound."""
        self.emit(f"{header}:")
        outside = self.trips, self.counters, self.scalars, self.arrays, self.targets
        self.trips, self.counters = [*self.trips, *trips], [*self.counters, *counters]
        self.scalars, self.arrays, self.targets = list(self.scalars), list(self.arrays), list(self.targets)
        self.depth += 1
        yield
        self.depth -= 1
        self.trips, self.counters, self.scalars, self.arrays, self.targets = outside

    @contextmanager
    def loop(self, size, margin=0, shape="whole"):
        """`shape` is one of the keys below. Those that need an outer counter fall back on "whole"."""
        counter = Counter(self.name("ijkl"[min(len(self.counters), 3)]), size, margin, margin)
        low, high, step = margin, shifted(size, -margin), self.pick(2, 2, 3)
        shapes = {
            "whole": (f"range({low}, {high})" if low else f"range({high})", size),
            "reversed": (
                self.pick(f"range({high} - 1, {low - 1}, -1)", f"reversed(range({low}, {high}))"),
                size,
            ),
            "strided": (f"range({low}, {high}, {step})", size, 1 / step),
            "strided back": (f"range({high} - 1, {low - 1}, -{step})", size, 1 / step),
            "short": (f"range({low}, 3)", 3),
        }
        if self.counters:
            outer = self.pick(*self.along(size) or self.counters)
            i, fits = outer.name, outer.size == size and min(outer.below, outer.above) >= margin
            start, stop = (i, i) if fits else (f"max({low}, {i})", f"min({i}, {high} - 1)")
            shapes |= {
                "lower": (f"range({low}, {stop}{self.pick('', ' + 1')})", size, SOMETIMES),
                "upper": (f"range({start}{self.pick('', ' + 1')}, {high})", size, SOMETIMES),
                "lower back": (f"range({stop}, {low - 1}, -1)", size, SOMETIMES),
                "band": (f"range(max({low}, {i} - 3), min({high}, {i} + 4))", 7),
                "chequered": (f"range({low} + {self.counters[-1].name} % 2, {high}, 2)", size, 0.5),
            }
        if shape == "data":
            bound = f"int({self.element(is_plain=True)}) % ({high})"
            shapes[shape] = (self.pick(f"range({low}, {bound})", f"range({low} + {bound}, {high})"), size)
        text, *trips = shapes.get(shape, shapes["whole"])
        with self.block(f"for {counter.name} in {text}", trips, [counter]):
            yield counter.name

    @contextmanager
    def time_loop(self):
        trips, counter = self.pick(2, 3, 5, "steps", "steps", "steps"), Counter(self.name("t"), None)
        with self.block(f"for {counter.name} in range({trips})", [trips], [counter]):
            yield counter.name

    def update(self, target, terms):
        self.emit(f"{target} = {self.storable(self.combined(terms))}")
