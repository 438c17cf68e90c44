"""Abel transforms, written for NumPy alone."""

from benchmarks.outside.catalogue import Repository

REPOSITORY = Repository(
    "https://github.com/PyAbel/PyAbel",
    "f4459a7ce5f62088781b863d0cd08bbb54ed123b",
    {
        "abel.hansenlaw": {"hansenlaw_transform": lambda rng: (rng.random((7, 21)),)},
        "abel.onion_bordas": {
            "_init_abel": lambda rng: (9, 11),
            "onion_bordas_transform": lambda rng: (rng.random((7, 21)), 1, "inverse", False),
        },
        "abel.dasch": {"_bs_three_point": lambda rng: (13,)},
        "abel.daun": {"_bs_daun": lambda rng: (13, 1)},
    },
)
