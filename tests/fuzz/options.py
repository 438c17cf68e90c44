"""The options that a random program is compiled with."""

# Symbolic sizes cost several times as much as static ones.
DYNAMIC_SHARE = 0.2


def draw_options(choose, target):
    return {
        "target": target,
        "dynamic": True if choose.random() < DYNAMIC_SHARE else None,
        "strict_fp": choose.random() < 0.3,
    }


def draw_exact_options(choose, target):
    """For data that cannot round, on which `strict_fp` would only keep passes from firing."""
    return draw_options(choose, target) | {"strict_fp": False}


def draws_low_thresholds(choose, target):
    return choose.random() < 0.3 and target == "cpu"
