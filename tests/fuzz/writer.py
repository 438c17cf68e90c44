"""Writes random NumPy programs. It runs each step as it goes, for every call, to see what can follow."""

import re
from functools import cache

import numpy as np

from tests.fuzz import data, moves
from tests.fuzz.arrays import ArrayCase
from tests.fuzz.options import draw_options, draw_patches
from tests.fuzz.reference import NAME, Reference, Step
from tests.fuzz.rules import Doubt

SMALL = (3, 2, 1, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 3, 2, 4, 6, 8, 9, 0)
# These reach the threads, the register tiles and the blocks of a product.
LARGE = (64, 3, 12, 33, 67, 100, 130, 257, 300, 520, 1100, 40_000)
RANKS = (1, 2, 2, 2, 1, 2, 3, 3, 1, 2, 0, 4)
LOW_RANKS = (1, 1, 2, 1, 2, 1, 2, 1, 0, 1, 2, 3)
MOST_ELEMENTS = 150_000
MOST_SIMULATED_ELEMENTS = 3000
MOST_TRIES = 16
SCALARS = [
    *["2", "1", "0", "-1", "3", "0.5", "2.0", "-1.5", "0.1", "-2", "0.0", "-0.0", "1.0", "True", "1j"],
    *[
        "np.inf",
        "np.nan",
        "300",
        "2**31",
        "-2**63",
        "1e300",
        "np.float32(2.5)",
        "np.int8(-3)",
        "np.uint64(7)",
    ],
]
SLICES = [":", "1:", ":-1", "::2", "::-1", "1::3", "2:-1", "-2::-2", ":2", "-3:", "5:1:-1", "8:"]
_SQUARES_A_VECTOR = re.compile(r"np\.(eye|tri|tril|triu)\(")
_ORDERS = re.compile(r"sort|partition|median|quantile|unique|1d\(|isin")
OVERLAPS = ["{}", "{}[::-1]", "{}[...]", "{}[..., ::-1]", "{}.T", "{}[:1]", "{}[-1]"]


def random_arrays(choose, target):
    writer = ArrayWriter(choose, draw_options(choose, target))
    is_costly = len(writer.calls) > 1 or writer.options["dynamic"] or writer.extents is LARGE
    yield writer.write(choose.randint(1, 2 if is_costly else 6), lengths=(1, 2, 2, 3, 3, 4, 5, 7))


def random_operations(choose, target):
    """Many programs of a step or two, which get through the table of operations soonest."""
    options = {"target": target, "dynamic": False, "strict_fp": choose.random() < 0.3}
    yield ArrayWriter(choose, options).write(choose.randint(1, 24), lengths=(1, 1, 2))


def _has_odd_bools(x):
    return np.result_type(x).kind == "b" and np.asarray(x).view(np.uint8).max(initial=0) > 1


class Unfit(Exception):
    """The step is dropped."""


