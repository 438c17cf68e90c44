"""Reads again, at each call, what a trace read from globals, closures and objects.

The reads are written out as one Python function, whose look-ups CPython specialises:

    def entry(*leaves):
        a0, a1 = leaves
        if not (type(a0) is c0): return NotImplemented
        v0 = a0.weights
        return then(a0, a1, v0)

No text of the user's is in it but attribute names that are identifiers. All else is a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from looptc.runtime.generated import Constants


@dataclass(frozen=True)
class StateStep:
    """Gives `variable` the value of `code`, or with no variable requires `code` to be true."""

    variable: str | None
    code: str
    label: str


@dataclass(frozen=True, eq=False)
class StateReads:
    """`inputs` are the variables whose values follow the `leaf_count` leaves of the call."""

    leaf_count: int
    steps: tuple[StateStep, ...]
    constants: Mapping[str, Any]
    inputs: tuple[str, ...]

    def before(self, then: Callable[..., Any]) -> Callable[..., Any]:
        """A function of the call's leaves, which gives `NotImplemented` if a guard fails."""
        return self._function(then, counts_steps=False)

    def extended(self, leaves: Sequence[Any]) -> list[Any] | str:
        """The leaves and then the inputs, or else the name of what has changed."""
        found: list[Any] | int = self._explaining(*leaves)
        return self.steps[found].label if isinstance(found, int) else found

    @cached_property
    def _explaining(self) -> Callable[..., Any]:
        return self._function(lambda *leaves: list(leaves), counts_steps=True)

    def _function(self, then: Callable[..., Any], counts_steps: bool) -> Callable[..., Any]:
        leaves = [f"a{position}" for position in range(self.leaf_count)]
        miss = "return step" if counts_steps else "return NotImplemented"
        body = [f"[{', '.join(leaves)}] = leaves"]
        for number, step in enumerate(self.steps):
            body += [f"step = {number}"] * counts_steps
            body.append(
                f"{step.variable} = {step.code}" if step.variable else f"if not ({step.code}): {miss}"
            )
        lines = ["try:", *(f" {line}" for line in body), f"except Exception: {miss}"]
        lines.append(f"return then({', '.join((*leaves, *self.inputs))})")
        return Constants(self.constants, then=then).function("*leaves", lines)
