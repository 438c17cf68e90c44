"""A scheduled program as kernels, and the commands that the host takes between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from looptc.codegen.gpu import plan
from looptc.codegen.gpu.atomics import contended_blocks
from looptc.codegen.gpu.bound_loops import build_nest, is_block_loop, is_thread_loop
from looptc.codegen.gpu.kernels import Kernels
from looptc.codegen.gpu.layout import largest_shape
from looptc.codegen.gpu.partials import Partials
from looptc.codegen.gpu.pipelines import early_blocks
from looptc.codegen.gpu.plan import FAULT_SLOTS, Commands, LaunchPlan, Specialisation
from looptc.codegen.gpu.registers import temporaries_in
from looptc.codegen.gpu.threads import axes_in
from looptc.codegen.llvm.builder import Module
from looptc.graph.dtypes import INT64
from looptc.ir.loops import LoopProgram
from looptc.ir.passes.storage_folding import plan_storage
from looptc.ir.statements import (
    Apply,
    Buffer,
    Check,
    Define,
    Element,
    Exit,
    Expression,
    HandOver,
    IndexValue,
    Prefetch,
    Raise,
    Resize,
    Store,
)
from looptc.ir.syntax import (
    Allocate,
    Body,
    For,
    If,
    Leavable,
    Run,
    Syntax,
    definition_of,
    jumps_out,
    runs,
    touched,
    walk,
)
from looptc.symbolic.index import ZERO, Index
from looptc.targets.gpu import Gpu

# The most that the host reads back at once is the shape of an array.
_MOST_FETCHED = 64


def emit_plan(program: LoopProgram, symbols: tuple[str, ...], gpu: Gpu, call: Specialisation) -> LaunchPlan:
    """The program already has the call's multiples."""
    stored = plan_storage(program)
    partials = Partials(stored.allocations)
    unhinted = stored.program.with_blocks(lambda b: [] if isinstance(b.statement, Prefetch) else [b])
    combined = [partials.add_to(nest) for nest in unhinted.nests]
    bodies = [build_nest(nest, stored.allocations, program.shapes, partials.finals) for nest in combined]
    kernels = Kernels(
        gpu,
        program.strict_fp,
        partials.of,
        early_blocks(stored.program.trees, stored.allocations),
        contended_blocks([tree for nest in combined for tree in nest], partials.locals_of),
        {program.inputs[position] for position in call.scalars},
        {program.inputs[position] for position in call.unaligned},
        call.shared_bytes,
        Buffer("status", INT64, (Index.of(FAULT_SLOTS + _MOST_FETCHED),)),
        can_fail=any(isinstance(block.statement, Check | Raise) for block in program.blocks),
        module=Module(has_nan_max=gpu.has_nan_max, has_exp2=True),
    )
    users = [touched(body) for body in bodies]
    growable = sorted({b for buffers in users for b in buffers if b.role == "growable"}, key=lambda b: b.name)
    scope = frozenset([*symbols, *(name for buffer in growable for name in _shape_names(buffer))])
    host = _Host(kernels)
    commands: Commands = tuple(c for b in growable for c in _resized(b, [ZERO] * len(b.shape)))
    temporaries = stored.allocations.get(None, [])
    uses = Counter(buffer for buffers in users for buffer in buffers)
    left = uses.copy()
    for body, buffers in zip(bodies, users, strict=True):
        here = [buffer for buffer in temporaries if buffer in buffers]
        own = tuple(buffer for buffer in here if uses[buffer] == 1)
        commands += tuple(_reserve(buffer) for buffer in here if 1 < left[buffer] == uses[buffer])
        commands += host.commands((Allocate(own, body),) if own else body, scope)
        left.subtract(here)
        commands += tuple(plan.Free(buffer) for buffer in here if left[buffer] == 0 and buffer not in own)
    status = kernels.status if kernels.can_fail or host.fetches else None
    return LaunchPlan(
        kernels.module,
        (plan.Acquire(status, (status.bytes,), is_zeroed=True), *commands) if status else commands,
        (*program.inputs, *program.constants, *program.outputs),
        tuple(program.constants.values()),
        symbols,
        status,
        tuple(kernels.faults.sites),
    )


