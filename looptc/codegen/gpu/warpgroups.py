"""Takes four warps' products with `wgmma`, which reads both operands from shared memory for itself.

A lane gets the same results as from `mma.sync`. So a warp's product can use it if the four warps have the
same columns, and sixteen neighbouring rows each, in tiles that are swizzled. It runs while the threads go on.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from looptc.codegen.gpu.context import SWIZZLED_ROWS, InMemory, InRegisters, Swizzle, ThreadCopy
from looptc.codegen.gpu.matrix_instructions import assembly, await_products, start_product
from looptc.codegen.gpu.memory import ThreadAccessor, address_of
from looptc.codegen.gpu.positions import common_factor
from looptc.codegen.gpu.tensor_cores import LINE, WarpProduct, moved
from looptc.codegen.gpu.threads import THREAD, ThreadBlock
from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import I64, POINTER
from looptc.ir.statements import Element
from looptc.symbolic.index import ZERO, Index
from looptc.targets.gpu import LINE_BYTES, WARP, WARPGROUP

_WARPS = WARPGROUP // WARP
_DEPTH, _MOST_COLUMNS, _HALF_BYTES = 16, 256, 2
# A descriptor's code for the swizzle, by the bytes of a panel's row.
_MODES = {LINE_BYTES: 1, 64: 2, 32: 3}


@dataclass(frozen=True)
class _Matrix:
    """The terms run along the tile's rows, or down its columns if it `is_transposed`."""

    corner: Element
    swizzle: Swizzle
    is_transposed: bool

    def descriptor(self, over: str, first: Index, accessor: ThreadAccessor, copy: ThreadCopy) -> Value:
        function, swizzle = accessor.function, self.swizzle
        pointer = accessor.panels_at(moved(self.corner, {over: first}), copy)
        shared = function.pure(POINTER, f"addrspacecast {pointer} to ptr addrspace(3)")
        address = function.pure(I64, f"ptrtoint ptr addrspace(3) {shared.name} to i64")
        # The address, and the distances to the next panel and the next eight rows, are in units of 16 bytes.
        strides = (swizzle.panel * SWIZZLED_ROWS >> 4) << 16 | (swizzle.period >> 4) << 32
        return (address >> 4) & 0x3FFF | (strides | _MODES[swizzle.panel] << 62)


def multiply_in_warpgroups(
    product: WarpProduct, start: Index, trips: int, block: ThreadBlock, accessor: ThreadAccessor
) -> bool:
    """Emits all `trips` of the product's loop, unless it has another form."""
    context, copy = accessor.context, product.copy
    axis = 1 if block.size[1] > 1 else 2
    is_whole = context.whole_block and block.size[0] == WARP and block.size[axis] % _WARPS == 0
    in_registers = all(isinstance(copy.storage[x.buffer], InRegisters) for x in product.sums.values())
    if not (is_whole and in_registers) or product.rows[0].dtype != np.float16:
        return False
    warps = [{THREAD[axis]: Index.of(THREAD[axis]) // _WARPS * _WARPS + k} for k in range(_WARPS)]
    columns = [[moved(eight, warp) for eight in product.columns] for warp in warps]
    if len({tuple(x.subscripts for x in own) for own in columns}) > 1:
        return False
    pairs = [product.rows[k : k + 2] for k in range(0, len(product.rows), 2)]
    sides = [columns[0], *([moved(eight, warp) for warp in warps for eight in pair] for pair in pairs)]
    right, *left = matrices = [_matrix(eights, product.over, start, copy) for eights in sides]
    if right is None or None in matrices or len(product.columns) * SWIZZLED_ROWS > _MOST_COLUMNS:
        return False

    own = [
        [
            accessor.register(product.sums[2 * i + row, 2 * j + column], copy)
            for j in range(len(product.columns))
            for row in range(2)
            for column in range(2)
        ]
        for i in range(len(left))
    ]
    sums = [variable for some in own for variable in some]
    assembly(accessor.function, "wgmma.fence.sync.aligned;", sums)
    for first in range(0, trips, _DEPTH):
        for rows, some in zip(filter(None, left), own, strict=True):
            a, b = (x.descriptor(product.over, start + first, accessor, copy) for x in (rows, right))
            start_product(a, b, (rows.is_transposed, right.is_transposed), some)
    assembly(accessor.function, "wgmma.commit_group.sync.aligned;")
    if context.unfinished is None:
        await_products(accessor.function, sums)
    else:
        context.unfinished.extend(sums)
    return True


def _matrix(eights: Sequence[Element], over: str, start: Index, copy: ThreadCopy) -> _Matrix | None:
    """None unless the lines follow each other in a swizzled tile, from a place where `wgmma` can start."""
    memory = copy.storage[eights[0].buffer]
    if not isinstance(memory, InMemory) or not (pitch := memory.swizzle.pitch):
        return None
    if len({eight.buffer for eight in eights}) > 1:
        return None
    lines = [moved(eight, {LINE: Index.of(k)}) for eight in eights for k in range(SWIZZLED_ROWS)]
    addresses = [address_of(line.indices, memory.strides) for line in lines]
    steps = {address - before for before, address in pairwise(addresses)}
    for is_transposed, (across, along) in ((False, (pitch, _HALF_BYTES)), (True, (_HALF_BYTES, pitch))):
        if steps == {Index.of(across)} and addresses[0].slope(over) == along:
            *rows, column = moved(lines[0], {over: start}).indices
            unit = memory.swizzle.panel // _HALF_BYTES if is_transposed else _DEPTH
            row = address_of([*rows, ZERO], memory.strides)
            if _divides(unit, column) and _divides(memory.swizzle.period, row):
                return _Matrix(lines[0], memory.swizzle, is_transposed)
    return None


def _divides(unit: int, index: Index) -> bool:
    return common_factor(index) % unit == index.offset % unit == 0
