"""Times one call, for one round."""

from __future__ import annotations

import random
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

# The first part of a round is not counted. It refills the caches, and outlasts the spinning threads of the
# engine that ran before.
WARM_UP_SHARE = 0.4
FEWEST_CALLS = 3


class InPlace:
    """A call that leaves its results in its arguments, and returns the arrays among them and their fields."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments
        held = [x for argument in arguments for x in (argument, *getattr(argument, "__dict__", {}).values())]
        self._arrays = [x for x in held if isinstance(x, np.ndarray)]
        self._originals = [array.copy() for array in self._arrays]

    def __call__(self) -> list[np.ndarray[Any, Any]]:
        self._function(*self._arguments)
        return self._arrays

    def restore(self) -> None:
        for array, original in zip(self._arrays, self._originals, strict=True):
            array[...] = original


class Seeded(InPlace):
    """A whole program's call, which draws the same numbers each time. It gives its result, and its arrays."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        super().__init__(function, *arguments)
        generators = [x.bit_generator for x in arguments if isinstance(x, np.random.Generator)]
        self._states = [(generator, generator.state) for generator in generators]
        self.restore()

    def __call__(self) -> list[Any]:
        return [self._function(*self._arguments), *self._arrays]

    def restore(self) -> None:
        super().restore()
        random.seed(0)
        np.random.seed(0)
        for generator, state in self._states:
            generator.state = state


class SelfTimed(ABC):
    """A call on a device, which has its own clock and its own memory."""

    @abstractmethod
    def __call__(self) -> Any: ...

    @abstractmethod
    def seconds(self) -> float: ...

    @abstractmethod
    def verdict(self) -> tuple[str | None, int]:
        """What is wrong with a call's results, if anything, and the bytes of them and of the inputs."""


def round_seconds(call: Callable[[], object], seconds: float) -> float:
    """The median time of a call, over a round of about `seconds`."""
    warm_up = _repeat(call, seconds * WARM_UP_SHARE, 1)
    # A call that fills half a round averages out the noise by itself.
    fewest = 1 if min(warm_up) > seconds / 2 else FEWEST_CALLS
    return statistics.median(_repeat(call, seconds * (1 - WARM_UP_SHARE), fewest))


def _repeat(call: Callable[[], object], seconds: float, fewest: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < deadline:
        if isinstance(call, SelfTimed):
            times.append(call.seconds())
            continue
        if isinstance(call, InPlace):
            call.restore()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
