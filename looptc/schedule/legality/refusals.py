"""Turns a conflict into an error that shows two concrete iterations and the element that they share."""

from __future__ import annotations

from dataclasses import dataclass, replace

from looptc.errors import Location, ScheduleError, explain
from looptc.ir.analysis.dependences import Conflict, is_exact
from looptc.ir.loops import Access
from looptc.schedule.legality.draft import Draft
from looptc.symbolic import polyhedra
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import Index


@dataclass(frozen=True)
class Witness:
    """One of the conflict's pairs, as values of each block's axes."""

    conflict: Conflict
    first: dict[str, int]
    second: dict[str, int]
    parameters: dict[str, int]

    @property
    def is_certain(self) -> bool:
        """False if a subscript is beyond isl, which then takes it to reach any element."""
        return is_exact(self.conflict.first_access) and is_exact(self.conflict.second_access)


def witness_of(error: ScheduleError) -> Witness | None:
    found: Witness | None = vars(error).get("_witness")
    return found


def cannot(action: str, reason: str, advice: str = "", where: Location | None = None) -> ScheduleError:
    return ScheduleError(explain(f"cannot {action}: {reason}", advice, where))


def forbid(draft: Draft, conflict: Conflict, action: str, advice: str = "") -> None:
    """Refuses the action, unless the conflict has no pair at any size that the program accepts."""
    shapes = draft.program.shapes
    if conflict and (possible := at_valid_sizes(conflict, shapes)):
        first, second, parameters = polyhedra.sample(possible.pairs)
        points = (
            dict(zip(block.axes, point, strict=True))
            for block, point in ((conflict.first, first), (conflict.second, second))
        )
        witness = Witness(conflict, next(points), next(points), parameters)
        text = "\n  ".join(filter(None, [described(witness, shapes), advice]))
        error = ScheduleError(explain(f"cannot {action}", text, conflict.second.where))
        vars(error)["_witness"] = witness
        raise error


def at_valid_sizes(conflict: Conflict, shapes: Shapes) -> Conflict:
    count = conflict.pairs.dim(polyhedra.PARAMETER)
    used = {conflict.pairs.get_dim_name(polyhedra.PARAMETER, k) for k in range(count)}
    bounds = [Index.of(name) for name in sorted(shapes.sizes) if name in used]
    for condition in shapes.conditions:
        if condition.relation != "!=" and condition.value.variables <= used:
            bounds += [condition.value] + [-condition.value] * (condition.relation == "==")
    return replace(conflict, pairs=conflict.pairs.intersect_params(polyhedra.where(bounds, ()).params()))


def described(witness: Witness, shapes: Shapes) -> str:
    conflict = witness.conflict

    def iteration(name: str, values: dict[str, int]) -> str:
        text = f"iteration ({', '.join(f'{axis}={value}' for axis, value in values.items())})"
        if not values:
            return f"`{name}`"
        return text if conflict.first is conflict.second else f"{text} of `{name}`"

    def verb(access: Access) -> str:
        stem = "write" if access.writes else "read"
        return f"{stem}s" if witness.is_certain else f"may {stem}"

    known = {name: Index.of(value) for name, value in (witness.parameters | witness.second).items()}
    element = conflict.second_access.element
    subscripts = ", ".join(
        shapes.show(at.substitute(known)) if isinstance(at, Index) else "?" for at in element.subscripts
    )
    sizes = ", ".join(
        f"{shapes.show(polyhedra.parameter_value(name))}={value}"
        for name, value in witness.parameters.items()
    )
    return (
        f"{f'with {sizes}, ' if sizes else ''}"
        f"{iteration(conflict.second.name, witness.second)} {verb(conflict.second_access)} "
        f"{element.buffer.name}{f'[{subscripts}]' if subscripts else ''}, which "
        f"{iteration(conflict.first.name, witness.first)} {verb(conflict.first_access)}."
    )
