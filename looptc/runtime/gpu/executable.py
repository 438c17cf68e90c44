"""Loaded kernels and their launch plan, for a GPU or for the simulator."""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from looptc.codegen.gpu import ptx
from looptc.codegen.gpu.plan import LaunchPlan, Specialisation
from looptc.errors import DeviceError, explain
from looptc.graph import nodes
from looptc.graph.nodes import DType, NDArray
from looptc.ir.passes.row_lengths import bound_for
from looptc.runtime.cache.store import remembered
from looptc.runtime.executable import Executable, native_array
from looptc.runtime.gpu.device import Device
from looptc.runtime.gpu.driver import DEFAULT_STREAM, Card, current_card
from looptc.runtime.gpu.executor import Execution
from looptc.runtime.gpu.replay import CannotReplay, LaunchReplay, LoopReplays
from looptc.runtime.gpu.shortcuts import Shortcut, Shortcuts, has_shortcuts
from looptc.runtime.gpu.views import Allocation, DeviceView, Queue, dense_layout
from looptc.runtime.interrupts import compiling
from looptc.runtime.layouts import reach
from looptc.runtime.mismatch import check_arrays, find_mismatch
from looptc.runtime.plan import input_position
from looptc.runtime.signature import Argument, ArrayArgument, FloatArgument, Trace
from looptc.runtime.targets import Target
from looptc.runtime.tensors import with_tensors
from looptc.support.float_mode import default_float_mode
from looptc.support.recent import Recent
from looptc.symbolic.constraints import TYPICAL_SIZE
from looptc.symbolic.index import Index
from looptc.targets.gpu import VECTOR_BYTES, Gpu

# The sizes whose calls are kept written out, for each plan.
_MOST_REPLAYS = 64
# An input is an array on the device, or a scalar's bits.
_Input: TypeAlias = DeviceView | int


@dataclass
class _LoadedPlan:
    """One plan on one device. `replays` go by the values of its symbols."""

    plan: LaunchPlan
    module: Any
    constants: list[DeviceView]
    loops: LoopReplays | None
    replays: Recent[tuple[int, ...], LaunchReplay | None] = field(
        default_factory=lambda: Recent(_MOST_REPLAYS)
    )


