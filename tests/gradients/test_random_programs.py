"""Random programs of loops, branches, exits and writes in place, against finite differences."""

import importlib.util
import random

import numpy as np
import pytest

import looptc as lt
from tests.gradients.harness import uniform

_LENGTH = 37


class _Writer:
    def __init__(self, seed):
        self.pick, self.lines, self.names = random.Random(seed).choice, [], 0

    def subscript(self, counters):
        counter = self.pick([*counters, *counters, "3"])
        return self.pick([counter, f"{counter} - 1", f"({counter} * 2) % n", f"order[{counter}]"])

    def number(self, counters, depth=2):
        if not depth:
            at = self.subscript(counters)
            return self.pick(
                ["s", "t", "k", f"a[{at}]", f"b[{at}]", f"np.mean(a[: {self.pick([*counters, '2'])} + 1])"]
            )
        x, y = self.number(counters, depth - 1), self.number(counters, self.pick(range(depth)))
        return self.pick(
            [f"np.sin({x})", f"np.tanh({x} * {y})", f"0.5 * ({x} - {y})", f"{x} / (2 + {y} ** 2)", x]
        )

    def block(self, counters, indent):
        for _ in range(self.pick([1, 2, 3])):
            self.statement(counters, indent)

    def statement(self, counters, indent):
        def write(text):
            self.lines.append("    " * indent + text)

        kind = self.pick(
            ["simple"] * 4 + ["if", "exit"] * (indent < 5) + ["for", "for", "while"] * (len(counters) < 2)
        )
        value, at = self.number(counters), self.subscript(counters)
        test = self.pick([f"gate[{at}] > 0.5", f"{self.number(counters, 0)} > 0.4142", f"({at}) % 3 == 1"])
        self.names += 1
        counter = f"i{self.names}"
        if kind == "if":
            write(f"if {test}:")
            self.block(counters, indent + 1)
            if self.pick([True, False]):
                write("else:")
                self.block(counters, indent + 1)
        elif kind == "exit":
            write(f"if {test} and gate[{self.subscript(counters)}] > 0.75:")
            write("    " + self.pick(["return s * t + a @ b", *["break", "continue"] * 2 * bool(counters)]))
        elif kind == "for":
            bounds = self.pick(["n", "1, n, 2", "n - 1, -1, -1", *counters, f"order[{at}]"])
            write(f"for {counter} in range({bounds}):")
            self.block([*counters, counter], indent + 1)
        elif kind == "while":
            write(f"{counter} = 0")
            write(f"while {counter} < n - 1 and gate[{counter}] < 0.85:")
            write(f"    {counter} += 1")
            self.block([*counters, counter], indent + 1)
        else:
            scalars = [f"s = {value}", f"t += 0.01 * {value}", f"s, t = 0.5 * t, {value}"]
            elements = [
                f"a[{at}] = {value}",
                f"b[{at}] += 0.01 * {value}",
                f"a[0], a[{at}] = a[{at}], {value}",
            ]
            wholes = [
                f"b[:] = np.sin(a * {value})",
                "a[1:] = 0.5 * (a[:-1] + np.tanh(b[1:]))",
                "b[order] = a * 0.5",
            ]
            write(self.pick([*scalars, *elements, *elements, *wholes]))


def program(seed, folder):
    writer = _Writer(seed)
    for _ in range(3):
        writer.statement([], 1)
    head = "import numpy as np\ndef f(a, b, k, order, gate):\n    n, s, t = len(a), k * a[1], b[2]\n"
    path = folder / f"program_{seed}.py"
    path.write_text(head + "\n".join(writer.lines) + "\n    return s + t * t + a @ b\n")
    specification = importlib.util.spec_from_file_location(path.stem, path)
    specification.loader.exec_module(module := importlib.util.module_from_spec(specification))
    return module.f


@pytest.mark.parametrize("seed", range(25))
def test_a_random_program(seed, tmp_path):
    function = program(seed, tmp_path)
    point = [uniform(_LENGTH, seed=1), uniform(_LENGTH, seed=2), np.float64(0.7)]
    direction = [uniform(_LENGTH, low=-1, seed=3), uniform(_LENGTH, low=-1, seed=4), 0.3]
    rest = np.random.default_rng(seed).integers(0, _LENGTH, _LENGTH), uniform(_LENGTH, seed=seed)

    def along(step):
        return function(*(x + step * dx for x, dx in zip(point, direction, strict=True)), *rest)

    value, gradients = lt.value_and_grad(function, (0, 1, 2))(*point, *rest)
    slope = sum(np.sum(gradient * dx) for gradient, dx in zip(gradients, direction, strict=True))
    np.testing.assert_allclose(value, along(0), rtol=1e-9)
    np.testing.assert_allclose(slope, (along(1e-6) - along(-1e-6)) / 2e-6, rtol=1e-5, atol=1e-6)
