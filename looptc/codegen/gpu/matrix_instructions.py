"""`mma.sync` for each type of operand, `ldmatrix`, and `wgmma`."""

from __future__ import annotations

from collections.abc import Sequence

from looptc.codegen.llvm.builder import Function, Local, Value
from looptc.codegen.llvm.types import I32, Type
from looptc.targets.gpu import Mma


def multiply(mma: Mma, rows: Sequence[Value], columns: Sequence[Value], sums: Sequence[Value]) -> list[Value]:
    numbers = iter(range(2 * len(sums) + len(rows) + len(columns)))
    groups = (", ".join(f"${next(numbers)}" for _ in group) for group in (sums, rows, columns, sums))
    text = f"mma.sync.aligned.m{mma.height}n8k{mma.depth}.row.col.{mma.types}"
    text += f" {', '.join(f'{{{group}}}' for group in groups)};"
    operands = [*rows, *columns, *sums]
    letters = [f"={_constraint(sums[0].type)}"] * len(sums) + [_constraint(x.type) for x in operands]
    call = f'asm "{text}", "{",".join(letters)}"({", ".join(map(str, operands))})'
    return _results(sums[0], len(sums), f"{call} convergent nounwind memory(none)")


def load_matrices(row: Value, count: int, transposes: bool) -> list[Value]:
    """A register of each of `count` 8 x 8 tiles of 16 bits. Lane l points to row l % 8 of tile l // 8."""
    function = row.function
    name = f"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x{count}{'.trans' * transposes}.b16.p3"
    function.module.declarations.setdefault(name, f"declare {_several(I32, count)} @{name}(ptr addrspace(3))")
    pointer = function.pure(row.type, f"addrspacecast {row} to ptr addrspace(3)")
    return _results(function.constant(I32, 0), count, f"@{name}(ptr addrspace(3) {pointer.name})")


def pick_bytes(low: Value, high: Value, selector: Value) -> Value:
    """Each hexadecimal digit of `selector` names one of the two words' eight bytes."""
    return low.function.call("llvm.nvvm.prmt", I32, low, high, selector)


def start_product(rows: Value, columns: Value, transposed: Sequence[bool], sums: Sequence[Local]) -> None:
    """Starts to add 64 rows by `2 * len(sums)` columns over 16 terms. The operands are descriptors."""
    count, flags = len(sums), ", ".join(str(int(flag)) for flag in transposed)
    text = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.f16.f16"
    text += f" {{{', '.join(f'${k}' for k in range(count))}}}, ${count}, ${count + 1}, 1, 1, 1, {flags};"
    assembly(rows.function, text, sums, [rows, columns])


def await_products(function: Function, sums: Sequence[Local] = (), but_latest: int = 0) -> None:
    """LLVM cannot move a use of the `sums` ahead of this, since it seems to set them."""
    assembly(function, f"wgmma.wait_group.sync.aligned {but_latest};", sums)


def assembly(
    function: Function, text: str, changed: Sequence[Local] = (), words: Sequence[Value] = ()
) -> None:
    """PTX that stays in order with memory accesses. Its operands are the `changed`, and then the `words`."""
    letters = [
        *(f"={_constraint(x.type)}" for x in changed),
        *"l" * len(words),
        *map(str, range(len(changed))),
    ]
    operands = ", ".join(map(str, [*words, *(x.get() for x in changed)]))
    call = f'asm sideeffect "{text}", "{",".join([*letters, "~{memory}"])}"({operands}) convergent nounwind'
    if not changed:
        function.statement(f"call void {call}")
        return
    for variable, value in zip(changed, _results(changed[0].get(), len(changed), call), strict=True):
        variable.set(value)


def _constraint(kind: Type) -> str:
    return "r" if not kind.is_float else "f" if kind.bits == 32 else "d"


def _several(kind: Type, count: int) -> str:
    return kind.text if count == 1 else f"{{{', '.join([kind.text] * count)}}}"


def _results(like: Value, count: int, callee: str) -> list[Value]:
    function, kind, result = like.function, like.type, _several(like.type, count)
    call = function.instruction(kind, f"call {result} {callee}")
    if count == 1:
        return [call]
    return [function.instruction(kind, f"extractvalue {result} {call.name}, {k}") for k in range(count)]
