"""The notation of `np.einsum`, and the order in which its operands are contracted."""

from __future__ import annotations

import itertools
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, TypeAlias

from looptc.errors import ShapeError, explain

# A letter for each named axis. An axis under the ellipsis is its place from the end, in digits.
Labels: TypeAlias = tuple[str, ...]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_EXAMPLE = 'Write letters for axes, and at most one "..." in each term, as in "...ij,jk->...ik".'


def as_text(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, from either of NumPy's two ways to give them."""
    if arguments and isinstance(arguments[0], str):
        return arguments[0], arguments[1:]

    def term(numbers: Sequence[Any]) -> str:
        if not all(number is Ellipsis or 0 <= number < len(_LETTERS) for number in numbers):
            raise ShapeError(explain(f"a subscript of np.einsum is not in the range [0, {len(_LETTERS)})"))
        return "".join("..." if number is Ellipsis else _LETTERS[number] for number in numbers)

    pairs = len(arguments) // 2
    output = f"->{term(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(term, arguments[1 : 2 * pairs : 2])) + output, arguments[: 2 * pairs : 2]


def parse(text: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of each operand's axes, and those of the result's."""
    given, arrow, wanted = text.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(ranks):
        raise ShapeError(explain(f"{text!r} is for {len(terms)} operands, but np.einsum got {len(ranks)}"))
    inputs = []
    for position, (term, rank) in enumerate(zip(terms, ranks, strict=True)):
        inputs.append(_labels(term, rank - len(term.replace("...", ""))))
        if len(inputs[-1]) != rank:
            cause = f"the subscripts {term!r} do not fit operand {position}, which has {rank} axes"
            raise ShapeError(explain(cause, _EXAMPLE))
    counts = Counter(label for labels in inputs for label in labels)
    unnamed = sum(label.isdigit() for label in counts)
    if not arrow:
        wanted = "..." + "".join(sorted(x for x, count in counts.items() if count == 1 and x.isalpha()))
    output = _labels(wanted, unnamed)
    if unnamed and "..." not in wanted:
        raise ShapeError(explain(f'the result of {text!r} has no "..." for the axes that are not named'))
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        cause = f"each subscript of the result of {text!r} must appear there once, and in some operand"
        raise ShapeError(explain(cause))
    return inputs, output


def _labels(term: str, unnamed: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise ShapeError(explain(f"{term!r} is not a term of np.einsum", _EXAMPLE))
    return (*before, *map(str, range(unnamed if ellipsis else 0, 0, -1)), *after)


def next_pair(terms: Sequence[Labels], output: Labels, sizes: Mapping[str, int]) -> tuple[int, int]:
    """The two terms whose product shrinks the operands most, and of those the one that takes least work."""

    def count(labels: set[str]) -> int:
        return prod(sizes[label] for label in labels)

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        left, right = (set(terms[k]) for k in pair)
        needed = set(output).union(*(term for k, term in enumerate(terms) if k not in pair))
        return count((left | right) & needed) - count(left) - count(right), count(left | right)

    return min(itertools.combinations(range(len(terms)), 2), key=cost)
