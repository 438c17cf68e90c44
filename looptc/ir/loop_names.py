"""Names for loops. Each loop also has a positional name, which does not depend on the user's words.

    lambda row, col: ...   ->   row, col (i, j)   ->   after a split: row_o, row_i, col (io, ii, j)

A schedule may call a loop by either, so a stored one survives the renaming of a variable.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from string import digits

from looptc.ir.loops import LoopProgram, Names, map_loops, rename_axes

# A derived name has at most this many characters beyond the words that it comes from.
_LONGEST_SUFFIX = 4


class LoopNames:
    """Names are never used twice, so a stale handle cannot come to mean another loop."""

    def __init__(self, taken: Iterable[str], positional: Mapping[str, str]) -> None:
        self._positional = {name: positional.get(name, name) for name in taken}
        self._places = Names(self._positional.values())
        # For a derived name, the word that it comes from.
        self._roots: dict[str, str] = {}

    def copy(self) -> LoopNames:
        other = copy(self)
        other._positional, other._places = dict(self._positional), self._places.copy()
        other._roots = dict(self._roots)
        return other

    def __contains__(self, name: str) -> bool:
        return name in self._positional

    def at_position(self, positional: str) -> str | None:
        return next((name for name, own in self._positional.items() if own == positional), None)

    def fresh(self, stem: str) -> str:
        return self._add(stem, stem, stem)

    def like(self, name: str) -> str:
        """For another loop over the same things."""
        stem = name.rstrip(digits)
        return self._add(self._positional[name].rstrip(digits), stem, self._roots.get(name, stem))

    def part(self, name: str, suffix: str) -> str:
        """For a loop that is made from the named one, such as its outer half."""
        root = self._roots.get(name, name.rstrip(digits))
        stem = name + "_" * (name not in self._roots and len(root) > 1) + suffix
        is_short = len(stem) <= len(root) + _LONGEST_SUFFIX
        return self._add(self._positional[name] + suffix, stem if is_short else root, root)

    def fused(self, names: Sequence[str]) -> str:
        roots = [self._roots.get(name, name.rstrip(digits)) for name in names]
        separator = "_" * any(len(root) > 1 for root in roots)
        stem, root = separator.join(names), separator.join(list(dict.fromkeys(roots))[:3])
        is_short = len(stem) <= len(root) + _LONGEST_SUFFIX
        return self._add("".join(self._positional[name] for name in names), stem if is_short else root, root)

    def _add(self, positional_stem: str, stem: str, root: str) -> str:
        positional = self._places.fresh(positional_stem)
        name = positional
        if stem != positional_stem or name in self:
            name = Names([*self._positional, *self._positional.values()]).fresh(stem)
        self._positional[name] = positional
        if name.rstrip(digits) != root:
            self._roots[name] = root
        return name


def with_users_loop_names(program: LoopProgram, labels: Mapping[str, str], taken: Names) -> LoopProgram:
    """It comes after all loops have their positional names, so that no name can mean two loops."""
    wanted = {old: label for old, label in labels.items() if label != old.rstrip(digits)}
    if not wanted:
        return program
    arrays = {buffer.name for tree in program.trees for buffer in tree.buffers}
    new = {old: taken.fresh(label + "_" * (label in arrays)) for old, label in wanted.items()}
    nests = (
        map_loops(rename_axes(nest, new), lambda loop: replace(loop, name=new.get(loop.name, loop.name)))
        for nest in program.nests
    )
    return replace(program, nests=tuple(nests), positional={name: old for old, name in new.items()})
