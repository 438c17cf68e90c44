"""From Dynamo's graph, through AOT autograd and PyTorch's decompositions, to graphs that call kernels."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from looptc.torch.operators import LOWERINGS
from looptc.torch.partition import with_kernels

aten = torch.ops.aten

# These belong to the core set, but the partitioner chooses better what to save if it sees their parts.
_ALSO_DECOMPOSED = [
    *(getattr(aten, f"_{name}") for name in ("softmax", "log_softmax")),
    *(aten.gelu, aten.elu, aten.leaky_relu, aten.hardtanh),
    *(aten.native_layer_norm, aten.native_layer_norm_backward),
    *(aten.native_group_norm, aten.native_group_norm_backward),
    *(aten.native_batch_norm, aten.native_batch_norm_backward),
    *(aten._native_batch_norm_legit, aten._native_batch_norm_legit_functional),
    aten._native_batch_norm_legit_no_training,
    aten.linalg_vector_norm,
]


class Backend:
    """`left_to_pytorch` counts, by name, the operators of the graphs so far that PyTorch itself runs."""

    def __init__(self) -> None:
        self.left_to_pytorch = Counter[str]()

    def __call__(self, graph: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        compiled: Callable[..., Any] = aot_autograd(
            fw_compiler=self._compile,
            decompositions=_decompositions(),
            partition_fn=min_cut_rematerialization_partition,
        )(graph, example_inputs)
        return compiled

    def _compile(self, graph: GraphModule, example_inputs: Sequence[Any]) -> Any:
        return make_boxed_func(with_kernels(graph, self.left_to_pytorch).forward)


@functools.cache
def _decompositions() -> dict[Any, Any]:
    table = {**core_aten_decompositions(), **get_decompositions(_ALSO_DECOMPOSED)}
    own = {operator: rule for operator, rule in table.items() if operator.overloadpacket not in LOWERINGS}
    return own | {aten.native_dropout.default: _dropout}


def _dropout(x: Any, probability: float, train: bool | None) -> Any:
    """The mask is drawn as eager PyTorch draws it. It does not wait for `x`, so it parts no kernel."""
    if train is False or not 0 < probability < 1 or x.device.type != "cpu" or not x.is_contiguous():
        return NotImplemented
    mask = aten.bernoulli.p(torch.empty(x.shape, dtype=torch.bool), 1 - probability)
    return x * mask * (1 / (1 - probability)), mask
