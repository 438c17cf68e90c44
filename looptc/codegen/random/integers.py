"""Uniform integers from 0 to `span` inclusive, by each library's own kind of rejection."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import BOOL, I32, I64, POINTER
from looptc.codegen.random.engines import Engine, shifted

# Takes what writes the code for a random word, and a span of the word's type.
Method: TypeAlias = Callable[[Callable[[], Value], Value], Value]


def lemire(next_word: Callable[[], Value], span: Value) -> Value:
    """The high half of a product. The remainder is needed only when the low half is small."""
    function, narrow = span.function, span.type
    wide, count, result = narrow.as_int(2 * narrow.bits), span + 1, function.variable(narrow)
    with function.loop() as leave:
        product = next_word().convert("zext", wide) * (span.convert("zext", wide) + 1)
        result.set(shifted(product, narrow.bits).convert("trunc", narrow))
        low = product.convert("trunc", narrow)
        leave.when(low.compare("uge", count))
        leave.when(low.compare("uge", (~span).binary("urem", count)))
    return result.get()


def masked(next_word: Callable[[], Value], span: Value) -> Value:
    mask = shifted(span.like(-1), _leading_zeros(span))
    return _at_most(lambda: next_word() & mask, span)


def _at_most(candidate: Callable[[], Value], span: Value) -> Value:
    result = span.function.variable(span.type)
    with span.function.loop() as leave:
        result.set(candidate())
        leave.when(result.get().compare("ule", span))
    return result.get()


def _leading_zeros(value: Value) -> Value:
    function = value.function
    return function.call(f"llvm.ctlz.{value.type.suffix}", value.type, value, function.constant(BOOL, False))


def bounded(method: Method, engine: Engine, span: Value) -> Value:
    """A span that fits in 32 bits takes words of 32, and one of 0 takes none."""
    function, result = engine.function, engine.function.variable(I64)
    with function.if_(_is_narrow(span)):
        result.set(method(engine.next32, span.convert("trunc", I32)).convert("zext", I64))
    with function.if_(~_is_narrow(span), rare=True):
        result.set(_wide(method, engine, span))
    return result.get()


def _is_narrow(span: Value) -> Value:
    return (span - 1).compare("ult", 2**32 - 1)


def _wide(method: Method, engine: Engine, span: Value) -> Value:
    name, module = f"looptc.{engine.name}.{method.__name__}", engine.function.module
    if name not in module.functions:
        function = module.function(name, I64, [POINTER, POINTER, I64], attributes="noinline")
        words, cursor, own = function.parameters
        function.return_if(own.eq(0), 0)
        function.return_(method(type(engine)(words, cursor).next64, own))
    return engine.function.call(name, I64, engine.words, engine.cursor, span)


class Pieces:
    """Integers of under 32 bits are cut from a word. What is left of it is lost when the call ends."""

    def __init__(self, engine: Engine, bits: int) -> None:
        self._engine, self._bits = engine, bits
        self._word, self._left = engine.function.variable(I32, 0), engine.function.variable(I32, 0)

    def bounded(self, method: Method, span: Value) -> Value:
        result = span.function.variable(I64, 0)
        with span.function.if_(span.ne(0)):
            result.set(method(self._next, span.convert("trunc", I32.as_int(self._bits))).convert("zext", I64))
        return result.get()

    def _next(self) -> Value:
        with self._engine.function.if_(self._left.get().eq(0)):
            self._word.set(self._engine.next32())
            self._left.set(32)
        word = self._word.get()
        self._word.set(shifted(word, self._bits))
        self._left.set(self._left.get() - self._bits)
        return word.convert("trunc", I32.as_int(self._bits))


def random_bits(engine: Engine, count: Value) -> Value:
    """`getrandbits`, of 1 to 64 bits."""
    word = engine.next32().convert("zext", I64)
    result = engine.function.variable(I64, shifted(word, (32 - count) & 31))
    with engine.function.if_(count > 32, rare=True):
        result.set(word | shifted(engine.next32().convert("zext", I64), 64 - count) << 32)
    return result.get()


def below(engine: Engine, span: Value) -> Value:
    """The standard library takes as many bits as `span + 1` has."""
    count = 64 - _leading_zeros(span + 1)
    return _at_most(lambda: random_bits(engine, count), span)


def fill_masked(engine: Engine, span_at: Callable[[Value], Value], out: Value, count: Value) -> None:
    """Up to half of the words are rejected, so each is stored, and the position moves on without a branch."""
    function, done = engine.function, engine.function.variable(I64, 0)
    with function.loop() as leave:
        k = done.get()
        leave.when(k >= count)
        span = span_at(k)
        value, is_narrow = function.variable(I64), _is_narrow(span)
        with function.if_(is_narrow):
            value.set(engine.next32().convert("zext", I64) & shifted(span.like(-1), _leading_zeros(span)))
        with function.if_(~is_narrow, rare=True):
            value.set(_wide(masked, engine, span))
        out.at(8 * k).store(value.get())
        done.set(k + value.get().compare("ule", span).convert("zext", I64))
