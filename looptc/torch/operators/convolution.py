"""Convolutions of any rank, transposed ones, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from looptc.frontend.numpy.namespace import xp
from looptc.torch.operators.registry import Expected, aten, lowers
from looptc.torch.operators.windows import Slide, slides, transposed, windows


def _contract(formula: str, left: Any, right: Any, groups: int, rank: int) -> Any:
    """`np.einsum`, in which `p` stands for a pixel's axes and `t` for a tap's. A `g` parts the next axis."""
    terms = formula.replace("p", "xyz"[:rank]).replace("t", "ijk"[:rank]).replace("->", ",").split(",")
    if groups == 1:
        return xp.einsum("{},{}->{}".format(*terms).replace("g", ""), left, right)

    def parted(x: Any, axis: int) -> Any:
        return xp.reshape(x, (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))

    first, second, last = (term.index("g") for term in terms)
    result = xp.einsum("{},{}->{}".format(*terms), parted(left, first), parted(right, second))
    return xp.reshape(
        result, (*result.shape[:last], groups * result.shape[last + 1], *result.shape[last + 2 :])
    )


def _forward(x: Any, weight: Any, axes: Sequence[Slide], groups: int, shape: Sequence[Any]) -> Any:
    return _contract("ngcpt,gfct->ngfp", windows(x, axes, shape[2:]), weight, groups, len(axes))


def _backward(y: Any, weight: Any, axes: Sequence[Slide], groups: int, shape: Sequence[Any]) -> Any:
    def combine(seen: list[Any], taps: tuple[slice, ...], place: tuple[slice, ...]) -> Any:
        return _contract("ngfpt,gfct->ngcp", seen[0], weight[..., *taps], groups, len(axes))

    return transposed([y], axes, shape, combine, y.dtype)


def _slides(weight: Any, *options: Sequence[int]) -> list[Slide]:
    return slides([int(extent) for extent in weight.shape[2:]], *options)


def _is_batched(x: Any, weight: Any) -> bool:
    return bool(x.ndim == weight.ndim and x.is_floating_point())


@lowers(aten.convolution.default, accepts=lambda x, weight, *_: _is_batched(x, weight))
def _convolution(out: Expected, x: Any, weight: Any, bias: Any, *options: Any) -> Any:
    *steps, is_transposed, _, groups = options
    result = (_backward if is_transposed else _forward)(x, weight, _slides(weight, *steps), groups, out.shape)
    return result if bias is None else result + xp.reshape(bias, (-1, *[1] * (x.ndim - 2)))


@lowers(aten.convolution_backward.default, accepts=lambda y, x, weight, *_: _is_batched(x, weight))
def _gradients(out: Expected, y: Any, x: Any, weight: Any, bias_shape: Any, *options: Any) -> Any:
    *steps, is_transposed, _, groups, wanted = options
    axes, (image, outputs) = _slides(weight, *steps), (y, x) if is_transposed else (x, y)
    return (
        (_forward if is_transposed else _backward)(y, weight, axes, groups, x.shape) if wanted[0] else None,
        _contract("ngcpt,ngfp->gfct", windows(image, axes, outputs.shape[2:]), outputs, groups, len(axes)),
        xp.sum(y, (0, *range(2, y.ndim))),
    )
