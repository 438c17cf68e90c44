"""Finds a statement's reads that lie side by side wherever they fall, as an interpolation's ends do.

table[k], table[k + 1]   ->   one load of two elements for each lane, and two shuffles
"""

from __future__ import annotations

from collections import defaultdict

from looptc.ir.statements import Apply, Element, Expression, Number, Store, loads
from looptc.symbolic.index import ZERO, Atom, Compound, Index

_MOST_BYTES = 16
# A larger one may be part of a hash, and overflow when it is scaled to bytes.
_LARGEST_OFFSET = 1 << 24


def split_offset(subscript: Expression) -> tuple[Expression, Index]:
    """A subscript from data, as an expression and the number that is added to it."""
    match subscript:
        case Apply("add", (rest, Number(number))) if abs(int(number)) < _LARGEST_OFFSET:
            return rest, Index.of(int(number))
    return subscript, ZERO


def adjacent_reads(store: Store) -> dict[Element, list[Element]]:
    """For each such read, the two or four that are loaded together, in the order of their addresses."""
    groups: dict[object, dict[int, Element]] = defaultdict(dict)
    for element in loads(store):
        if not element.guard and (element.is_gather or element.address.compounds()):
            address = element.address.map_atoms(_least_quotient)
            data: list[tuple[Expression, Index]] = []
            for at, stride in zip(element.subscripts, element.buffer.byte_strides, strict=True):
                if not isinstance(at, Index):
                    rest, number = split_offset(at)
                    address, data = address + number * stride, [*data, (rest, stride)]
            groups[element.buffer, address - address.offset, *data][address.offset] = element
    found: dict[Element, list[Element]] = {}
    for members in groups.values():
        for offset, first in sorted(members.items(), key=lambda member: member[0]):
            size = first.dtype.itemsize
            for count in (4, 2):
                run = [members[at] for at in range(offset, offset + count * size, size) if at in members]
                if len(run) == count and count * size <= _MOST_BYTES and first not in found:
                    found |= dict.fromkeys(run, run)
    return found


def _least_quotient(atom: Atom) -> Index:
    """`(x - 1) // 2` is `(x + 1) // 2 - 1`."""
    if isinstance(atom, Compound) and atom.kind == "//" and (divisor := atom.right.constant):
        whole = atom.left.offset // divisor
        return (atom.left - whole * divisor) // divisor + whole
    return Index.of(atom)
