"""Proposes calls of each schedule primitive, as text, with arguments that have a chance of being legal."""

from looptc.ir.loops import Loop, paths
from looptc.ir.statements import loads
from looptc.schedule.legality.running_totals import running_totals
from looptc.schedule.legality.scatters import scatters_in

MARKS = ["parallel", "parallel", "vectorize", "vectorize", "unroll", "bind"]
# isl's time grows steeply with the depth of a nest.
_DEEPEST_NEST = 6


class _NoCandidate(Exception):
    """The program has nothing that the primitive could apply to."""


class Proposer:
    """Each `propose_` method takes a block that has loops, and gives the text of the arguments."""

    def __init__(self, schedule, choose, target):
        self.s, self.choose, self.target = schedule, choose, target

    @property
    def draft(self):
        return self.s._draft

    def proposals(self, name, tries):
        """Steps for the caller to try in turn. They end when the primitive has been accepted."""
        for _ in range(tries):
            try:
                if name == "precompute":
                    yield self.copy_of_a_constant()
                before = self.draft
                block = self.one(block for block in self.draft.program.blocks if block.axes)
                yield f"{name}({getattr(self, f'propose_{name}')(block)})"
            except _NoCandidate:
                continue
            if self.draft is not before:
                return

    def bindings(self):
        """Steps that give outer loops to a GPU's blocks, and then short loops to its threads."""
        for tree in self.draft.program.trees:
            band = tree.band[: self.choose.randint(0, 3)] if isinstance(tree, Loop) else []
            for loop, axis in zip(band, "zyx"[3 - len(band) :], strict=True):
                before = self.draft
                yield f"bind({loop.name!r}, 'blockIdx.{axis}')"
                if self.draft is before:
                    break
        for block in self.s.blocks:
            free = [self.draft.loop(name) for name in self.s.loops(block)]
            free = [loop for loop in free if not any(_is_bound(inner) for _, inner in paths([loop]))]
            if not free or any(_is_bound(loop, "thread") for loop in self.draft.around(free[-1])):
                continue
            loop = self.one(free)
            if not 0 < (loop.extent.constant or 0) <= 32:
                yield f"split({loop.name!r}, {self.one([4, 7, 32])})"
                loop = self.draft.loop(self.s.loops(block)[-1 - free[::-1].index(loop)])
            band = [one for one in loop.band[:2] if 0 < (one.extent.constant or 0) <= 32]
            for inner, axis in zip(band, "yx"[2 - len(band) :], strict=True):
                yield f"bind({inner.name!r}, 'threadIdx.{axis}')"

    def one(self, items):
        if not (items := list(items)):
            raise _NoCandidate
        return self.choose.choice(items)

    def several(self, loops):
        if len(loops) < 2:
            raise _NoCandidate
        return self.choose.sample(loops, self.choose.randint(2, min(3, len(loops))))

    def with_room(self, block):
        return block.axes if len(block.axes) < _DEEPEST_NEST else ()

    def families(self):
        """Every list of siblings."""
        trees = self.draft.program.trees
        return [trees, *(tree.body for _, tree in paths(trees) if isinstance(tree, Loop))]

    def temporary(self):
        blocks = self.draft.program.blocks
        return self.one(b for b in blocks if b.axes and b.target and b.target.buffer.role == "temporary")

    def reader_loops(self, block):
        return self.draft.users(block.target.buffer)[-1].axes

    def reducer(self, is_wanted=lambda block: True):
        return self.one(b for b in self.draft.program.blocks if b.reduction and b.axes and is_wanted(b))

    def copy_of_a_constant(self):
        reads = (
            (block, read.buffer) for block in self.draft.program.blocks for read in loads(block.statement)
        )
        block, buffer = self.one(pair for pair in reads if pair[1].role == "constant" and pair[0].axes)
        return f"cache_read({block.name!r}, {buffer.name!r})"

    def propose_undo(self, block):
        return ""

    def propose_split(self, block):
        factor = self.one([1, 2, 3, 4, 5, 8, 16, 32])
        return _text(self.one(self.with_room(block)), factor, overlap=self.choose.random() < 0.2)

    def propose_cut(self, block):
        depth = self.choose.randrange(len(block.axes))
        outer = [f"{name}{self.one(['', ' + 1', ' - 2', ' // 2'])}" for name in block.axes[:depth]]
        return _text(block.axes[depth], self.one([1, 2, 7, *outer, *outer]))

    def propose_align(self, block):
        array = self.one(block.accesses).element.buffer.name
        loops = block.axes[-1]
        if self.choose.random() < 0.4:
            siblings = self.draft.siblings(self.draft.loop(loops))
            loops = [tree.name for tree in siblings if isinstance(tree, Loop)]
        return _text(loops, array, self.one([2, 3, 4, 8]))

    def propose_fuse(self, block):
        first = self.one(range(len(block.axes) - 1))
        return _text(*block.axes[first : first + self.one([2, 2, 3])])

    def propose_reorder(self, block):
        return _text(*sorted(self.several(block.axes), key=block.axes.index, reverse=True))

    def propose_tile(self, block):
        chosen = self.several(self.with_room(block))[:2]
        return _text(chosen, [self.one([2, 3, 4, 8, 16]) for _ in chosen])

    def propose_skew(self, block):
        chosen = sorted(self.several(block.axes), key=block.axes.index)
        return _text(chosen[-1], chosen[0], self.one([1, 1, 2, -1]))

    def propose_shift(self, block):
        return _text(self.one(block.axes), self.one([-2, 1, 2, 3]))

    def propose_reverse(self, block):
        return _text(self.one(block.axes))

    def propose_merge(self, block):
        families = ([tree.name for tree in trees if isinstance(tree, Loop)] for trees in self.families())
        loops = self.one(loops for loops in families if len(loops) > 1)
        first = self.choose.randrange(len(loops) - 1)
        return _text(*loops[first : first + self.one([2, 2, 3])])

    def propose_fission(self, block):
        return _text(block.name, self.one(name for name in block.axes if self.draft.loop(name).blocks[1:]))

    def propose_move(self, block):
        first, second = sorted(
            self.several(range(len(trees := self.one(t for t in self.families() if t[1:]))))[:2]
        )
        earlier, later = trees[first].name, trees[second].name
        return self.one([_text(later, before=earlier), _text(earlier, after=later)])

    def propose_transform(self, block):
        """One band around all of a loop's blocks, or one for each of two groups. It may take in a sibling."""
        depth = self.choose.randrange(len(block.axes))
        loop = self.draft.loop(block.axes[depth])
        siblings = next(trees for trees in self.families() if loop in trees)
        taken = siblings[siblings.index(loop) :][: self.one([1, 1, 2])]
        taken = [tree for tree in taken if isinstance(tree, Loop)]
        blocks = [one for tree in taken for one in tree.blocks]
        cut = self.one([0, 0, self.choose.randrange(len(blocks))])
        bands = [self.band(group, depth) for group in (blocks[:cut], blocks[cut:]) if group]
        return _text([tree.name for tree in taken], bands)

    def band(self, blocks, depth):
        rank = max(len(block.axes) for block in blocks) - depth
        order = self.one([range(rank), self.choose.sample(range(rank), rank)])
        skew, delay = self.one([0, 0, 1, 2, -1]) * (rank > 1), self.one([0, 1, 2])
        form, positions = self.one(["plain"] * 4 + ["strips", "scaled", "reversed"]), {}
        for place, block in enumerate(blocks):
            axes = [*block.axes[depth:], *[str(self.one([-1, 0, 999]))] * rank]
            *outer, last = (axes[k] for k in order)
            last += f" + {skew} * {axes[order[0]]}" * bool(skew) + f" + {place * delay}"
            inner = {"strips": [f"({last}) // 4", f"({last}) % 4"], "scaled": [f"2 * ({last}) + {place % 2}"]}
            positions[block.name] = outer + (inner | {"reversed": [f"-({last})"]}).get(form, [last])
        return positions, list(positions)

    def propose_inline(self, block):
        return _text(self.temporary().name)

    def propose_compute_at(self, block):
        block = self.temporary()
        return _text(block.name, self.one(self.reader_loops(block)))

    def propose_store_at(self, block):
        block = self.temporary()
        return f"{block.name!r}, {self.one([None, *self.reader_loops(block)])!r}"

    def propose_cache_read(self, block):
        buffer, depth = self.one(loads(block.statement)).buffer, self.choose.randrange(len(block.axes) + 1)
        at, inner = block.axes[depth - 1] if depth else None, block.axes[depth:]
        if self.choose.random() < 0.2:
            readers = [b.name for b in self.draft.users(buffer) if at is None or at in b.axes]
            return _text(readers, buffer.name, at=at, multiple=self.one([None, None, 1, 4]))
        layout = self.choose.sample(inner, len(inner)) if self.choose.random() < 0.3 else None
        return _text(
            block.name, buffer.name, at=at, layout=layout, scope=self.one([None, None, "local", "shared"])
        )

    def propose_precompute(self, block):
        blocks = self.draft.program.blocks
        return _text(
            self.one(b.name for b in blocks if [r.buffer.role for r in loads(b.statement)] == ["constant"])
        )

    def propose_cache_write(self, block):
        return _text(block.name, at=self.one([None, *block.axes]), scope=self.one([None, None, "local"]))

    def propose_rfactor(self, block):
        return _text(
            self.one(self.reducer().axes),
            at_once=self.choose.random() < 0.3,
            up_to=self.one([None, 4]),
            copies=self.one([None, 3]),
        )

    def propose_parallel(self, block):
        return _text(self.one(block.axes))

    def propose_vectorize(self, block):
        return _text(self.one([*block.axes, block.axes[-1]]), lanes=self.one([None, 2, 3, 4, 8, 16]))

    def propose_unroll(self, block):
        loop = self.draft.loop(self.one(block.axes))
        return _text(loop.name, jam=None if (loop.extent.constant or 9) <= 5 else self.one([2, 3, 4]))

    def propose_widen(self, block):
        return _text(self.reducer(lambda one: one.reduction == "sum" and one.target.dtype == "float32").name)

    def propose_prefetch(self, block):
        array = self.one(loads(block.statement)).buffer.name
        return _text(array, block.axes[-1], self.one(block.axes[:-1]))

    def propose_bind(self, block):
        # A GPU needs its axes in order, so it gets them from `bindings`.
        axes = ["threadIdx.x", "threadIdx.y", "blockIdx.x"] if self.target == "cpu" else []
        return _text(self.one(block.axes), self.one(axes))

    def propose_tensorize(self, block):
        # A GPU takes it only in the one arrangement that suits `mma.sync`.
        return _text(self.reducer(lambda one: self.target == "cpu" and one.reduction == "sum").axes[-1])

    def propose_pipeline(self, block):
        copy = self.one(b for b in self.draft.program.blocks if "_packed" in b.name and b.axes)
        return _text(self.one(copy.axes), self.one([2, 3]))

    def propose_pad(self, block):
        block = self.reducer()
        return _text(block.name, *block.axes[-self.one([1, 2, 3]) :])

    def propose_scan(self, block):
        loops = (tree for _, tree in paths(self.draft.program.trees) if isinstance(tree, Loop))
        loop = self.one(loop for loop in loops if running_totals(loop) and self.with_room(loop.blocks[0]))
        return _text(loop.name, self.one([[4], [2, 3], [2, 2, 4]]))

    def propose_online(self, block):
        loops = [tree.name for tree in self.one(self.families()) if isinstance(tree, Loop)]
        return _text(self.several(loops), self.one([2, 4]))

    def propose_unorder(self, block):
        loops = (tree for _, tree in paths(self.draft.program.trees) if isinstance(tree, Loop))
        return _text(
            self.one(loop for loop in loops if scatters_in(loop)).name, sparse=self.one([False, True])
        )


PRIMITIVES = [name.removeprefix("propose_") for name in vars(Proposer) if name.startswith("propose_")]


def _is_bound(tree, level=""):
    return isinstance(tree, Loop) and tree.marks.bound and tree.marks.bound.startswith(level)


def _text(*arguments, **keywords):
    return ", ".join(
        [*map(repr, arguments), *(f"{key}={value!r}" for key, value in keywords.items() if value)]
    )
