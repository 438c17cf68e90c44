"""A program while one primitive edits it. If the primitive is refused, the draft is thrown away."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from looptc.errors import ScheduleError, explain
from looptc.ir import polyhedra
from looptc.ir.dependences import Conflict
from looptc.ir.loops import Access, Block, Loop, LoopProgram, Names, Nest, Tree, map_blocks, paths
from looptc.ir.statements import Buffer, substitute
from looptc.shapes.index import Index


@dataclass
class Draft:
    """Names are never used twice, so a stale handle cannot come to mean another loop."""

    program: LoopProgram
    loop_names: Names
    block_names: Names

    @staticmethod
    def of(program: LoopProgram) -> Draft:
        trees = [tree for _, tree in paths(program.trees)]
        buffers = {buffer.name for tree in program.trees for buffer in tree.buffers}
        loops = Names([*(tree.name for tree in trees if isinstance(tree, Loop)), *program.shapes.labels])
        return Draft(program, loops, Names({t.name for t in trees if isinstance(t, Block)} | buffers, "."))

    def copy(self) -> Draft:
        return Draft(self.program, self.loop_names.copy(), self.block_names.copy())

    def path(self, name: str) -> list[Loop]:
        """The named loop, after the loops around it."""
        path: list[Loop] = []
        trees: Sequence[Tree] = self.program.trees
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
            if block.name == name:
                return block
        known = ", ".join(block.name for block in blocks)
        raise ScheduleError(explain(f"there is no block {name!r}", f"The blocks are: {known}."))

    def replace(self, name: str, trees: Iterable[Tree]) -> None:
        """Puts the trees in the named loop's place."""
        new = tuple(trees)
        path = self.path(name)
        for parent, child in zip(path[-2::-1], path[:0:-1], strict=True):
            new = (replace(parent, body=_spliced(parent.body, child, new)),)
        nests = tuple(_spliced(nest, path[0], new) for nest in self.program.nests)
        self.program = replace(self.program, nests=nests)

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
        name = self.loop_names.fresh(loop.name.rstrip("0123456789"))
        return replace(loop, name=name, body=rename_axes(loop.body, {loop.name: name}))


def rename_axes(trees: Iterable[Tree], names: Mapping[str, str]) -> Nest:
    values = {old: Index.of(new) for old, new in names.items()}

    def rename(block: Block) -> list[Block]:
        axes = tuple(names.get(axis, axis) for axis in block.axes)
        return [replace(block, axes=axes, statement=substitute(block.statement, values))]

    return map_blocks(trees, rename)


def _spliced(trees: Nest, old: Tree, new: Nest) -> Nest:
    if old not in trees:
        return trees
    position = trees.index(old)
    return (*trees[:position], *new, *trees[position + 1 :])


def refusal(action: str, conflict: Conflict) -> ScheduleError:
    """An error that shows two concrete iterations and the element that they conflict on."""
    first, second, parameters = polyhedra.sample(conflict.pairs)

    def describe(block: Block, access: Access, point: list[int]) -> tuple[str, str, str]:
        values = dict(zip(block.axes, point, strict=True))
        known = {name: Index.of(value) for name, value in (parameters | values).items()}
        subscripts = (
            str(at.substitute(known)) if isinstance(at, Index) else "?" for at in access.element.subscripts
        )
        iteration = ", ".join(f"{axis}={value}" for axis, value in values.items())
        element = f"{access.element.buffer.name}[{', '.join(subscripts)}]"
        return f"iteration ({iteration}) of `{block.name}`", "writes" if access.writes else "reads", element

    early, early_verb, _ = describe(conflict.first, conflict.first_access, first)
    late, late_verb, element = describe(conflict.second, conflict.second_access, second)
    witness = f"{late} {late_verb} {element}, which {early} {early_verb}."
    return ScheduleError(explain(f"cannot {action}", witness, conflict.second.where))


def require_factor(factor: object) -> None:
    if isinstance(factor, bool) or not isinstance(factor, int) or factor < 1:
        raise ScheduleError(explain(f"a factor must be an int of at least 1, not {factor!r}"))
