"""What an instruction is decoded to: an effect that threads simply have, or something for the scheduler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from looptc.simulator.state import Effect, Reader, Writer
from looptc.simulator.syntax import Array, PtxVariable


@dataclass(frozen=True)
class Goto:
    """To a label, or to the entry of a table of labels that `index` picks."""

    label: str
    index: Reader | None = None


@dataclass(frozen=True)
class Switch:
    """To the successor of the block that `index` picks. A predicate picks the second where it holds."""

    index: Reader


@dataclass(frozen=True)
class FunctionCall:
    function: str
    results: tuple[PtxVariable, ...]
    arguments: tuple[PtxVariable, ...]


@dataclass(frozen=True)
class Return:
    """Leaves the function, or the whole kernel."""

    kernel: bool


@dataclass(frozen=True)
class Meeting:
    """Threads wait for each other, and then `exchange(threads, party, *sources)` gives their results.

    In a warp, `terms` is the mask, and the party is the mask of those who came. At a block's barrier, `terms`
    are its number and the count of threads (0 for all), and the party is a number that those who met share.
    Threads may meet from different instructions of the same `name`, unless these are `aligned`.
    """

    name: str
    in_warp: bool
    aligned: bool
    terms: tuple[Reader, ...]
    exchange: Callable[..., Sequence[Array]]
    sources: Sequence[Reader] = ()
    targets: Sequence[Writer] = ()


Action: TypeAlias = Effect | Goto | FunctionCall | Return | Meeting
