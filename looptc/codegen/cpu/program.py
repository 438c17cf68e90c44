"""A scheduled program as one LLVM module."""

from __future__ import annotations

from functools import reduce

from looptc.codegen.cpu.context import Context, Copy, Memory
from looptc.codegen.cpu.nests import NestEmitter, aligned
from looptc.codegen.cpu.tasks import WORKER_BYTES, outline
from looptc.codegen.indices import emit_index
from looptc.codegen.kernel import KERNEL_NAME, Kernel
from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I64, POINTER, VOID
from looptc.ir.generate import generate
from looptc.ir.loops import LoopProgram
from looptc.ir.statements import Buffer
from looptc.ir.storage import StoredProgram, plan_storage
from looptc.ir.work import work
from looptc.shapes.index import ZERO, Index, maximum, total
from looptc.target import Cpu


def emit_program(program: LoopProgram, cpu: Cpu) -> Kernel:
    stored = plan_storage(program)
    module = Module(has_fma=cpu.has_fma)
    # The size of a thread's scratch is known only once the nests are written, so it comes from a function.
    symbols = tuple(program.shapes.labels)
    sizer = module.function("worker_bytes", I64, [I64] * len(symbols))
    entry = module.function(KERNEL_NAME, VOID, [POINTER] * 4, exported=True)
    arrays, symbol_values, scratch, fault = entry.parameters
    values = {name: symbol_values.at(8 * slot).load(I64) for slot, name in enumerate(symbols)}
    given = (*program.inputs, *program.constants, *program.outputs)
    memory = {buffer: Memory(arrays.at(8 * slot).load(POINTER)) for slot, buffer in enumerate(given)}
    offsets, shared_bytes = _lay_out(stored)
    memory |= {buffer: Memory(scratch.at(emit_index(entry, at, values))) for buffer, at in offsets.items()}
    context = Context(
        entry, values, (Copy({}, memory),), scratch.at(emit_index(entry, shared_bytes, values)), fault
    )
    context = context.bind(WORKER_BYTES, entry.call(sizer.name, I64, *values.values()))

    emitter = NestEmitter(cpu, program.strict_fp)
    for nest in stored.program.nests:
        body = generate(nest, stored.allocations, program.shapes)
        # LLVM's time grows faster than a function's size, so nests stay apart.
        inside, arguments = outline(context, body, attributes="noinline")
        emitter.emit(body, inside)
        entry.call(inside.function.name, VOID, *arguments)
    worker_bytes = reduce(maximum, emitter.scratch_peaks, ZERO)
    sizer.return_(emit_index(sizer, worker_bytes, dict(zip(symbols, sizer.parameters, strict=True))))
    constants, checks = tuple(program.constants.values()), tuple(emitter.checks)
    return Kernel(
        module, constants, symbols, shared_bytes, worker_bytes, checks, total(map(work, program.trees))
    )


def _lay_out(stored: StoredProgram) -> tuple[dict[Buffer, Index], Index]:
    """Places the buffers that outlive a loop. One takes the place of an equally large one that is dead."""
    shared = stored.allocations.get(None, [])
    used = [frozenset().union(*(tree.buffers for tree in nest)) for nest in stored.program.nests]
    last_use = {buffer: position for position, buffers in enumerate(used) for buffer in buffers}
    first_use = {
        buffer: position for position, buffers in reversed(list(enumerate(used))) for buffer in buffers
    }
    offsets: dict[Buffer, Index] = {}
    tenants: dict[Index, list[Buffer]] = {}
    end = ZERO
    for buffer in sorted(shared, key=first_use.__getitem__):
        size = aligned(buffer.bytes)
        alike = tenants.setdefault(size, [])
        dead = next((other for other in alike if last_use[other] < first_use[buffer]), None)
        if dead is None:
            offsets[buffer], end = end, end + size
        else:
            offsets[buffer] = offsets[dead]
            alike.remove(dead)
        alike.append(buffer)
    return offsets, end
