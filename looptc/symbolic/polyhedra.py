"""Index arithmetic as isl sets and maps.

Sets are anonymous, with one dimension for each axis. Every other variable is an isl parameter. A
non-affine expression of parameters alone, such as `n * m`, is named as one more parameter.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache, reduce

import islpy as isl

from looptc.symbolic.budgets import in_full
from looptc.symbolic.index import Compound, Index

IN, OUT, SET, PARAMETER = isl.dim_type.in_, isl.dim_type.out, isl.dim_type.set, isl.dim_type.param
DIVISION = isl.dim_type.div

# A primitive leaves most subscripts as they were, and isl's objects never change, so they are made once.
_REMEMBERED = 4096

# Each division is one more dimension of an integer programme. A digit of a fused loop has two,
# and only a chain of reshapes puts more than this in one subscript.
_MOST_DIVISIONS = 5

# Each minimum or maximum adds pieces to a subscript's relation. A reflection at both ends has this many.
_MOST_CHOICES = 4

# A parameter's name is the text of its expression, so this is only a way to parse that text.
_named_expressions: dict[str, Index] = {}


def parameter_value(name: str) -> Index:
    return _named_expressions.get(name) or Index.of(name)


@lru_cache(_REMEMBERED)
def number(value: int) -> isl.Val:
    return isl.Val(str(value))


@cache
def universe(rank: int) -> isl.Set:
    return isl.Set.universe(isl.Space.set_alloc(isl.DEFAULT_CONTEXT, 0, rank))


def affine(index: Index, axes: Sequence[str]) -> isl.Aff | None:
    """The index as a function of the axes, or None if it is not quasi-affine."""
    return _affine(index, tuple(axes))


@lru_cache(_REMEMBERED)
@in_full
def _affine(index: Index, axes: tuple[str, ...]) -> isl.Aff | None:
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


def piecewise(index: Index, axes: Sequence[str]) -> isl.PwAff | None:
    """As `affine`, but it follows each minimum and maximum, at the price of pieces."""
    atom = index.atom
    if isinstance(atom, Compound) and has_choice(index):
        left, right = piecewise(atom.left, axes), piecewise(atom.right, axes)
        if left is not None and right is not None and atom.kind in ("min", "max"):
            return left.min(right) if atom.kind == "min" else left.max(right)
        if left is not None and (atom.right.constant or 0) > 0:
            divisor = number(atom.right.offset)
            return left.scale_down_val(divisor).floor() if atom.kind == "//" else left.mod_val(divisor)
    elif has_choice(index) and list(index.terms.values()) != [1]:
        terms = []
        for monomial, factor in index.ordered_terms():
            if (term := piecewise(Index({monomial: 1}), axes)) is None:
                return None
            terms.append(term.scale_val(number(factor)))
        return reduce(isl.PwAff.add, terms)
    function = affine(index, axes)
    return None if function is None else isl.PwAff.from_aff(function)


def has_choice(index: Index) -> bool:
    """Whether there is a minimum or a maximum in it."""
    return any(part.kind in ("min", "max") for part in index.compounds())


def parameters(points: isl.Set | isl.PwAff | isl.Space) -> list[Index]:
    """The terms that the parameters stand for."""
    return [parameter_value(points.get_dim_name(PARAMETER, k) or "") for k in range(points.dim(PARAMETER))]


def where(bounds: Iterable[Index], axes: Sequence[str]) -> isl.Set:
    """The points at which every bound is at least 0. A bound that is not affine excludes nothing."""
    points = universe(len(axes))
    for bound in bounds:
        function = affine(bound, axes)
        if function is not None:
            points = points.intersect(isl.PwAff.from_aff(function).nonneg_set())
    return points


def where_in_pieces(bounds: Iterable[Index], axes: Sequence[str]) -> isl.Set:
    """As `where`, which takes a minimum or a maximum of symbols for one more symbol. This follows them."""
    functions = (piecewise(bound, axes) for bound in bounds)
    return reduce(
        isl.Set.intersect, (x.nonneg_set() for x in functions if x is not None), universe(len(axes))
    )


def cases_of(points: isl.Set, axes: Sequence[str]) -> list[tuple[Index, ...]]:
    """The inverse of `where`, for each piece of the set."""
    cases = []
    for piece in points.compute_divs().get_basic_sets():
        bounds = []
        for constraint in piece.get_constraints():
            bound = index_of(constraint.get_aff(), axes)
            if constraint.is_equality():
                bounds += [bound, -bound]
            elif not _defines_quotient(bound):
                bounds.append(bound)
        cases.append(tuple(bounds))
    return cases


def _defines_quotient(bound: Index) -> bool:
    """isl lists `0 <= x - d * (x // d) < d` among the constraints, though it always holds."""
    for part in bound.compounds():
        if part.kind == "//" and (divisor := part.right.constant):
            remainder = part.left - Index.of(part) * divisor
            if bound in (remainder, divisor - 1 - remainder):
                return True
    return False


def onto(points: isl.Set, depth: int) -> isl.Set:
    """The values of the first `depth` axes."""
    return points.project_out(SET, depth, points.dim(SET) - depth)


def from_outer(pairs: isl.Map, depth: int) -> isl.Map:
    """What each iteration of the `depth` outer loops is paired with."""
    return pairs.project_out(IN, depth, pairs.dim(IN) - depth)


def extended(points: isl.Set, depth: int) -> isl.Set:
    """With further axes, which take any value."""
    return points.add_dims(SET, depth - points.dim(SET))


def tied(pairs: isl.Map, depth: int) -> isl.Map:
    """The pairs that agree in their first `depth` axes."""
    for axis in range(depth):
        pairs = pairs.equate(IN, axis, OUT, axis)
    return pairs


def boxed(pairs: isl.Map) -> isl.Map:
    """From each point to the box around all that it maps to."""
    rank, line = pairs.dim(OUT), universe(1).get_space()
    box = isl.Map.from_domain(pairs.domain())
    for axis in range(rank):
        own = pairs.project_out(OUT, axis + 1, rank - axis - 1).project_out(OUT, 0, axis).coalesce()
        above, below = (own.apply_range(order(line)).coalesce() for order in (isl.Map.lex_le, isl.Map.lex_ge))
        box = box.flat_range_product(above.intersect(below).coalesce())
    return box.coalesce()


def relation(indices: Sequence[Index | None], axes: Sequence[str]) -> isl.Map:
    """From the axes to the indices. One that is None, or not even affine in pieces, may take any value."""
    return _relation(tuple(indices), tuple(axes))


@lru_cache(_REMEMBERED)
@in_full
def _relation(indices: tuple[Index | None, ...], axes: tuple[str, ...]) -> isl.Map:
    anything = isl.Map.from_domain_and_range(universe(len(axes)), universe(1))
    result = isl.Map.from_domain(universe(len(axes)))
    for index in indices:
        values = None if index is None else _values(index, axes)
        result = result.flat_range_product(anything if values is None else values)
    return result


def _values(index: Index, axes: Sequence[str]) -> isl.Map | None:
    if (function := affine(index, axes)) is not None:
        return isl.Map.from_aff(function)
    choices = {part for part in index.compounds() if part.kind in ("min", "max")}
    pieces = piecewise(index, axes) if len(choices) <= _MOST_CHOICES else None
    return None if pieces is None else isl.Map.from_pw_aff(pieces)


def preimage(points: isl.Set, indices: Sequence[Index], axes: Sequence[str]) -> isl.Set:
    """The values of `axes` at which the affine `indices` are one of the points."""
    return relation(indices, axes).intersect_range(points).domain().compute_divs().remove_redundancies()


def project(points: isl.Set, axes: Sequence[str], onto: Sequence[str]) -> isl.Set:
    return points.apply(relation([Index.of(axis) for axis in onto], axes)).compute_divs().coalesce()


def extremes(points: isl.Set, index: Index, axes: Sequence[str]) -> tuple[int, int] | None:
    """The least and the greatest value over the points, if both are bounded for all parameters."""
    if is_tangled([index]):
        return None
    return axis_extremes(points.apply(relation([index], axes)), 0)


def axis_extremes(points: isl.Set, axis: int) -> tuple[int, int] | None:
    points = _without_empty_parts(points)
    low, high = points.dim_min_val(axis), points.dim_max_val(axis)
    return (low.to_python(), high.to_python()) if low.is_int() and high.is_int() else None


def _without_empty_parts(points: isl.Set) -> isl.Set:
    """isl counts 0 among the extreme values of a union whose first part is empty."""
    if points.n_basic_set() < 2:
        return points
    parts = (isl.Set.from_basic_set(part) for part in points.get_basic_sets() if not part.is_empty())
    return reduce(isl.Set.union, parts, isl.Set.empty(points.get_space()))


def sample(pairs: isl.Map) -> tuple[list[int], list[int], dict[str, int]]:
    """One pair of a non-empty map, and the parameters that it needs. Small values come first."""
    points = pairs.wrap().flatten()
    names = [points.get_dim_name(PARAMETER, k) or "" for k in range(points.dim(PARAMETER))]
    points = points.move_dims(SET, 0, PARAMETER, 0, len(names))
    values = []
    for k in range(points.dim(SET)):
        natural = _without_empty_parts(points.lower_bound_val(SET, k, number(0)))
        value = _without_empty_parts(points).dim_max_val(k) if natural.is_empty() else natural.dim_min_val(k)
        points = points.fix_val(SET, k, value)
        values.append(value.to_python())
    middle = len(names) + pairs.dim(IN)
    return values[len(names) : middle], values[middle:], dict(zip(names, values, strict=False))


def index_of(function: isl.Aff, axes: Sequence[str]) -> Index:
    """The function's value, rounded down."""
    denominator = function.get_denominator_val()
    function = function.scale_val(denominator)
    result = Index.of(function.get_constant_val().to_python())
    for kind in (IN, PARAMETER, DIVISION):
        for k in range(function.dim(kind)):
            if factor := function.get_coefficient_val(kind, k).to_python():
                if kind == DIVISION:
                    term = index_of(function.get_div(k), axes)
                else:
                    name = axes[k] if kind == IN else function.get_dim_name(kind, k) or ""
                    term = Index.of(name) if kind == IN else parameter_value(name)
                result += term * factor
    return result // denominator.to_python()


