"""`and`, `or`, `not`, chained comparisons and conditional expressions. They short-circuit."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.containers.comparisons import compared, is_same_item
from looptc.frontend.flow.births import Births
from looptc.frontend.flow.branches import Fork, Side, as_condition
from looptc.frontend.flow.carriers import selected
from looptc.frontend.flow.containers import Copies
from looptc.frontend.flow.copied_objects import is_copied
from looptc.frontend.flow.optional import present
from looptc.frontend.flow.state import common_kind
from looptc.frontend.python.changes import Ownership, require_known_key
from looptc.frontend.python.conditions import decided
from looptc.frontend.python.frames import PATH_RULES
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.labels import Label
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.operands import has_traced
from looptc.frontend.tracer.scalars import SymbolicBool, number_node, python_bool
from looptc.frontend.tracer.stand_ins import real_object
from looptc.frontend.tracer.traced import Traced, call
from looptc.frontend.tracer.truth import Truth
from looptc.frontend.tracer.widened import Widened
from looptc.graph import nodes
from looptc.symbolic.facts import ALWAYS

Lazy: TypeAlias = Callable[[], Any]

_VALUE = "the value"


def choose(test: Any, if_true: Lazy, if_false: Lazy) -> Any:
    return present(choose_or_none(test, if_true, if_false))


def choose_or_none(test: Any, if_true: Lazy, if_false: Lazy, name: str = _VALUE) -> Any:
    """Once a value of some name has been None, all of that name have a flag."""
    condition = decided(test)
    if not isinstance(condition, SymbolicBool):
        return if_true() if condition else if_false()
    return _joined(_fork(condition.truth, if_true, if_false, name), condition.truth, name)


def and_values(first: Lazy, *rest: Lazy) -> Any:
    value = first()
    return choose(value, partial(and_values, *rest), lambda: value) if rest else value


def or_values(first: Lazy, *rest: Lazy) -> Any:
    value = first()
    return choose(value, lambda: present(value), partial(or_values, *rest)) if rest else value


def negated(value: Any) -> bool | SymbolicBool:
    condition = as_condition(value)
    return SymbolicBool(~condition.truth) if isinstance(condition, SymbolicBool) else not condition


def all_hold(*tests: Lazy) -> bool | SymbolicBool:
    result: bool | SymbolicBool = True
    for test in tests:
        if isinstance(result, SymbolicBool):
            result = _also(result.truth, test)
        elif result:
            result = as_condition(test())
    return result


def any_holds(*tests: Lazy) -> bool | SymbolicBool:
    return negated(all_hold(*(partial(lambda test: negated(test()), test) for test in tests)))


def _also(left: Truth, test: Lazy) -> bool | SymbolicBool:
    """What either side says of the counters is kept, to prove subscripts with."""
    found: list[Truth] = []

    def second() -> bool | SymbolicBool:
        condition = as_condition(test())
        found.append(condition.truth if isinstance(condition, SymbolicBool) else Truth.of(condition))
        return condition

    fork = _fork(left, second, lambda: False)
    right = found[0] if found else Truth.of(False)
    if right.data is None and _is_pure(fork.sides[0]):
        return python_bool(left & right)
    result = as_condition(_joined(fork, left))
    if not isinstance(result, SymbolicBool):
        return result
    shapes = current().shapes
    dims = [dim for dims in (*right.if_true, *right.if_false) for dim in dims]
    in_scope = all(shapes.scoped_names(dim) <= shapes.facts.symbols for dim in dims)
    return SymbolicBool(left.with_data(number_node(result), right if in_scope else Truth(None)))


def _contains(item: Any, container: Any) -> Any:
    if isinstance(container, Tracer):
        return as_condition((container == item).any())
    if isinstance(container, Collection):
        return as_condition(container.has(item))
    if isinstance(container, tuple | list | set | frozenset) and has_traced([item, *container]):
        return any_holds(*(partial(is_same_item, item, other) for other in container))
    require_known_key(container, item)
    return item in container


def _identical(left: Any, right: Any) -> Any:
    """There is one `True`, and one `np.True_`."""
    if Label in (type(left), type(right)):
        label, other = (left, right) if type(left) is Label else (right, left)
        if type(label.options[0]) is str and isinstance(other, str):
            label.refuse()
        return label.related(operator.is_, other)
    if isinstance(left, Widened) and type(right) is bool:
        return as_condition(
            call(np.logical_and, new_result(left.is_a(bool)), call(np.equal, left.widest(), right))
        )
    if isinstance(left, Mixed) and left.dtype.kind == "b" and type(right) is bool:
        return as_condition(call(np.logical_and, new_result(left.tag), operator.eq(left, right)))
    if left.__class__ is right.__class__ and left.__class__ in (bool, np.bool_):
        return as_condition(left == right)
    if left is not right and left.__class__ is right.__class__ and _may_be_one(left, right):
        cause = f"only Python can tell if these are the same {left.__class__.__name__}"
        raise TraceError(explain(cause, "Compare with `==`."))
    return real_object(left) is real_object(right)


def _may_be_one(left: Any, right: Any) -> bool:
    """Numbers, the containers among the arguments and what paths have met with are all traced as copies."""
    if isinstance(left, Tracer) and isinstance(right, Tracer) and not left.is_scalar:
        one, other = left.storage, right.storage
        return other in one.rivals or one in other.rivals or bool(one.witnesses & other.witnesses)
    if isinstance(left, Collection) or isinstance(right, Collection):
        return True
    if isinstance(left, tuple):
        return len(left) == len(right)
    copies, ownership = current().part(Copies), current().part(Ownership)
    if all(map(current().part(Births).is_item, (left, right))):
        return True
    return any(isinstance(x, Traced) or is_copied(x) or id(x) in copies for x in (left, right)) or (
        ownership.is_borrowed(left) and ownership.is_borrowed(right)
    )


ORDERINGS = {
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Eq": operator.eq,
    "NotEq": operator.ne,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{name: partial(compared, operation) for name, operation in ORDERINGS.items()},
    "Is": _identical,
    "IsNot": lambda left, right: negated(_identical(left, right)),
    "In": _contains,
    "NotIn": lambda item, container: negated(_contains(item, container)),
}


def ordered(name: str, left: Any, right: Any) -> Any:
    return _COMPARISONS[name](left, right)


def compare(is_test: bool, left: Any, link: tuple[str, Lazy], *links: tuple[str, Lazy]) -> Any:
    """`left < a <= b`, where each link is an operator's name and its right operand."""
    right = link[1]()
    result = _COMPARISONS[link[0]](left, right)
    if not links:
        return result
    return (all_hold if is_test else and_values)(lambda: result, partial(compare, is_test, right, *links))


