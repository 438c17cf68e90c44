"""Takes a warp's sum of outer products with `mma.sync`.

The instruction gives lane `4 * g + t` two rows, which depend on `g` alone, by two columns, which depend
on `t` alone. A loop in which each lane sums such a tile can therefore use it, whichever rows and columns
those are. Only the operands are loaded in another way: each lane takes a quarter of the summed axis.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from looptc.codegen.gpu.context import KernelContext, ThreadCopy
from looptc.codegen.gpu.memory import Subscripts, ThreadAccessor, vector_of
from looptc.codegen.gpu.positions import at, written_out
from looptc.codegen.gpu.threads import THREAD
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F32
from looptc.ir.statements import Apply, Element, Store
from looptc.ir.syntax import Body, For, Run
from looptc.symbolic.index import Index
from looptc.targets.gpu import Gpu

T = TypeVar("T")

_LANE = Index.of(THREAD[0])
# Four neighbouring lanes hold the same rows.
_QUAD = 4


@dataclass(frozen=True)
class WarpProduct:
    """`sums` has the accumulator for each of the lane's rows and columns, in which loop `over` is free."""

    over: str
    depth: int
    rows: list[Element]
    columns: list[Element]
    sums: dict[tuple[int, int], Element]
    copy: ThreadCopy

    def emit(self, first: Index, accessor: ThreadAccessor) -> None:
        """Adds the products for `depth` iterations from `first`."""
        share = self.depth // _QUAD
        steps = [{self.over: first + _LANE % _QUAD * share + k} for k in range(share)]
        # A lane loads column `g` of the eight: one of the pair that the lanes with `t == g // 2` own.
        owner = {THREAD[0]: _LANE // (2 * _QUAD)}
        loaded = [
            _between(_moved(even, owner), _moved(odd, owner), _LANE // _QUAD % 2)
            for even, odd in _pairs(self.columns)
        ]
        lines = [[_moved(element, step) for step in steps] for element in (*self.rows, *loaded)]
        accessor.gather((element, self.copy) for line in lines for element in line)
        accessor.gather((element, self.copy) for element in self.sums.values())
        packed = [
            [
                vector_of(accessor.function, [accessor.load(e, self.copy) for e in pair])
                for pair in _pairs(line)
            ]
            for line in lines
        ]
        rows, columns = packed[: len(self.rows)], packed[len(self.rows) :]
        for i, (upper, lower) in enumerate(_pairs(rows)):
            left = [part for pair in zip(upper, lower, strict=True) for part in pair]
            for j, right in enumerate(columns):
                sums = [self.sums[2 * i + r, 2 * j + c] for r in range(2) for c in range(2)]
                results = _mma(self.depth, [*left, *right], [accessor.load(s, self.copy) for s in sums])
                for element, value in zip(sums, results, strict=True):
                    accessor.store(element, self.copy, value)
        accessor.flush()


def warp_product(node: For, trips: int | None, context: KernelContext, gpu: Gpu) -> WarpProduct | None:
    """None unless the loop is a full tile of that form, as at an edge it is not."""
    depth = 16 if gpu.capability >= 80 else 8
    if not context.whole_warp or trips is None or trips % depth or node.step != 1:
        return None
    terms = [term for copy in context.copies for term in _terms(node.body, copy.positions)]
    if any(term is None or node.loop.name in term[0].variables for term in terms):
        return None
    if any(copy.storage is not context.copies[0].storage for copy in context.copies):
        return None
    tile = [term for term in terms if term is not None]
    for side in (1, 2):
        rows = {term[side].subscripts: term[side] for term in tile}
        columns = {term[3 - side].subscripts: term[3 - side] for term in tile}
        row, column = ({key: k for k, key in enumerate(keys)} for keys in (rows, columns))
        sums = {(row[term[side].subscripts], column[term[3 - side].subscripts]): term[0] for term in tile}
        counts = {len(tile), len(sums), len(rows) * len(columns), len({s.subscripts for s in sums.values()})}
        is_tile = len(counts) == 1 and len(rows) % 2 == len(columns) % 2 == 0
        if is_tile and all(map(_is_row, rows.values())) and all(map(_is_column, columns.values())):
            copy = ThreadCopy({}, context.copies[0].storage)
            return WarpProduct(node.loop.name, depth, [*rows.values()], [*columns.values()], sums, copy)
    return None


def _terms(body: Body, positions: dict[str, Index]) -> Iterator[list[Element] | None]:
    """The accumulator and the two factors of each iteration, or None for anything else."""
    match body:
        case (For(loop, start, stop, 1, inner),) if written_out(loop):
            first, last = at(start, positions).constant, at(stop, positions).constant
            if first is not None and last is not None:
                for value in range(first, last):
                    yield from _terms(inner, {**positions, loop.name: Index.of(value)})
                return
        case (Run(_, Store(target, Apply("multiply", (Apply("cast", (a,)), Apply("cast", (b,)))), "sum")),):
            halves = [x for x in (a, b) if isinstance(x, Element) and x.dtype == np.float16]
            plain = [_moved(x, positions) for x in (target, *halves) if not (x.guard or x.is_gather)]
            if target.dtype == np.float32 and len(plain) == 3:
                yield plain
                return
    yield None


def _moved(element: Element, positions: dict[str, Index]) -> Element:
    return Element(element.buffer, tuple(at(subscript, positions) for subscript in element.indices))


def _between(even: Element, odd: Element, choice: Index) -> Element:
    pairs = zip(even.indices, odd.indices, strict=True)
    return Element(even.buffer, tuple(a + (b - a) * choice for a, b in pairs))


def _over_quad(element: Element) -> list[Subscripts]:
    """The subscripts in the four lanes of any quad, whose number stays a variable."""
    lanes = (_LANE * _QUAD + t for t in range(_QUAD))
    return [tuple(_moved(element, {THREAD[0]: lane}).indices) for lane in lanes]


def _is_row(element: Element) -> bool:
    return len(set(_over_quad(element))) == 1


def _is_column(element: Element) -> bool:
    return not any(THREAD[0] in index.variables for lane in _over_quad(element) for index in lane)


def _pairs(items: Sequence[T]) -> list[tuple[T, T]]:
    return list(zip(items[::2], items[1::2], strict=True))


def _mma(depth: int, factors: list[Value], sums: list[Value]) -> list[Value]:
    function, name = sums[0].function, f"llvm.nvvm.mma.m16n8k{depth}.row.col.f32.f32"
    result = f"{{{', '.join([F32.text] * len(sums))}}}"
    operands = [*(factor.bitcast(factor.type.as_float()) for factor in factors), *sums]
    types = ", ".join(operand.type.text for operand in operands)
    function.module.declarations.setdefault(name, f"declare {result} @{name}({types})")
    call = function.instruction(F32, f"call {result} @{name}({', '.join(map(str, operands))})")
    return [function.instruction(F32, f"extractvalue {result} {call.name}, {k}") for k in range(len(sums))]
