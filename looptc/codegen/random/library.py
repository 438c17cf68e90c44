"""Lends an engine to NumPy's own C routines, as a `bitgen_t`."""

from __future__ import annotations

from collections.abc import Callable

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F64, I32, I64, POINTER, Type
from looptc.codegen.random.engines import Engine

# What the `bitgen_t` points to: the engine's two addresses, a word to give first, and whether there is one.
_CURSOR, _WORD, _HAS_WORD = 8, 16, 24
# Room for a `binomial_t`, in which NumPy keeps what it has worked out from the latest parameters.
_BINOMIAL_BYTES = 256


def call_distribution(engine: Engine, table: Value, result: Type) -> Callable[..., Value]:
    """Of NumPy's routines, only the binomial one takes a float and then an integer."""
    function, lent = engine.function, bitgen(engine)
    cache = function.stack(_BINOMIAL_BYTES)
    cache.store(function.constant(I32, 0))

    def call(*parameters: Value) -> Value:
        extra = [cache] if [x.type for x in parameters] == [F64, I64] else []
        return function.call(table.load(POINTER), result, lent, *parameters, *extra)

    return call


def bitgen(engine: Engine, first_word: Value | None = None) -> Value:
    """With a `first_word`, the routine takes over a draw that inline code has begun."""
    function = engine.function
    has_word = function.constant(I64, first_word is not None)
    state = function.words(
        [engine.words, engine.cursor, has_word if first_word is None else first_word, has_word]
    )
    next64 = _callback(engine, "next64", I64, _next64)
    next32 = _callback(engine, "next32", I32, lambda own, _: own.next32())
    next_double = _callback(engine, "next_double", F64, lambda own, _: own.next_double())
    return function.words([state, next64, next32, next_double, next64])


def _next64(engine: Engine, state: Value) -> Value:
    with engine.function.if_(state.at(_HAS_WORD).load(I64).ne(0)):
        state.at(_HAS_WORD).store(engine.function.constant(I64, 0))
        engine.function.return_(state.at(_WORD).load(I64))
    return engine.next64()


def _callback(engine: Engine, stem: str, result: Type, body: Callable[[Engine, Value], Value]) -> Value:
    name, module = f"looptc.{engine.name}.{stem}", engine.function.module
    if name not in module.functions:
        function = module.function(name, result, [POINTER])
        (state,) = function.parameters
        function.return_(body(type(engine)(state.load(POINTER), state.at(_CURSOR).load(POINTER)), state))
    return engine.function.address_of(name)
