"""A call's arguments as a flat list of leaves, and the symbolic array that can stand for one."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import optree
from numpy.typing import DTypeLike

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.compute.tensors import Size
from looptc.frontend.compute.tensors import Tensor as Tensor
from looptc.frontend.tracer.dtypes import supported
from looptc.frontend.tracer.scalars import SymbolicComplex, SymbolicFloat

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
    if isinstance(real, SymbolicFloat):
        return SymbolicComplex(real.context.builder.from_parts(real.node, imag.node))
    return complex(real, imag) if type(real) is float else (real, imag)


# A complex argument is two float ones, so that another value does not compile again.
optree.register_pytree_node(
    complex,  # type: ignore[arg-type]
    lambda z: ((z.real, z.imag), None, ("real", "imag")),  # type: ignore[attr-defined]
    _complex_of,
    namespace=_CALLS,
)


def flatten_tree(tree: Any) -> tuple[list[Any], optree.PyTreeSpec]:
    """The leaves of nested tuples, lists and dicts, and the hashable structure that holds them."""
    return optree.tree_flatten(tree, none_is_leaf=True, namespace=_NAMESPACE)


def flatten(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], optree.PyTreeSpec]:
    """A call's leaves, positional ones first. `structure.unflatten(leaves)` is `(args, kwargs)` again."""
    call: Any = tuple(args), dict(kwargs)
    return optree.tree_flatten(call, none_is_leaf=True, namespace=_CALLS)


def tensor(shape: int | str | Iterable[int | str], dtype: DTypeLike, name: str | None = None) -> Tensor:
    """A symbolic array: an input of `lt.lower`, or a stand-in for an example argument.

    A dimension is an int or a name. Dimensions with the same name are equal.

    >>> tensor(("n", 768), "float32").shape
    ('n', 768)
    """
    dims = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else (shape,)
    return Tensor(tuple(map(dimension, dims)), supported(np.dtype(dtype), "the tensor"), name)


def dimension(dim: int | str) -> int | str:
    if isinstance(dim, str):
        return dim if isinstance(dim, Size) else Size(dim)
    if not isinstance(dim, int | np.integer):
        raise TraceError(explain(f"{dim!r} is not a dimension", 'Give an int, or a name such as "n".'))
    if dim < 0:
        raise ShapeError(explain(f"the dimension {dim} is negative", 'Name an unknown one, such as "n".'))
    return operator.index(dim)
