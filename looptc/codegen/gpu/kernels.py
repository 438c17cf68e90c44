"""Emits statements as one kernel, and gives the commands that launch it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate

from looptc.codegen.faults import Faults
from looptc.codegen.gpu.banks import best_arrangement, swizzle_for
from looptc.codegen.gpu.bodies import BodyEmitter
from looptc.codegen.gpu.chains import Chain, takes_turns, with_chains
from looptc.codegen.gpu.context import InMemory, InRegisters, KernelContext, Storage, ThreadCopy
from looptc.codegen.gpu.grid import BLOCK, BLOCKS, GridAxis, block_rank, grid_for
from looptc.codegen.gpu.layout import KernelLayout, lay_out
from looptc.codegen.gpu.memory import WHOLE_PANELS, Observer, Subscripts
from looptc.codegen.gpu.partials import Partial
from looptc.codegen.gpu.pipelines import STAGE, pipelines_in
from looptc.codegen.gpu.plan import Acquire, Commands, Free, Launch
from looptc.codegen.gpu.predicates import Predicate
from looptc.codegen.gpu.threads import THREAD, ThreadGroup, axes_in, special_register
from looptc.codegen.llvm.builder import Function, Module, Value
from looptc.codegen.llvm.types import I64, POINTER, VOID, register_type
from looptc.errors import LimitError, explain
from looptc.ir.statements import Buffer, Check, Raise, Store, elements, free_indices, rounds_of
from looptc.ir.syntax import Body, For, Run, control_variables, runs, walk
from looptc.symbolic.index import ONE, Index
from looptc.targets.gpu import LARGEST_GRID, STATIC_SHARED_BYTES, VECTOR_BYTES, WARP, Gpu

# A kernel's parameters may take 4 KiB.
_MOST_ARGUMENTS = 512
# `wgmma` undoes a swizzle by the bits of the address, so a tile starts where a panel's pattern does.
_SHARED_ALIGNMENT = 1024
# The first stops LLVM from reading shared memory ahead of the test that guards the read, and the second
# from widening loads past an array's end.
_ATTRIBUTES = "sanitize_thread noimplicitfloat"


@dataclass(frozen=True)
class _Kernel:
    """`scratch` has the global array that holds all blocks' instances of a temporary."""

    body: Body
    layout: KernelLayout
    grid: dict[int, GridAxis]
    scratch: dict[Buffer, Buffer]
    chains: Mapping[Run, Chain]
    arguments: tuple[Buffer | str, ...]
    predicate: Predicate | None

    @property
    def blocks(self) -> tuple[Index, Index, Index]:
        x, y, z = (self.grid[axis].blocks if axis in self.grid else ONE for axis in range(3))
        return x, y, z

    @property
    def dynamic_bytes(self) -> int:
        size = self.layout.shared_bytes
        return size if size > STATIC_SHARED_BYTES or self.layout.block.uses_wgmma else 0


