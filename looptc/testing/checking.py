"""`check`: compiled code against the plain Python, or a schedule against its plain loops."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from types import MethodType
from typing import Any

import numpy as np

from looptc.api.compiled import Compiled
from looptc.api.function import BoundFunction, JitFunction, decorated_afresh
from looptc.api.handles import record_of
from looptc.api.program import Program, Schedule
from looptc.errors import TraceError, explain
from looptc.frontend.inputs import leaf_names
from looptc.runtime.layouts import with_copied_arrays
from looptc.runtime.tensors import on_host
from looptc.support import settings
from looptc.support.pytrees import flatten
from looptc.testing.comparison import Outcome, call_differences

_MOST_LINES = 8


def check(
    fn: Callable[..., Any] | Schedule,
    *args: Any,
    target: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raises an `AssertionError`, which locates the worst difference, unless compiling keeps the answer.

    Args:
        fn: A function, plain or under `lt.jit` or `lt.kernel`, which is compared with its plain Python.
            Or a `Schedule`, which is compared with its unscheduled program on the CPU.
        args: Each side gets copies, with the same layout and overlap. What it writes is compared too.
        target: By default, the function's or the schedule's own.
        rtol: By default it trusts two thirds of a float's digits, and all of an integer's.
        atol: By default `rtol` times the size of the numbers that each float was computed from. To find
            that, the plain side may be run a few more times, on slightly different arguments.

    >>> check(lambda x: np.exp(x).sum(axis=0), np.ones((30, 4), np.float32))
    """
    __tracebackhide__ = True
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, Real) and value >= 0):
            raise ValueError(explain(f"`{name}` is {value!r}", "It must be None, or a number from 0 up."))
    if isinstance(fn, BoundFunction | MethodType):
        args = (fn.__self__, *args)
        fn = fn.__func__
    leaves, structure = flatten(args, {})
    leaves = [on_host(leaf) for leaf in leaves]

    tested: Callable[..., Any]
    reference: Callable[..., Any]
    if isinstance(fn, Schedule):
        plain = replace(record_of(fn), choice=None)
        tested, reference, trace = fn.compile(target), Program(plain).schedule().compile("cpu"), plain.trace
        names = [argument.name for argument in trace.arguments]
        title = f"the schedule of `{trace.graph.name}` differs from its plain loops"
    elif isinstance(fn, Program | Compiled):
        advice = "Pass the function that it was made from, or `program.auto_schedule()`."
        raise TraceError(explain("`check` takes a function or a schedule", advice))
    else:
        # A plain function must compile whole, or Python might only be compared with itself.
        tested = decorated_afresh(fn, target, as_kernel=not isinstance(fn, JitFunction))
        reference, names = tested.__wrapped__, leaf_names(tested.__wrapped__, structure)
        title = f"compiled `{tested.__name__}` differs from the plain Python"

    def plain_outcome(arguments: Sequence[Any]) -> Outcome:
        with settings.disabled(not isinstance(fn, Schedule)), np.errstate(all="ignore"):
            return _outcome(reference, arguments, structure)

    expected = plain_outcome(leaves)
    with settings.disabled(False):
        found = _outcome(tested, leaves, structure)

    if lines := call_differences(names, found, expected, leaves, plain_outcome, rtol, atol):
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more"]
        raise AssertionError("\n  ".join([title + (f" on {target}" if target else ""), *lines]))


def _outcome(function: Callable[..., Any], leaves: Sequence[Any], structure: Any) -> Outcome:
    """Every side starts from the same random states."""
    copies, shared = with_copied_arrays(leaves), dict[int, Any]()
    generators = np.random.Generator, np.random.RandomState, random.Random
    copies = [copy.deepcopy(x, shared) if type(x) in generators else x for x in copies]
    numpys, standard = np.random.get_state(legacy=False), random.getstate()
    try:
        return Outcome(function(*structure.unflatten(copies)[0]), copies)
    finally:
        np.random.set_state(numpys)
        random.setstate(standard)
