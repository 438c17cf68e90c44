"""Loads a kernel, and writes the tables that let the native entry call it."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NoReturn

from looptc.codegen.kernel import FAULT_WORDS, KERNEL_NAME, PARALLEL_NAME, CheckSite, Kernel, KernelInterface
from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.errors import CallbackError, Error, Explained, IntOverflow, SizeOverflow, explain
from looptc.graph.nodes import Input, Node
from looptc.runtime import abi
from looptc.runtime.dispatch import CallPlan, Guard, Output, ResultKind, binds, equals, make_entry
from looptc.runtime.guards import GuardKind, SizeGuard, TypeGuard, float_bits
from looptc.runtime.measure import MEASURE_NAME, define_measure
from looptc.runtime.memory import LARGEST_BYTES
from looptc.runtime.mismatch import overlaps_itself, share_memory
from looptc.runtime.signals import Watch
from looptc.runtime.signature import Argument, ArrayArgument, Trace
from looptc.runtime.threads import thread_pool
from looptc.support import settings
from looptc.support.lock import COMPILER_LOCK
from looptc.symbolic.index import Index, product
from looptc.targets.cpu import Cpu

# The frame holds the number of threads like a symbol, so that machine code suits any number.
_THREADS = "#threads"
_NUMBERS = {"b": ResultKind.BOOL, "i": ResultKind.INT, "f": ResultKind.FLOAT}


@dataclass(frozen=True)
class Binary(KernelInterface):
    """A `Kernel` as an object file. `text` is the kernel's module."""

    text: str
    code: bytes
    exports: tuple[str, ...]
    is_parallel: bool


def build_binary(trace: Trace, kernel: Kernel, cpu: Cpu) -> Binary:
    with COMPILER_LOCK:
        module, exports = _Tables(trace, kernel, threads=1).with_measure(kernel.module)
        code = engine.object_code(str(module), cpu)
    shared = {field.name: getattr(kernel, field.name) for field in fields(KernelInterface)}
    is_parallel = PARALLEL_NAME in module.declarations
    return Binary(**shared, text=str(kernel.module), code=code, exports=exports, is_parallel=is_parallel)


def load_entry(trace: Trace, binary: Binary) -> Callable[..., Any]:
    """The builtin over a call's leaves. It gives `NotImplemented` if they do not fit the trace.

    Otherwise it gives the result or, if the trace has a `finish` that is not idle, the tuple of the outputs.
    """
    with COMPILER_LOCK:
        # A bad setting is reported at once, not at the first kernel that is large enough for threads.
        settings.requested_threads()
        pool = thread_pool() if binary.is_parallel else None
        tables = _Tables(trace, binary, pool.size if pool else 1)
        library = engine.load(binary.code, binary.exports, pool.imports if pool else None)
        plan = tables.plan
        plan.kernel = library.address(KERNEL_NAME)
        if MEASURE_NAME in binary.exports:
            plan.measure = library.address(MEASURE_NAME)
        return make_entry(plan, (tables.referents, _Loaded(library)))


class _Loaded:
    """Unloads a library when it is freed, but only under the compiler's lock and without waiting for it."""

    _unused: list[engine.Library] = []  # noqa: RUF012 - shared by all instances on purpose
    _lock = COMPILER_LOCK

    def __init__(self, library: engine.Library) -> None:
        self._library = library
        abi.hide_from_collector(self)

    def __del__(self) -> None:
        self._unused.append(self._library)
        del self._library
        if self._lock.acquire(blocking=False):
            try:
                self._unused.clear()
            finally:
                self._lock.release()


