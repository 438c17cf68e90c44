"""Emits a draw: one number inline, and a vector in a function of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import assert_never

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F32, F64, I32, I64, POINTER, VOID, memory_type
from looptc.codegen.random import gaussians, integers
from looptc.codegen.random.engines import ENGINES, Engine, shifted
from looptc.codegen.random.library import call_distribution
from looptc.graph.samplers import Sampler

_PURE = "nobuiltin nounwind readnone speculatable willreturn"


def emit_draw(sampler: Sampler, table: Value, arrays: Sequence[Value], count: Value | None) -> None:
    """`table` starts with the address of a C routine, if one is needed. No `count` means one number."""
    if count is None:
        return _Draw(sampler, table, arrays).one()
    function, module = table.function, table.function.module
    types = "".join(f".{dtype}{'s' * is_array}" for dtype, is_array in sampler.parameters)
    name = f"looptc.{sampler.engine}.{sampler.method}{sampler.function}{sampler.bits}{types}.{sampler.result}"
    if name not in module.functions:
        fill = module.function(name, VOID, [I64, POINTER, *[POINTER] * len(arrays)], noalias=True)
        _Draw(sampler, fill.parameters[1], fill.parameters[2:]).fill(fill.parameters[0])
    function.call(name, VOID, count, table, *arrays)
    return None


class _Draw:
    def __init__(self, sampler: Sampler, table: Value, arrays: Sequence[Value]) -> None:
        self.sampler, self.table, self.function = sampler, table, table.function
        self.parameters, self.out = arrays[: len(sampler.parameters)], arrays[-1]
        self.state = arrays[len(sampler.parameters) : -1]

    @property
    def engine(self) -> Engine:
        assert self.sampler.engine is not None
        return ENGINES[self.sampler.engine](*self.state[:2])

    def one(self) -> None:
        self.out.store(self._sample()(*self._parameters_at(self.function.constant(I64, 0))))

    def fill(self, count: Value) -> None:
        sampler = self.sampler
        if sampler.method == "polar":
            gaussians.fill_polar(self.engine, self.state[2], self.out, count)
        elif sampler.method == "uniform" and memory_type(sampler.result) == F64:
            self.engine.fill_doubles(self.out, count)
        elif sampler.method == "masked" and sampler.bits == 32:
            integers.fill_masked(self.engine, lambda k: self._parameters_at(k)[0], self.out, count)
        else:
            sample = self._sample()
            with self.function.for_(0, count) as k:
                self.out.at(k * sampler.result.itemsize).store(sample(*self._parameters_at(k)))

    def _parameters_at(self, k: Value) -> list[Value]:
        pairs = zip(self.parameters, self.sampler.parameters, strict=True)
        return [
            x.at(k * (dtype.itemsize * is_array)).load(memory_type(dtype)) for x, (dtype, is_array) in pairs
        ]

    def _sample(self) -> Callable[..., Value]:
        """What writes the code for one element, given its parameters."""
        sampler, result = self.sampler, memory_type(self.sampler.result)
        if sampler.function:
            # LLVM may then take it out of a loop, as for the logarithm of a parameter, but not rewrite it.
            head = f"declare {result} @{sampler.function}({', '.join([result.text] * len(self.parameters))})"
            self.function.module.declarations[sampler.function] = f"{head} {_PURE}"
            return partial(self.function.call, sampler.function, result)
        if sampler.engine is None:
            return partial(self.function.call, self.table.load(POINTER), result)
        engine = self.engine
        match sampler.method:
            case "uniform":
                return engine.next_double if result == F64 else partial(_next_float, engine)
            case "lemire" | "masked":
                method = integers.lemire if sampler.method == "lemire" else integers.masked
                if sampler.bits < 32:
                    return partial(integers.Pieces(engine, sampler.bits).bounded, method)
                return partial(integers.bounded, method, engine)
            case "below":
                return partial(integers.below, engine)
            case "bits":
                return partial(integers.random_bits, engine)
            case "normal":
                return partial(gaussians.normal, engine, self.table)
            case "exponential":
                return partial(gaussians.exponential, engine, self.table)
            case "polar":
                return partial(gaussians.polar, engine, self.state[2])
            case "entropy":
                return self._entropy
            case "library":
                return call_distribution(engine, self.table, result)
            case unknown:
                assert_never(unknown)

    def _entropy(self) -> Value:
        word = self.function.variable(I64, 0)
        self.function.call("getentropy", I32, word.pointer, self.function.constant(I64, 8))
        return word.get()


def _next_float(engine: Engine) -> Value:
    return shifted(engine.next32(), 8).convert("sitofp", F32) * 2.0**-24
