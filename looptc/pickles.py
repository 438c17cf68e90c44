"""Pickles functions, programs and compiled callables as what they were made from, to be made again.

Users may store pickles. So `load` keeps its name and reads every format from 1 on, and a record holds only
built-in values and the user's own objects.
"""

from __future__ import annotations

import pickle
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from types import FunctionType
from typing import Any, TypeAlias

from looptc.api import former_names  # noqa: F401 (a pickle names `load` first, so these are then in place)
from looptc.api.compiled import Compiled
from looptc.api.former_calls import FORMER_TAGS
from looptc.api.function import TWIN, BoundFunction, JitFunction
from looptc.api.handles import record_of, reduced
from looptc.api.lower import RECORDED, function_of
from looptc.api.program import Program, Schedule
from looptc.errors import ScheduleError, explain
from looptc.frontend.compute import transcript
from looptc.frontend.origin import Decorated, example
from looptc.frontend.python.shipping import receive_sources, sources_for
from looptc.pipeline import Compilation, trace_call, with_plain_loops
from looptc.runtime.targets import CPU
from looptc.schedule.steps import History
from looptc.support.pytrees import flatten
from looptc.support.weak import Weak, strong

FORMAT = 2

Record: TypeAlias = dict[str, Any]

# An earlier protocol finds a twin by pickling its owner, which must then not lead back to the twin.
_DOTTED_NAMES = 4


def load(record: Record) -> Any:
    if record["format"] > FORMAT:
        raise pickle.UnpicklingError("this was pickled by a later release of looptc; upgrade to open it")
    if record["kind"] == "method":
        return record["function"].__get__(record["instance"])
    receive_sources(record["sources"])
    recorded = transcript.read(record["tensors"], FORMER_TAGS) if "tensors" in record else None
    function = function_of(*recorded) if recorded else record["function"]
    owner = _named(function, f".{TWIN}")
    if isinstance(owner, JitFunction) and vars(owner).get(TWIN) is function:
        function = owner
    if record["kind"] == "function" and record["is_named"] and function is owner:
        return owner
    if isinstance(function, FunctionType):
        function.__qualname__ = function.__qualname__.removesuffix(f".{TWIN}")
    decorated = Decorated(function, record["is_kernel"], record["strict_fp"])
    if record["kind"] == "function":
        return JitFunction(replace(decorated, dynamic=record["dynamic"], target=record["target"]))
    program = _program(record_of(JitFunction(decorated)), record)
    return program if record["kind"] == "program" else _compiled(program, record)


@reduced.register
def _reduce_function(function: JitFunction, protocol: int) -> str | tuple[Any, ...]:
    is_named, decorated = _named(function) is function, record_of(function)
    if is_named and (protocol < _DOTTED_NAMES or _portable(decorated.function) is function):
        return str(function.__qualname__)
    options = {"dynamic": decorated.dynamic, "target": decorated.target, "is_named": is_named}
    return _reduced("function", decorated, options)


@reduced.register
def _reduce_method(method: BoundFunction, protocol: int) -> tuple[Any, ...]:
    parts = {"function": method.__func__, "instance": method.__self__}
    return load, ({"format": FORMAT, "kind": "method", **parts},)


@reduced.register
def _reduce_program(program: Program, protocol: int) -> tuple[Any, ...]:
    return _reduced_compilation("program", record_of(program), {})


@reduced.register
def _reduce_compiled(compiled: Compiled, protocol: int) -> tuple[Any, ...]:
    variant = record_of(compiled)
    if variant.compilation.origin is None:
        cause = f"{compiled!r} serves only its own function's calls, so it cannot be pickled"
        raise pickle.PicklingError(explain(cause, "Pickle the function."))
    choice = variant.compilation.choice
    details = {
        "script": choice.script if isinstance(choice, History) else None,
        "target": variant.executable.target.name,
        "arch": variant.arch,
        "reason": variant.reason,
    }
    return _reduced_compilation("compiled", variant.compilation, details)


