"""Writes the loops, branches, jumps, helpers and assignments of a loop program."""

import re
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from tests.fuzz.listing import SOMETIMES, Listing
from tests.fuzz.operands import Array, Counter

_AFFINE_SHAPES = ["whole"] * 9 + ["reversed", "reversed", "strided", "strided back", "short", "band"]
_AFFINE_SHAPES += ["lower", "lower", "upper", "upper", "lower back", "chequered"]
_DEEPEST_INDENT = 6
# `s` has the arrays' type, and `count` is a Python int that stays small.
RESULTS = "s, count"


@dataclass(frozen=True)
class Helper:
    name: str
    lines: list
    # It takes these arrays and sizes, and then a row's number, `s` and a flag.
    parameters: list
    costs: list
    loops_deep: int


class StatementWriter(Listing):
    def __init__(self, choose, is_affine, loops_deep):
        super().__init__(choose, is_affine)
        self.loops_deep, self.most_lines, self.helpers = loops_deep, 0, []
        self.open_loops, self.is_in_helper, self.results = 0, False, RESULTS

    @property
    def line_count(self):
        return len(self.lines) + sum(len(helper.lines) for helper in self.helpers)

    @property
    def loops_left(self):
        """How many more loops over an axis may open here, before the sizes would have to be tiny."""
        return self.loops_deep - sum(factor in ("n", "m") for factor in self.trips)

    @contextmanager
    def jumpable(self, loop):
        self.open_loops += 1
        with loop:
            yield
        self.open_loops -= 1

    def nests(self, most_lines):
        """One nest, or a time loop around several."""
        self.most_lines = most_lines
        is_timed = self.chance(0.35)
        with self.jumpable(self.time_loop()) if is_timed else nullcontext():
            for place in range(self.pick(1, 2, 3) if is_timed else 1):
                if not place or self.line_count < most_lines:
                    self.change_mood()
                    if self.chance(0.15):
                        self.pick(self.plane_update, self.simple_statement)
                    self.pick(*[self.for_loop] * 6, *[] if self.is_affine else [self.while_loop, self.call])

    def body(self):
        """One statement goes deeper, if any may."""
        count = self.pick(1, 1, 1, 2, 2, 3)
        deeper = self.choose.randrange(count)
        for place in range(count):
            has_room = self.line_count < self.most_lines and self.depth < _DEEPEST_INDENT
            if self.loops_left > 0 and (place == deeper or (has_room and self.chance(0.3))):
                self.compound_statement() if has_room else self.for_loop()
            elif has_room and self.chance(0.12 if self.is_affine else 0.3):
                self.pick(
                    self.branch,
                    self.branch,
                    *[] if self.is_affine else [self.jump, self.jump, self.countdown],
                )
            elif has_room or place == deeper:
                self.simple_statement()

    def compound_statement(self):
        others = [] if self.is_affine else [self.branch, self.while_loop, self.call, self.call, self.walk]
        self.pick(*[self.for_loop] * 7, self.branch, self.branch, self.local_row, self.row_total, *others)

    def next_size(self):
        is_outermost = not any(counter.size for counter in self.counters)
        return self.rows if is_outermost != self.chance(0.15) else self.columns

    def for_loop(self):
        shape = self.pick(*_AFFINE_SHAPES, *[] if self.is_affine else ["data"])
        with self.jumpable(self.loop(self.next_size(), self.pick(0, 1, 1, 2), shape)):
            self.body()

    def walk(self):
        size, counter, item = self.next_size(), self.name("e"), self.name("r")
        header = f"for {counter}, {item} in enumerate({self.vector(size, [':', '::-1'])})"
        with self.jumpable(self.block(header, [size], [Counter(counter, size)])):
            self.scalars.append(item)
            self.body()

    def while_loop(self):
        size, counter = self.next_size(), self.name("g")
        self.emit(f"{counter} = 0")
        test = self.pick("", lambda: f" and not ({counter} > {size} // 2 and {self.data_test()})")
        with self.jumpable(
            self.block(f"while {counter} < {size} - 3{test}", [size], [Counter(counter, size, 1, 1)])
        ):
            self.emit(f"{counter} += {self.pick(1, 1, 2, lambda: f'1 + int({self.element()}) % 2')}")
            self.body()

    def countdown(self):
        left = self.name("g")
        self.emit(f"{left} = int({self.element()}) % 8")
        with self.block(f"while {left} > 0", [2]):
            self.emit(f"{left} //= 2")
            self.simple_statement()

    def branch(self):
        flag = self.pick("", "", "flag and ", "not flag or ") if self.is_in_helper else ""
        headers = [f"if {flag}{self.test()}", *[f"elif {self.test()}"] * self.chance(0.15)]
        for header in [*headers, *["else"] * self.chance(0.55)]:
            with self.block(header, [SOMETIMES]):
                self.for_loop() if self.loops_left > 0 and self.chance(0.7) else self.body()

    def jump(self):
        leave = self.pick(
            f"return {self.results}", *["break", "break", "continue", "continue"] * self.open_loops
        )
        with self.block(f"if {self.test() if leave == 'continue' else self.rare_test()}"):
            if self.chance(0.3):
                self.simple_statement()
            self.emit(leave)
        self.assignment()

    def local_row(self):
        """A row that each iteration fills or views, and then uses."""
        size, name = self.columns, self.name("row")
        view = self.vector(size, [":", ":", "::-1"])
        made = self.pick(f"np.zeros({size}, a.dtype)", f"{view}.copy()", view, f"{view} + 1")
        self.emit(f"{name} = {made}", [size])
        row = Array(name, (size,))
        with self.loop(size, self.pick(0, 1)):
            self.emit(f"{self.at(row)} {self.pick('=', '+=')} {self.value()}")
        with self.loop(size, 1):
            self.update(self.target(), [self.at(row), self.at(row), self.element()])

    def row_total(self):
        total = self.name("r")
        self.emit(f"{total} = {self.pick('a.dtype.type(0)', self.element)}")
        with self.loop(self.next_size(), self.pick(0, 1), self.pick(*_AFFINE_SHAPES)):
            self.accumulate(total)
        self.update(self.target(), [total, self.element()])

    def call(self):
        fitting = [helper for helper in self.helpers if helper.loops_deep <= self.loops_left]
        if self.is_in_helper and not fitting:
            return self.for_loop()
        helper = self.pick(*fitting) if fitting and (self.is_in_helper or self.chance(0.8)) else self.helper()
        # One array for two parameters makes them aliases.
        renamed = {"a": "b", "v": "w"} if self.chance(0.2) else {}
        row = self.pick(*[counter.name for counter in self.along(self.rows)] or ["1"])
        flag = self.pick("True", "False", self.test, self.test)
        arguments = [*(renamed.get(name, name) for name in helper.parameters), row, "s", flag]
        found, value = self.name("found"), self.name("r")
        self.emit(f"{found}, {value} = {helper.name}({', '.join(arguments)})")
        self.costs += [(*self.trips, *cost) for cost in helper.costs]
        with self.block(f"if {self.pick('', 'not ')}{found}"):
            self.update(self.target(), [value, self.element()])
            if self.open_loops and self.chance(0.2):
                self.emit(self.pick("break", "continue"))
        return None

    def helper(self):
        caller, name = dict(vars(self)), self.name("helper")
        self.loops_deep = max(self.loops_left, 1)
        self.most_lines = self.line_count - len(self.lines) + self.pick(3, 5, 8)
        self.lines, self.costs, self.trips, self.scalars = [], [], [], ["s"]
        self.counters, self.depth, self.open_loops = [Counter("at", self.rows)], 1, 0
        self.is_in_helper, self.results = True, self.pick("True, s", "flag, s")
        if self.chance(0.3):
            with self.block(f"if flag and {self.test(0)}"):
                self.emit("return False, s")
        with self.jumpable(self.loop(self.columns, 1, self.pick(*_AFFINE_SHAPES))):
            self.pick(self.jump, self.body)
            self.body()
        self.emit(f"return {self.pick('False', 'not flag', 's > 1')}, s")
        parameters = sorted(set(re.findall(r"\b(?:[a-dmnpqu-z]|table)\b", "\n".join(self.lines))))
        header = f"def {name}({', '.join([*parameters, 'at', 's', 'flag'])}):"
        self.helpers.append(Helper(name, [header, *self.lines], parameters, self.costs, self.loops_deep))
        vars(self).update(caller, names=self.names)
        return self.helpers[-1]

    def simple_statement(self):
        makers = [self.assignment] * 8 + [self.temporary, self.temporary, lambda: self.accumulate("s")]
        makers += [self.slice_update, self.slice_total] if self.loops_left > 0 else []
        self.pick(*makers, *[] if self.is_affine else [self.exchange, self.carry])

    def assignment(self):
        self.emit(f"{self.target()} {self.pick('=', '=', '+=', '+=', '-=')} {self.value()}")

    def temporary(self):
        name = self.name("r")
        self.emit(f"{name} = {self.value()}")
        self.update(self.target(), [name, self.term()])
        self.scalars.append(name)

    def accumulate(self, total):
        extreme = f"{total} = {self.pick('min', 'max')}({total}, {{}})"
        forms = [
            f"{total} += {{}}",
            f"{total} += {{}}",
            extreme,
            f"{total} {'-' if self.is_float else '^'}= {{}}",
        ]
        self.emit(self.pick(*forms).format(self.value()))

    def carry(self):
        if self.is_in_helper or self.chance(0.5):
            self.update("s", ["s", self.element()])
        else:
            counter = self.pick(*[counter.name for counter in self.counters] or ["2"])
            self.emit(
                self.pick("count += 1", f"count += {counter}", f"count = (3 * count + {counter}) % 1009")
            )

    def exchange(self):
        first, second = (self.at(self.pick(*self.targets), is_plain=True) for _ in range(2))
        self.emit(f"{first}, {second} = {second}, {first}")

    def slice_update(self):
        array = self.pick(*self.targets)
        size = self.pick(*array.sizes, array.sizes[-1])
        spans = self.spans(size)
        terms = [self.vector(size, spans) for _ in range(self.pick(1, 2))] + [self.term()] * self.chance(0.4)
        if self.chance(0.1):
            terms[0] = f"np.cumsum({terms[0]}, dtype=a.dtype)"
        value = self.storable(self.combined(terms, are_arrays=True))
        self.emit(f"{self.vector(size, spans, array)} {self.pick('=', '+=', '-=')} {value}", [size])

    def slice_total(self):
        size = self.next_size()
        spans = self.spans(size)
        vector = self.vector(size, spans)
        factor = self.vector(size, spans, self.inputs[1] if self.is_float else None)
        total = self.pick(
            f"{vector}.sum(dtype=a.dtype)", f"{vector}.max(initial=0)", f"({vector} @ {factor})"
        )
        self.emit(f"{self.target()} {self.pick('=', '+=')} {self.storable(total)}", [size])

    def plane_update(self):
        sizes = self.rows, self.columns
        rows, columns = (self.spans(size) for size in sizes)
        names = [self.pick("a", "b"), *(self.pick("a", "b", "c.T") for _ in range(2))]
        target, *terms = (f"{name}[{self.pick(*rows)}, {self.pick(*columns)}]" for name in names)
        self.emit(f"{target} {self.pick('=', '+=')} {self.storable(self.combined(terms, True))}", sizes)
