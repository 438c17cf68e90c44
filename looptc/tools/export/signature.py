"""A trace's arguments and results as the parameters of a C function."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias, assert_never

from looptc.errors import Error, explain
from looptc.graph.nodes import DType
from looptc.ir.loops import Names
from looptc.runtime import results
from looptc.runtime.memory import LARGEST_BYTES
from looptc.runtime.signature import (
    ArrayArgument,
    FloatArgument,
    IntArgument,
    ObjectArgument,
    StaticArgument,
    Trace,
)
from looptc.symbolic.dims import Dim, Shape

FLOAT_TYPE = DType("float64")


@dataclass(frozen=True)
class SizeParameter:
    """A dimension, or an int argument. C's types stand in for the rest of a `TypeGuard`."""

    symbol: str
    is_dimension: bool
    allowed: range


@dataclass(frozen=True)
class ScalarParameter:
    position: int
    dtype: DType


@dataclass(frozen=True)
class Array:
    position: int
    dtype: DType
    shape: Shape
    written: bool


@dataclass(frozen=True)
class Result:
    """The caller's memory for one of the graph's outputs."""

    output: int
    dtype: DType
    shape: Shape


@dataclass(frozen=True)
class Allocated:
    """Where the caller gets the address of a result whose shape depends on the data."""

    output: int
    dtype: DType


@dataclass(frozen=True)
class Sizes:
    """Where the caller gets some int64s: a shape, or a size that the function returns."""

    dims: Shape


Role: TypeAlias = SizeParameter | ScalarParameter | Array | Result | Allocated | Sizes


@dataclass(frozen=True)
class CParameter:
    """`name` is safe in C. `label` is the user's own text."""

    name: str
    label: str
    role: Role


class Signature:
    """`run` and `shapes` are the two functions' parameters. `notes` tell of what needs no parameter."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.notes: list[str] = []
        self._names = Names(separator="_")
        arguments = list(self._arguments())
        dimensions = [
            self._parameter(
                "dim", trace.graph.shapes.labels[symbol], SizeParameter(symbol, True, range(LARGEST_BYTES))
            )
            for symbol, guard in trace.symbols.items()
            if guard.measure != "value"
        ]
        self.run = [*dimensions, *arguments, *self._results()]
        self.shapes = [parameter for parameter in self.run if isinstance(parameter.role, SizeParameter)] + [
            self._parameter("out", f"{parameter.label}.shape", Sizes(parameter.role.shape))
            for parameter in self.run
            if isinstance(parameter.role, Result) and parameter.role.shape
        ]

    def _parameter(self, prefix: str, label: str, role: Role) -> CParameter:
        # The prefix keeps a name clear of keywords and of the C library's macros.
        return CParameter(self._names.fresh(f"{prefix}_{identifier(label)}"), label, role)

    def _arguments(self) -> Iterator[CParameter]:
        for position, argument in enumerate(self.trace.arguments):
            match argument:
                case ArrayArgument(name, strides=strides) if strides is not None:
                    advice = (
                        "Compile for `np.ascontiguousarray` of it, and slice or transpose in the function."
                    )
                    raise self._refusal(f"`{name}` is not C-contiguous", advice)
                case ArrayArgument(name, dtype, is_scalar=True) if dtype.kind != "c":
                    yield self._parameter("in", name, ScalarParameter(position, dtype))
                case ArrayArgument(name, dtype, shape, written=written):
                    role = Array(position, dtype, shape, written)
                    yield self._parameter("inout" if written else "in", name, role)
                case IntArgument(name, symbol):
                    allowed = self.trace.type_guards[position].expected
                    yield self._parameter("in", name, SizeParameter(symbol, False, allowed))
                case FloatArgument(name, None):
                    yield self._parameter("in", name, ScalarParameter(position, FLOAT_TYPE))
                case FloatArgument(name, value) | StaticArgument(name, value):
                    self.notes.append(f"{name} is fixed at {reprlib.repr(value)}.")
                case ObjectArgument():
                    raise AssertionError("a snapshot holds its objects' values")
                case unknown:
                    assert_never(unknown)

    def _results(self) -> Iterator[CParameter]:
        labels: dict[int, str] = {}
        for label, slot, recipe in self._leaves():
            if labels.setdefault(slot, label) != label:
                self.notes.append(f"{label} is {labels[slot]}.")
                continue
            match recipe:
                case results.FromOutput(index):
                    node = self.trace.graph.outputs[index]
                    yield self._parameter("out", label, Result(index, node.dtype, node.shape))
                case results.FromBlock(index, shape, dtype):
                    yield self._parameter("out", label, Allocated(index, dtype))
                    yield self._parameter("out", f"{label}.shape", Sizes(shape))
                case results.FromSize(dim):
                    yield self._parameter("out", label, Sizes((dim,)))
                case results.FromArgument(position, view_ops):
                    name = self.trace.arguments[position].name
                    if view_ops:
                        raise self._refusal(f"`{label}` is a view of `{name}`", "Return a `.copy()` of it.")
                    self.notes.append(f"{label} is {name}.")
                case results.Fixed(value) if value is not None:
                    self.notes.append(f"{label} is always {reprlib.repr(value)}.")
                case results.FromParts():
                    raise self._refusal(
                        f"`{label}` is a container, or a string that data chooses",
                        "Return arrays and numbers.",
                    )
                case results.FromChoice():
                    raise self._refusal(
                        f"the type of `{label}` depends on the path", "Return one type on each."
                    )
                case results.FromRecipe():
                    raise AssertionError("a snapshot's results do not overlap")
                case results.Fixed():
                    pass
                case unknown:
                    assert_never(unknown)

    def _leaves(self) -> Iterator[tuple[str, int, results.ResultSource]]:
        """Each leaf of the result: its name, a number that a repeated array shares, and its recipe."""
        finish = self.trace.finish
        if finish is not None:
            for path, slot in zip(finish.structure.paths(), finish.slots, strict=True):
                yield "result" + "".join(f"[{step!r}]" for step in path), slot, finish.recipes[slot]
        else:
            for k in range(len(self.trace.graph.outputs)):
                yield f"result[{k}]" if self.trace.returns_tuple else "result", k, results.FromOutput(k)

    def show(self, dim: Dim) -> str:
        shapes = self.trace.graph.shapes
        return "unknown" if shapes.is_scoped(dim) else shapes.show(shapes.simplify(dim))

    def _refusal(self, cause: str, advice: str) -> Error:
        return Error(explain(f"`{self.trace.graph.name}` cannot be exported: {cause}", advice))


def identifier(text: str) -> str:
    """The text's words, joined by single underscores. Other alphabets are spelled as code points."""
    words = re.findall(r"[^\W_]+", text) or ["unnamed"]
    return "".join(letter if letter.isascii() else f"u{ord(letter):04x}" for letter in "_".join(words))
