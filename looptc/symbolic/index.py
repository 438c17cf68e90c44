"""Integer expressions for dimensions, subscripts and addresses: polynomials in a canonical form.

The canonical form makes equal subscripts compare equal, and lets the quotient and the remainder of a
reshape cancel when an address is formed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from math import prod
from typing import Literal, TypeAlias

# The passes ask the same few questions of the same subscripts again and again. This covers a large nest.
_REMEMBERED = 4096
# A remainder that does not cancel leaves large terms of opposite signs. Through a chain of reshapes they
# multiply, and a dividend must still fit in 64 bits when its variables are as large as an array.
_MOST_REACH = 1 << 24

CompoundKind: TypeAlias = Literal["//", "%", "min", "max", "broadcast"]


@dataclass(frozen=True)
class Compound:
    """A factor that is not a plain variable. Divisors are positive; division rounds down.

    A "broadcast" is of two extents that are equal unless one is 1, and is then the other.
    """

    kind: CompoundKind
    left: Index
    right: Index

    @cached_property
    def text(self) -> str:
        if self.kind in ("//", "%"):
            return f"({self.left.as_operand()} {self.kind} {self.right.as_operand()})"
        return f"{self.kind}({self.left}, {self.right})"

    def __str__(self) -> str:
        return self.text


Atom: TypeAlias = "str | Compound"
Monomial: TypeAlias = "tuple[Atom, ...]"


class Index:
    """An immutable sum of integer multiples of products of atoms."""

    __slots__ = ("_compounds", "_hash", "_ordered", "terms", "variables")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms: dict[Monomial, int] = {}
        names: set[str] = set()
        for monomial, factor in terms.items():
            if factor:
                self.terms[monomial] = factor
                for atom in monomial:
                    if isinstance(atom, str):
                        names.add(atom)
                    else:
                        names.update(atom.left.variables, atom.right.variables)
        self.variables: frozenset[str] = frozenset(names)
        # Most indices are steps on the way to others, so these wait until they are asked for.
        self._hash: int | None = None
        self._ordered: tuple[tuple[Monomial, int], ...] | None = None
        self._compounds: tuple[Compound, ...] | None = None

    @staticmethod
    def of(value: Index | Atom | int) -> Index:
        return value if isinstance(value, Index) else _single(value)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()) if self.variables else self.offset)
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return self.constant == other
        return isinstance(other, Index) and self.terms == other.terms

    def __add__(self, other: Index | int) -> Index:
        added = Index.of(other).terms
        if not added:
            return self
        terms = dict(self.terms)
        for monomial, factor in added.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Index(terms)

    def __mul__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return self if other == 1 else Index({m: factor * other for m, factor in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right, key=str)) if left and right else left + right
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Index(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, other: Index | int) -> Index:
        return combine("//", self, Index.of(other))

    def __mod__(self, other: Index | int) -> Index:
        return combine("%", self, Index.of(other))

    @property
    def constant(self) -> int | None:
        """The value, if it has no variables."""
        return None if self.variables else self.offset

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def atom(self) -> Atom | None:
        """The atom that the expression consists of, if there is nothing else to it."""
        if len(self.terms) == 1:
            ((monomial, factor),) = self.terms.items()
            if factor == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    def ordered_terms(self) -> tuple[tuple[Monomial, int], ...]:
        """The terms in an order that is the same in every process, highest degree first."""
        if self._ordered is None:
            self._ordered = tuple(sorted(self.terms.items(), key=lambda t: (-len(t[0]), *map(str, t[0]))))
        return self._ordered

    def compounds(self) -> tuple[Compound, ...]:
        """Each after those inside it."""
        if self._compounds is None:
            outermost = [a for monomial in self.terms for a in monomial if isinstance(a, Compound)]
            if len(outermost) > 1:
                outermost = [a for m, _ in self.ordered_terms() for a in m if isinstance(a, Compound)]
            self._compounds = tuple(
                part for atom in outermost for part in (*atom.left.compounds(), *atom.right.compounds(), atom)
            )
        return self._compounds

    def slope(self, name: str) -> Index | None:
        """How much the value grows with each step of `name`; None if it is not linear in it."""
        if name not in self.variables:
            return ZERO
        terms: dict[Monomial, int] = {}
        for monomial, factor in self.terms.items():
            rest = tuple(atom for atom in monomial if atom != name)
            if len(monomial) - len(rest) > 1 or any(
                isinstance(atom, Compound) and name in atom.left.variables | atom.right.variables
                for atom in rest
            ):
                return None
            if len(rest) < len(monomial):
                terms[rest] = factor
        return Index(terms)

    def map_atoms(self, replace: Callable[[Atom], Index]) -> Index:
        terms: dict[Monomial, int] = {}
        for monomial, factor in self.terms.items():
            for part, multiple in product(map(replace, monomial)).terms.items():
                terms[part] = terms.get(part, 0) + factor * multiple
        return Index(terms)

    def substitute(self, values: Mapping[str, Index]) -> Index:
        if values.keys().isdisjoint(self.variables):
            return self

        def replace(atom: Atom) -> Index:
            if isinstance(atom, str):
                return values[atom] if atom in values else Index.of(atom)
            return combine(atom.kind, atom.left.substitute(values), atom.right.substitute(values))

        return self.map_atoms(replace)

    def map_compounds(self, rule: Callable[[Compound], Index | None]) -> Index:
        """`rule` gets each compound, with its sides mapped already, and may give a simpler form of it."""

        def replace(atom: Atom) -> Index:
            if isinstance(atom, str):
                return Index.of(atom)
            part = Compound(atom.kind, atom.left.map_compounds(rule), atom.right.map_compounds(rule))
            simpler = rule(part)
            return combine(part.kind, part.left, part.right) if simpler is None else simpler

        return self.map_atoms(replace) if self.compounds() else self

    def evaluate(self, value_of: Callable[[str], int]) -> int:
        def atom_value(atom: Atom) -> int:
            if isinstance(atom, str):
                return value_of(atom)
            return fold(atom.kind, atom.left.evaluate(value_of), atom.right.evaluate(value_of))

        return sum(factor * prod(map(atom_value, monomial)) for monomial, factor in self.terms.items())

    def divide(self, divisor: Index) -> tuple[Index, Index]:
        """A quotient and a rest with `self == quotient * divisor + rest`; the rest may be of any size."""
        if not divisor.terms:
            return ZERO, self
        lead, lead_factor = divisor.ordered_terms()[0]
        quotient, rest = ZERO, self
        while True:
            for monomial, factor in rest.ordered_terms():
                others = _without(monomial, lead)
                if others is not None and factor % lead_factor == 0:
                    step = Index({others: factor // lead_factor})
                    quotient, rest = quotient + step, rest - step * divisor
                    break
            else:
                return quotient, rest

    def recombined(self) -> Index:
        """Cancels remainders against their quotients: `m * (f // m) + f % m` is `f`."""

        def expand(atom: Atom) -> Index:
            if isinstance(atom, Compound) and atom.kind == "%":
                return atom.left - atom.right * (atom.left // atom.right)
            return Index.of(atom)

        count = len(self.compounds())
        if count < 2:
            return self
        expanded = self.map_atoms(expand)
        if len(expanded.compounds()) >= count:
            return self
        return expanded if _reach(expanded) <= max(_MOST_REACH, 2 * _reach(self)) else self

    def as_operand(self) -> str:
        simple = self.atom is not None or (self.constant is not None and self.offset >= 0)
        return str(self) if simple else f"({self})"

    def __str__(self) -> str:
        if isinstance(self.atom, Compound) and self.atom.kind in ("//", "%"):
            return self.atom.text
        text = ""
        for monomial, factor in sorted(self.ordered_terms(), key=lambda term: term[1] < 0):
            factors = [str(abs(factor))] * (abs(factor) != 1 or not monomial) + [str(a) for a in monomial]
            sign = (" - " if text else "-") if factor < 0 else (" + " if text else "")
            text += sign + " * ".join(factors)
        return text or "0"

    __repr__ = __str__


@lru_cache(_REMEMBERED)
def _single(value: Atom | int) -> Index:
    return Index({(): int(value)}) if isinstance(value, int) else Index({(value,): 1})


ZERO = Index({})
ONE = Index.of(1)


def total(values: Iterable[Index]) -> Index:
    terms: dict[Monomial, int] = {}
    for value in values:
        for monomial, factor in value.terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
    return Index(terms)


def product(values: Iterable[Index]) -> Index:
    result = ONE
    for value in values:
        result = value if result is ONE else result * value
    return result


def minimum(left: Index | int, right: Index | int) -> Index:
    return combine("min", Index.of(left), Index.of(right))


def maximum(left: Index | int, right: Index | int) -> Index:
    return combine("max", Index.of(left), Index.of(right))


def broadcast(*extents: Index | int) -> Index:
    """The extent that these stretch to."""
    members = sorted({member for extent in extents for member in members_of(extent)} - {ONE}, key=str)
    fixed = [member for member in members if member.constant is not None]
    return reduce(lambda a, b: Index.of(Compound("broadcast", a, b)), fixed[:1] or members or [ONE])


def members_of(extent: Index | int) -> list[Index]:
    """The extents that were broadcast together to give it."""
    match Index.of(extent).atom:
        case Compound("broadcast", left, right):
            return [*members_of(left), right]
    return [Index.of(extent)]


def ceiling_divide(value: Index, divisor: int) -> Index:
    return (value + (divisor - 1)) // divisor


@lru_cache(_REMEMBERED)
def combine(kind: CompoundKind, left: Index, right: Index) -> Index:
    """`left kind right`, with the simplifications that hold for all values of the variables."""
    if kind == "broadcast":
        return broadcast(left, right)
    if left.constant is not None and right.constant is not None:
        return Index.of(fold(kind, left.offset, right.offset))
    if kind in ("min", "max"):
        difference = (left - right).constant
        if difference is not None:
            return left if (difference < 0) == (kind == "min") else right
        return Index.of(Compound(kind, *sorted((left, right), key=str)))
    quotient, rest = left.divide(right)
    inner = next(_quotient_terms(rest), None)
    if rest.constant is not None and (right.constant is not None or rest == 0):
        part = Index.of(fold(kind, rest.offset, right.offset))
    elif kind == "//" and inner is not None:
        part = (inner.left + (rest - Index.of(inner)) * inner.right) // (inner.right * right)
    else:
        part = Index.of(Compound(kind, rest, right))
    return quotient + part if kind == "//" else part


@lru_cache(_REMEMBERED)
def _reach(index: Index) -> int:
    """About how large the terms are, without their signs, when every variable is 1."""

    def of_atom(atom: Atom) -> int:
        if isinstance(atom, str):
            return 1
        left, right = _reach(atom.left), max(_reach(atom.right), 1)
        return {"//": left // right + 1, "%": right}.get(atom.kind, max(left, right))

    return sum(abs(factor) * prod(map(of_atom, monomial)) for monomial, factor in index.terms.items())


def _quotient_terms(index: Index) -> Iterator[Compound]:
    for monomial, factor in index.ordered_terms():
        if (
            factor == 1
            and len(monomial) == 1
            and isinstance(atom := monomial[0], Compound)
            and atom.kind == "//"
        ):
            yield atom


def fold(kind: CompoundKind, left: int, right: int) -> int:
    if kind == "broadcast":
        return right if left == 1 else left
    if kind in ("min", "max"):
        return min(left, right) if kind == "min" else max(left, right)
    # A divisor is 0 only in the subscripts of an empty array, where the value is never used.
    return left // max(right, 1) if kind == "//" else left % max(right, 1)


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)
