"""A program while one primitive edits it. If the primitive is refused, the draft is thrown away."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from looptc.errors import ScheduleError, explain
from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loop_names import LoopNames
from looptc.ir.loops import (
    Block,
    Loop,
    LoopProgram,
    Names,
    Nest,
    Tree,
    loops_in,
    names_of,
    paths,
    rename_axes,
)
from looptc.ir.statements import Buffer, BufferPart, Define


@dataclass(frozen=True)
class Placement:
    """Where `compute_at` and `store_at` put a buffer, as the names of the loops around that place.

    Within one iteration of the first `settled` loops, an element has one value however often it is computed.
    """

    computed: tuple[str, ...]
    settled: int
    stored: tuple[str, ...] | None = None


@dataclass
class Draft:
    program: LoopProgram
    loop_names: LoopNames
    block_names: Names
    placements: dict[Buffer, Placement] = field(default_factory=dict)
    # A marked loop is independent only for as long as each iteration can have its own copy of these.
    privatised: frozenset[Buffer] = frozenset()
    recent: int = 0

    @staticmethod
    def of(program: LoopProgram) -> Draft:
        buffers = {buffer.name for tree in program.trees for buffer in tree.buffers}
        loops = LoopNames([*names_of(loops_in(program.trees)), *program.shapes.labels], program.positional)
        return Draft(program, loops, Names({block.name for block in program.blocks} | buffers, "."))

    def copy(self) -> Draft:
        names = self.loop_names.copy(), self.block_names.copy()
        return Draft(self.program, *names, dict(self.placements), self.privatised, self.recent)

    def path(self, name: str) -> list[Loop]:
        """The named loop, after the loops around it."""
        if not isinstance(name, str):
            raise ScheduleError(explain(f"{name!r} is not a loop", "`loops(block)` lists a block's loops."))
        path: list[Loop] = []
        # Steps mostly follow one another through a nest, so a long program is seldom searched.
        nests = self.program.nests
        order = itertools.chain(range(min(self.recent, len(nests)), len(nests)), range(len(nests)))
        self.recent = next(
            (k for k in order if any(isinstance(t, Loop) and name in t.names for t in nests[k])), 0
        )
        trees: Sequence[Tree] = nests[self.recent] if nests else ()
        while not path or path[-1].name != name:
            inner = next((tree for tree in trees if isinstance(tree, Loop) and name in tree.names), None)
            if inner is None:
                advice = "A primitive may have replaced it; `loops(block)` lists the current ones."
                raise ScheduleError(explain(f"there is no loop {name!r}", advice))
            path.append(inner)
            trees = inner.body
        return path

    def loop(self, name: str) -> Loop:
        return self.path(name)[-1]

    def block(self, name: str) -> Block:
        blocks = self.program.blocks
        for block in blocks:
            if isinstance(name, str) and block.name == name:
                return block
        known = ", ".join(block.name for block in blocks)
        raise ScheduleError(explain(f"there is no block {name!r}", f"The blocks are: {known}."))

    def tree(self, name: str) -> Tree:
        """The block of that name, or else the loop."""
        found = [tree for _, tree in paths(self.program.trees) if isinstance(name, str) and tree.name == name]
        if not found:
            known = ", ".join(block.name for block in self.program.blocks)
            raise ScheduleError(explain(f"there is no block or loop {name!r}", f"The blocks are: {known}."))
        return next((tree for tree in found if isinstance(tree, Block)), found[0])

    def around(self, tree: Tree) -> list[Loop]:
        if isinstance(tree, Loop):
            return self.path(tree.name)[:-1]
        return self.path(tree.axes[-1]) if tree.axes else []

    def require_inside(self, block: Block, name: str) -> None:
        if self.loop(name).name not in block.axes:
            advice = f"Its loops are: {', '.join(block.axes) or 'none'}."
            raise ScheduleError(explain(f"block `{block.name}` is not inside loop `{name}`", advice))

    def siblings(self, tree: Tree) -> Nest:
        """The statements among which it stands."""
        outer = self.around(tree)
        return outer[-1].body if outer else tuple(self.program.trees)

    def span(self, trees: Sequence[Tree]) -> Nest:
        """The siblings from the first of the trees to the last, with everything between them."""
        siblings = self.siblings(trees[0])
        for tree in trees:
            if tree not in siblings:
                raise ScheduleError(
                    explain(f"`{trees[0].name}` and `{tree.name}` are not directly in one loop")
                )
        places = [siblings.index(tree) for tree in trees]
        return siblings[min(places) : max(places) + 1]

    def replace(self, name: str, trees: Iterable[Tree]) -> None:
        """Puts the trees in the named loop's place."""
        self.replace_span((self.loop(name),), trees)

    def replace_span(self, old: Nest, trees: Iterable[Tree]) -> None:
        """Puts the trees in the place of neighbouring siblings. The nests that those are in become one."""
        new = tuple(trees)
        _require_defined(new)
        for parent in reversed(self.around(old[0])):
            old, new = (parent,), (replace(parent, body=_spliced(parent.body, old, new)),)
            _require_defined(new)
        nests = self.program.nests
        first, last = (next(k for k, nest in enumerate(nests) if end in nest) for end in (old[0], old[-1]))
        joined = _spliced(tuple(tree for nest in nests[first : last + 1] for tree in nest), old, new)
        self.program = replace(self.program, nests=(*nests[:first], joined, *nests[last + 1 :]))

    def change_blocks(self, changes: Mapping[Block, Sequence[Tree]]) -> None:
        self.program = self.program.with_blocks(lambda block: changes.get(block, [block]))

    def replace_buffer(self, old: Buffer, new: BufferPart) -> None:
        self.program = self.program.with_blocks(lambda block: [block.relocated({old: new})])
        if old in self.privatised:
            self.privatised |= {new.buffer}

    def users(self, buffer: Buffer) -> list[Block]:
        return [block for block in self.program.blocks if buffer in block.buffers]

    def is_local(self, buffer: Buffer, name: str) -> bool:
        """Whether the buffer is a temporary that nothing outside the loop touches."""
        path = self.path(name)
        levels = zip([self.program.trees, *(loop.body for loop in path)], path, strict=False)
        outside = (tree for siblings, loop in levels for tree in siblings if tree is not loop)
        return buffer.role == "temporary" and not any(buffer in tree.buffers for tree in outside)

    def clone(self, loops: Sequence[Loop], block: Block) -> Nest:
        """The block under newly named copies of `loops`, which are its innermost axes."""
        nest: Nest = (block,)
        for loop in reversed(loops):
            nest = (self.renamed(Loop(loop.name, loop.extent, nest, loop.start)),)
        return nest

    def renamed(self, loop: Loop) -> Loop:
        name = self.loop_names.like(loop.name)
        return replace(loop, name=name, body=rename_axes(loop.body, {loop.name: name}))


def _require_defined(trees: Nest) -> None:
    """Nothing in a "let" or an "if" can run before its variable has a value."""
    for tree in trees:
        if isinstance(tree, Loop) and runs_once(tree):
            first = tree.body[0]
            if not (isinstance(first, Block) and isinstance(first.statement, Define)):
                cause = f"nothing can go inside `{tree.name}` ahead of the statement that gives it its value"
                raise ScheduleError(explain(cause, "Choose a loop further out.", tree.blocks[0].where))


def _spliced(trees: Nest, old: Nest, new: Nest) -> Nest:
    position = trees.index(old[0])
    return (*trees[:position], *new, *trees[position + len(old) :])
