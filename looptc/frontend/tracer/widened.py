"""A scalar whose type depends on the path that was taken, where one tag cannot tell the types apart.

    v = single[i] if i % 2 else double[i]     # `v * 0.1` is rounded to float32 on one path

It is held in a type that is exact for them all, with a code for the one that it has.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, explain, is_traced
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.mixed import PYTHON_TYPES, Mixed, always_holds
from looptc.frontend.tracer.scalars import SymbolicFloat, SymbolicNumber, python_number, require_exact
from looptc.frontend.tracer.storage import Storage
from looptc.graph.nodes import DType, Node

CODE = np.dtype(np.uint8)


class Widened(Tracer):
    """Each of the `kinds` is one of Python's or NumPy's classes. The last is taken for the usual one."""

    def __init__(self, node: Node, code: Node, kinds: tuple[type, ...]) -> None:
        super().__init__(Storage(node, contiguous=True), is_scalar=True)
        self.code, self.kinds = code, kinds

    @property
    def dtype(self) -> DType:
        return (settled(self) if is_traced(sys._getframe(1)) else self).node.dtype

    def widest(self) -> Tracer:
        return new_result(self.node)

    def is_a(self, kind: type) -> Node:
        return current().builder.apply("equal", self.code, code_for(kind))

    def alternative(self, kind: type) -> Any:
        node = current().builder.cast(self.node, np.dtype(kind))
        return python_number(node) if kind in PYTHON_TYPES else new_result(node)


def settled(value: Mixed | Widened) -> Any:
    """For a use that needs one type. Python is left the calls in which that is not the usual one."""
    context = current()
    if not context.can_restart:
        return value.widest()
    is_other = context.builder.apply("logical_not", value.is_a(value.kinds[-1]))
    context.builder.fail_if(is_other, NeedsPython, explain("a type depends on the path that was taken"))
    return value.alternative(value.kinds[-1])


def require_unrounded(value: Any) -> None:
    """Before a float that stands for an int on some paths is shown as that int."""
    if isinstance(value, Widened | SymbolicFloat) and (value.may_be_rounded or current().has_rounded_int):
        kinds = kinds_of(value)
        if int in kinds and value.node.dtype.kind in "fc":
            require_exact(value.node, stands_for_int(value, kinds))


def stands_for_int(value: Any, kinds: tuple[type, ...]) -> Node:
    return current().builder.apply("equal", code_of(value, kinds), code_for(int))


def number_of(kind: type) -> int:
    """Python's types come first, each before those that it gives way to."""
    return [*PYTHON_TYPES].index(kind) if kind in PYTHON_TYPES else len(PYTHON_TYPES) + np.dtype(kind).num


def code_for(kind: type) -> Node:
    return current().builder.literal(CODE.type(number_of(kind)))


def kinds_of(value: Any) -> tuple[type, ...]:
    """For a number or an array."""
    if isinstance(value, Mixed | Widened):
        return value.kinds
    if isinstance(value, SymbolicNumber) and value.is_narrower is not None:
        return bool if isinstance(value, int) else int, value.__class__
    return (value.dtype.type if isinstance(value, np.ndarray | np.generic) else value.__class__,)


def code_of(value: Any, kinds: tuple[type, ...]) -> Node:
    """The value has those `kinds`, and may be of a scope that has ended."""
    if type(value) is Widened:
        return value.code
    if len(kinds) == 1:
        return code_for(*kinds)
    tag = value.tag if type(value) is Mixed else value.is_narrower
    return current().builder.apply("where", tag, *map(code_for, kinds))


def in_order(kinds: Iterable[type]) -> tuple[type, ...]:
    """Each once, with the latest of NumPy's last."""
    latest = {kind: position for position, kind in enumerate(kinds)}
    return tuple(sorted(latest, key=lambda kind: (kind not in PYTHON_TYPES, latest[kind])))


def needs_code(kinds: Collection[type]) -> bool:
    own = {kind for kind in kinds if kind in PYTHON_TYPES}
    if len(own) < len(kinds):
        return len(kinds) > 2 or (len(kinds) == 2 and not own)
    return {bool, float} <= own or (complex in own and len(own) > 1)


def of_kinds(node: Node, code: Node, kinds: tuple[type, ...]) -> Any:
    """The simplest value that can have these types."""
    value = Widened(node, code, kinds)
    if needs_code(kinds):
        return value
    if len(kinds) == 1:
        return value.alternative(*kinds)
    if kinds[1] in PYTHON_TYPES:
        narrower, wider = sorted(kinds, key=number_of)
        number = value.alternative(wider)
        number.is_narrower = value.is_a(narrower)
        return number
    own, python_type = value.alternative(kinds[1]).node, PYTHON_TYPES[kinds[0]]
    exact = None if always_holds(own.dtype, python_type) else current().builder.cast(node, python_type)
    return Mixed(own, value.is_a(kinds[0]), python_type, exact)


def typed(code: int, value: Any, kinds: Iterable[type]) -> Any:
    """After the call, the number itself. On a path that gave it no value it is 0, and is never used."""
    kind = next((kind for kind in kinds if number_of(kind) == code), bool)
    return kind(value if issubclass(kind, complex | np.complexfloating) else value.real)
