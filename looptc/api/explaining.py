"""Works out where each line of a function runs."""

from __future__ import annotations

import ast
import copy
import linecache
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

from looptc.api.fallback import Fallback
from looptc.api.regions import Plan
from looptc.api.variants import Variants
from looptc.errors import Location, PerformanceWarning
from looptc.frontend.inputs import leaf_names
from looptc.frontend.python.capture import flatten_call
from looptc.frontend.python.liveness import DEFINITIONS
from looptc.frontend.python.source import find_definition
from looptc.frontend.python.splitting import blocks_of
from looptc.graph.callees import Callee
from looptc.runtime.signature import Trace
from looptc.runtime.tensors import with_tensors
from looptc.tools.view.explanation import Explanation, Mark, MarkedLine

_Marks = dict[int, tuple[Mark, str]]
_WAITING = "it waits for a later call, since compiling has taken its share of the time so far"


def explanation_of(
    function: Any, variants: Variants, fallback: Fallback, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Explanation:
    kind, plain = fallback.kind_of(*args, *kwargs.values()), fallback.plain
    if kind not in fallback.routes:
        try:
            leaves, structure = flatten_call(args, kwargs)
            code = with_tensors(
                lambda arrays, _: variants.code_for(structure, arrays),
                leaves,
                lambda: leaf_names(plain, structure),
            )
            return Explanation(function.__name__, tuple(_whole(plain, "native", "", [code.trace])))
        except Exception:
            if not variants.has_fallback:
                raise
        with suppress(TypeError):  # A lock or a generator cannot be copied.
            args, kwargs = copy.deepcopy((args, kwargs))
        with warnings.catch_warnings(action="ignore", category=PerformanceWarning):
            function(*args, **kwargs)
    route = fallback.routes.get(kind) or next(reversed(fallback.routes.values()))
    if route.plan is None:
        return Explanation(function.__name__, tuple(_whole(plain, "Python", route.reason, [])))
    return Explanation(
        function.__name__, tuple(line for plan in route.plan.reached() for line in _split(plan))
    )


def _whole(plain: Any, mark: Mark, reason: str, traces: Sequence[Trace]) -> Iterator[MarkedLine]:
    is_function = type(plain) is FunctionType
    definition = find_definition(plain.__code__, plain.__globals__) if is_function else None
    if definition is None:
        where = (
            Location(plain.__code__.co_filename, plain.__code__.co_firstlineno)
            if is_function
            else Location("", 0)
        )
        routines = _library_calls(traces).values()
        mark = "library" if any(kind == "library" for kind, _ in routines) else mark
        text = f"{getattr(plain, '__name__', 'the function')}, which has no source"
        yield MarkedLine(where, text, mark, reason or "; ".join(why for _, why in routines))
        return
    body = [statement for statement in definition.body if not _is_text(statement)] or definition.body
    marks: _Marks = {line: (mark, "") for statement in body for line in _lines_of(statement)}
    marks[min(marks)] = mark, reason
    yield from _listing(definition, plain.__code__.co_filename, marks, traces)


def _split(plan: Plan) -> Iterator[MarkedLine]:
    outline, marks = plan.outline, _Marks()

    def visit(block: list[ast.stmt]) -> None:
        done = 0
        for position, statement in enumerate(block):
            number = outline.numbers.get(id(statement))
            site = None if number is None else plan.sites[number]
            if number is not None and site and site.has_run:
                done = max(done, position + plan.lengths[number])
            if _is_text(statement):
                continue
            if position < done:
                marks.update(dict.fromkeys(_lines_of(statement), ("native", "")))
                continue
            blocks = [] if isinstance(statement, DEFINITIONS) else list(blocks_of(statement))
            own = (
                range(statement.lineno, max(blocks[0][0].lineno, statement.lineno + 1))
                if blocks
                else _lines_of(statement)
            )
            refusal = (_WAITING if site.is_waiting else site.reason) if site else None
            if site is None or refusal or not plan.lengths[number or 0]:
                marks.update(dict.fromkeys(own, ("Python", "")))
                marks[statement.lineno] = (
                    "Python",
                    _reason(plan, statement, refusal, blocks),
                )
            for inner in blocks:
                visit(inner)

    visit(outline.definition.body)
    traces = [trace for site in plan.sites for trace in site.traces]
    return _listing(outline.definition, outline.code.co_filename, marks, traces)


def _reason(plan: Plan, statement: ast.stmt, refusal: str | None, blocks: list[list[ast.stmt]]) -> str:
    inner = {*plan.inside([x for block in blocks for x in block])}
    runs = (
        plan.outline.starts[k].run[0]
        for k in plan.inside([statement])
        if k not in inner and plan.sites[k].has_run
    )
    parts = [f"`{ast.unparse(run)}` is native" for run in runs if isinstance(run, ast.expr)]
    return "; ".join([refusal or "only Python can run this statement", *parts])


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _lines_of(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _library_calls(traces: Iterable[Trace]) -> dict[Location | None, tuple[Mark, str]]:
    """The mark of each line that calls routines, and the reason."""
    callees: dict[Location | None, list[Callee]] = {}
    for call in (call for trace in traces for call in trace.graph.calls() if call.callee.is_in_library):
        callees.setdefault(call.where, []).append(call.callee)
    found: dict[Location | None, tuple[Mark, str]] = {}
    for where, own in callees.items():
        names = " and ".join(dict.fromkeys(f"`{callee.name}`" for callee in own))
        is_rare = all(callee.is_rare for callee in own)
        found[where] = (
            ("native", f"only unusual data calls {names} in a library")
            if is_rare
            else ("Python", f"native code calls {names} back")
            if any(callee.is_python for callee in own)
            else ("library", f"native code calls {names}")
        )
    return found


def _listing(
    definition: ast.FunctionDef, file: str, marks: _Marks, traces: Sequence[Trace]
) -> Iterator[MarkedLine]:
    routines, lines = _library_calls(traces), _lines_of(definition)
    first = linecache.getline(file, lines[0])
    margin = len(first) - len(first.lstrip())
    for number in lines:
        where, text = Location(file, number), linecache.getline(file, number).rstrip()
        mark, reason = marks.get(number, ("", "")) if text.strip()[:1] not in ("", "#") else ("", "")
        if where in routines:
            kind, routine = routines.pop(where)
            mark, reason = (kind, routine) if mark == "native" else (mark, f"{reason}; {routine}")
        yield MarkedLine(where, text[margin:] if text[:margin].isspace() else text, mark, reason)
    # These are in helpers that were compiled into the function.
    yield from (MarkedLine(place, place.text, *marked) for place, marked in routines.items() if place)