class ArrayWriter:
    groups, dtypes, values, layouts = moves.GROUPS, data.DTYPES, data.VALUES, data.LAYOUTS

    def __init__(self, choose, options):
        self.choose, self.one = choose, choose.choice
        self.options = options
        is_simulated = self.options["target"] != "cpu"
        self.most = MOST_SIMULATED_ELEMENTS if is_simulated else MOST_ELEMENTS
        is_plain = options["dynamic"] is False
        self.ranks = LOW_RANKS if is_plain else RANKS
        self.extents = LARGE if choose.random() < 0.12 and not (is_simulated or is_plain) else SMALL
        count = 1 + (choose.random() < (0.7 if options["dynamic"] else 0.08) and not is_plain)
        self.calls = [Reference(self.options["strict_fp"]) for _ in range(count)]
        # An argument has an expression for each call.
        self.arguments, self.steps, self.results, self.rounded = {}, [], [], []
        self.has_loops = choose.random() < 0.15
        self.has_failed = False
        self.names = 0

    def write(self, count, lengths):
        for _ in range(count):
            if not self.has_failed:
                self.strand(self.one(lengths))
        results, calls = tuple(dict.fromkeys(self.rounded + self.results)), self.argument_texts()
        target = self.options["target"]
        patches = () if target == "cpu" else draw_patches(self.choose, target)
        return ArrayCase(tuple(self.steps), results, tuple(self.rounded), calls, self.options, patches)

    def argument_texts(self):
        used = set(NAME.findall(" ".join(step.line for step in self.steps)))
        used |= set(NAME.findall(" ".join(texts[0] for texts in self.arguments.values())))
        return [
            {name: texts[k] for name, texts in self.arguments.items() if name in used}
            for k in range(len(self.calls))
        ]

    def strand(self, wanted):
        """A program with its own arguments. Several share a function, since a compile has a fixed cost."""
        self.dtype, self.pool = self.one(self.dtypes), []
        rank = self.one(self.ranks)
        shapes = zip(*(self.extent() for _ in range(rank)), strict=True) if rank else [()] * len(self.calls)
        self.pool.append(self.argument("a", [self.trimmed(shape) for shape in shapes]))
        made = []
        for _ in range(MOST_TRIES):
            if len(made) < wanted and self.pool and not self.has_failed:
                made += self.step()
        self.results += made[-1:] + [name for name in made[:-1] if self.choose.random() < 0.3]

    def extent(self):
        first = self.one(self.extents)
        return [first, *(self.one([first, self.one(self.extents)]) for _ in self.calls[1:])]

    def trimmed(self, shape):
        return shape if np.prod(shape, dtype=float) <= self.most else self.trimmed(shape[1:])

    def name(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def bind(self, letter, texts):
        name = self.name(letter)
        for call, text in zip(self.calls, texts, strict=True):
            call.values[name] = call.evaluate(text)
        self.arguments[name] = texts
        return name

    def argument(self, letter, shapes, dtype=None, values=None):
        if any(np.prod(shape, dtype=float) > self.most for shape in shapes):
            raise Unfit
        dtype = dtype or (self.one(self.dtypes) if self.choose.random() < 0.2 else self.dtype)
        values = values or [self.one(self.values)] * len(shapes)
        layout, seed = self.one(self.layouts), self.choose.randrange(256)
        texts = [
            f"array{(shape, dtype, kind, layout, seed)}" for shape, kind in zip(shapes, values, strict=True)
        ]
        return self.bind(letter, texts)

    def each(self, text):
        return [call.evaluate(text) for call in self.calls]

    def operand(self):
        return self.pool[-1] if self.choose.random() < 0.7 else self.one(self.pool)

    def step(self):
        group = self.one(self.groups)
        rule, template = self.one(group)
        x = self.operand()
        name, count = self.name("v"), len(self.steps)
        written = x if group is moves.WRITING else ""
        try:
            if written and not self.may_write(x):
                raise Unfit
            # NumPy's `at`, and a copy onto itself, do not mind a read-only array.
            if re.search(r"\.at\(|copyto", template) and not all(self.each(f"{x}.flags.writeable")):
                raise Unfit
            line, _, scale = self.filled(template, x, name).partition(" ~ ")
        except (Unfit, IndexError, TypeError):
            del self.steps[count:]
            return []
        if not written:
            step = Step(name, f"{name} = {line}", rule, scale or line)
        else:
            step = Step(
                name, line if name in line else f"{self.enclosed(line)}\n{name} = {x}", rule, written=written
            )
        if self.accepts(step):
            self.steps.append(step)
            return [name]
        del self.steps[count:]
        return []

    def enclosed(self, line):
        """A write may go in a compiled loop or branch, which runs at least once."""
        if not self.has_loops:
            return line
        trips = self.argument("i", [()] * len(self.calls), "int64", [range(1, 4)] * len(self.calls))
        heads = ["for k in range(2):", f"for k in range({trips}):", f"if {trips} > 0:"]
        return f"{self.one(heads)} {line}"

    def may_write(self, x):
        """A rounded value is returned as it was made."""
        is_array = isinstance(self.calls[0].values[x], np.ndarray)
        return is_array and not any(set(call.sharing(x)) & set(self.rounded) for call in self.calls)

    def accepts(self, step):
        is_long_vector = self.rank == 1 and max(self.each(f"len({self.x})")) ** 2 > 2 * self.most
        if is_long_vector and _SQUARES_A_VECTOR.search(step.line):
            return False
        # NumPy orders bools by their bytes, which a view of another type leaves at any value.
        if _ORDERS.search(step.line) and any(map(_has_odd_bools, self.each(self.x))):
            return False
        try:
            leeways = [call.run(step) for call in self.calls]
        except (ArithmeticError, IndexError, TypeError, ValueError):
            self.has_failed = not self.results and self.choose.random() < 0.1
            return self.has_failed
        except (AttributeError, MemoryError):
            return False
        results = [call.values[step.name] for call in self.calls]
        if any(np.size(result) > 2 * self.most or np.ndim(result) > 5 for result in results):
            return False
        for call, leeway in zip(self.calls, leeways, strict=True):
            call.settle(step, leeway.doubt)
        if any(leeway.bound is not None for leeway in leeways):
            self.rounded.append(step.name)
        if isinstance(results[0], np.ndarray | np.generic):
            self.pool.append(step.name)
        self.pool = [x for x in self.pool if all(call.doubt(x) < Doubt.ANY_VALUE for call in self.calls)]
        return True

    def filled(self, template, x, name):
        while choice := re.search(r"\{(?!new |at |mask )([^{}]*)\}|\{((?:new|at|mask) [^{}]*)\}", template):
            text = f"⟨{choice[2]}⟩" if choice[2] else self.one(choice[1].split("|"))
            template = template[: choice.start()] + text + template[choice.end() :]
        self.x, self.rank = x, np.ndim(self.calls[0].values[x])
        self.word = cache(lambda word: {"x": x, "v": name}.get(word) or getattr(self, f"word_{word}")())
        template = re.sub(r"\$(along|[a-z]+)", lambda found: self.word(found[1]), template)
        return re.sub(r"⟨(\w+) (.*?)⟩", lambda found: getattr(self, found[1])(found[2]), template)

    def new(self, shape):
        return self.argument("a", self.each(shape))

    def mask(self, shape):
        return self.argument("m", self.each(shape), "bool")

    def at(self, text):
        extent, shape = text.split("; ")
        dtype = self.one(["int64", "int64", "int32", "int8", "uint8"])
        beyond = not self.results and self.choose.random() < 0.1
        extents = [min(n + beyond, np.iinfo(dtype).max) for n in self.each(extent)]
        return self.argument(
            "i", self.each(shape), dtype, [range(-n * (dtype[0] == "i"), n) for n in extents]
        )

    def word_c(self):
        """A scalar, as a constant or as an argument."""
        text = self.one(SCALARS[:8] if self.choose.random() < 0.6 else SCALARS)
        if self.choose.random() < 0.4:
            return self.bind("a", [text, *(self.one([text, f"{text} * 2"]) for _ in self.calls[1:])])
        name = self.name("c")
        self.steps.append(Step(name, f"{name} = {text}"))
        for call in self.calls:
            call.run(self.steps[-1])
        return name

    def word_n(self):
        extents = [min(extent, 300) for extent in self.extent()]
        return self.bind("i", list(map(str, extents))) if self.choose.random() < 0.3 else str(extents[0])

    def word_k(self):
        return self.one(["1", "2", "3", "0", "2"])

    def word_y(self):
        """Something that broadcasts to `x`."""
        kind = self.choose.random()
        if kind > 0.7:
            return self.word_c()
        if kind > 0.3:
            return self.word_same()
        kept = [self.one([f"{self.x}.shape[{axis}]", "1"]) for axis in range(self.rank)]
        return self.new(f"({''.join(f'{n}, ' for n in kept[self.one([0, 0, 1]) :])})")

    word_z = word_y

    def word_same(self):
        """Something of the shape of `x`, or an argument that overlaps it."""
        shapes, kind = self.each(f"{self.x}.shape"), self.choose.random()
        if kind > 0.5:
            return self.one([name for name in self.pool if self.each(f"{name}.shape") == shapes])
        if kind < 0.2 and self.x in self.arguments:
            name = self.bind("a", [self.one(OVERLAPS).format(self.x)] * len(shapes))
            for call in self.calls:
                call.doubts[name] = call.doubt(self.x)
        else:
            name = self.argument("a", shapes)
        self.pool.insert(0, name)
        return name

    def word_mask(self):
        return self.mask(f"{self.x}.shape")

    def word_dtype(self):
        return f"np.{self.one(self.dtypes)}"

    def word_axis(self):
        if not self.rank:
            raise Unfit
        return str(self.choose.randrange(self.rank) - self.one([0, 0, self.rank]))

    def word_along(self):
        return ":, " * (int(self.word("axis")) % self.rank)

    def word_axes(self):
        if self.choose.random() < 0.2 or not self.rank:
            return "None"
        if self.choose.random() < 0.2:
            return str(tuple(self.choose.sample(range(self.rank), self.choose.randint(0, self.rank))))
        return self.word("axis")

    def word_order(self):
        return str(self.choose.sample(range(self.rank), self.rank))

    def word_keep(self):
        return self.one(["", ", keepdims=True"])

    def word_slice(self):
        return (
            self.one(SLICES)
            if self.choose.random() < 0.9
            else self.one(["{}:", ":{}"]).format(self.word("n"))
        )

    def word_region(self):
        parts = [
            self.one([self.word_slice(), ":", self.one(["0", "-1", "1", ":"])]) for _ in range(self.rank)
        ]
        return ", ".join(parts) or "..."
