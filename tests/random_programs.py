"""Seeded random NumPy programs, for comparing compiled code with NumPy.

Values are small integers (held in any type), so sums are exact in any order and results compare equal.
"""

import random
from dataclasses import dataclass

import numpy as np

SMALL = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17)
# These reach the vector bodies, their tails, the tiles and the threads.
LARGE = (2, 3, 6, 12, 31, 32, 33, 64, 67, 100, 130, 257, 300, 1100)
MOST_ELEMENTS = 400_000
LARGEST_VALUE = 2**20


@dataclass
class RandomProgram:
    source: str
    arguments: list

    @property
    def function(self):
        namespace = {"np": np}
        exec(self.source, namespace)
        return namespace["f"]


def random_program(seed, sizes=SMALL, steps=8):
    return _Writer(random.Random(seed), np.random.default_rng(seed), sizes).write(steps)


class _Writer:
    def __init__(self, choose, rng, sizes):
        self.choose, self.rng = choose, rng
        self.sizes = choose.sample(sizes, 3)
        self.dtype = choose.choice(["float32", "float32", "float64", "int32", "int64"])
        self.values, self.arguments, self.lines = {}, {}, []

    def write(self, steps):
        self.argument(self.shape())
        moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        moves += [self.move_binary, self.move_normalise, self.move_reduce, self.move_costly]
        wanted = self.choose.randint(1, steps)
        while len(self.lines) < wanted:
            names = [name for name in self.values if name.startswith("v")][-2:] * 3 + list(self.values)
            name = self.choose.choice(names)
            text = self.choose.choice(moves)(name, self.values[name])
            if text is not None:
                self.accept(text)
        made = [name for name in self.values if name.startswith("v")]
        results = dict.fromkeys(
            [made[-1], *self.choose.sample(made, self.choose.randint(0, min(2, len(made))))]
        )
        header = [f"def f({', '.join(self.arguments)}):"]
        body = [*self.lines, f"return {', '.join(f'{name} + 0' for name in results)},"]
        return RandomProgram("\n    ".join(header + body), list(self.arguments.values()))

    def accept(self, text):
        name = f"v{len(self.lines)}"
        line = text.replace("$", name) if "$" in text else f"{name} = {text}"
        namespace = {"np": np, **self.values}
        exec(line, namespace)
        value = np.asarray(namespace[name])
        if 0 < value.size <= MOST_ELEMENTS and value.ndim <= 4 and np.abs(value).max() < LARGEST_VALUE:
            self.values[name] = value
            self.lines.append(line)

    def shape(self):
        while True:
            shape = tuple(self.choose.choice(self.sizes) for _ in range(self.choose.choice([1, 2, 2, 2, 3])))
            if np.prod(shape) <= MOST_ELEMENTS or self.choose.random() < 0.01:
                return shape if np.prod(shape) <= MOST_ELEMENTS else shape[:1]

    def argument(self, shape, low=-3, high=4, dtype=None):
        array = self.rng.integers(low, high, shape).astype(dtype or self.dtype)
        layout = self.choose.random()
        if layout < 0.1 and array.ndim:
            array = np.asfortranarray(array)
        elif layout < 0.2 and array.ndim:
            array = np.repeat(array, 2, axis=-1)[..., ::-2]
        name = f"a{len(self.arguments)}"
        self.values[name] = self.arguments[name] = np.asarray(array)
        return name

    def partner(self, x):
        """A value that broadcasts to `x`."""
        fits = [
            name
            for name, other in self.values.items()
            if other.ndim <= x.ndim
            and all(a in (1, b) for a, b in zip(other.shape[::-1], x.shape[::-1], strict=False))
        ]
        if self.choose.random() < 0.7:
            return self.choose.choice(fits)
        return self.argument(tuple(self.choose.choice([1, n, n]) for n in x.shape))

    def axes(self, x):
        return tuple(
            self.choose.sample(range(x.ndim), self.choose.choice([1, 1, self.choose.randint(1, x.ndim)]))
        )

    def along(self, x, axis, text):
        return f"[{':, ' * axis}{text}]"

    def move_binary(self, name, x):
        form = self.choose.choice(
            ["{} + {}", "{} - {}", "{} * {}", "np.maximum({}, {})", "np.where({0} > 0, {1}, {0})"]
        )
        return form.format(name, self.partner(x))

    def move_costly(self, name, x):
        return f"np.floor(np.sqrt(np.sqrt(np.abs({name}) * 1.0 + 2.5))).astype('{self.dtype}')"

    def move_cast(self, name, x):
        between = self.choose.choice(["int8", "int16", "float64"])
        return f"({name} > 0).astype('{between}').astype('{self.dtype}')"

    def move_reduce(self, name, x):
        if x.ndim and np.abs(x).sum() < LARGEST_VALUE * 8:
            kind = self.choose.choice(["sum", "sum", "max", "min"])
            return f"{name}.{kind}(axis={self.axes(x)}, keepdims={self.choose.random() < 0.5})"
        return None

    def move_normalise(self, name, x):
        if x.ndim and np.abs(x).sum() < LARGEST_VALUE * 8:
            return f"{name} - {name}.{self.choose.choice(['sum', 'max'])}(axis={self.axes(x)}, keepdims=True)"
        return None

    def move_argmax(self, name, x):
        return f"{name}.argmax(axis={self.axes(x)[0]}).astype('{self.dtype}')" if x.ndim else None

    def move_transpose(self, name, x):
        return f"{name}.transpose({self.choose.sample(range(x.ndim), x.ndim)})" if x.ndim > 1 else None

    def move_reshape(self, name, x):
        shape, left = [], x.size
        for _ in range(self.choose.randint(0, 2)):
            shape.append(self.choose.choice([k for k in range(1, min(left, 70) + 1) if left % k == 0]))
            left //= shape[-1]
        shape.insert(self.choose.randint(0, len(shape)), left)
        return f"{name}.reshape({tuple(shape)})"

    def region(self, x):
        forms = [":", ":", "1:", ":-1", "::2", "::-1", "1::3", "2:-1", "-2::-2", "0", "-1"]
        return f"[{', '.join(self.choose.choice(forms) for _ in x.shape)}]"

    def move_slice(self, name, x):
        return name + self.region(x) if x.ndim else None

    def move_stencil(self, name, x):
        if not x.ndim:
            return None
        axis, reach = self.axes(x)[0], self.choose.randint(1, 3)
        return f"{name}{self.along(x, axis, f'{reach}:')} - {name}{self.along(x, axis, f':-{reach}')}"

    def move_concatenate(self, name, x):
        if not x.ndim:
            return None
        axis = self.axes(x)[0]
        return f"np.concatenate([{name}{self.along(x, axis, '1:')} * 2, {name}], axis={axis})"

    def move_pad(self, name, x):
        return f"np.pad({name}, {self.choose.randint(1, 2)})" if 0 < x.ndim < 3 else None

    def move_update(self, name, x):
        region = self.region(x)
        return f"$ = {name}.copy(); ${region} = {name}{region} * 2 + 1" if x.ndim else None

    def move_gather(self, name, x):
        if not x.ndim:
            return None
        axis, count = self.axes(x)[0], self.choose.choice(self.sizes)
        if x.size // x.shape[axis] * count > MOST_ELEMENTS:
            return None
        subscripts = self.argument((count,), -x.shape[axis], x.shape[axis], "int64")
        return name + self.along(x, axis, subscripts)

    def move_matmul(self, name, x):
        columns = self.choose.choice(self.sizes)
        if (
            not x.ndim
            or x.size * columns > 20 * MOST_ELEMENTS
            or np.abs(x).max() * x.shape[-1] > LARGEST_VALUE
        ):
            return None
        if self.choose.random() < 0.5:
            return f"{name} @ {self.argument((x.shape[-1], columns))}"
        return f"{name} @ ({self.argument((columns, x.shape[-1]))}.T + 1)"

    def move_outer(self, name, x):
        other = self.choose.choice(list(self.values))
        small = x.size * self.values[other].size <= MOST_ELEMENTS
        return f"{name}[(...,) + (None,) * {self.values[other].ndim}] - {other}" if small and x.ndim else None
