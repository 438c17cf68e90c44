"""What makes two programs the same one to the cache. A key costs no fusion, scheduling or LLVM."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import islpy as isl
import numpy as np

from looptc.errors import Location
from looptc.graph.nodes import Constant
from looptc.graph.statements import Fail
from looptc.runtime.cache.version import versioned_key
from looptc.runtime.signature import ObjectArgument, StaticArgument, Trace
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.fingerprint import Fingerprint


class ProgramKey:
    """`name` stands for the trace and the `choices` that are made in compiling it.

    Cached code refers to `arrays`, `locations` and `classes` by position. So it still serves a function that
    has moved in its file, and its errors name the new lines.
    """

    def __init__(self, trace: Trace, *choices: object) -> None:
        locations: dict[Location, int] = {}
        rules = _rules(trace, lambda shapes: (shapes.knowledge(), shapes.examples))
        rules[Location] = lambda where: locations.setdefault(where, len(locations))
        found = Fingerprint((trace.graph, trace.arguments, choices), rules)
        self.name = versioned_key(found.digest)
        self.arrays: list[np.ndarray[Any, Any]] = found.arrays
        self.locations = list(locations)
        self.classes = list(found.classes)


def outline_key(trace: Trace, *choices: object) -> str:
    """Leaves out what bears little on speed: the constants' values, example sizes, and lines."""
    rules = _rules(trace, lambda shapes: shapes.knowledge())
    rules |= dict.fromkeys((Location, Constant, Fail), lambda _: None)
    return versioned_key(Fingerprint((trace.graph, trace.arguments, choices), rules).digest)


def _rules(trace: Trace, describe: Callable[[Shapes], object]) -> dict[type, Callable[[Any], object]]:
    # A static argument has had its whole effect on the graph.
    return {
        type(trace.graph.shapes): describe,
        StaticArgument: lambda _: None,
        ObjectArgument: lambda _: None,
        isl.Set: str,
    }
