"""Discrete Fourier transforms, which call NumPy's own loops of pocketfft."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import numpy as np
from numpy.fft import _pocketfft_umath as pocketfft  # type: ignore[attr-defined]

from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I64
from looptc.codegen.strided_loops import call_loop
from looptc.errors import explain
from looptc.frontend.numpy.library_calls import (
    adapter,
    addresses_of,
    call_routine,
    define_adapter,
    ufunc_loop,
)
from looptc.frontend.numpy.namespace import conjugated, is_empty, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.ufuncs import deliver
from looptc.frontend.tracer.array import new_array
from looptc.frontend.tracer.broadcasting import stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_axis, as_dim, as_sequence, as_shape, require_data, size_as
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.callees import Callee
from looptc.graph.nodes import DType, Node, root_of
from looptc.symbolic.dims import Dim, floor_divide
from looptc.symbolic.fingerprint import Addresses

# For each norm, the power of the length that a forward transform is divided by.
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _transform(name: str, array: Any, n: Any, axis: Any, norm: Any, is_inverse: bool) -> Any:
    """`name` is that of the loop, and `is_inverse` says how the result is scaled."""
    require_data(array.node)
    axis, shapes = as_axis(axis, array.ndim), current().shapes
    given = array.dims[axis]
    length = as_dim(n) if n is not None else 2 * (given - 1) if name == "irfft" else given
    _require_points(length)
    if norm not in _POWERS:
        raise ValueError(explain(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".'))
    power, real = abs(is_inverse - _POWERS[norm]), np.result_type(array.real.dtype, 1.0)
    points: Any = size_as(length, real)
    factor = 1 / (points if power == 1 else xp.sqrt(points)) if power else operand(1)
    ufunc = getattr(pocketfft, "rfft_n_even" if name == "rfft" else name)
    if name == "rfft" and array.dtype.kind == "c":
        raise TypeError(explain("np.fft.rfft takes real numbers", "Use np.fft.fft."))
    dtype = real if name == "irfft" else np.result_type(array.dtype, 1j)
    types = ufunc.resolve_dtypes((array.dtype, real if power else int, dtype))
    rows = xp.moveaxis(array.astype(types[0]), axis, -1)
    if n is not None and (
        not shapes.proves(given - 1) if shapes.is_scoped(given) else is_empty(python_int(given))
    ):
        # The loops misread an empty row. It would be padded with zeros anyway.
        rows = xp.concatenate([rows, xp.zeros((*rows.shape[:-1], 1), rows.dtype)], -1)
        given = rows.dims[-1]
    batch, made = rows.dims[:-1], shapes.simplify(floor_divide(length, 2) + 1) if name == "rfft" else length
    (result,) = call_routine(
        Callee(name, takes_strides=True, is_parallel=True),
        _real_loops(types) if name == "rfft" else ufunc_loop(ufunc, types),
        [rows.node, stretch(factor.astype(types[1]).node, batch)],
        [((*batch, made), types[2])],
        batch=batch,
        dims=(given, made, length)[: 3 if name == "rfft" else 2],
    )
    if current().builder.recordings and not (shapes.is_scoped(given) or shapes.is_scoped(length)):
        transpose = partial(
            _transposed, name, python_int(given), python_int(length), norm, is_inverse, types[0]
        )
        current().builder.transposes[root_of(result)] = transpose
    return new_array(xp.moveaxis(new_array(result), -1, axis).astype(dtype).node, array)


def _transposed(
    name: str, given: Any, length: Any, norm: Any, is_inverse: bool, dtype: DType, cotangent: Node
) -> Node:
    """The cotangent of a transform's rows, from that of its results."""
    opposite = {"fft": "ifft", "ifft": "fft", "rfft": "ifft", "irfft": "rfft"}[name]
    rows = _transform(opposite, new_array(cotangent), length, -1, norm, is_inverse)
    if name == "irfft":
        # Each frequency stands for its mirror image too, unless it is its own.
        frequency = xp.arange(rows.shape[-1])
        rows = xp.where((frequency == 0) | (2 * frequency == length), rows, 2 * rows)
    if given > rows.shape[-1]:
        rows = xp.concatenate([rows, xp.zeros((*rows.shape[:-1], given - rows.shape[-1]), rows.dtype)], -1)
    node: Node = (rows.real if name == "rfft" else rows)[..., :given].astype(dtype).node
    return node


