"""What is particular to PyTorch's tensors. A caller who has one has imported PyTorch."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from looptc.graph.dtypes import BFLOAT16, is_supported
from looptc.runtime.gpu.array import DeviceArray
from looptc.support.pytrees import flatten_tree, with_leaves


def is_torch_tensor(leaf: object) -> bool:
    return isinstance(leaf, getattr(sys.modules.get("torch"), "Tensor", ()))


def needs_gradient(leaves: Sequence[Any]) -> bool:
    """Whether autograd would record an operation on them."""
    is_recorded = any(is_torch_tensor(leaf) and leaf.requires_grad for leaf in leaves)
    return is_recorded and sys.modules["torch"].is_grad_enabled()


def detached(leaves: Sequence[Any]) -> list[Any]:
    """One tensor that is passed twice stays one object."""
    plain = {id(x): x.detach() for x in leaves if is_torch_tensor(x) and x.requires_grad}
    return [plain.get(id(leaf), leaf) for leaf in leaves]


def exportable(tensor: Any) -> Any:
    """The tensor as DLPack may take it, or a `BufferError` if its memory is not all that there is to it."""
    torch = sys.modules["torch"]
    if tensor.is_neg():
        raise BufferError("it is negated lazily, which `resolve_neg()` undoes")
    if torch.jit.is_tracing() or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise BufferError("forward-mode autograd and `torch.jit.trace` cannot follow compiled code")
    return tensor.detach() if tensor.requires_grad and not torch.is_grad_enabled() else tensor


def report_write(tensor: Any) -> None:
    """Lets autograd notice that a tensor which it saved for a gradient has changed."""
    # A tensor that was made in inference mode has no version, and is never saved.
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def as_tensors(result: Any, given: Mapping[int, tuple[Any, Any]]) -> Any:
    """The result with a tensor for each array. `given` has each tensor and its array, by the array's id."""
    leaves = (
        leaf for leaf in flatten_tree(result)[0] if isinstance(leaf, np.ndarray | np.generic | DeviceArray)
    )
    arrays = {id(leaf): leaf for leaf in leaves if is_supported(leaf.dtype)}
    return with_leaves(result, {key: _tensor_for(array, given) for key, array in arrays.items()})


def _tensor_for(array: Any, given: Mapping[int, tuple[Any, Any]]) -> Any:
    if id(array) in given:
        return given[id(array)][0]
    if isinstance(array, DeviceArray):
        return sys.modules["torch"].from_dlpack(array)
    array = np.asarray(array)
    if array.base is None:
        return from_numpy(array if array.flags.writeable else array.copy())
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        return from_numpy(array.copy())
    for tensor, source in given.values():
        if (
            isinstance(source, np.ndarray)
            and source.dtype == array.dtype
            and np.may_share_memory(source, array)
        ):
            # As PyTorch's own view, it shares the argument's version.
            start = tensor.storage_offset() + (array.ctypes.data - source.ctypes.data) // array.itemsize
            return tensor.as_strided(
                array.shape, [stride // array.itemsize for stride in array.strides], start
            )
    return from_numpy(array if array.flags.writeable else array.copy())


def from_numpy(array: np.ndarray[Any, Any]) -> Any:
    torch = sys.modules["torch"]
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
    return torch.from_numpy(array)