@dataclass
class _Host:
    """In each method, `scope` holds the variables that the host knows there."""

    kernels: Kernels
    fetches: bool = False

    def fetch(self, names: Sequence[str]) -> plan.Fetch:
        self.fetches = True
        return plan.Fetch(tuple(names))

    def commands(self, body: Body, scope: frozenset[str]) -> Commands:
        commands: Commands = ()
        # Statements that have no blocks of their own share a kernel of one block.
        waiting: Body = ()
        for node in body:
            if isinstance(node, Run) and isinstance(node.statement, Define):
                continue
            if not _needs_host(node, scope):
                waiting += (node,)
                continue
            run, asked = _asked_of_device(node)
            slots = (Element(self.kernels.status, (Index.of(FAULT_SLOTS + k),)) for k in range(len(asked)))
            for slot, value in zip(slots, asked.values(), strict=True):
                assert run is not None
                waiting += (Run(run.block, Store(slot, Apply("cast", (value,), INT64))),)
            commands += self._launch(waiting, scope) + ((self.fetch(list(asked)),) if asked else ())
            commands += self._drive(node, scope)
            waiting = ()
        return commands + self._launch(waiting, scope)

    def _launch(self, body: Body, scope: frozenset[str]) -> Commands:
        # What follows an error may rely on its absence.
        raises = any(isinstance(run.statement, Raise) for run in runs(body))
        return (self.kernels.add(body, scope) if body else ()) + ((self.fetch(()),) if raises else ())

    def _drive(self, node: Syntax, scope: frozenset[str]) -> Commands:
        """The host's commands for a statement, once it has what it asked of the device."""
        match node:
            case For(loop) if is_block_loop(loop) or is_thread_loop(loop):
                return self._launch((node,), scope)
            case For(loop, body=body) if loop.kind in ("let", "if"):
                inner = self.commands(body, scope | {loop.name})
                value = definition_of(node).statement.value
                if isinstance(value, IndexValue):
                    return (plan.HostLoop(loop.name, value.index, value.index + 1, 1, inner),)
                return inner
            case For(loop, start, stop, stride, body):
                return (
                    plan.HostLoop(loop.name, start, stop, stride, self.commands(body, scope | {loop.name})),
                )
            case If(condition, body, otherwise):
                return (
                    plan.HostBranch(condition, self.commands(body, scope), self.commands(otherwise, scope)),
                )
            case Allocate(buffers, body):
                return (*map(_reserve, buffers), *self.commands(body, scope), *map(plan.Free, buffers))
            case Leavable(name, body):
                return (plan.Section(name, self.commands(body, scope)),)
            case Run(_, Exit(_, loop)):
                return (plan.HostBranch(((Index.of(_LEAVES) - 1,),), (plan.HostBreak(loop),)),)
            case Run(_, Resize(_, buffer) as resize):
                return _resized(buffer, _known_shape(resize))
            case Run(_, HandOver(Element(buffer=output), buffer)):
                return (plan.Deliver(buffer, output),)
        raise AssertionError(f"the host has no command for {node}")


_LEAVES = "#leaves"


def _needs_host(node: Syntax, scope: frozenset[str]) -> bool:
    for part in walk([node]):
        match part:
            case For(loop, body=body) if is_block_loop(loop) or (loop.kind == "while" and axes_in(body)):
                return True
            case Run(_, Resize() | HandOver()):
                return True
    shapes = (largest_shape(t.buffer, t.loops, scope) for t in temporaries_in((node,)))
    return jumps_out(node) or any(shape is None for shape in shapes)


def _asked_of_device(node: Syntax) -> tuple[Run | None, dict[str, Expression]]:
    """The values that the host must read before it can take the statement, by the variables they set."""
    match node:
        case For(loop) if loop.kind in ("let", "if"):
            run = definition_of(node)
            return run, {} if isinstance(run.statement.value, IndexValue) else {
                loop.name: run.statement.value
            }
        case Run(_, Exit(value)):
            return node, {_LEAVES: value}
        case Run(_, Resize(_, buffer, shape) as resize) if not _known_shape(resize):
            return node, dict(zip(_shape_names(buffer), shape, strict=True))
    return None, {}


def _known_shape(resize: Resize) -> list[Index]:
    """The new shape, if the host can work it out for itself. Otherwise it is empty."""
    shape = [x.index for x in resize.shape if isinstance(x, IndexValue)]
    is_new = all(x.variables.isdisjoint(_shape_names(resize.buffer)) for x in shape)
    return shape if is_new and len(shape) == len(resize.shape) else []


def _resized(buffer: Buffer, shape: Sequence[Index]) -> Commands:
    """A loop of one trip leaves its variable set."""
    pairs = zip(_shape_names(buffer), shape, strict=False)
    return (*(plan.HostLoop(name, extent, extent + 1, 1, ()) for name, extent in pairs), _reserve(buffer))


def _shape_names(buffer: Buffer) -> list[str]:
    return [str(extent) for extent in buffer.shape]


def _reserve(buffer: Buffer) -> plan.Acquire:
    return plan.Acquire(buffer, (Index.of(buffer.dtype.itemsize), *buffer.shape))