class _Tables:
    """Lays out one variant's frame, and describes its arguments and outputs in terms of it."""

    def __init__(self, trace: Trace, kernel: KernelInterface, threads: int) -> None:
        graph = trace.graph
        self.referents: list[object] = [kernel.constants]
        self._shapes = graph.shapes
        self._frame: list[int] = []
        self._sizes: dict[int, Index] = {}
        self._estimates: dict[int, Index] = {}
        # Numbers that nothing reads go to `_ignored`.
        self._ignored = self._slots([0])

        arrays_slot = self._slots([0] * len(graph.inputs) + [array.ctypes.data for array in kernel.constants])
        outputs_slot = self._slots([0] * len(graph.outputs))
        symbols_slot = self._slots([0] * len(kernel.symbols))
        self._symbol_slots = {name: symbols_slot + k for k, name in enumerate(kernel.symbols)}

        data_slots = {input_position(node): arrays_slot + k for k, node in enumerate(graph.inputs)}
        assert len(data_slots) == len(graph.inputs), "an argument is two inputs"
        described = zip(trace.arguments, trace.type_guards, trace.size_guards, strict=True)
        guards = [self._guard(*one, data_slots.get(k, self._ignored)) for k, one in enumerate(described)]
        assert trace.symbols.keys() >= set(kernel.symbols), (
            "no argument gives a value to one of the kernel's symbols"
        )
        finish = trace.native_finish
        converted = finish.converted if finish else ()
        outputs = [
            self._output(node, outputs_slot + k, k in converted) for k, node in enumerate(graph.outputs)
        ]
        self._symbol_slots[_THREADS] = self._slots([threads])
        is_static = not (kernel.shared_bytes.variables or kernel.worker_bytes.variables)
        scratch = kernel.shared_bytes + kernel.worker_bytes * (threads if is_static else Index.of(_THREADS))
        self.plan = CallPlan(
            guards=self._table(Guard, guards),
            guard_count=len(guards),
            order=self._table(ctypes.c_int64, trace.overlap_guard.order),
            array_count=len(trace.overlap_guard.order),
            written_count=len(trace.overlap_guard.written),
            outputs=self._table(Output, outputs),
            output_count=len(outputs),
            returns_tuple=not (finish.is_idle(len(outputs)) and finish.structure.is_leaf())
            if finish
            else trace.returns_tuple,
            arrays_slot=arrays_slot,
            symbols_slot=symbols_slot,
            fault_slot=self._slots(memoryview(bytes(Watch(needs_gil=trace.needs_gil))).cast("q")),
            scratch_slot=self._computed([scratch], self._sizes),
            work_slot=self._computed([kernel.work], self._estimates),
            share_memory=share_memory,
            overlaps_itself=overlaps_itself,
            raise_fault=partial(raise_fault, kernel.checks, restarts_on=trace.restarts_on),
        )
        self.plan.frame = self._table(ctypes.c_int64, self._frame)
        self.plan.frame_bytes = ctypes.sizeof(ctypes.c_int64) * len(self._frame)

    def with_measure(self, original: Module) -> tuple[Module, tuple[str, ...]]:
        """The kernel's module and its exports. A variant with no symbols needs no code for its sizes."""
        conditions = self._shapes.conditions
        if not (conditions or self._sizes or self._estimates):
            return original, (KERNEL_NAME,)
        module = Module(has_fma=original.has_fma)
        module.functions.update(original.functions)
        module.declarations.update(original.declarations)
        module.globals.update(original.globals)
        define_measure(module, self._symbol_slots, conditions, self._sizes, self._estimates)
        return module, (KERNEL_NAME, MEASURE_NAME)

    def _slots(self, initial: Sequence[int]) -> int:
        """The first of some new slots in a row."""
        self._frame.extend(initial)
        return len(self._frame) - len(initial)

    def _computed(self, values: Sequence[Index], at_run_time: dict[int, Index]) -> int:
        first = self._slots([min(value.constant or 0, LARGEST_BYTES) for value in values])
        for slot, value in enumerate(values, first):
            if value.constant is None or value.constant > LARGEST_BYTES:
                at_run_time[slot] = value
        return first

    def _table(self, item_type: Any, items: Sequence[Any]) -> int:
        table = (item_type * len(items))(*items)
        self.referents.append((table, tuple(items)))
        return ctypes.addressof(table)

    def _rule(self, size: SizeGuard) -> int:
        if isinstance(size.expected, int):
            return equals(self._slots([size.expected]))
        if size.expected not in self._symbol_slots:
            self._symbol_slots[size.expected] = self._slots([0])
        return (binds if size.binds else equals)(self._symbol_slots[size.expected])

    def _guard(
        self, argument: Argument, typed: TypeGuard, sizes: Sequence[SizeGuard], data_slot: int
    ) -> Guard:
        kind, expected = typed.kind, typed.expected
        guard = Guard(kind=kind, type=typed.types[0], twin_type=typed.types[-1], data_slot=data_slot)
        rules = [self._rule(size) for size in sizes]
        if kind is GuardKind.ARRAY:
            assert isinstance(argument, ArrayArgument)
            guard.rank, guard.dtype_kind, guard.item_size = (
                len(argument.shape),
                ord(expected.kind) if expected.num < abi.BUILTIN_TYPE_COUNT else expected.num,
                expected.itemsize,
            )
            guard.flags_mask = abi.C_CONTIGUOUS | abi.WRITEABLE * argument.written
            guard.flags = abi.C_CONTIGUOUS * (argument.strides is None) | abi.WRITEABLE * argument.written
            guard.span_slot = self._slots([0, 0])
            # The entry takes each axis's extent and stride together.
            of_strides = rules[guard.rank :] or [binds(self._ignored)] * guard.rank
            rules = [rule for pair in zip(rules, of_strides, strict=False) for rule in pair]
        elif kind is GuardKind.PINNED_FLOAT:
            rules = [equals(self._slots([float_bits(expected)]))]
        else:
            guard.static_value = expected.reference if kind is GuardKind.IDENTICAL else expected
        guard.rules = self._table(ctypes.c_int64, rules)
        return guard

    def _output(self, node: Node, data_slot: int, is_python: bool) -> Output:
        shape = [Index.of(self._shapes.simplify(dim)) for dim in node.shape]
        if node.shape:
            kind = ResultKind.ARRAY
        else:
            kind = _NUMBERS[node.dtype.kind] if is_python else ResultKind.NUMPY_SCALAR
        return Output(
            kind=kind,
            value_slot=self._slots([0, 0]),
            dtype=node.dtype,
            rank=len(shape),
            shape_slot=self._computed(shape, self._sizes),
            bytes_slot=self._computed([product(shape) * node.dtype.itemsize], self._sizes),
            data_slot=data_slot,
            object_slot=self._slots([0]),
        )


