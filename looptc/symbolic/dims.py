"""Dimensions: plain ints, or sympy expressions once a size is symbolic.

sympy takes half a second to import, so only the functions that have met a symbol import it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from math import prod
from typing import TYPE_CHECKING, TypeAlias

from looptc.symbolic import index
from looptc.symbolic.index import Atom, Index

if TYPE_CHECKING:
    import sympy

Dim: TypeAlias = "int | sympy.Expr"
Shape: TypeAlias = "tuple[Dim, ...]"


def normalise(dim: Dim) -> Dim:
    """The one spelling of a dimension: an int if it is a number, else expanded."""
    if isinstance(dim, int):
        return dim
    dim = dim.expand()
    return int(dim) if dim.is_Integer else dim


def element_count(shape: Iterable[Dim]) -> Dim:
    return normalise(reduce(lambda a, b: a * b, shape, 1))


def floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    """`dividend // divisor`, for a positive divisor."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    import sympy

    quotient = dividend / divisor
    if not isinstance(divisor, int) and (exact := sympy.cancel(quotient)).is_integer:
        return normalise(exact)
    return normalise(sympy.floor(quotient))


def show_shape(shape: Shape) -> str:
    return f"({', '.join(map(str, shape))}{',' * (len(shape) == 1)})"


def to_index(dim: Dim) -> Index:
    """The dimension as index arithmetic, with each symbol as the variable of its name."""
    return Index.of(dim) if isinstance(dim, int) else _symbolic_index(dim)


def from_index(value: Index, symbol_of: Callable[[str], Dim]) -> Dim:
    """The inverse of `to_index`."""
    if value.constant is not None:
        return value.constant
    import sympy

    from looptc.symbolic.sympy_functions import Remainder

    def convert(atom: Atom) -> Dim:
        if isinstance(atom, str):
            return symbol_of(atom)
        left, right = (sympy.sympify(from_index(side, symbol_of)) for side in (atom.left, atom.right))
        if atom.kind == "//":
            return sympy.floor(left / right)
        return {"%": Remainder, "min": sympy.Min, "max": sympy.Max}[atom.kind](left, right)

    return normalise(sum(factor * prod(map(convert, monomial)) for monomial, factor in value.terms.items()))


def labelled(value: Index, labels: Mapping[str, str]) -> Dim:
    """As users see it: an int, or an expression in their own names and in sympy's own functions."""
    if value.constant is not None:
        return value.constant
    import sympy

    from looptc.symbolic.sympy_functions import Remainder

    return sympy.sympify(from_index(value, lambda name: sympy.Symbol(labels[name]))).replace(
        Remainder, sympy.Mod
    )


@lru_cache(maxsize=4096)
def _symbolic_index(dim: sympy.Expr) -> Index:
    import sympy

    from looptc.symbolic import sympy_functions

    if dim.is_Integer:
        return Index.of(int(dim))
    if dim.is_Symbol:
        return Index.of(dim.name)
    numerator, denominator = (dim.args[0] if isinstance(dim, sympy.floor) else dim).as_numer_denom()
    if denominator != 1:
        return to_index(numerator) // to_index(denominator)
    parts = [to_index(argument) for argument in dim.args]
    match dim:
        case sympy.Add():
            return index.total(parts)
        case sympy.Mul():
            return index.product(parts)
        case sympy.Pow():
            return index.product([parts[0]] * parts[1].offset)
        case sympy.Mod() | sympy_functions.Remainder():
            return parts[0] % parts[1]
        case sympy.Min():
            return reduce(index.minimum, parts)
        case sympy.Max():
            return reduce(index.maximum, parts)
        case sympy.floor():
            return parts[0]
        case sympy_functions.CommonExtent():
            return reduce(index.maximum, parts) * index.minimum(reduce(index.minimum, parts), 1)
        case sympy_functions.StretchGap():
            return _stretch_gap(parts[0], parts[1])
        case sympy_functions.BroadcastGap():
            return index.minimum(_stretch_gap(parts[0], parts[1]), _stretch_gap(parts[1], parts[0]))
    raise AssertionError(f"{dim} is not an integer expression")


def _stretch_gap(source: Index, target: Index) -> Index:
    """Distances, since the product of the two differences could overflow."""
    return index.minimum(*(index.maximum(source - end, end - source) for end in (target, 1)))
