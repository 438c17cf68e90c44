"""A name that holds different objects of one class on different paths, as after `state = step(state)`.

Where paths meet, an object is built anew from its fields. That is right until it, or one that it may stand
for, is changed or told apart from the other.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from looptc.errors import TraceError, explain
from looptc.frontend.flow.fields import Holder
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.lessons import Lessons
from looptc.support.pytrees import MUTABLE_NODES, flatten_tree, register_node, with_leaves


class Copyable:
    """An object that the traced code has made. Its names cannot clash with the user's attributes."""

    _looptc_holder: Holder
    _looptc_is_copied = False

    def _looptc_fields(self) -> dict[str, Any]:
        raise NotImplementedError

    def _looptc_with(self, fields: dict[str, Any]) -> Copyable:
        raise NotImplementedError


def is_copied(value: Any) -> bool:
    return issubclass(type(value), Copyable) and value._looptc_is_copied


def has_ended(value: Any) -> bool:
    """Whether it is an object that was made on a path that has ended."""
    return issubclass(type(value), Copyable) and not value._looptc_holder.scope.is_open


def refuse_copied(value: Any, use: str) -> None:
    if is_copied(value):
        cause = f"this {value.__class__.__name__} is another one on each path, so {use} cannot be compiled"
        raise TraceError(
            explain(cause, "Keep one object and assign its fields, or make a new one each time.")
        )


def copy_from_now_on(first: Any, second: Any) -> None:
    """Call it for two values that paths disagree on. It traces again, if copies would help."""
    lessons, kind = current().part(Lessons), first.__class__
    are_alike = all(issubclass(type(x), Copyable) and x.__class__ is kind for x in (first, second))
    if are_alike and kind not in (kinds := lessons.recall("copied", ())):
        raise lessons.learn("copied", (*kinds, kind))


class _Sources(dict[type, list[Copyable]]):
    """The objects that the next copy of each class may stand for."""


class _Copies(list[Copyable]):
    pass


@dataclass(frozen=True)
class _ObjectForm:
    kind: type
    names: tuple[str, ...]
    make: Callable[[dict[str, Any]], Copyable] = field(compare=False)

    def copy(self, values: Sequence[Any]) -> Copyable:
        made = self.make(dict(zip(self.names, values, strict=True)))
        current().part(_Copies).append(made)
        for each in (made, *current().part(_Sources).pop(self.kind, ())):
            vars(each)["_looptc_is_copied"] = True
        return made


@dataclass(frozen=True)
class _Opened:
    form: _ObjectForm
    values: Sequence[Any]


register_node(_Opened, lambda x: (x.values, x.form, x.form.names), _ObjectForm.copy)


def opened(value: Any, outer: Sequence[int] = ()) -> Any:
    """With each object of such a class as a node of a pytree. Containers without one stay as they are."""
    kinds = current().part(Lessons).recall("copied", ())
    new = {}
    for leaf in flatten_tree(value)[0] if kinds else ():
        if issubclass(type(leaf), Copyable) and leaf.__class__ in kinds and id(leaf) not in outer:
            current().part(_Sources).setdefault(leaf.__class__, []).append(leaf)
            if leaf._looptc_holder.unsure:
                # A copy at a loop's head may stand for it on the next trip, and would miss the assignment.
                for copy in current().part(_Copies):
                    if copy.__class__ is leaf.__class__ and not has_ended(copy):
                        refuse_copied(copy, "an assignment to one")
            fields = leaf._looptc_fields()
            form = _ObjectForm(leaf.__class__, tuple(fields), leaf._looptc_with)
            new[id(leaf)] = _Opened(form, opened(tuple(fields.values()), (*outer, id(leaf))))
    return with_leaves(value, new) if new and not _lies_in_container(value, new) else value


def _lies_in_container(value: Any, objects: Container[int]) -> bool:
    """A list or a dict must stay the same one."""
    parts = flatten_tree(value, is_leaf=lambda x: type(x) in MUTABLE_NODES)[0]
    return any(
        id(x) in objects for part in parts if type(part) in MUTABLE_NODES for x in flatten_tree(part)[0]
    )
