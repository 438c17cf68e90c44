"""Loaded code for one kind of call, behind the guards that a call must pass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from looptc.codegen.llvm import engine
from looptc.errors import Error, TraceError, explain
from looptc.runtime.generators import holding
from looptc.runtime.gpu.views import DeviceView
from looptc.runtime.layouts import blank
from looptc.runtime.mismatch import check_arrays, check_overlap, find_mismatch
from looptc.runtime.overlap import arrays_among, repeated_arrays
from looptc.runtime.plan import Binary, Restart, load_entry
from looptc.runtime.signature import ArrayArgument, Trace
from looptc.runtime.targets import CPU, Target
from looptc.runtime.tensors import has_tensors, with_tensors
from looptc.support.lock import COMPILER_LOCK
from looptc.support.pytrees import flatten
from looptc.targets.cpu import Cpu, host_cpu

_ADVICE = "Compile again for these arguments, or call the `lt.jit` function, which does so when it must."


class Executable(ABC):
    """`structure` says how the leaves of a call nest, and for a variant perhaps how they overlap."""

    def __init__(self, trace: Trace, structure: Hashable, target: Target) -> None:
        self.trace, self.structure, self.target = trace, structure, target
        self.written = set(trace.overlap_guard.written)
        # Takes a value for each of the trace's arguments, and gives the result or `NotImplemented`.
        self.direct: Callable[..., Any] = lambda *leaves: NotImplemented

    @cached_property
    def entry(self) -> Callable[..., Any]:
        """`direct`, for the leaves of a call."""
        return self.direct if self.trace.state is None else self.trace.state.before(self.direct)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.call(args, kwargs)

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        leaves, structure = flatten(args, kwargs)
        if structure != self.structure:
            names = ", ".join(argument.name for argument in self.trace.arguments)
            cause = (
                f"`{self.trace.graph.name}` was compiled for the arguments ({names}), passed in another way"
            )
            advice = (
                "Use the same number of arguments, the same keywords in the same order, and the same nesting."
            )
            raise TraceError(explain(cause, advice))
        try:
            result = self.entry(*leaves)
            if result is not NotImplemented:
                return result
            if has_tensors(leaves):
                return with_tensors(self._call, leaves, lambda: [x.name for x in self.trace.arguments])
            return self._call(leaves, set())
        except Restart as restart:
            failure = restart.__cause__
        assert failure is not None
        raise failure

    @abstractmethod
    def source(self, kind: str) -> str:
        """The generated code, as text."""

    def _call(self, leaves: Sequence[Any], written: set[int]) -> Any:
        """Any call without tensors. `written` gets the positions of the leaves that it may have changed."""
        if isinstance(found := self.trace.with_state(leaves), str):
            raise TraceError(
                explain(f"`{found}` has changed since `{self.trace.graph.name}` was compiled", _ADVICE)
            )
        return self.call_with(found, written)

    def call_with(self, leaves: Sequence[Any], written: set[int]) -> Any:
        """`_call`, with a value for each of the trace's arguments."""
        result = self.attempt(leaves, written)
        if result is not NotImplemented:
            return result
        if self.trace.tests_identity and repeated_arrays(arrays_among(self.trace, leaves)):
            cause = f"`{self.trace.graph.name}` has an `is` test, and was compiled for distinct arrays"
            advice = "To pass one array twice, call the `lt.jit` function, which compiles again for that."
            raise TraceError(explain(cause, advice))
        self.target.check_arrays(leaves)
        stand_ins = [native_array(leaf) for leaf in leaves]
        for position, (argument, leaf) in enumerate(zip(self.trace.arguments, leaves, strict=True)):
            if not (isinstance(argument, ArrayArgument) and argument.strides is None):
                continue
            if isinstance(leaf, DeviceView):
                stand_ins[position] = blank(leaf.shape, leaf.dtype)
            elif type(stand_ins[position]) is np.ndarray:
                stand_ins[position] = np.asarray(stand_ins[position], order="C")
        mismatch = find_mismatch(self.trace, stand_ins)
        if mismatch:
            cause = f"the arguments do not fit this `{self.trace.graph.name}`: {mismatch.cause}"
            raise mismatch.error(explain(cause, _ADVICE, mismatch.where))
        return self.run(leaves, stand_ins, written)

    def attempt(self, leaves: Sequence[Any], written: set[int]) -> Any:
        """`direct`, which has begun to write unless it refuses the leaves."""
        result = None
        try:
            result = self.direct(*leaves)
            return result
        finally:
            if result is not NotImplemented:
                written |= self.written

    def run(self, leaves: Sequence[Any], stand_ins: Sequence[Any], written: set[int]) -> Any:
        """Computes from `stand_ins`, which fit the trace. Writes and views go to the real `leaves`."""
        check_arrays(self.trace, leaves)
        check_overlap(self.trace, leaves)
        written |= self.written
        return self._compute(leaves, stand_ins)

    @abstractmethod
    def _compute(self, leaves: Sequence[Any], stand_ins: Sequence[Any]) -> Any:
        """`run`, after its checks."""