def formulas(function: isl.Map, axes: Sequence[str]) -> list[list[Index]]:
    """For each piece of a single-valued map, its results in terms of the axes."""
    pieces: list[isl.MultiAff] = []
    isl.PwMultiAff.from_map(function).coalesce().foreach_piece(lambda _, piece: pieces.append(piece))
    return [[index_of(piece.get_at(k), axes) for k in range(function.dim(OUT))] for piece in pieces]


def inverse(function: isl.Map, points: isl.Set, axes: Sequence[str]) -> list[Index] | None:
    """One formula, in terms of the results `axes`, that gives back each of the points."""
    wanted = function.intersect_domain(points).reverse()
    if wanted.is_empty():
        return [Index.of(0)] * function.dim(IN)
    # The points' bounds would cut the formula into pieces, so they are the last thing to try.
    for known in (universe(function.dim(IN)), isl.Set.from_basic_set(points.affine_hull()), points):
        back = function.intersect_domain(known).reverse()
        for formula in formulas(back, axes) if back.is_single_valued() else ():
            if wanted.is_subset(relation(formula, axes)):
                return formula
    return None


def is_affine(indices: Iterable[Index], axes: Sequence[str]) -> bool:
    indices = list(indices)
    return not is_tangled(indices) and all(affine(index, axes) is not None for index in indices)


