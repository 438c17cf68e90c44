"""Convolutions, signal processing, optimisers and models, written for NumPy alone."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import blobs, distributions, new, regression

NETS = "numpy_ml.neural_nets"


def convolution(rng):
    return rng.normal(size=(2, 9, 11, 3)), rng.normal(size=(3, 3, 3, 4)), 2, 1


def step(name):
    return lambda rng: (
        new(f"{NETS}.optimizers:{name}", clip_norm=110.0),
        *rng.normal(size=(2, 120, 100)),
        "W",
    )


def passes(name, shape, *args):
    """The forward and backward passes of a layer, for a batch of that shape."""

    def forward(rng):
        return new(f"{NETS}.layers.layers:{name}", *args), rng.normal(size=shape)

    def backward(rng):
        layer, batch = forward(rng)
        return layer, rng.normal(size=layer.forward(batch).shape)

    return {f"{name}.forward": forward, f"{name}.backward": backward}


def hidden_chain(rng):
    tables = (distributions(rng, *shape) for shape in ((5, 5), (5, 7), (5,)))
    return new("numpy_ml.hmm.hmm:MultinomialHMM", *tables), rng.integers(7, size=(1, 200))


def factorisation(name):
    """It starts near the answer, with unit columns, since other starts can magnify rounding."""

    def inputs(rng):
        left, right = rng.random((80, 4)), rng.random((4, 60))
        left /= np.linalg.norm(left, axis=0)
        model = new(f"numpy_ml.factorization.factors:{name}", 4, max_iter=5)
        return model, left @ right + rng.random((80, 60)) / 99, left, right, 2, True

    return inputs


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
        f"{NETS}.optimizers.optimizers": {
            f"{name}.update": step(name) for name in ("SGD", "AdaGrad", "RMSProp", "Adam")
        },
        f"{NETS}.layers.layers": {
            **passes("FullyConnected", (128, 100), 80, "ReLU"),
            **passes("BatchNorm1D", (128, 100)),
            **passes("LayerNorm1D", (128, 100)),
            **passes("Pool2D", (2, 12, 12, 3), (2, 2), 2),
            "LSTMCell.forward": lambda rng: (
                new(f"{NETS}.layers.layers:LSTMCell", 50),
                rng.normal(size=(64, 40)),
            ),
        },
        "numpy_ml.gmm.gmm": {
            "GMM.fit": lambda rng: (
                new("numpy_ml.gmm.gmm:GMM", 3, 1),
                rng.uniform(-5, 10, (90, 3)),
                3,
                1e-3,
                True,
            ),
        },
        "numpy_ml.hmm.hmm": {
            "MultinomialHMM.log_likelihood": hidden_chain,
            "MultinomialHMM.decode": hidden_chain,
        },
        "numpy_ml.factorization.factors": {
            f"{name}.fit": factorisation(name) for name in ("VanillaALS", "NMF")
        },
        "numpy_ml.linear_models.ridge": {
            "RidgeRegression.fit": lambda rng: (
                new("numpy_ml.linear_models.ridge:RidgeRegression"),
                *regression(rng),
            ),
        },
        "numpy_ml.linear_models.logistic": {
            "LogisticRegression.fit": lambda rng: (
                new("numpy_ml.linear_models.logistic:LogisticRegression"),
                *blobs(rng, 500, 10, 2),
                0.1,
                1e-7,
                40,
            ),
        },
        "numpy_ml.preprocessing.general": {
            "minibatch": lambda rng: (rng.normal(size=(900, 4)),),
            "Standardizer.fit": lambda rng: (
                new("numpy_ml.preprocessing.general:Standardizer"),
                rng.normal(size=(900, 20)),
            ),
            "OneHotEncoder.transform": lambda rng: (
                new("numpy_ml.preprocessing.general:OneHotEncoder"),
                rng.choice(list("abcd"), 900).tolist(),
                list("abcd"),
            ),
        },
    },
    initialised=tuple(
        f"{NETS}.{name}"
        for name in ("activations", "initializers", "optimizers", "schedulers", "utils", "wrappers")
    ),
)
