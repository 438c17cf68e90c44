"""Rows of items in native memory, from which every collection is made. No position is checked here."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from looptc.errors import EffectError, TraceError, explain
from looptc.frontend.containers.items import (
    Inner,
    ItemType,
    python_maker,
    scalar_of,
    scalar_parts,
    type_of,
    unify,
    widened,
)
from looptc.frontend.flow.births import Birth, Births, Home, refuse_site
from looptc.frontend.flow.paths import flatten_value
from looptc.frontend.flow.state import Slot
from looptc.frontend.tracer.array import Layout, Tracer, new_array
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.magnitudes import Magnitude
from looptc.frontend.tracer.operands import as_array, as_dim
from looptc.frontend.tracer.positions import data_integer
from looptc.frontend.tracer.scalars import DataInt, python_int
from looptc.frontend.tracer.storage import Storage
from looptc.graph import nodes
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import UNNAMED, Node, Variable
from looptc.graph.recorder import Scope
from looptc.graph.views import Reshaped, Sliced, ViewOp
from looptc.symbolic.dims import Dim, floor_divide

# No memory holds more items. A column that grows is read as if it had this many rows.
MAX_ROWS = 2**40


class Counter:
    """An int that stays within `[0, MAX_ROWS]`. It is 0 from the start, so any path may read it."""

    def __init__(self, name: str) -> None:
        self._variable, builder = Variable(name, INT64, ()), current().builder
        with builder.visit(builder.root):
            self.set(0)

    def get(self) -> Any:
        builder = current().builder
        number = DataInt(node := builder.read(self._variable), Magnitude.of(MAX_ROWS))
        number.as_size = lambda: builder.let(node, self._variable.name, 0, MAX_ROWS)
        return number

    def set(self, value: Any) -> None:
        builder = current().builder
        builder.store(self._variable, as_array(value).node)


@dataclass(frozen=True)
class Column:
    storage: Storage
    view_ops: tuple[ViewOp, ...] = ()

    def rows(self, start: Dim, count: Dim | None = None) -> Tracer:
        """A view of some rows, or with no count of the one row."""
        whole = Tracer(self.storage, self.view_ops)
        tail = whole.dims[1:]
        shape = (1 if count is None else count, *tail)
        part = whole.through(Sliced((start, *[0] * len(tail)), (1,) * len(shape), shape), Layout.CONTIGUOUS)
        return part.through(Reshaped(tail), Layout.CONTIGUOUS) if count is None else part


@dataclass(eq=False)
class Loans:
    """Arrays become items as copies. `witness` is their rival, and so is in doubt once one is written to."""

    witness: Storage
    # Whether Python might have one item twice, or as an array of the caller's.
    is_shared: bool = False
    others: list[Loans] = field(default_factory=list)


class ItemTable:
    """Its `count` is fixed if it is a dimension. The columns are made when the first item is traced.

    `owner` is the site that is given up if the table cannot do what is asked.
    """

    def __init__(self, site: Hashable, name: str, count: Dim | None, owner: Hashable = None) -> None:
        builder = current().builder
        self.site, self.name, self.owner, self.scope = site, name, owner or site, builder.scope
        if count is None and not current().part(Lessons).can_grow:
            raise self.refusal("a container that grows cannot be compiled for a GPU")
        current().part(Lessons).was_used = True
        self.count: Dim | Counter = (
            Counter("length" if name == UNNAMED else f"{name}_length") if count is None else count
        )
        self.columns: list[Column] | None = None
        # The table that it is an item of.
        self.outer: ItemTable | None = None
        self.is_borrowed = False
        # If it is known never to have more rows than this, it gets them at once.
        self.most_rows: int | None = None
        self.loans = Loans(Storage(builder.size_value(0), contiguous=True, is_witness=True))
        self._loops: list[Scope] = []
        self._resizings = 0
        if isinstance(self.count, Counter):
            self.count.set(0)

    def refusal(self, cause: str, advice: str = "") -> TraceError:
        return refuse_site(self.owner, explain(cause, advice))

    def need_ragged(self, kind: type, cause: str) -> TraceError:
        """For items that are lists or arrays, if they turn out to differ in length."""
        lessons, key = current().part(Lessons), ("ragged", self.site)
        return (
            lessons.learn(key, kind) if lessons.can_grow and not lessons.recall(key) else self.refusal(cause)
        )

    @property
    def size(self) -> Any:
        return self.count.get() if isinstance(self.count, Counter) else python_int(self.count)

    @property
    def is_fixed(self) -> bool:
        return not isinstance(self.count, Counter)

    @property
    def kind(self) -> ItemType | None:
        """None while no item has been traced, so that there can be none."""
        return None if self.columns is None else type_of(self.site)

    @property
    def has_lists(self) -> bool:
        return bool(self.kind and any(isinstance(form, Inner) for form in self.kind.forms))

    def at(self, position: Any) -> Any:
        builder, kind = current().builder, self.kind
        if kind is None or self.columns is None:
            raise builder.fail(IndexError, explain("list index out of range"))
        self.check_loans()
        row, values = self.row_at(position), list[Any]()
        for entry, form, own in kind.leaves_with(self.columns):
            views = [column.rows(row) for column in own]
            if isinstance(form, Inner):
                values.append(form.wrap(self._inner(form.site, views)))
            elif form is not None:
                values.append(self.lent(views[0]))
            else:
                values.append(scalar_of(entry, [x.node for x in views]) if own else entry.value)
        return kind.item(values)

    def put(self, position: Any, item: Any) -> None:
        parts = self.parts_of(item)
        row = self.row_at(position)
        for column, part in zip(self.columns or (), parts, strict=True):
            column.rows(row).write(part)

    def borrow(self, array: Tracer, item: Any) -> None:
        """Makes it a copy of one of the user's lists, whose items are all like this one."""
        widened(self.site, item, self.refusal)
        self.columns, self.is_borrowed = [Column(array.storage)], True

    def _require_own(self) -> None:
        if self.is_borrowed:
            raise EffectError(explain(f"a change to `{self.name}` cannot be compiled"))

    def prepare_for(self, item: Any) -> None:
        """Makes the columns, so that rows can be moved before the item is put."""
        kind, leaves = widened(self.site, item, self.refusal)
        if kind.has_references:
            raise self.refusal("only numbers and tuples of them can be put there")
        pairs = zip(kind.leaves(), leaves, strict=True)
        self._make_columns(
            [x for (slot, _), leaf in pairs if isinstance(slot, Slot) for x in scalar_parts(slot, leaf)]
        )

    def push(self, item: Any) -> None:
        parts, size = self.parts_of(item), self.size
        row = self.row_at(size)
        self.resize(size + 1, row + 1)
        for column, part in zip(self.columns or (), parts, strict=True):
            column.rows(row).write(part)

    def fill(self, items: Sequence[Any], count: Dim) -> None:
        """Gives a new table these items, repeated until there are `count`."""
        builder, rows, arrays = current().builder, [self.parts_of(item) for item in items], []
        for parts in zip(*rows, strict=True):
            tail, period = parts[0].shape, len(parts)
            block = builder.concatenate([builder.reshape(x, (1, *tail)) for x in parts], 0)
            if period > 1 and current().evaluator.origin(block) == Provenance.INDEX:
                block = builder.constant(current().evaluator.value(block))
            repeats = builder.broadcast_to(block, (floor_divide(count, period), period, *tail))
            arrays.append(new_array(builder.reshape(repeats, (count, *tail))))
        if count != len(items):
            if self.has_lists:
                raise self.refusal("a list holds another several times")
            self.loans.is_shared |= bool(self.kind and self.kind.has_references)
        if arrays:
            self.write(0, arrays)
        elif not self.is_fixed:
            self.resize(python_int(count))

    def copy_row(self, source: Any, target: Any) -> None:
        self._require_own()
        if self.has_lists:
            raise self.refusal("lists that are items cannot be moved")
        start, end = self.row_at(source), self.row_at(target)
        for column in self.columns or ():
            column.rows(end).write(column.rows(start).node)

    def note_resizing(self) -> None:
        self._resizings += 1
        if any(body.is_open for body in self._loops):
            raise current().part(Lessons).learn(("resized in loop", self.owner), True)

    def resize(self, size: Any, room: Dim | None = None) -> None:
        """`room` is given if the size may be larger than any before."""
        self.require_growing()
        assert isinstance(self.count, Counter)
        self.note_resizing()
        if room is not None and self.most_rows is None:
            self._reserve(room)
        self.count.set(size)

    def require_growing(self) -> None:
        self._require_own()
        if self.outer:
            raise self.outer.need_ragged(
                list, "this list is an item of another, and cannot change its length"
            )
        if not isinstance(self.count, Counter):
            raise current().part(Lessons).learn(("home", self.owner), Home.GROWING)

    @property
    def is_resized_in_loop(self) -> bool:
        return bool(current().part(Lessons).recall(("resized in loop", self.owner)))

    def watcher(self) -> Callable[[], None]:
        """For a loop over the table to call in its body. A generator's loop may start long after this."""
        resizings = self._resizings

        def note_loop() -> None:
            if isinstance(self.count, Counter) and not self.is_resized_in_loop:
                if self._resizings != resizings:
                    raise current().part(Lessons).learn(("resized in loop", self.owner), True)
                self._loops += current().builder.scope.loops[-1:]

        return note_loop

    def arrays(self, start: Any = 0, count: Any = None) -> list[Tracer]:
        """Copies of the columns, or of a part of them."""
        self.check_loans()
        extent = as_dim(self.size if count is None else count)
        return [_copy(column.rows(self.row_at(start), extent)) for column in self.columns or ()]

    def write(self, start: Any, arrays: Sequence[Tracer], keeps_size: bool = False) -> None:
        """Stores columns of the table's own types. One that grows then ends there, unless it `keeps_size`."""
        builder = current().builder
        self._require_own()
        self._make_columns([builder.full(x.dims[1:], x.dtype.type(0)) for x in arrays])
        row, count = self.row_at(start), arrays[0].dims[0] if arrays else 0
        if not (self.is_fixed or keeps_size):
            self.resize(python_int(row + count), row + count)
        for column, array in zip(self.columns or (), arrays, strict=True):
            column.rows(row, count).write(builder.conform(array.node, column.rows(row, count).dims))

    def admit(self, other: ItemTable) -> bool:
        """Prepares to take the other's rows. True if it has new columns for that."""
        if not self.scope.is_open:
            self.scope = self.loans.witness.home = current().builder.scope
        if other is self:
            return False
        unify(self.site, other.site)
        if other.has_lists or self.has_lists:
            raise other.refusal("lists that are items cannot be copied")
        if other.loans not in self.loans.others:
            self.loans.others.append(other.loans)
        is_new = self.columns is None and other.columns is not None
        if other.columns is not None:
            self._make_columns([column.rows(0).node for column in other.columns])
        return is_new

    def contents(self) -> tuple[Any, list[Tracer]]:
        return self.size, self.arrays()

    def restore(self, contents: tuple[Any, list[Tracer]]) -> None:
        size, arrays = contents
        if arrays:
            self.write(0, arrays)
        else:
            self.resize(size)

    def result(self) -> tuple[Callable[..., list[Any]], list[Any]]:
        """A function that gives the items in Python, and the values to call it with."""
        self.require_unshared()
        return python_maker(self.kind), [self.size, *self.arrays()]

    def require_unshared(self) -> None:
        if current().can_restart and any(x.is_shared for x in self._all_loans()):
            raise self.refusal(
                "a result holds arrays or lists that may be the same as others", "Store a `.copy()` of each."
            )

    @property
    def witnesses(self) -> list[Storage]:
        return [loans.witness for loans in self._all_loans()]

    def _all_loans(self) -> list[Loans]:
        found = [self.loans]
        for loans in found:
            found += [other for other in loans.others if other not in found]
        return found

    def check_loans(self) -> None:
        if any(witness.is_doubtful for witness in self.witnesses):
            raise self.refusal("an array is written to after it has become an item", "Store a `.copy()`.")

    def lent(self, view: Tracer) -> Tracer:
        array = _copy(view)
        array.storage.rivals = frozenset(self.witnesses)
        array.storage.forbid_writes("an array that is an item of a compiled container is written to", "")
        for witness in self.witnesses:
            witness.rivals |= {array.storage}
            array.storage.perhaps_shared |= witness.perhaps_shared
        return array

    def taken(self, array: Tracer) -> Node:
        storage, witness, loops = array.storage, self.loans.witness, current().builder.scope.loops
        is_callers = storage.position is not None or storage.origin is not None or storage.is_frozen
        is_repeated = bool(storage.witnesses) or storage.home.loops != loops
        self.loans.is_shared |= is_callers or is_repeated or bool(array.view_ops)
        for source in (storage, *storage.rivals - {witness}):
            source.rivals |= {witness}
            witness.perhaps_shared |= {source} if source.position is not None else set()
        return array.node

    def _inner(self, site: Hashable, views: Sequence[Tracer]) -> ItemTable:
        inner = ItemTable(site, self.name, views[0].dims[0], self.owner)
        inner.columns, inner.outer = [Column(view.storage, view.view_ops) for view in views], self
        return inner

    def parts_of(self, item: Any) -> list[Node]:
        """A value for each column."""
        self._require_own()
        table = getattr(item, "table", None) if isinstance(item, list) else None
        if (type(item) is list and not item) or (table and not (table.is_fixed and table.columns)):
            raise self.need_ragged(list, "this list cannot be an item of another")
        kind, leaves = widened(self.site, item, self.refusal)
        births, parts = current().part(Births), []
        for container in flatten_value(item)[2]:
            birth = births[id(container)]
            self.loans.is_shared |= birth.scope is None or birth.scope.loops != current().builder.scope.loops
            births[id(container)] = Birth(container, birth.site, None)
        for (entry, form), leaf in zip(kind.leaves(), leaves, strict=True):
            if isinstance(form, Inner):
                parts += [array.node for array in leaf.as_item().arrays()]
                leaf.move()
            elif form is not None:
                parts.append(self.taken(as_array(leaf)))
            elif isinstance(entry, Slot):
                parts += scalar_parts(entry, leaf)
        self._make_columns(parts, item.__class__ if isinstance(item, list | np.ndarray) else None)
        builder = current().builder
        return [
            builder.conform(x, column.rows(0).dims)
            for x, column in zip(parts, self.columns or (), strict=True)
        ]

    def _make_columns(self, row: Sequence[Node], sequence: type | None = None) -> None:
        """`sequence` is the class of an item that has a length."""
        builder, shapes = current().builder, current().shapes
        refusal = partial(self.need_ragged, sequence) if sequence else self.refusal
        if self.columns is not None:
            tails = [column.rows(0).dims for column in self.columns]
            if not all(
                shapes.equal(a, b) or (not shapes.is_scoped(a - b) and shapes.presume(a, "==", b))
                for tail, part in zip(tails, row, strict=True)
                for a, b in zip(tail, part.shape, strict=True)
            ):
                raise refusal("the items differ in shape")
            return
        is_growing = isinstance(self.count, Counter)
        home = builder.root if is_growing else self.scope
        if not all(shapes.scoped_names(dim) <= home.facts.symbols for x in row for dim in x.shape) or (
            is_growing and any(shapes.is_scoped(dim) for x in row for dim in x.shape)
        ):
            raise refusal("the shape of an item depends on the data")
        builder.retrace_loops_inside(self.scope)
        with builder.visit(home):
            self.columns = [Column(self._storage(part)) for part in row]
            if is_growing:
                self.most_rows = None if any(part.shape for part in row) else self.most_rows
                self._reserve(self.most_rows or 1)  # After a failure the first row may be read.

    def _storage(self, part: Node) -> Storage:
        builder = current().builder
        if isinstance(self.count, Counter):
            room = Node(nodes.Reserve(), (), (MAX_ROWS, *part.shape), part.dtype)
            return Storage(room, True, name=self.name, variable=Variable(self.name, part.dtype, None))
        return Storage(builder.full((self.count, *part.shape), part.dtype.type(0)), True, name=self.name)

    def _reserve(self, room: Dim) -> None:
        builder, stores = current().builder, []
        for storage in (column.storage for column in self.columns or ()):
            assert storage.variable is not None
            shape, dtype = (room, *storage.source.shape[1:]), storage.variable.dtype
            stores.append(
                (builder.target(storage.variable, shape), builder.node(nodes.Reserve(), (), shape, dtype))
            )
        builder.assign(stores)

    def row_at(self, position: Any) -> Dim:
        if (node := data_integer(position)) is None:
            return as_dim(position)
        builder = current().builder
        last = MAX_ROWS - 1 if isinstance(self.count, Counter) else self.count - 1
        return builder.let(builder.cast(node, INT64), "position", 0, last)


def _copy(view: Tracer) -> Tracer:
    """The cast does nothing. But a later slice cannot reach through it, to a column that has changed."""
    node = view.node
    return new_array(current().builder.node(nodes.Elementwise("cast"), [node], node.shape, node.dtype))
