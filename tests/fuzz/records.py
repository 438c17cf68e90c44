"""Writes programs over records of a random layout, which read and write them through views and copies."""

from tests.fuzz.exact import Exact

_EXTRA = ("'?'", "'u1'", "'f4'", "'U2'", "'f8', (3,)", "'c8'", "[('a', 'i2'), ('b', 'f8')]", "'m8[D]'")
_UNITS = ("W", "D", "h", "15m", "s")


def random_records(choose, target):
    writer = _Writer(choose)
    fields = [f"('e{k}', {choose.choice(_EXTRA)})" for k in range(choose.randint(0, 3))]
    fields += "('x', 'f8')", f"('n', '{choose.choice(['i4', 'i8'])}')", "('at', 'f8', (2,))"
    fields += f"('day', 'M8[{choose.choice(_UNITS)}]')", f"('gap', 'm8[{choose.choice(_UNITS)}]')"
    choose.shuffle(fields)
    dtype = f"np.dtype([{', '.join(fields)}], align={choose.random() < 0.4})"
    start = [
        f"q = {choose.choice(['p.copy()', 'np.zeros(len(p), p.dtype)', 'p[::-1].copy()'])}",
        f"view, r, when = {choose.choice('pq')}[k], np.float64(0.5), p['day'][1]",
    ]
    body = "\n".join([*start, *writer.block(0, choose.randint(2, 5)), "return q, r, when, view.copy()"])
    calls = (f"filled({n}, {dtype}, {n}){part}, {k}" for n, part, k in ((5, "", 1), (46, "[::-2]", 3)))
    yield Exact.of("p, k", body, *calls, target=target)


class _Writer:
    def __init__(self, choose):
        self.choose = choose

    def position(self, depth):
        counters = [f"i{level}" for level in range(depth)]
        return self.choose.choice(["0", "-1", "k", "p[0]['n'] % 5", *counters, *counters])

    def record(self, depth):
        return self.choose.choice(["view", *(f"{array}[{self.position(depth)}]" for array in "ppqq")])

    def field(self, name, depth):
        by_column = f"{self.choose.choice('pq')}['{name}'][{self.position(depth)}]"
        return self.choose.choice([by_column, f"{self.record(depth)}['{name}']"])

    def number(self, depth):
        return self.choose.choice(
            [
                "r",
                self.field("x", depth),
                self.field("n", depth),
                f"{self.field('at', depth)}[1]",
                f"({self.field('gap', depth)} / np.timedelta64(7, 'D'))",
            ]
        )

    def test(self, depth):
        comparison = self.choose.choice(["<", ">=", "!=", "=="])
        dates = f"{self.field('day', depth)} {comparison} when"
        return self.choose.choice([dates, f"{self.number(depth)} {comparison} 0"])

    def block(self, depth, count=None, levels=2):
        statements = (self.statement(depth, levels) for _ in range(count or self.choose.randint(1, 3)))
        return [line for statement in statements for line in statement]

    def statement(self, depth, levels):
        choose, (a, b) = self.choose, self.choose.choices("pq", k=2)
        if levels and choose.random() < 0.45:
            is_loop = choose.random() < 0.6
            head = f"for i{depth} in range(len(p)):" if is_loop else f"if {self.test(depth)}:"
            return [head, *(f"    {line}" for line in self.block(depth + is_loop, levels=levels - 1))]
        first, second = (f"{array}[{self.position(depth)}]" for array in (a, b))
        statements = [
            f"r = (r + {self.number(depth)}) / 2",
            f"{self.field('x', depth)} {choose.choice(['=', '+='])} {self.number(depth)} / 2",
            f"{self.field('n', depth)} += k",
            f"{self.field('at', depth)} = {self.field('at', depth)}[::-1] - r",
            f"{self.field('day', depth)} = when + {self.field('gap', depth)}",
            f"{self.field('gap', depth)} = ({self.field('day', depth)} - when) // 3",
            f"when = max(when, {self.field('day', depth)})",
            f"{first} = {self.record(depth)}",
            f"{first}, {second} = {second}{choose.choice(['', '.copy()'])}, {first}.copy()",
            f"{a}['x'] = {b}['at'][::-1, 0] / 2 + {b}['n']",
            f"{a}[1:] = {b}[:-1]",
            f"{a}[{b}['day'] > when] = {second}.copy()",
            f"{a}['gap'][1:] = np.diff({b}['day'].astype('M8[{choose.choice('YM')}]').astype('M8[D]'))",
        ]
        return [choose.choice(statements)]
