"""Convolutions and signal processing, written for NumPy alone."""

from benchmarks.outside.catalogue import Repository


def convolution(rng):
    return rng.normal(size=(2, 9, 11, 3)), rng.normal(size=(3, 3, 3, 4)), 2, 1


REPOSITORY = Repository(
    "https://github.com/ddbourgin/numpy-ml",
    "b0359af5285fbf9699d64fd5ec059493228af03e",
    {
        "numpy_ml.neural_nets.utils.utils": {"conv2D": convolution, "conv2D_naive": convolution},
        "numpy_ml.preprocessing.dsp": {
            "DCT": lambda rng: (rng.normal(size=31),),
            "autocorrelate1D": lambda rng: (rng.normal(size=31),),
            "mel_filterbank": lambda rng: (64, 8),
        },
    },
    unneeded=("numpy_ml.utils",),
)
