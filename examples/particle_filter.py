"""Tracks a boat from a radar's noisy ranges and bearings with a particle filter, and draws the track."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import looptc as lt

# Metres, seconds and radians. The radar stands at the origin.
SWEEP = np.dtype([("time", "M8[ms]"), ("range", "f8"), ("bearing", "f8")])
PARTICLE = np.dtype([("x", "f8"), ("y", "f8"), ("vx", "f8"), ("vy", "f8")])
RANGE_NOISE, BEARING_NOISE, ACCELERATION, TOP_SPEED = 25.0, 0.03, 0.2, 8.0
# This share of the echoes comes from waves, anywhere near the boat.
CLUTTER, CLUTTER_SPREAD = 0.08, 8.0
# The picture has this many of the particles, at this many sweeps.
SHOWN_PARTICLES, SHOWN_SWEEPS = 400, 12


@lt.kernel
def track(sweeps, count, rng):
    """The estimated position at each sweep, and a sample of the particles. This is plain NumPy."""
    particles = np.zeros(count, PARTICLE)
    distance = rng.normal(sweeps[0]["range"], RANGE_NOISE, count)
    bearing = rng.normal(sweeps[0]["bearing"], BEARING_NOISE, count)
    particles["x"], particles["y"] = distance * np.cos(bearing), distance * np.sin(bearing)
    particles["vx"], particles["vy"] = rng.uniform(-TOP_SPEED, TOP_SPEED, (2, count))
    weights = np.full(count, 1 / count)
    estimates = np.empty((len(sweeps), 2))
    samples = np.empty((len(sweeps), SHOWN_PARTICLES), PARTICLE)
    before = sweeps[0]["time"]

    for k, sweep in enumerate(sweeps):
        seconds, before = (sweep["time"] - before) / np.timedelta64(1, "s"), sweep["time"]
        for place, speed in (("x", "vx"), ("y", "vy")):
            particles[speed] += rng.normal(0, ACCELERATION * np.sqrt(seconds), count)
            particles[place] += particles[speed] * seconds

        x, y = particles["x"], particles["y"]
        turn = (np.arctan2(y, x) - sweep["bearing"] + np.pi) % (2 * np.pi) - np.pi
        misfit = ((np.hypot(x, y) - sweep["range"]) / RANGE_NOISE) ** 2 + (turn / BEARING_NOISE) ** 2
        weights *= (1 - CLUTTER) * np.exp(-misfit / 2) + CLUTTER / CLUTTER_SPREAD**2
        weights /= weights.sum()
        estimates[k] = weights @ x, weights @ y

        samples[k] = resampled(particles, weights, SHOWN_PARTICLES, rng)
        if 1 / (weights @ weights) < count / 2:
            particles[:] = resampled(particles, weights, count, rng)
            weights[:] = 1 / count
    return estimates, samples


def resampled(particles, weights, count, rng):
    """Systematic resampling: evenly spaced pointers walk along the running total of the weights."""
    chosen = np.empty(count, np.int64)
    offset, source, total = rng.random(), 0, weights[0]
    for k in range(count):
        while total < (k + offset) / count and source < len(weights) - 1:
            source += 1
            total += weights[source]
        chosen[k] = source
    return particles[chosen]


def voyage(count, rng):
    """The boat's true positions on a figure of eight, and the radar's sweeps, which come at uneven times."""
    milliseconds = np.cumsum(rng.integers(1500, 2500, count))
    phase = milliseconds / 1000 * (2 * np.pi / 1000)
    x, y = 700 * np.sin(phase), 750 + 300 * np.sin(2 * phase)
    spread = np.where(rng.random(count) < CLUTTER, CLUTTER_SPREAD, 1)
    spread[0] = 1
    sweeps = np.zeros(count, SWEEP)
    sweeps["time"] = np.datetime64("2025-06-01T09:00") + milliseconds.astype("m8[ms]")
    sweeps["range"] = rng.normal(np.hypot(x, y), RANGE_NOISE * spread)
    sweeps["bearing"] = rng.normal(np.arctan2(y, x), BEARING_NOISE * spread)
    return np.column_stack([x, y]), sweeps


def echoes_of(sweeps):
    return sweeps["range"][:, None] * np.column_stack([np.cos(sweeps["bearing"]), np.sin(sweeps["bearing"])])


def error_of(positions, truth):
    """The root mean square distance."""
    return np.sqrt(((positions - truth) ** 2).sum(axis=1).mean())


def chart(truth, echoes, estimates, samples):
    """Drawn at a pixel to the metre and then halved, which smooths the lines."""
    width, height, radar = 2000, 1400, np.array([1000, 1320])
    picture = Image.new("RGB", (width, height), "white")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(30)

    def pixels(positions):
        return [*map(tuple, radar + np.asarray(positions) * (1, -1))]

    def dots(positions, radius, colour):
        for x, y in pixels(positions):
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)

    for metres in range(250, 1750, 250):
        pen.ellipse((*(radar - metres), *(radar + metres)), outline="gainsboro", width=2)
    for metres in range(250, 1000, 250):
        pen.text((radar[0] + metres + 8, radar[1] - 18), f"{metres} m", "darkgray", font)
    dots([(0, 0)], 12, "black")
    pen.text((radar[0] + 22, radar[1] - 18), "radar", "black", font)
    dots(echoes, 4, "darkgray")
    for sample in samples[:: max(len(samples) // SHOWN_SWEEPS, 1)]:
        dots(np.column_stack([sample["x"], sample["y"]]), 2, "orange")
    pen.line(pixels(truth), "black", 3, "curve")
    pen.line(pixels(estimates), "royalblue", 5, "curve")
    legend = {"true course": "black", "echoes": "darkgray", "particles": "orange", "estimate": "royalblue"}
    for row, (label, colour) in enumerate(legend.items()):
        pen.rectangle((40, 1210 + 40 * row, 64, 1234 + 40 * row), colour)
        pen.text((80, 1204 + 40 * row), label, "black", font)
    return picture.reduce(2)


def timed(function, sweeps, options):
    started = time.perf_counter()
    result = function(sweeps, options.particles, np.random.default_rng([options.seed, 1]))
    return result, time.perf_counter() - started


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default="track.png", help="default: %(default)s")
    parser.add_argument("-n", "--particles", type=int, default=5000, help="default: %(default)s")
    parser.add_argument("--sweeps", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    options = parser.parse_args(arguments)
    if min(options.particles, options.sweeps) < 2 or options.seed < 0:
        parser.error("--particles and --sweeps must be 2 or more, and --seed 0 or more")
    if Image.registered_extensions().get(options.output.suffix.lower()) not in Image.SAVE:
        sys.exit(
            f"error: cannot write {options.output}: end its name with a picture's extension, such as .png"
        )

    truth, sweeps = voyage(options.sweeps, np.random.default_rng([options.seed, 0]))
    _, first = timed(track, sweeps, options)
    (estimates, samples), ours = timed(track, sweeps, options)
    (expected, _), pythons = timed(track.__wrapped__, sweeps, options)
    echoes = echoes_of(sweeps)
    print(f"Echoes    {error_of(echoes, truth):.1f} m from the boat")
    print(f"Estimate  {error_of(estimates, truth):.1f} m from the boat")
    print(f"Result    agrees with Python to {np.abs(estimates - expected).max():.1e} m")
    print(f"Python    {pythons:.3f} s")
    print(f"looptc    {ours:.3f} s, {pythons / ours:.1f} times as fast (the first call took {first:.2f} s)")
    try:
        chart(truth, echoes, estimates, samples).save(options.output)
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot write {options.output}: {getattr(error, 'strerror', None) or error}")
    print(f"Picture   {options.output}")


if __name__ == "__main__":
    main()
