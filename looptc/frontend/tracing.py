"""The tracer's entry points."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from looptc.errors import Location, TraceError
from looptc.frontend.inputs import Inputs, leaf_names
from looptc.frontend.numpy.dispatch import dispatch
from looptc.frontend.python.capture import Capture
from looptc.frontend.python.support import as_kernel
from looptc.frontend.results import split_result
from looptc.frontend.tracer.context import TraceContext, current, running
from looptc.frontend.tracer.recursion import blaming_recursion
from looptc.frontend.tracer.stand_ins import refusing_random_draws
from looptc.graph.program import Graph
from looptc.graph.recorder import DeadEnd
from looptc.runtime.aliases import Alias, with_aliases
from looptc.runtime.signature import Trace
from looptc.support.pytrees import flatten


def trace(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    dynamic: bool | Collection[tuple[int, int]] = False,
    strict_fp: bool = False,
    is_kernel: bool = False,
    aliases: Sequence[Alias] = (),
) -> Trace:
    """Runs `function` on stand-ins for the example arguments, and records what it computes.

    `dynamic` makes dimensions symbolic: True for all but those whose example is 1, or a collection of
    (leaf position, axis). The examples are never written to. `is_kernel` keeps loops and branches.
    `aliases` replace leaves with views of others.

    >>> import numpy as np
    >>> trace(lambda x: x.sum(axis=0), (np.ones((2, 3)),), {}).graph.outputs[0].shape
    (3,)
    """
    leaves, structure = flatten(args, kwargs)
    context = TraceContext(dispatch, strict_fp)
    where = _definition(function)
    with running(context), refusing_random_draws(where), blaming_recursion(where):
        copy = _entry(function, is_kernel)
        inputs = Inputs(context, dynamic)
        values = [inputs.add(*leaf) for leaf in zip(leaves, leaf_names(function, structure), strict=True)]
        traced_call: Any = structure.unflatten(with_aliases(values, aliases))
        try:
            result = copy(*traced_call[0], **traced_call[1])
        except DeadEnd:
            result = None  # Every call fails, or never ends.
        except ValueError as error:
            # NumPy hides our refusal when it is asked to store a traced value in a real array.
            if isinstance(error.__cause__, TraceError):
                raise error.__cause__ from None
            raise
        finally:
            context.part(Capture).publish_assignments()
        arguments = inputs.arguments()
        outputs, finish, returns_tuple = split_result(result, arguments, inputs.storages, where)
    context.part(Capture).let_go()
    name = getattr(function, "__name__", "function")
    statements = context.builder.finish()
    graph = Graph(
        name,
        tuple(inputs.nodes.values()),
        outputs,
        tuple(context.checks),
        context.shapes,
        strict_fp,
        statements,
    )
    return Trace(
        graph,
        arguments,
        finish,
        returns_tuple,
        tuple(context.byte_views),
        tuple(context.builder.lines),
        context.part(Capture).tests_identity,
    )


def call_inline(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], is_kernel: bool = False
) -> Any:
    """Makes a call of another compiled function part of the trace that is running."""
    return _entry(function, is_kernel)(*args, **kwargs)


def _entry(function: Callable[..., Any], is_kernel: bool) -> Any:
    copy = current().part(Capture).entry(function)
    return as_kernel(copy) if is_kernel else copy


def _definition(function: Callable[..., Any]) -> Location | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return None if code is None else Location(code.co_filename, code.co_firstlineno)