def _require_points(length: Dim) -> None:
    context, shown = current(), length if isinstance(length, int) else "less than 1"
    message = explain(f"Invalid number of FFT data points ({shown}) specified.")
    if context.builder.scope.is_conditional or context.shapes.is_scoped(length):
        context.shapes.demand(length - 1, ValueError, message)
    elif not context.shapes.presume(length, ">=", 1):
        raise ValueError(message)


@cache
def _real_loops(types: tuple[DType, ...]) -> Addresses:
    even, odd = loops = [ufunc_loop(ufunc, types) for ufunc in (pocketfft.rfft_n_even, pocketfft.rfft_n_odd)]
    return addresses_of(adapter(_define_by_parity), even.ctypes.data, odd.ctypes.data, owner=loops)


def _define_by_parity(module: Module) -> None:
    """NumPy has a loop for even lengths and one for odd ones. The length follows their dimensions."""
    function = define_adapter(module)
    even, data, dims, steps, odd = function.parameters
    is_even = (dims.at(3 * 8).load(I64) & 1).eq(0)
    function.return_(call_loop(is_even.select(even, odd), data, dims, steps))


def _along_one(name: str, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    array, is_inverse = operand(a), name.startswith("i")
    if name == "hfft":
        _no_out(out)
        return _transform("irfft", conjugated(array), n, axis, norm, is_inverse)
    result = _transform("rfft" if name == "ihfft" else name, array, n, axis, norm, is_inverse)
    return deliver(xp.conjugate(result) if name == "ihfft" else result, out)


def _no_out(out: Any) -> None:
    if out is not None:
        raise NoGraphForm(explain("`out` of this transform cannot be compiled", "Assign the result instead."))


def _along_several(
    name: str, a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None
) -> Any:
    """`name` is that of the transform along the last of the axes."""
    array = operand(a)
    _no_out(out)
    if s is not None and (axes is None or any(length is None for length in s)):
        raise NoGraphForm(explain("NumPy deprecates this form of `s`", "Give `axes`, and an int for each."))
    axes = [as_axis(axis, array.ndim) for axis in (range(array.ndim) if axes is None else as_sequence(axes))]
    if s is None:
        lengths = [array.shape[axis] for axis in axes]
        lengths[-1:] = [2 * (n - 1) if name == "irfft" else n for n in lengths[-1:]]
    elif len(lengths := as_sequence(s)) != len(axes):
        raise ValueError(explain("Shape and axes have different lengths."))
    if not axes and "r" in name:
        raise IndexError(explain("a transform of real numbers needs an axis"))
    if not axes:
        return xp.asarray(a)
    lengths = [
        array.shape[axis] if s is not None and n == -1 else n for n, axis in zip(lengths, axes, strict=True)
    ]
    steps = list(zip([name.replace("r", "")] * (len(axes) - 1) + [name], lengths, axes, strict=True))
    for step, length, axis in steps if name == "irfft" else reversed(steps):
        array = _along_one(step, array, length, axis, norm)
    return array


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(getattr(np.fft, _name))(partial(_along_one, _name))


def _along_two(
    name: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None
) -> Any:
    return _along_several(name, a, s, axes, norm, out)


for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, f"{_name}n"))(partial(_along_several, _name))
    implements(getattr(np.fft, f"{_name}2"))(partial(_along_two, _name))


def _count(n: Any) -> Any:
    if not isinstance(n, int | np.integer):
        raise ValueError(explain("n should be an integer"))
    return python_int(as_dim(n))


@implements(np.fft.fftfreq)
def frequencies(n: Any, d: Any = 1.0) -> Any:
    count, step = _count(n), 1.0 / (n * d)
    as_shape(count)
    positions = xp.arange(count)
    return xp.where(positions < (count + 1) // 2, positions, positions - count) * step


@implements(np.fft.rfftfreq)
def real_frequencies(n: Any, d: Any = 1.0) -> Any:
    return xp.arange(_count(n) // 2 + 1) * (1.0 / (n * d))