class CpuExecutable(Executable):
    """Native code, behind native guards."""

    def __init__(self, trace: Trace, structure: Hashable, binary: Binary, cpu: Cpu) -> None:
        super().__init__(trace, structure, CPU)
        self.binary, self.cpu = binary, cpu
        self._native = load_entry(trace, binary) if _runs_here(cpu) else partial(_refuse, cpu)
        if trace.backed_up:
            self._native = _with_backup(self._native, trace.backed_up)
        if trace.locks:
            self._native = holding(self._native, trace.locks)
        finish = trace.native_finish
        self._finish = None if finish and finish.is_idle(len(trace.graph.outputs)) else finish
        self.direct = self._native if self._finish is None else self._finish.after(self._native)
        if trace.tests_identity:
            self.direct = _for_distinct_arrays(self.direct, trace)

    def source(self, kind: str) -> str:
        """The optimised LLVM IR (`"llvm"`) or the assembly (`"asm"`)."""
        if kind not in ("llvm", "asm"):
            raise ValueError(f'there is no {kind!r} source for the CPU; the kinds are "llvm" and "asm"')
        with COMPILER_LOCK:
            translate = engine.optimise if kind == "llvm" else engine.assembly
            return str(translate(self.binary.text, self.cpu))

    def _compute(self, leaves: Sequence[Any], stand_ins: Sequence[Any]) -> Any:
        outputs = self._native(*stand_ins)
        assert outputs is not NotImplemented, "the native guards refuse arguments that fit the trace"
        for position in self.trace.overlap_guard.written:
            # A kernel that writes in place has written to the copy, if one was needed.
            if stand_ins[position] is not leaves[position]:
                leaves[position][...] = stand_ins[position]
        return outputs if self._finish is None else self._finish(leaves, outputs)


def native_array(leaf: Any) -> Any:
    """A byte-swapped or memory-mapped array as a plain one in this machine's byte order.

    An array on a device gives a blank one with its layout.
    """
    if type(leaf) is DeviceView:
        return leaf.layout
    if type(leaf) is np.memmap:
        leaf = leaf.view(np.ndarray)
    if type(leaf) is np.ndarray and not leaf.dtype.isnative:
        return leaf.astype(leaf.dtype.newbyteorder("="))
    return leaf


def _with_backup(native: Callable[..., Any], positions: Sequence[int]) -> Callable[..., Any]:
    def entry(*leaves: Any) -> Any:
        arrays = [leaves[k] for k in positions if k < len(leaves) and type(leaves[k]) is np.ndarray]
        copies = [array.copy(order="K") for array in arrays]
        try:
            return native(*leaves)
        except Restart:
            for array, copy in zip(arrays, copies, strict=True):
                array[...] = copy
            raise

    return entry


def _for_distinct_arrays(entry: Callable[..., Any], trace: Trace) -> Callable[..., Any]:
    return lambda *leaves: NotImplemented if repeated_arrays(arrays_among(trace, leaves)) else entry(*leaves)


def _runs_here(cpu: Cpu) -> bool:
    host = host_cpu()
    needed = {feature for feature in cpu.features.split(",") if feature.startswith("+")}
    # Every 64-bit ARM has NEON, whether or not its system lists it.
    return cpu.triple == host.triple and needed <= {*host.features.split(","), "+neon"}


def _refuse(cpu: Cpu, *leaves: Any) -> Any:
    cause = f"code for {cpu.name} ({cpu.triple}) cannot run on this {host_cpu().name} processor"
    raise Error(explain(cause, "Its `source` can still be read."))
