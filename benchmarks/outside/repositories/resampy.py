"""Band-limited interpolation, whose loop bounds come from floats."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import LONGER


def resampling(rng):
    window = np.sinc(np.linspace(0, 4, 129))
    return (
        rng.normal(size=80 * LONGER),
        np.arange(60 * LONGER) / 0.75,
        window,
        np.diff(window, append=0),
        32,
        0.75,
        np.zeros(60 * LONGER),
    )


REPOSITORY = Repository(
    "https://github.com/bmcfee/resampy",
    "67263d6fc03028d24b69e775a77d12265c7295d9",
    {"resampy.interpn": {"_resample_loop": resampling}},
)
