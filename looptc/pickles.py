"""Pickles functions, programs and compiled callables as what they were made from, to be made again.

Users may store pickles. So `load` keeps its name and reads every format that was ever written, and a record
holds only built-in values and the user's own objects. `JitFunction(function, dynamic, strict_fp)`,
`KernelFunction` and `_BoundFunction` are named by pickles from before there were records.
"""

from __future__ import annotations

import pickle
import sys
import warnings
from collections.abc import Callable
from functools import reduce
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

from looptc.api.function import JitFunction, KernelFunction
from looptc.api.lower import RECORDED, function_of
from looptc.errors import ScheduleError, explain
from looptc.frontend.compute import transcript
from looptc.frontend.origin import Origin, example
from looptc.frontend.python.shipping import receive_sources, sources_for
from looptc.runtime.interrupts import compiling
from looptc.runtime.targets import CPU
from looptc.support.pytrees import flatten
from looptc.support.weak import Weak, strong

if TYPE_CHECKING:
    from looptc.api.program import Program
    from looptc.runtime.compiled import Compiled

FORMAT = 1

Record: TypeAlias = dict[str, Any]

# The attribute through which `pickle` finds a decorated function's undecorated twin. Pickles name it.
TWIN = "_looptc_twin"
# An earlier protocol finds a twin by pickling its owner, which must then not lead back to the twin.
_DOTTED_NAMES = 4


def load(record: Record) -> Any:
    if record["format"] > FORMAT:
        raise pickle.UnpicklingError("this was pickled by a later release of looptc; upgrade to open it")
    if record["kind"] == "method":
        return record["function"].__get__(record["instance"])
    receive_sources(record["sources"])
    function = function_of(*transcript.read(record["tensors"])) if "tensors" in record else record["function"]
    owner = _named(function, f".{TWIN}")
    if isinstance(owner, JitFunction) and vars(owner).get(TWIN) is function:
        function = owner
    if record["kind"] == "function" and record["is_named"] and function is owner:
        return owner
    if isinstance(function, FunctionType):
        function.__qualname__ = function.__qualname__.removesuffix(f".{TWIN}")
    kind = KernelFunction if record["is_kernel"] else JitFunction
    if record["kind"] == "function":
        return kind(function, record["dynamic"], record["strict_fp"], record["target"])
    program = _program(kind(function, None, record["strict_fp"]), record)
    return program if record["kind"] == "program" else _compiled(program, record)


def reduce_function(function: JitFunction, protocol: int) -> str | tuple[Any, ...]:
    is_named = _named(function) is function
    if is_named and (protocol < _DOTTED_NAMES or _portable(function.__wrapped__) is function):
        return str(function.__qualname__)
    options = {"dynamic": function._dynamic, "target": function._target, "is_named": is_named}
    return _reduced("function", function.__wrapped__, function._is_kernel, function._strict_fp, options)


def reduce_method(function: JitFunction, instance: object) -> tuple[Any, ...]:
    return load, ({"format": FORMAT, "kind": "method", "function": function, "instance": instance},)


def reduce_program(program: Program) -> tuple[Any, ...]:
    assert program._origin is not None, "only a variant for overlapping arguments has no origin"
    return _reduced_origin("program", program._origin, {"fused_for": program._target.name})


def reduce_compiled(compiled: Compiled) -> tuple[Any, ...]:
    recipe = compiled._recipe
    if recipe is None or recipe.origin is None:
        cause = f"{compiled!r} serves only its own function's calls, so it cannot be pickled"
        raise pickle.PicklingError(explain(cause, "Pickle the function."))
    details = {
        "fused_for": recipe.fused_for,
        "script": recipe.script,
        "target": compiled._target.name,
        "arch": recipe.arch,
        "reason": compiled.reason,
    }
    return _reduced_origin("compiled", recipe.origin, details)


def twin_of(function: JitFunction) -> FunctionType:
    """The undecorated function, under a name that leads to it through the decorated one.

    `pickle` then stores that name, and cloudpickle, for `__main__`, the function itself.
    """
    plain = function.__wrapped__
    assert isinstance(plain, FunctionType)
    twin = FunctionType(
        plain.__code__, plain.__globals__, plain.__name__, plain.__defaults__, plain.__closure__
    )
    for name in ("__kwdefaults__", "__doc__", "__module__", "__annotations__", "__dict__"):
        setattr(twin, name, getattr(plain, name))
    twin.__qualname__ = f"{function.__qualname__}.{TWIN}"
    return twin


def _reduced(kind: str, function: Any, is_kernel: bool, strict_fp: bool, details: Record) -> tuple[Any, ...]:
    record: Record = {
        "format": FORMAT,
        "kind": kind,
        # A `jit` function's helpers need no source, and a kernel among them brings its own.
        "sources": sources_for(function, _is_sent_whole) if is_kernel else [],
        "is_kernel": is_kernel,
        "strict_fp": strict_fp,
    }
    if hasattr(function, RECORDED):
        record["tensors"] = transcript.write(getattr(function, RECORDED))
    else:
        record["function"] = _portable(function)
    return load, ({**record, **details},)


def _reduced_origin(kind: str, origin: Origin, details: Record) -> tuple[Any, ...]:
    examples = tuple(tuple(map(strong, description)) for description in origin.examples)
    if freed := [description[1] for description in examples if type(description[1]) is Weak]:
        cause = f"this variant cannot be pickled, since its argument is gone: {freed[0]!r}"
        raise pickle.PicklingError(explain(cause, "Pickle the function."))
    call = {
        "call": origin.structure.unflatten(range(len(origin.examples))),
        "examples": examples,
        "symbolic": origin.dynamic,
    }
    return _reduced(kind, origin.function, origin.is_kernel, origin.strict_fp, {**call, **details})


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


def _program(function: JitFunction, record: Record) -> Program:
    positions, structure = flatten(*record["call"])
    leaves = [example(record["examples"][position]) for position in positions]
    with compiling():
        return function._lower(CPU.changed(record["fused_for"]), structure, leaves, record["symbolic"])


def _compiled(program: Program, record: Record) -> Compiled:
    maker: Any = program
    if record["script"] is not None:
        namespace: dict[str, Any] = {}
        exec(record["script"], namespace)
        try:
            namespace["apply"](maker := program.schedule())
        except ScheduleError as error:
            # No schedule changes the answer, so the callable is still of use.
            name = program._trace.graph.name
            cause = f"the pickled schedule of `{name}` no longer applies, so it is left out"
            warnings.warn(f"{cause}: {error}", RuntimeWarning, stacklevel=2)
            maker = program
    compiled: Compiled = maker.compile(record["target"], record["arch"])
    compiled.reason = record["reason"]
    return compiled
