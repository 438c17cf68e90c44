"""Asks isl's scheduler for an order of a nest in which as many loops as possible can be tiled."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import islpy as isl

from looptc.ir.analysis.dependences import conflicts, in_order
from looptc.ir.analysis.work import operations
from looptc.ir.loops import Block, Loop
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.index import Index, total
from looptc.symbolic.polyhedra import IN, OUT, PARAMETER, SET

# isl's operations before the written order is kept: about a second.
_OPERATION_BUDGET = 400_000
# A larger constant is an extent. Those make isl's integer programmes very slow, so a parameter stands in.
_LARGEST_OFFSET = 16
_EXTENT = "#extent"


@dataclass(frozen=True)
class Band:
    """Nested loops, with each block's position in each. If `permutable`, they may be tiled."""

    positions: dict[str, list[str]]
    permutable: bool
    items: list[Band | str]

    @property
    def depth(self) -> int:
        return len(next(iter(self.positions.values())))


def tileable(items: list[Band | str], loop: Loop) -> list[tuple[Band, str]]:
    """The outermost bands that can be tiled, each with the heaviest of the loop's blocks that it holds."""
    weights = {
        block.name: (len(block.axes), len(block.accesses) + operations(block)) for block in loop.blocks
    }
    bands = [item for item in items if isinstance(item, Band) and item.permutable and item.depth > 1]
    return [(band, max(band.positions, key=weights.__getitem__)) for band in bands]


def as_items(items: list[Band | str]) -> list[object]:
    """The form that the `transform` primitive takes."""
    return [item if isinstance(item, str) else (item.positions, as_items(item.items)) for item in items]


def find_bands(loop: Loop, depth: int) -> list[Band | str] | None:
    """A new tree for the loop, which has `depth` loops around it. None if isl runs out of budget."""
    problem = _Problem(loop.blocks, depth)
    context = isl.DEFAULT_CONTEXT
    context.set_schedule_maximize_band_depth(1)
    schedule = budgets.within_budget(_OPERATION_BUDGET, problem.constraints().compute_schedule)
    if schedule is None:
        return None
    items = problem.read(schedule.get_root())
    return [] if _EXTENT in repr(items) else items


def _unsized(relation: isl.Map) -> isl.Map:
    """A superset of the relation for some value of the parameter, without large constant bounds."""
    position = relation.dim(PARAMETER)
    relation = relation.remove_divs().add_dims(PARAMETER, 1).set_dim_name(PARAMETER, position, _EXTENT)
    result = isl.Map.empty(relation.get_space())
    for piece in relation.get_basic_maps():
        loose = isl.BasicMap.universe(piece.get_space())
        for constraint in piece.get_constraints():
            constant = constraint.get_constant_val().to_python()
            if constraint.is_equality() or abs(constant) <= _LARGEST_OFFSET:
                loose = loose.add_constraint(constraint)
            elif constant > 0:
                bound = constraint.set_constant_val(polyhedra.number(0))
                loose = loose.add_constraint(
                    bound.set_coefficient_val(PARAMETER, position, polyhedra.number(1))
                )
        result = result.union(isl.Map.from_basic_map(loose))
    return result


class _Problem:
    """The enclosing loops become parameters, so that isl sees one of their iterations."""

    def __init__(self, blocks: list[Block], depth: int) -> None:
        self.blocks, self.depth = blocks, depth
        self.outer = blocks[0].axes[:depth]
        self.labels = {block: f"S{k}" for k, block in enumerate(blocks)}
        self.by_label = {label: block for block, label in self.labels.items()}

    def constraints(self) -> isl.ScheduleConstraints:
        domains = (isl.Map.from_domain(block.domain) for block in self.blocks)
        named = (
            _unsized(self._fixed(d)).domain().set_tuple_name(self.labels[b])
            for b, d in zip(self.blocks, domains, strict=True)
        )
        domain = reduce(isl.UnionSet.union, map(isl.UnionSet.from_set, named))
        dependences = isl.UnionMap.empty(domain.get_space())
        for conflict in conflicts(self.blocks, self.blocks):
            first, second = conflict.first, conflict.second
            leads = self.blocks.index(first) < self.blocks.index(second)
            for part in filter(None, in_order(conflict, self.depth, leads)):
                pairs = _unsized(self._fixed(part.pairs.project_out(OUT, 0, self.depth)))
                pairs = pairs.set_tuple_name(IN, self.labels[first]).set_tuple_name(OUT, self.labels[second])
                dependences = dependences.union(isl.UnionMap.from_map(pairs))
        dependences = dependences.coalesce()
        return isl.ScheduleConstraints.on_domain(domain).set_validity(dependences).set_proximity(dependences)

    def _fixed(self, relation: isl.Map) -> isl.Map:
        for axis, name in enumerate(self.outer):
            relation = relation.set_dim_name(IN, axis, name)
        return relation.move_dims(PARAMETER, relation.dim(PARAMETER), IN, 0, self.depth)

    def read(self, node: isl.ScheduleNode) -> list[Band | str]:
        if node.n_children() == 0:
            return [block.name for block in self._blocks_at(node)]
        items = [item for k in range(node.n_children()) for item in self.read(node.child(k))]
        kind: object = node.get_type()
        if kind != isl.schedule_node_type.band:
            return items
        members = node.band_get_partial_schedule()
        positions: dict[str, list[str]] = {block.name: [] for block in self._blocks_at(node)}
        for member in range(node.band_n_member()):
            pieces = members.get_at(member).get_pw_aff_list()
            for piece in (pieces.get_at(k) for k in range(len(pieces))):
                block = self.by_label[piece.get_domain_space().get_tuple_name(SET) or ""]
                if block.name in positions:
                    positions[block.name].append(str(self._index(piece.get_pieces()[0][1], block)))
        return [Band(positions, bool(node.band_get_permutable()), items)]

    def _blocks_at(self, node: isl.ScheduleNode) -> list[Block]:
        sets = node.get_domain().get_set_list()
        present = {sets.get_at(k).get_tuple_name() for k in range(len(sets))}
        return [block for block in self.blocks if self.labels[block] in present]

    def _index(self, function: isl.Aff, block: Block) -> Index:
        terms = [Index.of(function.get_constant_val().to_python())]
        for position, axis in enumerate(block.axes[self.depth :]):
            terms.append(Index.of(axis) * function.get_coefficient_val(IN, position).to_python())
        for position in range(function.dim(PARAMETER)):
            value = polyhedra.parameter_value(function.get_dim_name(PARAMETER, position) or "")
            terms.append(value * function.get_coefficient_val(PARAMETER, position).to_python())
        return total(terms)
