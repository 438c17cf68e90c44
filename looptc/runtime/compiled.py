"""One compiled variant of a function."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from looptc.codegen.kernel import Kernel
from looptc.codegen.llvm import engine
from looptc.errors import Error, TraceError, explain
from looptc.frontend.origin import Recipe
from looptc.runtime.gpu.views import DeviceView
from looptc.runtime.layouts import blank
from looptc.runtime.mismatch import check_arrays, check_overlap, find_mismatch
from looptc.runtime.overlap import repeated_arrays
from looptc.runtime.plan import Binary, build_binary, load_entry
from looptc.runtime.signature import ArrayArgument, Trace
from looptc.runtime.targets import CPU, Target
from looptc.runtime.tensors import has_tensors, with_tensors
from looptc.support.lock import COMPILER_LOCK
from looptc.support.pytrees import flatten
from looptc.targets.cpu import Cpu, host_cpu

if TYPE_CHECKING:
    from looptc.tools.view.profile import Profile

_ADVICE = "Compile again for these arguments, or call the `lt.jit` function, which does so when it must."


class Compiled(ABC):
    """Code for one kind of call. It takes the arguments of the function that it was made from.

    `reason` says why a `jit` function needed this variant.
    """

    _recipe: Recipe | None = None
    # Gives a copy of the `Schedule` that it was compiled from.
    _schedule: Callable[[], Any]
    _program: Any

    def __init__(self, trace: Trace, structure: Hashable, target: Target) -> None:
        self.reason = ""
        self._trace = trace
        self._structure = structure
        self._target = target
        self._written = {
            k for k, x in enumerate(trace.arguments) if isinstance(x, ArrayArgument) and x.written
        }
        # Takes the leaves, and gives the function's result, or `NotImplemented` if `_run` is needed.
        self._entry: Callable[..., Any] = lambda *leaves: NotImplemented

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten(args, kwargs)
        if structure != self._structure:
            names = ", ".join(argument.name for argument in self._trace.arguments)
            cause = (
                f"`{self._trace.graph.name}` was compiled for the arguments ({names}), passed in another way"
            )
            advice = (
                "Use the same number of arguments, the same keywords in the same order, and the same nesting."
            )
            raise TraceError(explain(cause, advice))
        result = self._entry(*leaves)
        if result is not NotImplemented:
            return result
        if has_tensors(leaves):
            return with_tensors(self._call, leaves, lambda: [x.name for x in self._trace.arguments])
        return self._call(leaves, set())

    @abstractmethod
    def source(self, kind: str) -> str:
        """The generated code, as text."""

    def export(self, directory: str | os.PathLike[str], *, name: str | None = None) -> tuple[Path, Path]:
        """Writes `name.o` and `name.h`, for a C or C++ program without Python, and gives their paths.

        Args:
            directory: It is made if it is missing.
            name: Also the start of the C functions' names. By default it is the Python function's.
        """
        cause = f"only code for the CPU can be exported, and this is for {self._target.name!r}"
        raise Error(explain(cause, 'For a GPU, `source("ptx")` gives the kernels.'))

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """The time, bytes and operations of each nest, in a call. The arguments are left as they are."""
        from looptc.tools.view.profile import profile_of

        return profile_of(self, args, kwargs)

    def _repr_html_(self) -> str:
        from looptc.tools.view.pages import subject_html

        return subject_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from looptc.pickles import reduce_compiled

        return reduce_compiled(self)

    def __repr__(self) -> str:
        return f"<compiled {self._trace.graph.name}{': ' * bool(self.reason)}{self.reason}>"

    def _call(self, leaves: Sequence[Any], written: set[int]) -> Any:
        """Any call without tensors. `written` gets the positions of the leaves that it may have changed."""
        result = self._attempt(leaves, written)
        if result is not NotImplemented:
            return result
        if self._trace.tests_identity and repeated_arrays(leaves):
            cause = f"`{self._trace.graph.name}` has an `is` test, and was compiled for distinct arrays"
            advice = "To pass one array twice, call the `lt.jit` function, which compiles again for that."
            raise TraceError(explain(cause, advice))
        self._target.check_arrays(leaves)
        stand_ins = [native_array(leaf) for leaf in leaves]
        for position, (argument, leaf) in enumerate(zip(self._trace.arguments, leaves, strict=True)):
            if not (isinstance(argument, ArrayArgument) and argument.strides is None):
                continue
            if isinstance(leaf, DeviceView):
                stand_ins[position] = blank(leaf.shape, leaf.dtype)
            elif type(stand_ins[position]) is np.ndarray:
                stand_ins[position] = np.asarray(stand_ins[position], order="C")
        mismatch = find_mismatch(self._trace, stand_ins)
        if mismatch:
            cause = f"the arguments do not fit this `{self._trace.graph.name}`: {mismatch.cause}"
            raise mismatch.error(explain(cause, _ADVICE, mismatch.where))
        return self._run(leaves, stand_ins, written)

    def _attempt(self, leaves: Sequence[Any], written: set[int]) -> Any:
        """`_entry`, which has begun to write unless it refuses the leaves."""
        result = None
        try:
            result = self._entry(*leaves)
            return result
        finally:
            if result is not NotImplemented:
                written |= self._written

    def _run(self, leaves: Sequence[Any], stand_ins: Sequence[Any], written: set[int]) -> Any:
        """Computes from `stand_ins`, which fit the trace. Writes and views go to the real `leaves`."""
        check_arrays(self._trace, leaves)
        check_overlap(self._trace, leaves)
        written |= self._written
        return self._compute(leaves, stand_ins)

    @abstractmethod
    def _compute(self, leaves: Sequence[Any], stand_ins: Sequence[Any]) -> Any:
        """`_run`, after its checks."""


class CpuCompiled(Compiled):
    """Native code, behind native guards."""

    def __init__(self, trace: Trace, structure: Hashable, kernel: Kernel | Binary, cpu: Cpu) -> None:
        super().__init__(trace, structure, CPU)
        self._text = kernel.text if isinstance(kernel, Binary) else str(kernel.module)
        self._kernel, self._cpu = kernel, cpu
        self._native: Callable[..., Any] = partial(_refuse, cpu)
        if _runs_here(cpu):
            self._native = load_entry(trace, self._binary())
        self._entry = self._native if trace.finish is None else _with_finish(self._native, trace.finish)
        if trace.tests_identity:
            self._entry = _for_distinct_arrays(self._entry)

    def source(self, kind: str) -> str:
        """The optimised LLVM IR (`"llvm"`) or the assembly (`"asm"`)."""
        if kind not in ("llvm", "asm"):
            raise ValueError(f'there is no {kind!r} source for the CPU; the kinds are "llvm" and "asm"')
        with COMPILER_LOCK:
            translate = engine.optimise if kind == "llvm" else engine.assembly
            return str(translate(self._text, self._cpu))

    def export(self, directory: str | os.PathLike[str], *, name: str | None = None) -> tuple[Path, Path]:
        from looptc.tools.export.files import export

        # The structure of a variant for overlapping arguments is paired with how they overlap.
        if isinstance(self._structure, tuple):
            cause = f"this variant of `{self._trace.graph.name}` cannot be exported: {self.reason}"
            raise Error(explain(cause, "Pass one array, and slice it inside the function."))
        return export(self._trace, self._binary(), self._cpu, directory, name)

    def _binary(self) -> Binary:
        if not isinstance(self._kernel, Binary):
            self._kernel = build_binary(self._trace, self._kernel, self._cpu)
        return self._kernel

    def _compute(self, leaves: Sequence[Any], stand_ins: Sequence[Any]) -> Any:
        outputs = self._native(*stand_ins)
        assert outputs is not NotImplemented, "the native guards refuse arguments that fit the trace"
        for argument, leaf, stand_in in zip(self._trace.arguments, leaves, stand_ins, strict=True):
            # A kernel that writes in place has written to the copy, if one was needed.
            if isinstance(argument, ArrayArgument) and argument.written and stand_in is not leaf:
                leaf[...] = stand_in
        return outputs if self._trace.finish is None else self._trace.finish(leaves, outputs)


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


def _with_finish(
    native: Callable[..., Any], finish: Callable[[Sequence[Any], Sequence[Any]], Any]
) -> Callable[..., Any]:
    def entry(*leaves: Any) -> Any:
        outputs = native(*leaves)
        return outputs if outputs is NotImplemented else finish(leaves, outputs)

    return entry


def _for_distinct_arrays(entry: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *leaves: NotImplemented if repeated_arrays(leaves) else entry(*leaves)


def _runs_here(cpu: Cpu) -> bool:
    host = host_cpu()
    needed = {feature for feature in cpu.features.split(",") if feature.startswith("+")}
    return cpu.triple == host.triple and needed <= set(host.features.split(","))


def _refuse(cpu: Cpu, *leaves: Any) -> Any:
    cause = f"code for {cpu.name} ({cpu.triple}) cannot run on this {host_cpu().name} processor"
    raise Error(explain(cause, "Its `source` can still be read."))
