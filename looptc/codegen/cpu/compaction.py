"""Stream compaction in vector lanes, for the loop that `graph/standalone.py` writes for a `Compress`.

    for i:                             ->   for i in steps of 16:
        out[count] = compacted(x[i])            out[count:] = x[i : i + 16], the chosen lanes first
        count += flag[i]                        count += how many of flag[i : i + 16]

A table has the permutation for each mask. The other lanes are stored too, which `compacted` allows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from looptc.codegen.cpu.context import LANE, Context
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.cpu.meter import metered_for
from looptc.codegen.cpu.statements import value_of
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I8, I32, I64, Type, memory_type
from looptc.ir.statements import (
    Apply,
    Define,
    Element,
    Expression,
    Store,
    is_same_element,
    subexpressions,
)
from looptc.ir.syntax import For, Run
from looptc.symbolic.index import ZERO, Index
from looptc.targets.cpu import Cpu

# One test skips this many elements of a sparse mask.
_LANES = 16
# AVX2 permutes the eight 32-bit words of a register.
_WORDS = I32.with_lanes(8)


@dataclass(frozen=True)
class Compaction:
    """`row` is the first element of the target's last axis."""

    row: Element
    count: Element
    value: Expression
    flag: Expression


def compaction_in(node: For, context: Context, cpu: Cpu) -> Compaction | None:
    """None for any other loop, and where there is no quicker way than a store for each element."""
    if not cpu.has("avx2") or context.lanes > 1 or len(context.copies) > 1 or node.step != 1:
        return None
    match node.body:
        case (
            For(
                let,
                body=(
                    Run(_, Define(Element() as count)),
                    Run(_, Store(target, Apply("compacted", (value,)))),
                ),
            ),
            Run(_, Store(counter, Apply("cast", (flag,)), "sum")),
        ) if is_same_element(counter, count) and flag.dtype.kind == "b":
            row = replace(target, subscripts=(*target.subscripts[:-1], ZERO))
            read = {
                x.buffer for part in (value, flag) for x in subexpressions(part) if isinstance(x, Element)
            }
            is_plain = (
                target.subscripts[-1] == Index.of(let.name)
                and row.buffer.byte_strides[-1] == row.dtype.itemsize
                and row.buffer.shape[-1].variables <= context.values.keys()
                and (row.variables | count.variables).isdisjoint((node.loop.name, let.name))
                and read.isdisjoint((row.buffer, count.buffer))
            )
            return Compaction(row, count, value, flag) if is_plain else None
    return None


def emit_whole_vectors(found: Compaction, node: For, context: Context, start: Value, stop: Value) -> Value:
    """Gives the iteration from which the scalar loop must go on."""
    function, (copy,), name, dtype = context.function, context.copies, node.loop.name, found.row.dtype
    count = function.variable(I64, Accessor(context).load(found.count, copy))
    row = Accessor(context).pointer_to(found.row, copy, ())
    # However many are chosen, no store passes the end of the row.
    room = context.value(found.row.buffer.shape[-1]) - count.get()
    end = start + ((stop - start).intrinsic("smin", room).intrinsic("smax", 0) & -_LANES)
    lanes = copy.at(name, Index.of(name) + Index.of(LANE))
    vector = replace(context.bind(LANE, function.vector(I64, range(_LANES))), copies=(lanes,), lanes=_LANES)
    width = _WORDS.lanes * 4 // max(dtype.itemsize, 4)
    with metered_for(node, context, start, end, _LANES) as first:
        inside = vector.bind(name, first)
        flags = value_of(found.flag, inside, lanes).splat(_LANES)
        with function.if_(flags.any()):
            values = value_of(found.value, inside, lanes).splat(_LANES)
            values = values.convert("zext", I8) if dtype.kind == "b" else values
            bits = flags.bitcast(Type("int", _LANES)).convert("zext", I64)
            for lane in range(0, _LANES, width):
                mask = (bits >> lane) & (2**width - 1)
                part = values.shuffle(range(lane, lane + width)).bitcast(memory_type(dtype, width).as_int())
                row.at(count.get() * dtype.itemsize).store(_chosen_first(part, mask))
                count.set(count.get() + mask.intrinsic("ctpop"))
    Accessor(context).store(found.count, {copy: count.get()})
    return end


def _chosen_first(vector: Value, mask: Value) -> Value:
    function, lanes = vector.function, vector.type.lanes
    each = _WORDS.lanes // lanes
    orders = (sorted(range(lanes), key=lambda lane: ~bits >> lane & 1) for bits in range(2**lanes))
    words = [lane * each + word for order in orders for lane in order for word in range(each)]
    table = function.table(f"looptc.compaction{lanes}", I8, words)
    order = table.at(mask * _WORDS.lanes).load(I8.with_lanes(_WORDS.lanes)).convert("zext", I32)
    source = vector.bitcast(_WORDS) if each > 1 else vector.convert("zext", I32)
    moved = function.call("llvm.x86.avx2.permd", _WORDS, source, order, pure=True)
    return moved.bitcast(vector.type) if each > 1 else moved.convert("trunc", vector.type)
