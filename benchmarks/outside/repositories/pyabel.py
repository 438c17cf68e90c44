"""Abel transforms and image tools, written for NumPy and SciPy."""

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import WIDER


def image(rng):
    return (rng.random((101, 101)),)


REPOSITORY = Repository(
    "https://github.com/PyAbel/PyAbel",
    "f4459a7ce5f62088781b863d0cd08bbb54ed123b",
    {
        "abel.hansenlaw": {"hansenlaw_transform": lambda rng: (rng.random((7 * WIDER, 20 * WIDER + 1)),)},
        "abel.onion_bordas": {
            "_init_abel": lambda rng: (9 * WIDER, 11 * WIDER),
            "onion_bordas_transform": lambda rng: (
                rng.random((7 * WIDER, 20 * WIDER + 1)),
                1,
                "inverse",
                False,
            ),
        },
        "abel.dasch": {"_bs_three_point": lambda rng: (13 * WIDER,)},
        "abel.daun": {"_bs_daun": lambda rng: (13 * WIDER, 1)},
        "abel.tools.polar": {"reproject_image_into_polar": image},
        "abel.tools.symmetry": {"get_image_quadrants": lambda rng: (*image(rng), True, (0, 1))},
        "abel.tools.center": {
            "find_origin_by_convolution": image,
            "find_origin_by_center_of_mass": lambda rng: (*image(rng), (0, 1), True),
            "set_center": lambda rng: (*image(rng), tuple(rng.uniform(45, 55, 2))),
        },
    },
)
