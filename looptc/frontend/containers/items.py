"""How the items of a collection are held: each number, tag or array in an item has a column of its own."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import optree

from looptc.errors import TraceError
from looptc.frontend.flow.births import Birth, Births, home_of
from looptc.frontend.flow.carriers import companion_values, companions, converted, scalar_from
from looptc.frontend.flow.copied_objects import Copyable
from looptc.frontend.flow.paths import Leaf, end_path, flatten_value
from looptc.frontend.flow.state import PathMismatch, Rules, Slot, State
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import Encoded, is_whole
from looptc.frontend.tracer.labels import label_maker, options_of
from looptc.frontend.tracer.lessons import Lessons, Retrace
from looptc.frontend.tracer.scalars import SymbolicNumber
from looptc.frontend.tracer.widened import typed
from looptc.graph.nodes import NDArray, Node
from looptc.support.pytrees import flatten_tree

T = TypeVar("T")

_ITEM = "item"
_RULES = Rules("in one item", "in another", promotes=False, are_items=True)


@dataclass(frozen=True)
class Inner:
    """A leaf that is itself a list of fixed length, whose items are of this site's type."""

    site: Hashable
    # Makes the list of a table.
    wrap: Callable[[Any], Collection]


@dataclass(frozen=True)
class ItemType:
    """What all the items of a site's collections have in common. It outlives the attempt that found it.

    For each leaf, `forms` has an array's rank, an `Inner`, or None. `lists` has the sites of Python's lists.
    """

    state: State
    forms: tuple[int | Inner | None, ...]
    lists: tuple[Hashable, ...]

    @property
    def structure(self) -> optree.PyTreeSpec:
        return self.state.trees[_ITEM].structure

    @property
    def has_references(self) -> bool:
        """Whether an item holds something that can be changed, which two items could share."""
        return bool(self.lists) or any(form is not None for form in self.forms)

    def leaves(self) -> Iterator[tuple[Any, int | Inner | None]]:
        """Each leaf's slot or constant, and its form."""
        return zip(map(self.state.entries.get, self.state.trees[_ITEM].labels), self.forms, strict=True)

    def leaves_with(self, columns: Sequence[T]) -> Iterator[tuple[Any, int | Inner | None, list[T]]]:
        """As `leaves`, each with its own of the columns."""
        rest = iter(columns)
        return ((entry, form, [*islice(rest, width(entry, form))]) for entry, form in self.leaves())

    def item(self, values: Sequence[Any]) -> Any:
        """A list in it is a copy. To change that is to ask for its source to be native."""
        item = self.structure.unflatten(values)
        for container, site in zip(flatten_value(item)[2], self.lists, strict=True):
            current().part(Births)[id(container)] = Birth(container, site, None)
        return item


def _key(site: Hashable) -> Hashable:
    lessons = current().part(Lessons)
    while (other := lessons.recall(("same items", site))) is not None:
        site = other
    return site


def type_of(site: Hashable) -> ItemType | None:
    found: ItemType | None = current().part(Lessons).recall(("items", _key(site)))
    # Its lists were Python's own, and are no longer.
    return None if found and any(map(home_of, found.lists)) else found


def unify(site: Hashable, other: Hashable) -> None:
    if _key(site) != _key(other):
        raise current().part(Lessons).learn(("same items", _key(other)), _key(site))


def widened(site: Hashable, item: Any, refusal: Callable[[str], TraceError]) -> tuple[ItemType, list[Any]]:
    """The site's type, which holds this item too, and the item's leaves. A wider type means a new trace."""
    for leaf in flatten_tree(item, is_leaf=is_whole)[0]:
        # Their numbers alone would not share memory, or compare, as they do.
        if issubclass(type(leaf), Encoded | Copyable):
            raise refusal(f"an item that is a {leaf.__class__.__name__} cannot be compiled")
    leaves, structure, containers = flatten_value(item)
    known, births = type_of(site), current().part(Births)
    if any(type(x) is not list or id(x) not in births for x in containers):
        raise refusal("an item holds a container that cannot be compiled there")
    forms = tuple(_form(leaf, refusal) for leaf in leaves)
    path = end_path({_ITEM: structure.unflatten([*map(_as_scalar, leaves, forms)])})
    try:
        state = known.state.including(path) if known else State(_RULES).including(path).with_varying_scalars()
    except PathMismatch as error:
        raise refusal(str(error).partition("\n")[0]) from None
    for old, new in zip(known.forms, forms, strict=True) if known else ():
        if isinstance(old, Inner) and isinstance(new, Inner):
            unify(old.site, new.site)
        elif old != new:
            raise refusal("the items differ in rank")
    found = (
        replace(known, state=state)
        if known
        else ItemType(state, forms, tuple(births[id(x)].site for x in containers))
    )
    current().part(Lessons).note(("items", _key(site)), found)
    if known and _text_of(known.state) != _text_of(state):
        raise Retrace
    return found, leaves


