"""Solves Poisson's equation on a square by conjugate gradients, with the whole iteration in native code."""

import argparse
import time

import numpy as np

import looptc as lt


def laplacian(u):
    """Minus the five-point Laplacian, with zeros beyond the edges."""
    padded = np.pad(u, 1)
    return 4 * u - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


def solve(load, tolerance, most_steps):
    """The `u` with `laplacian(u) == load`, and the number of steps taken. Uncompiled, it is plain NumPy."""
    start = (load * load).sum()

    def is_unfinished(state):
        *_, error, steps = state
        return (error > tolerance**2 * start) & (steps < most_steps)

    def step(state):
        u, residual, direction, error, steps = state
        response = laplacian(direction)
        length = error / (direction * response).sum()
        residual = residual - length * response
        new_error = (residual * residual).sum()
        return (
            u + length * direction,
            residual,
            residual + new_error / error * direction,
            new_error,
            steps + 1,
        )

    u, *_, steps = lt.while_loop(is_unfinished, step, (np.zeros_like(load), load, load, start, 0))
    return u, steps


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200, help="grid points along a side (default: 200)")
    parser.add_argument("--tolerance", type=float, default=1e-8, help="relative residual (default: 1e-8)")
    options = parser.parse_args()
    if options.size < 1:
        parser.error("--size must be 1 or more")
    if not 0 < options.tolerance < 1:
        parser.error("--tolerance must lie between 0 and 1")

    load = np.random.default_rng(0).standard_normal((options.size, options.size))
    arguments = load, options.tolerance, 10 * options.size
    compiled = lt.jit(solve)
    _, first_seconds = timed(compiled, *arguments)
    for name, function in (("NumPy", solve), ("looptc", compiled)):
        (u, steps), seconds = timed(function, *arguments)
        residual = np.linalg.norm(laplacian(u) - load) / np.linalg.norm(load)
        print(f"{name:8} {steps} steps, residual {residual:.1e}, {seconds * 1e3:.1f} ms")
    print(f"The first call, which compiled, took {first_seconds:.2f} s.")


if __name__ == "__main__":
    main()
