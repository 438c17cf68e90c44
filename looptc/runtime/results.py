"""Builds a function's result from a kernel's outputs and the call's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import optree

from looptc.graph.nodes import DType, Node
from looptc.graph.views import SizeOf, Sliced, ViewOp, sizes_in
from looptc.runtime.blocks import block_adopter
from looptc.runtime.generated import Constants
from looptc.symbolic.dims import Dim, Shape
from looptc.symbolic.index import Atom, Index, fold

# What an output says of an array that paths have met in: it is fresh, or a view of an argument. Any other
# number is the position of the argument that it is.
FRESH, VIEW_OF_ARGUMENT = -1, -2


class _Writer(Constants):
    """Writes the expressions of a function of `leaves` and `outputs`. All else in it is a constant."""

    def __init__(self, finish: Finish) -> None:
        self._finish = finish
        self.numbers: set[int] = set()

    def number(self, index: int) -> str:
        """The output as a Python number."""
        self.numbers.add(index)
        return f"outputs[{index}]{'.item()' * (index not in self._finish.converted)}"

    def size(self, dim: Dim) -> str:
        terms = ([str(k), *map(self._atom, monomial)] for monomial, k in Index.of(dim).terms.items())
        return " + ".join(" * ".join(factors) for factors in terms) or "0"

    def view(self, array: str, view_ops: Sequence[ViewOp]) -> str:
        for view_op in view_ops:
            if isinstance(view_op, Sliced) and self._finish.is_native and min(view_op.steps, default=1) > 0:
                ends = zip(view_op.starts, view_op.steps, view_op.shape, strict=True)
                slices = (f"{self.size(at)}:{self.size(at + step * n)}:{step}, " for at, step, n in ends)
                array = f"{array}[{''.join(slices)}...]"
            else:
                sizes = ", ".join(f"{self.name_of(dim)}: {self.size(dim)}" for dim in sizes_in(view_op))
                array = f"{self.name_of(partial(_view, view_op))}({array}, {{{sizes}}}.__getitem__)"
        return array

    def block(self, index: int, shape: Shape, dtype: DType) -> str:
        layout = f"[{', '.join(map(self.size, shape))}], {self.name_of(dtype)}"
        if self._finish.is_native:
            return f"{self.name_of(block_adopter())}({self.number(index)}, {layout})"
        return f"outputs[{index}]({layout})"

    def _atom(self, atom: Atom) -> str:
        if not isinstance(atom, str):
            return (
                f"{self.name_of(partial(fold, atom.kind))}({self.size(atom.left)}, {self.size(atom.right)})"
            )
        if atom in self._finish.computed:
            return self.number(self._finish.computed[atom])
        return f"{self.name_of(self._finish.symbols[atom])}(leaves)"


def _view(view_op: ViewOp, array: Any, size_of: SizeOf) -> Any:
    is_on_gpu = hasattr(array, "after")
    return array.after(view_op, size_of) if is_on_gpu else view_op.replay(array, size_of)


def _as_array(output: Any) -> Any:
    return np.array(output) if isinstance(output, np.generic) else output


@dataclass(frozen=True)
class FromOutput:
    """The native entry gives a NumPy scalar at rank 0."""

    index: int
    is_python_number: bool = False
    is_array_of_rank_0: bool = False

    def code(self, writer: _Writer) -> str:
        output = f"outputs[{self.index}]"
        if self.is_array_of_rank_0:
            return f"{writer.name_of(_as_array)}({output})"
        return writer.number(self.index) if self.is_python_number else output


@dataclass(frozen=True)
class FromBlock:
    """An output that is the address of an array's data or, from a GPU, a function of its shape and type."""

    index: int
    shape: Shape
    dtype: DType

    def code(self, writer: _Writer) -> str:
        return writer.block(self.index, self.shape, self.dtype)


@dataclass(frozen=True)
class FromArgument:
    position: int
    view_ops: tuple[ViewOp, ...]

    def code(self, writer: _Writer) -> str:
        return writer.view(f"leaves[{self.position}]", self.view_ops)


