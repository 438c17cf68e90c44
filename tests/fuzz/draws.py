"""Writes programs that draw from several generators, in loops and branches, used or not."""

from tests.fuzz.exact import Exact

_ENGINES = ("PCG64", "PCG64", "PCG64DXSM", "SFC64", "MT19937")
_NUMPY_FLOATS = (
    *("random({size})", "random({size})", "standard_normal({size})", "normal(r, 2, {size})"),
    *("uniform(-1, abs(r), {size})", "exponential(2, {size})", "gamma(abs(r), 1, {size})"),
    *("laplace(r, 1, {size})", "lognormal(0, 0.5, {size})", "choice(x, {size})", "beta(0.5, 2, {size})"),
)
_NUMPY_INTS = (
    *("{integers}(6, None, {size})", "{integers}(-3, k % 9 + 1, {size})", "{integers}(0, 2**40, {size})"),
    *("poisson(3, {size})", "binomial(n, 0.3, {size})", "choice(6, {size}, p=np.arange(6) / 15)"),
)
_STANDARD_FLOATS = ("random()", "gauss(r, 1)", "uniform(0, r)", "expovariate(2)", "choice(x)")
_STANDARD_INTS = ("randrange(6)", "randint(-1, k % 5)", "getrandbits(35)", "choice((1, 2, 5))")


def random_draws(choose, target):
    writer = _Writer(choose)
    start = ["k, r, y = 1, 0.5, np.zeros(6)", "made = np.random.default_rng(n)"]
    body = "\n".join([*start, *writer.block(0, choose.randint(2, 5)), "return k, r, y, made.random()"])
    first, second = (f"np.random.{choose.choice(_ENGINES)}({seed})" for seed in (2, 3))
    generators = f"np.random.Generator(bits := {first}), np.random.RandomState({{}}), random.Random(4)"
    calls = (
        f"np.arange(6.0), {n}, {generators.format(other)}"
        for n, other in ((choose.choice([0, 3, 40]), second), (700, choose.choice(["bits", "5"])))
    )
    yield Exact.of("x, n, modern, legacy, standard", body, *calls, target=target)


class _Writer:
    def __init__(self, choose):
        self.choose = choose

    def draw(self, is_float, size=None):
        owners = (
            "modern",
            "modern",
            "made",
            "legacy",
            "np.random",
            *(() if size else ("standard", "random")),
        )
        owner = self.choose.choice(owners)
        if owner in ("standard", "random"):
            return f"{owner}.{self.choose.choice(_STANDARD_FLOATS if is_float else _STANDARD_INTS)}"
        method = self.choose.choice(_NUMPY_FLOATS if is_float else _NUMPY_INTS)
        integers = "integers" if owner in ("modern", "made") else "randint"
        return f"{owner}.{method.format(size=size, integers=integers)}"

    def block(self, depth, count=None):
        return [line for _ in range(count or self.choose.randint(1, 3)) for line in self.statement(depth)]

    def nested(self, head, depth):
        return [head, *(f"    {line}" for line in self.block(depth + 1))]

    def statement(self, depth):
        choose, real, whole = self.choose, self.draw(True), self.draw(False)
        if depth < 2 and choose.random() < 0.4:
            test = choose.choice([f"{real} < 0.5", f"k % 2 and {whole} > 1"])
            count = choose.choice(["2", "5", f"{whole} % 4", "3" if depth else "n"])
            return choose.choice(
                [
                    lambda: self.nested(f"for i{depth} in range({count}):", depth),
                    lambda: self.nested(f"if {test}:", depth) + self.nested("else:", depth),
                    lambda: self.nested("while modern.random() < 0.6:", depth),
                    lambda: [
                        *self.nested("try:", depth),
                        f"    r = float(x[{whole} % 8])",
                        *self.nested("except IndexError:", depth),
                    ],
                ]
            )()
        statements = [
            f"r = float({real})",
            f"k = (k + int({whole})) % 1000",
            f"k = int({whole}) - int({whole})",
            f"{choose.choice('xy')}[{whole} % 6] = {real}",
            f"y = y / 2 + {self.draw(choose.random() < 0.7, '6')}",
            f"y[0] = {self.draw(True, 'n + 1')}[-1]",
            choose.choice([real, whole, self.draw(True, "n")]),
            f"{choose.choice(['modern', 'legacy', 'standard', 'np.random'])}.shuffle({choose.choice('xy')})",
            f"{choose.choice(['standard', 'np.random', 'random'])}.seed({choose.choice('7n')})",
        ]
        return [choose.choice(statements)]
