"""What the compiler knows of a random draw. `codegen/random/` has the code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from looptc.graph.nodes import DType

Method: TypeAlias = Literal[
    "uniform", "lemire", "masked", "below", "bits", "normal", "exponential", "polar", "entropy", "library"
]


@dataclass(frozen=True)
class Sampler:
    """Fills a vector, an element at a time. Its call's arrays are the parameters, the state and that vector.

    A parameter has a type, and either a value for each element or one for all. The state is the two arrays
    of the `engine`, and for "polar" the spare gaussian. With no engine, "library" is a plain C function.
    Bounded integers are cut from words of `bits`.
    """

    method: Method
    engine: str | None
    parameters: tuple[tuple[DType, bool], ...]
    result: DType
    bits: int = 32
    # A plain function of the C library is called by its name.
    function: str = ""
