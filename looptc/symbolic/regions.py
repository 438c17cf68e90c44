"""Sets of values of axes and symbols, in isl, for proving that a subscript is in range.

Every variable is an isl parameter. A term that is not affine is one more, which makes a set larger.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import lru_cache

import islpy as isl

from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index

_PARAMETER = isl.dim_type.param


def everywhere() -> isl.Set:
    return isl.Set("{ : }")


def nonnegative(*bounds: Index) -> isl.Set:
    """The values at which every bound is at least 0."""
    points = everywhere()
    for bound in bounds:
        points = points.intersect(_nonnegative(bound))
    return points


@lru_cache(maxsize=4096)
@budgets.in_full
def _nonnegative(bound: Index) -> isl.Set:
    function = polyhedra.piecewise(bound, ())
    assert function is not None, "with no axes, any term can be a parameter"
    return function.nonneg_set().params()


def is_exact(value: Index) -> bool:
    """Whether sets describe the value as it is, with no stand-in for a term."""
    parts = [value, *(side for compound in value.compounds() for side in (compound.left, compound.right))]
    return all(len(monomial) < 2 for part in parts for monomial in part.terms) and all(
        compound.kind in ("min", "max") or compound.right.constant is not None
        for compound in value.compounds()
    )


def allowed(shapes: Shapes) -> isl.Set:
    """The symbols' values under the program's simple conditions."""
    bounds = [Index.of(name) for name in sorted(shapes.sizes)]
    for condition in shapes.conditions:
        if condition.relation != "!=" and not any(condition.value.compounds()):
            bounds += [condition.value, -condition.value] if condition.relation == "==" else [condition.value]
    return nonnegative(*bounds)


def for_some(points: isl.Set, names: Collection[str]) -> isl.Set:
    """The values of the other variables for which some values of `names` are among the points."""
    for name in names:
        position = points.find_dim_by_name(_PARAMETER, name)
        if position >= 0:
            points = points.project_out(_PARAMETER, position, 1)
    return points


def sample(points: isl.Set, names: Iterable[str]) -> dict[str, int]:
    """One of the points. A variable that they leave free is 0."""
    point = points.sample_point()
    positions = {name: point.get_space().find_dim_by_name(_PARAMETER, name) for name in names}
    return {
        name: 0 if position < 0 else point.get_coordinate_val(_PARAMETER, position).to_python()
        for name, position in positions.items()
    }
