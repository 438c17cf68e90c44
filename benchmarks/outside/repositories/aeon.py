"""Distances by dynamic programming, and features of time series."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import LONGER, WIDER

FIRST, SECOND, LENGTH = 23 * WIDER, 29 * WIDER, 120 * WIDER


def two_series(rng):
    return rng.normal(size=(3, FIRST)), rng.normal(size=(3, SECOND))


def two_series_and_window(rng):
    return *two_series(rng), 0.3


def one_series(rng):
    return (rng.normal(size=LENGTH),)


def series_and_range(rng):
    series = rng.normal(size=LENGTH)
    return series, series.min(), series.max()


def cost_matrix(rng):
    return (rng.random((FIRST, SECOND)),)


REPOSITORY = Repository(
    "https://github.com/aeon-toolkit/aeon",
    "a101ddc8b35a65441609b45c9bcce5aeafa0c131",
    {
        "aeon.distances.elastic._dtw": {
            "dtw_distance": two_series_and_window,
            "dtw_cost_matrix": two_series_and_window,
            "_dtw_distance": lambda rng: (*two_series(rng), rng.random((FIRST, SECOND)) < 0.9),
            "_dtw_distance_sakoe_equal": lambda rng: (*rng.normal(size=(2, 3, FIRST)), 5),
        },
        "aeon.distances.elastic._adtw": {"adtw_distance": two_series},
        "aeon.distances.elastic._ddtw": {"ddtw_distance": two_series},
        "aeon.distances.elastic._edr": {"edr_distance": two_series},
        "aeon.distances.elastic._erp": {"erp_distance": two_series},
        "aeon.distances.elastic._lcss": {"lcss_distance": two_series_and_window},
        "aeon.distances.elastic._msm": {
            "msm_distance": two_series,
            "msm_cost_matrix": lambda rng: (*two_series_and_window(rng), False),
        },
        "aeon.distances.elastic._shape_dtw": {
            "shape_dtw_distance": lambda rng: (*two_series(rng), None, "identity", 3)
        },
        "aeon.distances.elastic._soft_dtw": {"soft_dtw_distance": two_series},
        "aeon.distances.elastic._twe": {"twe_distance": two_series},
        "aeon.distances.elastic._wdtw": {"wdtw_distance": two_series},
        "aeon.distances.elastic._alignment_paths": {"compute_min_return_path": cost_matrix},
        "aeon.distances.elastic._bounding_matrix": {
            "_itakura_parallelogram": lambda rng: (FIRST, SECOND, rng.uniform(0.2, 1)),
            "_sakoe_chiba_bounds": lambda rng: (FIRST, SECOND, rng.random()),
        },
        "aeon.utils.numba.general": {
            "sliding_mean_std_one_series": lambda rng: (rng.normal(size=(3, 60 * LONGER)), 7, 3),
            "get_subsequence_with_mean_std": lambda rng: (rng.normal(size=(3, 60)), 4, 7, 3),
        },
        "aeon.transformations.collection.feature_based._catch22": {
            "_histogram_mode": lambda rng: (rng.normal(size=LENGTH), 10, -2.0, 2.0),
            "_outlier_include": one_series,
            "_spline_fit": one_series,
            "_fluct_prop": lambda rng: (rng.normal(size=LENGTH).cumsum(), LENGTH, True),
            "_fft": lambda rng: (rng.normal(size=64) + 0j, np.exp(-1j * np.pi * np.arange(128) / 64)),
            "Catch22._CO_HistogramAMI_even_2_5": series_and_range,
            "Catch22._SB_BinaryStats_diff_longstretch0": one_series,
            "Catch22._CO_Embed2_Dist_tau_d_expfit_meandiff": lambda rng: (rng.normal(size=LENGTH), 3),
            "Catch22._PD_PeriodicityWang_th0_01": one_series,
        },
    },
    unneeded=(
        "joblib",
        "aeon.transformations.collection.base",
        "aeon.utils.conversion",
        "aeon.utils.decorators",
        "aeon.utils.validation",
    ),
)
