"""Index arithmetic as isl sets and maps.

Sets are anonymous, with one dimension for each axis. Every other variable is an isl parameter. A
non-affine expression of parameters alone, such as `n * m`, is named as one more parameter.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import islpy as isl

from looptc.shapes.index import Compound, Index

IN, OUT, SET, PARAMETER = isl.dim_type.in_, isl.dim_type.out, isl.dim_type.set, isl.dim_type.param

# A parameter's name is the text of its expression, so this is only a way to parse that text.
_named_expressions: dict[str, Index] = {}


def parameter_value(name: str) -> Index:
    return _named_expressions.get(name) or Index.of(name)


def number(value: int) -> isl.Val:
    return isl.Val(str(value))


def universe(rank: int) -> isl.Set:
    return isl.Set.universe(isl.Space.set_alloc(isl.DEFAULT_CONTEXT, 0, rank))


def affine(index: Index, axes: Sequence[str]) -> isl.Aff | None:
    """The index as a function of the axes, or None if it is not quasi-affine."""
    space = isl.Space.set_alloc(isl.DEFAULT_CONTEXT, 0, len(axes))
    result = isl.Aff.zero_on_domain(isl.LocalSpace.from_space(space)).set_constant_val(number(index.offset))
    others = []
    for monomial, factor in index.ordered_terms():
        if len(monomial) == 1 and monomial[0] in axes:
            result = result.set_coefficient_val(IN, axes.index(monomial[0]), number(factor))
        elif monomial:
            term = _affine_term(Index({monomial: 1}), axes, space)
            if term is None:
                return None
            others.append(term.scale_val(number(factor)))
    for term in others:
        result = result.align_params(term.get_space())
        result = result.add(term.align_params(result.get_space()))
    return result


def _affine_term(term: Index, axes: Sequence[str], space: isl.Space) -> isl.Aff | None:
    atom = term.atom
    if isinstance(atom, Compound) and atom.kind in ("//", "%") and (atom.right.constant or 0) > 0:
        left, right = affine(atom.left, axes), number(atom.right.offset)
        if left is None:
            return None
        return left.scale_down_val(right).floor() if atom.kind == "//" else left.mod_val(right)
    if not term.variables.isdisjoint(axes):
        return None
    if not isinstance(atom, str):
        _named_expressions[str(term)] = term
    space = space.add_dims(PARAMETER, 1).set_dim_name(PARAMETER, 0, str(term))
    return isl.Aff.var_on_domain(isl.LocalSpace.from_space(space), PARAMETER, 0)


def where(bounds: Iterable[Index], axes: Sequence[str]) -> isl.Set:
    """The points at which every bound is at least 0. A bound that is not affine excludes nothing."""
    points = universe(len(axes))
    for bound in bounds:
        function = affine(bound, axes)
        if function is not None:
            points = points.intersect(isl.PwAff.from_aff(function).nonneg_set())
    return points


def relation(indices: Sequence[Index | None], axes: Sequence[str]) -> isl.Map:
    """From the axes to the indices. One that is None or not affine may take any value."""
    anything = isl.Map.from_domain_and_range(universe(len(axes)), universe(1))
    result = isl.Map.from_domain(universe(len(axes)))
    for index in indices:
        function = None if index is None else affine(index, axes)
        result = result.flat_range_product(anything if function is None else isl.Map.from_aff(function))
    return result


def preimage(points: isl.Set, indices: Sequence[Index], axes: Sequence[str]) -> isl.Set:
    """The values of `axes` at which the affine `indices` are one of the points."""
    return relation(indices, axes).intersect_range(points).domain().compute_divs().remove_redundancies()


def project(points: isl.Set, axes: Sequence[str], onto: Sequence[str]) -> isl.Set:
    return points.apply(relation([Index.of(axis) for axis in onto], axes)).compute_divs().coalesce()


def extremes(points: isl.Set, index: Index, axes: Sequence[str]) -> tuple[int, int] | None:
    """The least and the greatest value over the points, if both are bounded for all parameters."""
    values = points.apply(relation([index], axes))
    low, high = values.dim_min_val(0), values.dim_max_val(0)
    return (low.to_python(), high.to_python()) if low.is_int() and high.is_int() else None


def sample(pairs: isl.Map) -> tuple[list[int], list[int], dict[str, int]]:
    """One pair of a non-empty map, the first if there is one, and the parameters that it needs."""
    points = pairs.wrap().flatten()
    names = [points.get_dim_name(PARAMETER, k) or "" for k in range(points.dim(PARAMETER))]
    if not names and points.is_bounded():
        points = points.lexmin()
    point = points.sample_point()
    values = [point.get_coordinate_val(SET, k).to_python() for k in range(points.dim(SET))]
    parameters = {name: point.get_coordinate_val(PARAMETER, k).to_python() for k, name in enumerate(names)}
    return values[: pairs.dim(IN)], values[pairs.dim(IN) :], parameters
