"""The tracer's entry points."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import optree

from looptc.errors import (
    EffectError,
    Error,
    IntOverflow,
    LimitError,
    Location,
    NeedsPython,
    ShapeError,
    SizeOverflow,
    TraceError,
    explain,
    is_traced,
    tracers_errors,
)
from looptc.frontend.flow.catching import JUMPS
from looptc.frontend.inputs import Inputs, leaf_names
from looptc.frontend.numpy.dispatch import dispatch
from looptc.frontend.python import support
from looptc.frontend.python.capture import MAX_ITEMS, Capture
from looptc.frontend.python.changes import CONTAINERS, Ownership, refuse_effect
from looptc.frontend.python.growing_lists import READ_IN_PART
from looptc.frontend.python.long_lists import MOST_NUMBERS
from looptc.frontend.python.purity import is_self_contained
from looptc.frontend.python.state import Reads, Sightings
from looptc.frontend.python.trusted import rewritten_routine
from looptc.frontend.python.unrolling import LoopForms
from looptc.frontend.random.sources import Drawing
from looptc.frontend.results import split_result
from looptc.frontend.specialisation import specialise_small_sizes
from looptc.frontend.tracer.context import TraceContext, current, running
from looptc.frontend.tracer.lessons import Lessons, Retrace
from looptc.frontend.tracer.recursion import blaming_recursion
from looptc.frontend.tracer.routines import Rewriter
from looptc.graph import nodes
from looptc.graph.program import Graph
from looptc.graph.recorder import DeadEnd
from looptc.graph.savings import saved_nanoseconds
from looptc.graph.statements import Fail, walk
from looptc.runtime.aliases import Alias
from looptc.runtime.signature import Trace
from looptc.support.pytrees import flatten, flatten_tree

# Faster forms, which a refusal rules out for the next attempt.
_TRIED_FIRST = (READ_IN_PART, JUMPS)


@dataclass(frozen=True)
class Calls:
    """How the code will be called, if by a decorated function. Any other trace is a snapshot of the state.

    Python runs the function if it `has_fallback` and is refused. A region is a part of a function that may
    `catch` its errors. `state` has, by name, what overlapping arrays from outside are replaced with.
    """

    sightings: Sightings
    is_on_cpu: bool = True
    has_fallback: bool = False
    is_region: bool = False
    catch: bool = False
    state: Mapping[str, Any] = field(default_factory=dict)


def trace(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    dynamic: bool | Collection[tuple[int, int]] = False,
    strict_fp: bool = False,
    aliases: Sequence[Alias] = (),
    calls: Calls | None = None,
    is_for_cpu: bool = True,
) -> Trace:
    """Runs `function` on stand-ins for the example arguments, and records what it computes.

    `dynamic` makes dimensions symbolic: True for all but those whose example is 1, or a collection of
    (leaf position, axis). The examples are never written to. `aliases` replace leaves with views of others.

    A trace has no effect, so one that is refused is tried again with more left to Python's own evaluation:
    first the loop to blame, then its containers, then the captured arrays' values,
    and last all that the numbers decide.

    >>> import numpy as np
    >>> trace(lambda x: x.sum(axis=0), (np.ones((2, 3)),), {}).graph.outputs[0].shape
    (3,)
    """
    leaves, structure = flatten(args, kwargs)
    is_hasty, can_grow = bool(calls and calls.has_fallback), is_for_cpu and (calls is None or calls.is_on_cpu)
    attempt = _Attempt(function, leaves, structure, dynamic, strict_fp, aliases, calls, LoopForms(is_hasty))
    attempt.lessons, attempt.is_for_cpu = Lessons(is_plain=False, can_grow=can_grow), can_grow
    # A card would have to be sent a captured array at each call.
    is_frozen = calls is None or not calls.is_on_cpu
    try:
        return attempt.until_settled(is_frozen)
    except (TraceError, TypeError, ValueError, LookupError, LimitError) as error:
        if isinstance(error, EffectError):
            raise
        refusal = error
    if attempt.lessons.was_used:
        native = attempt.lessons, attempt.forms
        attempt.lessons, attempt.forms = Lessons(), LoopForms(is_hasty)
        with suppress(Exception):
            return attempt.until_settled(is_frozen)
        attempt.lessons, attempt.forms = native
    if isinstance(refusal, LimitError) or (calls and calls.is_region):
        raise refusal
    can_freeze = attempt.has_arrays and not is_frozen
    for is_eager, freezes in [(False, True)] * can_freeze + [(True, is_frozen)] + [(True, True)] * can_freeze:
        if is_eager:
            attempt.lessons, attempt.forms.is_eager = Lessons(), True
        with suppress(Exception):
            return attempt.until_settled(freezes)
    raise refusal


@dataclass
class _Attempt:
    function: Callable[..., Any]
    leaves: Sequence[Any]
    structure: optree.PyTreeSpec
    dynamic: bool | Collection[tuple[int, int]]
    strict_fp: bool
    aliases: Sequence[Alias]
    calls: Calls | None
    forms: LoopForms
    lessons: Lessons = field(default_factory=Lessons)
    has_arrays: bool = False
    is_for_cpu: bool = True

    def until_settled(self, freezes: bool) -> Trace:
        """Each round changes a loop's form or learns a lesson for good, so there are few."""
        found = None
        while True:
            self.forms.begin_attempt()
            try:
                found = self._once(freezes)
            except Retrace:
                continue
            except Exception:
                has_given_up = found is None and not self.forms.has_changed and self._give_up_a_form()
                if not (self.forms.has_changed or has_given_up):
                    if found is None:
                        raise
                    return found  # It was only to be faster that more was unrolled.
            else:
                if not self.forms.has_changed:
                    return found

    def _give_up_a_form(self) -> bool:
        return any(map(self.lessons.give_up, _TRIED_FIRST))

    def _once(self, freezes: bool) -> Trace:
        calls, context = self.calls, TraceContext(dispatch, self.strict_fp)
        inputs = Inputs(context, self.dynamic, self.aliases, calls.state if calls else {})
        reads = Reads(inputs.add_state, calls.sightings if calls else None, freezes, inputs.later)
        capture, where = Capture(reads, support, self.function), _definition(self.function)
        context.provide(capture, self.forms, self.lessons, Rewriter(rewritten_routine))
        context.is_for_cpu = self.is_for_cpu
        if calls:
            context.is_variant = True
            context.can_restart, context.has_fallback, context.catches = (
                calls.is_on_cpu,
                calls.has_fallback,
                calls.catch,
            )
        try:
            with running(context), _never_caught(), blaming_recursion(where):
                result = self._run(inputs, where)
                outputs, finish, returns_tuple = split_result(result, inputs, where)
                capture.finish()
                for holds, label in context.conditions.items():
                    reads.require(reads.known(holds, label), "{0}()")
        finally:
            self.has_arrays |= reads.has_arrays
            capture.let_go()
        name, builder = getattr(self.function, "__name__", "function"), context.builder
        arguments, checks = (
            tuple(inputs.nodes.values()),
            () if builder.has_statements else tuple(builder.checks),
        )
        graph = Graph(name, arguments, outputs, checks, context.shapes, self.strict_fp, builder.finish())
        if calls and calls.has_fallback:
            _require_gain(graph, reads, where)
        if calls and not calls.is_region:
            specialise_small_sizes(graph, inputs.arguments(), calls.sightings)
        in_place = tuple(position for position, storage in inputs.storages.items() if storage.variable)
        return Trace(
            graph,
            inputs.arguments(),
            finish,
            returns_tuple,
            tuple(context.byte_views),
            tuple(builder.lines),
            capture.tests_identity,
            reads.finish(len(self.leaves)),
            *_restarts(graph, context, in_place, where),
            tuple(context.part(Drawing).locks),
            context.part(Drawing).needs_gil,
        )

    def _run(self, inputs: Inputs, where: Location | None) -> Any:
        capture, calls, leaves = current().part(Capture), self.calls, self.leaves
        numbers = sum(type(leaf) in (int, float) for leaf in leaves)
        if calls and calls.has_fallback and (numbers > MOST_NUMBERS or len(leaves) > 4 * MAX_ITEMS):
            raise LimitError(explain(f"the arguments hold {len(leaves):,} values", "Pass an array.", where))
        names = leaf_names(self.function, self.structure)
        values = inputs.add_call(leaves, names, takes_any=bool(calls and calls.is_region))
        call = borrowed_call(self.structure, values)
        result = None
        try:
            result = support.taking_none(capture.wrap(self.function))(*call[0], **call[1])
        except DeadEnd:
            pass  # Every call fails, or never ends.
        except ValueError as error:
            # NumPy hides our refusal when it is asked to store a traced value in a real array.
            if isinstance(error.__cause__, TraceError):
                raise error.__cause__ from None
            raise
        capture.refuse_assignments(where)
        return result