@dataclass(frozen=True)
class FromRecipe:
    """A view of what an earlier recipe has made, or of the argument that the output `origin` names."""

    number: int
    view_ops: tuple[ViewOp, ...]
    origin: int | None = None

    def code(self, writer: _Writer) -> str:
        made, origin = f"made{self.number}", f"outputs[{self.origin}]"
        return writer.view(
            made if self.origin is None else f"({made} if {origin} < 0 else leaves[{origin}])", self.view_ops
        )


@dataclass(frozen=True)
class FromChoice:
    """One of two results, by the output `tag`."""

    tag: int
    if_true: ResultSource
    if_false: ResultSource

    def code(self, writer: _Writer) -> str:
        return f"({self.if_true.code(writer)}) if outputs[{self.tag}] else ({self.if_false.code(writer)})"


@dataclass(frozen=True)
class FromParts:
    """A container, which `make` builds from its columns."""

    make: Callable[..., Any]
    parts: tuple[ResultSource, ...]

    def code(self, writer: _Writer) -> str:
        return f"{writer.name_of(self.make)}({', '.join(f'({part.code(writer)})' for part in self.parts)})"


@dataclass(frozen=True)
class FromSize:
    dim: Dim

    def code(self, writer: _Writer) -> str:
        return writer.size(self.dim)


@dataclass(frozen=True)
class Fixed:
    value: object

    def code(self, writer: _Writer) -> str:
        return writer.name_of(self.value)


ResultSource: TypeAlias = (
    FromOutput | FromBlock | FromArgument | FromRecipe | FromChoice | FromParts | FromSize | Fixed
)


@dataclass(frozen=True)
class Finish:
    """Copies written arguments back, and builds the result. It holds nothing of the example arrays.

    `slots` gives each leaf's recipe by its number, so that an array returned twice is made once.
    `symbols` reads the arguments' symbols from the leaves. `computed` has the outputs that hold the rest.
    The outputs that are `converted` are Python's numbers already.
    If it `is_native`, all are in the host's memory.
    """

    structure: optree.PyTreeSpec
    recipes: tuple[ResultSource, ...]
    slots: tuple[int, ...]
    written: Mapping[int, int]
    symbols: Mapping[str, Callable[[Sequence[Any]], int]]
    computed: Mapping[str, int]
    converted: frozenset[int] = frozenset()
    is_native: bool = False

    def for_native_entry(self, outputs: Sequence[Node]) -> Finish:
        writer = _Writer(native := replace(self, is_native=True))
        for recipe in self.recipes:
            recipe.code(writer)
        return replace(native, converted=frozenset(k for k in writer.numbers if outputs[k].dtype.kind != "c"))

    def is_idle(self, count: int) -> bool:
        """Whether the result is the only one of so many outputs, or the tuple of them."""
        is_flat = self.structure.is_leaf() or (self.structure.type is tuple and self.structure.is_one_level())
        plain = [FromOutput(k, k in self.converted) for k in range(count)]
        return is_flat and count > 0 and not self.written and [self.recipes[k] for k in self.slots] == plain

    def __call__(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
        return self._alone(leaves, outputs)

    def after(self, native: Callable[..., Any]) -> Callable[..., Any]:
        """A function of the leaves. To follow the recipes at each call would take microseconds."""
        start = ["outputs = native(*leaves)", "if outputs is NotImplemented: return outputs"]
        return self._function("*leaves", start, native=native)

    @cached_property
    def _alone(self) -> Callable[..., Any]:
        return self._function("leaves, outputs", [])

    def _function(self, parameters: str, start: list[str], **names: Any) -> Callable[..., Any]:
        writer = _Writer(self)
        lines = [*start, *(f"leaves[{position}][...] = outputs[{k}]" for position, k in self.written.items())]
        lines += [f"made{number} = {recipe.code(writer)}" for number, recipe in enumerate(self.recipes)]
        values = "".join(f"made{slot}, " for slot in self.slots)
        if self.structure.is_leaf():
            lines.append(f"return made{self.slots[0]}")
        elif self.structure.type is tuple and self.structure.is_one_level():
            lines.append(f"return ({values})")
        else:
            lines.append(f"return {writer.name_of(self.structure.unflatten)}([{values}])")
        writer.update(names)
        return writer.function(parameters, lines)
