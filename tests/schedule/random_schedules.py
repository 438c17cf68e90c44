"""Applies random primitives to a schedule, and confirms each refusal's witness by enumeration."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np

import looptc as lt
from looptc.ir.loops import Block, Marks
from looptc.ir.statements import loads
from looptc.schedule.refusals import witness_of
from looptc.shapes import polyhedra

# Enumerating a larger domain would take longer than compiling it.
MOST_POINTS = 3000


def iterations(block, witness, wanted):
    """The block's iterations at the witness's sizes. Outer loops are held at `wanted` if there are many."""
    points = block.domain
    for k in range(points.dim(polyhedra.PARAMETER)):
        value = witness.parameters.get(points.get_dim_name(polyhedra.PARAMETER, k), 0)
        points = points.fix_val(polyhedra.PARAMETER, k, polyhedra.number(value))
    points = points.project_out(polyhedra.PARAMETER, 0, points.dim(polyhedra.PARAMETER))
    for k, value in enumerate(wanted.values()):
        spans = [points.dim_max_val(d).sub(points.dim_min_val(d)) for d in range(len(wanted))]
        if (
            np.prod([float(span.to_python() + 1) if span.is_int() else np.inf for span in spans])
            > MOST_POINTS
        ):
            points = points.fix_val(polyhedra.SET, k, polyhedra.number(value))
    found = []
    points.foreach_point(
        lambda point: found.append(
            {
                axis: point.get_coordinate_val(polyhedra.SET, k).to_python()
                for k, axis in enumerate(block.axes)
            }
        )
    )
    return found


def confirm(witness, message):
    """Both iterations run, they are different ones, they touch the element named, and one writes it."""
    conflict = witness.conflict
    sides = (
        (conflict.first, conflict.first_access, witness.first),
        (conflict.second, conflict.second_access, witness.second),
    )
    touched = []
    for block, access, point in sides:
        assert point in iterations(block, witness, point)
        assert ", ".join(f"{axis}={value}" for axis, value in point.items()) in message
        value_of = (witness.parameters | point).__getitem__
        if witness.is_certain and all(polyhedra.parameter_value(p).atom == p for p in witness.parameters):
            assert all(bound.evaluate(value_of) >= 0 for bound in access.element.guard)
            touched.append(
                (access.element.buffer, [at.evaluate(value_of) for at in access.element.subscripts])
            )
    assert conflict.first_access.writes or conflict.second_access.writes
    if touched:
        assert touched[0] == touched[1]
        buffer, element = touched[0]
        assert re.search(rf"{re.escape(buffer.name + (str(element) if element else ''))}, which", message)


class Scheduler:
    def __init__(self, schedule, choose, favoured):
        self.s, self.choose, self.favoured, self.counts = schedule, choose, favoured, Counter()

    def run(self, attempts):
        moves = [name for name in dir(self) if name.startswith("try_")]
        moves += [f"try_{name}" for name in self.favoured] * 6
        # Marks restrict what can follow, so they mostly come last.
        marks = ["try_parallel", "try_vectorize", "try_unroll", "try_bind"]
        for attempt in range(attempts):
            move = self.choose.choice(marks if attempt >= attempts * 0.7 else moves)
            blocks = [block for block in self.s.blocks if self.s.loops(block)]
            if not blocks:
                break
            block = self.choose.choice(blocks)
            before = self.s.script(), self.s._draft.program
            try:
                getattr(self, move)(block, self.s.loops(block))
            except lt.ScheduleError as error:
                assert (self.s.script(), self.s._draft.program) == before
                if (witness := witness_of(error)) is not None:
                    confirm(witness, str(error))
                    self.counts["witness"] += 1
            else:
                self.counts[move] += self.s.script() != before[0]

    def one(self, items):
        return self.choose.choice(list(items))

    def some(self, loops):
        return self.choose.sample(loops, self.choose.randint(min(2, len(loops)), min(3, len(loops))))

    def siblings(self, loop):
        *outer, _ = self.s._draft.path(loop)
        return outer[-1].body if outer else self.s._draft.program.trees

    def reader_loops(self, block):
        draft = self.s._draft
        target = draft.block(block).target
        users = draft.users(target.buffer) if target else []
        return (users[-1].axes if users else ()) or self.s.loops(block)

    def temporary(self, block):
        blocks = self.s._draft.program.blocks
        return self.one(
            [b.name for b in blocks if b.axes and b.target and b.target.buffer.role == "temporary"] or [block]
        )

    def try_split(self, block, loops):
        self.s.split(self.one(loops), self.one([1, 2, 3, 4, 8]), overlap=self.choose.random() < 0.2)

    def try_fuse(self, block, loops):
        first = self.choose.randrange(len(loops))
        self.s.fuse(*loops[first : first + 2])

    def try_reorder(self, block, loops):
        self.s.reorder(*self.some(loops))

    def try_tile(self, block, loops):
        if len(loops) < 5:
            chosen = self.some(loops)[:2]
            self.s.tile(chosen, [self.one([2, 3, 4]) for _ in chosen])

    def try_skew(self, block, loops):
        chosen = sorted(self.some(loops), key=loops.index)
        self.s.skew(chosen[-1], chosen[0], self.one([1, 1, 2, -1]))

    def try_shift(self, block, loops):
        self.s.shift(self.one(loops), self.one([-2, 1, 3]))

    def try_cut(self, block, loops):
        depth = self.choose.randrange(len(loops))
        self.s.cut(loops[depth], self.one([2, *loops[:depth]]))

    def try_reverse(self, block, loops):
        self.s.reverse(self.one(loops))

    def try_merge(self, block, loops):
        pairs = [
            (loop, tree.name)
            for loop in loops
            for tree in self.siblings(loop)
            if not isinstance(tree, Block) and tree.name != loop
        ]
        self.s.merge(*self.one(pairs or [loops[:1]]))

    def try_fission(self, block, loops):
        self.s.fission(block, self.one(loops))

    def try_move(self, block, loops):
        loop = self.one(loops)
        self.s.move(loop, **{self.one(["before", "after"]): self.one(self.siblings(loop)).name})

    def try_transform(self, block, loops):
        depth = self.choose.randrange(len(loops))
        blocks = self.s._draft.loop(loops[depth]).blocks
        rank = max(len(block.axes) for block in blocks) - depth
        order, positions = self.choose.sample(range(rank), rank), {}
        skew = self.one([0, 0, 1, 2])
        for place, one in enumerate(blocks):
            axes = [*one.axes[depth:], *[str(self.one([-1, 0, 99]))] * rank]
            row = [axes[k] for k in order]
            row[-1] += f" + {skew} * {row[0]}" * (rank > 1) + f" + {place * self.one([0, 0, 1])}"
            positions[one.name] = row
        self.s.transform(loops[depth], [(positions, list(positions))])

    def try_inline(self, block, loops):
        self.s.inline(self.temporary(block))

    def try_compute_at(self, block, loops):
        block = self.temporary(block)
        self.s.compute_at(block, self.one(self.reader_loops(block)))

    def try_store_at(self, block, loops):
        block = self.temporary(block)
        self.s.store_at(block, self.one([None, *self.reader_loops(block)]))

    def try_cache_read(self, block, loops):
        arrays = [read.buffer.name for read in loads(self.s._draft.block(block).statement)]
        self.s.cache_read(block, self.one(arrays or ["nothing"]), at=self.one([None, *loops]))

    def try_cache_write(self, block, loops):
        self.s.cache_write(block, at=self.one([None, *loops]))

    def try_rfactor(self, block, loops):
        reducers = [b for b in self.s._draft.program.blocks if b.reduction and b.axes]
        loops = self.one(reducers).axes if reducers else loops
        self.s.rfactor(self.one(loops), at_once=self.choose.random() < 0.3)

    def try_parallel(self, block, loops):
        self.s.parallel(self.one(loops))

    def try_vectorize(self, block, loops):
        self.s.vectorize(self.one(loops), self.one([None, 2, 4, 8]))

    def try_unroll(self, block, loops):
        loop = self.one(loops)
        is_short = (self.s._draft.loop(loop).extent.constant or 9) <= 4
        self.s.unroll(loop, jam=None if is_short else self.one([2, 3]))

    def try_bind(self, block, loops):
        self.s.bind(self.one(loops), self.one(["blockIdx.x", "threadIdx.x"]))


class GpuScheduler(Scheduler):
    """Ends by binding each block's loops in an order that a GPU can run."""

    def run(self, attempts):
        super().run(attempts)
        for block in self.s.blocks:
            axes = [f"{level}Idx.{axis}" for level in ("block", "thread") for axis in "zyx"]
            for loop in self.s.loops(block):
                if axes and self.choose.random() < 0.8:
                    first = self.choose.randrange(len(axes))
                    with suppress(lt.ScheduleError):
                        self._bind(loop, axes[first])
                        axes = axes[first + 1 :]

    def _bind(self, loop, axis):
        tree = self.s._draft.loop(loop)
        if tree.marks == Marks() and (tree.extent.constant or axis.startswith("block")):
            self.s.bind(loop, axis)

    def try_bind(self, block, loops):
        self._bind(self.one(loops), self.one(["threadIdx.x", "threadIdx.y"]))


def outcome(function, arguments):
    """What a call returns, and what it leaves in its arguments."""
    copies = [np.copy(a) if isinstance(a, np.ndarray) and a.flags.c_contiguous else a for a in arguments]
    results = function(*copies)
    return [*(results if isinstance(results, tuple) else [results]), *copies]


def check_random_schedule(program, function, argument_lists, choose, attempts, favoured=(), target="cpu"):
    """Returns how often each primitive was accepted."""
    scheduler = (Scheduler if target == "cpu" else GpuScheduler)(program.schedule(), choose, favoured)
    try:
        scheduler.run(attempts)
        try:
            compiled = scheduler.s.compile(target)
        except lt.ScheduleError:
            # Only a GPU refuses to compile what the primitives accepted.
            assert target != "cpu"
            return Counter(refused=1)
        for arguments in argument_lists:
            for got, wanted in zip(outcome(compiled, arguments), outcome(function, arguments), strict=True):
                np.testing.assert_array_equal(got, wanted)
    except Exception as error:
        error.add_note(scheduler.s.script())
        raise
    return scheduler.counts
