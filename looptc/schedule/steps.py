"""A program with the primitives that have been applied to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Self, TypeVar

from looptc.errors import ScheduleError, explain
from looptc.ir.loops import LoopProgram, Marks
from looptc.schedule import marks, restructure, staging
from looptc.schedule.draft import Draft, require_factor
from looptc.schedule.overlap import split_with_overlap

T = TypeVar("T")

_DEFAULT_LANES = 16


class Steps:
    """Each primitive either keeps the answer, up to the order of a reduction, or raises `ScheduleError`
    and changes nothing. Loops and blocks are referred to by name."""

    def __init__(self, program: LoopProgram, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._drafts = [Draft.of(program)]
        self._calls: list[str] = []

    @property
    def _draft(self) -> Draft:
        return self._drafts[-1]

    def _apply(self, call: str, primitive: Callable[[Draft], T]) -> T:
        draft = self._draft.copy()
        with self._lock:
            result = primitive(draft)
        self._drafts.append(draft)
        self._calls.append(call)
        return result

    @property
    def blocks(self) -> list[str]:
        return [block.name for block in self._draft.program.blocks]

    def loops(self, block: str) -> list[str]:
        """The block's loops, from the outside in."""
        return list(self._draft.block(block).axes)

    def undo(self) -> None:
        """Takes back the latest step."""
        if not self._calls:
            raise ScheduleError(explain("there is no step to undo"))
        del self._drafts[-1], self._calls[-1]

    def copy(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _drafts=list(self._drafts), _calls=list(self._calls))
        return other

    def script(self) -> str:
        """Python source that defines `apply(s)`, which repeats the steps."""
        return "\n    ".join(["def apply(s):", *([f"s.{call}" for call in self._calls] or ["pass"])]) + "\n"

    def split(self, loop: str, factor: int, *, overlap: bool = False) -> tuple[str, str]:
        """`for i in range(n)` becomes `for io in range(ceil(n / factor)): for ii in range(factor)`.

        With `overlap`, each strip also computes the rows of the loop's temporaries that it needs from
        before its start, so that the strips of a stencil are independent.
        """
        primitive = split_with_overlap if overlap else restructure.split
        return self._apply(
            _call("split", loop, factor, overlap=overlap), lambda d: primitive(d, loop, factor)
        )

    def fuse(self, *loops: str) -> str:
        """`for i in range(n): for j in range(8)` becomes `for ij in range(8 * n)`."""
        return self._apply(_call("fuse", *loops), lambda draft: restructure.fuse(draft, loops))

    def reorder(self, *loops: str) -> None:
        """`for i: for j` becomes `for j: for i`. The loops trade places; any between them stay."""
        self._apply(_call("reorder", *loops), lambda draft: restructure.reorder(draft, loops))

    def fission(self, block: str, loop: str) -> str:
        """`for i: a; b` becomes `for i: a` and `for i1: b`, cut before `block`. Returns the new loop."""
        return self._apply(
            _call("fission", block, loop), lambda draft: restructure.fission(draft, block, loop)
        )

    def cache_read(
        self, block: str, array: str, at: str | None = None, layout: Sequence[str] | None = None
    ) -> str:
        """Copies what `block` reads of `array` in one iteration of `at`, or in all, to a dense buffer.

        The buffer has a dimension for each inner loop that the read depends on, in `layout`'s order.
        Returns the block that copies.
        """
        order = None if layout is None else list(layout)
        call = _call("cache_read", block, array, at=at, layout=order)
        return self._apply(call, lambda draft: staging.cache_read(draft, block, array, at, order))

    def rfactor(self, loop: str, *, at_once: bool = False) -> str:
        """`for r: for k: s += x` becomes `for r: p[r] = 0; for k: p[r] += x` and `for r1: s += p[r1]`.

        The loop can then run in parallel. With `at_once`, `s += p` ends each iteration instead, which
        blocks a long sum for accuracy. Returns the block that makes the partial results.
        """
        call = _call("rfactor", loop, at_once=at_once)
        return self._apply(call, lambda draft: staging.rfactor(draft, loop, at_once))

    def parallel(self, loop: str) -> None:
        """Divides the iterations among threads. Directly nested parallel loops are divided as one."""
        self._apply(_call("parallel", loop), lambda draft: marks.mark(draft, loop, Marks(parallel=True)))

    def vectorize(self, loop: str, lanes: int = _DEFAULT_LANES) -> None:
        """Runs `lanes` iterations as one vector, inner loops and all. It may span several registers."""
        require_factor(lanes)
        self._apply(
            _call("vectorize", loop, lanes), lambda draft: marks.mark(draft, loop, Marks(lanes=lanes))
        )

    def unroll(self, loop: str, *, jam: int | None = None) -> None:
        """Writes out every iteration. With `jam`, takes that many through the inner loops together."""
        if jam is not None:
            require_factor(jam)
        how = Marks(unrolled=True) if jam is None else Marks(jam=jam)
        self._apply(_call("unroll", loop, jam=jam), lambda draft: marks.mark(draft, loop, how))


def _call(name: str, *arguments: object, **keywords: object) -> str:
    given = [f"{key}={value!r}" for key, value in keywords.items() if value]
    return f"{name}({', '.join([*map(repr, arguments), *given])})"
