"""The integer functions that dimensions need and sympy lacks. Importing this imports sympy."""

from __future__ import annotations

from typing import Any

import sympy


class _Natural(sympy.Function):  # type: ignore[misc]
    is_integer = True
    is_nonnegative = True


class Remainder(_Natural):
    """`left % right` for a positive divisor. sympy's `Mod` would rewrite it, and hide its range."""

    @classmethod
    def eval(cls, left: Any, right: Any) -> Any:
        return left % max(right, 1) if left.is_Integer and right.is_Integer else None


class CommonExtent(_Natural):
    """The extent that broadcastable extents stretch to: any of them that is not 1."""

    @classmethod
    def eval(cls, *extents: Any) -> Any:
        members = {member for extent in extents for member in members_of(extent)} - {1}
        ordered = tuple(sorted(members, key=sympy.default_sort_key))
        fixed = [member for member in ordered if member.is_Integer]
        if fixed or len(ordered) < 2:
            return (*fixed, *ordered, sympy.S.One)[0]
        return None if ordered == extents else cls(*ordered)


def members_of(extent: Any) -> tuple[Any, ...]:
    return tuple(extent.args) if isinstance(extent, CommonExtent) else (extent,)


class BroadcastGap(_Natural):
    """0 where the two extents are equal, or one of them is 1."""


class StretchGap(_Natural):
    """0 where the first extent is equal to the second, or is 1."""
