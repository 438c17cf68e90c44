"""Makes a list of calls to the driver in native code, which saves Python's microseconds on each."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I32, I64, POINTER
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.gpu.driver import Card
from looptc.runtime.interrupts import compiling
from looptc.runtime.records import WORD_BYTES, define_function, word

# An argument is a constant, or a word that is read when the call is made.
Word: TypeAlias = ctypes.c_uint64
Call: TypeAlias = tuple[str, Sequence[int | Word]]

# As many as `cuLaunchKernel` has. A C function ignores those past its own.
_ARGUMENTS = 11
_NAME = "looptc_call_driver"


class CallList:
    """Calling it makes the calls in the card's context, and raises at the first that fails."""

    def __init__(self, card: Card, calls: Sequence[Call]) -> None:
        self._card, self._popped = card, Word()
        pop = "cuCtxPopCurrent", [ctypes.addressof(self._popped)]
        self._calls: list[Call] = [("cuCtxPushCurrent", [card.context]), *calls, pop]
        self._constants: dict[int, Word] = {}
        rows = (
            [card.function(name), *given, *[0] * (_ARGUMENTS - len(given))] for name, given in self._calls
        )
        places = [
            ctypes.addressof(self._constant(item) if isinstance(item, int) else item)
            for row in rows
            for item in row
        ]
        self._table = (Word * len(places))(*places)
        self._arguments, self._run = (ctypes.addressof(self._table), len(self._calls)), _runner()

    def _constant(self, value: int) -> Word:
        if value not in self._constants:
            self._constants[value] = Word(value)
        return self._constants[value]

    def __call__(self) -> None:
        if failure := self._run(*self._arguments):
            position, status = divmod(failure, 1 << 32)
            raise self._card.failure(self._calls[position][0], status, is_pushed=position > 0)


@cache
def _runner() -> Callable[[int, int], int]:
    with compiling():
        address = load_runtime([_define_runner], [_NAME])[_NAME]
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(address)


def _define_runner(module: Module) -> None:
    """Each row points to a function's address and its arguments. It gives a failure's row and code, or 0."""
    function = define_function(module, _NAME, I64, [POINTER, I64], exported=True)
    table, count = function.parameters
    with function.for_(0, count) as number:
        row = table.at(number * ((1 + _ARGUMENTS) * WORD_BYTES))
        callee, *arguments = (word(row, k).load(POINTER).load(POINTER) for k in range(1 + _ARGUMENTS))
        status = function.call(callee, I32, *arguments).convert("zext", I64)
        function.return_if(status.ne(0), number << 32 | status)
    function.return_(0)