def input_position(node: Node) -> int:
    assert isinstance(node.operation, Input)
    return node.operation.position


class Restart(Exception):
    """Compiled code has failed without an effect, and Python may know better. Its cause is the failure."""


def raise_fault(
    checks: Sequence[CheckSite], fault: bytes, restarts_on: tuple[type[Exception], ...] = ()
) -> NoReturn:
    """`fault` is empty for a call that was refused before it ran."""
    kind, message = _failure(checks, fault) if fault else (SizeOverflow, "the sizes of this call overflow")
    if kind is CallbackError:
        raise vars(CallbackError.pending).pop("error")
    if issubclass(kind, restarts_on):
        raise Restart from _error(kind, message)
    raise _error(kind, message)


def _failure(checks: Sequence[CheckSite], fault: bytes) -> tuple[type[Exception], str]:
    number, subscript, extent, _ = struct.unpack(f"{FAULT_WORDS}q", fault)
    site = checks[number - 1]
    cause = f"index {subscript} is out of bounds for axis {site.axis} with size {extent}"
    return site.failure or (IndexError, explain(cause, where=site.where))


def _error(kind: type[Exception], message: str) -> Exception:
    if not isinstance(message, Explained) or issubclass(kind, Error):
        return kind(message) if message else kind()
    # The text is Python's own, and a traceback shows the note under it.
    text, _, place = message.partition("\n  ")
    error = (OverflowError if kind is IntOverflow else kind)(text)
    error.add_note(f"  {place}")
    return error
