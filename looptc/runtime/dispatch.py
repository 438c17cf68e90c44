"""The native entry of every compiled variant: a fast-call builtin that follows a table.

The code is compiled once in a process. What differs between variants is data: a `CallPlan`. Each call works
on its own copy of the plan's frame, an array of 64-bit slots that holds the kernel's pointers and symbols
and every size. Tables refer to slots by position.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from ctypes import c_int64, c_void_p, py_object
from enum import IntEnum
from functools import cache
from typing import Any

from looptc.codegen.kernel import FAULT_WORDS
from looptc.codegen.llvm.builder import Function, Module, Value
from looptc.codegen.llvm.types import BOOL, F64, I8, I32, I64, POINTER, VOID
from looptc.runtime import abi
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.guards import INT_ARGUMENT_RANGE, GuardKind, later_spans
from looptc.runtime.memory import GIVE_NAME, TAKE_NAME, allocating_with, memory_pool
from looptc.runtime.records import WORD_BYTES, Record, define_function, imported, word
from looptc.runtime.signals import WATCH_NAME, Watch, define_watch, watcher_imports

# Taking the GIL back from a busy thread can take its 5 ms switch interval, so a call that is over in some
# tens of microseconds keeps it.
RELEASE_GIL_WORK = 1 << 16

# Switching NumPy's allocator costs about 0.2 us. Smaller results come quickly enough from malloc.
POOLED_RESULT_BYTES = 32 << 10

_ENTRY_NAME = "looptc_entry"
_HANDLER_NAME = "looptc_handler"
_SWAPPED_ORDER = ord(">" if sys.byteorder == "little" else "<")


class Verdict(IntEnum):
    FITS = 0
    MISS = 1
    TOO_LARGE = 2
    RAISED = 3


def binds(slot: int) -> int:
    """The rule that stores a number in `slot`."""
    return 2 * slot + 1


def equals(slot: int) -> int:
    """The rule that a number is the one in `slot`."""
    return 2 * slot


class Guard(ctypes.Structure):
    """What one argument must be. `rules` covers a number's value, or each axis's extent and stride."""

    _fields_ = (
        ("kind", c_int64),
        ("type", py_object),
        ("twin_type", py_object),
        ("static_value", py_object),
        ("rules", c_void_p),
        ("data_slot", c_int64),
        ("rank", c_int64),
        ("dtype_kind", c_int64),
        ("item_size", c_int64),
        ("flags_mask", c_int64),
        ("flags", c_int64),
        # Two slots for the lowest address of an array and the one past its highest.
        ("span_slot", c_int64),
    )


class ResultKind(IntEnum):
    ARRAY = 0
    NUMPY_SCALAR = 1
    BOOL = 2
    INT = 3
    FLOAT = 4


class Output(ctypes.Structure):
    """The kernel writes any but an array to the two slots at `value_slot`."""

    _fields_ = (
        ("kind", c_int64),
        ("value_slot", c_int64),
        ("dtype", py_object),
        ("rank", c_int64),
        ("shape_slot", c_int64),
        ("bytes_slot", c_int64),
        ("data_slot", c_int64),
        ("object_slot", c_int64),
    )


class CallPlan(ctypes.Structure):
    """`measure(frame)`, if there is one, checks the symbols and fills in the sizes; it gives a `Verdict`.

    `order` and the two counts after it are an `OverlapGuard`. `share_memory(a, b)` settles whether two arrays
    with crossing spans overlap, and `overlaps_itself(a)` whether one with interleaved axes does.
    `raise_fault(bytes)` raises.
    """

    _fields_ = (
        ("frame", c_void_p),
        ("frame_bytes", c_int64),
        ("guards", c_void_p),
        ("guard_count", c_int64),
        ("order", c_void_p),
        ("array_count", c_int64),
        ("written_count", c_int64),
        ("outputs", c_void_p),
        ("output_count", c_int64),
        ("returns_tuple", c_int64),
        ("measure", c_void_p),
        ("kernel", c_void_p),
        ("arrays_slot", c_int64),
        ("symbols_slot", c_int64),
        ("fault_slot", c_int64),
        ("scratch_slot", c_int64),
        ("work_slot", c_int64),
        ("share_memory", py_object),
        ("overlaps_itself", py_object),
        ("raise_fault", py_object),
    )


def make_entry(plan: CallPlan, referents: object) -> Callable[..., Any]:
    """The builtin that follows `plan`. It keeps `referents`, which must hold all that the plan points to."""
    return abi.builtin(_entry_definition(), (ctypes.addressof(plan), plan, referents))


@cache
def _entry_definition() -> abi.MethodDefinition:
    abi.require_supported_interpreter()
    definitions = (
        _define_follow,
        _define_array_fits,
        _define_check_arguments,
        _define_axes_interleave,
        _define_check_overlap,
        _define_new_output,
        _define_result_of,
        define_watch,
        _define_run,
        _define_entry,
    )
    pool = memory_pool()
    imports = {**abi.numpy_symbols(), **pool.imports, **watcher_imports(), _HANDLER_NAME: id(pool.handler)}
    return abi.define("compiled", load_runtime(definitions, [_ENTRY_NAME], imports)[_ENTRY_NAME])


def _call_python(function: Function, callee: Value, *arguments: Value) -> Value:
    vector = function.words(arguments)
    count, no_keywords = function.constant(I64, len(arguments)), function.constant(POINTER, 0)
    return function.call("PyObject_Vectorcall", POINTER, callee, vector, count, no_keywords)


def _define_follow(module: Module) -> None:
    """`follow(frame, rule, number)` applies a rule made by `binds` or `equals`, and says whether it holds."""
    function = define_function(module, "follow", BOOL, [POINTER, POINTER, I64])
    frame, rule_pointer, number = function.parameters
    rule = rule_pointer.load(I64)
    slot = word(frame, rule >> 1)
    expected = (rule & 1).ne(0).select(number, slot.load(I64))
    slot.store(expected)
    function.return_(expected.eq(number))


def _define_array_fits(module: Module) -> None:
    function = define_function(module, "array_fits", BOOL, [POINTER, POINTER, POINTER])
    frame = function.parameters[0]
    guard, array = Record(Guard, function.parameters[1]), Record(abi.ArrayObject, function.parameters[2])
    # An unpickled dtype is another object than NumPy's own, so the fields are compared.
    dtype = Record(abi.DTypeObject, array["dtype"])
    kind = (dtype["number"] < abi.BUILTIN_TYPE_COUNT).select(dtype["kind"], dtype["number"])
    differences = (
        (array["rank"] ^ guard["rank"])
        | ((array["flags"] & guard["flags_mask"]) ^ guard["flags"])
        | (kind ^ guard["dtype_kind"])
        | (dtype["item_size"] ^ guard["item_size"])
    )
    function.return_if(differences.ne(0) | dtype["byte_order"].eq(_SWAPPED_ORDER), False)

    start = array["data"].convert("ptrtoint", I64)
    low, high = function.variable(I64, start), function.variable(I64, start + guard["item_size"])
    with function.for_(0, guard["rank"]) as axis:
        extent, stride = (word(array[field], axis).load(I64) for field in ("shape", "strides"))
        rules = word(guard["rules"], 2 * axis)
        extent_fits = function.call("follow", BOOL, frame, rules, extent)
        function.return_if(
            ~(extent_fits & function.call("follow", BOOL, frame, word(rules, 1), stride)), False
        )
        reach = (extent - 1) * stride
        low.set(low.get() + reach.intrinsic("smin", 0))
        high.set(high.get() + reach.intrinsic("smax", 0))
    span = word(frame, guard["span_slot"])
    span.store(low.get())
    word(span, 1).store(high.get())
    word(frame, guard["data_slot"]).store(start)
    function.return_(True)


def _define_check_arguments(module: Module) -> None:
    function = define_function(module, "check_arguments", I64, [POINTER, POINTER, POINTER])
    plan_pointer, frame, arguments = function.parameters
    plan = Record(CallPlan, plan_pointer)
    with function.for_(0, plan["guard_count"]) as position:
        guard = Record(Guard, plan["guards"]).neighbour(position)
        argument = word(arguments, position).load(POINTER)
        scalar, kind = Record(abi.ScalarObject, argument), guard["kind"]
        function.return_if(
            scalar["type"].ne(guard["type"]) & scalar["type"].ne(guard["twin_type"]), Verdict.MISS
        )
        # Floats and NumPy scalars never change, so the kernel reads them where they are.
        word(frame, guard["data_slot"]).store(scalar.address("value"))
        fits = function.variable(BOOL, True)
        with function.if_(kind.eq(GuardKind.ARRAY)):
            fits.set(function.call("array_fits", BOOL, frame, guard.pointer, argument))
        with function.if_(kind.eq(GuardKind.PINNED_FLOAT)):
            fits.set(function.call("follow", BOOL, frame, guard["rules"], scalar["value"]))
        with function.if_(kind.eq(GuardKind.INT)):
            overflow = function.variable(I32)
            number = function.call("PyLong_AsLongLongAndOverflow", I64, argument, overflow.pointer)
            in_range = (number >= INT_ARGUMENT_RANGE.start) & (number < INT_ARGUMENT_RANGE.stop)
            follows = function.call("follow", BOOL, frame, guard["rules"], number)
            fits.set(overflow.get().eq(0) & in_range & follows)
        with function.if_(kind.eq(GuardKind.STATIC)):
            py_eq = function.constant(I32, 2)
            answer = function.call("PyObject_RichCompareBool", I32, argument, guard["static_value"], py_eq)
            function.return_if(answer < 0, Verdict.RAISED)
            fits.set(answer.ne(0))
        with function.if_(kind.eq(GuardKind.IDENTICAL)):
            fits.set(Record(abi.WeakReference, guard["static_value"])["referent"].eq(argument))
        function.return_if(~fits.get(), Verdict.MISS)
    function.return_(function.call("check_overlap", I64, plan_pointer, frame, arguments))


def _define_axes_interleave(module: Module) -> None:
    """Whether an axis steps into the span of those with shorter strides. No slice or transpose does."""
    function = define_function(module, "axes_interleave", BOOL, [POINTER])
    array = Record(abi.ArrayObject, function.parameters[0])
    rank, shape, strides = array["rank"], array["shape"], array["strides"]

    def last_and_step(axis: Value) -> tuple[Value, Value]:
        stride = word(strides, axis).load(I64)
        return word(shape, axis).load(I64) - 1, stride.intrinsic("smax", -stride)

    with function.for_(0, rank) as axis:
        last, step = last_and_step(axis)
        span = function.variable(I64, Record(abi.DTypeObject, array["dtype"])["item_size"])
        with function.for_(0, rank) as other:
            other_last, other_step = last_and_step(other)
            is_inner = other.ne(axis) & (other_step <= step)
            span.set(span.get() + is_inner.select(other_last * other_step, 0))
        function.return_if((last > 0) & (step < span.get()), True)
    function.return_(False)


def _define_check_overlap(module: Module) -> None:
    """No written array may overlap itself or another argument."""
    function = define_function(module, "check_overlap", I64, [POINTER, POINTER, POINTER])
    plan_pointer, frame, arguments = function.parameters
    plan = Record(CallPlan, plan_pointer)

    def guard_at(place: Value) -> Record:
        return Record(Guard, plan["guards"]).neighbour(word(plan["order"], place).load(I64))

    def array_at(place: Value) -> Value:
        return word(arguments, word(plan["order"], place).load(I64)).load(POINTER)

    def span(place: Value) -> tuple[Value, Value]:
        slot = word(frame, guard_at(place)["span_slot"])
        return slot.load(I64), word(slot, 1).load(I64)

    def miss_if(test: str, *places: Value) -> None:
        answer = _call_python(function, plan[test], *map(array_at, places))
        function.return_if(answer.eq(0), Verdict.RAISED)
        overlaps = answer.eq(imported(function, "_Py_TrueStruct"))
        function.call("Py_DecRef", VOID, answer)
        function.return_if(overlaps, Verdict.MISS)

    with function.for_(0, plan["written_count"]) as first:
        with (
            function.if_((guard_at(first)["flags"] & abi.C_CONTIGUOUS).eq(0)),
            function.if_(function.call("axes_interleave", BOOL, array_at(first))),
        ):
            miss_if("overlaps_itself", first)
        with later_spans(first, plan["array_count"], span) as (second, crosses), function.if_(crosses):
            miss_if("share_memory", first, second)
    function.return_(Verdict.FITS)


def _define_new_output(module: Module) -> None:
    """`new_output(frame, output)` leaves a new array in the frame, or says that it has raised."""
    function = define_function(module, "new_output", BOOL, [POINTER, POINTER])
    frame, output = function.parameters[0], Record(Output, function.parameters[1])
    with function.if_(output["kind"].ne(ResultKind.ARRAY)):
        word(frame, output["data_slot"]).store(word(frame, output["value_slot"]))
        function.return_(True)
    null = function.constant(POINTER, 0)
    is_pooled = word(frame, output["bytes_slot"]).load(I64) >= POOLED_RESULT_BYTES
    with allocating_with(is_pooled.select(imported(function, _HANDLER_NAME), null), failed=False):
        function.call("Py_IncRef", VOID, output["dtype"])
        array = function.call(
            "PyArray_NewFromDescr",
            POINTER,
            imported(function, "PyArray_Type"),
            output["dtype"],
            output["rank"].convert("trunc", I32),
            word(frame, output["shape_slot"]),
            null,
            null,
            function.constant(I32, 0),
            null,
        )
        word(frame, output["object_slot"]).store(array)
    function.return_if(array.eq(0), False)
    word(frame, output["data_slot"]).store(Record(abi.ArrayObject, array)["data"])
    function.return_(True)


def _define_result_of(module: Module) -> None:
    function = define_function(module, "result_of", POINTER, [POINTER, POINTER])
    frame, output = function.parameters[0], Record(Output, function.parameters[1])
    value = word(frame, output["value_slot"])
    makers: dict[ResultKind, tuple[Any, ...]] = {
        ResultKind.NUMPY_SCALAR: ("PyArray_Scalar", value, output["dtype"], function.constant(POINTER, 0)),
        ResultKind.BOOL: ("PyBool_FromLong", value.load(I8).convert("zext", I64)),
        ResultKind.INT: ("PyLong_FromLongLong", value.load(I64)),
        ResultKind.FLOAT: ("PyFloat_FromDouble", value.load(F64)),
    }
    for kind, (maker, *arguments) in makers.items():
        with function.if_(output["kind"].eq(kind)):
            function.return_(function.call(maker, POINTER, *arguments))
    array = word(frame, output["object_slot"]).load(POINTER)
    function.call("Py_IncRef", VOID, array)
    function.return_(array)


def _define_run(module: Module) -> None:
    """`run(plan, frame)` gives the call's result, or null. The frame keeps a reference to each output."""
    function = define_function(module, "run", POINTER, [POINTER, POINTER])
    plan, frame = Record(CallPlan, function.parameters[0]), function.parameters[1]
    null = function.constant(POINTER, 0)
    with function.for_(0, plan["output_count"]) as position:
        output = Record(Output, plan["outputs"]).neighbour(position)
        function.return_if(~function.call("new_output", BOOL, frame, output.pointer), null)

    scratch, scratch_bytes = function.variable(POINTER, 0), word(frame, plan["scratch_slot"]).load(I64)
    with function.if_(scratch_bytes > 0):
        scratch.set(function.call(TAKE_NAME, POINTER, null, scratch_bytes))
        with function.if_(scratch.get().eq(0)):
            function.return_(function.call("PyErr_NoMemory", POINTER))
    arrays, symbols, fault = (word(frame, plan[f"{part}_slot"]) for part in ("arrays", "symbols", "fault"))
    watch = Record(Watch, fault)
    watch["watcher"] = function.address_of(WATCH_NAME)
    with function.if_(
        (word(frame, plan["work_slot"]).load(I64) >= RELEASE_GIL_WORK) & watch["needs_gil"].eq(0)
    ):
        watch["thread_state"] = function.call("PyEval_SaveThread", POINTER)
    function.call(plan["kernel"], VOID, arrays, symbols, scratch.get(), fault)
    with function.if_(watch["thread_state"].ne(0)):
        function.call("PyEval_RestoreThread", VOID, watch["thread_state"])
    function.call(GIVE_NAME, VOID, null, scratch.get(), scratch_bytes)

    # A signal's handler may have raised, and so may a library's routine.
    function.return_if(function.call("PyErr_Occurred", POINTER).ne(0), null)
    with function.if_(watch["fault"].ne(0)):
        _raise_fault(function, plan, fault, FAULT_WORDS * WORD_BYTES)
        function.return_(null)
    _emit_results(function, plan, frame)