def is_exact(value: Index) -> bool:
    """Whether sets can describe it as it is, with no parameter in place of a term."""
    parts = [value, *(side for compound in value.compounds() for side in (compound.left, compound.right))]
    return all(len(monomial) < 2 for part in parts for monomial in part.terms) and all(
        compound.kind in ("min", "max") or compound.right.constant is not None
        for compound in value.compounds()
    )


def is_tangled(indices: Iterable[Index]) -> bool:
    """Whether isl must treat them as it does what is not affine. A budget would not stop it in time."""
    return any(_divisions(index) > _MOST_DIVISIONS for index in indices if index.compounds())


def _divisions(index: Index) -> int:
    return len({(part.left, part.right) for part in index.compounds() if part.kind in ("//", "%")})


def symbols(points: isl.Set) -> frozenset[str]:
    """The variables that the set's parameters are made of."""
    return frozenset().union(*(term.variables for term in parameters(points)))


def at_sizes(points: isl.Set, sizes: Mapping[str, int]) -> isl.Set:
    """The points for these values of the variables that its parameters are made of."""
    for k, term in enumerate(parameters(points)):
        points = points.fix_val(PARAMETER, k, number(term.evaluate(sizes.__getitem__)))
    return points.project_out(PARAMETER, 0, points.dim(PARAMETER))