def _text_of(state: State) -> list[Any]:
    """It is the same for two NaNs."""
    return [slot.kinds or slot.options or repr(slot) for slot in state.slots.values()]


def _form(leaf: Any, refusal: Callable[[str], TraceError]) -> int | Inner | None:
    if isinstance(leaf, Collection):
        return Inner(leaf.as_item().site, type(leaf))
    if isinstance(leaf, np.ndarray):
        return leaf.ndim
    if not (leaf is None or options_of(leaf) or Leaf.of(leaf).kind):
        raise refusal(f"an item that is a {leaf.__class__.__name__} cannot be compiled")
    return None


def _as_scalar(leaf: Any, form: int | Inner | None) -> Any:
    """What stands for the leaf when types are compared."""
    if form is not None:
        return "a list" if isinstance(form, Inner) else leaf.dtype.type(0)
    if isinstance(leaf, SymbolicNumber) and leaf.stands_for:
        leaf.stands_for[1].is_stale = True
        other = object.__new__(type(leaf))
        vars(other).update(vars(leaf), stands_for=None)
        return other
    return leaf


def scalar_parts(slot: Slot, value: Any) -> list[Node]:
    leaf = Leaf.of(value)
    return [converted(leaf, slot.kind.dtype), *companion_values(slot, leaf)]


def scalar_of(slot: Slot, parts: Sequence[Node]) -> Any:
    return scalar_from(slot, parts[0], parts[1:])


def width(entry: Slot | Leaf, form: int | Inner | None) -> int:
    """How many columns a leaf has."""
    if isinstance(form, Inner):
        inner = type_of(form.site)
        assert inner is not None
        return sum(width(*leaf) for leaf in inner.leaves())
    return 1 + len(companions(entry)) if isinstance(entry, Slot) else 0


def python_maker(kind: ItemType | None) -> Callable[..., list[Any]]:
    """A function of the number of items and the columns, which gives the items as Python has them."""
    if kind is None:
        return partial(_same, None)  # There are none.
    makers, widths = [], []
    for entry, form in kind.leaves():
        widths.append(width(entry, form))
        if isinstance(form, Inner):
            inner = type_of(form.site)
            assert inner is not None
            makers.append(partial(_lists, python_maker(inner)))
        elif isinstance(entry, Slot) and entry.options:
            makers.append(partial(_labels, label_maker(entry.options)))
        else:
            makers.append(partial(_values, entry) if isinstance(entry, Slot) else partial(_same, entry.value))
    return partial(_items, kind.structure, makers, widths)


def _items(
    structure: optree.PyTreeSpec,
    makers: Sequence[Callable[..., list[Any]]],
    widths: Sequence[int],
    count: int,
    *columns: NDArray,
) -> list[Any]:
    rest = iter(columns)
    leaves = [make(count, *(next(rest) for _ in range(n))) for make, n in zip(makers, widths, strict=True)]
    if structure.is_leaf():
        return leaves[0]
    rows = zip(*leaves, strict=True) if leaves else [()] * count
    is_tuple = structure.type is tuple and structure.is_one_level()
    return list(rows if is_tuple else map(structure.unflatten, rows))


def _same(value: Any, count: int) -> list[Any]:
    return [value] * count


def _labels(choose: Callable[[int], Any], count: int, codes: NDArray) -> list[Any]:
    return [*map(choose, codes.tolist())]


def _lists(make: Callable[..., list[Any]], count: int, *columns: NDArray) -> list[Any]:
    return [make(columns[0].shape[1], *(column[row] for column in columns)) for row in range(count)]


def _values(slot: Slot, count: int, column: NDArray, *parts: NDArray) -> list[Any]:
    if slot.kinds:
        return [typed(code, value, slot.kinds) for code, value in zip(parts[0], column, strict=True)]
    values: list[Any] = column.tolist() if slot.kind.is_weak else list(column)
    for position in np.flatnonzero(parts[0]).tolist() if parts else ():
        if slot.mixing:
            exact, dtype = (parts[1:] or [column])[0][position], slot.mixing.python_type
            exact = exact if dtype.kind == "c" else exact.real
            values[position] = slot.mixing.constant[0] if slot.mixing.constant else exact.astype(dtype).item()
        else:
            values[position] = (bool if column.dtype.kind == "i" else int)(values[position])
    return values
