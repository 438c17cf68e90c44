"""Where a program runs: the targets' names, and the processor that each stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from looptc.errors import DeviceError, explain
from looptc.runtime.gpu.driver import Card, current_card, why_no_card
from looptc.runtime.gpu.views import DeviceView
from looptc.targets.cpu import cpu_named
from looptc.targets.gpu import DEFAULT_ARCH, Gpu, gpu_named

TARGETS = ("cpu", "cuda", "cuda-sim")


@dataclass(frozen=True)
class Target:
    """`arch` is the GPU architecture, or the level of CPU, that was asked for, if any."""

    name: str = "cpu"
    arch: str | None = None

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"

    def changed(self, name: object, arch: object = None) -> Target:
        """This target with a user's choices, in which None keeps what it has."""
        if name is not None and not (isinstance(name, str) and name in TARGETS):
            choices = ", ".join(map(repr, TARGETS))
            raise ValueError(explain(f"{name!r} is not a target", f"Choose from {choices}, or leave it out."))
        name = name or self.name
        if arch is None:
            return Target(name, self.arch if (name != "cpu") == self.is_gpu else None)
        if name != "cpu":
            return Target(name, gpu_named(arch).arch)
        cpu_named(arch)
        return Target(name, str(arch))

    def gpu(self) -> Gpu:
        """The architecture that was asked for, or else the present card's. PTX can be made with no card."""
        if self.arch is None and self.name == "cuda" and not why_no_card():
            return current_card().gpu
        return gpu_named(self.arch or DEFAULT_ARCH)

    def check_arrays(self, leaves: Sequence[object]) -> None:
        if self.name != "cuda" and _card_of(leaves):
            cause = f"an argument is on a GPU, but the target is {self.name!r}"
            raise DeviceError(explain(cause, 'Copy it to the host, or use the target "cuda".'))


CPU = Target()


def target_for(name: str | None, leaves: Sequence[object], will_run: bool) -> Target:
    """A function's target for a call. With no name, it follows the arguments' device."""
    card = _card_of(leaves)
    target = CPU.changed(name or ("cuda" if card else None))
    if will_run:
        target.check_arrays(leaves)
    if target.name == "cuda" and (card or will_run):
        return Target("cuda", (card or current_card()).gpu.arch)
    return Target(target.name, DEFAULT_ARCH) if target.is_gpu and will_run else target


def _card_of(leaves: Sequence[object]) -> Card | None:
    device = next((leaf.queue.device for leaf in leaves if isinstance(leaf, DeviceView)), None)
    return device if isinstance(device, Card) else None
