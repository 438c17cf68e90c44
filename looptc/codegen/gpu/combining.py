"""Starts each thread's partial results, and combines those of a group: by shuffles, then between warps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import TypeAlias

from looptc.codegen.expressions import combine, constant
from looptc.codegen.gpu.layout import KernelLayout
from looptc.codegen.gpu.memory import ThreadAccessor
from looptc.codegen.gpu.partials import Partial
from looptc.codegen.gpu.threads import ThreadGroup
from looptc.codegen.llvm.builder import Value
from looptc.graph.operations import neutral
from looptc.ir.statements import Element
from looptc.symbolic.index import Index
from looptc.targets.gpu import WARP

_Merge: TypeAlias = Callable[[Value, Value], Value]


def start_partials(partials: Sequence[Partial], accessor: ThreadAccessor) -> None:
    (copy,) = accessor.context.copies
    for one in partials:
        for _, element in _elements(one):
            accessor.store(element, copy, constant(accessor.function, neutral(one.reduction, element.dtype)))
    accessor.flush()


def combine_partials(
    partials: Sequence[Partial], accessor: ThreadAccessor, group: ThreadGroup, layout: KernelLayout
) -> None:
    """Leaves the group's totals in the partial results of each of its threads."""
    context = accessor.context
    (copy,) = context.copies
    totals: dict[Element, Value] = {}
    slots: dict[Element, tuple[Partial, Index]] = {}
    warps = -(-layout.block.count() // WARP)
    for one in partials:
        # Of two zeros with different signs, max and min may give either.
        commutes = one.reduction not in ("max", "min") or one.buffer.dtype.kind != "f"
        for number, element in _elements(one):
            totals[element] = group.combine_in_warp(accessor.load(element, copy), _merge(one), commutes)
            slots[element] = one, Index.of(number * warps)
    if group.count > WARP:
        rank, per_group = layout.block.rank(), group.count // WARP

        def slot(element: Element, warp: Index) -> Element:
            one, first = slots[element]
            return Element(layout.staging[one.buffer], (first + warp,))

        if context.trips > 1:
            # Some threads may still be reading the previous trip's results.
            group.wait()
        with context.only_if(((-(rank % WARP),),)):
            for element, value in totals.items():
                accessor.store(slot(element, rank // WARP), copy, value)
            accessor.flush()
        group.wait()
        first = rank // group.count * per_group if group.count < layout.block.count() else Index.of(0)
        for element in totals:
            sources = [slot(element, first + warp) for warp in range(per_group)]
            accessor.gather((source, copy) for source in sources)
            totals[element] = _pairwise([accessor.load(s, copy) for s in sources], _merge(slots[element][0]))
    for element, value in totals.items():
        accessor.store(element, copy, value)
    accessor.flush()


def _elements(one: Partial) -> Iterator[tuple[int, Element]]:
    places = product(*(range(extent.offset) for extent in one.buffer.shape))
    return enumerate(Element(one.buffer, tuple(map(Index.of, place))) for place in places)


def _merge(one: Partial) -> _Merge:
    return partial(combine, one.reduction, one.buffer.dtype)


def _pairwise(values: Sequence[Value], merge: _Merge) -> Value:
    half = len(values) // 2
    return merge(_pairwise(values[:half], merge), _pairwise(values[half:], merge)) if half else values[0]
