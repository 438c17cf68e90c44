"""Traces a loop's body until what it assumes of the state is also true of what it leaves."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import lcm
from typing import Any

from looptc.errors import LimitError, explain
from looptc.frontend.flow.births import unchanged_containers
from looptc.frontend.flow.branches import as_condition, branch
from looptc.frontend.flow.carriers import Carriers
from looptc.frontend.flow.containers import Copies
from looptc.frontend.flow.fields import restored
from looptc.frontend.flow.jumps import JumpTarget, PendingJumps, block, skip_rest_after_jumps
from looptc.frontend.flow.paths import Leaf, Path, Values, flatten_value
from looptc.frontend.flow.sharing import find_sharing
from looptc.frontend.flow.state import Rules, State
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.positions import FAR
from looptc.frontend.tracer.scalars import SymbolicBool, python_int
from looptc.graph.recorder import DeadEnd, Scope
from looptc.graph.statements import Leave
from looptc.symbolic.dims import Dim, floor_divide, normalise

# Each attempt drops an assumption for good, and a value passes from one name to the next in each.
_MAX_ATTEMPTS = 100
# The body is compiled about twice this many times. A wave equation rotates three arrays.
_MAX_PERIOD = 4


@dataclass(frozen=True)
class Trip:
    """What a body can do: use the `counter`, and jump to its `end` or to the loop's `exit`."""

    counter: Any
    end: JumpTarget
    exit: JumpTarget
    # None if the exit lies beyond the loop's own end.
    _exits: list[Path] | None

    def leave_unless(self, condition: Any, values: Values) -> None:
        decided = as_condition(condition)
        if decided is False:
            self.exit.jump(values)
        if self._exits is None:
            branch(decided, dict, lambda: self.exit.jump(values), Rules("", "", promotes=False))
        elif isinstance(decided, SymbolicBool):
            builder, truth = current().builder, decided.truth
            self._exits.append(self.exit.path_with(values))
            builder.add(Leave(self.end.scope.counter, (~truth).node))


def loop(
    label: str,
    bounds: tuple[Dim, Dim] | None,
    initial: Values,
    body: Callable[[Trip, Values], Values],
    rules: Rules,
) -> Values:
    """`for label in range(*bounds)`, or without bounds until it is left. Gives the values after it."""
    context = current()
    builder, shapes = context.builder, context.shapes
    start, stop = bounds or (0, FAR)
    if shapes.proves(start - stop):
        return initial
    exit_target, earlier = JumpTarget(), len(context.part(PendingJumps))
    entry = exit_target.path_with(initial)
    state = State(rules).including(entry).with_varying_scalars()
    sharing = find_sharing([entry], state.slots)
    for number in range(_MAX_ATTEMPTS):
        del context.part(PendingJumps)[earlier:]
        carriers = Carriers(state, [entry])
        counter, in_range = shapes.scoped_symbol(label, start, stop - 1)
        exits: list[Path] = []
        with builder.nested(in_range, counter=str(counter)) as scope:
            scope.is_first_attempt = number == 0
            end = JumpTarget()
            head = carriers.load(sharing)
            at_head = flatten_value(tuple(head.values()))[2]
            with unchanged_containers(), suppress(DeadEnd):
                end.jump(body(Trip(python_int(counter), end, exit_target, exits), restored(head)))
        ends = end.take_paths()
        context.part(Copies).come_round(at_head, ends)
        exits += exit_target.take_paths()
        period = _swap_period(entry, ends, bounds) if number == 0 else 1
        if period > 1:
            del context.part(PendingJumps)[earlier:]
            return _loop_in_rounds(label, bounds, restored(entry.values), body, rules, period)
        if number == 0 and _leaves_written_argument(entry, ends, scope):
            del context.part(PendingJumps)[earlier:]
            return loop_after_first_trip(label, bounds, restored(entry.values), body, rules)
        assumed = state, sharing
        for path in (*ends, *exits):
            state = state.including(path)
        sharing |= find_sharing([entry, *ends, *exits], state.slots)
        if (state, sharing) == assumed and not scope.is_stale:
            break
        rough = next((outer for outer in builder.scope.loops if outer.is_first_attempt), None)
        if rough is not None:
            # That body is traced again, so rough types will do. Otherwise each level would double the work.
            rough.is_stale = True
            carriers = Carriers(state, [entry])
            break
    else:
        cause = f"the types and shapes of a loop's values have not settled after {_MAX_ATTEMPTS} attempts"
        raise LimitError(explain(cause, "Start each value with the type and the shape that it ends with."))
    carriers.clear(skipping=entry)
    for path in (entry, *ends, *exits):
        carriers.store(path)
    builder.attach_loop(scope, bounds, entry.end)
    # Without a trip, a name keeps its first value: a Python number, or what another name has too.
    is_special = any(x.mixing or x.has_origin or x.may_be_narrower for x in state.slots.values())
    matters = context.is_variant and not builder.scope.loops and (is_special or bool(entry.containers))
    is_entered = (shapes.ensure if matters else shapes.proves)(stop - 1 - start)
    arriving = [*exits, *(ends if bounds else ()), *(() if is_entered else (entry,))]
    if not arriving:
        raise DeadEnd
    skip_rest_after_jumps(earlier)
    return restored(carriers.load(find_sharing(arriving, state.slots), arriving))


