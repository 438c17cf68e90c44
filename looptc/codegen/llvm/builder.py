"""Writes LLVM modules as text: SSA values with Python's operators, and structured control flow.

A number or a scalar beside a vector is repeated in every lane.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from looptc.codegen.llvm.types import BOOL, I32, I64, POINTER, VOID, Type

# The weights that LLVM gives to `__builtin_expect`.
_RARELY_TAKEN = ', !prof !{!"branch_weights", i32 1, i32 2000}'
_UNPREDICTABLE = ", !unpredictable !{}"

# The attributes of a function that only passes arguments on. Optimising one takes LLVM some milliseconds,
# and saves a call some nanoseconds.
UNOPTIMISED = "noinline optnone"

# The attribute of a function with a scalar innermost loop, which repays LLVM's strongest passes.
HAS_SCALAR_LOOP = '"looptc-scalar-loop"'
# That of one whose loop reads back what its last trip stored. Only a whole pipeline keeps that in a register.
HAS_RECURRENCE = '"looptc-recurrence"'

Operand: TypeAlias = "Value | int | float"


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """Integer operators are signed and wrap. Float comparisons are false for NaN, except `ne`."""

    function: Function
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("an LLVM value has no truth while code is being written")

    def like(self, number: float) -> Value:
        """A constant of this value's type."""
        return self.function.constant(self.type, number)

    def binary(self, opcode: str, other: Operand) -> Value:
        left, right = unify(self, other)
        return self.function.pure(left.type, f"{opcode} {left}, {right.name}")

    def compare(self, predicate: str, other: Operand) -> Value:
        left, right = unify(self, other)
        opcode = "fcmp" if self.type.is_float else "icmp"
        return self.function.pure(
            BOOL.with_lanes(left.type.lanes), f"{opcode} {predicate} {left}, {right.name}"
        )

    def _pick(self, for_float: str, for_int: str) -> str:
        return for_float if self.type.is_float else for_int

    def __add__(self, other: Operand) -> Value:
        return self.binary(self._pick("fadd", "add"), other)

    def __sub__(self, other: Operand) -> Value:
        return self.binary(self._pick("fsub", "sub"), other)

    def __mul__(self, other: Operand) -> Value:
        return self.binary(self._pick("fmul", "mul"), other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.function.pure(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.binary("ashr", other)

    def __lt__(self, other: Operand) -> Value:
        return self.compare(self._pick("olt", "slt"), other)

    def __le__(self, other: Operand) -> Value:
        return self.compare(self._pick("ole", "sle"), other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare(self._pick("ogt", "sgt"), other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare(self._pick("oge", "sge"), other)

    def eq(self, other: Operand) -> Value:
        return self.compare(self._pick("oeq", "eq"), other)

    def ne(self, other: Operand) -> Value:
        return self.compare(self._pick("une", "ne"), other)

    def is_nan(self) -> Value:
        return self.compare("uno", self)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """Chooses by this condition, lane by lane. At least one choice is a `Value`."""
        yes, no = unify(if_true, if_false)
        lanes = max(self.type.lanes, yes.type.lanes)
        yes, no = yes.splat(lanes), no.splat(lanes)
        return self.function.pure(yes.type, f"select {self}, {yes}, {no}")

    def convert(self, opcode: str, to: Type) -> Value:
        """One of LLVM's casts (`sext`, `sitofp`, ...), to `to`'s element type in this value's lanes."""
        to = to.with_lanes(self.type.lanes)
        return self if to == self.type else self.function.pure(to, f"{opcode} {self} to {to}")

    def bitcast(self, to: Type) -> Value:
        return self if to == self.type else self.function.pure(to, f"bitcast {self} to {to}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """An intrinsic such as `fabs` or `smin`, whose operands and result have one type."""
        operands = unify(self, *others)
        kind = operands[0].type
        return self.function.call(f"llvm.{name}.{kind.suffix}", kind, *operands, pure=True)

    def multiply_add(self, factor: Operand, addend: Operand) -> Value:
        """`self * factor + addend`, rounded once if the target has the instruction and twice if not."""
        if self.function.module.has_fma:
            return self.intrinsic("fma", factor, addend)
        return self * factor + addend

    def opaque(self) -> Value:
        """The same integer, about which LLVM knows nothing."""
        return self.function.pure(self.type, f'call {self.type} asm "", "=r,0"({self}) nounwind memory(none)')

    def splat(self, lanes: int) -> Value:
        if lanes == self.type.lanes:
            return self
        assert self.type.lanes == 1, f"{self} cannot have {lanes} lanes"
        vector = self.type.with_lanes(lanes)
        if not self.name.startswith(("%", "@")):
            return Value(self.function, vector, f"splat ({self})")
        first = self.function.pure(vector, f"insertelement {vector} poison, {self}, i32 0")
        mask = I32.with_lanes(lanes)
        return self.function.pure(vector, f"shufflevector {first}, {vector} poison, {mask} zeroinitializer")

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """The given lanes of this vector followed by `other`."""
        if len(lanes) == 1 and other is None:
            return self.lane(lanes[0])
        mask = self.function.vector(I32, lanes)
        second = f"{self.type} poison" if other is None else other
        return self.function.pure(self.type.with_lanes(len(lanes)), f"shufflevector {self}, {second}, {mask}")

    def lane(self, position: Value | int) -> Value:
        if self.type.lanes == 1:
            return self
        at = self.function.operand(I64, position)
        return self.function.pure(self.type.with_lanes(1), f"extractelement {self}, {at}")

    def with_lane(self, position: Value | int, value: Value) -> Value:
        if self.type.lanes == 1:
            return value
        at = self.function.operand(I64, position)
        return self.function.pure(self.type, f"insertelement {self}, {value}, {at}")

    def any(self) -> Value:
        """Whether any lane of this condition is true."""
        return self if self.type.lanes == 1 else self.bitcast(Type("int", self.type.lanes)).ne(0)

    def at(self, byte_offset: Value | int) -> Value:
        """This pointer moved by some bytes. A vector of offsets gives a vector of pointers."""
        offset = self.function.operand(I64, byte_offset)
        result = POINTER.with_lanes(max(self.type.lanes, offset.type.lanes))
        return self.function.pure(result, f"getelementptr i8, {self}, {offset}")

    def load(self, kind: Type, align: int = 1) -> Value:
        return self.function.instruction(kind, f"load {kind}, {self}, align {align}")

    def store(self, value: Value, align: int = 1) -> None:
        self.function.statement(f"store {value}, {self}, align {align}")

    def load_atomic(self, ordering: str, kind: Type = I64) -> Value:
        return self.function.instruction(
            kind, f"load atomic {kind}, {self} {ordering}, align {kind.bits // 8}"
        )

    def store_atomic(self, value: Operand, ordering: str) -> None:
        value = self.function.operand(I64, value)
        self.function.statement(f"store atomic {value}, {self} {ordering}, align {value.type.bits // 8}")

    def replace_atomic(self, old: Operand, new: Operand, ordering: str) -> Value:
        """Stores the int64 `new` if `old` is still there, and says whether it was."""
        old, new = (self.function.operand(I64, value) for value in (old, new))
        pair = self.function.instruction(VOID, f"cmpxchg {self}, {old}, {new} {ordering} {ordering}")
        return self.function.instruction(BOOL, f"extractvalue {{i64, i1}} {pair.name}, 1")


def vector_of(lanes: Sequence[Value]) -> Value:
    vector = Value(lanes[0].function, lanes[0].type.with_lanes(len(lanes)), "poison")
    for lane, value in enumerate(lanes):
        vector = vector.with_lane(lane, value)
    return vector


def unify(*operands: Operand) -> list[Value]:
    """The operands as values of one type."""
    widest = max((o for o in operands if isinstance(o, Value)), key=lambda value: value.type.lanes)
    return [o.splat(widest.type.lanes) if isinstance(o, Value) else widest.like(o) for o in operands]


class Module:
    """Functions and globals. Names come from the compiler, never from the user."""

    def __init__(
        self,
        *,
        has_fma: bool = True,
        converts_half: bool = True,
        has_nan_max: bool = False,
        has_exp2: bool = False,
        has_scale: bool = False,
        byte_dot_lanes: int = 0,
        architecture: str = "",
    ) -> None:
        # A CPU's, as `Cpu.architecture` has it.
        self.architecture = architecture
        self.has_fma = has_fma
        self.converts_half = converts_half
        # Whether one instruction takes the maximum of two float32s, and keeps a NaN.
        self.has_nan_max = has_nan_max
        # Whether one takes `2 ** x` of a float32 to 2 ULP, as on every NVIDIA GPU.
        self.has_exp2 = has_exp2
        # Whether one multiplies 512 bits of floats by powers of two.
        self.has_scale = has_scale
        # The most words whose bytes x86's VNNI multiplies at once.
        self.byte_dot_lanes = byte_dot_lanes
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.globals: dict[str, str] = {}
        # What the instructions that are now being written come from, for listings.
        self.origin: object = None

    def function(
        self,
        name: str,
        result: Type,
        parameters: Sequence[Type],
        *,
        exported: bool = False,
        attributes: str = "",
        noalias: bool = False,
        watched: Collection[int] = (),
        convention: str = "",
    ) -> Function:
        """Starts a function. `noalias` promises that no pointer parameter sees another's writes.

        The parameters at the places in `watched` are left out of that promise, as other threads write there.
        """
        promised = [
            k for k, kind in enumerate(parameters) if noalias and kind == POINTER and k not in watched
        ]
        assert name not in self.functions, f"{name} is defined twice"
        linkage = f"{'internal ' * (not exported)}{convention}"
        self.functions[name] = Function(self, name, result, parameters, linkage, attributes, promised)
        return self.functions[name]

    @property
    def preamble(self) -> list[str]:
        declarations = [text for name, text in self.declarations.items() if name not in self.functions]
        return [*self.globals.values(), *declarations]

    def __str__(self) -> str:
        return "\n".join([*self.preamble, *map(str, self.functions.values())]) + "\n"


@dataclass(frozen=True)
class Local:
    """A mutable local. LLVM keeps it in a register."""

    pointer: Value
    type: Type

    def get(self) -> Value:
        return self.pointer.load(self.type)

    def set(self, value: Operand) -> None:
        self.pointer.store(self.pointer.function.operand(self.type, value).splat(self.type.lanes))


class Function:
    def __init__(
        self,
        module: Module,
        name: str,
        result: Type,
        parameters: Sequence[Type],
        linkage: str,
        attributes: str,
        noalias: Collection[int],
    ) -> None:
        self.module = module
        self.name = name
        self.result = result
        self.parameters = [Value(self, kind, f"%a{k}") for k, kind in enumerate(parameters)]
        listed = ", ".join(
            f"{p.type} {'noalias ' * (k in noalias)}{p.name}" for k, p in enumerate(self.parameters)
        )
        self._header = f"define {linkage} {result} @{name}({listed}) nounwind"
        self.attributes = {attributes}
        self._allocations: list[str] = []
        self._lines: list[tuple[str, object]] = []
        self._count = 0
        # How many addresses have been computed for single lanes of vectors.
        self.lane_addresses = 0
        # Pure instructions already written in the blocks that dominate this point, innermost last.
        self._scopes: list[dict[str, Value]] = [{}]

    def __str__(self) -> str:
        return self.text("", lambda origin: "")

    def text(self, metadata: str, suffix: Callable[[object], str]) -> str:
        """With `metadata` in its header, and each instruction followed by the `suffix` for its origin."""
        end = "ret void" if self.result == VOID else "unreachable"
        header = " ".join([self._header, *sorted(self.attributes), metadata + " " * bool(metadata) + "{"])
        lines = (line if line[0] != " " else line + suffix(origin) for line, origin in self._lines)
        return "\n".join([header, "entry:", *self._allocations, *lines, f"  {end}{suffix(None)}", "}"])

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def statement(self, text: str) -> None:
        self._lines.append(("  " + text, self.module.origin))

    def instruction(self, kind: Type, text: str) -> Value:
        value = Value(self, kind, self._fresh("%v"))
        self._lines.append((f"  {value.name} = {text}", self.module.origin))
        return value

    def pure(self, kind: Type, text: str) -> Value:
        """An instruction without effects, which is written once however often it is asked for."""
        for scope in reversed(self._scopes):
            if text in scope:
                return scope[text]
        value = self._scopes[-1][text] = self.instruction(kind, text)
        return value

    def constant(self, kind: Type, number: float) -> Value:
        return Value(self, kind, kind.literal(number))

    def operand(self, kind: Type, value: Operand) -> Value:
        return value if isinstance(value, Value) else self.constant(kind, value)

    def vector(self, element: Type, numbers: Sequence[float]) -> Value:
        """A constant with the given lanes."""
        if len(numbers) == 1:
            return self.constant(element, numbers[0])
        lanes = ", ".join(f"{element} {element.literal(number)}" for number in numbers)
        return Value(self, element.with_lanes(len(numbers)), f"<{lanes}>")

    def address_of(self, name: str) -> Value:
        """A pointer to one of the module's functions or globals."""
        return Value(self, POINTER, f"@{name}")

    def table(self, name: str, element: Type, numbers: Sequence[float]) -> Value:
        """A pointer to a constant array, which is defined on first use."""
        if name not in self.module.globals:
            items = ", ".join(f"{element} {element.literal(number)}" for number in numbers)
            self.module.globals[name] = f"@{name} = private constant [{len(numbers)} x {element}] [{items}]"
        return self.address_of(name)

    def call(self, callee: str | Value, result: Type, *arguments: Value, pure: bool = False) -> Value:
        """Calls a function pointer, or a named function, which is declared if the module lacks it."""
        if isinstance(callee, str):
            types = ", ".join(argument.type.text for argument in arguments)
            self.module.declarations.setdefault(callee, f"declare {result} @{callee}({types})")
            callee = self.address_of(callee)
        text = f"call {result} {callee.name}({', '.join(map(str, arguments))})"
        if result == VOID:
            self.statement(text)
            return Value(self, VOID, "")
        return self.pure(result, text) if pure else self.instruction(result, text)

    def stack(self, size: int, align: int = 8) -> Value:
        """A pointer to `size` bytes in the function's frame."""
        return self._allocate(f"[{size} x i8], align {align}")

    def words(self, values: Sequence[Value], least: int = 0) -> Value:
        """An array of int64s or pointers on the stack, with room for `least` of them."""
        memory = self.stack(8 * max(len(values), least))
        for slot, value in enumerate(values):
            memory.at(8 * slot).store(value)
        return memory

    def variable(self, kind: Type, initial: Operand | None = None) -> Local:
        variable = Local(self._allocate(kind.text), kind)
        if initial is not None:
            variable.set(initial)
        return variable

    def _allocate(self, what: str) -> Value:
        pointer = Value(self, POINTER, self._fresh("%s"))
        self._allocations.append(f"  {pointer.name} = alloca {what}")
        return pointer

    def _start(self, label: str) -> None:
        self._lines.append((f"{label}:", None))

    @contextmanager
    def _scope(self) -> Iterator[None]:
        self._scopes.append({})
        yield
        self._scopes.pop()

    def return_(self, value: Operand | None = None) -> None:
        self.statement("ret void" if value is None else f"ret {self.operand(self.result, value)}")
        self._start(self._fresh("dead"))

    def return_if(self, condition: Value, value: Operand | None = None) -> None:
        with self.if_(condition):
            self.return_(value)

    @contextmanager
    def if_(self, condition: Value, *, rare: bool = False, whole: bool = False) -> Iterator[None]:
        """Unless the condition is to stay `whole`, LLVM may branch on each part of an `and` or an `or`."""
        then, after = self._fresh("then"), self._fresh("after")
        self.statement(
            f"br {condition}, label %{then}, label %{after}{_RARELY_TAKEN * rare}{_UNPREDICTABLE * whole}"
        )
        self._start(then)
        with self._scope():
            yield
        self.statement(f"br label %{after}")
        self._start(after)

    @contextmanager
    def loop(self) -> Iterator[LoopExit]:
        """Repeats the body until it leaves through the `LoopExit`."""
        top, after = self._fresh("loop"), self._fresh("after")
        self.statement(f"br label %{top}")
        self._start(top)
        with self._scope():
            yield LoopExit(self, after)
        self.statement(f"br label %{top}")
        self._start(after)

    @contextmanager
    def for_(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """`for counter in range(start, stop, step)` in int64, with a positive step."""
        counter = self.variable(I64, start)
        with self.loop() as leave:
            current = counter.get()
            leave.when(current >= stop)
            yield current
            counter.set(current.binary("add nsw", step))


@dataclass(frozen=True)
class LoopExit:
    """The way out of a loop."""

    function: Function
    label: str

    def when(self, condition: Value) -> None:
        stay = self.function._fresh("stay")
        self.function.statement(f"br {condition}, label %{self.label}, label %{stay}")
        self.function._start(stay)
