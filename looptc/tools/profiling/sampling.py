"""Shares a nest's time among its loops. A copy of the code notes the loop that it is in, and a thread looks.

Only the caller's thread is looked at, so its wait for the others counts towards the parallel loop.
"""

from __future__ import annotations

import ctypes
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from looptc.codegen.cpu.context import Context, Probe
from looptc.codegen.cpu.meter import METER, SPARE_METER_BYTE
from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I32, I64, POINTER, VOID
from looptc.ir.analysis.work import work
from looptc.ir.loops import Loop, LoopProgram, loops_in
from looptc.runtime.cache.store import load_runtime
from looptc.runtime.records import word
from looptc.support.lock import COMPILER_LOCK

# The processor overlaps a shorter loop with the code around it, to which its time then goes.
_LEAST_WORK = 256
_PAUSE_MICROSECONDS = 50
# The words that the sampler shares: whether to stop, where to look, and then the count for each loop.
_STOP, _ADDRESS, _COUNTS = range(3)


class LoopSampler(Probe):
    def __init__(self, program: LoopProgram) -> None:
        timed = (x for x in loops_in(program.trees) if (work(x).constant or _LEAST_WORK) >= _LEAST_WORK)
        self._numbers = {loop.name: number for number, loop in enumerate(timed, 1)}
        self._words = np.zeros(_COUNTS + len(self._numbers) + 1, np.int64)
        self._last_position = len(program.nests)

    @property
    def samples(self) -> Counter[str]:
        """For each loop that is timed, how often it was the innermost."""
        return Counter({name: int(self._words[_COUNTS + number]) for name, number in self._numbers.items()})

    def between_nests(self, context: Context, position: int) -> None:
        function, note = context.function, context.values[METER].at(SPARE_METER_BYTE)
        shared = function.constant(I64, self._words[_ADDRESS:].ctypes.data).convert("inttoptr", POINTER)
        note.store_atomic(0, "monotonic")
        shared.store_atomic(note.convert("ptrtoint", I64) if position < self._last_position else 0, "release")

    def in_loops(self, context: Context, around: list[Loop], changed: Loop) -> None:
        if changed.name in self._numbers:
            number = next((self._numbers[x.name] for x in reversed(around) if x.name in self._numbers), 0)
            note = context.values[METER].at(SPARE_METER_BYTE)
            context.function.statement(f"store volatile i64 {number}, {note}")

    @contextmanager
    def looking(self) -> Iterator[None]:
        with COMPILER_LOCK:
            sample = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(_sampler())
        thread = threading.Thread(target=sample, args=(self._words.ctypes.data, len(self._numbers)))
        try:
            thread.start()
            yield
        finally:
            self._words[_STOP] = 1
            thread.join()


@cache
def _sampler() -> int:
    return load_runtime([_define_sampler], ["sample"])["sample"]


def _define_sampler(module: Module) -> None:
    function = module.function("sample", VOID, [POINTER, I64], exported=True)
    words, highest = function.parameters
    with function.loop() as leave:
        leave.when(word(words, _STOP).load_atomic("monotonic").ne(0))
        function.call("usleep", I32, function.constant(I32, _PAUSE_MICROSECONDS))
        address = word(words, _ADDRESS).load_atomic("acquire")
        with function.if_(address.ne(0)):
            # The note is on the caller's stack, which may hold anything if the call has just ended.
            number = address.convert("inttoptr", POINTER).load_atomic("monotonic")
            with function.if_(number.compare("ule", highest)):
                count = word(words, number + _COUNTS)
                count.store(count.load(I64) + 1)
