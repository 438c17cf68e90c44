"""Writes a `Sort` as a stable radix sort, from the lowest digit up, in loops that a GPU's blocks share.

    for each byte of the keys:
        for tile: sort the tile by that byte; note where each of its values starts
        scan the tiles' counts of each value
        for tile: move each run of equal bytes to its place in the row

A tile is sorted four bits at a time. Each thread counts the digits in a run of keys, and one scan of all the
counts gives every key its place. A row that is sure to fit one tile is sorted there by all its digits.
Of many rows that are shorter still, a thread sorts each by exchanges.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from looptc.graph import nodes
from looptc.graph.bit_casts import bit_cast
from looptc.graph.builder import GraphBuilder
from looptc.graph.dtypes import INT64, UINT64, is_float
from looptc.graph.loop_writer import LoopWriter
from looptc.graph.nodes import DType, Node
from looptc.graph.program import Graph
from looptc.graph.recorder import Recorder
from looptc.graph.statements import Call, Statement, Statements, rebuilt
from looptc.support.lines import at_line
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Dim, Shape, element_count
from looptc.symbolic.facts import ALWAYS
from looptc.symbolic.index import Index, minimum
from looptc.symbolic.scoped import ScopedShapes
from looptc.targets.gpu import WARP

_INT32, _UINT32 = np.dtype(np.int32), np.dtype(np.uint32)
_PASS_BITS, _ROUND_BITS = 8, 4
_BINS, _DIGITS = 1 << _PASS_BITS, 1 << _ROUND_BITS
# A run's counts are four bits each, in one word. An odd length also keeps threads in different banks.
_LONGEST_RUN = 15
_MOST_THREADS = 256
# What 48 KiB of shared memory leaves beside the scan's tables.
_TILE_BYTES = 30 * 1024
# What a thread can hold of a row, and how many such threads beat a warp for each row.
_THREAD_BYTES, _MANY_ROWS = 256, 2048
# The counts of two digits go through the scan in the halves of one word.
_WORDS, _HALF_BITS = _DIGITS // 2, 16


@dataclass(frozen=True)
class _Tiling:
    threads: int
    run: int

    @property
    def size(self) -> int:
        return self.threads * self.run

    @staticmethod
    def of(length: int, item_bytes: int) -> _Tiling:
        """The least that holds a row of this length, or else the largest."""
        longest = min(_LONGEST_RUN, (_TILE_BYTES // _MOST_THREADS // item_bytes - 1) | 1)
        threads = WARP
        while threads < _MOST_THREADS and threads * longest < length:
            threads *= 2
        return _Tiling(threads, min(longest, -(-length // threads) | 1))


def fits_a_thread(shapes: Shapes, shape: Shape, item_bytes: int) -> bool:
    """Whether the rows are so short and so many that each does best in the registers of one thread."""
    *rows, length = shape
    is_short = isinstance(length, int) and length * item_bytes <= _THREAD_BYTES
    return is_short and shapes.estimate(*rows) >= _MANY_ROWS


def without_library_sorts(graph: Graph) -> Graph:
    """A trace that was made for a CPU calls NumPy's sort. Each such call becomes a `Sort`."""
    if not any(call.callee.sort for call in graph.calls()):
        return graph

    assert isinstance(graph.shapes, ScopedShapes)
    shapes = graph.shapes.copy()

    def as_sort(call: Call, sort: nodes.Sort) -> Statements:
        builder, (target,) = Recorder(shapes), call.targets
        values = call.operands[0] if call.operands else builder.read_part(target)
        builder.store(target, builder.node(sort, [values], target.shape, target.dtype))
        return builder.finish()

    def replaced(statement: Statement) -> Statements:
        if isinstance(statement, Call) and statement.callee.sort:
            return at_line(statement.where, partial(as_sort, statement, statement.callee.sort))
        return (rebuilt(statement, lambda node: node, in_turn),)

    def in_turn(body: Statements) -> Statements:
        return tuple(new for statement in body for new in replaced(statement))

    return replace(graph, statements=in_turn(graph.statements))


