"""Optimisers, layers and models that keep their state in attributes and draw from `np.random`."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import after, blobs, new, regression

OPTIMIZERS = "mlfromscratch.deep_learning.optimizers"
LAYERS = "mlfromscratch.deep_learning.layers"
SUPERVISED = "mlfromscratch.supervised_learning"
UNSUPERVISED = "mlfromscratch.unsupervised_learning"


def step(name):
    return lambda rng: (new(f"{OPTIMIZERS}:{name}"), *rng.normal(size=(2, 120, 100)))


def passes(name, shape, *args):
    """The forward and backward passes of a layer, for a batch of that shape."""

    def forward(rng):
        layer = new(f"{LAYERS}:{name}", *args)
        layer.set_input_shape(shape[1:])
        if hasattr(layer, "initialize"):
            layer.initialize(new(f"{OPTIMIZERS}:Adam"))
        return layer, rng.normal(size=shape)

    def backward(rng):
        layer, batch = forward(rng)
        return layer, rng.normal(size=layer.forward_pass(batch).shape)

    return {f"{name}.forward_pass": forward, f"{name}.backward_pass": backward}


def supervised(name, *args):
    return new(f"{SUPERVISED}.{name}", *args)


def clustering(name, *args):
    return lambda rng: (new(f"{UNSUPERVISED}.{name}", *args), blobs(rng, 120, 4)[0])


def two_classes(rng, rows=400, columns=10):
    return blobs(rng, rows, columns, 2)


def signed_classes(rng):
    points, labels = two_classes(rng, 60, 4)
    return points, 2 * labels - 1


def one_hot_classes(rng):
    points, labels = blobs(rng, 400, 10)
    return points, np.eye(3)[labels]


REPOSITORY = Repository(
    "https://github.com/eriklindernoren/ML-From-Scratch",
    "a2806c6732eee8d27762edd6d864e0c179d8e9e8",
    {
        OPTIMIZERS: {
            f"{name}.update": step(name)
            for name in ("StochasticGradientDescent", "Adagrad", "Adadelta", "RMSprop", "Adam")
        },
        LAYERS: {
            **passes("Dense", (128, 100), 80),
            **passes("RNN", (16, 6, 20), 30),
            **passes("Conv2D", (4, 3, 12, 12), 5, (3, 3)),
            **passes("BatchNormalization", (128, 100)),
            **passes("UpSampling2D", (8, 4, 16, 16)),
            **passes("Dropout", (128, 100)),
            **passes("Activation", (128, 100), "softmax"),
        },
        f"{SUPERVISED}.regression": {
            "LinearRegression.fit": lambda rng: (
                supervised("regression:LinearRegression", 30),
                *regression(rng),
            ),
            "ElasticNet.fit": lambda rng: (
                supervised("regression:ElasticNet", 2, 0.05, 0.5, 30),
                *regression(rng, 400, 4),
            ),
        },
        f"{SUPERVISED}.logistic_regression": {
            "LogisticRegression.fit": lambda rng: (
                supervised("logistic_regression:LogisticRegression", 0.001),
                *two_classes(rng),
                300,
            ),
        },
        f"{SUPERVISED}.multilayer_perceptron": {
            "MultilayerPerceptron.fit": lambda rng: (
                supervised("multilayer_perceptron:MultilayerPerceptron", 16, 20, 0.001),
                *one_hot_classes(rng),
            ),
        },
        f"{SUPERVISED}.naive_bayes": {
            "NaiveBayes.fit": lambda rng: (supervised("naive_bayes:NaiveBayes"), *blobs(rng, 900, 6)),
            "NaiveBayes.predict": lambda rng: (
                after(supervised("naive_bayes:NaiveBayes"), "fit", *blobs(rng, 90, 6)),
                blobs(rng, 40, 6)[0],
            ),
        },
        f"{SUPERVISED}.k_nearest_neighbors": {
            "KNN.predict": lambda rng: (
                supervised("k_nearest_neighbors:KNN"),
                blobs(rng, 20, 8)[0],
                *blobs(rng, 150, 8),
            ),
        },
        f"{SUPERVISED}.adaboost": {
            "Adaboost.fit": lambda rng: (supervised("adaboost:Adaboost", 3), *signed_classes(rng)),
        },
        f"{UNSUPERVISED}.k_means": {"KMeans.predict": clustering("k_means:KMeans", 3, 10)},
        f"{UNSUPERVISED}.dbscan": {"DBSCAN.predict": clustering("dbscan:DBSCAN", 1.2)},
        f"{UNSUPERVISED}.gaussian_mixture_model": {
            "GaussianMixtureModel.predict": clustering("gaussian_mixture_model:GaussianMixtureModel", 2, 4),
        },
        "mlfromscratch.utils.data_manipulation": {
            "batch_iterator": regression,
            "train_test_split": regression,
            "get_random_subsets": lambda rng: (*regression(rng), 3),
            "polynomial_features": lambda rng: (rng.normal(size=(2000, 3)), 3),
            "standardize": lambda rng: (rng.normal(size=(2000, 6)),),
            "to_categorical": lambda rng: (rng.integers(7, size=3000),),
        },
    },
    unneeded=("matplotlib", "mpl_toolkits", "progressbar", "sklearn", "terminaltables"),
    initialised=("mlfromscratch.utils",),
)
