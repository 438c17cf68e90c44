"""Finds where a pollutant leaks, and how fast it spreads, from the readings of a few sensors downwind.

The simulation is plain NumPy. `lt.value_and_grad` differentiates it for `scipy.optimize.minimize`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.optimize import minimize

import looptc as lt

SIDE, STEPS, WIND = 64, 600, 0.08
ROWS, COLUMNS = np.array([14, 22, 30, 38, 46, 20, 42]), np.array([44, 52, 46, 54, 42, 34, 32])
# The leak's row and column as shares of the side, and the diffusivity.
TRUTH, GUESS = np.array([0.40, 0.22, 0.12]), np.array([0.65, 0.40, 0.05])
BOUNDS = [(0.1, 0.9), (0.1, 0.9), (0.02, 0.2)]
_ZOOM = 8


def simulate(parameters):
    """The last concentrations, and what the sensors read at each step."""
    row, column, diffusivity = parameters
    at = np.arange(SIDE) / SIDE
    source = np.exp(-((at[:, None] - row) ** 2 + (at - column) ** 2) / 0.002)
    air, readings = np.zeros((SIDE, SIDE)), np.zeros((STEPS, len(ROWS)))
    for step in range(STEPS):
        inner, west = air[1:-1, 1:-1], air[1:-1, :-2]
        around = air[:-2, 1:-1] + air[2:, 1:-1] + west + air[1:-1, 2:]
        inner += diffusivity * (around - 4 * inner) + WIND * (west - inner) + 0.05 * source[1:-1, 1:-1]
        readings[step] = air[ROWS, COLUMNS]
    return air, readings


def misfit(parameters, measured):
    return ((simulate(parameters)[1] - measured) ** 2).mean()


def chart(air, path):
    """The fitted plume, the sensors, the optimiser's guesses, and a ring at the true leak."""
    shade = (air / air.max())[..., None] ** 0.7
    colours = (1 - shade) * [250, 250, 245] + shade * [20, 90, 160]
    picture = Image.fromarray(colours.astype(np.uint8)).resize((SIDE * _ZOOM,) * 2, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)

    def point(row, column):
        return (column + 0.5) * _ZOOM, (row + 0.5) * _ZOOM

    for sensor in zip(ROWS, COLUMNS, strict=True):
        draw.regular_polygon((*point(*sensor), 6), 4, fill="black")
    draw.line([point(*guess[:2] * SIDE) for guess in path], "darkorange", 3)
    draw.regular_polygon((*point(*TRUTH[:2] * SIDE), 10), 24, outline="crimson", width=3)
    draw.text((8, 8), "squares: sensors    line: the guesses    ring: the true leak", "black")
    return picture


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default="leak.png", help="default: %(default)s")
    output = parser.parse_args(arguments).output
    readings = simulate(TRUTH)[1]
    measured, path = readings + np.random.default_rng(0).normal(0, 0.02, readings.shape), [GUESS]
    objective = lt.value_and_grad(misfit)
    fit = minimize(objective, GUESS, (measured,), jac=True, bounds=BOUNDS, callback=lambda x: path.append(x))
    for name, found, true in zip(("Row", "Column", "Diffusivity"), fit.x, TRUTH, strict=True):
        print(f"{name:12} {found:.3f}, and truly {true:.3f}")
    print(f"Gradients    {fit.nfev}")
    try:
        chart(simulate(fit.x)[0], path).save(output)
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot write {output}: {getattr(error, 'strerror', None) or error}")
    print(f"Picture      {output}")


if __name__ == "__main__":
    main()
