"""Writes long chains of NumPy operations on large arrays, keeping only the steps that cannot round."""

import re
import textwrap
from math import prod

import numpy as np

from tests.fuzz import moves, rules
from tests.fuzz.case import Case
from tests.fuzz.data import prime_near
from tests.fuzz.options import draw_exact_options, draw_patches
from tests.fuzz.reference import NAME, Reference
from tests.fuzz.writer import ArrayWriter, Unfit

LENGTHS = range(5, 26)
ELEMENTS = (60, 600, 6000, 6000, 40_000, 40_000, 200_000, 200_000, 1_000_000)
SIMULATED_ELEMENTS = (30, 200, 1000)
DTYPES = ["int64"] * 3 + ["int32", "float32", "float64"] * 2 + ["int16", "int8", "uint8", "uint32"]
MOST_TRIES = 400
# NumPy multiplies integer matrices without BLAS.
MOST_MULTIPLIES = 30_000_000
TABLE = "TABLE = (np.arange(40 * 19).reshape(40, 19) ** 2 % 7 % 4).astype(np.uint8)"

# What fusion is written for, which the tables of all operations would give too seldom.
_FUSING = {
    rules.exact: """
        $x {+|-|+|^} $y
        np.where($x > $y, $x, $z)
        $x[$along1:] - $x[$along:-1]
        $x[$along2:] + $x[$along:-2] - $x[$along1:-1]
        $x[1:, :-1] + $x[:-1, 1:]
        $x[$along{::-1|::2|1:-1}]
        $x.{T|transpose($order)|reshape(len($x), -1).copy()}
        $x % {7|13} - {3|0}
        np.cumsum($x, $axis, dtype=$x.dtype)
    """,
    rules.product: "$x * $y",
    rules.either_zero: """
        $x - $x.{max|min}($axis, keepdims=True)
        np.{maximum|minimum}($x, $y)
    """,
    rules.total: """
        $x.sum($axis, keepdims=True)
        $x - $x.sum($axis, $x.dtype, keepdims=True) ~ $x + $x.sum($axis, keepdims=True)
    """,
}
# No result here can be far larger than its operands, as the other table's can.
_PRODUCTS = {
    rules.total: """
        $x @ {new ($x.shape[-1], $n)}
        $x @ {new ($n, $x.shape[-1])}.T
        {new ($n, $x.shape[-2])} @ $x
        {$x @ {new $x.shape[-1]}|{new $x.shape[-2]} @ $x}
        {$x[..., :$n, :] @ $x[..., :$n, :].mT|$x[..., :$n].mT @ $same[..., :$n]}
        $x[..., :40] @ TABLE[:min(40, $x.shape[-1])]
        $x[..., :19] @ TABLE[:, :min(19, $x.shape[-1])].T
        np.tensordot($x, {new ($n, $x.shape[$axis])}, ($axis, 1))
        np.{vecdot($x, $same, axis=$axis)|convolve($x.ravel(), {new 5}, '{full|same|valid}')}
    """
}
_EXACT_RULES = (rules.exact, rules.either_zero, rules.clip, rules.product, rules.total)
# Steps that are refused in a longer program, are among the documented differences, or work in floats.
_AVOIDED = re.compile(r"bincount|\.view\(|fill_diagonal|piecewise|close\(|argmax\(\) %|nextafter|spacing")
# A write is refused while a value lives that may be a view or a copy.
_MAY_BE_A_VIEW = re.compile(r"reshape|ravel|ascontiguous|\[(:, )*i\d+\]")


def _exact(group):
    return [(rule, template) for rule, template in group if rule in _EXACT_RULES]


def random_chains(choose, target):
    options, patches = draw_exact_options(choose, target), draw_patches(choose, target)
    is_lowered = "low thresholds" in patches
    sizes = SIMULATED_ELEMENTS if target != "cpu" else ELEMENTS[:6] if is_lowered else ELEMENTS
    length = round(choose.triangular(LENGTHS.start, LENGTHS[-1], LENGTHS.start))
    writer = ChainWriter(choose, options, choose.choice(sizes), may_alias=True)
    yield Case(*writer.chain(length), options, patches=patches)


