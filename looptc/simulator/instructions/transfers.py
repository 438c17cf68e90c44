"""Loads, stores, and conversions of addresses."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.simulator import undefined
from looptc.simulator.access import MemoryAccess, Piece
from looptc.simulator.instructions.decoder import Decoder, Decoders, assign, elements
from looptc.simulator.memory import GLOBAL_SLOT, WINDOWS
from looptc.simulator.races import AccessKind
from looptc.simulator.state import Effect, Reader, Threads
from looptc.simulator.syntax import DTYPES, Address, Array, InvalidPtx, Operand, Symbol

SCOPES = ("cta", "gpu", "sys")
_SPACES = ("global", "shared", "shared::cta", "local", "const", "param", "param::entry", "param::func")
_TYPES = tuple(type for type in DTYPES if type not in ("pred", "f16") and not type.endswith("x2"))
# Hints about caches, which change no value. One of each group may be given.
_EVICTIONS = tuple(f"L1::evict_{when}" for when in ("normal", "unchanged", "first", "last"))
_STORE_HINTS = (("wb", "cg", "cs", "wt"), (*_EVICTIONS, "L1::no_allocate"))
_LOAD_HINTS = (("ca", "cg", "cs", "lu", "cv"), _STORE_HINTS[1], ("nc",), ("L2::64B", "L2::128B", "L2::256B"))


def take_space(decoder: Decoder) -> str | None:
    space = decoder.take(*_SPACES)
    return space and space.partition("::")[0]


def operands_before_policy(decoder: Decoder, count: int) -> tuple[Operand, ...]:
    """The operands, but for a cache policy at the end."""
    return decoder.operands(count + bool(decoder.take("L2::cache_hint")))[:count]


def locate(decoder: Decoder, operand: Operand, space: str | None) -> tuple[Reader, str | None]:
    """The address, and the space that it is in. That of a named variable is known even if it is generic."""
    if isinstance(operand, Address) and isinstance(operand.base, Symbol):
        variable = operand.base.variable
        if space not in (None, variable.space):
            raise InvalidPtx(f"`{variable.name}` is in {variable.space} memory, not {space}")
        space = variable.space
        if space == "param" and variable not in decoder.kernel_parameters:
            space = "local"
    return decoder.address(operand), space


def gather(threads: Threads, pieces: list[Piece], dtype: np.dtype[Any], count: int) -> list[Array]:
    """The `count` consecutive elements at each thread's address."""
    if len(pieces) == 1:
        data, first = pieces[0].region.data.view(dtype), pieces[0].offsets // dtype.itemsize
        return [data[element:][first] for element in range(count)]
    results = [np.empty(threads.ids.size, dtype) for _ in range(count)]
    for piece in pieces:
        for result, values in zip(results, gather(threads, [piece], dtype, count), strict=True):
            result[piece.positions] = values
    return results


def scatter(threads: Threads, pieces: list[Piece], dtype: np.dtype[Any], values: list[Array]) -> None:
    """Stores consecutive elements at each thread's address."""
    for piece in pieces:
        data, first = piece.region.data.view(dtype), piece.offsets // dtype.itemsize
        for element, each in enumerate(values):
            data[element:][first] = threads.each(each)[piece.positions]


def _transfer(decoder: Decoder) -> Effect:
    loads = decoder.opcode != "st"
    type, count = decoder.need(*_TYPES), int((decoder.take("v2", "v4", "v8") or "v1")[1:])
    dtype = DTYPES[type]
    if count * dtype.itemsize > 32:
        raise InvalidPtx("no access is wider than 32 bytes")
    order = decoder.take("weak", "volatile", "relaxed", "acquire" if loads else "release")
    if order in ("relaxed", "acquire", "release"):
        decoder.need(*SCOPES)
    for hints in _LOAD_HINTS if loads else _STORE_HINTS:
        decoder.take(*hints)
    atomic = order not in (None, "weak")
    kind = (
        (AccessKind.ATOMIC_READ if atomic else AccessKind.READ)
        if loads
        else AccessKind.ATOMIC_WRITE
        if atomic
        else AccessKind.WRITE
    )
    value, place = operands_before_policy(decoder, 2)[:: 1 if loads else -1]
    address, space = locate(decoder, place, take_space(decoder))
    line, items, size = decoder.instruction.line, elements(value, count), dtype.itemsize
    access = MemoryAccess(line, space, kind, count * size, loads, order == "release", may_be_ignored=True)
    decoder.stores = not loads and space != "local"
    if loads:
        writers = [decoder.target(item, type, wider=True) for item in items]

        def load(threads: Threads) -> None:
            pieces = access.pieces(threads, address(threads))
            assign(threads, writers, gather(threads, pieces, dtype, count))
            if threads.wave.has_read_unwritten:
                threads.wave.has_read_unwritten = False
                undefined.mark_loaded(threads, pieces, items, size, line.number)

        return load
    readers = [decoder.source(item, type, wider=True) for item in items]

    def store(threads: Threads) -> None:
        pieces = access.pieces(threads, address(threads))
        scatter(threads, pieces, dtype, [read(threads) for read in readers])
        if threads.wave.undefined:
            undefined.mark_stored(threads, pieces, items, size)

    return store


def _convert_address(decoder: Decoder) -> Effect:
    sign, space, type = -1 if decoder.take("to") else 1, take_space(decoder), decoder.need("u64")
    if space is None:
        raise InvalidPtx("`cvta` needs a state space")
    window = np.array([sign * WINDOWS.get(space, 0)])
    return decoder.compute(lambda address: address + window, type, "s64")


def _is_in_space(decoder: Decoder) -> Effect:
    space = decoder.need("global", *WINDOWS)
    if space == "global":
        return decoder.compute(lambda address: address >> GLOBAL_SLOT > len(WINDOWS), "pred", "u64")
    return decoder.compute(lambda address: (address ^ WINDOWS[space]) >> GLOBAL_SLOT == 0, "pred", "u64")


def _prefetch(decoder: Decoder) -> Effect:
    """It changes nothing, and no address makes it fault."""
    decoder.take("global", "local")
    decoder.need("L1", "L2", "L2::evict_last", "L2::evict_normal")
    decoder.address(*decoder.operands(1))
    return lambda threads: None


DECODERS: Decoders = {
    **dict.fromkeys(["ld", "ldu", "st"], _transfer),
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    "prefetch": _prefetch,
}
