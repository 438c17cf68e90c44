"""Which lists and dicts Python might have as one object after paths have met.

A container whose items differ from path to path is built anew there. That is right until it, or one that
it stands for, is changed, told apart by `is`, or returned beside the other.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from looptc.frontend.flow.paths import Path, flatten_value
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.traced import Traced
from looptc.graph.recorder import Scope


@dataclass(frozen=True, eq=False)
class ContainerCopy:
    """It `is_repeated` if some path had one of the `sources` under two names."""

    container: Any
    sources: list[Any]
    is_repeated: bool
    scope: Scope


class Copies(dict[int, ContainerCopy]):
    """By the container's identity."""

    def record(self, name: str, value: Any, paths: Sequence[Path]) -> None:
        holders = [path for path in paths if name in path.trees]
        counts = [Counter(map(id, path.containers)) for path in holders]
        for place, container in enumerate(flatten_value(value)[2]):
            sources = [path.trees[name].containers[place] for path in holders]
            is_repeated = any(own[id(source)] > 1 for own, source in zip(counts, sources, strict=True))
            self[id(container)] = ContainerCopy(container, sources, is_repeated, current().builder.scope)

    def come_round(self, head: Sequence[Any], ends: Sequence[Path]) -> None:
        """At a loop's head, a container may be any that the last trip ended with."""
        for container in head:
            self[id(container)].sources.extend(
                other for path in ends for other in path.containers if type(other) is type(container)
            )

    def possible(self, container: Any) -> dict[int, Any]:
        """The container, and all that it may stand for, by identity."""
        found, pending = {}, [container]
        while pending:
            if id(each := pending.pop()) not in found:
                found[id(each)] = each
                pending += self[id(each)].sources if id(each) in self else ()
        return found

    def stand_for(self, container: Any) -> bool:
        """Whether a copy that can still be read may be this other container."""
        return any(
            copy.scope.is_open and key != id(container) and id(container) in self.possible(copy.container)
            for key, copy in self.items()
        )


def common_container(name: str, paths: Sequence[Path]) -> Any | None:
    """The value that holds containers, if every path has this very one, with the items that it has now."""
    holders = [path for path in paths if name in path.trees]
    if not holders or not holders[0].trees[name].containers:
        return None
    value = holders[0].values[name]
    items, structure, containers = flatten_value(value)
    is_common = all(
        (tree := path.trees[name]).structure == structure
        and all(map(operator.is_, tree.containers, containers))
        and all(path.leaves[label].value is item for label, item in zip(tree.labels, items, strict=True))
        for path in holders
    )
    return value if is_common and all(x.scope.is_open for x in items if isinstance(x, Traced)) else None
