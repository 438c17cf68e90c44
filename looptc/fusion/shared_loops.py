"""Which loops two groups can legally share, given the routes between their stages."""

from __future__ import annotations

from dataclasses import dataclass

from looptc.fusion.links import Link
from looptc.fusion.stages import Stage


@dataclass(frozen=True)
class SharedLoop:
    """In iteration `t`, each stage computes position `t + lead` of its axis: `axes[stage] = axis, lead`.

    `reach` is how many iterations back a stage may read. If it is 0, iterations exchange no values.
    """

    axes: dict[Stage, tuple[str, int]]
    reach: int = 0


def join_loops(first: list[SharedLoop], second: list[SharedLoop], links: list[Link]) -> list[SharedLoop]:
    """The loops that every link lines up, in `second`'s order. Values flow from `first` to `second`.

    A reduced axis is not part of the reduction's value, so no route joins it to a consumer's axis, and
    no consumer can see an unfinished sum.
    """
    matches = [link.matches for link in links]
    joined = []
    for later in second:
        for earlier in first:
            axes = earlier.axes | later.axes
            needs = []
            for link, pairs in zip(links, matches, strict=True):
                (source_axis, source_lead), (target_axis, target_lead) = axes[link.source], axes[link.target]
                if (source_axis, target_axis) not in pairs:
                    break
                needs += [target_lead + offset - source_lead for offset in pairs[source_axis, target_axis]]
            else:
                moved = {stage: (axis, lead + max(needs)) for stage, (axis, lead) in earlier.axes.items()}
                reach = max(earlier.reach, later.reach, max(needs) - min(needs))
                joined.append(SharedLoop(moved | later.axes, reach))
                break
    return joined