class RadixSort(LoopWriter):
    """What is sorted is a column of keys, and perhaps one of cargo: the positions, or the values."""

    def __init__(self, builder: Recorder, counters: Sequence[Dim], sort: nodes.Sort, values: Node) -> None:
        super().__init__(builder, counters)
        self._gives_order, self._is_batch = sort.gives_order, len(values.shape) > 1 or bool(counters)
        self._values = builder.reshape(values, (element_count(values.shape[:-1]), values.shape[-1]))
        self._place_type = self._type_of_places(values.shape[-1])
        # Equal floats can differ in their bits, so to keep their order they travel beside the keys.
        self._has_cargo = sort.gives_order or (sort.is_stable and is_float(values.dtype))
        cargo = [self._place_type if sort.gives_order else values.dtype] * self._has_cargo
        self._item_bytes = sum(max(4, dtype.itemsize) for dtype in (values.dtype, *cargo))

    def compute(self, *wholes: Node, most: Dim | None = None) -> None:
        """Two results are the keys and the cargo. `most` bounds values that are unsigned."""
        builder, shapes, length = self._builder, self._builder.shapes, self._values.shape[-1]
        results = [builder.reshape(whole, self._values.shape) for whole in wholes]
        size = self._values.dtype.itemsize if most is None else _bytes_of(most)
        likely = length if isinstance(length, int) else max(2 * shapes.estimate(length), WARP * _LONGEST_RUN)
        snug = _Tiling.of(likely, self._item_bytes)
        with builder.only_if(ALWAYS if shapes.proves(length - 1) else ((length - 1,),)):
            if isinstance(length, int) and fits_a_thread(shapes, self._values.shape, self._item_bytes):
                self._sort_in_registers(results, length)
            elif shapes.proves(snug.size - length):
                self._sort_short_rows(results, snug, size)
            elif isinstance(length, int) or not self._is_batch:
                self._sort_long_rows(results, size)
            else:
                # Many short rows would not fit in memory as whole tiles.
                with builder.only_if(((snug.size - length,),), partial(self._sort_long_rows, results, size)):
                    self._sort_short_rows(results, snug, size)

    def _columns(self, values: Node, places: Node) -> list[Node]:
        cargo = self._builder.cast(places, self._place_type) if self._gives_order else values
        return [_keys_of(self._builder, values, merges_equals=self._has_cargo), *[cargo] * self._has_cargo]

    def _finish(self, results: Sequence[Node], columns: Sequence[Node]) -> None:
        finished = self._builder.cast if self._has_cargo else partial(_values_of, self._builder)
        pairs = zip(results, columns[-len(results) :], strict=True)
        self._builder.assign([(result, finished(column, result.dtype)) for result, column in pairs])

    def _sort_in_registers(self, results: Sequence[Node], length: int) -> None:
        """An odd-even transposition sort. It is stable, and its rounds are one short loop."""
        builder = self._builder
        with self._points(self._values.shape[:1]) as (row,):
            with self._points((length,)) as (item,):
                columns = self._columns(builder.at(self._values, [row, item]), builder.size_value(item))
                held = [self._variable("held", column.dtype, (length,)) for column in columns]
                builder.assign([(builder.at(x, [item]), y) for x, y in zip(held, columns, strict=True)])
            with self._points(((length + 1) // 2,)):
                for first in (0, 1):
                    with self._points(((length - first) // 2,)) as (pair,):
                        self._exchange(
                            [[builder.at(x, [2 * pair + first + k]) for k in (0, 1)] for x in held]
                        )
            self._finish([builder.at(result, [row]) for result in results], [*map(self._now, held)])

    def _exchange(self, pairs: Sequence[Sequence[Node]]) -> None:
        """Puts two neighbours of each column in the order of the keys."""
        builder, (keys, *cargo) = self._builder, [[*map(self._now, pair)] for pair in pairs]
        values = [builder.apply(name, *keys) for name in ("minimum", "maximum")]
        for pair in cargo:
            values += [
                builder.apply("where", builder.apply("greater", *keys), *x) for x in (pair[::-1], pair)
            ]
        builder.assign([*zip((target for pair in pairs for target in pair), values, strict=True)])

    def _sort_short_rows(self, results: Sequence[Node], tiling: _Tiling, size: Dim) -> None:
        builder, (rows, length) = self._builder, self._values.shape
        with self._points((rows,)) as (row,):
            tile = self._loaded(
                tiling,
                0,
                lambda at: self._columns(builder.at(self._values, [row, at]), builder.size_value(at)),
            )
            self._sort_tile(tiling, tile, 0, 8 * size, [row])
            columns = [builder.slice(self._now(x), (0,), (1,), (length,)) for x in tile]
            self._finish([builder.at(result, [row]) for result in results], columns)

    def _sort_long_rows(self, results: Sequence[Node], size: Dim) -> None:
        builder, shape = self._builder, self._values.shape
        columns = self._columns(self._values, builder.broadcast(builder.iota(shape[1]), shape, [1]))
        is_in_place = len(results) > 1
        arrays = results if is_in_place else [self._variable("keys", x.dtype, shape) for x in columns]
        builder.assign([*zip(arrays, columns, strict=True)])
        with builder.loop("byte", 0, size) as byte:
            self._sort_by_byte(_Tiling.of(_TILE_BYTES, self._item_bytes), arrays, byte)
        if not is_in_place:
            self._finish(results, [*map(self._now, arrays)])

    def _sort_by_byte(self, tiling: _Tiling, arrays: Sequence[Node], byte: Dim) -> None:
        builder, size, (rows, length) = self._builder, tiling.size, arrays[0].shape
        tiles, shift = (length + size - 1) // size, byte * _PASS_BITS
        parted = [self._variable("tiles", array.dtype, (rows, tiles, size)) for array in arrays]
        starts = self._variable("starts", self._place_type, (rows, tiles, _BINS))
        with self._points((rows, tiles)) as (row, part):
            tile = self._loaded(
                tiling, part * size, lambda at: [self._now(builder.at(x, [row, at])) for x in arrays]
            )
            self._sort_tile(tiling, tile, shift, _PASS_BITS, [byte, row, part])
            builder.assign(
                [(builder.at(x, [row, part]), self._now(y)) for x, y in zip(parted, tile, strict=True)]
            )
            builder.store(builder.at(starts, [row, part]), self._starts(self._now(tile[0]), shift))
        moves = self._moves(self._now(starts), size)
        with self._points((rows, length)) as (row, item):
            part, place = item // size, item % size
            held = [builder.at(self._now(x), [row, part, place]) for x in parted]
            digit = builder.cast(self._digit(held[0], shift, _BINS), INT64)
            move = builder.gather(moves, [None] * 3, [*map(builder.size_value, (row, part)), digit])
            goal = builder.let(
                builder.apply("add", builder.cast(move, INT64), place), "position", 0, length - 1
            )
            for array, value in zip(arrays, held, strict=True):
                self._store_once(builder.at(array, [row]), goal, value, [byte])

    def _starts(self, keys: Node, shift: Dim) -> Node:
        """For each byte, how many of a sorted tile's are less. It is a binary search."""
        builder, (size,) = self._builder, keys.shape
        wanted, found = builder.cast(builder.iota(_BINS), _INT32), builder.full((_BINS,), np.int32(0))
        for bit in reversed(range(Index.of(size).offset.bit_length())):
            trial = builder.apply("minimum", builder.apply("add", found, 1 << bit), size)
            last = builder.cast(builder.apply("subtract", trial, 1), INT64)
            digit = self._digit(builder.gather(keys, [None], [last]), shift, _BINS)
            found = builder.apply("where", builder.apply("less", digit, wanted), trial, found)
        return builder.cast(found, self._place_type)

    def _moves(self, starts: Node, size: int) -> Node:
        """For each tile and byte, what turns a key's place in the tile into its place in the row."""
        builder, (rows, tiles, _) = self._builder, starts.shape
        moves = self._variable("moves", starts.dtype, starts.shape)
        passed = self._variable("passed", starts.dtype, (rows, _BINS))
        builder.store(passed, builder.reduce("sum", starts, [1]))
        with self._points((rows, _BINS, tiles)) as (row, byte, part):
            start, end = (builder.at(starts, [row, part, at]) for at in (byte, minimum(byte + 1, _BINS - 1)))
            end = builder.apply("where", builder.holds(((_BINS - 2 - byte,),)), end, size)
            total = builder.at(passed, [row, byte])
            builder.store(
                builder.at(moves, [row, part, byte]), builder.apply("subtract", self._now(total), start)
            )
            builder.store(
                total, builder.apply("add", self._now(total), builder.apply("subtract", end, start))
            )
        return self._now(moves)

    def _loaded(self, tiling: _Tiling, start: Dim, columns_at: Callable[[Dim], list[Node]]) -> list[Node]:
        """A tile of each column. Past the row's end the keys are the greatest, and so stay last."""
        builder, last = self._builder, self._values.shape[-1] - 1
        with self._points((tiling.size,)) as (item,):
            key, *cargo = columns_at(minimum(start + item, last))
            key = builder.apply(
                "where", builder.holds(((last - start - item,),)), key, np.iinfo(key.dtype).max
            )
            tile = [self._variable("tile", x.dtype, (tiling.size,)) for x in (key, *cargo)]
            builder.assign([(builder.at(x, [item]), y) for x, y in zip(tile, (key, *cargo), strict=True)])
        return tile

    def _sort_tile(
        self, tiling: _Tiling, tile: Sequence[Node], shift: Dim, bits: Dim, rounds: Sequence[Dim]
    ) -> None:
        builder, threads, run = self._builder, tiling.threads, tiling.run
        held = [self._variable("held", array.dtype, (threads, run)) for array in tile]
        ranks = self._variable("ranks", _UINT32, (threads, run))
        # In the order of their scan: by word, and then by thread. A row of them is two vectors.
        counts, before = (
            self._variable("counts", _UINT32, (threads, _WORDS)),
            self._variable("before", _UINT32, (threads,)),
        )

        def place_of(word: int, thread: Dim) -> list[Dim]:
            return [word * threads // _WORDS + thread // _WORDS, thread % _WORDS]

        seen, total = self._variable("seen", UINT64, ()), self._variable("total", _UINT32, ())
        with builder.loop("digit", 0, bits // _ROUND_BITS) as place:
            shift += place * _ROUND_BITS
            with self._points((threads,)) as (thread,):
                builder.store(seen, builder.filled(seen, 0))
                with self._points((run,)) as (item,):
                    own = [builder.at(self._now(array), [thread * run + item]) for array in tile]
                    builder.assign(
                        [(builder.at(x, [thread, item]), y) for x, y in zip(held, own, strict=True)]
                    )
                    digit = self._digit(self._now(builder.at(held[0], [thread, item])), shift, _DIGITS)
                    field = builder.cast(builder.apply("multiply", digit, _ROUND_BITS), UINT64)
                    builder.store(
                        builder.at(ranks, [thread, item]), self._field(self._now(seen), field, _DIGITS)
                    )
                    step = builder.apply("left_shift", builder.filled(field, 1), field)
                    builder.store(seen, builder.apply("add", self._now(seen), step))
                for word in range(_WORDS):
                    low, high = (
                        self._field(self._now(seen), k * _ROUND_BITS, _DIGITS) for k in (word, word + _WORDS)
                    )
                    both = builder.apply("bitwise_or", low, builder.apply("left_shift", high, _HALF_BITS))
                    builder.store(builder.at(counts, place_of(word, thread)), both)
            self._scan(counts, before, total)
            with self._points((threads, run)) as (thread, item):
                own = [self._now(builder.at(x, [thread, item])) for x in held]
                places = [place_of(word, thread) for word in range(_WORDS)]
                words = [
                    builder.apply(
                        "add", *(self._now(x) for x in (builder.at(counts, at), builder.at(before, at[:1])))
                    )
                    for at in places
                ]
                first = self._first_place(self._digit(own[0], shift, _DIGITS), words, self._now(total))
                goal = builder.apply("add", first, self._now(builder.at(ranks, [thread, item])))
                position = builder.let(builder.cast(goal, INT64), "position", 0, threads * run - 1)
                for array, value in zip(tile, own, strict=True):
                    self._store_once(array, position, value, [*rounds, place])

    def _scan(self, counts: Node, before: Node, total: Node) -> None:
        """Each count becomes the sum of the earlier ones in its row. `before` gets that of earlier rows."""
        builder = self._builder
        sums, row_sum = self._variable("sums", _UINT32, before.shape), self._variable("sum", _UINT32, ())
        own = self._variable("own", _UINT32, counts.shape[1:])
        with self._points(before.shape) as row:
            builder.store(own, self._now(builder.at(counts, row)))
            builder.store(row_sum, builder.filled(row_sum, 0))
            with self._points(own.shape) as item:
                count = self._now(builder.at(own, item))
                builder.assign(
                    [
                        (builder.at(own, item), self._now(row_sum)),
                        (row_sum, builder.apply("add", self._now(row_sum), count)),
                    ]
                )
            builder.store(builder.at(counts, row), self._now(own))
            builder.store(builder.at(sums, row), self._now(row_sum))
        builder.store(total, builder.filled(total, 0))
        with self._points(before.shape) as row:
            builder.store(builder.at(before, row), self._now(total))
            builder.store(total, builder.apply("add", self._now(total), self._now(builder.at(sums, row))))

    def _first_place(self, digit: Node, words: Sequence[Node], total: Node) -> Node:
        """Where a thread's first key with this digit goes. Selects keep the words in registers."""
        builder, bit = self._builder, 1
        while len(words) > 1:
            is_odd = builder.apply("not_equal", builder.apply("bitwise_and", digit, bit), 0)
            words = [
                builder.apply("where", is_odd, *pair) for pair in zip(words[1::2], words[::2], strict=True)
            ]
            bit *= 2
        # The digits of the high halves come after all those of the low ones.
        word = builder.apply("add", words[0], builder.apply("left_shift", total, _HALF_BITS))
        half = builder.apply("multiply", builder.apply("bitwise_and", digit, _WORDS), _HALF_BITS // _WORDS)
        return self._field(word, builder.cast(half, _UINT32), 1 << _HALF_BITS)

    def _digit(self, keys: Node, shift: Dim, radix: int) -> Node:
        builder = self._builder
        distance = builder.cast(builder.filled(keys, Index.of(shift)), keys.dtype)
        return builder.cast(self._field(keys, distance, radix), _INT32)

    def _field(self, words: Node, shift: Node | int, radix: int) -> Node:
        moved = self._builder.cast(self._builder.apply("right_shift", words, shift), _UINT32)
        return self._builder.apply("bitwise_and", moved, radix - 1)


def _bytes_of(most: Dim) -> Dim:
    """At least as many as hold the number. Each step of a symbolic one is a case for isl, so they are few."""
    if isinstance(most, int):
        return max(1, -(-most.bit_length() // 8))
    return 3 + 5 * minimum(most // (1 << 24), 1)


def _keys_of(builder: GraphBuilder, values: Node, merges_equals: bool) -> Node:
    """Unsigned integers in the values' order, with NaN last. Unless it merges, no two have one key."""
    dtype = np.dtype(f"u{values.dtype.itemsize}")
    bits, sign = bit_cast(builder, values, dtype), _sign_of(dtype)
    if not is_float(values.dtype):
        return builder.apply("bitwise_xor", bits, sign) if values.dtype.kind == "i" else bits
    infinity = _infinity_of(values.dtype)
    if merges_equals:
        size = builder.apply("bitwise_and", bits, sign - 1)
        bits = builder.apply("where", builder.apply("greater", size, infinity), infinity + 1, bits)
        bits = builder.apply("where", builder.apply("equal", size, 0), size, bits)
    is_negative = builder.apply("greater_equal", bits, sign)
    keys = builder.apply(
        "where", is_negative, builder.apply("invert", bits), builder.apply("bitwise_xor", bits, sign)
    )
    # Minus infinity becomes 0, so the NaNs that were below it wrap round to the top.
    return builder.apply("subtract", keys, sign - 1 - infinity)


def _values_of(builder: GraphBuilder, keys: Node, dtype: DType) -> Node:
    sign = _sign_of(dtype)
    if is_float(dtype):
        keys = builder.apply("add", keys, sign - 1 - _infinity_of(dtype))
        sides = builder.apply("invert", keys), builder.apply("bitwise_xor", keys, sign)
        return bit_cast(builder, builder.apply("where", builder.apply("less", keys, sign), *sides), dtype)
    return builder.cast(builder.apply("bitwise_xor", keys, sign) if dtype.kind == "i" else keys, dtype)


def _sign_of(dtype: DType) -> int:
    return 1 << 8 * dtype.itemsize - 1


def _infinity_of(dtype: DType) -> int:
    return int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}"))
