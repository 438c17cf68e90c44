"""Writes the expressions of a loop nest. Subscripts stay in range, and arithmetic is exact in any order.

Every value has the program's one NumPy type. Integers wrap, and floats are reduced before they are stored.
"""

from dataclasses import dataclass

INTEGERS = ["int64"] * 5 + ["int32"] * 3 + ["int16", "int8", "uint8", "uint32"]
FLOATS = ["float64", "float64", "float32", "float32"]
# Constant subscripts and the margins of loops fit an axis of this extent.
SMALLEST_SIZE = 5
# The slices in a row have one length. `{n}` is the axis's extent, and `{i}` a counter along it.
_SPANS = [[":", ":", "::-1"], ["1:-1", ":-2", "2:", "-2:0:-1"], ["1:", ":-1"], [":-1:2", "1::2"]]
_MOVING_SPANS = [
    [":{i}", ":{i}", "{n} - {i}:"],
    ["{i}:", "{i}:", ":{n} - {i}"],
    ["{i} + 1:"],
    ["{i}:{i} + 3"],
]


@dataclass(frozen=True)
class Counter:
    """It stays `below` elements from the start of an axis of extent `size`, and `above` from its end."""

    name: str
    # None for one that is never a subscript, such as a time step.
    size: str | None
    below: int = 0
    above: int = 0


@dataclass(frozen=True)
class Array:
    name: str
    sizes: tuple


def shifted(name, offset):
    return f"{name} {'+-'[offset < 0]} {abs(offset)}" if offset else name


