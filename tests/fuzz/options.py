"""The options that a random program is compiled with."""

import copy

# Symbolic sizes cost several times as much as static ones.
DYNAMIC_SHARE = 0.2
PATCH_SHARES = {"low thresholds": 0.3, "reversed tasks": 0.4, "plain loops": 0.1}
VECTORS = [(), (), (), (), ("narrow vectors",), ("wide vectors",)]


def draw_options(choose, target):
    return {
        "target": target,
        "dynamic": True if choose.random() < DYNAMIC_SHARE else None,
        "strict_fp": choose.random() < 0.3,
    }


def draw_exact_options(choose, target):
    """For data that cannot round, on which `strict_fp` would only keep passes from firing."""
    return draw_options(choose, target) | {"strict_fp": False}


def draw_patches(choose, target):
    names = [name for name, share in PATCH_SHARES.items() if choose.random() < share]
    if target != "cpu":
        return ("low GPU thresholds",) * ("low thresholds" in names)
    # Drawn from a copy, so that a seed's program does not depend on it.
    return (*names, *copy.copy(choose).choice(VECTORS))
