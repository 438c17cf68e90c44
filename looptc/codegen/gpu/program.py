"""A scheduled program as kernels, and the commands that the host takes between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from looptc.codegen.gpu import plan
from looptc.codegen.gpu.adoption import adopted_or, adoptions
from looptc.codegen.gpu.atomics import contended_blocks
from looptc.codegen.gpu.bound_loops import build_nest, is_block_loop, is_thread_loop
from looptc.codegen.gpu.kernels import Kernels, variables_in
from looptc.codegen.gpu.layout import largest_shape
from looptc.codegen.gpu.partials import Partials
from looptc.codegen.gpu.pipelines import early_blocks
from looptc.codegen.gpu.plan import FAULT_SLOTS, STOP_SLOT, Commands, LaunchPlan, Specialisation
from looptc.codegen.gpu.predicates import Predicate
from looptc.codegen.gpu.registers import temporaries_in
from looptc.codegen.gpu.threads import axes_in
from looptc.codegen.llvm.builder import Module
from looptc.graph.dtypes import INT64
from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import Block, LoopProgram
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
    Holds,
    IndexValue,
    Number,
    Prefetch,
    Raise,
    Resize,
    Store,
    cast_to,
    choice,
)
from looptc.ir.syntax import (
    Allocate,
    Body,
    For,
    If,
    Leavable,
    Run,
    Syntax,
    control_variables,
    definition_of,
    held_by,
    jumps_out,
    runs,
    touched,
    walk,
)
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ZERO, Index, ceiling_divide
from looptc.targets.gpu import Gpu

# The most that the host reads back at once is the shape of an array.
_MOST_FETCHED = 64
# A step that turns out not to run still makes its launches, so the loops inside it must be short.
_LONGEST_PREDICATED = 8


def emit_plan(program: LoopProgram, symbols: tuple[str, ...], gpu: Gpu, call: Specialisation) -> LaunchPlan:
    """The program already has the call's multiples."""
    stored = plan_storage(program)
    partials = Partials(stored.allocations)
    arrays = {*program.outputs, *stored.allocations.get(None, [])}
    needed = stored.program.with_blocks(lambda block: _if_needed(block, arrays))
    combined = [partials.add_to(nest) for nest in needed.nests]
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
    commands: Commands = tuple(c for b in growable for c in _resized(b, [ZERO] * len(b.shape)))
    temporaries = stored.allocations.get(None, [])
    host = _Host(kernels, adoptions(stored.program, temporaries))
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


def _if_needed(block: Block, arrays: Collection[Buffer]) -> list[Block]:
    """Leaves out hints for a CPU, and the filling of what `np.empty` makes in global memory."""
    match block.statement:
        case Prefetch():
            return []
        case Store(target, Number(is_unset=True), None) if target.buffer in arrays:
            return []
        case Store(target, Apply("where", (Holds(guard), _, Number(is_unset=True))), None):
            if target.buffer in arrays:
                return [replace(block, domain=block.domain.intersect(polyhedra.where(guard, block.axes)))]
    return [block]