def _reduced(kind: str, decorated: Decorated, details: Record) -> tuple[Any, ...]:
    function, is_kernel = decorated.function, decorated.is_kernel
    record: Record = {
        "format": FORMAT,
        "kind": kind,
        "sources": sources_for(function, _is_sent_whole),
        "is_kernel": is_kernel,
        "strict_fp": decorated.strict_fp,
    }
    if hasattr(function, RECORDED):
        record["tensors"] = transcript.write(getattr(function, RECORDED))
    else:
        record["function"] = _portable(function)
    return load, ({**record, **details},)


def _reduced_compilation(kind: str, compilation: Compilation, details: Record) -> tuple[Any, ...]:
    origin = compilation.origin
    assert origin is not None
    examples = tuple(tuple(map(strong, description)) for description in origin.examples)
    if freed := [description[1] for description in examples if type(description[1]) is Weak]:
        cause = f"this variant cannot be pickled, since its argument is gone: {freed[0]!r}"
        raise pickle.PicklingError(explain(cause, "Pickle the function."))
    call = {
        "call": origin.structure.unflatten(range(len(origin.examples))),
        "examples": examples,
        "symbolic": origin.symbolic,
        "fused_for": compilation.target.name,
    }
    return _reduced(kind, origin.decorated, {**call, **details})


def _portable(function: Any) -> Any:
    """What can be pickled for a function. If it was decorated, its name means the decorated one."""
    owner = _named(function)
    if not (isinstance(owner, JitFunction) and owner.__wrapped__ is function):
        return function
    return getattr(owner, TWIN) if isinstance(function, FunctionType) and _is_sent_whole(function) else owner


def _is_sent_whole(function: Callable[..., Any]) -> bool:
    """Whether cloudpickle would send the function's code, and not its name."""
    cloudpickle = sys.modules.get("cloudpickle")
    packages = {"__main__", *(cloudpickle.list_registry_pickle_by_value() if cloudpickle else ())}
    found = _named(function)
    is_found = found is function or getattr(found, "__wrapped__", None) is function
    return not is_found or any(f"{function.__module__}.".startswith(f"{name}.") for name in packages)


def _named(function: object, suffix: str = "") -> Any:
    """What the function's name, less the suffix, means in its module."""
    name = getattr(function, "__qualname__", "").removesuffix(suffix)
    module: Any = sys.modules.get(getattr(function, "__module__", ""))
    return reduce(lambda found, part: getattr(found, part, None), name.split("."), module)


def _program(decorated: Decorated, record: Record) -> Program:
    positions, structure = flatten(*record["call"])
    leaves = [example(record["examples"][position]) for position in positions]
    return Program(
        trace_call(decorated, CPU.changed(record["fused_for"]), structure, leaves, record["symbolic"])
    )


def _compiled(program: Program, record: Record) -> Compiled:
    maker = program if record["script"] is None else _scheduled(program, record)
    compiled = maker.compile(record["target"], record["arch"])
    return Compiled(replace(record_of(compiled), reason=record["reason"]))


def _scheduled(program: Program, record: Record) -> Program | Schedule:
    namespace: dict[str, Any] = {}
    exec(record["script"], namespace)
    plain = Program(with_plain_loops(record_of(program)))
    # A script of format 1 was written for the plain loops, even if today's have the same names.
    for lowered in (plain, program) if record["format"] == 1 else (program, plain):
        try:
            namespace["apply"](schedule := lowered.schedule())
            return schedule
        except ScheduleError as error:
            refusal = str(error)
    # No schedule changes the answer, so the callable is still of use.
    cause = f"the pickled schedule of `{record_of(program).trace.graph.name}` no longer applies"
    warnings.warn(f"{cause}, so it is left out: {refusal}", RuntimeWarning, stacklevel=3)
    return program
