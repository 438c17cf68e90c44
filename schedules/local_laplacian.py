"""A local Laplacian filter, which raises an image's detail without haloes at its edges.

The image is remapped about each of `LEVELS` brightnesses, and each of those gets a pyramid. A pixel of the
result's pyramid is taken from the two whose brightness is nearest its own. Reads are clamped at the edges.
"""

from typing import Any

import numpy as np

import looptc as lt

LEVELS = 8
SCALES = 6
STRIP = 32
DETAIL = np.float32(1)


def shrunk(image: Any, name: str) -> Any:
    """Half the size, by the filter 1 3 3 1 along the last two axes."""
    *leading, height, width = image.shape

    def taps(read: Any, at: Any, size: int) -> Any:
        a, b, c, d = (read(np.clip(2 * at + k, 0, size - 1)) for k in (-1, 0, 1, 2))
        return (a + 3 * (b + c) + d) / 8

    rows = lt.compute(
        (*leading, height // 2, width),
        lambda k, y, x: taps(lambda v: image[k, v, x], y, height),
        f"{name}_rows",
    )
    return lt.compute(
        (*leading, height // 2, width // 2), lambda k, y, x: taps(lambda u: rows[k, y, u], x, width), name
    )


def enlarged(image: Any, k: Any, y: Any, x: Any) -> Any:
    """The image's value at a pixel of one twice its size."""

    def taps(read: Any, at: Any, size: int) -> Any:
        low, high = read(np.maximum((at - 1) // 2, 0)), read(np.minimum((at + 1) // 2, size - 1))
        return low + (high - low) * (np.float32(0.75) - np.float32(0.5) * (at % 2).astype(np.float32))

    return taps(lambda v: taps(lambda u: image[k, v, u], x, image.shape[2]), y, image.shape[1])


@lt.jit
def local_laplacian(image: Any) -> Any:
    """The image has values from 0 to 1, and sides that are multiples of `2 ** SCALES`."""

    def remapped(k: Any, y: Any, x: Any) -> Any:
        distance = image[y, x] * (LEVELS - 1) - k.astype(np.float32)
        return image[y, x] + DETAIL / (LEVELS - 1) * distance * np.exp(distance * distance * np.float32(-0.5))

    plain, stack = [image[None]], [lt.compute((LEVELS, *image.shape), remapped, "remapped")]
    for scale in tuple(range(1, SCALES)):
        plain.append(shrunk(plain[-1], f"plain{scale}"))
        stack.append(shrunk(stack[-1], f"stack{scale}"))

    def layer(scale: int, coarser: Any) -> Any:
        def band(k: Any, y: Any, x: Any) -> Any:
            own = stack[scale][k, y, x] if scale else remapped(k, y, x)
            return own if coarser is None else own - enlarged(stack[scale + 1], k, y, x)

        def pixel(y: Any, x: Any) -> Any:
            level = plain[scale][0, y, x] * (LEVELS - 1)
            k = np.clip(level.astype(np.int32), 0, LEVELS - 2)
            low, high = band(k, y, x), band(k + 1, y, x)
            detail = low + (high - low) * (level - k.astype(np.float32))
            return detail if coarser is None else detail + enlarged(coarser[None], 0, y, x)

        return lt.compute(plain[scale].shape[1:], pixel, f"result{scale}")

    result = None
    for scale in tuple(range(SCALES))[::-1]:
        result = layer(scale, result)
    return result


def apply(s: Any) -> None:
    for block in s.blocks:
        if block.startswith(("plain", "stack")) and not block.endswith("rows"):
            _shrink_in_strips(s, block)
        elif block.startswith("result"):
            _in_pairs(s, block)


def _shrink_in_strips(s: Any, block: str) -> None:
    """A row of the first pass lives only until the second has read it, and so does the remapped image."""
    level, y, _ = s.loops(block)
    strip, y = s.split(y, STRIP)
    s.compute_at(f"{block}_rows", y)
    producers = [f"{block}_rows"]
    if block == "stack1":
        producers.append("remapped")
        s.compute_at("remapped", y)
        s.store_at("remapped", strip)
    for name in (block, *producers):
        s.vectorize(s.loops(name)[-1], 32)
    s.parallel(level)
    s.parallel(strip)


def _in_pairs(s: Any, block: str) -> None:
    """Even and odd pixels go apart, so that each reads the coarser image at neighbouring places."""
    y, x = s.loops(block)
    pairs, parity = s.split(x, 2)
    s.unroll(parity)
    s.vectorize(pairs, 16)
    s.parallel(y)
