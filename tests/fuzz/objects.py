"""Writes programs that assign the fields of arguments and of new objects, in loops, branches and methods."""

from tests.fuzz.exact import Exact


def random_objects(choose, target):
    writer = _Writer(choose)
    start = ["made = Tally(x.copy())", "also = " + choose.choice(["made", "a", "Tally(x * 2)"])]
    end = choose.choice(["return made", "return made.count, also.total, made.values"])
    if target != "cpu":
        # A GPU assigns to no object from outside, and returns none. There a number's type ignores its path.
        start.insert(0, f"a = Tally(a.values.copy()); b = {choose.choice(['a', 'Tally(b.values.copy())'])}")
        end = "return " + ", ".join(
            f"{name}.count, float({name}.total), {name}.values" for name in ("a", "b", "made")
        )
    body = "\n".join([*start, *writer.block(0, end, choose.randint(2, 4)), end])
    calls = (
        f"a := Tally(np.ones(4)), {other}, np.array([1.0, -2, 3, {last}]), {n}"
        for other, last, n in (
            ("Tally(np.zeros(4))", 0.5, 7),
            (choose.choice(["a", "Tally(-np.ones(4))"]), -1, 0),
        )
    )
    yield Exact.of("a, b, x, n", body, *(f"({call})" for call in calls), target=target)


class _Writer:
    def __init__(self, choose):
        self.choose = choose

    def owner(self):
        return self.choose.choice(["a", "b", "made", "also"])

    def test(self):
        element = f"x[{self.owner()}.count % 4]"
        tests = [f"{element} > 0", f"{self.owner()}.total < 1", f"{self.owner()}.takes({element})"]
        return self.choose.choice([" and ", " or "]).join(
            self.choose.sample(tests, self.choose.randint(1, 2))
        )

    def block(self, depth, jump, count=None):
        statements = (self.statement(depth, jump) for _ in range(count or self.choose.randint(1, 3)))
        return [line for statement in statements for line in statement]

    def nested(self, head, depth, jump):
        return [head, *(f"    {line}" for line in self.block(depth + 1, jump))]

    def statement(self, depth, jump):
        choose, first, second = self.choose, self.owner(), self.owner()
        if depth < 2 and choose.random() < 0.5:
            if choose.random() < 0.4:
                return self.nested(f"if {self.test()}:", depth, jump) + self.nested("else:", depth, jump)
            head = choose.choice(["for _ in range(n):", "for _ in x:", "for _ in (1, 2):"])
            return self.nested(head, depth, choose.choice(["break", "continue", jump]))
        statements = [
            [f"{first}.count = ({second}.count + n + 1) % 50"],
            [f"{first}.total = {second}.total / 2 + {first}.values[1]"],
            [f"{first}.count, {second}.count = {second}.count, 3"],
            [f"{first}.values = {second}.values[::-1] / 2 + x"],
            [f"{first}.values[2] += {second}.count"],
            [f"{first}.count += 1 if {self.test()} else 2"],
            [f"{first}.takes({second}.values[0])"],
            [f"if {self.test()}:", f"    {jump}"],
        ]
        return choose.choice(statements)
