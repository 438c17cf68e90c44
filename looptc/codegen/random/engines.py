"""The bit generators. Each works on two pieces of the real generator's memory: its `words` and its `cursor`.

A Mersenne Twister's cursor is its position. That of the others is the half of a word that they have buffered.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from looptc.codegen.llvm.builder import Function, Value
from looptc.codegen.llvm.types import F64, I32, I64, POINTER, VOID, Type

I128 = Type("int", 128)
_UNIT = 2.0**-53
_KEYS, _MIDDLE = 624, 397
_TWIST_LANES = 8


def shifted(value: Value, bits: Value | int) -> Value:
    return value.binary("lshr", bits)


@dataclass(frozen=True)
class Engine(ABC):
    name: ClassVar[str]
    words: Value
    cursor: Value

    @property
    def function(self) -> Function:
        return self.words.function

    @abstractmethod
    def next64(self) -> Value: ...

    def next32(self) -> Value:
        """The low half of a word, and the next time its high half."""
        has_half, half = self.cursor.load(I32), self.function.variable(I32, self.cursor.at(4).load(I32))
        self.cursor.store(has_half.eq(0).convert("zext", I32))
        with self.function.if_(has_half.eq(0)):
            word = self.next64()
            half.set(word.convert("trunc", I32))
            self.cursor.at(4).store(shifted(word, 32).convert("trunc", I32))
        return half.get()

    def next_double(self) -> Value:
        return shifted(self.next64(), 11).convert("sitofp", F64) * _UNIT

    def fill_doubles(self, out: Value, count: Value) -> None:
        with self.function.for_(0, count) as k:
            out.at(8 * k).store(self.next_double())


class Pcg64(Engine):
    """The words are a 128-bit state and a 128-bit increment."""

    name = "PCG64"

    def next64(self) -> Value:
        low, high = _halves(self._step(0x2360ED051FC65DA44385DF649FCCF645))
        return (low ^ high).intrinsic("fshr", low ^ high, shifted(high, 58))

    def _step(self, multiplier: int) -> Value:
        state = self.words.load(I128) * multiplier + self.words.at(16).load(I128)
        self.words.store(state)
        return state


class Pcg64Dxsm(Pcg64):
    name = "PCG64DXSM"

    def next64(self) -> Value:
        multiplier = 0xDA942042E4DD58B5
        low, high = _halves(self.words.load(I128))
        self._step(multiplier)
        high = (high ^ shifted(high, 32)) * multiplier
        return (high ^ shifted(high, 48)) * (low | 1)


def _halves(value: Value) -> tuple[Value, Value]:
    return value.convert("trunc", I64), shifted(value, 64).convert("trunc", I64)


class Sfc64(Engine):
    name = "SFC64"

    def next64(self) -> Value:
        a, b, c, counter = (self.words.at(8 * k).load(I64) for k in range(4))
        word = a + b + counter
        for k, new in enumerate(
            (b ^ shifted(b, 11), c + (c << 3), c.intrinsic("fshl", c, 24) + word, counter + 1)
        ):
            self.words.at(8 * k).store(new)
        return word


class Twister(Engine):
    name = "MT19937"
    _access = ""

    def next32(self) -> Value:
        position = self.function.variable(I64, self._position())
        with self.function.if_(position.get().compare("uge", _KEYS), rare=True):
            self._twist()
            position.set(0)
        return self._take(position.get(), 1)

    def next64(self) -> Value:
        high = self.next32().convert("zext", I64)
        return high << 32 | self.next32().convert("zext", I64)

    def next_double(self) -> Value:
        return _double(self.next32(), self.next32())

    def fill_doubles(self, out: Value, count: Value) -> None:
        function, lanes = self.function, _TWIST_LANES
        done = function.variable(I64, 0)
        with function.loop() as leave:
            k, position = done.get(), self._position()
            leave.when(k >= count)
            is_whole = (k + lanes <= count) & position.compare("ule", _KEYS - 2 * lanes)
            with function.if_(is_whole):
                words = self._take(position, 2 * lanes)
                out.at(8 * k).store(_double(*(words.shuffle(range(j, 2 * lanes, 2)) for j in range(2))))
            with function.if_(~is_whole):
                out.at(8 * k).store(self.next_double())
            done.set(k + is_whole.select(k.like(lanes), 1))

    def _position(self) -> Value:
        return self.function.instruction(I32, f"load {self._access}i32, {self.cursor}").convert("zext", I64)

    def _take(self, position: Value, count: int) -> Value:
        self.function.statement(
            f"store {self._access}{(position + count).convert('trunc', I32)}, {self.cursor}"
        )
        y = self.words.at(4 * position).load(I32.with_lanes(count))
        y ^= shifted(y, 11)
        y ^= y << 7 & 0x9D2C5680
        y ^= y << 15 & 0xEFC60000
        return y ^ shifted(y, 18)

    def _twist(self) -> None:
        name, module = "looptc.twist", self.function.module
        if name not in module.functions:
            _define_twist(module.function(name, VOID, [POINTER], attributes="noinline"))
        self.function.call(name, VOID, self.words)


class SharedTwister(Twister):
    """The standard library's has no lock. Other threads draw whenever a kernel lets them have the GIL."""

    name = "Random"
    _access = "volatile "


def _double(first: Value, second: Value) -> Value:
    high, low = shifted(first, 5).convert("sitofp", F64), shifted(second, 6).convert("sitofp", F64)
    return (high * 2.0**26 + low) * _UNIT


def _define_twist(function: Function) -> None:
    (keys,) = function.parameters

    def update(at: Value | int, following: int, distant: int, lanes: int) -> None:
        own, after, far = (keys.at(4 * (at + k)).load(I32.with_lanes(lanes)) for k in (0, following, distant))
        y = own & 0x80000000 | after & 0x7FFFFFFF
        keys.at(4 * at).store(far ^ shifted(y, 1) ^ (-(y & 1) & 0x9908B0DF))

    for start, stop, distant in (
        (0, _KEYS - _MIDDLE, _MIDDLE),
        (_KEYS - _MIDDLE, _KEYS - 1, _MIDDLE - _KEYS),
    ):
        rest = (stop - start) % _TWIST_LANES
        with function.for_(start, stop - rest, _TWIST_LANES) as at:
            update(at, 1, distant, _TWIST_LANES)
        update(stop - rest, 1, distant, rest)
    update(_KEYS - 1, 1 - _KEYS, _MIDDLE - _KEYS, 1)


ENGINES: dict[str, type[Engine]] = {x.name: x for x in (Pcg64, Pcg64Dxsm, Sfc64, Twister, SharedTwister)}