@dataclass(frozen=True)
class Kernels:
    """`unaligned` are the inputs that may not start at a multiple of 16 bytes.

    `scalars` are those that come by value. `early` has the blocks that each pipelined loop may run ahead, and
    `atomic` the updates that threads contend for.
    """

    gpu: Gpu
    strict_fp: bool
    partials: Mapping[str, list[Partial]]
    early: Mapping[str, Collection[str]]
    atomic: Collection[str]
    scalars: Collection[Buffer]
    unaligned: Collection[Buffer]
    most_shared: int
    status: Buffer
    can_fail: bool
    module: Module
    faults: Faults = field(default_factory=Faults)

    def add(self, body: Body, scope: Collection[str], predicate: Predicate | None = None) -> Commands:
        """`scope` holds the variables that the host knows, and those that the predicate holds."""
        linked, chains = with_chains(body)
        layout, grid = self._arranged(linked, scope)
        has_one_turn = all(axis.trips is not None for axis in grid.values())
        if takes_turns(body) and not (chains and has_one_turn and grid[0].is_exact):
            # A block could wait for one that never starts, or find the records of its last turn.
            (layout, grid), linked, chains = self._arranged(body, scope), body, {}
            grid[0] = GridAxis(0, None, ONE)
        body, homes = linked, layout.in_space("scratch")
        scratch = {buffer: Buffer(f"{buffer.name} of each block", buffer.dtype, ()) for buffer in homes}
        names = [
            *_variables(body, layout, scope),
            *(v for axis in grid.values() for v in axis.first.variables),
        ]
        buffers = self._buffers(body, layout)
        if predicate is not None:
            names = sorted({*names, *predicate.variables}.difference(predicate.resident))
            buffers = list(dict.fromkeys([*buffers, self.status]))
        arguments: tuple[Buffer | str, ...] = (
            *buffers,
            *scratch.values(),
            *(c.records for c in chains.values()),
            *names,
        )
        if len(arguments) > _MOST_ARGUMENTS:
            cause = f"a GPU kernel would take {len(arguments)} arrays and sizes"
            advice = f"The limit is {_MOST_ARGUMENTS}. Stack the arrays before the call."
            raise LimitError(explain(cause, advice, next(runs(body)).block.where))
        kernel = self._padded(_Kernel(body, layout, grid, scratch, chains, arguments, predicate))
        entry = self._emit(kernel, self.module, self.faults, lambda *_: None)
        commands: Commands = (
            Launch(entry, kernel.blocks, layout.block.size, arguments, kernel.dynamic_bytes),
        )
        for chain in chains.values():
            records = Acquire(chain.records, (*kernel.blocks, Index.of(chain.record_bytes)), is_zeroed=True)
            commands = (records, *commands, Free(chain.records))
        for axis in grid.values():
            commands = axis.covering(commands)
        for buffer, home in homes.items():
            reserve = Acquire(scratch[buffer], (*kernel.blocks, home.block_bytes(layout.block)))
            commands = (reserve, *commands, Free(scratch[buffer]))
        return commands

    def _arranged(self, body: Body, scope: Collection[str]) -> tuple[KernelLayout, dict[int, GridAxis]]:
        pipelines = pipelines_in(body, self.early) if self.gpu.copies_asynchronously else {}
        layout = lay_out(body, self.partials, scope, pipelines, self.most_shared)
        return layout, grid_for(body, scope, bool(layout.in_space("scratch")))

    def _buffers(self, body: Body, layout: KernelLayout) -> list[Buffer]:
        used = [element.buffer for run in runs(body) for element in elements(run.statement)]
        for node in walk(body) if self.can_fail else ():
            fails = isinstance(node, Run) and isinstance(node.statement, Check | Raise)
            used += [self.status] * (fails or (isinstance(node, For) and node.loop.kind == "while"))
        return [buffer for buffer in dict.fromkeys(used) if buffer not in layout.homes]

    def _padded(self, kernel: _Kernel) -> _Kernel:
        """A trial run of the emitter shows how the shared arrays are accessed."""
        layout = kernel.layout
        tiles = {b: home for b, home in layout.in_space("shared").items() if len(b.shape) > 1}
        requests: dict[Buffer, list[tuple[list[Subscripts], int]]] = defaultdict(list)
        gathered = {e.buffer for run in runs(kernel.body) for e in elements(run.statement) if e.is_gather}
        for buffer in tiles.keys() - gathered:
            layout = layout.with_home(
                buffer, replace(tiles[buffer], swizzle=swizzle_for(tiles[buffer].largest))
            )
        if tiles and layout.block.count() > 1:
            trial = replace(kernel, layout=layout)
            self._emit(trial, Module(), Faults(), lambda buffer, *request: requests[buffer].append(request))
        for buffer in tiles:
            home = layout.homes[buffer]
            if WHOLE_PANELS in requests[buffer]:
                layout = replace(layout, block=replace(layout.block, uses_wgmma=True))
                continue
            padding, swizzle = best_arrangement(home.largest, requests[buffer], layout.block, home.swizzle)
            padded = layout.with_home(buffer, replace(home, padding=padding, swizzle=swizzle))
            layout = padded if padded.shared_bytes <= self.most_shared else layout
        return replace(kernel, layout=layout)

    def _emit(self, kernel: _Kernel, module: Module, faults: Faults, observe: Observer) -> str:
        layout, block = kernel.layout, kernel.layout.block
        written = {
            run.statement.target.buffer for run in runs(kernel.body) if isinstance(run.statement, Store)
        }
        written |= {buffer for c in kernel.chains.values() for buffer in (c.total.buffer, c.records)}
        stored_once = _stored_once(kernel.body)
        # LLVM takes `noalias` to mean that no other thread writes, and keeps loaded values past a barrier.
        # It would also send a poll of the status through the read-only cache, and aborts in trying.
        watched = {
            self.status,
            *kernel.scratch.values(),
            *(written if layout.barriers or kernel.chains else stored_once),
        }
        function = module.function(
            f"looptc_kernel_{len(module.functions)}",
            VOID,
            [I64 if isinstance(x, str) or x in self.scalars else POINTER for x in kernel.arguments],
            exported=True,
            convention="ptx_kernel",
            attributes=f'{_ATTRIBUTES} "nvvm.minctasm"="{_fewest_blocks(kernel)}" '
            f'"nvvm.reqntid"="{",".join(map(str, block.size))}"',
            noalias=True,
            watched=[k for k, argument in enumerate(kernel.arguments) if argument in watched],
        )
        given = dict(zip(kernel.arguments, function.parameters, strict=True))
        values = {name: value for name, value in given.items() if isinstance(name, str)}
        for axis, letter in enumerate("xyz"):
            values[THREAD[axis]] = special_register(function, f"tid.{letter}", block.size[axis])
            limit = kernel.blocks[axis].constant or LARGEST_GRID[axis]
            values[BLOCK[axis]] = special_register(function, f"ctaid.{letter}", max(1, limit))
        memory: dict[Buffer, Storage] = {
            buffer: InMemory(
                pointer,
                buffer.byte_strides,
                buffer.dtype.itemsize if buffer in self.unaligned else VECTOR_BYTES,
                read_only=buffer not in written,
                is_unordered=buffer not in written or buffer in stored_once,
            )
            for buffer, pointer in given.items()
            if isinstance(buffer, Buffer)
        }
        memory |= {buffer: _from_bits(given[buffer], buffer) for buffer in memory if buffer in self.scalars}
        starts = {buffer: given[scratch] for buffer, scratch in kernel.scratch.items()}
        # With the widest panels first, each tile is aligned to its own.
        shared = sorted(layout.in_space("shared").items(), key=lambda item: -item[1].swizzle.panel)
        sizes = {buffer: home.block_bytes(block).offset for buffer, home in shared}
        for (buffer, size), end in zip(sizes.items(), accumulate(sizes.values()), strict=True):
            is_dynamic = kernel.dynamic_bytes > 0
            starts[buffer] = _shared(function, None).at(end - size) if is_dynamic else _shared(function, size)

        def storage(buffer: Buffer, context: KernelContext, copy: ThreadCopy) -> Storage:
            home = layout.homes[buffer]
            if home.space == "registers":
                return InRegisters()
            if home.space == "local":
                frame = function.stack(home.instance_bytes.offset, VECTOR_BYTES)
                return InMemory(frame, home.strides, 1, space="local")
            instance = (block.rank(home.axes) * home.copies + copy.number) * home.stages
            offset = (instance + Index.of(STAGE if home.stages > 1 else 0)) * home.instance_bytes
            if home.space == "scratch":
                offset += block_rank(kernel.grid) * home.block_bytes(block)
            first = InMemory(starts[buffer].at(context.value(offset)), home.strides, VECTOR_BYTES)
            return replace(first, space="shared", swizzle=home.swizzle) if home.space == "shared" else first

        for axis in range(3) if kernel.scratch or kernel.chains else ():
            values[BLOCKS[axis]] = special_register(function, f"nctaid.{'xyz'[axis]}", LARGEST_GRID[axis] + 1)
        warp = None if block.size[0] % WARP else ThreadGroup(WARP, block, values[THREAD[0]])
        context = KernelContext(function, values, (ThreadCopy({}, memory),), axes_in(kernel.body), warp)
        if kernel.predicate is not None:
            everyone = ThreadGroup(block.count(), block, context.value(block.rank()))
            kernel.predicate.emit(given[self.status], context, everyone if self.status in written else None)
        own = (p.buffer for partials in self.partials.values() for p in partials if p.buffer in layout.homes)
        for buffer in (*own, *layout.staging.values()):
            memory[buffer] = storage(buffer, context, context.copies[0])
        status = given.get(self.status) if self.can_fail else None
        emitter = BodyEmitter(
            self.gpu,
            layout,
            kernel.grid,
            kernel.chains,
            self.atomic,
            storage,
            observe,
            faults,
            status,
            self.strict_fp,
        )
        emitter.emit(kernel.body, context)
        return function.name


