"""Takes a warp's sum of outer products with `mma.sync`.

The instruction gives lane `4 * g + t` two rows, which depend on `g` alone, by two columns, which depend
on `t` alone. A loop in which each lane sums such a tile can therefore use it, whichever rows and columns
those are. Only the operands are loaded in another way: lane `4 * g + t` takes a quarter of the terms of
line `g` among eight rows, or eight columns. `ldmatrix` does that for four registers at once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from looptc.codegen.gpu.context import KernelContext, ThreadCopy
from looptc.codegen.gpu.matrix_instructions import load_matrices, multiply, pick_bytes
from looptc.codegen.gpu.memory import Subscripts, ThreadAccessor
from looptc.codegen.gpu.positions import at, written_out
from looptc.codegen.gpu.threads import THREAD
from looptc.codegen.llvm.builder import Value, vector_of
from looptc.codegen.llvm.types import I32
from looptc.ir.statements import Element, factors_of
from looptc.ir.syntax import Body, For, Run
from looptc.symbolic.index import ZERO, Index
from looptc.targets.gpu import QUAD, VECTOR_BYTES, Gpu, Mma

T = TypeVar("T")

_LANE = Index.of(THREAD[0])
# The variable for one of a tile's lines, their number, and the most tiles that `ldmatrix` loads.
LINE, _LINES, _MOST_TILES = "#line", 8, 4


@dataclass(frozen=True)
class WarpProduct:
    """Each of `rows` and `columns` stands for eight, by `LINE`. Loop `over` is free in them.

    `sums` has the lane's accumulators, by its row and its column.
    """

    over: str
    mma: Mma
    rows: list[Element]
    columns: list[Element]
    sums: dict[tuple[int, int], Element]
    copy: ThreadCopy

    def emit(self, first: Index, accessor: ThreadAccessor) -> None:
        """Adds the products for the instruction's depth of iterations from `first`."""
        mma, tall = self.mma, self.mma.height // _LINES
        starts = [first + part * QUAD * mma.packed for part in range(mma.parts)]
        upright = [(row, start) for rows in _runs(self.rows, tall) for start in starts for row in rows]
        left = _runs(self._registers(upright, accessor), tall * mma.parts)
        right = _runs(self._registers([(c, s) for c in self.columns for s in starts], accessor), mma.parts)
        accessor.gather((element, self.copy) for element in self.sums.values())
        for i, rows in enumerate(left):
            for j, columns in enumerate(right):
                sums = [self.sums[tall * i + r, 2 * j + c] for r in range(tall) for c in range(2)]
                results = multiply(mma, rows, columns, [accessor.load(s, self.copy) for s in sums])
                for element, value in zip(sums, results, strict=True):
                    accessor.store(element, self.copy, value)
        accessor.flush()

    def _registers(self, tiles: Sequence[tuple[Element, Index]], accessor: ThreadAccessor) -> list[Value]:
        """One for each tile: eight lines, with the terms from a start."""
        registers: list[Value] = []
        for some in _runs(tiles, _MOST_TILES):
            whole = self._as_matrices(some, accessor) or self._as_byte_pairs(some, accessor)
            registers += whole or self._one_by_one(some, accessor)
        return registers

    def _one_by_one(self, tiles: Sequence[tuple[Element, Index]], accessor: ThreadAccessor) -> list[Value]:
        packed = self.mma.packed
        own = [
            moved(lines, {LINE: _LANE // QUAD, self.over: start + _LANE % QUAD * packed + k})
            for lines, start in tiles
            for k in range(packed)
        ]
        accessor.gather((element, self.copy) for element in own)
        values = [accessor.load(element, self.copy) for element in own]
        if packed == 1:
            return values
        return [vector_of(run).bitcast(I32) for run in _runs(values, packed)]

    def _as_matrices(self, tiles: Sequence[tuple[Element, Index]], accessor: ThreadAccessor) -> list[Value]:
        """Empty unless each tile is eight aligned vectors in shared memory: its lines, or else its terms."""
        size, which = tiles[0][0].dtype.itemsize, _LANE % _LINES
        for transposes in {1: [False], 2: [False, True]}.get(size, []) if len(tiles) != 3 else []:
            vectors = []
            for k in range(VECTOR_BYTES // size):
                line, term = (Index.of(k), which) if transposes else (which, Index.of(k))
                each = [moved(lines, {LINE: line, self.over: start + term}) for lines, start in tiles]
                vectors.append(_chosen(each, _LANE // _LINES))
            named = [element for element in vectors if element is not None]
            if len(named) == len(vectors) and (pointer := accessor.shared_vector(named, self.copy)):
                return load_matrices(pointer[0], len(tiles), transposes)
        return []

    def _as_byte_pairs(self, tiles: Sequence[tuple[Element, Index]], accessor: ThreadAccessor) -> list[Value]:
        """Empty unless the tiles are of bytes, in pairs whose lines alternate along a vector for each term.

        `ldmatrix` transposes only 16 bits at a time, which gives a lane two terms of both of its lines.
        """
        order = sorted(range(len(tiles)), key=lambda k: tiles[k][1].offset)
        pairs = _runs([tiles[k] for k in order], 2)
        if tiles[0][0].dtype.itemsize > 1 or len(tiles) % 2 or any(a[1] != b[1] for a, b in pairs):
            return []
        # Half of a quad takes its later terms first, so that a load's vectors are in different banks.
        row, half = _LANE % _LINES, _LANE // _LINES
        term = row // 2 * self.mma.packed + (half + row // QUAD) % 2 * 2 + row % 2
        vector = []
        for k in range(VECTOR_BYTES):
            sides = (pair[k % 2] for pair in pairs)
            each = [moved(lines, {LINE: Index.of(k // 2), self.over: start + term}) for lines, start in sides]
            vector.append(_between(each[0], each[-1], half // 2 % 2))
        if not (pointer := accessor.shared_vector(vector, self.copy)):
            return []
        words = load_matrices(pointer[0], len(tiles), transposes=True)
        is_swapped = accessor.index(_LANE % QUAD // 2, self.copy).ne(0)
        evens = is_swapped.select(accessor.function.constant(I32, 0x2064), 0x6420)
        picked = [pick_bytes(low, high, evens + odd) for low, high in _runs(words, 2) for odd in (0, 0x1111)]
        return [picked[order.index(k)] for k in range(len(tiles))]


def warp_product(node: For, trips: int | None, context: KernelContext, gpu: Gpu) -> WarpProduct | None:
    """None unless the loop is a full tile of that form, as at an edge it is not."""
    if not context.whole_warp or trips is None or node.step != 1:
        return None
    terms = [term for copy in context.copies for term in _terms(node.body, copy.positions)]
    if not terms or any(term is None or node.loop.name in term[0].variables for term in terms):
        return None
    if any(copy.storage is not context.copies[0].storage for copy in context.copies):
        return None
    tile = [term for term in terms if term is not None]
    mma = gpu.mma(tile[0][1].dtype, tile[0][0].dtype)
    if mma is None or trips % mma.depth:
        return None
    for side in (1, 2):
        rows = {term[side].subscripts: term[side] for term in tile}
        columns = {term[3 - side].subscripts: term[3 - side] for term in tile}
        row, column = ({key: k for k, key in enumerate(keys)} for keys in (rows, columns))
        sums = {(row[term[side].subscripts], column[term[3 - side].subscripts]): term[0] for term in tile}
        counts = {len(tile), len(sums), len(rows) * len(columns), len({s.subscripts for s in sums.values()})}
        is_tile = len(counts) == 1 and len(rows) % 2 == len(columns) % 2 == 0
        if is_tile and all(map(_is_row, rows.values())) and all(map(_is_column, columns.values())):
            line = Index.of(LINE)
            eight_rows = [moved(one, {THREAD[0]: line * QUAD}) for one in rows.values()]
            # Column `g` of the eight is one of the pair that the lanes with `t == g // 2` own.
            pairs = _runs([moved(one, {THREAD[0]: line // 2}) for one in columns.values()], 2)
            eight_columns = [_between(even, odd, line % 2) for even, odd in pairs]
            copy = ThreadCopy({}, context.copies[0].storage)
            return WarpProduct(node.loop.name, mma, eight_rows, eight_columns, sums, copy)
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
        case (Run(_, statement),) if parts := factors_of(statement):
            if parts[1].dtype == parts[2].dtype and not any(x.guard or x.is_gather for x in parts):
                yield [moved(x, positions) for x in parts]
                return
    yield None


def moved(element: Element, positions: dict[str, Index]) -> Element:
    return Element(element.buffer, tuple(at(subscript, positions) for subscript in element.indices))


def _between(even: Element, odd: Element, choice: Index) -> Element:
    pairs = zip(even.indices, odd.indices, strict=True)
    return Element(even.buffer, tuple(a + (b - a) * choice for a, b in pairs))


def _chosen(elements: Sequence[Element], number: Index) -> Element | None:
    """The one of one, two or four elements that `number` picks, if they stand at even distances."""
    if len(elements) < _MOST_TILES:
        return _between(elements[0], elements[-1], number % 2)
    corners = list(zip(*(element.indices for element in elements), strict=True))
    if any(a + d - b - c != ZERO for a, b, c, d in corners):
        return None
    picked = (a + (b - a) * (number % 2) + (c - a) * (number // 2) for a, b, c, _ in corners)
    return Element(elements[0].buffer, tuple(picked))


def _over_quad(element: Element) -> list[Subscripts]:
    """The subscripts in the four lanes of any quad, whose number stays a variable."""
    lanes = (_LANE * QUAD + t for t in range(QUAD))
    return [tuple(moved(element, {THREAD[0]: lane}).indices) for lane in lanes]


def _is_row(element: Element) -> bool:
    return len(set(_over_quad(element))) == 1


def _is_column(element: Element) -> bool:
    return not any(THREAD[0] in index.variables for lane in _over_quad(element) for index in lane)


def _runs(items: Sequence[T], length: int) -> list[Sequence[T]]:
    return [items[first : first + length] for first in range(0, len(items), length)]
