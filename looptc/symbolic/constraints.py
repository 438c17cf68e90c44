"""What is known of a program's symbols, and the conditions under which the program is valid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import Literal

from looptc.errors import Location, TraceError, explain, user_location
from looptc.symbolic.dims import Dim, Shape, normalise, show_shape
from looptc.symbolic.index import Compound, Index, broadcast, maximum, members_of, minimum
from looptc.symbolic.ranges import Ranges

# Stands in for a symbolic size that has no example, where only its order of magnitude matters.
TYPICAL_SIZE = 1024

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
        self._replacements: dict[str, Index] = {}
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

    def bounded(self, bounds: Mapping[Index, int]) -> Shapes:
        """What the loops need to know, where each of these extents is at most its bound."""
        other = self.divided({})
        for extent, bound in bounds.items():
            other._keep(other._condition(bound, ">=", extent))
        return other

    def symbol(self, label: str, example: int | None, *, is_size: bool = True) -> Index:
        """A new symbol. A size is never negative; any other symbol is an int argument.

        The symbol's name is safe in isl and LLVM text, whatever the label is.
        """
        name = f"n{len(self.labels)}"
        self.labels[name] = str(label)
        if example is not None:
            self.examples[name] = example
        if is_size:
            self.sizes.add(name)
        return Index.of(name)

    def labelled(self, label: str) -> Index | None:
        """The symbol that the user knows by this name."""
        return next((Index.of(name) for name, known in self.labels.items() if known == label), None)

    def implies(self, left: Dim, relation: Relation, right: Dim) -> bool:
        """Whether the relation is known to hold. Adds no condition."""
        return bool(self._verdict(left, relation, right))

    def simplify(self, dim: Dim) -> Dim:
        """The dimension with every known equality applied."""
        if isinstance(dim, int):
            return dim
        if dim not in self._simplified:
            simple = dim.substitute(self._replacements)
            if simple.compounds():
                simple = Ranges({}, self.sizes).simplify(simple.map_compounds(self._without_stretched))
            self._simplified[dim] = normalise(simple)
        return self._simplified[dim]

    def estimate(self, *extents: Dim) -> int:
        """A likely value of their product, for choices that affect speed alone."""
        values = (Index.of(self.simplify(extent)) for extent in extents)
        return prod(max(0, x.evaluate(lambda name: self.examples.get(name, TYPICAL_SIZE))) for x in values)

    def show(self, dim: Dim) -> str:
        """The dimension in the user's names."""
        return str(Index.of(dim).substitute({name: Index.of(label) for name, label in self.labels.items()}))

    def show_value(self, dim: Dim) -> str:
        """The dimension as the user knows it: a number if there are examples, else in names."""
        value = self.example(dim)
        return self.show(dim) if value is None else str(value)

    def show_shape(self, shape: Shape) -> str:
        return show_shape(map(self.show_value, shape))

    def example(self, dim: Dim) -> int | None:
        if isinstance(dim, int):
            return dim
        value = Index.of(self.simplify(dim))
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
        for a in self._members(left):
            for b in self._members(right):
                if self.broadcastable(a, b):
                    continue
                if self.implies(a, "!=", 1) and self.implies(b, "!=", 1):
                    if not self.require(a, "==", b):
                        return None
                else:
                    gap = minimum(_stretch_gap(a, b), _stretch_gap(b, a))
                    self._add_condition(gap, f"broadcastable({self.show(a)}, {self.show(b)})")
                    self._broadcastable.append((self.simplify(a), self.simplify(b)))
                    self._simplified.clear()
        return self.simplify(broadcast(left, right))

    def require_stretch(self, source: Dim, target: Dim) -> bool:
        """Makes it a condition that the source is 1 or equal to the target. False if it cannot be."""
        for member in self._members(source):
            if self.stretches(member, target):
                continue
            if self.implies(member, "!=", 1) or self.equal(target, 1):
                if not self.require(member, "==", target):
                    return False
            else:
                text = f"{self.show(member)} in (1, {self.show(target)})"
                self._add_condition(_stretch_gap(member, target), text)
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
        is_larger = self._is_larger(left, right)
        return self.simplify(maximum(left, right) if is_larger is None else left if is_larger else right)

    def minimum(self, left: Dim, right: Dim) -> Dim:
        is_smaller = self._is_larger(right, left)
        return self.simplify(minimum(left, right) if is_smaller is None else left if is_smaller else right)

    def _is_larger(self, left: Dim, right: Dim) -> bool | None:
        """With examples it is decided now, which keeps extents affine."""
        if self._verdict(right, ">=", left):
            return False
        is_open = self._verdict(left, ">=", right) is None and self.example(left - right) is None
        return None if is_open else self.decide(left, ">=", right)

    def _members(self, dim: Dim) -> list[Dim]:
        return list(map(normalise, members_of(self.simplify(dim))))

    def _always_stretches(self, source: Dim, target: Dim) -> bool:
        pair = source, target
        is_paired = pair in self._broadcastable or pair[::-1] in self._broadcastable
        return pair in self._stretching or (is_paired and self.implies(target, "!=", 1))

    def _without_stretched(self, part: Compound) -> Index | None:
        """A broadcast, rid of the members that never decide it."""
        if part.kind != "broadcast":
            return None
        kept = [*members_of(part.left), *members_of(part.right)]
        for member in list(kept):
            others = [other for other in kept if other != member]
            if any(self._always_stretches(member, other) for other in others) or (
                others and (member, broadcast(*others)) in self._stretching
            ):
                kept = others
        return broadcast(*kept)

    def _add_condition(self, zero: Index, text: str) -> None:
        self._conditions.setdefault((zero, "=="), Condition(zero, "==", text, user_location()))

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
        return Condition(Index.of(self.simplify(left - right)), relation, text, user_location())

    def _verdict(self, left: Dim, relation: Relation, right: Dim) -> bool | None:
        value = self.simplify(left - right)
        if isinstance(value, int):
            return value >= 0 if relation == ">=" else (value == 0) == (relation == "==")
        if self._recorded(value, "=="):
            return relation != "!="
        if relation == ">=":
            return self._at_least(value, 0) or (False if self._at_least(-value, 1) else None)
        is_indivisible = value.offset % gcd(*(value - value.offset).terms.values())
        differs = (
            is_indivisible
            or self._recorded(value, "!=")
            or self._at_least(value, 1)
            or self._at_least(-value, 1)
        )
        return relation == "!=" if differs else None

    def _recorded(self, value: Index, relation: Relation) -> bool:
        return (value, relation) in self._conditions or (-value, relation) in self._conditions

    def _at_least(self, value: Index, bound: int) -> bool:
        """Whether `value >= bound`, by its signs, or by a condition that differs in its constant."""
        condition = self._conditions.get((value - value.offset, ">="))
        if condition is not None and value.offset - condition.value.offset >= bound:
            return True
        return Ranges({}, self.sizes).is_nonnegative(value - bound)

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
        zero //= gcd(*zero.terms.values())
        for name in sorted(zero.variables, key=lambda name: (name in self.examples, -int(name[1:]))):
            if (slope := zero.slope(name)) in (1, -1):
                self._replace({name: Index.of(name) - zero * slope})
                return

    def _replace(self, solution: dict[str, Index]) -> None:
        """What was known of an eliminated symbol is known of what replaces it."""

        def replaced(dim: Dim) -> Dim:
            return normalise(Index.of(dim).substitute(solution))

        self._replacements = {old: new.substitute(solution) for old, new in self._replacements.items()}
        self._replacements.update(solution)
        self._simplified.clear()
        self._broadcastable = [(replaced(a), replaced(b)) for a, b in self._broadcastable]
        self._stretching = [(replaced(a), replaced(b)) for a, b in self._stretching]
        for condition in self.conditions:
            value = condition.value.substitute(solution)
            if condition.relation != "==" and value.variables and value != condition.value:
                self._keep(replace(condition, value=value))


def _stretch_gap(source: Dim, target: Dim) -> Index:
    """0 where the source is the target, or 1. It takes distances, since a product could overflow."""
    return minimum(*(maximum(source - end, end - source) for end in (target, 1)))
