"""The object that a traced function sees in place of an ndarray or a NumPy scalar."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.flat import Flat
from looptc.frontend.tracer.operators import ARITHMETIC, COMPARISONS, UNARY
from looptc.frontend.tracer.scalars import SymbolicFloat, SymbolicInt, python_int
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.traced import Traced, call, deferred_in
from looptc.graph.nodes import DType, NDArray, Node
from looptc.graph.recorder import Scope
from looptc.graph.views import ComplexPart, ReadOnlyOp, Reshaped, Sliced, Stretched, Transposed, ViewOp
from looptc.symbolic.dims import Shape, element_count


class Layout(IntEnum):
    """What is sure about the strides that NumPy's array would have. They decide if a reshape copies."""

    UNKNOWN = 0
    ORDERED = 1  # They shrink from the first axis to the last, so NumPy's results would be C-contiguous.
    CONTIGUOUS = 2


class Tracer(Traced):
    """A view of a storage cell. If `is_scalar`, it stands for a NumPy scalar, which is immutable."""

    def __init__(
        self,
        storage: Storage,
        view_ops: tuple[ViewOp, ...] = (),
        layout: Layout | None = None,
        is_scalar: bool = False,
    ) -> None:
        super().__init__()
        self.storage = storage
        self.view_ops = view_ops
        self.is_scalar = is_scalar
        whole = Layout.CONTIGUOUS if storage.contiguous else Layout.UNKNOWN
        self.layout = whole if layout is None else layout
        self._last_read: tuple[Node, Node, Scope] | None = None

    @property
    def node(self) -> Node:
        """The present value."""
        self.check_alive()
        builder = self.context.builder
        base = self.storage.read(builder)
        if self._last_read is None or self._last_read[0] is not base or not self._last_read[2].is_open:
            node = base
            for view_op in self.view_ops:
                node = view_op.read(builder, node)
            self._last_read = base, node, builder.scope
        return self._last_read[1]

    @property
    def dims(self) -> Shape:
        return tuple(map(self.context.shapes.simplify, self.node.shape))

    @property
    def origin(self) -> Provenance:
        return self.context.evaluator.origin(self.node)

    def through(self, view_op: ViewOp, layout: Layout) -> Tracer:
        """A view that is one operation further from the storage."""
        node = view_op.read(self.context.builder, self.node)
        if self.is_scalar and not isinstance(view_op, Stretched):
            return Tracer(Storage(node, contiguous=True), is_scalar=not node.shape)
        view_ops = (*self.view_ops, view_op)
        if self.view_ops and isinstance(self.view_ops[-1], ComplexPart) and _is_assignable(view_op):
            # With the part taken last, `z.real[i] = x` assigns to one element and not to all.
            view_ops = (*self.view_ops[:-1], view_op, self.view_ops[-1])
        view = Tracer(self.storage, view_ops, layout)
        view._last_read = self.storage.read(self.context.builder), node, view.scope
        return view

    def check_writable(self) -> None:
        if self.is_scalar:
            raise TraceError(explain("a NumPy scalar cannot be written to", "Assign to the name instead."))
        if refusal := self.storage.write_refusal:
            raise refusal.error(explain(refusal.cause, refusal.advice))
        if any(isinstance(view_op, ReadOnlyOp) for view_op in self.view_ops):
            cause = "a broadcast, a diagonal or a view of sliding windows is read-only"
            raise ValueError(explain(cause, "Write to a `.copy()`."))

    def write(self, value: Node, is_fresh: bool = False) -> None:
        """Replaces every element. The value has this array's shape and type.

        One that `is_fresh` gains nothing from being computed in place, so it stays a value if it can.
        """
        self.check_writable()
        builder, storage = self.context.builder, self.storage
        if value is self.node or 0 in self.dims:
            storage.written = True
            return
        # A new value of an argument would be copied back whole.
        is_part = storage.position is not None and any(isinstance(x, Sliced) for x in self.view_ops)
        stays_value = is_fresh and storage.position is None and not self.view_ops
        storage.prepare_write(builder, as_statement=is_part or (builder.has_statements and not stays_value))
        bases = [storage.read(builder)]
        for view_op in self.view_ops:
            bases.append(view_op.read(builder, bases[-1]))
        # A variable is assigned through as many of the operations as merely select and rearrange elements.
        direct = [*takewhile(_is_assignable, self.view_ops)] if storage.variable else []
        for view_op, base in reversed([*zip(self.view_ops, bases, strict=False)][len(direct) :]):
            assert not isinstance(view_op, ReadOnlyOp)
            value = view_op.write(builder, base, value)
        if storage.variable:
            builder.store(bases[len(direct)], value)
        else:
            storage.source = value

    def concrete(self, use: str, advice: str) -> NDArray:
        """The value, not to be written. A TraceError if it depends on an array argument."""
        if Provenance.DATA in self.origin:
            raise TraceError(explain(f"{use} needs array data, which is not known while tracing", advice))
        return self.context.evaluator.value(self.node)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def shape(self) -> tuple[int | SymbolicInt, ...]:
        return tuple(map(python_int, self.dims))

    @shape.setter
    def shape(self, value: object) -> None:
        """Changes this object, so it must be sure to be no other, and be one that every path changes."""
        storage, refusal = self.storage, self.storage.write_refusal
        is_outside = storage.position is not None or refusal is not None
        is_unsure = storage.rivals or storage.origin or storage.perhaps_shared or type(self) is not Tracer
        is_elsewhere = self.scope.owner is not self.context.builder.scope.owner
        view = None if self.is_scalar or is_outside or is_unsure or is_elsewhere else self.reshape(value)
        if view is None or view.storage is not storage or storage.write_refusal:
            cause = "a shape can be assigned only where the array was made, and if that needs no copy"
            raise TraceError(explain(cause, "Write `x = x.reshape(...)`."))
        self.view_ops, self.layout, self._last_read = view.view_ops, view.layout, None

    @property
    def flat(self) -> Flat:
        return Flat(self.through(Reshaped((element_count(self.dims),)), Layout.UNKNOWN))

    @flat.setter
    def flat(self, value: object) -> None:
        self.flat[:] = value

    @property
    def ndim(self) -> int:
        return len(self.node.shape)

    @property
    def size(self) -> int | SymbolicInt:
        return python_int(element_count(self.dims))

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int | SymbolicInt:
        return python_int(element_count((*self.dims, self.itemsize)))

    @property
    def real(self) -> Any:
        return call(np.real, self)

    @real.setter
    def real(self, value: object) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Any:
        return call(np.imag, self)

    @imag.setter
    def imag(self, value: object) -> None:
        self.imag[...] = value

    def __getattr__(self, name: str) -> Any:
        if name in _COMPUTED_ATTRIBUTES:
            return call(_COMPUTED_ATTRIBUTES[name], self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(explain(f"an array has no attribute {name!r}"))
        method = getattr(np.ndarray, name)
        if not callable(method):
            advice = "A traced array has no memory. Use its shape, indexing or `.ravel()`."
            raise TraceError(explain(f"the array attribute `{name}` cannot be compiled", advice))
        return partial(call, method, self)

    def __getitem__(self, key: Any) -> Any:
        return call(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        call(operator.setitem, self, key, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TraceError(explain("an array of rank 0 has no length", "Use the value itself."))
        return self.context.shapes.concrete(self.dims[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(call(np.any, self == value))

    def __bool__(self) -> bool:
        advice = "Choose with `np.where`, or test it in an `if` statement of a function that has source."
        return bool(self.concrete("an `if` or another Python truth test", advice))

    def __index__(self) -> int:
        advice = "Index an array with it, and not a list. Pass an axis as a Python int."
        return operator.index(self.concrete("a Python integer", advice))

    def __int__(self) -> int:
        return int(self.concrete("`int()`", "Write `.astype(np.int64)`."))

    def __float__(self) -> float:
        advice = "Keep it an array: write `.astype(np.float64)`, and NumPy's functions for those of `math`."
        return float(self.concrete("conversion to a Python float", advice))

    def __complex__(self) -> complex:
        advice = "Keep it an array: write `.astype(np.complex128)`."
        return complex(self.concrete("conversion to a Python complex", advice))

    def __rdivmod__(self, other: Any) -> Any:
        return call(np.divmod, other, self)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return round(self.concrete("`round()`", "Write `np.round`.").item())
        return call(np.round, self, digits)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        advice = (
            "The value reached code that is not traced. Use NumPy's own functions, and wrap an array "
            "that such code made in `np.array(...)` before you index or fill it with traced values."
        )
        array = np.array(self.concrete("conversion to a real ndarray", advice), dtype)
        # A write to this copy would be lost.
        array.flags.writeable = bool(copy)
        return array

    def __hash__(self) -> int:
        if not self.is_scalar:
            raise TraceError(explain("an array cannot be hashed", "Use a Python number or a tuple."))
        return hash(self.concrete("a dict key or a set member", "Index an array with it instead.").item())

    def __copy__(self) -> Any:
        return call(np.copy, self)

    def __deepcopy__(self, memo: object) -> Any:
        return call(np.copy, self)

    def placeholder(self) -> str:
        node = self._last_read[1] if self._last_read else self.storage.source
        return f"<traced {node.dtype}{self.context.shapes.show_shape(node.shape)}>"

    def shown(self) -> Any:
        array = self.concrete("the text of a value", "Return the value, and format it after the call.")
        return array[()] if self.is_scalar else array


def _is_assignable(view_op: ViewOp) -> bool:
    return isinstance(view_op, Sliced | Transposed | Reshaped)


_COMPUTED_ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
}


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: call(function, *operands)


def _reflected(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def method(right: Tracer, left: Any) -> Any:
        if type(left) is complex and (number := beside_complex(right)) is not right:
            return getattr(operator, f"__{name}__")(left, number)
        return call(function, left, right)

    return method


def beside_complex(right: Any) -> Any:
    """A float64 is a float too, so Python's complex on its left does the arithmetic itself."""
    if type(right) is np.float64:
        return float(right)
    is_float = isinstance(right, Tracer) and right.is_scalar and right.__class__ is np.float64
    return SymbolicFloat(right.node) if is_float and not hasattr(type(right), "is_a") else right


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(left: Tracer, right: Any) -> Any:
        if left.is_scalar or deferred_in(right) is not None:
            return NotImplemented
        return call(function, left, right, out=left)

    return method


def _unless_it_repeats(multiply: Callable[..., Any]) -> Callable[..., Any]:
    """A NumPy scalar leaves a list or a tuple to Python, which repeats it."""
    return lambda x, other: (
        NotImplemented if x.is_scalar and issubclass(type(other), list | tuple) else multiply(x, other)
    )


def _power_in_place(left: Tracer, right: Any) -> Any:
    """`**` is not always `np.power`."""
    if left.is_scalar or left.dtype.char not in "eFD" or right.__class__ not in (int, float):
        return _in_place(np.power)(left, right)
    return call(np.positive, call(operator.pow, left, right), out=left)


def _define_operators() -> None:
    arithmetic: dict[str, Callable[..., Any]] = {**ARITHMETIC, "matmul": np.matmul, "pow": operator.pow}
    others: dict[str, Callable[..., Any]] = {**COMPARISONS, **UNARY, "divmod": np.divmod}
    for name, function in arithmetic.items():
        setattr(Tracer, f"__i{name}__", _power_in_place if name == "pow" else _in_place(function))
        setattr(Tracer, f"__r{name}__", _reflected(name, function))
    for name, function in {**arithmetic, **others}.items():
        setattr(Tracer, f"__{name}__", _forward(function))
    for name in ("__mul__", "__rmul__"):
        setattr(Tracer, name, _unless_it_repeats(getattr(Tracer, name)))


_define_operators()


def new_array(node: Node, *operands: object) -> Tracer:
    """An array in memory of its own, which NumPy would lay out after the operands."""
    ordered = len(node.shape) < 2 or all(
        operand.layout >= Layout.ORDERED or operand.ndim < 2
        for operand in operands
        if isinstance(operand, Tracer)
    )
    return Tracer(Storage(node, contiguous=ordered))


def new_result(node: Node, *operands: object) -> Tracer:
    """Like `new_array`, but a NumPy scalar at rank 0, as from a ufunc or a reduction."""
    result = new_array(node, *operands)
    result.is_scalar = not node.shape
    return result
