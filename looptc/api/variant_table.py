"""A function's variants, with their native entries sorted by how a call passes its arguments."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import optree

from looptc.api.compiled import Compiled
from looptc.api.handles import record_of
from looptc.runtime.signature import StaticArgument
from looptc.support.weak import Weak

Entries: TypeAlias = tuple[Callable[..., Any], ...]


@dataclass(frozen=True, eq=False)
class _VariantRow:
    """`route` is the call's keywords, or its structure if it nests. None keeps calls from its entry."""

    variant: Compiled
    route: Hashable
    watchers: tuple[object, ...]


class VariantTable:
    """A variant is dropped when an object that it is for is freed.

    That can happen on any thread at any time, where waiting for a lock could hang. Calls take none either.
    So `_rows` changes only in single steps, and the rest is made from it and replaced, never changed.
    """

    def __init__(self) -> None:
        self._rows: dict[int, _VariantRow] = {}
        # How many were ever added, and the name of the argument whose end dropped the latest to go.
        self.made = 0
        self.freed_name: str | None = None
        # The oldest comes first, so static code stays in use beside the symbolic code that follows it.
        self.alive: tuple[Compiled, ...] = ()
        self.positional: Entries = ()
        self.by_route: dict[Hashable, Entries] = {}

    def add(self, variant: Compiled, structure: optree.PyTreeSpec | None) -> None:
        """Call it with the compiler's lock held. With no structure, calls do not try the variant's entry."""
        self.made += 1
        watchers = tuple(
            argument.value.when_freed(self._dropper(self.made, argument.name))
            for argument in record_of(variant).executable.trace.arguments
            if isinstance(argument, StaticArgument) and isinstance(argument.value, Weak)
        )
        self._rows[self.made] = _VariantRow(
            variant, None if structure is None else _route(structure), watchers
        )
        self._publish()

    def _dropper(self, number: int, name: str) -> Callable[[object], None]:
        # A cycle through the callback would keep the code loaded after `clear_cache`.
        owner = weakref.ref(self)

        def drop(_: object) -> None:
            if (variants := owner()) is not None:
                variants._rows.pop(number, None)
                variants.freed_name = name
                variants._publish()

        return drop

    def _publish(self) -> None:
        published = None
        # If the rows change meanwhile, this may have overwritten what was made from the newer ones.
        while published != (rows := list(self._rows.values())):
            by_route: dict[Hashable, list[Callable[..., Any]]] = {}
            for row in rows:
                if row.route is not None:
                    by_route.setdefault(row.route, []).append(record_of(row.variant).executable.entry)
            self.alive = tuple(row.variant for row in rows)
            self.positional = tuple(by_route.pop((), ()))
            self.by_route = {route: tuple(entries) for route, entries in by_route.items()}
            published = rows


def _route(structure: optree.PyTreeSpec) -> Hashable:
    positions = list(range(structure.num_leaves))
    call: Any = structure.unflatten(positions)
    return tuple(call[1]) if [*call[0], *call[1].values()] == positions else structure
