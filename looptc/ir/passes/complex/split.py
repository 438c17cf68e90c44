"""Turns each complex buffer and statement into real ones.

    t[i] = z[i] + w   ->   t_real[i] = z[i, 0] + w_real
                           t_imag[i] = z[i, 1] + w_imag

A temporary becomes two arrays, which vectors read without shuffles. Any other buffer, and one that a C
routine is given, keeps NumPy's layout, and is seen as floats with a last axis of 2.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import assert_never

from looptc.graph.operations import PRIMITIVES, REDUCTIONS, part_type
from looptc.ir.loops import Block, Loop, LoopProgram, Names, block_paths
from looptc.ir.lowering.segments import per_iteration
from looptc.ir.passes.complex.formulas import FORMULAS, cast
from looptc.ir.passes.complex.terms import Pair, Term
from looptc.ir.statements import (
    Apply,
    Buffer,
    Check,
    Define,
    Element,
    Exit,
    Expression,
    HandOver,
    IndexValue,
    Invoke,
    Number,
    Prefetch,
    Raise,
    Resize,
    Store,
    applied,
    children,
    loads,
    subexpressions,
    with_children,
)
from looptc.symbolic.index import ZERO, Index

_PARTS = ("real", "imag")
# LLVM merges what two statements both compute, unless it branches, as primitives from this cost may.
_SHARED_COST = 18


def split_complex(program: LoopProgram, variables: set[Buffer]) -> tuple[LoopProgram, set[Buffer]]:
    """The program, and the buffers that its variables have become."""
    splitter = _PartsSplitter(program)
    around = {block: outer for outer, block in block_paths(program.trees)}
    constants = {
        splitter.parts(buffer)[0]: array[..., None].view(array.real.dtype) if _is_complex(buffer) else array
        for buffer, array in program.constants.items()
    }
    split = replace(
        program.with_blocks(lambda block: splitter.blocks(block, around[block])),
        inputs=tuple(splitter.parts(buffer)[0] for buffer in program.inputs),
        outputs=tuple(splitter.parts(buffer)[0] for buffer in program.outputs),
        constants=constants,
    )
    return split, {part for buffer in variables for part in splitter.parts(buffer)}


def _is_complex(value: Buffer | Expression) -> bool:
    return value.dtype.kind == "c"


class _PartsSplitter:
    def __init__(self, program: LoopProgram) -> None:
        self._parts: dict[Buffer, tuple[Buffer, Buffer]] = {}
        used = chain(program.inputs, *(tree.buffers for tree in program.trees))
        self._names = Names(buffer.name for buffer in used)
        calls = (block for block in program.blocks if isinstance(block.statement, Invoke))
        self._lent = {buffer for block in calls for buffer in block.buffers}

    def parts(self, buffer: Buffer) -> tuple[Buffer, Buffer]:
        """The buffers that hold the real and the imaginary parts."""
        if not _is_complex(buffer):
            return buffer, buffer
        if buffer not in self._parts:
            dtype = part_type(buffer.dtype)
            if buffer.role == "temporary" and buffer not in self._lent:
                real, imag = (replace(buffer, name=f"{buffer.name}.{part}", dtype=dtype) for part in _PARTS)
            else:
                strides = buffer.strides and (*buffer.strides, Index.of(dtype.itemsize))
                real = imag = replace(
                    buffer, dtype=dtype, shape=(*buffer.shape, Index.of(2)), strides=strides
                )
            self._parts[buffer] = real, imag
        return self._parts[buffer]

    def blocks(self, block: Block, loops: tuple[Loop, ...]) -> list[Block]:
        match statement := block.statement:
            case Resize(IndexValue(count), buffer, shape) if _is_complex(buffer):
                two = IndexValue(Index.of(2))
                resize = Resize(IndexValue(2 * count), self.parts(buffer)[0], (*shape, two), statement.keeps)
                return [replace(block, statement=resize)]
            case HandOver(address, buffer):
                return [replace(block, statement=HandOver(address, self.parts(buffer)[0]))]
            case Invoke(reads=reads, writes=writes):
                reads, writes = (tuple(map(self._whole, some)) for some in (reads, writes))
                return [replace(block, statement=replace(statement, reads=reads, writes=writes))]
            case Store(target) if _is_complex(target):
                return self._stores(block, statement, loops)
            case Store() | Resize() | Check() | Raise() | Define() | Exit() | Prefetch():
                pass  # Only its value can be complex.
            case unknown:
                assert_never(unknown)
        if not any(map(_is_complex, subexpressions(statement.value))):
            return [block]
        value = self._split(statement.value)
        assert isinstance(value, Term) and not isinstance(statement, Prefetch)
        return [replace(block, statement=replace(statement, value=value.expression))]

    def _stores(self, block: Block, store: Store, loops: tuple[Loop, ...]) -> list[Block]:
        if store.reduction not in (None, "sum"):
            # The parts of a product or an extreme depend on each other, so it runs in order.
            operands = store.target, store.value
            store = Store(store.target, applied(REDUCTIONS[store.reduction].combine, *operands))
        value, targets = self._split(store.value), self._elements(store.target)
        assert isinstance(value, Pair)
        blocks: list[Block] = []

        def kept(expression: Expression) -> Element:
            place = per_iteration(Buffer(self._names.fresh("part"), expression.dtype, ()), loops)
            element = place.at(())
            blocks.append(replace(block, name=place.buffer.name, statement=Store(element, expression)))
            return element

        new: dict[Expression, Expression] = {}
        in_real = set(subexpressions(value.real.expression))
        in_both = in_real.intersection(subexpressions(value.imag.expression))
        for part in chain(*map(subexpressions, (value.real.expression, value.imag.expression))):
            if part not in new:
                new[part] = with_children(part, [new[child] for child in children(part)])
                if part in in_both and isinstance(part, Apply) and PRIMITIVES[part.name].cost >= _SHARED_COST:
                    new[part] = kept(new[part])
        real, imag = new[value.real.expression], new[value.imag.expression]
        if any(_may_be(read, targets[0]) for read in loads(Store(targets[1], imag))):
            imag = kept(imag)
        for name, target, part in zip(_PARTS, targets, (real, imag), strict=True):
            statement = Store(target, part, store.reduction)
            blocks.append(replace(block, name=f"{block.name}.{name}", statement=statement))
        return blocks

    def _whole(self, first: Element) -> Element:
        """The first element of an array that a routine may touch anywhere."""
        if not _is_complex(first):
            return first
        return Element(self.parts(first.buffer)[0], (*first.subscripts, IndexValue(ZERO)))

    def _elements(self, element: Element) -> list[Element]:
        real, imag = self.parts(element.buffer)
        if real is not imag:
            return [replace(element, buffer=buffer) for buffer in (real, imag)]
        return [Element(real, (*element.subscripts, Index.of(k)), element.guard) for k in range(2)]

    def _split(self, root: Expression) -> Pair | Term:
        values: dict[Expression, Pair | Term] = {}
        for part in subexpressions(root):
            operands = [values[child] for child in children(part)]
            reals = [operand.expression for operand in operands if isinstance(operand, Term)]
            if len(reals) == len(operands) and not _is_complex(part):
                values[part] = Term(with_children(part, reals))
            elif isinstance(part, Apply):
                is_cast = part.name == "cast"
                values[part] = cast(operands[0], part.dtype) if is_cast else FORMULAS[part.name](*operands)
            elif isinstance(part, Number):
                values[part] = Pair(
                    *(Term(Number(x, part.is_unset)) for x in (part.value.real, part.value.imag))
                )
            else:
                element = with_children(part, reals)
                assert isinstance(element, Element)
                values[part] = Pair(*map(Term, self._elements(element)))
        return values[root]


def _may_be(read: Element, real_part: Element) -> bool:
    """Whether storing the real part may change what is read."""
    is_planar = real_part.buffer.role == "temporary"
    return read.buffer is real_part.buffer and (is_planar or read.subscripts[-1] == real_part.subscripts[-1])