class GpuExecutable(Executable):
    """Kernels for one kind of call. A card is needed only to call it.

    `factors` says what each symbol should be a multiple of. There is a plan for each set of them that are,
    and for each power of two that bounds one of the `lengths` of rows.
    """

    _target_name = "cuda"

    def __init__(
        self,
        trace: Trace,
        structure: Hashable,
        make_plan: Callable[[Specialisation], LaunchPlan],
        factors: Mapping[str, int],
        lengths: Sequence[Index],
        gpu: Gpu,
    ) -> None:
        super().__init__(trace, structure, Target(self._target_name, gpu.arch))
        self._make_plan, self._factors, self._lengths, self._gpu = make_plan, factors, lengths, gpu
        graph = trace.graph
        self._positions = [input_position(node) for node in graph.inputs]
        self._scalars = frozenset(
            k for k, position in enumerate(self._positions) if _is_scalar(trace.arguments[position])
        )
        self._usual = self._specialisation((), defaultdict(lambda: TYPICAL_SIZE, graph.shapes.examples), gpu)
        self._plan = make_plan(self._usual)
        self._loaded: dict[tuple[Device, Specialisation], _LoadedPlan] = {}
        self._shapes = [[Index.of(graph.shapes.simplify(dim)) for dim in x.shape] for x in graph.outputs]
        # The outputs that hold written arguments' new values. Kernels write to the other such in place.
        self._new_values = trace.finish.written if trace.finish else {}
        if self._target_name == "cuda" and has_shortcuts(trace):
            # A cycle would keep the kernels loaded until the collector runs.
            prepare = weakref.WeakMethod(self._prepare)
            self.direct = Shortcuts(
                trace, self.written, lambda leaves: (method := prepare()) and method(leaves)
            )

    def source(self, kind: str) -> str:
        """The PTX (`"ptx"`, or `"asm"`) or the optimised LLVM IR (`"llvm"`)."""
        if kind not in ("ptx", "llvm", "asm"):
            raise ValueError(f'there is no {kind!r} source for a GPU; the kinds are "ptx", "llvm" and "asm"')
        return self._translated(self._plan, kind)

    def _translated(self, plan: LaunchPlan, kind: str) -> str:
        text, gpu = str(plan.module), self._gpu
        with compiling():
            if kind == "llvm":
                return ptx.optimise(text, gpu)
            return remembered(lambda: ptx.assemble(text, gpu).encode(), text, gpu).decode()

    def _compute(self, leaves: Sequence[Any], stand_ins: Sequence[Any]) -> Any:
        view = next((leaf for leaf in leaves if isinstance(leaf, DeviceView)), None)
        queue = Queue(current_card(), DEFAULT_STREAM) if view is None else view.queue
        assert isinstance(queue.device, Card)
        if not queue.device.gpu.runs(self._gpu):
            cause = f"code for {self._gpu.arch} cannot run on this {queue.device.gpu.arch} card"
            raise DeviceError(explain(cause, "Compile it again with no `arch`."))
        return self._compute_on(queue, leaves, stand_ins, stays=view is not None)

    def _compute_on(self, queue: Queue, leaves: Sequence[Any], stand_ins: Sequence[Any], stays: bool) -> Any:
        """`stays` leaves the results on the device."""
        inputs = self._inputs(queue, leaves, stand_ins)
        outputs = self._launch(queue, list(inputs.values()), self._symbols(inputs, stand_ins))

        for position, view in inputs.items():
            leaf, in_place = leaves[position], position not in self._new_values
            if in_place and position in self.written and isinstance(view, DeviceView) and view is not leaf:
                leaf[...] = view if isinstance(leaf, DeviceView) else view.downloaded()
        to_host = {k for position, k in self._new_values.items() if isinstance(leaves[position], np.ndarray)}
        results: list[Any] = []
        for number, output in enumerate(outputs):
            if not isinstance(output, DeviceView):
                results.append(partial(_delivered, queue, output, stays))
            elif stays and number not in to_host:
                results.append(output)
            else:
                results.append(output.downloaded() if output.shape else output.downloaded()[()])
        return self.trace.result_of(leaves, results)

    def _inputs(self, queue: Queue, leaves: Sequence[Any], stand_ins: Sequence[Any]) -> dict[int, _Input]:
        inputs: dict[int, _Input] = {}
        for number, position in enumerate(self._positions):
            argument, leaf = self.trace.arguments[position], leaves[position]
            if number in self._scalars:
                inputs[position] = int.from_bytes(np.asarray(stand_ins[position]).tobytes(), "little")
            elif not isinstance(leaf, DeviceView):
                inputs[position] = DeviceView.uploaded(queue, np.asarray(stand_ins[position]))
            else:
                is_dense = isinstance(argument, ArrayArgument) and not argument.strides
                inputs[position] = leaf.contiguous() if is_dense else leaf
        return inputs

    def _symbols(self, inputs: Mapping[int, _Input], stand_ins: Sequence[Any]) -> dict[str, int]:
        # The strides are those on the device, which a copy from the host may have changed.
        placed = [getattr(inputs.get(k), "layout", leaf) for k, leaf in enumerate(stand_ins)]
        return {name: guard.read(placed) for name, guard in self.trace.symbols.items()}

    def _layouts(self, symbols: Mapping[str, int]) -> list[NDArray]:
        return [
            dense_layout([max(extent.evaluate(symbols.__getitem__), 0) for extent in shape], node.dtype)
            for node, shape in zip(self.trace.graph.outputs, self._shapes, strict=True)
        ]

    def _launch(
        self, queue: Queue, inputs: Sequence[_Input], symbols: Mapping[str, int]
    ) -> Sequence[DeviceView | Allocation | None]:
        """The outputs. For one whose size depends on data, its memory if it has any."""
        loaded, sizes = self._load(queue, inputs, symbols)
        words = [x if isinstance(x, int) else x.address for x in inputs]
        layouts = self._layouts(symbols)
        key = tuple(sizes.values())
        if replay := loaded.replays.at_second_sight(key, _replay, loaded, queue.device, sizes, layouts):
            memory = [Allocation(queue, address) for address in replay(queue.stream, words)]
            return [
                DeviceView(queue, x.address, layout, x) for x, layout in zip(memory, layouts, strict=True)
            ]
        outputs = [DeviceView.empty(queue, layout.shape, layout.dtype) for layout in layouts]
        arrays = loaded.plan.arrays
        addresses = dict(
            zip(arrays, [*words, *(x.address for x in (*loaded.constants, *outputs))], strict=True)
        )
        run_loop = partial(loaded.loops.run, queue.stream) if loaded.loops else None
        delivered = Execution(loaded.plan, loaded.module, queue, addresses, sizes, run_loop).run()
        return [
            delivered.get(buffer) if isinstance(node.operation, nodes.Release) else output
            for node, buffer, output in zip(
                self.trace.graph.outputs, arrays[len(arrays) - len(outputs) :], outputs, strict=True
            )
        ]

    def _prepare(self, leaves: Sequence[Any]) -> Shortcut | None:
        def prepare(views: Sequence[Any], written: set[int]) -> list[Shortcut]:
            queue = next((view.queue for view in views if isinstance(view, DeviceView)), None)
            stand_ins = list(map(native_array, views))
            if (
                queue is None
                or not isinstance(card := queue.device, Card)
                or find_mismatch(self.trace, stand_ins)
            ):
                return []
            if card.gpu.capability != self._gpu.capability:
                return []
            check_arrays(self.trace, views)
            inputs = self._inputs(queue, views, stand_ins)
            if any(isinstance(view, DeviceView) and view is not views[k] for k, view in inputs.items()):
                return []
            symbols = self._symbols(inputs, stand_ins)
            (loaded, sizes), layouts = (
                self._load(queue, list(inputs.values()), symbols),
                self._layouts(symbols),
            )
            replay = _replay(loaded, card, sizes, layouts)
            arrays = {k: view.layout for k, view in enumerate(views) if isinstance(view, DeviceView)}
            spans = {k: reach(x.shape, x.strides, x.itemsize) for k, x in arrays.items()}
            return [Shortcut(card, replay, self._positions, layouts, spans)] if replay else []

        found: list[Shortcut] = with_tensors(prepare, leaves, lambda: [x.name for x in self.trace.arguments])
        return found[0] if found else None

    def _specialisation(
        self, inputs: Sequence[_Input], symbols: Mapping[str, int], card: Gpu
    ) -> Specialisation:
        return Specialisation(
            self._scalars,
            frozenset(
                k for k, x in enumerate(inputs) if isinstance(x, DeviceView) and x.address % VECTOR_BYTES
            ),
            tuple((name, factor) for name, factor in self._factors.items() if not symbols[name] % factor),
            tuple((n, bound) for n in self._lengths if (bound := bound_for(n.evaluate(symbols.__getitem__)))),
            min(self._gpu.shared_bytes, card.shared_bytes),
        )

    def _load(
        self, queue: Queue, inputs: Sequence[_Input], symbols: Mapping[str, int]
    ) -> tuple[_LoadedPlan, dict[str, int]]:
        """The plan for a call, and the symbols as that plan takes them."""
        device = queue.device
        call = self._specialisation(inputs, symbols, device.gpu if isinstance(device, Card) else self._gpu)
        if (device, call) not in self._loaded:
            with compiling():
                if (device, call) not in self._loaded:
                    plan = self._plan if call == self._usual else self._make_plan(call)
                    twin = next((other for key, other in self._loaded.items() if key[0] is device), None)
                    constants = twin.constants if twin else _constants(queue, plan)
                    module = device.load(self._translated(plan, "ptx")) if plan.module.functions else None
                    loops = LoopReplays(plan, device, module) if isinstance(device, Card) else None
                    self._loaded[device, call] = _LoadedPlan(plan, module, constants, loops)
        return self._loaded[device, call], {
            **symbols,
            **{name: symbols[name] // k for name, k in call.multiples},
        }


class SimulatedExecutable(GpuExecutable):
    """The same kernels, run by the simulator. `counts` is what it counted in the latest call."""

    _target_name = "cuda-sim"

    def __init__(self, *arguments: Any) -> None:
        from looptc.simulator.device import Simulator

        super().__init__(*arguments)
        self._simulator = Simulator()
        self._lock = threading.RLock()
        self.counts = self._simulator.counts

    def _compute(self, leaves: Sequence[Any], stand_ins: Sequence[Any]) -> Any:
        with self._lock, default_float_mode():
            before = self._simulator.counts
            try:
                return self._compute_on(Queue(self._simulator, 0), leaves, stand_ins, stays=False)
            finally:
                self.counts = self._simulator.counts - before


def _is_scalar(argument: Argument) -> bool:
    """Whether it is on the host, and fits in a kernel's parameter."""
    is_real = isinstance(argument, ArrayArgument) and argument.is_scalar and argument.dtype.kind != "c"
    return is_real or isinstance(argument, FloatArgument)


def _replay(
    loaded: _LoadedPlan, device: Device, sizes: Mapping[str, int], layouts: Sequence[NDArray]
) -> LaunchReplay | None:
    if isinstance(device, Card):
        results = [x.nbytes for x in layouts]
        with suppress(CannotReplay):
            return LaunchReplay(loaded.plan, device, loaded.module, sizes, loaded.constants, results)
    return None


def _constants(queue: Queue, plan: LaunchPlan) -> list[DeviceView]:
    """They serve calls on every stream, so each stream is waited for before their use, and after it."""
    constants = [DeviceView.uploaded(queue, array) for array in plan.constants]
    if isinstance(queue.device, Card) and constants:
        queue.device.wait(queue.stream)
        for view in constants:
            view.owner.waits.add(queue.device.wait_for_all)
    return constants


def _delivered(queue: Queue, memory: Allocation | None, stays: bool, shape: list[int], dtype: DType) -> Any:
    view = DeviceView.empty(queue, shape, dtype) if memory is None else DeviceView.of(memory, shape, dtype)
    return view if stays else view.downloaded()
