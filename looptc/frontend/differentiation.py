"""Traces a function together with its reverse run."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import optree

from looptc.errors import TraceError, explain
from looptc.frontend.python.changes import refuse_effect
from looptc.frontend.python.objects import Assignments, Dict
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.context import current, is_tracing
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import python_number
from looptc.frontend.tracing import borrowed_call, call_inline
from looptc.graph.dtypes import is_float
from looptc.graph.gradients.recording import Recording
from looptc.graph.nodes import Node
from looptc.support.pytrees import flatten_tree

Pullback = Callable[[Any], tuple[Any, ...]]


def traced_vjp(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    positions: Sequence[int],
    has_aux: bool,
    is_repeated: bool = False,
) -> tuple[Any, Any, Pullback]:
    """The result, the auxiliary one, and the pullback to the arguments at `positions`.

    If it `is_repeated`, the function has had a call of its own already, so it may have no effect.
    """
    context = current()
    # The function writes only to copies.
    args, kwargs = _mapped(_copied, (list(args), kwargs))
    leaves, structure = flatten_tree(tuple(_opened(args[position]) for position in positions))
    recording = Recording(context.builder)
    try:
        varied = structure.unflatten([_as_input(recording, leaf) for leaf in leaves])
        replaced = dict(zip(positions, varied, strict=True))
        result = call_inline(function, [replaced.get(k, arg) for k, arg in enumerate(args)], kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                explain("with `has_aux` the function must return a pair: its value, and the rest")
            )
        result, aux = result if has_aux else (result, None)
        results, result_structure = flatten_tree(result)
        outputs = [_real_node(leaf, "result") for leaf in results if leaf is not None]
    finally:
        recording.stop()
    pull_back = recording.finish(outputs)
    for call in recording.effects if is_repeated else ():
        cause = f"the pullback runs the function again, and would repeat `{call.callee.name}`"
        raise TraceError(
            explain(cause, "Call `lt.vjp` and its pullback in one compiled function.", call.where)
        )

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        parts = result_structure.flatten_up_to(cotangent)
        if any((part is None) != (leaf is None) for part, leaf in zip(parts, results, strict=True)):
            raise TypeError(explain("a cotangent must be None just where its result is", "Give zeros."))
        given = [as_array(x).node for x in parts if x is not None]
        seeds = [_fitted(node, output) for node, output in zip(given, outputs, strict=True)]
        found = map(new_result, pull_back(seeds))
        return tuple(structure.unflatten([leaf if leaf is None else next(found) for leaf in leaves]))

    return result, aux, pullback


def _mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten_tree(tree)
    return structure.unflatten(map(change, leaves))


def _opened(tree: Any) -> Any:
    """A dict from outside becomes one whose items can be replaced."""
    return _mapped(lambda x: _opened(dict(x)) if type(x) is Dict else x, tree)


def _copied(leaf: Any) -> Any:
    return new_array(leaf.node, leaf) if type(leaf) is Tracer and not leaf.is_scalar else leaf


def _real_node(value: Any, role: str) -> Node:
    array = as_array(value)
    if not is_float(array.dtype):
        cause = f"a differentiated {role} must hold real floats, and one holds {array.dtype}"
        raise TypeError(explain(cause, "Convert it, as in `2.0` or `x.astype(float)`."))
    return array.value_in(array.dtype) if isinstance(array, Mixed) else array.node


def _as_input(recording: Recording, leaf: Any) -> Any:
    if leaf is None:
        return None
    array = as_array(leaf)
    node = recording.input(_real_node(array, "argument"))
    # Whatever was computed from it while tracing would have no derivative.
    current().evaluator.treat_as_data(node)
    if leaf.__class__ is float:
        return python_number(node)
    return new_result(node) if array.is_scalar else new_array(node, array)


def _fitted(cotangent: Node, output: Node) -> Node:
    builder, shapes = current().builder, current().shapes
    pairs = zip(cotangent.shape, output.shape, strict=False)
    if len(cotangent.shape) != len(output.shape) or not all(shapes.require(a, "==", b) for a, b in pairs):
        found, wanted = (shapes.show_shape(node.shape) for node in (cotangent, output))
        raise ValueError(explain(f"a cotangent has the shape {found}, and its result {wanted}"))
    return builder.cast(builder.conform(cotangent, output.shape), output.dtype)


@dataclass(frozen=True, eq=False)
class _Derived:
    """A function that is made of another, and exists only as compiled code."""

    function: Callable[..., Any]
    has_aux: bool

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return self._traced(args, kwargs)
        # Compiled code hands a call back for Python to raise its error.
        self._call_plainly(*copy.deepcopy((self._primals(args), kwargs)))
        advice = (
            "That happens under `LOOPTC_DISABLE` or an `np.errstate` that raises, for a huge int, "
            "and for the determinant of a singular matrix."
        )
        raise TraceError(explain("this call must run in Python, which has no gradients", advice))

    def _primals(self, args: Sequence[Any]) -> Sequence[Any]:
        return args

    def _call_plainly(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.function(*args, **kwargs)

    def _traced(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Gradient(_Derived):
    argnums: int | tuple[int, ...]
    gives_value: bool

    def __getattr__(self, name: str) -> Any:
        if name in ("__name__", "__qualname__"):
            return f"{'value_and_' * self.gives_value}grad_{getattr(self.function, '__name__', 'function')}"
        with suppress(TypeError, ValueError):
            if name == "__signature__":
                return inspect.signature(self.function)
        raise AttributeError(name)

    def _traced(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        numbers = (self.argnums,) if isinstance(self.argnums, int) else self.argnums
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(explain(f"`argnums` is {self.argnums}, but {len(args)} arguments are positional"))
        positions = [number % len(args) for number in numbers]
        if len(set(positions)) < len(positions):
            raise ValueError(explain(f"`argnums` names an argument twice: {self.argnums}"))
        value, aux, pullback = traced_vjp(self.function, args, kwargs, positions, self.has_aux)
        if value is None or isinstance(value, tuple | list | dict) or as_array(value).ndim:
            raise TypeError(explain("a gradient is that of one number", "Sum the result, or use `lt.vjp`."))
        gradients = pullback(1.0)
        gradient = gradients[0] if isinstance(self.argnums, int) else gradients
        if self.gives_value:
            return (value, aux) if self.has_aux else value, gradient
        return (gradient, aux) if self.has_aux else gradient


class Forward(_Derived):
    """What `lt.vjp` first gives."""

    def _traced(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return traced_vjp(self.function, args, {}, range(len(args)), self.has_aux, is_repeated=True)[:2]


class Backward(_Derived):
    """Takes the cotangent, and then the function's own arguments."""

    def _primals(self, args: Sequence[Any]) -> Sequence[Any]:
        return args[1:]

    def _traced(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return traced_vjp(self.function, args[1:], {}, range(len(args) - 1), self.has_aux)[2](args[0])


@dataclass(frozen=True, eq=False)
class Functional(_Derived):
    """The function over the distinct leaves of its call, with no effect. `sources` has each leaf's place.

    It gives the result, and for each argument its new value if it is written, or else None.
    """

    structure: optree.PyTreeSpec
    sources: tuple[int, ...]

    @property
    def __name__(self) -> str:
        return getattr(self.function, "__name__", "function")

    def _call_plainly(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        call: Any = self.structure.unflatten([args[source] for source in self.sources])
        self.function(*call[0], **call[1])

    def _traced(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        copies = [*map(_copied, args)]
        call = borrowed_call(self.structure, [copies[source] for source in self.sources])
        result = call_inline(self.function, *call)
        if current().part(Assignments):
            refuse_effect("under autograd, an assignment to an attribute")
        return result, [
            x if x is not given and x.storage.written else None for x, given in zip(copies, args, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class FunctionalBackward(_Derived):
    """Takes cotangents for the `followed` leaves of a `Functional`'s result, and then its arguments."""

    varied: tuple[int, ...]
    followed: tuple[int, ...]

    def _primals(self, args: Sequence[Any]) -> Sequence[Any]:
        return args[len(self.followed) :]

    def _traced(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        *_, pullback = traced_vjp(
            _Leaves(self.function, False, self.followed),
            self._primals(args),
            {},
            self.varied,
            False,
            is_repeated=True,
        )
        return pullback([*args[: len(self.followed)]])


@dataclass(frozen=True, eq=False)
class _Leaves(_Derived):
    chosen: tuple[int, ...]

    def _traced(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        leaves = flatten_tree(self.function(*args))[0]
        return [leaves[position] for position in self.chosen]
