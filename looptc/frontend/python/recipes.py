"""How Python makes a traced value again from arrays and numbers, after a call or in a callback."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from looptc.frontend.containers.lists import Tabled
from looptc.frontend.numpy.real_or_complex import RealOrComplex
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import Encoded
from looptc.frontend.tracer.labels import Label, label_maker
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import SymbolicNumber, number_node
from looptc.frontend.tracer.widened import Widened, require_unrounded, typed
from looptc.graph.dtypes import BOOL, INT64
from looptc.graph.nodes import Node
from looptc.runtime.results import FromChoice, FromOutput, FromParts, ResultSource


def recipe_for(
    value: Any, output: Callable[[Node], int], of_part: Callable[[Any], ResultSource]
) -> ResultSource | None:
    """None for a plain array, and for what is not traced. `output` numbers a node that Python is to get.

    A snapshot, which may be exported, gives a scalar one type, whichever path it took.
    """
    keeps_types = current().is_variant
    if isinstance(value, Tabled | Encoded):
        make, parts = value.result() if isinstance(value, Tabled) else (value.maker(), value.parts)
        return FromParts(make, tuple(map(of_part, parts)))
    if type(value) is Label:
        return FromParts(label_maker(value.options), (FromOutput(output(value.code)),))
    require_unrounded(value)
    if isinstance(value, Widened) and keeps_types:
        both = FromOutput(output(value.code)), FromOutput(output(value.node))
        return FromParts(partial(_typed, kinds=value.kinds), both)
    if isinstance(value, SymbolicNumber):
        number = FromOutput(output(node := number_node(value)), is_python_number=True)
        if value.is_narrower is None or not keeps_types:
            return number
        narrower = current().builder.cast(node, BOOL if node.dtype == INT64 else INT64)
        return FromChoice(output(value.is_narrower), FromOutput(output(narrower), True), number)
    if isinstance(value, RealOrComplex):
        return FromChoice(output(value.is_real.node), of_part(value.if_real), of_part(value.if_complex))
    if isinstance(value, Mixed) and keeps_types:
        other = FromOutput(output(value.node))
        return FromChoice(
            output(value.tag), FromOutput(output(as_array(value.python_side).node), True), other
        )
    return of_part(value.widest()) if isinstance(value, Mixed) else None


def _typed(code: Any, value: Any, kinds: tuple[type, ...]) -> Any:
    """The two outputs may be on a GPU."""
    return typed(code.item(), value.item(), kinds)