def _raise_fault(function: Function, plan: Record, fault: Value, size: int) -> None:
    record = function.call("PyBytes_FromStringAndSize", POINTER, fault, function.constant(I64, size))
    with function.if_(record.ne(0)):
        _call_python(function, plan["raise_fault"], record)
        function.call("Py_DecRef", VOID, record)


def _emit_results(function: Function, plan: Record, frame: Value) -> None:
    results = function.variable(POINTER, 0)
    with function.if_(plan["returns_tuple"].ne(0)):
        results.set(function.call("PyTuple_New", POINTER, plan["output_count"]))
        function.return_if(results.get().eq(0), 0)
    with function.for_(0, plan["output_count"]) as position:
        output = Record(Output, plan["outputs"]).neighbour(position)
        result = function.call("result_of", POINTER, frame, output.pointer)
        with function.if_(results.get().eq(0) | result.eq(0)):
            function.call("Py_DecRef", VOID, results.get())
            function.return_(result)
        function.call("PyTuple_SetItem", I32, results.get(), position, result)
    function.return_(results.get())


def _define_entry(module: Module) -> None:
    function = define_function(module, _ENTRY_NAME, POINTER, [POINTER, POINTER, I64], exported=True)
    owner, arguments, count = function.parameters
    plan_address = function.call("PyTuple_GetItem", POINTER, owner, count.like(0))
    plan = Record(CallPlan, function.call("PyLong_AsVoidPtr", POINTER, plan_address))
    frame = function.call("PyMem_Malloc", POINTER, plan["frame_bytes"])
    with function.if_(frame.eq(0)):
        function.return_(function.call("PyErr_NoMemory", POINTER))
    function.call("memcpy", POINTER, frame, plan["frame"], plan["frame_bytes"])

    verdict, result = function.variable(I64, Verdict.MISS), function.variable(POINTER, 0)
    with function.if_(count.eq(plan["guard_count"])):
        verdict.set(function.call("check_arguments", I64, plan.pointer, frame, arguments))
    with function.if_(verdict.get().eq(Verdict.FITS) & plan["measure"].ne(0)):
        verdict.set(function.call(plan["measure"], I64, frame))
    with function.if_(verdict.get().eq(Verdict.FITS)):
        result.set(function.call("run", POINTER, plan.pointer, frame))
        with function.for_(0, plan["output_count"]) as position:
            output = Record(Output, plan["outputs"]).neighbour(position)
            function.call("Py_DecRef", VOID, word(frame, output["object_slot"]).load(POINTER))
    with function.if_(verdict.get().eq(Verdict.MISS)):
        result.set(imported(function, "_Py_NotImplementedStruct"))
        function.call("Py_IncRef", VOID, result.get())
    with function.if_(verdict.get().eq(Verdict.TOO_LARGE)):
        _raise_fault(function, plan, frame, 0)
    function.call("PyMem_Free", VOID, frame)
    function.return_(result.get())
