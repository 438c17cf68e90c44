"""What is known of a program's symbols, and the conditions under which the program is valid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from looptc.errors import Location, TraceError, explain, user_location
from looptc.symbolic.dims import Dim, Shape, from_index, normalise, to_index
from looptc.symbolic.index import Index

if TYPE_CHECKING:
    import sympy

Relation = Literal["==", "!=", ">="]


@dataclass(frozen=True)
class Condition:
    """`value relation 0`, checked once per call."""

    value: Index
    relation: Relation
    text: str
    where: Location | None

    def holds(self, value: int) -> bool:
        return {"==": value == 0, "!=": value != 0, ">=": value >= 0}[self.relation]


class Shapes:
    """The symbols of one trace.

    A symbol that stands for a real argument has an example value. A question that the symbols leave
    open is answered from the examples, and the answer becomes a condition of the program.
    """

    def __init__(self) -> None:
        self.examples: dict[str, int] = {}
        self.labels: dict[str, str] = {}
        self.sizes: set[str] = set()
        self._conditions: dict[tuple[Index, Relation], Condition] = {}
        self._replacements: dict[sympy.Symbol, sympy.Expr] = {}
        self._simplified: dict[Dim, Dim] = {}
        # Pairs that are equal or have a 1 on either side, and pairs that are equal or have a 1 first.
        self._broadcastable: list[tuple[Dim, Dim]] = []
        self._stretching: list[tuple[Dim, Dim]] = []

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(self._conditions.values())

    def knowledge(self) -> object:
        """All that an answer can depend on, but for the examples."""
        conditions, pairs = list(self._conditions), (self._broadcastable, self._stretching)
        return self.labels, self.sizes, conditions, self._replacements, pairs

    def divided(self, factors: Mapping[str, int]) -> Shapes:
        """What the loops need to know, once each of these symbols stands for itself over its factor."""
        values, other = {name: Index.of(name) * factor for name, factor in factors.items()}, Shapes()
        other.labels, other.sizes = self.labels, self.sizes
        other.examples = {name: value // factors.get(name, 1) for name, value in self.examples.items()}
        conditions = (replace(one, value=one.value.substitute(values)) for one in self.conditions)
        other._conditions = {(one.value, one.relation): one for one in conditions}
        return other

    def symbol(self, label: str, example: int | None, *, is_size: bool = True) -> Dim:
        """A new symbol. A size is never negative; any other symbol is an int argument.

        The symbol's name is safe in isl and LLVM text, whatever the label is.
        """
        name = f"n{len(self.labels)}"
        self.labels[name] = str(label)
        if example is not None:
            self.examples[name] = example
        if is_size:
            self.sizes.add(name)
        return self._symbol_named(name)

    def _symbol_named(self, name: str) -> Dim:
        import sympy

        if name in self.sizes:
            return sympy.Symbol(name, integer=True, nonnegative=True)
        return sympy.Symbol(name, integer=True)

    def labelled(self, label: str) -> Dim | None:
        """The symbol that the user knows by this name."""
        return next((self._symbol_named(name) for name, known in self.labels.items() if known == label), None)

    def as_dim(self, value: Index) -> Dim:
        return self.simplify(from_index(value, self._symbol_named))

    def implies(self, left: Dim, relation: Relation, right: Dim) -> bool:
        """Whether the relation is known to hold. Adds no condition."""
        return bool(self._verdict(left, relation, right))

    def simplify(self, dim: Dim) -> Dim:
        """The dimension with every known equality applied."""
        if isinstance(dim, int):
            return dim
        if dim not in self._simplified:
            simple = dim.xreplace(self._replacements)
            if self._broadcastable:
                from looptc.symbolic.sympy_functions import CommonExtent

                simple = simple.replace(CommonExtent, self._without_stretched)
            self._simplified[dim] = normalise(simple)
        return self._simplified[dim]

    def show(self, dim: Dim) -> str:
        """The dimension in the user's names."""
        names = {name: Index.of(label) for name, label in self.labels.items()}
        if self._broadcastable and not isinstance(dim, int):
            import sympy

            from looptc.symbolic.sympy_functions import CommonExtent

            words = {x: f"broadcast({', '.join(map(self.show, x.args))})" for x in dim.atoms(CommonExtent)}
            dim = dim.xreplace({x: sympy.Symbol(word, integer=True) for x, word in words.items()})
        return str(to_index(dim).substitute(names))

    def show_value(self, dim: Dim) -> str:
        """The dimension as the user knows it: a number if there are examples, else in names."""
        value = self.example(dim)
        return self.show(dim) if value is None else str(value)

    def show_shape(self, shape: Shape) -> str:
        return f"({', '.join(map(self.show_value, shape))}{',' * (len(shape) == 1)})"

    def example(self, dim: Dim) -> int | None:
        if isinstance(dim, int):
            return dim
        value = to_index(self.simplify(dim))
        known = value.variables <= self.examples.keys()
        return value.evaluate(self.examples.__getitem__) if known else None

    def equal(self, left: Dim, right: Dim) -> bool:
        """Whether the two are known to be equal. Adds no condition."""
        return bool(left == right or self.simplify(left) == self.simplify(right))

    def is_scoped(self, dim: Dim) -> bool:
        """Whether it gets its value only as the program runs, so that no condition can be about it."""
        return False

    def greater_than_one(self, dim: Dim) -> bool:
        """Whether it is known to be. Adds no condition."""
        return self.implies(dim, ">=", 2)

    def broadcastable(self, left: Dim, right: Dim) -> bool:
        """Whether the two are known to be equal unless one is 1. Adds no condition."""
        return all(
            a == b or 1 in (a, b) or (a, b) in self._broadcastable or (b, a) in self._broadcastable
            for a in self._members(left)
            for b in self._members(right)
        )

    def stretches(self, source: Dim, target: Dim) -> bool:
        """Whether the source is known to be 1 or equal to the target. Adds no condition."""
        target = self.simplify(target)
        return all(
            member == 1 or member in self._members(target) or self._always_stretches(member, target)
            for member in self._members(source)
        )

    def common_extent(self, left: Dim, right: Dim) -> Dim | None:
        """What the two broadcast to. That they do becomes a condition; None if they cannot."""
        from looptc.symbolic.sympy_functions import BroadcastGap, CommonExtent

        for a in self._members(left):
            for b in self._members(right):
                if self.broadcastable(a, b):
                    continue
                if self.implies(a, "!=", 1) and self.implies(b, "!=", 1):
                    if not self.require(a, "==", b):
                        return None
                else:
                    self._add_condition(BroadcastGap(a, b), f"broadcastable({self.show(a)}, {self.show(b)})")
                    self._broadcastable.append((self.simplify(a), self.simplify(b)))
                    self._simplified.clear()
        return self.simplify(CommonExtent(left, right))

    def require_stretch(self, source: Dim, target: Dim) -> bool:
        """Makes it a condition that the source is 1 or equal to the target. False if it cannot be."""
        from looptc.symbolic.sympy_functions import StretchGap

        for member in self._members(source):
            if self.stretches(member, target):
                continue
            if self.implies(member, "!=", 1) or self.equal(target, 1):
                if not self.require(member, "==", target):
                    return False
            else:
                text = f"{self.show(member)} in (1, {self.show(target)})"
                self._add_condition(StretchGap(member, target), text)
                self._record_stretch(member, target)
        return True

    def require(self, left: Dim, relation: Relation, right: Dim) -> bool:
        """Makes the relation a condition of the program. False if it is, or the examples make it, untrue."""
        verdict = self._verdict(left, relation, right)
        if verdict is None:
            example = self.example(left - right)
            verdict = example is None or self._condition(left, relation, right).holds(example)
            if verdict:
                self._assume(left, relation, right)
        return verdict

    def decide(self, left: Dim, relation: Relation, right: Dim) -> bool:
        """The relation's truth, for a Python `if`. Whichever answer is given becomes a condition."""
        verdict = self._verdict(left, relation, right)
        if verdict is not None:
            return verdict
        self._need_example(left - right)
        if self.require(left, relation, right):
            return True
        if relation == ">=":
            self._assume(right, ">=", left + 1)
        else:
            self._assume(left, "!=" if relation == "==" else "==", right)
        return False

    def presume(self, left: Dim, relation: Relation, right: Dim) -> bool:
        """Like `decide`, but with no example to go by the relation is taken to hold."""
        return self.require(left, relation, right) or self.decide(left, relation, right)

    def concrete(self, dim: Dim) -> int:
        """The dimension as an int. The program then holds for that value only."""
        value = self._need_example(dim)
        self.require(dim, "==", value)
        return value

    def maximum(self, left: Dim, right: Dim) -> Dim:
        """The larger of the two. With examples it is decided now, which keeps extents affine."""
        if self._verdict(right, ">=", left):
            return self.simplify(right)
        if self._verdict(left, ">=", right) is None and self.example(left - right) is None:
            import sympy

            return normalise(sympy.Max(left, right))
        return self.simplify(left if self.decide(left, ">=", right) else right)

    def minimum(self, left: Dim, right: Dim) -> Dim:
        return self.simplify(-self.maximum(-left, -right))

    def _members(self, dim: Dim) -> list[Dim]:
        """The extents that were broadcast together to give it."""
        dim = self.simplify(dim)
        if isinstance(dim, int):
            return [dim]
        from looptc.symbolic.sympy_functions import members_of

        return list(map(normalise, members_of(dim)))

    def _always_stretches(self, source: Dim, target: Dim) -> bool:
        pair = source, target
        is_paired = pair in self._broadcastable or pair[::-1] in self._broadcastable
        return pair in self._stretching or (is_paired and self.implies(target, "!=", 1))

    def _without_stretched(self, *members: Dim) -> Dim:
        """A common extent, less the members that never decide it."""
        from looptc.symbolic.sympy_functions import CommonExtent

        kept = list(members)
        for member in members:
            others = [other for other in kept if other != member]
            if any(self._always_stretches(member, other) for other in others) or (
                others and (member, CommonExtent(*others)) in self._stretching
            ):
                kept = others
        return CommonExtent(*kept)

    def _add_condition(self, zero: Dim, text: str) -> None:
        condition = Condition(to_index(zero), "==", text, user_location())
        self._conditions.setdefault((condition.value, "=="), condition)

    def _record_stretch(self, source: Dim, target: Dim) -> None:
        self._stretching.append((self.simplify(source), self.simplify(target)))
        self._broadcastable += [(self.simplify(source), member) for member in self._members(target)]
        self._simplified.clear()

    def _draw_conclusions(self) -> None:
        """Broadcastable extents of which neither can be 1 are equal."""
        self._simplified.clear()
        for left, right in self._broadcastable:
            is_forced = (left, right) in self._stretching or self.implies(right, "!=", 1)
            if is_forced and self.implies(left, "!=", 1) and self._verdict(left, "==", right) is None:
                self._assume(left, "==", right)
                return

    def _need_example(self, dim: Dim) -> int:
        value = self.example(dim)
        if value is None:
            cause = f"the value of {self.show(dim)} is needed while tracing, but it is symbolic"
            raise TraceError(explain(cause, "Give that dimension as an int, or lower with example arrays."))
        return value

    def _condition(self, left: Dim, relation: Relation, right: Dim) -> Condition:
        text = f"{self.show(left)} {relation} {self.show(right)}"
        return Condition(to_index(self.simplify(left - right)), relation, text, user_location())

    def _verdict(self, left: Dim, relation: Relation, right: Dim) -> bool | None:
        difference = self.simplify(left - right)
        if isinstance(difference, int):
            return difference >= 0 if relation == ">=" else (difference == 0) == (relation == "==")
        value = to_index(difference)
        if relation == ">=":
            if self._at_least(value, 0) or self._recorded(value, "=="):
                return True
            known: bool | None = False if self._at_least(-value, 1) else difference.is_nonnegative
            return known
        if self._recorded(value, "=="):
            known = True
        elif self._recorded(value, "!=") or self._at_least(value, 1) or self._at_least(-value, 1):
            known = False
        else:
            known = difference.is_zero
        return known if known is None or relation == "==" else not known

    def _recorded(self, value: Index, relation: Relation) -> bool:
        return (value, relation) in self._conditions or (-value, relation) in self._conditions

    def _at_least(self, value: Index, bound: int) -> bool:
        """Whether a condition on the same terms, with another constant, implies `value >= bound`."""
        condition = self._conditions.get((value - value.offset, ">="))
        return condition is not None and value.offset - condition.value.offset >= bound

    def _assume(self, left: Dim, relation: Relation, right: Dim) -> None:
        condition = self._condition(left, relation, right)
        self._keep(condition)
        if relation == "==":
            self._eliminate_symbol(self.simplify(left - right))
        if self._broadcastable:
            for common, extent in ((left, right), (right, left)) if relation == "==" else ():
                members = self._members(common)
                if len(members) > 1 and self.simplify(extent) in members:
                    for member in members:
                        self._record_stretch(member, extent)
            self._draw_conclusions()

    def _keep(self, condition: Condition) -> None:
        if condition.relation != ">=":
            self._conditions.setdefault((condition.value, condition.relation), condition)
        elif not self._at_least(condition.value, 0):
            # Only the tightest bound on the same terms is kept, or an unrolled loop would add one a trip.
            self._conditions[condition.value - condition.value.offset, ">="] = condition

    def _eliminate_symbol(self, zero: Dim) -> None:
        """Solves `zero == 0` for one symbol, where that needs no division.

        The newest goes, but one with no example goes first, so that no example is lost.
        """
        if isinstance(zero, int):
            return
        _, zero = zero.primitive()
        for symbol in sorted(zero.free_symbols, key=lambda s: (s.name in self.examples, -int(s.name[1:]))):
            slope = zero.coeff(symbol)
            rest = normalise(zero - slope * symbol)
            if slope in (1, -1) and symbol.name not in to_index(rest).variables:
                import sympy

                solution = {symbol: sympy.sympify(-slope * rest)}
                self._replacements = {old: new.xreplace(solution) for old, new in self._replacements.items()}
                self._replacements.update(solution)
                self._simplified.clear()
                self._carry_over(symbol, solution[symbol])
                return

    def _carry_over(self, symbol: sympy.Symbol, solution: sympy.Expr) -> None:
        """What was known of an eliminated symbol is known of what replaces it."""

        def replaced(dim: Dim) -> Dim:
            return dim if isinstance(dim, int) else normalise(dim.xreplace({symbol: solution}))

        self._broadcastable = [(replaced(a), replaced(b)) for a, b in self._broadcastable]
        self._stretching = [(replaced(a), replaced(b)) for a, b in self._stretching]
        for condition in self.conditions:
            value = condition.value.substitute({symbol.name: to_index(solution)})
            if condition.relation != "==" and value.variables and value != condition.value:
                self._keep(replace(condition, value=value))