def _fork(truth: Truth, if_true: Lazy, if_false: Lazy, name: str = _VALUE) -> Fork:
    return Fork(truth, lambda: {name: if_true()}, lambda: {name: if_false()})


def _joined(fork: Fork, truth: Truth, name: str = _VALUE) -> Any:
    """Two cheap scalars that are safe to compute are both computed, which needs no branch."""
    builder = current().builder
    leaves = [
        side.path.leaves.get(name) if side.path and len(side.path.leaves) == 1 and _is_pure(side) else None
        for side in fork.sides
    ]
    first, second = leaves
    are_scalars = all(leaf and leaf.kind and leaf.kind.is_scalar for leaf in leaves)
    kind = (
        first
        and second
        and first.kind
        and second.kind
        and common_kind(first.kind, second.kind, promotes=True)
    )
    if first and second and kind and are_scalars and truth.if_true == truth.if_false == ALWAYS:
        for side in fork.sides:
            builder.adopt(side.scope)
        return selected(truth.node, first, second)
    return fork.join(PATH_RULES)[name]


def _is_pure(side: Side) -> bool:
    """Whether it has no statements and no reduction."""
    made = side.scope.entries[:-1]  # The last entry is the end of the path.
    return bool(side.path and not (side.scope.sequel or side.assigns_fields)) and all(
        isinstance(entry, list) and not any(isinstance(node.operation, nodes.Reduce) for node in entry)
        for entry in made
    )
