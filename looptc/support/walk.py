"""Traversals without recursion, so that depth is no limit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T", bound=Hashable)


def postorder(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> list[T]:
    """Everything reachable from the roots, once each. Children come first, unless they close a cycle."""
    order: list[T] = []
    seen: set[T] = set()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(children(root)))]
        while stack:
            item, remaining = stack[-1]
            for child in remaining:
                if child not in seen:
                    seen.add(child)
                    stack.append((child, iter(children(child))))
                    break
            else:
                order.append(item)
                stack.pop()
    return order


def nested_values(value: Any) -> Iterator[Any]:
    """What lies inside the tuples, lists, dicts and slices of a call's arguments."""
    pending = [value]
    while pending:
        value = pending.pop()
        kind = type(value)
        if issubclass(kind, (tuple, list)):
            pending.extend(value)
        elif kind is dict:
            pending.extend(value.values())
        elif kind is slice:
            pending += value.start, value.stop, value.step
        else:
            yield value