def borrowed_call(structure: optree.PyTreeSpec, leaves: Sequence[Any]) -> Any:
    """The positional and the keyword arguments, whose containers the function may not change."""
    call: Any = structure.unflatten(leaves)
    flatten_tree((call[0], tuple(call[1].values())), is_leaf=_borrow)
    return call


def _borrow(value: Any) -> bool:
    """The function gets copies of the containers among its arguments."""
    if issubclass(type(value), CONTAINERS):
        current().part(Ownership).borrow(value, None)
    if issubclass(type(value), tuple) and current().is_variant and not is_self_contained(type(value)):
        refuse_effect(f"a {type(value).__name__}, whose properties or operators read outside values,")
    return False


@contextmanager
def _never_caught() -> Iterator[None]:
    """Refuses a trace in which the user's code has caught an error that only tracing gave."""
    watched: list[BaseException] = []
    token = tracers_errors.set(watched)
    try:
        yield
    except Exception as error:
        _raise_caught(watched)
        _raise_replaced(watched, error)
        raise
    else:
        _raise_caught(watched)
    finally:
        tracers_errors.reset(token)
        watched.clear()


def _raise_caught(errors: Sequence[BaseException]) -> None:
    for error in errors:
        # A traceback starts at the frame that caught the error.
        if (start := error.__traceback__) and is_traced(start.tb_frame):
            if isinstance(error, Error):
                raise error from None
            where = Location(start.tb_frame.f_code.co_filename, start.tb_lineno)
            raise TraceError(explain("an error that only some calls raise is caught", where=where)) from None


