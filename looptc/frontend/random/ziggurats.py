"""Measures the layers of NumPy's ziggurats, which it does not export, by giving it words of our choice."""

from __future__ import annotations

import numpy as np

from looptc.graph.nodes import NDArray

_LAYERS = 256
# A layer's bound is the ratio of two rounded widths, so it may be a few units too high.
_MARGIN = 16


def ziggurat_table(is_normal: bool) -> NDArray:
    """For each layer, a size under which a draw surely takes one word, and the bits of what scales that size.

    A layer that does not behave so gets the bound 0, which leaves all its draws to NumPy.
    """
    engine = np.random.SFC64(0)
    generator, state = np.random.Generator(engine), engine.state
    draw = generator.standard_normal if is_normal else generator.standard_exponential
    layer_shift, size_shift, sizes = (0, 9, 2**52) if is_normal else (3, 11, 2**53)

    def probe(layer: int, size: int) -> tuple[float, bool]:
        """SFC64's next word is the sum of its first two and its counter."""
        state["state"]["state"][:] = np.array([layer << layer_shift | size << size_shift, 0, 1, 0], np.uint64)
        engine.state = state
        return draw(), engine.state["state"]["state"][3] == 1

    widths = np.array([probe(layer, 1)[0] for layer in range(_LAYERS)])
    table = np.stack([np.zeros(_LAYERS, np.int64), widths.view(np.int64)], axis=1)
    for layer, width in enumerate(widths):
        bound = int(widths[layer - 1] / width * sizes) - _MARGIN if width else 0
        if 0 < bound <= sizes and probe(layer, bound - 1) == ((bound - 1) * width, True):
            table[layer, 0] = bound
    return table
