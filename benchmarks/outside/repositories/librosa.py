"""Alignment, decoding and peak picking. Later commits need Python 3.12."""

import numpy as np

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import LONGER, WIDER, distributions


def alignment(rng):
    costs, totals = rng.random((19 * WIDER, 23 * WIDER)), np.full((19 * WIDER + 1, 23 * WIDER + 1), np.inf)
    totals[1, 1] = costs[0, 0]
    moves = np.array([[1, 1], [0, 1], [1, 0]])
    return costs, totals, np.zeros(totals.shape, np.int32), moves, np.ones(3), rng.random(3), 1, 1


def hidden_chain(rng):
    return tuple(
        np.log(distributions(rng, *shape))
        for shape in ((30 * WIDER, 6 * WIDER), (6 * WIDER,) * 2, (6 * WIDER,))
    )


def linear_prediction(rng):
    return rng.normal(size=90 * LONGER), 5, np.eye(6)[0], np.eye(6)[0], np.zeros(1), np.zeros(1), 1e-30


def spectrogram(rng):
    return (rng.random((64, 200), np.float32),)


REPOSITORY = Repository(
    "https://github.com/librosa/librosa",
    "af8c839fb15317fa2712ea66e7a22da6a9267b32",
    {
        "librosa.sequence": {
            "__dtw_calc_accu_cost": alignment,
            "__rqa_dp": lambda rng: (rng.normal(size=(17 * WIDER, 19 * WIDER)).clip(0), 1.0, 0.5, True),
            "_viterbi": hidden_chain,
        },
        "librosa.util.matching": {
            "__match_events_helper": lambda rng: (
                np.zeros(20 * LONGER, np.int32),
                rng.random(20 * LONGER),
                rng.random(9 * LONGER),
            ),
        },
        "librosa.util.utils": {
            "__peak_pick": lambda rng: (
                rng.random(90 * LONGER),
                3,
                3,
                5,
                5,
                0.1,
                2,
                np.zeros(90 * LONGER, bool),
            ),
            "normalize": spectrogram,
            "sparsify_rows": spectrogram,
            "cyclic_gradient": spectrogram,
            # No two columns have their peak in one row, since the order of ties is open.
            "axis_sort": lambda rng: (
                rng.random((200, 64), np.float32) + rng.permutation(np.eye(200, 64, dtype="f4")),
            ),
            "softmask": lambda rng: tuple(rng.uniform(-1e-4, 1, (2, 64, 100))),
            "sync": lambda rng: (*spectrogram(rng), [slice(k, k + 20) for k in range(0, 200, 20)]),
        },
        "librosa.core.audio": {"__lpc": linear_prediction},
        "librosa.beat": {
            "__beat_local_score": lambda rng: (
                rng.random(90 * LONGER),
                np.array([8.0]),
                np.zeros(90 * LONGER),
            )
        },
    },
    unneeded=(
        "audioread",
        "lazy_loader",
        "soundfile",
        "soxr",
        "librosa._cache",
        "librosa.core.convert",
        "librosa.filters",
        "librosa.onset",
        "librosa.util.decorators",
        "librosa.util.deprecation",
        "librosa.util.files",
    ),
)
