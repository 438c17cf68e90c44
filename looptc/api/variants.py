"""Finds the variant of a function that fits a call, or compiles one."""

from __future__ import annotations

import math
import operator
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import optree

from looptc import pipeline
from looptc.api.compiled import Compiled
from looptc.api.handles import record_of
from looptc.errors import DeviceError, EffectError, LimitError, PerformanceWarning, TraceError, explain
from looptc.frontend.origin import Decorated
from looptc.frontend.tracing import Calls
from looptc.runtime.aliases import Alias, call_key
from looptc.runtime.executable import Executable, native_array
from looptc.runtime.interrupts import compiling
from looptc.runtime.mismatch import check_arrays, check_overlap, find_mismatch
from looptc.runtime.nesting import unpacking
from looptc.runtime.overlap import SharedCall
from looptc.runtime.signature import Trace
from looptc.runtime.targets import Target, target_for
from looptc.support import settings

# A few types, layouts and flags are normal. More variants than this usually mean one for every call.
QUIET_VARIANTS = 8
# Where Python can take over, it does so after this many.
MAX_VARIANTS = 24

Entries: TypeAlias = tuple[Callable[..., Any], ...]
# Code, and a value for each of its trace's arguments.
_Fit: TypeAlias = tuple[Executable, Sequence[Any]]


class Refused(Exception):
    """Nothing has run, and Python is to make the call. Its cause says why."""


