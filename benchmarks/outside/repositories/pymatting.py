"""Image filters, a k-d tree and an incomplete Cholesky factorisation."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import LONGER, WIDER

HEIGHT, WIDTH, POINTS, UNKNOWNS = 11 * WIDER, 13 * WIDER, 80 * LONGER, 20 * LONGER
PIXELS = HEIGHT * WIDTH


def image(rng, dtype=np.float32):
    return rng.random((HEIGHT, WIDTH, 3), dtype)


def trimap(rng):
    return rng.choice(np.float32([0, 0.5, 1]), (HEIGHT, WIDTH))


def blank_layers():
    """A foreground, a background and an alpha."""
    return *np.zeros((2, HEIGHT, WIDTH, 3), np.float32), np.zeros((HEIGHT, WIDTH), np.float32)


def unbuilt_tree(rng):
    links = [np.zeros(64 * LONGER, int) for _ in range(5)]
    bounds, splits = np.zeros((64 * LONGER, 2, 3), np.float32), np.zeros(64 * LONGER, np.float32)
    return *links, bounds, splits, rng.random((POINTS, 3), np.float32), np.arange(POINTS), 8


def tree_and_queries(rng):
    from pymatting.util.kdtree import _make_tree

    arguments = unbuilt_tree(rng)
    _make_tree(*arguments)
    results = np.zeros((10 * LONGER, 4), int), np.zeros((10 * LONGER, 4), np.float32)
    return *arguments[:8], rng.random((10 * LONGER, 3), np.float32), *results, 4


def compressed_columns(matrix):
    columns, rows = np.nonzero(matrix.T)
    return matrix[rows, columns], rows, np.searchsorted(columns, np.arange(len(matrix) + 1))


def banded(rng):
    offsets = np.abs(np.subtract.outer(np.arange(UNKNOWNS), np.arange(UNKNOWNS)))
    noise = rng.random((UNKNOWNS, UNKNOWNS))
    return np.isin(offsets, (1, 5)) * (noise + noise.T) + 9 * np.eye(UNKNOWNS)


def factorisation(rng):
    factor = np.zeros(20 * UNKNOWNS), np.zeros(20 * UNKNOWNS, int), np.zeros(UNKNOWNS + 1, int)
    return UNKNOWNS, *compressed_columns(banded(rng)), *factor, 1e-3, 0.0, 20 * UNKNOWNS, 0.0, True


def triangular_system(rng):
    return *compressed_columns(np.tril(banded(rng))), rng.random(UNKNOWNS), UNKNOWNS


def laplacian(rng):
    matrix = np.zeros((PIXELS, 5, 5)), np.zeros(PIXELS * 25, int), np.zeros(PIXELS + 1, int)
    return image(rng, float), 1e-3, 1, *matrix, rng.random((HEIGHT, WIDTH)) < 0.8


def box(rng):
    return rng.random((HEIGHT, WIDTH)), 2


REPOSITORY = Repository(
    "https://github.com/pymatting/pymatting",
    "35c41599769151842283cb6898631ae3843fc86c",
    {
        "pymatting.util.kdtree": {"_make_tree": unbuilt_tree, "_find_knn": tree_and_queries},
        "pymatting.util.boxfilter": {"boxfilter_rows_same": box, "boxfilter_rows_full": box},
        "pymatting.util.distance": {"distance_transform": lambda rng: (rng.random((HEIGHT, WIDTH)) < 0.7,)},
        "pymatting.preconditioner.ichol": {
            "_ichol": factorisation,
            "_backsub_L_csc_inplace": triangular_system,
            "_backsub_LT_csc_inplace": triangular_system,
        },
        "pymatting.laplacian.cf_laplacian": {"_cf_laplacian": laplacian},
        "pymatting.laplacian.rw_laplacian": {"_rw_laplacian": lambda rng: (image(rng, float), 0.5, 1)},
        "pymatting.foreground.estimate_foreground_ml": {
            "_estimate_fb_ml": lambda rng: (image(rng), trimap(rng), 0.01, 2, 1, 4, 1.0),
        },
        "pymatting.alpha.estimate_alpha_sm": {
            "expand_trimap": lambda rng: (trimap(rng), trimap(rng), image(rng), 2, 0.4),
            "sample_gathering": lambda rng: (
                *blank_layers(),
                image(rng),
                trimap(rng),
                4,
                3.0,
                2.0,
                1.0,
                4.0,
                1,
            ),
            "sample_refinement": lambda rng: (
                *blank_layers(),
                image(rng),
                image(rng),
                image(rng),
                trimap(rng),
                2,
            ),
            "local_smoothing": lambda rng: (
                *blank_layers(),
                *(image(rng), image(rng), trimap(rng), image(rng), trimap(rng)),
                *(2, 2, 2, 1.0, 0.1, 1.0),
            ),
        },
    },
    unneeded=("PIL",),
)