class ChainWriter(ArrayWriter):
    groups = (
        *map(_exact, moves.READING[:4]),
        moves.listed(_PRODUCTS),
        moves.WRITING,
        *[moves.listed(_FUSING)] * 3,
    )
    dtypes, values = DTYPES, ("small", "small", "small", "signs")

    def __init__(self, choose, options, elements, may_alias):
        super().__init__(choose, options)
        self.elements, self.most, self.may_alias = elements, max(elements, 1000), may_alias
        self.calls = [Reference(is_strict=False) for _ in range(2 if options["dynamic"] else 1)]
        for call in self.calls:
            exec(TABLE, call.values)
        self.unwritable = set()

    def chain(self, length):
        """The source and the calls."""
        self.dtype, rank = self.one(self.dtypes), self.one([1, 2, 2, 2, 2, 3, 3, 4])
        weights = [self.one([1, 2, 3, 3, 3]) for _ in range(rank)]
        sizes = self.choose.sample([self.elements, self.elements // self.one([2, 30])], 2)
        shapes = [self.shape(size, weights) for size in (sizes if self.calls[1:] else [self.elements])]
        self.pool, made = [self.argument("a", shapes)], []
        for _ in range(MOST_TRIES):
            if len(made) < length:
                made += self.step()
        lines = [step.line for step in self.steps]
        mentions = NAME.findall(" ".join(lines))
        results = [name for name in made if mentions.count(name) == 1 or self.choose.random() < 0.05]
        calls = tuple(self.argument_texts())
        body = textwrap.indent("\n".join([*lines, f"return [{', '.join(results)}]"]), "    ")
        source = f"{TABLE}\n\n\n" * ("TABLE" in body) + f"def f({', '.join(calls[0])}):\n{body}\n"
        return source, calls

    def shape(self, elements, weights):
        rounded = self.one([prime_near, prime_near, int, lambda extent: extent // 8 * 8 or extent])
        return tuple(rounded(max(2, int(elements ** (weight / sum(weights))))) for weight in weights)

    def size(self, name):
        return max(np.size(call.values[name]) for call in self.calls)

    def operand(self):
        """After a reduction the chain mostly goes back to a large value, which the small one can join."""
        large = [name for name in self.pool if self.size(name) * 20 >= self.elements]
        if large and self.choose.random() < 0.85:
            return large[-1] if self.choose.random() < 0.85 else self.one(large)
        return super().operand()

    def may_write(self, x):
        return super().may_write(x) and not any(self.unwritable & set(call.sharing(x)) for call in self.calls)

    def accepts(self, step):
        if _AVOIDED.search(step.line):
            return False
        before = [np.copy(call.values[step.written]) for call in self.calls] if step.written else []
        pool, rounded = list(self.pool), len(self.rounded)
        if super().accepts(step) and len(self.rounded) == rounded and self.is_worth_keeping(step):
            if _MAY_BE_A_VIEW.search(step.line):
                self.unwritable.update(NAME.findall(step.line))
            return True
        self.pool, self.rounded[rounded:], self.has_failed = pool, [], False
        for call, old in zip(self.calls, before, strict=False):
            if call.values[step.written].flags.writeable:
                call.values[step.written][...] = old
        return False

    def is_worth_keeping(self, step):
        """Floats must be whole and small. An array that is all one value would hide the steps before it."""
        if step.name not in self.pool:
            return False
        for value in (np.asarray(call.values[step.name]) for call in self.calls):
            if not value.size or value.dtype.name in ("float16", "complex64", "complex128"):
                return False
            low, high = value.min(), value.max()
            if low == high and value.size > 1:
                return False
            if value.dtype.kind == "f":
                limit = 1 / 16 / np.finfo(value.dtype).eps
                if not (-limit < low and high < limit and (value == np.rint(value)).all()):
                    return False
        return value.dtype.kind != "b" or self.choose.random() < 0.3

    def word_c(self):
        text = self.one(["1", "2", "3", "5", "0"])
        return self.bind("i", [text] * len(self.calls)) if self.choose.random() < 0.2 else text

    def word_n(self):
        """An extent that can replace any of the operand's."""
        shapes = self.each(f"np.shape({self.x})")
        rest = max(prod(shape) // min(shape, default=1) for shape in shapes)
        most = min(2 * self.most // rest, MOST_MULTIPLIES // self.size(self.x))
        if not (fitting := [n for n in (2, 3, 7, 13, 16, 31, 64, 67, 127, 257) if n <= most]):
            raise Unfit
        return str(self.one(fitting[-5:]))

    def word_y(self):
        """Mostly an earlier value that broadcasts to `x`, so that values have several users."""
        shapes = self.each(f"np.shape({self.x})")

        def fits(name):
            pairs = zip(self.each(f"np.shape({name})"), shapes, strict=True)
            return name != self.x and all(_broadcasts(*pair) for pair in pairs)

        earlier = list(filter(fits, self.pool))
        return self.one(earlier[-3:]) if earlier and self.choose.random() < 0.6 else super().word_y()

    word_z = word_y

    def word_same(self):
        if self.may_alias:
            return super().word_same()
        shapes = self.each(f"{self.x}.shape")
        return self.one([name for name in self.pool if self.each(f"{name}.shape") == shapes])


def _broadcasts(shape, onto):
    return len(shape) <= len(onto) and all(a in (1, b) for a, b in zip(shape[::-1], onto[::-1], strict=False))
