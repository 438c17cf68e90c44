"""What each engine compiles first. It is large enough to start the engine's threads."""

import numpy as np


def start_up(x):
    return x * 2.0 + 1.0


WORKLOADS = {"start_up": (start_up, lambda rng: [np.ones(1 << 20, np.float32)])}

CONTRACTIONS = set()
