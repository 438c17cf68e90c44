"""Finds the variant of a function that fits a call, or compiles one."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import optree

from looptc import pipeline
from looptc.api.compiled import Compiled
from looptc.api.handles import record_of
from looptc.api.variant_table import VariantTable
from looptc.errors import explain
from looptc.frontend.origin import Decorated
from looptc.runtime.aliases import Alias, call_key
from looptc.runtime.executable import Executable, native_array
from looptc.runtime.interrupts import compiling
from looptc.runtime.mismatch import check_arrays, find_mismatch
from looptc.runtime.overlap import SharedCall
from looptc.runtime.targets import Target, target_for

# A few types, layouts and flags are normal. More variants than this usually mean one for every call.
QUIET_VARIANTS = 8

# The extents that each array argument has had, by its place and rank. None marks one that has changed.
_SeenExtents: TypeAlias = dict[tuple[Hashable, int, int], tuple[int | None, ...]]


class Variants(VariantTable):
    """The calls that the table's native entries refuse come here."""

    def __init__(self, decorated: Decorated, name: str) -> None:
        super().__init__()
        self._decorated, self._name = decorated, name
        self._seen: _SeenExtents = {}

    def call(self, structure: optree.PyTreeSpec, leaves: Sequence[Any], written: set[int]) -> Any:
        """Any call without tensors. `written` gets the positions of the leaves that it may have changed."""
        for known in self._taking(structure):
            result = known.attempt(leaves, written)
            if result is not NotImplemented:
                return result
        target = target_for(self._decorated.target, leaves, will_run=True)
        stand_ins = [native_array(leaf) for leaf in leaves]
        # Only a trace tells which arguments are written, and so whether an overlap matters.
        code = self._find(target, structure, stand_ins) or self._compile(target, structure, stand_ins)
        check_arrays(code.trace, leaves)
        shared = SharedCall(code.trace, leaves)
        if not shared.aliases:
            return code.run(leaves, stand_ins, written)
        stand_ins = [native_array(leaf) for leaf in shared.leaves]
        key = call_key(structure, shared.aliases)
        code = self._find(target, key, stand_ins) or self._compile(
            target, structure, stand_ins, shared.aliases
        )
        written.update(alias.position for alias in shared.aliases if alias.source in code.written)
        return shared.finish(code.run(shared.leaves, stand_ins, written))

    def _taking(self, key: Hashable) -> Iterator[Executable]:
        """The code for arguments that are passed in this way, oldest first."""
        loaded = (record_of(variant).executable for variant in self.alive)
        return (code for code in loaded if code.structure == key)

    def _find(self, target: Target, key: Hashable, leaves: Sequence[Any]) -> Executable | None:
        alike = (code for code in self._taking(key) if code.target == target)
        return next((code for code in alike if find_mismatch(code.trace, leaves) is None), None)

    def _compile(
        self,
        target: Target,
        structure: optree.PyTreeSpec,
        leaves: Sequence[Any],
        aliases: tuple[Alias, ...] = (),
    ) -> Executable:
        key, dynamic = call_key(structure, aliases), self._decorated.dynamic
        with compiling():
            # Another thread may have made the variant while this one waited.
            if code := self._find(target, key, leaves):
                return code
            seen = _extended(self._seen, key, leaves)
            changed = {
                (position, axis)
                for (_, position, _), extents in seen.items()
                for axis, extent in enumerate(extents)
                if extent is None
            }
            symbolic = (changed or False) if dynamic is None else dynamic
            compilation = pipeline.trace_call(
                self._decorated, target, structure, leaves, symbolic, aliases, keeps_examples=False
            )
            variant = pipeline.load(compilation, target)
            # An `lt.tensor` can be traced, but has no data to run on.
            if mismatch := find_mismatch(compilation.trace, leaves):
                raise mismatch.error(explain(f"`{self._name}` cannot be called so: {mismatch.cause}"))
            names = " and ".join(f"`{compilation.trace.arguments[x.position].name}`" for x in aliases)
            reason = f"{names} overlap in memory" if aliases else self._reason(target, structure, leaves)
            self._seen.update(seen)
            self.add(Compiled(replace(variant, reason=reason)), None if aliases else structure)
            count = self.made
        if count == QUIET_VARIANTS + 1:
            advice = "See `.variants` for each reason. Pass what changes as an array, or leave `dynamic` on."
            cause = f"`{self._name}` has been compiled {count} times, this time because {reason}"
            warnings.warn(f"{cause}\n  {advice}", RuntimeWarning, stacklevel=4)
        return variant.executable

    def _reason(self, target: Target, structure: Hashable, leaves: Sequence[Any]) -> str:
        """How the call differs from the latest one like it."""
        for code in reversed(list(self._taking(structure))):
            if mismatch := find_mismatch(code.trace, leaves):
                return mismatch.cause
            if code.target != target:
                return "the arguments are on another device"
        if self.alive:
            return "the arguments differ in number, keywords or nesting"
        return "first call" if self.freed_name is None else f"the earlier `{self.freed_name}` has been freed"


def _extended(seen: _SeenExtents, structure: Hashable, leaves: Sequence[Any]) -> _SeenExtents:
    """The extents that this call's arrays have had, with this call taken in."""
    extended: _SeenExtents = {}
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, np.ndarray):
            key = (structure, position, leaf.ndim)
            before = seen.get(key) or leaf.shape
            extended[key] = tuple(
                old if old == new else None for old, new in zip(before, leaf.shape, strict=True)
            )
    return extended