@dataclass
class _Host:
    """In each method, `scope` holds the variables that the host knows there, or that stay on the device.

    Inside a `DeviceLoop` there is a `predicate`, and `exits` lists the loops that a step may leave.
    """

    kernels: Kernels
    adoptions: dict[str, plan.Adopt]
    predicate: Predicate | None = None
    exits: tuple[str, ...] = ()
    fetches: bool = False
    # The statements after which nothing is left of a loop, each with that loop's name.
    endings: set[tuple[Syntax, str]] = field(default_factory=set)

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
            if self.predicate is not None:
                commands += self._predicated(self.predicate, waiting, node, scope)
            elif isinstance(node, For) and _can_stay_on_device(node, scope):
                commands += self._device_loop(waiting, node, scope)
            else:
                asked = _asked_of_device(node)
                waiting += tuple(self._set(FAULT_SLOTS + k, x, node) for k, x in enumerate(asked.values()))
                commands += self._launch(waiting, scope) + ((self.fetch(list(asked)),) if asked else ())
                driven, (first, *others) = self._drive(node, scope), {run.block.name for run in runs([node])}
                adopt = None if others else self.adoptions.get(first)
                commands += (adopted_or(driven, adopt),) if adopt else driven
            waiting = ()
        return commands + self._launch(waiting, scope)

    def _set(self, slot: int, value: Expression, near: Syntax) -> Run:
        store = Store(Element(self.kernels.status, (Index.of(slot),)), cast_to(value, INT64))
        return Run(replace(next(runs([near])).block, name=f"#status[{slot}]", statement=store), store)

    def _launch(self, body: Body, scope: frozenset[str]) -> Commands:
        commands = self.kernels.add(body, scope, self.predicate) if body else ()
        # What follows an error may rely on its absence.
        if not _raises(body):
            return commands
        if self.predicate is None:
            return (*commands, self.fetch(()))
        stop = self._set(STOP_SLOT, Element(self.kernels.status, (ZERO,)), body[0])
        return commands + self.kernels.add((stop,), scope, self.predicate)

    def _device_loop(self, waiting: Body, node: For, scope: frozenset[str]) -> Commands:
        """The stop slot gets 1 at the end of the range, and at an exit a code for the loop that is left."""
        name, predicate, body = node.loop.name, Predicate(), node.body
        waiting += (self._set(STOP_SLOT, IndexValue(ZERO), node),)
        if node.loop.kind == "for" or name in variables_in(body):
            predicate, after = predicate.with_variable(name), Index.of(name) + node.step
            waiting += (self._set(predicate.slot(name), IndexValue(node.start), node),)
            step = self._set(predicate.slot(name), IndexValue(after), node)
            body = _followed_by(body, (step, self._set(STOP_SLOT, Holds((after - node.stop,)), node)))
        commands = self._launch(waiting, scope)
        leaving = (part for part in _driven(node.body, scope | {name}) if isinstance(part, Run))
        exits = tuple(dict.fromkeys(x.statement.loop for x in leaving if isinstance(x.statement, Exit)))
        steps = replace(self, predicate=predicate, exits=exits).commands(body, scope | {name})
        commands += (plan.DeviceLoop(ceiling_divide(node.stop - node.start, node.step), steps),)
        self.fetches = True
        breaks = [
            plan.HostBranch(((Index.of(_LEAVES) - code, code - Index.of(_LEAVES)),), (plan.HostBreak(left),))
            for code, left in enumerate(exits, _FIRST_EXIT)
            if (node, left) not in self.endings
        ]
        return (*commands, self.fetch([_LEAVES]), *breaks) if breaks else commands

    def _predicated(
        self, predicate: Predicate, waiting: Body, node: Syntax, scope: frozenset[str]
    ) -> Commands:
        """As `commands` does for a statement and what waits before it, but with nothing read back."""
        match node:
            case For(loop, body=body) if runs_once(loop):
                inside = predicate.with_variable(loop.name)
                value = self._set(inside.slot(loop.name), definition_of(node).statement.value, node)
                commands = self._launch((*waiting, value), scope)
                return commands + replace(self, predicate=inside).commands(body, scope | {loop.name})
            case If(condition, body, otherwise) if not control_variables(node).isdisjoint(predicate.resident):
                commands = self._launch(waiting, scope)
                for side, truth in ((body, True), (otherwise, False)):
                    commands += replace(self, predicate=predicate.where(condition, truth)).commands(
                        side, scope
                    )
                return commands
            case Run(_, Exit(leaves, loop)):
                code = IndexValue(Index.of(_FIRST_EXIT + self.exits.index(loop)))
                stop = self._set(STOP_SLOT, choice(leaves, code, IndexValue(ZERO)), node)
                return self._launch((*waiting, stop), scope)
        return self._launch(waiting, scope) + self._drive(node, scope)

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
                self.endings.update((last, name) for last in _endings(body))
                return (plan.Section(name, self.commands(body, scope)),)
            case Run(_, Exit(_, loop)):
                return (plan.HostBranch(((Index.of(_LEAVES) - 1,),), (plan.HostBreak(loop),)),)
            case Run(_, Resize(_, buffer) as resize):
                return _resized(buffer, _known_shape(resize))
            case Run(_, HandOver(Element(buffer=output), buffer)):
                return (plan.Deliver(buffer, output),)
        raise AssertionError(f"the host has no command for {node}")


