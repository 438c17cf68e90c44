"""A program with the primitives that have been applied to it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Self, TypeVar, overload

from looptc.errors import ScheduleError, explain
from looptc.ir.loops import LoopProgram, Marks
from looptc.schedule.legality import arguments
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.privacy import expanded
from looptc.schedule.legality.refusals import witness_of
from looptc.schedule.primitives import caching, marks, renumber, restructure, running, siblings
from looptc.schedule.primitives.align import Aligned, align
from looptc.schedule.primitives.compute_at import compute_at, store_at
from looptc.schedule.primitives.cut import cut
from looptc.schedule.primitives.inline import inline
from looptc.schedule.primitives.online import online
from looptc.schedule.primitives.overlap import split_with_overlap
from looptc.schedule.primitives.pad import pad
from looptc.schedule.primitives.precompute import precompute
from looptc.schedule.primitives.prefetch import prefetch
from looptc.schedule.primitives.rfactor import rfactor
from looptc.schedule.primitives.scan import scan
from looptc.schedule.primitives.scatters import unorder
from looptc.schedule.primitives.transform import transform
from looptc.schedule.primitives.widen import widen
from looptc.symbolic import budgets

T = TypeVar("T")


@dataclass(frozen=True)
class History:
    """A program before each of the `calls`, and after the last. `notes` say what a scheduler gave up on."""

    drafts: tuple[Draft, ...]
    calls: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(program: LoopProgram) -> History:
        return History((Draft.of(program),))

    @property
    def program(self) -> LoopProgram:
        return self.drafts[-1].program

    @property
    def script(self) -> str:
        steps = [f"s.{call}" for call in self.calls] or ["pass"]
        return "\n    ".join(["def apply(s):", *(f"# {note}" for note in self.notes), *steps]) + "\n"


class Steps:
    """Each primitive either keeps the answer, up to the order of a reduction, or raises `ScheduleError`
    and changes nothing. Loops and blocks are referred to by name."""

    def __init__(
        self, history: History, lock: Callable[[], AbstractContextManager[object]] = nullcontext
    ) -> None:
        self._history, self._lock = history, lock
        self._goes_by_position = False

    @property
    def _draft(self) -> Draft:
        return self._history.drafts[-1]

    def _known(self, given: T, blocks: Collection[str] = ()) -> T:
        """The argument with each positional name in it, but for those of `blocks`, as its loop's own.

        A schedule that has used one is taken to mean the position wherever a name could be either.
        """
        names = self._draft.loop_names

        def own(word: str) -> str:
            found = None if word in names and not self._goes_by_position else names.at_position(word)
            self._goes_by_position |= found not in (None, word)
            return found or word

        return arguments.reworded(given, own, blocks)

    def _apply(self, call: str, primitive: Callable[[Draft], T]) -> T:
        with self._lock():
            draft, result = budgets.within_limit(lambda: _attempt(self._draft, primitive), f"check `{call}`")
        before = self._history
        self._history = History((*before.drafts, draft), (*before.calls, call), before.notes)
        return result

    def _take(self, name: str, primitive: Callable[..., T], *given: object, **keywords: object) -> T:
        """For a primitive that takes the method's own arguments."""
        call = _call(name, *given, **keywords)
        return self._apply(call, lambda draft: primitive(draft, *given, **keywords))

    @property
    def blocks(self) -> list[str]:
        """The blocks' names, in program order."""
        return [block.name for block in self._draft.program.blocks]

    def loops(self, block: str) -> list[str]:
        """The block's loops, from the outside in."""
        return list(self._draft.block(block).axes)

    def undo(self) -> None:
        """Takes back the latest step."""
        before = self._history
        if not before.calls:
            raise ScheduleError(explain("there is no step to undo"))
        self._history = History(before.drafts[:-1], before.calls[:-1], before.notes)

    def copy(self) -> Self:
        """A schedule with the same steps, which changes apart from this one."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def script(self) -> str:
        """Python source that defines `apply(s)`, which repeats the steps.

        Its comments say where the automatic scheduler ran out of time.
        """
        return self._history.script

    def split(self, loop: str, factor: int, *, overlap: bool = False) -> tuple[str, str]:
        """`for i in range(n)` becomes `for io in range(ceil(n / factor)): for ii in range(factor)`.

        With `overlap`, each strip also computes the rows of the loop's temporaries that it needs from
        before its start, so that the strips of a stencil are independent.
        """
        loop = self._known(loop)
        factor = arguments.positive(factor)
        primitive = split_with_overlap if overlap else restructure.split
        call = _call("split", loop, factor, overlap=bool(overlap))
        return self._apply(call, lambda draft: primitive(draft, loop, factor))

    def cut(self, loop: str, at: str | int) -> str:
        """`for j in range(n)` becomes `for j in range(at)` and `for j1 in range(at, n)`. Returns the second.

        `at` is an int, or text that is affine in the outer loops. The second loop has copies of the blocks.
        """
        return self._take("cut", cut, self._known(loop), self._known(at))

    @overload
    def align(self, loop: str, array: object, factor: int) -> Aligned: ...
    @overload
    def align(self, loop: list[str], array: object, factor: int) -> list[Aligned]: ...
    def align(self, loop: str | list[str], array: object, factor: int) -> Aligned | list[Aligned]:
        """As `split`, but each strip starts at a multiple of `factor` elements into the array.

        Returns the loops over the head, the strips, one strip and the tail. Each end copies the blocks.
        A list of sibling loops is cut at the same places, and gives a list of those.
        """
        loop, name, factor = self._known(loop), arguments.array_name(array), arguments.positive(factor)
        is_list = isinstance(loop, list | tuple)
        loops = arguments.names(loop if is_list else [loop])
        parts = self._apply(
            _call("align", loop, name, factor), lambda draft: align(draft, loops, name, factor)
        )
        return parts if is_list else parts[0]

    def fuse(self, *loops: str) -> str:
        """`for i in range(n): for j in range(8)` becomes `for ij in range(8 * n)`."""
        names = arguments.names(self._known(loops))
        return self._apply(_call("fuse", *names), lambda draft: restructure.fuse(draft, names))

    def reorder(self, *loops: str) -> None:
        """`for i: for j` becomes `for j: for i`. The loops trade places; any between them stay.

        A statement between the loops, such as a reduction's start, gets loops of its own.
        """
        names = arguments.names(self._known(loops))
        self._apply(_call("reorder", *names), lambda draft: restructure.reorder(draft, names))

    def tile(self, loops: Sequence[str], sizes: Sequence[int]) -> tuple[str, ...]:
        """`for i: for j` becomes `for io: for jo: for ii: for ji`. Returns them in that order."""
        names = arguments.names(self._known(loops))
        return self._take("tile", restructure.tile, names, arguments.sizes(sizes))

    def skew(self, loop: str, by: str, factor: int = 1) -> str:
        """`for i: for j in range(n)` becomes `for i: for js in range(i, i + n)`.

        The new loop counts `loop + factor * by`, where `by` is any loop around it.
        """
        factor = arguments.integer(factor, "a skew's factor")
        if factor == 0:
            raise ScheduleError(explain("a skew's factor must not be 0"))
        return self._take("skew", renumber.skew, self._known(loop), self._known(by), factor)

    def shift(self, loop: str, offset: int) -> None:
        """`for i in range(n): f(i)` becomes `for i in range(2, n + 2): f(i - 2)`, for an offset of 2."""
        self._take("shift", renumber.shift, self._known(loop), arguments.integer(offset, "an offset"))

    def reverse(self, loop: str) -> None:
        """`for i in range(n): f(i)` becomes `for i in range(n): f(n - 1 - i)`."""
        self._take("reverse", renumber.reverse, self._known(loop))

    def merge(self, *sibling_loops: str) -> str:
        """`for i: a` and `for j: b` become `for i1: a; b`, in which each block keeps its own range.

        Statements between the loops go before the merged loop, or else after it.
        """
        names = arguments.names(self._known(sibling_loops))
        return self._apply(_call("merge", *names), lambda draft: siblings.merge(draft, names))

    def fission(self, block: str, loop: str) -> str:
        """`for i: a; b` becomes `for i: a` and `for i1: b`. Returns the second loop.

        The cut is before `block`, or after it if it is the loop's first.
        """
        return self._take("fission", siblings.fission, block, self._known(loop))

    def move(self, statement: str, *, before: str | None = None, after: str | None = None) -> None:
        """`a; b; c` becomes `c; a; b` with `move("c", before="a")`. Each name is a block or a loop."""
        statement, before, after = self._known((statement, before, after), self.blocks)
        self._take("move", siblings.move, statement, before=before, after=after)

    def transform(self, loops: str | Sequence[str], items: Sequence[object]) -> list[str]:
        """Replaces a loop, or the siblings from the first of `loops` to the last, by the tree `items`.

        Items run in order. An item is one of:

        - the name of a block, or of an inner loop that is kept whole (as a `while` or an `if` must be);
        - a band `(positions, items)`. `positions` maps each name that is anywhere among those items to a
          list of expressions, one for each new loop from the outside in. An expression is text, affine
          (with `//` and `%` by ints) in the old loops around that name and in the named dimensions.

        Each block is placed once, and its iterations need distinct positions. Returns the new loops in
        the order written. This makes `for i: (for j: a); (for j1: b)` one skewed nest, with `b` a step late:

            s.transform("i", [({"a": ["i", "i + j"], "b": ["i", "i + j1 + 1"]}, ["a", "b"])])
        """
        loops, items = self._known(loops, self.blocks), self._known(items, self.blocks)
        names = arguments.names([loops] if isinstance(loops, str) else loops)
        call = _call("transform", loops if isinstance(loops, str) else names, items)
        return self._apply(call, lambda draft: transform(draft, names, items))

    def inline(self, block: str) -> None:
        """`for i: t[i] = f(i)` and `for j: g(t[j + 1])` become `for j: g(f(j + 1))`.

        A block that only copies a temporary to a result goes too, and the temporary is made in the result.
        """
        self._take("inline", inline, block)

    def compute_at(self, block: str, loop: str) -> None:
        """`for i: t[i] = f(i)` and `for j: g(t[j], t[j + 1])` become one loop, at `j`:

            for j: (for i1 in range(2): t[i1] = f(j + i1)); g(t[0], t[1])

        Each iteration computes just what it reads. The block gets new loops; so does a reduction's start.
        """
        self._take("compute_at", compute_at, block, self._known(loop))

    def store_at(self, block: str, loop: str | None) -> None:
        """Keeps the block's results through each iteration of `loop`, or through the whole call with None.

        With `compute_at` a loop further in, before or after this, an iteration computes only what is new,
        and a sliding window becomes a ring of rows.
        """
        self._take("store_at", store_at, block, self._known(loop))

    def cache_read(
        self,
        block: str | list[str] | tuple[str, ...],
        array: object,
        at: str | None = None,
        layout: Sequence[str] | None = None,
        scope: str | None = None,
        multiple: int | None = None,
    ) -> str:
        """Copies what `block` reads of `array` in one iteration of `at`, or in all, to a dense buffer.

        The buffer has a dimension for each inner loop that the read depends on, in `layout`'s order.
        A stencil's reads share one copy of their window instead, and so do those of a list of blocks.
        With `multiple`, that is a box of one size, whose rows start and end at such multiples.
        Returns the block that copies.
        """
        at, layout = self._known(at), self._known(layout)
        name, order = (
            arguments.array_name(array),
            None if layout is None else arguments.names(layout, "`layout`"),
        )
        arguments.one_of(scope, caching.SCOPES, "a scope")
        if isinstance(block, list | tuple) or multiple is not None:
            if layout is not None:
                raise ScheduleError(
                    explain("a padded copy, or one for a list of blocks, keeps the array's own layout")
                )
            blocks = arguments.names(block if isinstance(block, list | tuple) else [block], "the blocks")
            multiple = None if multiple is None else arguments.positive(multiple, "`multiple`")
            return self._take(
                "cache_read", caching.cache_for_all, blocks, name, at=at, scope=scope, multiple=multiple
            )
        return self._take("cache_read", caching.cache_read, block, name, at=at, layout=order, scope=scope)

    def precompute(self, block: str) -> None:
        """Runs a block that copies a constant now, and makes the copy a constant in its turn."""
        self._take("precompute", precompute, block)

    def cache_write(self, block: str, at: str | None = None, scope: str | None = None) -> str:
        """`for j: for k: c[j] += x` becomes `for j: t = 0; for k: t += x; c[j] += t`, at `j`.

        A block that is not a reduction starts from the old values, if it reads them. Returns the block
        that writes back.
        """
        arguments.one_of(scope, caching.SCOPES, "a scope")
        return self._take("cache_write", caching.cache_write, block, at=self._known(at), scope=scope)

    def pad(self, block: str, *loops: str) -> None:
        """Runs a reduction over the whole range of these loops, even in a ragged tile.

        Its operands must be copies, which get zeros at their ends, and its results a temporary.
        """
        names = arguments.names(self._known(loops))
        self._apply(_call("pad", block, *names), lambda draft: pad(draft, block, names))

    def rfactor(
        self, loop: str, *, at_once: bool = False, up_to: int | None = None, copies: int | None = None
    ) -> str:
        """`for r: for k: s += x` becomes `for r: p[r] = 0; for k: p[r] += x` and `for r1: s += p[r1]`.

        The loop can then run in parallel. With `at_once`, `s += p` ends each iteration instead, which
        blocks a long sum for accuracy. A scatter then has bins for its whole target, or with `up_to` only
        while no symbolic extent of those is larger. Its neighbouring updates take turns at `copies` of each
        bin. Returns the block that makes the partial results.
        """
        most = None if up_to is None else arguments.positive(up_to, "an extent")
        count = None if copies is None else arguments.positive(copies, "a number of copies")
        return self._take(
            "rfactor", rfactor, self._known(loop), at_once=bool(at_once), up_to=most, copies=count
        )

    def scan(self, loop: str, sizes: Sequence[int]) -> str:
        """Takes the loop's running totals in tiles, each of which is groups within groups of these sizes.

        All loops over a tile's groups are independent, and only two statements carry a total from tile to
        tile. Returns the loop over tiles.
        """
        return self._take("scan", scan, self._known(loop), arguments.sizes(sizes))

    def online(self, loops: Sequence[str], size: int) -> str:
        """Merges sibling loops over a row into one over tiles, although later ones need its maximum.

        Sums of `exp(x - maximum)` are rescaled as it grows, and a factor that needs a finished sum is applied
        at the end. Returns the loop over tiles.
        """
        names, size = arguments.names(self._known(loops)), arguments.positive(size, "a size")
        return self._take("online", online, names, size)

    def unorder(self, loop: str, *, sparse: bool = False) -> str:
        """Rewrites the loop's scatter, a store or a sum of floats, as updates of integers in any order.

        A store first finds each element's last writer. A sum is taken in fixed point, and rounded at the end.
        With `sparse`, work and memory go with the number of updates, and not with the size of the target.
        Returns the loop that writes the target.
        """
        return self._take("unorder", unorder, self._known(loop), sparse=bool(sparse))

    def parallel(self, loop: str) -> None:
        """Divides the iterations among threads. Directly nested parallel loops are divided as one."""
        loop = self._known(loop)
        self._apply(_call("parallel", loop), lambda draft: running.run_as(draft, loop, Marks(parallel=True)))

    def vectorize(self, loop: str, lanes: int | None = None) -> None:
        """Runs `lanes` iterations as one vector, inner loops and all. It may span several registers.

        By default a short loop is one vector, and any other has 16 lanes.
        """
        loop = self._known(loop)
        if lanes is None:
            lanes = running.default_lanes(self._draft.loop(loop))
        how = Marks(lanes=arguments.positive(lanes, "the number of lanes"))
        self._apply(_call("vectorize", loop, how.lanes), lambda draft: running.run_as(draft, loop, how))

    def unroll(self, loop: str, *, jam: int | None = None) -> None:
        """Writes out every iteration. With `jam`, takes that many through the inner loops together."""
        loop = self._known(loop)
        jam = None if jam is None else arguments.positive(jam, "`jam`")
        how = Marks(unrolled=True) if jam is None else Marks(jam=jam)
        self._apply(_call("unroll", loop, jam=jam), lambda draft: running.run_as(draft, loop, how))

    def widen(self, block: str) -> None:
        """`s: float32; s += x` becomes `s: float64; s += float64(x)`, and `s` is rounded when it is read."""
        self._take("widen", widen, block)

    def prefetch(self, array: object, at: str, ahead: str) -> str:
        """While loop `at` walks along a row, fetches the row of `array` for the next iteration of `ahead`.

        It is only a hint to the processor, and never faults. Returns the new block.
        """
        return self._take("prefetch", prefetch, arguments.array_name(array), *self._known((at, ahead)))

    def bind(self, loop: str, axis: str) -> None:
        """Gives independent iterations to a GPU axis, such as "blockIdx.x".

        A reduction may be given to a threadIdx axis too, whose threads then combine their results.
        Any axis may update integers atomically, and "blockIdx.x" may take the tiles of a `scan`.
        On the CPU, a blockIdx loop of independent iterations is parallel, and any other is a plain one.
        """
        arguments.one_of(axis, running.GPU_AXES, "an axis")
        self._take("bind", running.bind, self._known(loop), axis)

    def tensorize(self, loop: str) -> None:
        """Has a GPU's warp take this loop, a sum of products of 8 or 16 bits or of float64, with `mma.sync`.

        The loop stands inside a "threadIdx.x" loop of 32, around each thread's unrolled tile of results.
        The tile's rows depend on `thread // 4`, and its columns on `thread % 4`. On the CPU nothing changes.
        """
        self._take("tensorize", marks.tensorize, self._known(loop))

    def pipeline(self, loop: str, stages: int = 3) -> None:
        """Has a GPU start the copies that open the loop's body up to `stages - 1` iterations early.

        They go to a ring of tiles in shared memory, with `cp.async`. On the CPU nothing changes.
        """
        stages = arguments.positive(stages, "the number of stages")
        self._take("pipeline", marks.pipeline, self._known(loop), stages)


def history_of(steps: Steps) -> History:
    """Users hold a `Steps`, so its only public attributes are those that they are meant to use."""
    return steps._history


def add_note(steps: Steps, note: str) -> None:
    steps._history = replace(steps._history, notes=(*steps._history.notes, note))


def _attempt(start: Draft, primitive: Callable[[Draft], T]) -> tuple[Draft, T]:
    """Runs the primitive on a copy. A temporary that is in its way only by being reused is expanded."""
    while True:
        draft = start.copy()
        try:
            result = primitive(draft)
            marks.check_privatised(draft, start)
        except ScheduleError as error:
            witness = witness_of(error)
            wider = expanded(start, witness) if witness else None
            if wider is None:
                raise
            start = wider
        else:
            return draft, result


def _call(name: str, *given: object, **keywords: object) -> str:
    named = [
        f"{key}={value!r}" for key, value in keywords.items() if value is not None and value is not False
    ]
    return f"{name}({', '.join([*map(repr, given), *named])})"
