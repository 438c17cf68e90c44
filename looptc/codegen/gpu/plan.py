"""What the GPU back end hands to the runtime: a module of kernels, and the commands that the host takes.

The commands' indices are in the host's variables, which are int64s. At first these are the `symbols`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from looptc.codegen.kernel import FAULT_WORDS, CheckSite
from looptc.codegen.llvm.builder import Module
from looptc.ir.statements import Buffer
from looptc.ir.syntax import Condition
from looptc.symbolic.index import Index

# The int64s at the start of the status buffer: one more than a failed check's position in `checks`, the
# subscript, the extent, and a word that only the CPU uses. The values for `Fetch` follow them.
FAULT_SLOTS = FAULT_WORDS
# A `DeviceLoop` has ended once this is not 0. It is also the first value for `Fetch`.
STOP_SLOT = FAULT_SLOTS


@dataclass(frozen=True)
class Launch:
    """Runs a kernel, unless the grid is empty. The grid is within the hardware's limits.

    Each argument is 8 bytes: a buffer's device address, a scalar input's bits, or the named variable's value.
    """

    entry: str
    grid: tuple[Index, Index, Index]
    block: tuple[int, int, int]
    arguments: tuple[Buffer | str, ...]
    # The shared memory that the kernel has not declared.
    shared_bytes: int


@dataclass(frozen=True)
class Acquire:
    """Gives a buffer new memory, of the product of `factors` in bytes. A negative factor counts as 0.

    Any memory that it had is released. If it `is_zeroed`, it is whole words of 4 bytes.
    """

    buffer: Buffer
    factors: tuple[Index, ...]
    is_zeroed: bool = False


@dataclass(frozen=True)
class Free:
    """What is never released, as after a `HostBreak`, is released when the call ends."""

    buffer: Buffer


@dataclass(frozen=True)
class Fetch:
    """Waits for the device, and raises if a check has failed. Then sets variables from the status buffer."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class HostLoop:
    """`for name in range(start, stop, step)`."""

    name: str
    start: Index
    stop: Index
    step: int
    body: Commands


@dataclass(frozen=True)
class DeviceLoop:
    """Repeats the body until its kernels set the status's `STOP_SLOT`, which takes at most `trips` steps.

    From then on they do nothing, so the host may queue any number of steps before it looks. The body has no
    `Fetch`, and is the same commands in every step.
    """

    trips: Index
    body: Commands


@dataclass(frozen=True)
class HostBranch:
    condition: Condition
    body: Commands
    otherwise: Commands = ()


@dataclass(frozen=True)
class Section:
    """Commands that a `HostBreak` of this name, anywhere inside, skips to the end of."""

    name: str
    body: Commands


@dataclass(frozen=True)
class HostBreak:
    name: str


@dataclass(frozen=True)
class Deliver:
    """A growable buffer's memory becomes the result whose address the CPU would store in `output`."""

    buffer: Buffer
    output: Buffer


@dataclass(frozen=True)
class Adopt:
    """The buffer gives up its memory for that of `source`, which then has none."""

    buffer: Buffer
    source: Buffer


Command: TypeAlias = (
    Launch
    | Acquire
    | Free
    | Fetch
    | HostLoop
    | DeviceLoop
    | HostBranch
    | Section
    | HostBreak
    | Deliver
    | Adopt
)
Commands: TypeAlias = tuple[Command, ...]


def named_by(command: Command) -> set[Buffer | str]:
    """The variables that it reads, and the buffers that it gives to kernels. Some may be its own."""
    indices: Sequence[Index] = ()
    inner: Commands = ()
    match command:
        case Launch(_, grid, _, arguments):
            return {*arguments, *(name for size in grid for name in size.variables)}
        case Acquire(_, factors):
            indices = factors
        case HostLoop(_, start, stop, _, body):
            indices, inner = (start, stop), body
        case DeviceLoop(trips, body):
            indices, inner = (trips,), body
        case HostBranch(condition, body, otherwise):
            indices, inner = [bound for case in condition for bound in case], body + otherwise
        case Section(_, body):
            inner = body
    own: set[Buffer | str] = {name for index in indices for name in index.variables}
    return own.union(*map(named_by, inner))


@dataclass(frozen=True)
class Specialisation:
    """What a plan counts on in a call. `scalars` and `unaligned` are positions among the graph's inputs.

    Each symbol in `multiples` is a multiple of its factor, and the plan takes the quotient in its place.
    No length in `bounds` passes its bound. `shared_bytes` is the most that a block may have on the card.
    """

    scalars: frozenset[int]
    unaligned: frozenset[int]
    multiples: tuple[tuple[str, int], ...]
    bounds: tuple[tuple[Index, int], ...]
    shared_bytes: int


@dataclass(frozen=True)
class LaunchPlan:
    """`arrays` are the graph's inputs, then `constants`, then its outputs, as for a CPU `Kernel`.

    The runtime supplies them. It reads `status` after the commands if there are `checks`. A failed check
    never makes a kernel leave its arrays. Every buffer starts at a multiple of 16 bytes, but for the
    `unaligned` inputs.
    """

    module: Module
    commands: Commands
    arrays: tuple[Buffer, ...]
    constants: tuple[np.ndarray[Any, Any], ...]
    symbols: tuple[str, ...]
    status: Buffer | None
    checks: tuple[CheckSite, ...]
