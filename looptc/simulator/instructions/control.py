"""Branches, calls and the ways out of a kernel."""

from __future__ import annotations

from looptc.simulator.actions import FunctionCall, Goto, Return
from looptc.simulator.instructions.decoder import Decoder, Decoders
from looptc.simulator.state import Effect, Fault, Threads
from looptc.simulator.syntax import InvalidPtx, Name, Operand, OperandGroup, PtxVariable, Symbol


def _name(operand: Operand, what: str) -> str:
    if not isinstance(operand, Name):
        raise InvalidPtx(f"expected the name of {what}")
    return operand.text


def _branch(decoder: Decoder) -> Goto:
    decoder.take("uni")
    if decoder.opcode == "bra":
        return Goto(_name(decoder.operands(1)[0], "a label"))
    decoder.need("idx")
    index, table = decoder.operands(2)
    return Goto(_name(table, "a table of labels"), decoder.source(index, "u32"))


def _parameters(decoder: Decoder, operands: list[Operand]) -> tuple[PtxVariable, ...]:
    """Takes a list in parentheses from the front, if there is one."""
    if not operands or not isinstance(group := operands[0], OperandGroup):
        return ()
    del operands[0]
    variables = tuple(item.variable for item in group.items if isinstance(item, Symbol))
    if len(variables) != len(group.items) or any(variable.space != "param" for variable in variables):
        raise InvalidPtx("only arguments in the .param space are supported")
    decoder.variables.update(variables)
    return variables


def _call(decoder: Decoder) -> FunctionCall:
    decoder.take("uni")
    operands = list(decoder.instruction.operands)
    results = _parameters(decoder, operands)
    function = operands.pop(0) if operands else None
    arguments = _parameters(decoder, operands)
    if operands or not isinstance(function, Name):
        raise InvalidPtx("only calls of a function by its name are supported")
    return FunctionCall(function.text, results, arguments)


def _leave(decoder: Decoder) -> Return:
    decoder.take("uni")
    decoder.operands(0)
    return Return(kernel=decoder.opcode == "exit")


def _trap(decoder: Decoder) -> Effect:
    decoder.operands(0)

    def trap(threads: Threads) -> None:
        raise Fault(threads.ids[0], "the kernel has trapped")

    return trap


def _sleep(decoder: Decoder) -> Effect:
    decoder.source(decoder.operands(1)[0], decoder.need("u32"))
    return lambda threads: None


DECODERS: Decoders = {
    **dict.fromkeys(["bra", "brx"], _branch),
    **dict.fromkeys(["ret", "exit"], _leave),
    "call": _call,
    "trap": _trap,
    "nanosleep": _sleep,
}
