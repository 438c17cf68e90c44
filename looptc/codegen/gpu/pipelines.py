"""Software pipelining: a loop's copies to shared memory run some iterations ahead, with `cp.async`.

for k:                  ->   fetch(0); fetch(1)
    fetch(k)                 for k:
    compute(k)                   wait for fetch(k); barrier; fetch(k + 2); compute(k)

The copies fill a ring of `stages` tiles. The one barrier shows each thread the others' part of tile k, and
that all have finished with tile k - 1, which the next fetch overwrites.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from looptc.codegen.gpu.matrix_instructions import await_products
from looptc.codegen.gpu.threads import ThreadGroup, axes_in
from looptc.codegen.llvm.builder import Local, Value
from looptc.codegen.llvm.types import I32, I64, VOID
from looptc.ir.analysis.fetches import fetches
from looptc.ir.loops import Tree, loops_in
from looptc.ir.statements import Buffer, Store
from looptc.ir.syntax import Allocate, Allocations, Body, For, runs, walk

# The variable that holds a tile's place in its ring.
STAGE = "#stage"
# With fewer, a product that holds a tile into the next turn would leave too few on their way.
_STAGES_TO_RUN_ON = 4


@dataclass(frozen=True)
class Pipeline:
    """A loop's body in two parts. `tiles` are what `fetch` fills, and `others` the rest of its locals."""

    tiles: tuple[Buffer, ...]
    others: tuple[Buffer, ...]
    fetch: Body
    compute: Body


def early_blocks(trees: Sequence[Tree], allocations: Allocations) -> dict[str, set[str]]:
    """The blocks that may run early, by the name of each pipelined loop."""
    return {
        loop.name: {block.name for block in fetches(loop, allocations.get(loop.name, ()).__contains__)}
        for loop in loops_in(trees)
        if loop.marks.stages > 1
    }


def pipelines_in(body: Body, early: Mapping[str, Collection[str]]) -> dict[For, Pipeline]:
    """A loop is left out, and so runs as it is written, unless threads share it and it kept that form."""
    found = {}
    for node in walk(body):
        match node:
            case For(loop, body=(Allocate(buffers, inner),)) if early.get(loop.name):
                names = early[loop.name]
                is_early = [all(run.block.name in names for run in runs([part])) for part in inner]
                count = [*is_early, False].index(False)
                fetch, compute = inner[:count], inner[count:]
                stores = (run.statement for run in runs(fetch))
                tiles = tuple({store.target.buffer: None for store in stores if isinstance(store, Store)})
                if axes_in(fetch) and not any(run.block.name in names for run in runs(compute)):
                    found[node] = Pipeline(tiles, tuple(b for b in buffers if b not in tiles), fetch, compute)
    return found


Stage = Callable[[Value, Value], None]


def emit_pipeline(
    trips: Value, stages: int, group: ThreadGroup, fetch: Stage, compute: Stage, sums: list[Local] | None
) -> None:
    """`fetch` and `compute` emit their parts for a turn of the loop, and a place in the ring.

    With a list, `compute` only starts products and lists their `sums`. It then comes before the fetch.
    """
    function = trips.function
    # A product that runs on into the next turn keeps the tensor cores busy at the barrier.
    running = int(sums is not None and stages >= _STAGES_TO_RUN_ON)
    ahead = stages - 1 - running

    def start_fetch(turn: Value, place: Value) -> None:
        with function.if_(turn < trips):
            fetch(turn, place)
        # An empty group keeps the count of those in flight the same to the end.
        function.call("llvm.nvvm.cp.async.commit.group", VOID)

    # Some threads may still be reading the ring, or writing what the fetches read.
    group.wait()
    with function.for_(0, ahead) as turn:
        start_fetch(turn, turn)
    current, freed = function.variable(I64, 0), function.variable(I64, ahead)
    with function.for_(0, trips) as turn:
        function.call("llvm.nvvm.cp.async.wait.group", VOID, function.constant(I32, ahead - 1))
        group.wait()
        if sums is None:
            start_fetch(turn + ahead, freed.get())
            compute(turn, current.get())
        else:
            compute(turn, current.get())
            start_fetch(turn + ahead, freed.get())
            await_products(function, but_latest=running)
        for place in (current, freed):
            place.set(place.get().eq(stages - 1).select(0, place.get() + 1))
    if sums is not None:
        await_products(function, list({id(x): x for x in sums}.values()))
