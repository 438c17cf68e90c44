"""The cotangent of a convolution's image, as a convolution.

    d_windows[i, k] = sum(dy[f, i] * w[f, k], f)
    dx[j] = sum(d_windows[j - k, k], k)            ->   dx[j] = sum(padded_dy[f, j - k] * w[f, k], (f, k))

The left form would store a cotangent for every tap, and give the lanes of its product to the few taps.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from looptc.graph import nodes
from looptc.graph.builder import GraphBuilder
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Dim
from looptc.symbolic.index import Index


def overlap_added_product(
    builder: GraphBuilder,
    given: Node,
    names: Sequence[str],
    box: Mapping[str, Dim],
    solved: Mapping[str, Index],
) -> Node | None:
    """The sum of `given`, whose axes are `names`, at the subscripts `solved` for the first axes of `box`.

    It is over the other axes, and leaves out what is out of range. None unless `given` is a matrix product.
    """
    if isinstance(given.operation, nodes.TransposeView):
        names = [names[given.operation.axes.index(axis)] for axis in range(len(names))]
        given = given.inputs[0]
    if not (isinstance(given.operation, nodes.Reduce) and given.operation.name == "sum"):
        return None
    product, kept = given.inputs[0], iter(names)
    axes = [
        f"{max(names, key=len)}_{k}" if k in given.operation.axes else next(kept)
        for k in range(len(product.shape))
    ]
    extents = dict(zip(axes, product.shape, strict=True))
    factors = [
        (x.inputs[0], [axes[k] for k in x.operation.axes])
        for x in product.inputs
        if isinstance(x.operation, nodes.Broadcast)
    ]
    taps = {name: sorted(at.variables - {name}) for name, at in solved.items()}
    margins = {name: sum(extents[tap] - 1 for tap in own) for name, own in taps.items()}
    is_plain = all(
        not at.offset and box[name] == extents[name] + margins[name] for name, at in solved.items()
    )
    has_zeros = all(any(name in own for _, own in factors) for name in solved if taps[name])
    if not (
        product.operation == nodes.Elementwise("multiply") and len(factors) == 2 and is_plain and has_zeros
    ):
        return None
    whole = {**box, **{name: extent for name, extent in extents.items() if name not in box}}

    def slid(factor: Node, own: Sequence[str]) -> Node:
        starts = tuple(margins.get(name, 0) for name in own)
        zeros = builder.full(
            tuple(n + 2 * x for n, x in zip(factor.shape, starts, strict=True)), factor.dtype.type(0)
        )
        at = [solved.get(name, Index.of(name)) + start for name, start in zip(own, starts, strict=True)]
        used = {name: extent for name, extent in whole.items() if any(name in x.variables for x in at)}
        seen = builder.reindex(builder.update(zeros, starts, [1] * len(own), factor), used, at)
        return builder.broadcast(seen, tuple(whole.values()), [list(whole).index(name) for name in used])

    left, right = (slid(*factor) for factor in factors)
    return builder.sum_of_products(left, right, range(len(solved), len(whole)))
