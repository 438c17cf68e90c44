"""Seeded random loop nests for `lt.kernel`. They compute on wrapping integers, so every order is exact."""

import linecache

import numpy as np

# Room for a subscript of `i + j + 3`.
MARGIN = 4


def arguments_for(size, seed):
    rng, side = np.random.default_rng(seed), 2 * size + MARGIN
    shapes = [(size,), (side, side), (side, side), (side,)]
    return [rng.integers(-9, 10, shape) for shape in shapes]


def random_kernel(choose, name):
    """The function, and its source."""
    lines = [
        f"def {name}(u, a, b, v):",
        "n = u.shape[0]",
        f"t = np.zeros(2 * n + {MARGIN}, np.int64)",
        "s = u.sum()",
    ]
    writer = _Writer(choose)
    for _ in range(choose.randint(1, 2)):
        lines += writer.loop([], choose.randint(1, 3))
    source = "\n    ".join([*lines, choose.choice(["return s", "return u + 1"])]) + "\n"
    file, namespace = f"<{name}>", {"np": np}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), namespace)
    return namespace[name], source


class _Writer:
    def __init__(self, choose):
        self.choose, self.one = choose, choose.choice

    def loop(self, axes, depth):
        ranges = ["n", "n", "n", "1, n - 1", "3"]
        ranges += [f"{axes[-1]} + 1", f"{axes[-1]}, n"] if axes else []
        inner = [*axes, "ijk"[len(axes)]]
        lines = [f"for {inner[-1]} in range({self.one(ranges).replace('3', 'min(3, n)')}):"]
        nested = self.choose.randrange(count := self.one([1, 1, 2, 2, 3]))
        for place in range(count):
            deeper = depth > 1 and (place == nested or self.choose.random() < 0.3)
            lines += _indented(self.loop(inner, depth - 1) if deeper else self.statement(inner))
        return lines

    def subscript(self, axes):
        forms = [*axes * 3, *(f"{axis} + {self.one([1, 2])}" for axis in axes), "0", f"n - {axes[-1]}"]
        return self.one([*forms, f"{axes[0]} + {axes[-1]}"])

    def element(self, axes):
        array = self.one("aabbvt")
        if self.choose.random() < 0.5:
            subscripts = axes[-2:] if len(axes) > 1 else axes * 2
            subscripts = [at + self.one(["", "", " + 1"]) for at in subscripts]
        else:
            subscripts = [self.subscript(axes), self.subscript(axes)]
        return f"{array}[{', '.join(subscripts[: 2 if array in 'ab' else 1])}]"

    def value(self, axes):
        return f"{self.element(axes)} {self.one('+-*')} {self.one([self.element(axes), '3', axes[-1]])}"

    def assignment(self, axes):
        return f"{self.element(axes)} {self.one(['=', '=', '+='])} {self.value(axes)}"

    def statement(self, axes):
        simple, other = self.assignment(axes), self.assignment(axes)
        test = self.one([f"{axes[-1]} != 2", f"{axes[0]} + {axes[-1]} < n", f"{self.element(axes)} > 0"])
        forms = [
            *[[simple]] * 7,
            [f"s += {self.value(axes)}"],
            [f"w = {self.value(axes)}", f"{self.element(axes)} = w * w"],
            [f"t[{axes[-1]}] = {self.value(axes)}", f"{self.element(axes)} = t[{axes[-1]}] + 1"],
            [f"if {test}:", *_indented([simple])],
            [f"if {test}:", *_indented([simple]), "else:", *_indented([other])],
        ]
        rare = [
            [f"if {self.element(axes)} > 5:", "    break"],
            [f"w = {self.element(axes)} % 4", "while w > 0:", *_indented([simple, "w -= 1"])],
            [f"v[{self.element(axes)} % 3] += {self.value(axes)}"],
        ]
        return self.one(rare if self.choose.random() < 0.08 else forms)


def _indented(lines):
    return ["    " + line for line in lines]
