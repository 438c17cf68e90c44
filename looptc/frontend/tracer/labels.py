"""A string or an Enum's member that depends on the path that was taken, such as a solver's status.

It can be compared, tested, printed and returned. It is held as its place in the trace's list of them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from enum import Enum
from functools import reduce
from typing import Any, NoReturn

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import python_number
from looptc.frontend.tracer.traced import Traced
from looptc.graph.nodes import Node


class _Known(list[Any]):
    pass


class Label(Traced):
    """It is one of the `options`, which are of one class."""

    def __init__(self, code: Node, options: Iterable[Any]) -> None:
        super().__init__()
        self.code, self.options = code, tuple(sorted(options, key=repr))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.options[0])

    def satisfies(self, test: Callable[[Any], Any]) -> Any:
        self.check_alive()
        builder = current().builder
        cases = [builder.apply("equal", self.code, code_of_label(x)) for x in self.options if test(x)]
        return bool(cases) and python_number(builder.fold("bitwise_or", cases))

    def related(self, relation: Callable[[Any, Any], Any], other: Any) -> Any:
        if type(other) is Label:
            pairs = (other.related(relation, x) & self.related(operator.eq, x) for x in self.options)
            return reduce(operator.or_, pairs)
        return (
            self.refuse() if isinstance(other, Traced) else self.satisfies(lambda own: relation(own, other))
        )

    def __eq__(self, other: object) -> Any:
        return self.related(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self.related(operator.ne, other)

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        cause = f"which {self.__class__.__name__} this is depends on the path that is taken"
        raise TraceError(explain(cause, "It can be compared, printed and returned."))

    __hash__ = __bool__ = __len__ = __iter__ = __getitem__ = __contains__ = __array__ = __index__ = refuse
    __lt__ = __le__ = __gt__ = __ge__ = __add__ = __radd__ = __mul__ = __rmul__ = __mod__ = shown = refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self.refuse()

    def placeholder(self) -> str:
        return f"<traced {self.__class__.__name__}>"


def options_of(value: Any) -> frozenset[Any]:
    """Empty unless it is a label or can become one."""
    if type(value) is Label:
        return frozenset(value.options)
    return frozenset([value] if type(value) is str or issubclass(type(value), Enum) else [])


def code_of_label(value: Any) -> Node:
    if type(value) is Label:
        return value.code
    known = current().part(_Known)
    places = [k for k, x in enumerate(known) if type(x) is type(value) and x == value] or [len(known)]
    known += [value] * (places[0] == len(known))
    return current().builder.size_value(places[0])


def label_maker(options: Iterable[Any]) -> Callable[[Any], Any]:
    """Gives the real one for a code."""
    for option in sorted(options, key=repr):
        code_of_label(option)
    return tuple(current().part(_Known)).__getitem__
