"""Index arithmetic as users see it: an int, or a sympy expression in their own names."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Atom, Index


def to_labelled(index: Index, labels: Mapping[str, str]) -> Dim:
    if index.constant is not None:
        return index.constant
    import sympy

    def convert(atom: Atom) -> Any:
        if isinstance(atom, str):
            return sympy.Symbol(labels[atom])
        left, right = (sympy.sympify(to_labelled(side, labels)) for side in (atom.left, atom.right))
        if atom.kind == "//":
            return sympy.floor(left / right)
        return {"%": sympy.Mod, "min": sympy.Min, "max": sympy.Max}[atom.kind](left, right)

    return sum(factor * prod(map(convert, monomial)) for monomial, factor in index.terms.items())
