"""The two C functions of an exported object. They check a call, and lay it out as the kernel takes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from looptc.codegen.indices import emit_index
from looptc.codegen.kernel import FAULT_WORDS, KERNEL_NAME, SCRATCH_ALIGNMENT
from looptc.codegen.llvm.builder import Module, Value
from looptc.codegen.llvm.types import BOOL, F64, I32, I64, POINTER, VOID, Type, memory_type
from looptc.graph.nodes import DType
from looptc.runtime.dispatch import Verdict
from looptc.runtime.guards import OverlapGuard, later_spans
from looptc.runtime.measure import BROKEN_WHEN, MEASURE_NAME, define_measure
from looptc.runtime.plan import Binary, input_position
from looptc.runtime.records import WORD_BYTES, word
from looptc.runtime.signature import FloatArgument
from looptc.support.settings import MAX_THREADS
from looptc.symbolic.dims import Shape
from looptc.symbolic.index import Index, product, total
from looptc.targets.cpu import Cpu
from looptc.tools.export.abi import Status
from looptc.tools.export.processor import define_processor_fits, portable_function
from looptc.tools.export.reports import NUMBER, Reporter, quoted
from looptc.tools.export.signature import (
    Allocated,
    Array,
    CParameter,
    Result,
    Role,
    ScalarParameter,
    Signature,
    SizeParameter,
    Sizes,
)
from looptc.tools.export.threads import emit_pool_size

_FITS_NAME = "looptc.processor_fits"


@dataclass(frozen=True)
class Level:
    """The code for one kind of processor. The names of its functions and globals end in `suffix`."""

    binary: Binary
    cpu: Cpu
    suffix: str
    # The names of the binary's constants, which levels share where they are equal.
    constants: tuple[str, ...]


def define_entries(module: Module, name: str, signature: Signature, levels: Sequence[Level]) -> None:
    """Each passes its call on to the first of the levels that the processor has."""
    for level in levels:
        define_processor_fits(module, _FITS_NAME + level.suffix, level.cpu)
        _define_level(module, signature, level)
    lowest = levels[-1].cpu
    for kind, parameters in (("shapes", signature.shapes), ("run", signature.run)):
        function = portable_function(
            module, lowest, f"{name}_{kind}", I32, _llvm_types(parameters), linkage=""
        )
        for level in levels:
            with function.if_(function.call(_FITS_NAME + level.suffix, BOOL)):
                function.return_(function.call(f"looptc.{kind}{level.suffix}", I32, *function.parameters))
        cause = f"this processor lacks instructions of the {lowest.name} that the code was compiled for"
        Reporter(function.parameters[-1]).fail_if(function.constant(BOOL, True), Status.WRONG_CPU, cause)


def _define_level(module: Module, signature: Signature, level: Level) -> None:
    trace, binary = signature.trace, level.binary
    # No sum of these can overflow once `looptc_measure` has passed them.
    sizes = [binary.shared_bytes, binary.worker_bytes * MAX_THREADS]
    for node in (*trace.graph.inputs, *trace.graph.outputs):
        sizes.append(_bytes(signature, node.dtype, node.shape))
    slots = {symbol: slot for slot, symbol in enumerate(binary.symbols)}
    measured = dict(enumerate(sizes, len(slots)))
    define_measure(module, slots, trace.graph.shapes.conditions, measured, {}, MEASURE_NAME + level.suffix)
    frame_words = len(slots) + len(sizes)

    shapes = _Entry(module, "looptc.shapes", signature, signature.shapes, level)
    shapes.check_sizes(frame_words)
    shapes.check_pointers()
    shapes.hand_over({})

    run = _Entry(module, "looptc.run", signature, signature.run, level)
    frame = run.check_sizes(frame_words)
    run.check_pointers()
    run.hand_over(run.call_kernel(frame))


def _bytes(signature: Signature, dtype: DType, shape: Shape) -> Index:
    return product([Index.of(signature.trace.graph.shapes.simplify(dim)) for dim in shape]) * dtype.itemsize


def _llvm_types(parameters: Sequence[CParameter]) -> list[Type]:
    """The last is that of the `looptc_error *`."""

    def of(role: Role) -> Type:
        if isinstance(role, ScalarParameter):
            return memory_type(role.dtype)
        return I64 if isinstance(role, SizeParameter) else POINTER

    return [*(of(parameter.role) for parameter in parameters), POINTER]


class _Entry:
    def __init__(
        self, module: Module, name: str, signature: Signature, parameters: Sequence[CParameter], level: Level
    ) -> None:
        self._function = function = module.function(name + level.suffix, I32, _llvm_types(parameters))
        self._signature, self._trace, self._level = signature, signature.trace, level
        self._given = list(zip(parameters, function.parameters, strict=False))
        self._symbols = {
            p.role.symbol: value for p, value in self._given if isinstance(p.role, SizeParameter)
        }
        self._report = Reporter(function.parameters[-1])

    def check_sizes(self, frame_words: int) -> Value:
        """Gives a frame that starts with the symbols."""
        function, fail_if = self._function, self._report.fail_if
        for parameter, value in self._given:
            if isinstance(parameter.role, SizeParameter):
                allowed = parameter.role.allowed
                cause = (
                    f"`{quoted(parameter.label)}` is {NUMBER}, but must be from {allowed[0]} to {allowed[-1]}"
                )
                fail_if((value < allowed[0]) | (value > allowed[-1]), Status.BAD_SIZE, cause, value)
        frame = function.words([self._symbols[name] for name in self._level.binary.symbols], frame_words)
        verdict = function.call(MEASURE_NAME + self._level.suffix, I64, frame)
        fail_if(verdict.eq(Verdict.TOO_LARGE), Status.BAD_SIZE, "the sizes are too large for any memory")
        shapes = self._trace.graph.shapes
        with function.if_(verdict.eq(Verdict.MISS), rare=True):
            for condition in shapes.conditions:
                names = sorted(condition.value.variables)
                facts = " and ".join(f"`{quoted(shapes.labels[name])}` is {NUMBER}" for name in names)
                cause = f"{quoted(condition.text)} does not hold: {facts}"
                is_broken = self._value(condition.value).compare(BROKEN_WHEN[condition.relation], 0)
                fail_if(is_broken, Status.BAD_SIZE, cause, *(self._symbols[name] for name in names))
        return frame

    def check_pointers(self) -> None:
        """The caller gives the results' memory too, so that counts as written."""
        function = self._function
        guard = OverlapGuard.among(
            {k: _is_written(p.role) for k, (p, value) in enumerate(self._given) if value.type == POINTER}
        )
        pointers = [self._given[position] for position in guard.order]
        starts = [value.convert("ptrtoint", I64) for _, value in pointers]
        lengths = [self._value(self._length(parameter.role)) for parameter, _ in pointers]
        start_table, length_table = function.words(starts), function.words(lengths)
        labels = [quoted(parameter.label) for parameter, _ in pointers]

        def span(position: Value) -> tuple[Value, Value]:
            start = word(start_table, position).load(I64)
            return start, start + word(length_table, position).load(I64)

        def fail_if(condition: Value, position: Value, cause: str) -> None:
            with function.if_(condition, rare=True):
                self._report.fail_among(position, [(Status.BAD_POINTER, f"`{x}` {cause}") for x in labels])

        with function.for_(0, len(pointers)) as position:
            start, end = span(position)
            fail_if(start.eq(0) & end.ne(0), position, "is a null pointer")
        with (
            function.for_(0, len(guard.written)) as first,
            later_spans(first, len(pointers), span) as (_, crosses),
        ):
            fail_if(crosses, first, "is written, but overlaps another argument or result")

    def call_kernel(self, frame: Value) -> dict[int, Value]:
        """Gives the place of each of the graph's outputs."""
        function, graph, finish = self._function, self._trace.graph, self._trace.finish
        binary = self._level.binary
        written = finish.written if finish is not None else {}
        inputs = self._inputs()
        outputs = {p.role.output: value for p, value in self._given if isinstance(p.role, Result)}
        lengths = {
            position: _bytes(self._signature, graph.outputs[output].dtype, graph.outputs[output].shape)
            for position, output in written.items()
        }
        # The new values of written arguments lie after the kernel's own scratch.
        threads = emit_pool_size(function) if binary.is_parallel else 1
        own = self._value(binary.shared_bytes) + self._value(binary.worker_bytes) * threads
        scratch = self._allocate(own + self._value(total(lengths.values())))
        for position, output in written.items():
            outputs[output], own = scratch.at(own), own + self._value(lengths[position])
        # What is left is a size or an address.
        places = [outputs.get(k) for k in range(len(graph.outputs))]
        outputs = {
            k: function.stack(WORD_BYTES) if place is None else place for k, place in enumerate(places)
        }

        constants = map(function.address_of, self._level.constants)
        arrays = [*(inputs[input_position(node)] for node in graph.inputs), *constants, *outputs.values()]
        fault = function.words([function.constant(I64, 0)] * FAULT_WORDS)
        function.call(KERNEL_NAME + self._level.suffix, VOID, function.words(arrays), frame, scratch, fault)
        # The caller may publish the results by a plain release store, which streaming stores could pass.
        function.statement("fence seq_cst")
        with function.if_(fault.load(I64).eq(0)):
            for position, output in written.items():
                copy = inputs[position], outputs[output], self._value(lengths[position])
                function.call("llvm.memcpy.p0.p0.i64", VOID, *copy, function.constant(BOOL, False))
        function.call("free", VOID, scratch)
        self._report.fail_if_faulted(fault, binary.checks)
        if finish is not None:
            self._symbols |= {name: outputs[output].load(I64) for name, output in finish.computed.items()}
        return outputs

    def hand_over(self, outputs: dict[int, Value]) -> None:
        for parameter, pointer in self._given:
            match parameter.role:
                case Allocated(output):
                    pointer.store(outputs[output].load(POINTER))
                case Sizes(dims):
                    for axis, dim in enumerate(map(self._trace.graph.shapes.simplify, dims)):
                        word(pointer, axis).store(self._value(Index.of(dim)))
        self._function.return_(Status.OK)

    def _inputs(self) -> dict[int, Value]:
        """The address of each argument that has one."""
        inputs = {
            position: self._function.words([self._function.constant(F64, argument.pinned)])
            for position, argument in enumerate(self._trace.arguments)
            if isinstance(argument, FloatArgument) and argument.pinned is not None
        }
        for parameter, value in self._given:
            if isinstance(parameter.role, Array | ScalarParameter):
                inputs[parameter.role.position] = (
                    value if value.type == POINTER else self._function.words([value])
                )
        return inputs

    def _allocate(self, size: Value) -> Value:
        function = self._function
        block = function.variable(POINTER, 0)
        with function.if_(size > 0):
            code = function.call("posix_memalign", I32, block.pointer, size.like(SCRATCH_ALIGNMENT), size)
            cause = f"there is not enough memory for {NUMBER} bytes of scratch"
            self._report.fail_if(code.ne(0), Status.NO_MEMORY, cause, size)
        return block.get()

    def _length(self, role: Role) -> Index:
        if isinstance(role, Array | Result):
            return _bytes(self._signature, role.dtype, role.shape)
        return Index.of(WORD_BYTES * (len(role.dims) if isinstance(role, Sizes) else 1))

    def _value(self, index: Index) -> Value:
        return emit_index(self._function, index, self._symbols)


def _is_written(role: Role) -> bool:
    return not isinstance(role, Array) or role.written