class Variants:
    """Calls take no lock, so the tables are replaced and never changed. The oldest code comes first.

    `vet` may refuse a trace before it is compiled.
    """

    def __init__(
        self,
        decorated: Decorated,
        name: str,
        calls: Calls,
        vet: Callable[[Trace], None] = lambda trace: None,
        most: int = MAX_VARIANTS,
    ) -> None:
        self._decorated, self._name, self._calls, self._vet = decorated, name, calls, vet
        self._most = most if calls.has_fallback and decorated.dynamic is not False else math.inf
        self.has_fallback, self.seconds_compiling = calls.has_fallback, 0.0
        self.alive: tuple[Compiled, ...] = ()
        # The native entries for positional arguments, and the others by their keywords or their nesting.
        self.positional: Entries = ()
        self.by_route: dict[Hashable, Entries] = {}

    def call(self, structure: optree.PyTreeSpec, leaves: Sequence[Any], written: set[int]) -> Any:
        """Any call without tensors. `written` gets the positions of the leaves that it may have changed."""
        for known in self._taking(structure):
            values = known.trace.with_state(leaves)
            result = NotImplemented if isinstance(values, str) else known.attempt(values, written)
            if result is not NotImplemented:
                return result
        target = target_for(self._decorated.target, leaves, will_run=True)
        settings.requested_threads()
        start = time.monotonic()
        try:
            code, values, shared = self._prepare(target, structure, leaves)
        except (DeviceError, Warning):
            raise
        except (Exception, SystemExit) as error:
            # Python has no use for arrays on a card, unless the function calls their own library.
            if not self.has_fallback or (
                target.is_gpu and not isinstance(error, AttributeError | EffectError)
            ):
                raise
            raise Refused from error
        finally:
            self.seconds_compiling += time.monotonic() - start
        if shared is None:
            return code.run(values, [*map(native_array, values)], written)
        written.update(alias.position for alias in shared.aliases if alias.source in code.written)
        return shared.finish(code.run(values, [*map(native_array, values)], written))

    def code_for(self, structure: optree.PyTreeSpec, leaves: Sequence[Any]) -> Executable:
        """Compiles what a call would, and runs nothing."""
        return self._prepare(target_for(self._decorated.target, leaves, will_run=True), structure, leaves)[0]

    def _prepare(
        self, target: Target, structure: optree.PyTreeSpec, leaves: Sequence[Any]
    ) -> tuple[Executable, Sequence[Any], SharedCall | None]:
        # Only a trace tells which arguments are written, and so whether an overlap matters.
        code, values = self._find(target, structure, leaves) or self._compile(target, structure, leaves)
        check_arrays(code.trace, values)
        shared = SharedCall(code.trace, values)
        if shared.aliases:
            key, names = call_key(structure, shared.aliases), [x.name for x in code.trace.arguments]
            alike = (
                x for x in self._taking(key) if x.target == target and _reads_alike(x.trace, leaves, values)
            )
            stand_ins = [*map(native_array, shared.leaves)]
            found = next((x for x in alike if find_mismatch(x.trace, stand_ins) is None), None)
            code = found or self._compile(target, structure, leaves, shared, names)[0]
            if names != [argument.name for argument in code.trace.arguments]:
                raise TraceError(explain(f"`{self._name}` writes to an array that overlaps a captured one"))
        check_overlap(code.trace, shared.leaves)
        return code, shared.leaves, shared if shared.aliases else None

    def _taking(self, key: Hashable) -> Iterator[Executable]:
        """The code for arguments that are passed in this way."""
        loaded = (record_of(variant).executable for variant in self.alive)
        return (code for code in loaded if code.structure == key)

    def _find(self, target: Target, key: Hashable, leaves: Sequence[Any]) -> _Fit | None:
        for code in self._taking(key):
            values = code.trace.with_state(leaves) if code.target == target else ""
            if (
                not isinstance(values, str)
                and find_mismatch(code.trace, [*map(native_array, values)]) is None
            ):
                return code, values
        return None

    def _compile(
        self,
        target: Target,
        structure: optree.PyTreeSpec,
        leaves: Sequence[Any],
        shared: SharedCall | None = None,
        names: Sequence[str] = (),
    ) -> _Fit:
        aliases: tuple[Alias, ...] = shared.aliases if shared else ()
        with compiling():
            # Another thread may have made the variant while this one waited.
            if not shared and (fit := self._find(target, structure, leaves)):
                return fit
            reason = self._reason(target, structure, leaves)
            if len(self.alive) >= self._most and not target.is_gpu:
                self.positional, self.by_route = (), {}
                raise LimitError(f"`{self._name}` has been compiled {self._most} times, and now {reason}")
            examples = [*map(native_array, shared.leaves if shared else leaves)]
            calls = replace(
                self._calls,
                is_on_cpu=not target.is_gpu,
                state=dict([*zip(names, examples, strict=False)][len(leaves) :]),
            )
            calls = replace(calls, has_fallback=calls.has_fallback and calls.is_on_cpu)
            symbolic = self._symbolic(call_key(structure, aliases), examples[: len(leaves)])
            compilation = pipeline.trace_call(
                self._decorated, target, structure, examples[: len(leaves)], symbolic, aliases, calls
            )
            traced = compilation.trace
            self._vet(traced)
            values = examples if shared else traced.with_state(leaves)
            if isinstance(values, str):
                raise TraceError(explain(f"`{values}` is another each time that `{self._name}` reads it"))
            # An `lt.tensor` can be traced, but has no data to run on.
            if len(values) == len(traced.arguments) and (
                mismatch := find_mismatch(traced, [*map(native_array, values)])
            ):
                raise mismatch.error(explain(f"`{self._name}` cannot be called so: {mismatch.cause}"))
            variant = pipeline.load(compilation, target)
            if aliases:
                reason = (
                    " and ".join(f"`{traced.arguments[x.position].name}`" for x in aliases)
                    + " overlap in memory"
                )
            else:
                self._add_entry(structure, variant.executable.entry)
            self.alive += (Compiled(replace(variant, reason=reason)),)
            count = len(self.alive)
        if count == QUIET_VARIANTS + 1 and not self._calls.is_region:
            advice = "See `.variants` for each reason. Pass what changes as an array, or leave `dynamic` on."
            cause = f"`{self._name}` has been compiled {count} times, this time because {reason}"
            warnings.warn(f"{cause}\n  {advice}", PerformanceWarning, stacklevel=6)
        return variant.executable, values

    def _add_entry(self, structure: optree.PyTreeSpec, entry: Callable[..., Any]) -> None:
        args, kwargs = structure.children()
        unpacked = unpacking([*args.children(), *kwargs.children()], entry)
        routes: dict[Hashable, Callable[..., Any]] = {} if unpacked is entry else {structure: entry}
        if unpacked and kwargs.num_children:
            routes[tuple(kwargs.entries())] = unpacked
        elif unpacked:
            self.positional += (unpacked,)
        self.by_route = self.by_route | {key: (*self.by_route.get(key, ()), x) for key, x in routes.items()}

    def _symbolic(self, key: Hashable, leaves: Sequence[Any]) -> bool | set[tuple[int, int]]:
        if self._decorated.dynamic is not None:
            return self._decorated.dynamic
        arrays = {position: x for position, x in enumerate(leaves) if isinstance(x, np.ndarray)}
        axes = self._calls.sightings.symbolic_axes
        return {(k, axis) for k, array in arrays.items() for axis in axes((key, k), array.shape)} or False

    def _reason(self, target: Target, structure: Hashable, leaves: Sequence[Any]) -> str:
        """How the call differs from the latest one like it."""
        for code in reversed(list(self._taking(structure))):
            if isinstance(values := code.trace.with_state(leaves), str):
                return f"`{values}` has changed"
            if mismatch := find_mismatch(code.trace, [*map(native_array, values)]):
                return mismatch.cause
            if code.target != target:
                return "the arguments are on another device"
        return "the arguments differ in number, keywords or nesting" if self.alive else "first call"


def _reads_alike(trace: Trace, leaves: Sequence[Any], values: Sequence[Any]) -> bool:
    own = trace.with_state(leaves)
    return not isinstance(own, str) and len(own) == len(values) and all(map(operator.is_, own, values))
