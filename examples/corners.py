"""Finds the Harris corners of a photograph with compiled NumPy code, and saves the marked picture."""

import argparse
import sys
import time
import timeit
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps, UnidentifiedImageError
from skimage import data, feature

import looptc as lt

# The gradient and the window each take one pixel from every edge.
MARGIN = 2
# Corners lie this many pixels apart at least, and are this strong at least, as a share of the strongest.
SPACING = 8
WEAKEST = 0.01
# Compiled code may differ from NumPy by float32 rounding: this share of the largest response.
TOLERANCE = 1e-5


def harris(image):
    """The corner response of each pixel that is `MARGIN` or more from the edge. This is plain NumPy."""

    def box(a):
        rows = a[:-2] + a[1:-1] + a[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    down = image[:-2] + 2.0 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2.0 * image[:, 1:-1] + image[:, 2:]
    dx = down[:, 2:] - down[:, :-2]
    dy = across[2:] - across[:-2]
    xx, yy, xy = box(dx * dx), box(dy * dy), box(dx * dy)
    return xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)


def read_photograph(path):
    """The picture in 8-bit colour, upright, with white behind any transparent parts."""
    with Image.open(path) as file:
        picture = ImageOps.exif_transpose(file)
    if picture.mode == "F" or picture.mode.startswith("I"):
        # Pillow would clip deep samples at 255, so stretch their range to 8 bits.
        samples = np.nan_to_num(np.asarray(picture, np.float64), posinf=0, neginf=0)
        stretched = (samples - samples.min()) * (255 / (np.ptp(samples) or 1))
        picture = Image.fromarray(stretched.round().astype(np.uint8))
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def strongest_corners(response, count):
    """Their rows and columns in the picture."""
    threshold = WEAKEST * max(response.max(), 0)
    peaks = feature.peak_local_max(
        response, min_distance=SPACING, threshold_abs=threshold, exclude_border=False, num_peaks=count
    )
    return peaks + MARGIN


def mark(picture, corners):
    marked = picture.copy()
    pen = ImageDraw.Draw(marked)
    radius = max(4, max(picture.size) // 150)
    for row, column in corners:
        bounds = column - radius, row - radius, column + radius, row + radius
        pen.ellipse(bounds, outline="lime", width=radius // 2)
    return marked


def milliseconds(function, image):
    return 1000 * min(timeit.repeat(lambda: function(image), number=1, repeat=10))


def outline(schedule):
    """Each loop once, without its statements."""
    loops = {line.split()[1]: line for line in str(schedule).splitlines() if line.lstrip().startswith("for ")}
    return "\n".join(loops.values())


def find_corners(picture, count):
    """Compiles `harris` for the picture, and reports on the way. Gives the corners, and the schedule."""
    image = np.asarray(picture.convert("L"), np.float32) / 255

    started = time.perf_counter()
    schedule = lt.jit(harris).lower(image).auto_schedule()
    compiled = schedule.compile()
    compile_seconds = time.perf_counter() - started

    response, expected = compiled(image), harris(image)
    difference = np.abs(response - expected).max() / (np.abs(expected).max() or 1)
    if not difference <= TOLERANCE:
        sys.exit(f"error: the result differs from NumPy's by {difference:.1e} of the largest response")
    ours, numpys = milliseconds(compiled, image), milliseconds(harris, image)
    print(f"Picture  {picture.width} x {picture.height} pixels")
    print(f"Result   agrees with NumPy to {difference:.1e} of the largest response")
    print(f"NumPy    {numpys:.3f} ms")
    print(f"looptc   {ours:.3f} ms, {numpys / ours:.1f} times as fast (compiled in {compile_seconds:.2f} s)")
    return strongest_corners(response, count), schedule


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", type=Path, help="default: one that scikit-image bundles")
    parser.add_argument("-o", "--output", type=Path, default="corners.png", help="default: %(default)s")
    parser.add_argument("-n", "--count", type=int, default=200, help="most corners (default: %(default)s)")
    parser.add_argument("--loops", action="store_true", help="print the whole loop nest")
    options = parser.parse_args(arguments)
    source, output = options.photograph, options.output
    if options.count < 1:
        parser.error("--count must be 1 or more")

    try:
        picture = Image.fromarray(data.camera()).convert("RGB") if source is None else read_photograph(source)
    except UnidentifiedImageError:
        sys.exit(f"error: cannot read {source}: it is not a picture in a known format, such as PNG or JPEG")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        sys.exit(f"error: cannot read {source}: {getattr(error, 'strerror', None) or error}")
    if min(picture.size) <= 2 * MARGIN:
        sys.exit(f"error: {source} is too small: each side needs {2 * MARGIN + 1} pixels or more")
    if source is not None and output.exists() and output.samefile(source):
        sys.exit(f"error: the marked picture would replace {source}: choose another --output")
    if Image.registered_extensions().get(output.suffix.lower()) not in Image.SAVE:
        sys.exit(f"error: cannot write {output}: end its name with a picture's extension, such as .png")

    try:
        corners, schedule = find_corners(picture, options.count)
    except lt.Error as error:
        sys.exit(f"error: {error}")
    try:
        mark(picture, corners).save(output)
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot write {output}: {getattr(error, 'strerror', None) or error}")
    print(f"Corners  {len(corners)}, marked in {output}")
    if options.loops:
        print(f"\n{schedule}")
    else:
        print(f"\nAll of `harris` became one loop nest. --loops shows all of it.\n\n{outline(schedule)}")


if __name__ == "__main__":
    main()
