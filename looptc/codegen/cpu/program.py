"""A scheduled program as one LLVM module."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from looptc.codegen.arena import lay_out
from looptc.codegen.cpu.calls import NestCalls
from looptc.codegen.cpu.context import Context, Copy, Memory, Probe
from looptc.codegen.cpu.heap import free
from looptc.codegen.cpu.meter import METER, POLL_NAME, new_meter
from looptc.codegen.cpu.nests import NestEmitter
from looptc.codegen.cpu.tasks import SERIAL_BYTES, WORKER_BYTES, arguments_for, outline
from looptc.codegen.faults import has_failed
from looptc.codegen.indices import emit_index
from looptc.codegen.kernel import KERNEL_NAME, WATCHER_WORD, Kernel
from looptc.codegen.llvm.builder import UNOPTIMISED, Module
from looptc.codegen.llvm.types import I64, POINTER, VOID, memory_type
from looptc.ir.analysis.work import work
from looptc.ir.loops import LoopProgram
from looptc.ir.passes.outlining import Routines
from looptc.ir.syntax import Body
from looptc.symbolic.index import total
from looptc.targets.cpu import Cpu


def emit_program(
    scheduled: LoopProgram | Routines, symbols: tuple[str, ...], cpu: Cpu, probe: Probe | None = None
) -> Kernel:
    routines = scheduled if isinstance(scheduled, Routines) else Routines.of(scheduled)
    program, nests, probe = routines.whole, NestCalls(routines), probe or Probe()
    module = Module(
        has_fma=cpu.has_fma,
        converts_half=cpu.converts_half,
        has_scale=cpu.has("avx512f"),
        byte_dot_lanes=cpu.byte_dot_lanes,
        architecture=cpu.architecture,
    )
    entry = module.function(KERNEL_NAME, VOID, [POINTER] * 4, exported=True, attributes=UNOPTIMISED)
    arrays, symbol_values, scratch, fault = entry.parameters
    values = {name: symbol_values.at(8 * slot).load(I64) for slot, name in enumerate(symbols)}
    given = (*program.inputs, *nests.constants, *program.outputs)
    memory = {buffer: Memory(arrays.at(8 * slot).load(POINTER)) for slot, buffer in enumerate(given)}
    users = [[part.buffer for part in call.places.values()] for call in nests.calls]
    offsets, shared_bytes = lay_out({buffer: buffer.bytes for buffer in nests.temporaries}, users)
    memory |= {buffer: Memory(scratch.at(emit_index(entry, at, values))) for buffer, at in offsets.items()}
    growable = sorted({b for buffers in users for b in buffers if b.role == "growable"}, key=lambda b: b.name)
    for buffer in growable:
        memory[buffer] = Memory(entry.words([entry.constant(I64, 0)] * (1 + len(buffer.shape))))
    own_scratch = scratch.at(emit_index(entry, shared_bytes, values))
    context = Context(entry, values, (Copy({}, memory),), own_scratch, fault, frozenset(symbols))
    # These sizes are known only once the nests are written, so they come from functions.
    sizers = {
        name: module.function(name[1:], I64, [I64] * len(symbols), attributes=UNOPTIMISED)
        for name in (SERIAL_BYTES, WORKER_BYTES)
    }
    for name, sizer in sizers.items():
        context = context.bind(name, entry.call(sizer.name, I64, *values.values()))
    context = context.bind(METER, new_meter(entry, fault.at(8 * WATCHER_WORD).load(POINTER)))

    emitter = NestEmitter(cpu, program.strict_fp, frozenset(symbols), probe)
    functions: dict[Body, str] = {}
    for position, call in enumerate(nests.calls):
        probe.between_nests(context, position)
        places = {
            buffer: Memory(memory[part.buffer].pointer.at(context.value(part.offset)))
            for buffer, part in call.places.items()
        }
        here = replace(context, copies=(Copy({}, places),))
        may_have_failed = emitter.faults.sites or POLL_NAME in module.functions
        if call.body not in functions:
            # LLVM's time grows faster than a function's size, so nests stay apart.
            inside, _ = outline(here, call.body)
            functions[call.body] = inside.function.name
            with _scalars_in_registers(inside) as own:
                emitter.emit(call.body, own)
        with entry.if_(~has_failed(context.fault)) if may_have_failed else nullcontext():
            entry.call(functions[call.body], VOID, *arguments_for(here, list(places)))
    probe.between_nests(context, len(nests.calls))
    free(context, [memory[buffer].pointer.load(POINTER) for buffer in growable])
    serial_bytes, worker_bytes = emitter.serial_scratch.size, emitter.worker_scratch.size
    for sizer, size in zip(sizers.values(), (serial_bytes, worker_bytes), strict=True):
        sizer.return_(emit_index(sizer, size, dict(zip(symbols, sizer.parameters, strict=True))))
    constants, sites = tuple(nests.constants.values()), tuple(emitter.faults.sites)
    works = [total(map(work, routine.trees)) for routine in routines.programs]
    all_work = total(works[call.routine] for call in routines.calls)
    return Kernel(constants, symbols, shared_bytes + serial_bytes, worker_bytes, sites, all_work, module)


@contextmanager
def _scalars_in_registers(context: Context) -> Iterator[Context]:
    """A nest works on copies of the scalars that it shares with others. No nest runs after one has failed.

    LLVM would keep in memory each that the nest assigns under a condition.
    """
    (copy,) = context.copies
    shared = {b: x.pointer for b, x in copy.memory.items() if b.role == "temporary" and not b.shape}
    own = {
        b: context.function.variable(memory_type(b.dtype), x.load(memory_type(b.dtype)))
        for b, x in shared.items()
    }
    memory = {**copy.memory, **{buffer: Memory(local.pointer) for buffer, local in own.items()}}
    yield replace(context, copies=(replace(copy, memory=memory),))
    for buffer, local in own.items():
        shared[buffer].store(local.get())
