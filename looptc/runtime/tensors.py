"""Takes other libraries' arrays through DLPack or `__cuda_array_interface__`, without a copy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from looptc.errors import DeviceError, UnusableArgument, explain
from looptc.runtime import pytorch
from looptc.runtime.gpu import array_interface, dlpack
from looptc.runtime.gpu.array import DeviceArray, view_of
from looptc.runtime.gpu.driver import Card, card, current_card
from looptc.runtime.gpu.streams import home_queue, selected, working_on
from looptc.runtime.gpu.views import DeviceView, Loan, Queue
from looptc.support.pytrees import flatten_tree, with_leaves

T = TypeVar("T")

_ADVICE = (
    "Pass a dense array on the CPU or an NVIDIA GPU, of a type that compiles. "
    "Autograd flows only through a decorated function."
)


def has_tensors(leaves: Sequence[Any]) -> bool:
    return any(map(is_tensor, leaves))


def is_tensor(leaf: object) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return False
    return hasattr(type(leaf), "__dlpack__") or array_interface.is_offered_by(leaf)


def on_host(leaf: Any) -> Any:
    """A tensor in the host's memory as an ndarray, and any other leaf as it is."""
    return dlpack.in_host_memory(_exportable(leaf)) if is_tensor(leaf) else leaf


def _exportable(tensor: Any) -> Any:
    return pytorch.exportable(tensor) if pytorch.is_torch_tensor(tensor) else tensor


def with_tensors(
    function: Callable[[list[Any], set[int]], Any], leaves: Sequence[Any], names: Callable[[], Sequence[str]]
) -> Any:
    """Calls the function on the leaves, with an ndarray or a `DeviceView` in the place of each tensor.

    It also gets a set, to which it adds the positions of the leaves that it may have changed. If a leaf is
    PyTorch's, so are the arrays in the result.
    """

    def read(leaf: Any, reader: Callable[..., T], *extra: Any) -> T:
        try:
            return reader(leaf, *extra)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            name = next(name for name, other in zip(names(), leaves, strict=True) if other is leaf)
            kind = f"{type(leaf).__name__} of {leaf.dtype}" if hasattr(leaf, "dtype") else type(leaf).__name__
            raise UnusableArgument(
                explain(f"argument `{name}` ({kind}) cannot be used: {error}", _ADVICE)
            ) from error

    def call() -> Any:
        written: set[int] = set()
        try:
            return function([arrays.get(id(leaf), leaf) for leaf in leaves], written)
        finally:
            # Those that follow are the function's state.
            for position in written.intersection(range(len(leaves))):
                report_write(leaves[position])

    def for_caller(result: Any) -> Any:
        given = {id(arrays[id(x)]): (x, arrays[id(x)]) for x in leaves if pytorch.is_torch_tensor(x)}
        return pytorch.as_tensors(result, given) if given else result

    # One object that is passed twice stays one object.
    arrays: dict[int, Any] = {}
    on_gpu, ordinals = [], set()
    for tensor in {id(leaf): leaf for leaf in leaves if is_tensor(leaf)}.values():
        ordinal = read(tensor, _ordinal)
        if ordinal is None:
            arrays[id(tensor)] = read(tensor, on_host)
        else:
            on_gpu.append(tensor)
            ordinals.add(ordinal)
    if not on_gpu:
        return for_caller(call())
    ordinals.discard(array_interface.ANY_CARD)
    if len(ordinals) > 1:
        cause = f"the arguments are on different GPUs: {' and '.join(map(str, sorted(ordinals)))}"
        raise DeviceError(explain(cause, "Move them to one."))
    device = card(ordinals.pop()) if ordinals else current_card()
    with working_on(device, [view_of(x).owner if isinstance(x, DeviceArray) else x for x in on_gpu]) as queue:
        arrays.update({id(tensor): read(tensor, _view, device, queue) for tensor in on_gpu})
        own = (x for x in on_gpu if isinstance(x, DeviceArray) or pytorch.is_torch_tensor(x))
        result = _with_device_arrays(call(), {id(arrays[id(x)]): x for x in own})
    return for_caller(result)


def report_write(leaf: Any) -> None:
    if isinstance(leaf, DeviceArray) and isinstance(loan := view_of(leaf).owner, Loan):
        leaf = loan.lender
    if pytorch.is_torch_tensor(leaf):
        pytorch.report_write(leaf)


def _ordinal(tensor: Any) -> int | None:
    """The GPU's number, or None for the host's memory."""
    if not hasattr(type(tensor), "__dlpack__"):
        return array_interface.ordinal_of(tensor)
    kind, ordinal = tensor.__dlpack_device__()
    if kind in (dlpack.CPU, dlpack.CUDA_HOST):
        return None
    if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        raise BufferError(f"it is on a device of DLPack's type {int(kind)}")
    return int(ordinal)


def _view(tensor: Any, device: Card, queue: Queue) -> DeviceView:
    if isinstance(tensor, DeviceArray):
        view = replace(view_of(tensor), queue=queue)
    elif not hasattr(type(tensor), "__dlpack__"):
        view = array_interface.borrow(tensor, device, queue)
    else:
        with selected(device, tensor):
            view = dlpack.borrow(_exportable(tensor), queue, home_queue(device, tensor))
    if not view.is_aligned:
        raise BufferError("its elements' addresses are not multiples of their size")
    return view


def _with_device_arrays(result: Any, given: dict[int, Any]) -> Any:
    """`given` has the arguments by their views' identities, so that one which is returned stays itself."""
    if isinstance(result, DeviceView):
        return given[id(result)] if id(result) in given else DeviceArray(result)
    values, _ = flatten_tree(result)
    arrays = {id(value): DeviceArray(value) for value in values if isinstance(value, DeviceView)} | given
    return with_leaves(result, arrays)