def _one_trip(
    body: Callable[[Trip, Values], Values],
    rules: Rules,
    exit_target: JumpTarget,
    counter: Any,
    values: Values,
) -> Values:
    return block(lambda end: body(Trip(counter, end, exit_target, None), values), rules)


def _leaves_written_argument(entry: Path, ends: list[Path], scope: Scope) -> bool:
    """Whether the body writes to an argument, and then gives its name to an array of the body's own."""

    def is_new(leaf: Leaf | None) -> bool:
        return bool(leaf and leaf.storage and leaf.storage.position is None and not leaf.storage.home.is_open)

    return bool(ends) and any(
        leaf.storage.variable in scope.assigned and all(is_new(end.leaves.get(label)) for end in ends)
        for label, leaf in entry.leaves.items()
        if leaf.storage and leaf.storage.position is not None
    )


def loop_after_first_trip(
    label: str,
    bounds: tuple[Dim, Dim] | None,
    initial: Values,
    body: Callable[[Trip, Values], Values],
    rules: Rules,
) -> Values:
    """Peels the first trip, which alone writes to an argument, or starts from values of other types."""
    start, stop = bounds or (0, FAR)
    count: Any = python_int(stop - start)

    def later_trip(trip: Trip, values: Values) -> Values:
        return body(replace(trip, counter=trip.counter + 1), values)

    def whole(exit_target: JumpTarget) -> Values:
        values = _one_trip(body, rules, exit_target, python_int(start), initial)
        return loop(label, bounds and (start + 1, stop), values, body if bounds else later_trip, rules)

    return branch(count > 0, partial(block, whole, rules), partial(dict, initial), rules)


def _swap_period(entry: Path, ends: list[Path], bounds: tuple[Dim, Dim] | None) -> int:
    """After how many trips the arrays that a body writes and swaps have their first names again, or 1."""
    arrays = {label: leaf for label, leaf in entry.leaves.items() if leaf.storage}
    owners = {id(leaf.value): label for label, leaf in arrays.items()}
    moves = [
        {label: owners.get(id(end.leaves[label].value)) for label in arrays if label in end.leaves}
        for end in ends
    ]
    if not moves or any(move != moves[0] for move in moves):
        return 1
    # Locals can be copied instead, which needs no condition on the number of trips.
    is_static = bounds is not None and all(isinstance(bound, int) for bound in bounds)
    period = 1
    for label in arrays:
        cycle = [label]
        while (following := moves[0].get(cycle[-1])) is not None and following not in cycle:
            cycle.append(following)
        storages = [storage for name in cycle if (storage := arrays[name].storage)]
        is_needed = is_static or any(storage.position is not None for storage in storages)
        if following == label and is_needed and any(storage.written for storage in storages):
            period = lcm(period, len(cycle))
    return period if period <= _MAX_PERIOD else 1


def _loop_in_rounds(
    label: str,
    bounds: tuple[Dim, Dim] | None,
    initial: Values,
    body: Callable[[Trip, Values], Values],
    rules: Rules,
    period: int,
) -> Values:
    """Runs `period` trips in each round, so that every name in the code stands for one array."""
    shapes = current().shapes

    def whole(exit_target: JumpTarget) -> Values:
        one_trip = partial(_one_trip, body, rules, exit_target)

        def one_round(outer: Trip, values: Values) -> Values:
            for offset in range(period):
                values = one_trip(python_int(start) + period * outer.counter + offset, values)
            return values

        start, stop = bounds or (0, 0)
        if bounds is None:
            return loop(label, None, initial, one_round, rules)
        count = shapes.maximum(normalise(stop - start), 0)
        rounds = floor_divide(count, period)
        values = loop(label, (0, rounds), initial, one_round, rules)
        for offset in range(period - 1):
            done = period * rounds + offset
            left: Any = python_int(count - done)
            last = partial(one_trip, python_int(start + done), values)
            values = branch(left > 0, last, partial(dict, values), rules)
        return values

    return block(whole, rules)
