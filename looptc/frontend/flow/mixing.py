"""What is known of the Python numbers that reach a variable, which may hold NumPy's scalars too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.frontend.flow.paths import Leaf
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.mixed import PYTHON_TYPES, Mixed, always_holds, holds
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import SymbolicNumber
from looptc.graph.nodes import DType, Node
from looptc.graph.recorder import Scope


@dataclass(frozen=True)
class Mixing:
    """The arguments of a `Mixed`, but for its nodes. `constant` has the one value, if there is only one."""

    python_type: DType
    constant: tuple[Any, ...]
    needs_exact: bool


@dataclass(frozen=True)
class PythonNumbers:
    """They are among `constants`, or of the types `held_by`. `dtype` holds them all.

    `premises` are the bodies of loops whose first values have been taken for their only ones.
    """

    dtype: DType
    constants: frozenset[Any] = frozenset()
    held_by: frozenset[DType] = frozenset()
    premises: frozenset[Scope] = frozenset()

    @staticmethod
    def of(leaf: Leaf) -> PythonNumbers | None:
        value = leaf.value
        if type(value) is Mixed:
            if value.exact is None or isinstance(value.exact, Node):
                held_by = leaf.kind.dtype if leaf.kind and value.fits else value.python_type
                return PythonNumbers(value.python_type, held_by=frozenset([held_by]))
            value = value.exact
        if type(value) in PYTHON_TYPES:
            return PythonNumbers(PYTHON_TYPES[type(value)], frozenset([value]))
        if not issubclass(type(value), SymbolicNumber):
            return None
        dtype = PYTHON_TYPES[value.__class__]
        if value.stands_for is None:
            return PythonNumbers(dtype, held_by=frozenset([dtype]))
        return PythonNumbers(dtype, value.stands_for[0], premises=frozenset(value.stands_for[1:]))

    def __or__(self, other: PythonNumbers | None) -> PythonNumbers:
        if other is None:
            return self
        dtype = np.result_type(self.dtype, other.dtype)
        return PythonNumbers(
            dtype,
            self.constants | other.constants,
            self.held_by | other.held_by,
            self.premises | other.premises,
        )

    __ror__ = __or__

    def mixing_with(self, dtype: DType) -> Mixing:
        for body in self.premises:
            body.is_stale = True
        if len(self.constants) == 1 and not self.held_by:
            return Mixing(self.dtype, (self.dtype.type(*self.constants).item(),), needs_exact=False)
        fit = all(holds(dtype, x) for x in self.constants)
        fit = fit and all(
            np.can_cast(kind, dtype) and (kind != self.dtype or always_holds(dtype, kind))
            for kind in self.held_by
        )
        return Mixing(self.dtype, (), needs_exact=not fit)


def parts_of(leaf: Leaf, mixing: Mixing) -> list[Node]:
    """A value's tag, and the number itself if the variable cannot hold it."""
    builder, value = current().builder, leaf.value
    is_python = leaf.kind is not None and leaf.kind.is_weak
    tag = value.tag if type(value) is Mixed else builder.literal(np.bool_(is_python))
    if not mixing.needs_exact:
        return [tag]
    exact = leaf.node if is_python else None
    if exact is None:
        exact = leaf.exact or as_array(value if is_python else 0).node
    return [tag, builder.cast(exact, mixing.python_type)]


def mixed_from(node: Node, parts: list[Node], mixing: Mixing) -> Mixed:
    return Mixed(node, parts[0], mixing.python_type, *(mixing.constant or parts[1:]))


def may_be_narrower(leaf: Leaf, dtype: DType) -> bool:
    """Whether a Python number that is held in `dtype` may be of a narrower type of Python's."""
    is_weak = leaf.kind is not None and leaf.kind.is_weak
    return is_weak and dtype.kind in "if" and _narrower_tag(leaf, dtype) is not False


def narrower_tag(leaf: Leaf, dtype: DType) -> Node:
    tag = _narrower_tag(leaf, dtype)
    return current().builder.literal(np.bool_(tag)) if isinstance(tag, bool) else tag


def _narrower_tag(leaf: Leaf, dtype: DType) -> Node | bool:
    assert leaf.kind is not None
    return leaf.kind.dtype != dtype or (getattr(leaf.value, "is_narrower", None) or False)