class Operands:
    def __init__(self, choose, is_affine):
        self.choose, self.is_affine = choose, is_affine
        self.dtype = choose.choice(INTEGERS + FLOATS)
        self.is_float = self.dtype in FLOATS
        self.rows, self.columns = n, m = "n", self.pick("n", "n", "m")
        shapes = {"a": (n, m), "b": (n, m), "c": (m, n), "d": (n, n), "u": (n,), "v": (m,), "w": (m,)}
        self.arrays = [Array(name, sizes) for name, sizes in shapes.items()]
        # These are never written, so they stay small, and may have a narrower type.
        self.inputs = [Array("x", (n, n)), Array("y", (n, m)), Array("z", (m,))]
        self.counters, self.scalars = [], ["s"]
        self.change_mood()

    def change_mood(self):
        """With the same odds everywhere, hardly a nest would be free of dependences, or full of them."""
        self.targets = [*self.choose.sample(self.arrays[:4], self.pick(1, 1, 2)), self.pick(*self.arrays)]
        self.hazard = self.pick(0, 0.15, 0.3, 0.6)
        self.disorder = self.pick(0, 0, 0.1, 0.3)
        self.writes_in_place = self.pick(1, 0.8, 0.3)

    def pick(self, *choices):
        choice = self.choose.choice(choices)
        return choice() if callable(choice) else choice

    def chance(self, probability):
        return self.choose.random() < probability

    def along(self, size):
        return [counter for counter in self.counters if counter.size == size]

    def near(self, counter):
        return shifted(counter.name, self.choose.randint(-counter.below, counter.above))

    def stray_subscript(self, size):
        fixed = self.pick("0", "1", "2", "-1", f"{size} - 2", f"{size} // 2")
        if not self.along(size):
            return fixed
        counter, other = self.pick(*self.along(size)), self.pick(*self.along(size)).name
        i, anyone = counter.name, self.pick(*self.counters).name
        forms = [fixed, self.near(counter), self.near(counter), f"{size} - 1 - {i}", f"{i} // 2"]
        if not self.is_affine:
            forms += [f"({i} + {anyone}) % {size}", f"{i} - {other}", f"({i} + {other}) // 2", f"{i} % 3"]
            forms += [f"min({i} + 3, {size} - 1)", f"int({self.element(is_plain=True)}) % {size}"]
        return self.pick(*forms)

    def subscripts(self, sizes, is_plain=False, stays=0.4):
        """Mostly the innermost counters, in the array's own order."""
        unused, found = list(self.counters), []
        for size in reversed(sizes):
            counter = next((counter for counter in reversed(unused) if counter.size == size), None)
            if counter is None or (self.chance(self.disorder) and not is_plain):
                found.append("1" if is_plain else self.stray_subscript(size))
            else:
                unused.remove(counter)
                found.append(counter.name if self.chance(stays) else self.near(counter))
        return found[::-1]

    def at(self, array, **how):
        return f"{array.name}[{', '.join(self.subscripts(array.sizes, **how))}]"

    def source(self, size=None):
        fitting = [array for array in self.arrays if size in (None, *array.sizes)]
        is_hazard = self.chance(self.hazard)
        return self.pick(*[array for array in fitting if (array in self.targets) == is_hazard] or fitting)

    def element(self, is_plain=False):
        return self.at(self.source(), is_plain=is_plain)

    def target(self):
        return self.at(self.pick(*self.targets), stays=self.writes_in_place)

    def spans(self, size):
        if self.along(size) and self.chance(0.5):
            return [span.format(n=size, i=self.along(size)[-1].name) for span in self.pick(*_MOVING_SPANS)]
        return self.pick(*_SPANS)

    def vector(self, size, spans, array=None):
        array = array or self.source(size)
        axis = self.pick(
            *[k for k, extent in enumerate(array.sizes) if extent == size for _ in range(1 + 3 * k)]
        )
        parts = self.subscripts(array.sizes[:axis] + array.sizes[axis + 1 :], is_plain=True)
        parts.insert(axis, self.pick(*spans))
        return f"{array.name}[{', '.join(parts)}]"

    def combined(self, terms, are_arrays=False):
        text, *rest = terms
        extremes = (
            ["np.maximum({}, {})", "np.minimum({}, {})"] if are_arrays else ["max({}, {})", "min({}, {})"]
        )
        forms = [
            "({} + {})",
            "({} + {})",
            "({} - {})",
            "({} + 3 * {})",
            "(2 * {} - {})",
            self.pick(*extremes),
        ]
        forms += [] if self.is_float else ["({} ^ {})", "({} * {} + 1)", "(({} >> 1) + {})"]
        for term in rest:
            text = self.pick(*forms).format(text, term)
        return text

    def storable(self, text):
        return f"{text} % 13 - 6" if self.is_float else text

    def term(self):
        temporaries = self.scalars[1:]
        if temporaries and self.chance(0.4):
            return self.pick(*temporaries)
        return "s" if self.chance(self.hazard / 8) else self.element()

    def value(self):
        text = self.combined([self.term() for _ in range(self.pick(1, 2, 2, 2, 3, 3))])
        if self.chance(0.15):
            text = f"({text} {self.pick('+', '-', '*')} {self.at(self.pick(*self.inputs))})"
        if self.counters and self.chance(0.15):
            # NumPy refuses a Python int that does not fit the other operand's type.
            text = f"({text} + {self.pick(*self.counters).name}{'' if self.dtype == 'int64' else ' % 7'})"
        if not self.is_affine and self.chance(0.08):
            text = f"({text} if {self.test()} else {self.element()})"
        return self.storable(text)

    def counter_test(self):
        counter = self.pick(*self.counters, self.counters[-1])
        i, size = counter.name, counter.size or self.rows
        j = self.pick(*[other.name for other in self.counters if other is not counter] or ["3"])
        relation, modulus = self.pick("<", "<=", ">", ">=", "==", "!="), self.pick(2, 3, 3, 4, 5)
        return self.pick(
            f"{i} % 2",
            f"{i} % 2 == 0",
            f"{i} % {modulus} {self.pick('==', '!=', '<', '>=')} 1",
            f"({i} + {j}) % {modulus} == {self.pick(0, 1)}",
            f"{i} {relation} {shifted(j, self.pick(0, 0, 1, -2))}",
            f"{i} {relation} {self.pick('2', f'{size} // 2', f'{size} - 3')}",
            f"{self.pick(i, f'2 * {i}')} + {j} < {size}",
            f"2 <= {i} < {size} - 3",
            self.pick(f"{i} in (1, 4)", f"{i} // 4 % 2", f"abs({i} - {j}) < 3", f"{i} & 1"),
        )

    def data_test(self):
        return self.pick(
            lambda: f"{self.term()} {self.pick('<', '>=', '!=')} {self.element()}",
            lambda: f"{self.term()} % {self.pick('2', '3', '3 == 0', '4 == 1')}",
            lambda: f"{self.term()} > {self.pick(0, 2)}",
        )

    def test(self, depth=2):
        if depth and self.chance(0.2):
            joined = f"({self.test(depth - 1)} {self.pick('and', 'or')} {self.test(0)})"
            return self.pick("", "", "not ") + joined
        return (
            self.counter_test()
            if self.counters and (self.is_affine or self.chance(0.5))
            else self.data_test()
        )

    def rare_test(self):
        """For a jump, which would otherwise leave most of its loop untested."""
        data = f"{self.element()} % {self.pick(5, 11)} == 3"
        if not self.counters:
            return data
        counter = self.counters[0] if self.chance(0.6) else self.counters[-1]
        late = f"{counter.name} > {f'{counter.size} * 3 // 4' if counter.size else 1}"
        return self.pick(f"{late} and {data}", f"{data} and {late}", f"{late} and {self.test(0)}")
