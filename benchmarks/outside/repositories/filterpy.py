"""Filters that update their own state, and resampling."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import after, covariance, distributions, new, stable

STATES, MEASURED = 40, 12


def linear(rng):
    kalman = new("filterpy.kalman:KalmanFilter", STATES, MEASURED)
    kalman.F, kalman.H = stable(rng, STATES), rng.normal(size=(MEASURED, STATES))
    return kalman


def measurement(rng):
    """Some are missing, and some have the wrong size."""
    return [None, rng.normal(size=MEASURED + 1), *rng.normal(size=(3, MEASURED))][rng.integers(5)]


def smoothing(rng):
    kalman = linear(rng)
    return kalman, *kalman.batch_filter(rng.normal(size=(20, MEASURED, 1)))[:2]


def motion(x, dt):
    return x + dt * np.sin(x)


def sensor(x):
    return x[:MEASURED]


def points():
    return new("filterpy.kalman:MerweScaledSigmaPoints", STATES, 0.9, 2.0, 1.0)


def unscented():
    return new("filterpy.kalman:UnscentedKalmanFilter", STATES, MEASURED, 0.1, sensor, motion, points())


def ensemble(rng):
    start = rng.normal(size=STATES), np.eye(STATES)
    return new("filterpy.kalman:EnsembleKalmanFilter", *start, MEASURED, 0.1, 100, sensor, motion)


def weights(rng):
    return (distributions(rng, 3000),)


REPOSITORY = Repository(
    "https://github.com/rlabbe/filterpy",
    "3b51149ebcff0401ff1e10bf08ffca7b6bbc4a33",
    {
        "filterpy.kalman.kalman_filter": {
            "KalmanFilter.predict": lambda rng: (linear(rng),),
            "KalmanFilter.update": lambda rng: (linear(rng), measurement(rng)),
            "KalmanFilter.batch_filter": lambda rng: (linear(rng), rng.normal(size=(20, MEASURED, 1))),
            "KalmanFilter.rts_smoother": smoothing,
        },
        "filterpy.kalman.sigma_points": {
            "MerweScaledSigmaPoints.sigma_points": lambda rng: (
                points(),
                rng.normal(size=STATES),
                covariance(rng, STATES),
            ),
        },
        "filterpy.kalman.UKF": {
            "UnscentedKalmanFilter.predict": lambda rng: (unscented(),),
            "UnscentedKalmanFilter.update": lambda rng: (
                after(unscented(), "predict"),
                rng.normal(size=MEASURED),
            ),
        },
        "filterpy.kalman.ensemble_kalman_filter": {
            "EnsembleKalmanFilter.predict": lambda rng: (ensemble(rng),),
            "EnsembleKalmanFilter.update": lambda rng: (ensemble(rng), rng.normal(size=MEASURED)),
        },
        "filterpy.gh.gh_filter": {
            "GHFilter.update": lambda rng: (
                new("filterpy.gh.gh_filter:GHFilter", *rng.random((2, 9000)), 1.0, 0.6, 0.1),
                rng.random(9000),
            ),
            "GHFilter.batch_filter": lambda rng: (
                new("filterpy.gh.gh_filter:GHFilter", 0.0, 0.0, 1.0, 0.6, 0.1),
                rng.random(3000),
            ),
        },
        "filterpy.monte_carlo.resampling": {
            f"{kind}_resample": weights for kind in ("residual", "stratified", "systematic", "multinomial")
        },
        "filterpy.discrete_bayes.discrete_bayes": {
            "update": lambda rng: tuple(distributions(rng, 2, 9000)),
            "predict": lambda rng: (distributions(rng, 9000), 3, [0.1, 0.8, 0.1]),
        },
    },
    unneeded=("matplotlib",),
    initialised=("filterpy.common", "filterpy.kalman", "filterpy.stats"),
)