_LEAVES = "#leaves"
_FIRST_EXIT = 2


def _needs_host(node: Syntax, scope: frozenset[str]) -> bool:
    for part in walk([node]):
        match part:
            case For(loop, body=body) if is_block_loop(loop) or (loop.kind == "while" and axes_in(body)):
                return True
            # One thread cannot run it alone if it may leave a loop that all the threads are in.
            case For(loop) if loop.kind == "while" and jumps_out(part) and _has_idle_threads(node, part):
                return True
            case Run(_, Resize() | HandOver()):
                return True
    shapes = (largest_shape(t.buffer, t.loops, scope) for t in temporaries_in((node,)))
    return jumps_out(node) or any(shape is None for shape in shapes)


def _has_idle_threads(node: Syntax, inner: Syntax) -> bool:
    """Whether the node has thread loops, and `inner` is in none of them."""
    bound = [part for part in walk([node]) if isinstance(part, For) and part.loop.marks.bound]
    return bool(bound) and inner not in walk(bound)


def _driven(body: Body, scope: frozenset[str]) -> Iterator[Syntax]:
    """The statements at any depth that the host takes, and that are not kernels."""
    for node in body:
        if _needs_host(node, scope) and not (isinstance(node, For) and node.loop.marks.bound):
            yield node
            yield from _driven(held_by(node), scope | {node.loop.name} if isinstance(node, For) else scope)


def _can_stay_on_device(node: For, scope: frozenset[str]) -> bool:
    """Whether the host would wait in each step of the loop, though no size depends on the answer."""
    if runs_once(node.loop) or node.loop.marks.bound:
        return False
    driven = list(_driven(node.body, scope | {node.loop.name}))
    if not (_raises(node.body) or any(map(_asked_of_device, driven))):
        return False
    resident = {node.loop.name}
    for part in driven:
        match part:
            case For(loop) if runs_once(loop):
                resident.add(loop.name)
            case For(_, start, stop) if (
                count := (stop - start).constant
            ) is None or count > _LONGEST_PREDICATED:
                return False
            case Leavable() | Run(_, Resize() | HandOver()):
                return False
    sizes: list[Index] = []
    for part in walk(node.body):
        match part:
            case For(loop, start, stop) if not runs_once(loop):
                sizes += [start, stop, loop.start, loop.extent]
            case Allocate(buffers):
                sizes += [extent for buffer in buffers for extent in buffer.shape]
    return len(resident) < _MOST_FETCHED and all(resident.isdisjoint(size.variables) for size in sizes)


def _raises(body: Body) -> bool:
    return any(isinstance(run.statement, Raise) for run in runs(body))


def _followed_by(body: Body, more: Body) -> Body:
    """Inside the scope of the body's temporaries, the statements can share a kernel with its last."""
    match body:
        case (*before, Allocate(buffers, inner)):
            return (*before, Allocate(buffers, _followed_by(inner, more)))
    return body + more


def _endings(body: Body) -> Iterator[Syntax]:
    """The statements that nothing in the body follows."""
    for last in body[-1:]:
        yield last
        if isinstance(last, If | Allocate):
            yield from _endings(last.body)


def _asked_of_device(node: Syntax) -> dict[str, Expression]:
    """The values that the host must read before it can take the statement, by the variables they set."""
    match node:
        case For(loop) if runs_once(loop):
            value = definition_of(node).statement.value
            return {} if isinstance(value, IndexValue) else {loop.name: value}
        case Run(_, Exit(value)):
            return {_LEAVES: value}
        case Run(_, Resize(_, buffer, shape) as resize) if not _known_shape(resize):
            return dict(zip(_shape_names(buffer), shape, strict=True))
    return {}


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
