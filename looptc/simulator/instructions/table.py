"""Finds the decoder of an instruction."""

from __future__ import annotations

from looptc.simulator.actions import Action
from looptc.simulator.instructions import (
    async_copies,
    atomics,
    barriers,
    bits,
    control,
    conversions,
    floats,
    fragments,
    integers,
    matrices,
    selection,
    transfers,
    warpgroups,
    warps,
)
from looptc.simulator.instructions.decoder import FLOATS, Decoder
from looptc.simulator.syntax import InvalidPtx

_FAMILIES = (
    floats,
    integers,
    bits,
    conversions,
    selection,
    transfers,
    async_copies,
    atomics,
    warps,
    matrices,
    fragments,
    warpgroups,
    barriers,
    control,
)
# Where floats and integers share an opcode, this holds the integers' decoder.
_DECODERS = {opcode: decode for family in _FAMILIES for opcode, decode in family.DECODERS.items()}


def decode(decoder: Decoder) -> Action:
    opcode = decoder.opcode
    if opcode not in _DECODERS:
        raise InvalidPtx(f"the instruction `{opcode}` is unknown or not supported")
    on_floats = opcode in floats.DECODERS and not {*FLOATS, "f32x2"}.isdisjoint(decoder.modifiers)
    action = (floats.DECODERS if on_floats else _DECODERS)[opcode](decoder)
    if decoder.modifiers:
        raise InvalidPtx(f"the modifier `.{decoder.modifiers[0]}` is unknown or not supported here")
    return action
