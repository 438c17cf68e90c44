"""`lt.grad`, `lt.value_and_grad` and `lt.vjp`."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from looptc.api.function import JitFunction
from looptc.api.handles import record_of
from looptc.errors import TraceError, explain
from looptc.frontend.differentiation import Backward, Forward, Gradient, traced_vjp
from looptc.frontend.origin import Decorated
from looptc.frontend.tracer.context import is_tracing
from looptc.support.pytrees import flatten_tree


def grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A compiled function that gives the gradient of `fn`, whose result is one number.

    Args:
        fn: A function that `kernel` can compile. It may have loops and branches, and write in place.
        argnums: The position of the argument to differentiate, or several. Each may be nested.
        has_aux: Whether `fn` returns a pair, whose second part is then returned after the gradient.

    >>> grad(lambda x: (x**2).sum())(np.arange(3.0))
    array([0., 2., 4.])
    """
    return _gradient(fn, argnums, has_aux, gives_value=False)


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the function gives the result of `fn` and then the gradient.

    Args:
        fn: As for `grad`.
        argnums: As for `grad`.
        has_aux: Whether `fn` returns a pair, of which only the first part is differentiated.

    >>> value_and_grad(lambda x: x * x)(3.0)
    (9.0, np.float64(6.0))
    """
    return _gradient(fn, argnums, has_aux, gives_value=True)


def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Calls `fn`, and gives its result and a function from a cotangent of that to those of the arguments.

    Args:
        fn: As for `grad`, but its result may be any floats, nested too.
        primals: Its arguments.
        has_aux: Whether `fn` returns a pair, whose second part is then returned last.

    >>> result, pullback = vjp(np.cumsum, np.ones(3))
    >>> pullback(np.ones(3))
    (array([3., 2., 1.]),)
    """
    _require_function(fn)
    if is_tracing():
        result, aux, pullback = traced_vjp(fn, primals, {}, range(len(primals)), has_aux)
        return (result, pullback, aux) if has_aux else (result, pullback)
    primals = copy.deepcopy(primals)
    result, aux = _compiled(Forward(fn, has_aux), fn)(*primals)
    leaves, structure = flatten_tree(result)
    dtypes = [np.result_type(leaf) for leaf in leaves]

    def like_result(cotangent: Any) -> Any:
        pairs = zip(structure.flatten_up_to(cotangent), dtypes, strict=True)
        return structure.unflatten(x if x is None else np.array(x, dtype, order="C") for x, dtype in pairs)

    # Compiled now, it holds what the function reads from outside as that now is.
    backward = _compiled(Backward(fn, has_aux), fn).lower(like_result(result), *primals).compile()

    def pulled(cotangent: Any) -> Any:
        return backward(like_result(cotangent), *primals)

    return (result, pulled, aux) if has_aux else (result, pulled)


def _require_function(fn: object) -> None:
    if not callable(fn):
        raise TraceError(explain(f"only a function can be differentiated, but this is {fn!r}"))


def _gradient(fn: Callable[..., Any], argnums: Any, has_aux: bool, gives_value: bool) -> Callable[..., Any]:
    _require_function(fn)
    numbers = (
        tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)
    )
    gradient = Gradient(fn, bool(has_aux), numbers, gives_value)
    return gradient if is_tracing() else _compiled(gradient, fn)


def _compiled(derived: Callable[..., Any], fn: Callable[..., Any]) -> JitFunction:
    """With the options of `fn`, if that is decorated."""
    options = record_of(fn) if isinstance(fn, JitFunction) else Decorated(fn)
    return JitFunction(replace(options, function=derived, is_kernel=True))