def _fewest_blocks(kernel: _Kernel) -> int:
    """How many a multiprocessor must hold. Unless it is told, ptxas spills registers to fit more.

    A block that permutes its tile is often at a barrier, and a second one then has work.
    """
    shared = kernel.layout.in_space("shared")
    permutes = any(
        run.block.result in shared and rounds_of(run.block.statement) is not None for run in runs(kernel.body)
    )
    return 1 + permutes


def _stored_once(body: Body) -> set[Buffer]:
    """The buffers that one block stores to, and that nothing else touches."""
    blocks = {run.block.name: run.block for run in runs(body)}.values()
    uses = Counter(access.element.buffer for block in blocks for access in block.accesses)
    stored = (block.result for block in blocks if block.result and not block.reduction)
    return {buffer for buffer in stored if uses[buffer] == 1}


def _from_bits(word: Value, scalar: Buffer) -> InRegisters:
    kind = register_type(scalar.dtype)
    return InRegisters({(): word.function.variable(kind, word.convert("trunc", kind.as_int()).bitcast(kind))})


def _shared(function: Function, size: int | None) -> Value:
    """With no size, it is the memory that the launch asks for."""
    symbols = function.module.globals
    name = "looptc_shared" if size is None else f"looptc_shared_{len(symbols)}"
    array = "external addrspace(3) global [0 x i8]"
    if size is not None:
        array = f"internal addrspace(3) global [{size} x i8] poison"
    symbols[name] = f"@{name} = {array}, align {_SHARED_ALIGNMENT if size is None else VECTOR_BYTES}"
    return function.pure(POINTER, f"addrspacecast ptr addrspace(3) @{name} to ptr")


def _variables(body: Body, layout: KernelLayout, scope: Collection[str]) -> list[str]:
    """Those of the host's variables that the kernel uses."""
    indices = [extent for home in layout.homes.values() for extent in home.largest.shape]
    used = variables_in(body).union(*(index.variables for index in indices))
    return sorted(name for name in used if name in scope)


def variables_in(body: Body) -> frozenset[str]:
    indices = []
    for run in runs(body):
        indices += free_indices(run.statement)
        for element in elements(run.statement):
            indices += [*element.indices, *element.guard, *element.buffer.byte_strides]
    return frozenset().union(*(index.variables for index in indices), *map(control_variables, walk(body)))
