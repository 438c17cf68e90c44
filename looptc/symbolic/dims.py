"""Dimensions: plain ints, or index arithmetic once a size is symbolic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from math import gcd
from operator import and_
from typing import TypeAlias

from looptc.symbolic.index import Index, product

Dim: TypeAlias = int | Index
Shape: TypeAlias = tuple[Dim, ...]


def normalise(dim: Dim) -> Dim:
    """The one spelling of a dimension: an int if it is a number."""
    return dim if isinstance(dim, int) or dim.variables else dim.offset


def symbols_in(dims: Iterable[Dim]) -> frozenset[str]:
    return frozenset().union(*(dim.variables for dim in dims if isinstance(dim, Index)))


def element_count(shape: Iterable[Dim]) -> Dim:
    return normalise(product(map(Index.of, shape)))


def floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    """`dividend // divisor` in lowest terms, for a positive divisor."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    left, right = Index.of(dividend), Index.of(divisor)
    monomials, factors = zip(*left.terms.items(), *right.terms.items(), strict=True)
    common = Index({tuple(reduce(and_, map(Counter, monomials)).elements()): gcd(*factors)})
    return normalise(left.divide(common)[0] // right.divide(common)[0])


def show_shape(shape: Iterable[object]) -> str:
    texts = list(map(str, shape))
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"
