"""`lt.lower`: the program that computes symbolic arrays from others."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from looptc.api.function import jit
from looptc.api.program import Program
from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.compute.tensors import Replay, Tensor
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_dim, map_nested

# The attribute in which `function_of` leaves its arguments, for a pickle.
RECORDED = "_looptc_recorded"


def lower(inputs: Sequence[Tensor], outputs: Any, target: str | None = None) -> Program:
    """The program from tensors to what was computed from them.

    Args:
        inputs: The `lt.tensor`s, in the order in which the compiled callable takes them.
        outputs: One tensor, or a list or a tuple of them. The callable's result has the same form.
        target: As for `lt.jit`.

    >>> import numpy as np, looptc as lt
    >>> A = lt.tensor(("n",), "int64")
    >>> backwards = lt.compute(A.shape, lambda i: A[-1 - i])
    >>> lower([A], backwards).compile()(np.arange(3))
    array([2, 1, 0])
    """
    tensors = _checked_inputs(inputs)
    return jit(function_of(tensors, outputs), target=target).lower(*tensors)


def function_of(tensors: Sequence[Tensor], outputs: Any) -> Callable[..., Any]:
    """The function that repeats, on its arguments, what was recorded on the tensors."""

    def function(*inputs: Any) -> Any:
        replay = Replay(dict(zip(tensors, inputs, strict=True)))
        for tensor, array in zip(tensors, inputs, strict=True):
            _relate_sizes(tensor, array, replay)
        return map_nested(replay.resolve, outputs)

    name = outputs.name if isinstance(outputs, Tensor) else None
    function.__name__ = name if name and name.isidentifier() else "compute"
    # A tensor with no name of its own is known by its parameter's.
    parameters = [
        inspect.Parameter(f"input{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(len(tensors))
    ]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    vars(function)[RECORDED] = tensors, outputs
    return function


def _checked_inputs(inputs: Any) -> list[Tensor]:
    if not isinstance(inputs, tuple | list) or not all(isinstance(tensor, Tensor) for tensor in inputs):
        advice = "Make each with `lt.tensor(shape, dtype)`. For example arrays, use `lt.jit(f).lower(x)`."
        raise TraceError(explain("`inputs` must be a list of tensors", advice))
    if len(set(inputs)) < len(inputs):
        raise TraceError(explain("a tensor appears twice in `inputs`", "List each once."))
    return list(inputs)


def _relate_sizes(tensor: Tensor, array: Any, replay: Replay) -> None:
    """An input's dimension such as `n + 2` has come in as a symbol of its own."""
    shapes = current().shapes
    for size, dim in zip(tensor.shape, array.dims, strict=True):
        if not shapes.require(dim, "==", as_dim(replay.resolve(size))):
            raise ShapeError(explain(f"no sizes fit the shape of {tensor!r}"))
