"""Which arrays NumPy might keep in the same memory after paths have met.

A variable holds a copy of each path's array. That is right until one of two arrays that NumPy would
have in the same memory is written to, so those are made `rivals`, and reading the other is refused.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import permutations

from looptc.frontend.flow.paths import Path
from looptc.frontend.tracer.storage import Storage, WriteRefusal


@dataclass(frozen=True)
class Sharing:
    """For each label, the older memory that it may be, the other labels, and why it is read-only."""

    older: Mapping[str, frozenset[Storage]]
    pairs: frozenset[tuple[str, str]]
    refusals: Mapping[str, WriteRefusal]
    # Those that may be a captured array whose values are compiled in.
    frozen: frozenset[str] = frozenset()

    def __or__(self, other: Sharing) -> Sharing:
        older = {
            label: self.older.get(label, frozenset()) | other.older.get(label, frozenset())
            for label in {*self.older, *other.older}
        }
        return Sharing(
            older, self.pairs | other.pairs, {**other.refusals, **self.refusals}, self.frozen | other.frozen
        )

    def apply(self, storages: Mapping[str, Storage]) -> None:
        for label, storage in storages.items():
            storage.write_refusal, storage.is_frozen = self.refusals.get(label), label in self.frozen
            partners = [storages[right] for left, right in self.pairs if left == label and right in storages]
            storage.rivals = self.older.get(label, frozenset()).union(partners)
            for rival in self.older.get(label, ()):
                rival.rivals = frozenset(x for x in rival.rivals if x.home.is_open) | {storage}


def find_sharing(paths: Iterable[Path], labels: Collection[str]) -> Sharing:
    """Call it where the paths meet."""
    found = Sharing({}, frozenset(), {})
    for path in paths:
        storages = {label: x.storage for label, x in path.leaves.items() if x.storage and label in labels}
        reach = {label: storage.rivals | {storage} for label, storage in storages.items()}
        found |= Sharing(
            {label: frozenset(x for x in others if x.home.is_open) for label, others in reach.items()},
            frozenset((a, b) for a, b in permutations(storages, 2) if storages[b] in reach[a]),
            {label: storage.write_refusal for label, storage in storages.items() if storage.write_refusal},
            frozenset(label for label, storage in storages.items() if storage.is_frozen),
        )
    return found
