"""The state that a seed gives. The real library works it out for a constant, and native code for an int."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.random.parameters import converted, fail_as
from looptc.frontend.random.sources import Source, refuse
from looptc.frontend.tracer.operands import has_traced, map_nested, refuse_objects
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.scalars import concrete_number
from looptc.frontend.tracer.traced import Traced
from looptc.graph.dtypes import INT64, UINT64
from looptc.runtime.generators import state_arrays

_KEYS = 624


def _is_run_time_int(seed: Any) -> bool:
    return isinstance(seed, Traced) and isinstance(seed, int | np.integer)


def _constant_state(make: Callable[[Any], Any], seed: Any) -> Sequence[Any]:
    if seed is None:
        refuse("seeding this kind of generator from the operating system")
    refuse_objects([seed])
    if has_traced(seed := map_nested(concrete_number, seed)):
        refuse("a seed that is an array")
    return [xp.array(x) for x in state_arrays(make(seed))]


def new_engine(kind: type, seed: Any = None) -> Source:
    """For one of NumPy's bit generators."""
    if kind is not np.random.PCG64 or not (seed is None or _is_run_time_int(seed)):
        state = _constant_state(kind, seed)
        return Source(kind.__name__, lambda: state)
    words, cursor = xp.zeros(4, UINT64), xp.zeros(2, np.uint32)
    source = Source(kind.__name__, lambda: (words, cursor))
    if seed is None:
        words[...] = source.draw("entropy", (4,), UINT64) | np.array([0, 0, 1, 0], UINT64)
        return source
    number = converted(seed, INT64)
    fail_as(number < 0, kind, -1)
    high, low, stream_high, stream_low = _seed_sequence(number)
    step_low, step_high = stream_low << 1 | 1, stream_high << 1 | stream_low >> 63
    words[...] = xp.stack([low + step_low, high + step_high + (low + step_low < low), step_low, step_high])
    source.uniform()
    return source


def _seed_sequence(number: Any) -> list[Any]:
    """`SeedSequence(number).generate_state(4, np.uint64)`."""

    def hasher(constant: int, factor: int) -> Callable[[Any], Any]:
        def hashed(value: Any) -> Any:
            nonlocal constant
            value, constant = value ^ constant, constant * factor % 2**32
            return _folded(value * constant)

        return hashed

    mix, output = hasher(0x43B0D7E5, 0x931E8875), hasher(0x8B51F9DD, 0x58F38DED)
    pool = [mix(x.astype(np.uint32)) for x in (number, number >> 32, number & 0, number & 0)]
    for other, own in permutations(range(4), 2):
        pool[own] = _folded(pool[own] * 0xCA01F9DD - mix(pool[other]) * 0x4973F715)
    halves = [output(x).astype(UINT64) for x in pool * 2]
    return [low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True)]


def _folded(value: Any) -> Any:
    return value ^ value >> 16


def legacy_state(seed: Any) -> Sequence[Any]:
    if not _is_run_time_int(seed):
        return _constant_state(lambda x: np.random.RandomState(x)._bit_generator, seed)
    number = converted(seed, INT64)
    fail_as((number < 0) | (number >= 2**32), np.random.RandomState, -1)
    return _keys_from(number.astype(np.uint32)), xp.full(1, _KEYS, np.uint32)


@routine
def _keys_from(key: Any) -> Any:
    keys = np.empty(_KEYS, np.uint32)
    for k in range(_KEYS):
        keys[k] = key
        key = (key ^ key >> 30) * 1812433253 + np.uint32(k + 1)
    return keys


def standard_state(seed: Any) -> Sequence[Any]:
    """For the standard library."""
    if not (isinstance(seed, Traced) and isinstance(seed, int)):
        return _constant_state(random.Random, seed)
    size = abs(operand(seed).astype(INT64)).astype(UINT64)
    keys = xp.array(state_arrays(np.random.RandomState(19650218)._bit_generator).words)
    _mix_in(keys, size.astype(np.uint32), xp.where(size >> 32, (size >> 32) + 1, size).astype(np.uint32))
    return keys, xp.full(1, _KEYS, np.uint32)


@routine
def _mix_in(keys: Any, even: Any, odd: Any) -> None:
    """`init_by_array`, where a key's words with their positions added are `even` and `odd` in turn."""
    last = keys[0]
    for k in range(2 * _KEYS - 1):
        at, spread = k % (_KEYS - 1) + 1, last ^ last >> 30
        if k < _KEYS:
            last = (keys[at] ^ spread * 1664525) + (odd if k % 2 else even)
        else:
            last = (keys[at] ^ spread * 1566083941) - np.uint32(at)
        keys[at] = last
    keys[0] = 0x80000000


def reseed(state_for: Callable[[Any], Sequence[Any]], source: Source, seed: Any) -> None:
    for own, new in zip(source.state, state_for(seed), strict=True):
        own[...] = new
    source.spare[...] = 0.0
