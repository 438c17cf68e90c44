"""Loaded kernels and their launch plan, for a GPU or for the simulator."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from looptc.codegen.gpu import ptx
from looptc.codegen.gpu.plan import LaunchPlan
from looptc.errors import DeviceError, explain
from looptc.graph import nodes
from looptc.graph.nodes import DType
from looptc.runtime.cache.store import remembered
from looptc.runtime.executable import Executable
from looptc.runtime.gpu.device import Device
from looptc.runtime.gpu.driver import DEFAULT_STREAM, Card, current_card
from looptc.runtime.gpu.executor import Execution
from looptc.runtime.gpu.views import Allocation, DeviceView, Queue
from looptc.runtime.interrupts import compiling
from looptc.runtime.plan import input_position
from looptc.runtime.signature import ArrayArgument, Trace
from looptc.runtime.targets import Target
from looptc.support.float_mode import default_float_mode
from looptc.symbolic.dims import to_index
from looptc.targets.gpu import VECTOR_BYTES, Gpu

# The positions among the graph's inputs of those whose addresses do not suit the widest access.
Unaligned = frozenset[int]


@dataclass
class _LoadedPlan:
    """One plan on one device."""

    plan: LaunchPlan
    module: Any
    constants: list[DeviceView] = field(default_factory=list)


class GpuExecutable(Executable):
    """Kernels for one kind of call. A card is needed only to call it."""

    _target_name = "cuda"

    def __init__(
        self, trace: Trace, structure: Hashable, make_plan: Callable[[Unaligned], LaunchPlan], gpu: Gpu
    ) -> None:
        super().__init__(trace, structure, Target(self._target_name, gpu.arch))
        self._make_plan, self._gpu = make_plan, gpu
        self._plan = make_plan(frozenset())
        self._loaded: dict[tuple[Device, Unaligned], _LoadedPlan] = {}
        graph = trace.graph
        self._positions = [input_position(node) for node in graph.inputs]
        self._shapes = [[to_index(graph.shapes.simplify(dim)) for dim in x.shape] for x in graph.outputs]
        # The outputs that hold written arguments' new values. Kernels write to the other such in place.
        self._new_values = trace.finish.written if trace.finish else {}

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
        if queue.device.gpu.capability < self._gpu.capability:
            cause = f"code for {self._gpu.arch} cannot run on this {queue.device.gpu.arch} card"
            raise DeviceError(explain(cause, "Compile it again with no `arch`."))
        return self._compute_on(queue, leaves, stand_ins, stays=view is not None)

    def _compute_on(self, queue: Queue, leaves: Sequence[Any], stand_ins: Sequence[Any], stays: bool) -> Any:
        """`stays` leaves the results on the device."""
        trace = self.trace
        inputs = {k: self._input(queue, k, leaves[k], stand_ins[k]) for k in self._positions}
        # The strides are those on the device, which a copy from the host may have changed.
        placed = [inputs[k].layout if k in inputs else leaf for k, leaf in enumerate(stand_ins)]
        symbols = {name: guard.read(placed) for name, guard in trace.symbols.items()}
        outputs = self._launch(queue, list(inputs.values()), symbols)

        for position, view in inputs.items():
            argument, leaf = trace.arguments[position], leaves[position]
            in_place = isinstance(argument, ArrayArgument) and position not in self._new_values
            if in_place and getattr(argument, "written", False) and view is not leaf:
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
        if trace.finish is not None:
            return trace.finish(leaves, results)
        return tuple(results) if trace.returns_tuple else results[0]

    def _input(self, queue: Queue, position: int, leaf: Any, stand_in: Any) -> DeviceView:
        if not isinstance(leaf, DeviceView):
            return DeviceView.uploaded(queue, np.asarray(stand_in))
        argument = self.trace.arguments[position]
        return leaf.contiguous() if isinstance(argument, ArrayArgument) and not argument.strides else leaf

    def _launch(
        self, queue: Queue, inputs: Sequence[DeviceView], symbols: Mapping[str, int]
    ) -> list[DeviceView | Allocation | None]:
        """The outputs. For one whose size depends on data, its memory if it has any."""
        unaligned = frozenset(k for k, view in enumerate(inputs) if view.address % VECTOR_BYTES)
        loaded = self._loaded.get((queue.device, unaligned)) or self._load(queue, unaligned)
        nodes_out = self.trace.graph.outputs
        outputs = [
            DeviceView.empty(
                queue, [max(extent.evaluate(symbols.__getitem__), 0) for extent in shape], x.dtype
            )
            for x, shape in zip(nodes_out, self._shapes, strict=True)
        ]
        arrays = loaded.plan.arrays
        views = zip(arrays, (*inputs, *loaded.constants, *outputs), strict=True)
        addresses = {buffer: view.address for buffer, view in views}
        delivered = Execution(loaded.plan, loaded.module, queue, addresses, symbols).run()
        return [
            delivered.get(buffer) if isinstance(node.operation, nodes.Release) else output
            for node, buffer, output in zip(
                nodes_out, arrays[len(arrays) - len(outputs) :], outputs, strict=True
            )
        ]

    def _load(self, queue: Queue, unaligned: Unaligned) -> _LoadedPlan:
        device = queue.device
        with compiling():
            if (device, unaligned) not in self._loaded:
                plan = self._make_plan(unaligned) if unaligned else self._plan
                twin = next((other for key, other in self._loaded.items() if key[0] is device), None)
                constants = twin.constants if twin else _constants(queue, plan)
                module = device.load(self._translated(plan, "ptx")) if plan.module.functions else None
                self._loaded[device, unaligned] = _LoadedPlan(plan, module, constants)
            return self._loaded[device, unaligned]


class SimulatedExecutable(GpuExecutable):
    """The same kernels, run by the simulator. `counts` is what it counted in the latest call."""

    _target_name = "cuda-sim"

    def __init__(
        self, trace: Trace, structure: Hashable, make_plan: Callable[[Unaligned], LaunchPlan], gpu: Gpu
    ) -> None:
        from looptc.simulator.device import Simulator

        super().__init__(trace, structure, make_plan, gpu)
        self._simulator = Simulator()
        self._lock = threading.Lock()
        self.counts = self._simulator.counts

    def _compute(self, leaves: Sequence[Any], stand_ins: Sequence[Any]) -> Any:
        with self._lock, default_float_mode():
            before = self._simulator.counts
            try:
                return self._compute_on(Queue(self._simulator, 0), leaves, stand_ins, stays=False)
            finally:
                self.counts = self._simulator.counts - before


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
