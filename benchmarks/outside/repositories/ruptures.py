"""Searches for change points, with dicts, caches and exceptions."""

from benchmarks.outside.catalogue import Repository
from benchmarks.outside.inputs import new


def steps(rng, length, columns=4):
    return 3 * rng.normal(size=(4, columns)).repeat(length // 4, axis=0) + rng.normal(size=(length, columns))


def segment(name, length=3000):
    """Some are too short, which is an error."""
    return lambda rng: (
        new(f"ruptures.costs:{name}").fit(steps(rng, length)),
        10,
        int(rng.choice([10, length // 2, length])),
    )


def search(name, goal, length):
    return lambda rng: (new(f"ruptures.detection.{name.lower()}:{name}"), steps(rng, length), goal)


REPOSITORY = Repository(
    "https://github.com/deepcharles/ruptures",
    "ee1c8ff8a548d54c641b2bb471562165931f31c7",
    {
        "ruptures.costs.costl1": {"CostL1.error": segment("CostL1")},
        "ruptures.costs.costl2": {"CostL2.error": segment("CostL2")},
        "ruptures.costs.costnormal": {"CostNormal.error": segment("CostNormal")},
        "ruptures.costs.costrbf": {"CostRbf.error": segment("CostRbf", 200)},
        "ruptures.costs.costrank": {
            "CostRank.fit": lambda rng: (new("ruptures.costs:CostRank"), steps(rng, 3000))
        },
        "ruptures.detection.pelt": {"Pelt.fit_predict": search("Pelt", 30.0, 200)},
        "ruptures.detection.binseg": {"Binseg.fit_predict": search("Binseg", 3, 400)},
        "ruptures.detection.bottomup": {"BottomUp.fit_predict": search("BottomUp", 3, 400)},
        "ruptures.detection.window": {"Window.fit_predict": search("Window", 3, 1000)},
        "ruptures.detection.dynp": {"Dynp.fit_predict": search("Dynp", 3, 100)},
        "ruptures.datasets.pw_constant": {
            "pw_constant": lambda rng: (3000, 4, 3, 1.0, (1, 10), int(rng.integers(99)))
        },
    },
    unneeded=("matplotlib", "ruptures.utils._utils"),
    initialised=("ruptures.costs", "ruptures.utils"),
    source="src",
)