def _raise_replaced(errors: Sequence[BaseException], seen: Exception) -> None:
    """C code that has met a refusal may raise a `TypeError` of its own in its place."""
    if type(seen) is TypeError and errors:
        *_, (caller, _) = traceback.walk_tb(seen.__traceback__)
        # Python 3.11 gives an error its traceback only when Python code catches it.
        if not (start := errors[-1].__traceback__) or start.tb_frame.f_back is caller:
            raise errors[-1] from None


def _require_gain(graph: Graph, reads: Reads, where: Location | None) -> None:
    """Conversions of long lists and calls back to Python must not cost more than the code saves."""
    callback = next((call for call in graph.calls() if call.callee.is_python), None)
    if (callback or reads.nanoseconds) and saved_nanoseconds(graph) < reads.nanoseconds:
        if callback:
            refuse_effect(f"a call of `{callback.callee.name}` in so short a trip", callback.where)
        refuse_effect("so little work on so long a list", where)


def _restarts(
    graph: Graph, context: TraceContext, in_place: tuple[int, ...], where: Location | None
) -> tuple[tuple[type[Exception], ...], tuple[int, ...]]:
    """The `restarts_on` and the `backed_up` of a `Trace`."""
    failures: set[type[Exception]] = {x.error for x in walk(graph.statements) if isinstance(x, Fail)}
    for node in graph.nodes():
        if isinstance(node.operation, nodes.CheckSubscripts | nodes.Scatter):
            failures.add((getattr(node.operation, "failure", None) or [IndexError])[0])
    callees = [call.callee for call in graph.calls()]
    failures.update(error for callee in callees for error, _ in callee.failures)
    can_restart = context.can_restart and not any(callee.has_effect for callee in callees)
    if any(context.catches or issubclass(error, tuple(context.caught)) for error in failures):
        if not can_restart:
            cause = (
                "a `try` or a `with` may catch an error of the compiled code, which only Python can handle"
            )
            raise EffectError(explain(cause, "Put it around the call.", where))
        return (Exception,), in_place
    ours = Error if context.has_fallback else NeedsPython
    before_running = (SizeOverflow,) if context.has_fallback else ()
    if context.can_restart and not can_restart and not failures.isdisjoint((NeedsPython, ShapeError)):
        call = next(call for call in graph.calls() if call.callee.has_effect)
        refuse_effect(f"a call of `{call.callee.name}`, in code that may need Python later,", call.where)
    # A generator's state is small enough to copy at each call.
    generators = context.part(Drawing).states
    has_large_writes = not generators.issuperset(in_place)
    if not can_restart or (has_large_writes and not any(issubclass(x, ours) for x in failures)):
        return before_running, ()
    if generators and not failures:
        return before_running, ()
    if len(failures) > 1 or generators:
        # Loops are reordered, and go on after an error: it may not be the first, and draws may follow it.
        return (Exception,), in_place
    return (IntOverflow, ours, *before_running), in_place


def call_inline(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Makes a call of another compiled function part of the trace that is running."""
    return current().part(Capture).wrap(function)(*args, **kwargs)


def _definition(function: Callable[..., Any]) -> Location | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return None if code is None else Location(code.co_filename, code.co_firstlineno)
