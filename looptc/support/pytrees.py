"""Nested arguments and results as flat lists of leaves."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Number
from typing import Any

import optree

from looptc.errors import UnusableArgument, explain

MUTABLE_NODES = (list, dict, OrderedDict, defaultdict, deque)
_NAMESPACE = "looptc"
_CALLS = "looptc.calls"

# A function can see the order of a dict. optree's switch for keeping it is not thread-safe, so it is
# turned on once, for these namespaces alone, and stays on.
_ordered_dicts = ExitStack()
for _name in (_NAMESPACE, _CALLS):
    _ordered_dicts.enter_context(optree.dict_insertion_ordered(True, namespace=_name))


def _complex_of(_: object, parts: Iterable[Any]) -> Any:
    """Leaves that merely mark their places, and are no floats, stay a pair."""
    real, imag = parts
    if hasattr(type(real), "with_imaginary_part"):  # A traced float.
        return real.with_imaginary_part(imag)
    return complex(real, imag) if type(real) is float else (real, imag)


# A complex argument is two float ones, so that another value does not compile again.
optree.register_pytree_node(
    complex,  # type: ignore[arg-type]
    lambda z: ((z.real, z.imag), None, ("real", "imag")),  # type: ignore[attr-defined]
    _complex_of,
    namespace=_CALLS,
)


@dataclass(frozen=True)
class _ExactKeys:
    """Stands for a dict in a call, whose keys then differ from equal ones: 2 from 2.0, 1 from True."""

    mapping: Mapping[Any, Any]

    def split(self) -> tuple[list[Any], Hashable, list[Any]]:
        values, level = _flatten_call(self.mapping, lambda node: node is not self.mapping)
        return [*map(_with_exact_keys, values)], (level, _kind_of(tuple(self.mapping))), level.entries()


optree.register_pytree_node(
    _ExactKeys,  # type: ignore[arg-type]
    _ExactKeys.split,  # type: ignore[arg-type]
    lambda known, values: known[0].unflatten(values),  # type: ignore[index]
    path_entry_type=optree.MappingEntry,
    namespace=_CALLS,
)


def _kind_of(key: object) -> tuple[Any, ...]:
    if isinstance(key, tuple):
        return type(key), *map(_kind_of, key)
    return type(key), repr(key) if isinstance(key, Number) else None


def _has_other_keys(node: Any) -> bool:
    return type(node) in (dict, OrderedDict, defaultdict) and not {*map(type, node)} <= {str, int}


def _with_exact_keys(tree: Any) -> Any:
    """The values of such a dict are dealt with when it is split."""
    parts, structure = _flatten_call(tree, lambda node: type(node) is complex or _has_other_keys(node))
    return structure.unflatten(_ExactKeys(part) if _has_other_keys(part) else part for part in parts)


def _flatten_call(
    call: Any, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[list[Any], optree.PyTreeSpec]:
    return optree.tree_flatten(call, is_leaf, none_is_leaf=True, namespace=_CALLS)


def register_node(kind: type, split: Callable[[Any], Any], join: Callable[[Any, Any], Any]) -> None:
    """`split(value)` gives its children, what else `join(that, children)` needs, and the children's names."""
    optree.register_pytree_node(kind, split, join, namespace=_NAMESPACE)


def flatten_tree(
    tree: Any, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[list[Any], optree.PyTreeSpec]:
    """The leaves of nested tuples, lists and dicts, and the hashable structure that holds them."""
    return optree.tree_flatten(tree, is_leaf, none_is_leaf=True, namespace=_NAMESPACE)


def with_leaves(tree: Any, new: Mapping[int, Any]) -> Any:
    """Replaces leaves by identity. A list or a dict with no new leaf, which may be a user's, is kept."""

    def is_kept(node: Any) -> bool:
        return type(node) in MUTABLE_NODES and all(new.get(id(x), x) is x for x in flatten_tree(node)[0])

    parts, structure = flatten_tree(tree, is_leaf=is_kept)
    return structure.unflatten([new.get(id(part), part) for part in parts])


def flatten(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], optree.PyTreeSpec]:
    """A call's leaves, positional ones first. `structure.unflatten(leaves)` is `(args, kwargs)` again."""
    call: Any = tuple(args), dict(kwargs)
    try:
        leaves, structure = _flatten_call(call, _has_other_keys)
        return (
            _flatten_call(_with_exact_keys(call))
            if any(map(_has_other_keys, leaves))
            else (leaves, structure)
        )
    except RecursionError:
        raise UnusableArgument(explain("an argument holds itself, or is nested too deeply")) from None
