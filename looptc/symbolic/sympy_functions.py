"""Dimensions as users hold them: sympy expressions in their own names. sympy is slow to import."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from math import prod
from typing import Any

import sympy

from looptc.symbolic import index
from looptc.symbolic.dims import floor_divide
from looptc.symbolic.index import Atom, Index


class Remainder(sympy.Function):  # type: ignore[misc]
    """`left % right` for a positive divisor. sympy's `Mod` would rewrite it, and hide its range."""

    is_integer = is_nonnegative = True


class CommonExtent(sympy.Function):  # type: ignore[misc]
    """The extent that broadcastable extents stretch to: any of them that is not 1."""

    is_integer = is_nonnegative = True


_FUNCTIONS = {
    "//": lambda left, right: sympy.floor(left / right),
    "%": Remainder,
    "min": sympy.Min,
    "max": sympy.Max,
    "broadcast": CommonExtent,
}


def to_sympy(value: Index, symbol_of: Callable[[str], Any]) -> Any:
    def convert(atom: Atom) -> Any:
        if isinstance(atom, str):
            return symbol_of(atom)
        return _FUNCTIONS[atom.kind](to_sympy(atom.left, symbol_of), to_sympy(atom.right, symbol_of))

    return sympy.Add(*(factor * prod(map(convert, monomial)) for monomial, factor in value.terms.items()))


def from_sympy(value: Any, variable_of: Callable[[str], Index]) -> Index:
    if value.is_Integer or value.is_Symbol:
        return variable_of(value.name) if value.is_Symbol else Index.of(int(value))
    fraction = (value.args[0] if isinstance(value, sympy.floor) else value).as_numer_denom()
    if fraction[1] != 1:
        return Index.of(floor_divide(*(from_sympy(side, variable_of) for side in fraction)))
    parts = [from_sympy(argument, variable_of) for argument in value.args]
    match value:
        case sympy.Add() | sympy.floor():
            return index.total(parts)
        case sympy.Mul():
            return index.product(parts)
        case sympy.Pow():
            return index.product([parts[0]] * parts[1].offset)
        case sympy.Mod() | Remainder():
            return parts[0] % parts[1]
        case sympy.Min() | sympy.Max():
            return reduce(index.minimum if isinstance(value, sympy.Min) else index.maximum, parts)
        case CommonExtent():
            return index.broadcast(*parts)
    raise AssertionError(f"{value} is not an integer expression")


def labelled(value: Index, labels: Mapping[str, str]) -> Any:
    """In sympy's own functions alone."""
    named = to_sympy(value, lambda name: sympy.Symbol(labels[name])).replace(Remainder, sympy.Mod)
    return named.replace(CommonExtent, lambda a, b: sympy.Max(a, b) * sympy.Min(a, b, 1))
