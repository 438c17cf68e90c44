"""What the rest of the tracer knows of a list, a dict, a set or a deque that lives in native memory."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from looptc.errors import TraceError
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.scalars import is_run_time
from looptc.frontend.tracer.traced import Traced


class Moves(list["Collection"]):
    """The collections that have been moved, in order."""


class Collection(Traced):
    """A handle on some variables, whose identity is that of Python's object.

    Where paths meet with different collections, each is *moved* into one set of variables. A new handle then
    stands for them all, and an old one, which another name may still hold, is refused.
    """

    is_moved = False

    def check_alive(self) -> None:
        if self.is_moved:
            cause = f"this {self.__class__.__name__} is the same as another on only some paths"
            raise self.refusal(cause, "Give the other name a copy.")
        super().check_alive()

    def move(self) -> None:
        if not self.is_moved:
            self.is_moved = True
            current().part(Moves).append(self)
            current().builder.retrace_loops_inside(self.scope)

    def successor(self) -> Self:
        """A new handle on the same variables, here."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), is_moved=False, scope=current().builder.scope)
        return other

    def refusal(self, cause: str, advice: str = "") -> TraceError:
        """The error for what native memory cannot do, after which Python's own container may be tried."""
        raise NotImplementedError

    def shares_variables(self, other: Collection) -> bool:
        raise NotImplementedError

    def admit(self, other: Collection) -> bool:
        """Prepares, where the paths meet, to take the other's contents. True if that has changed it."""
        raise NotImplementedError

    def contents(self) -> Any:
        """A copy of all that it holds, for `restore`."""
        raise NotImplementedError

    def restore(self, contents: Any) -> None:
        raise NotImplementedError

    def length(self) -> Any:
        raise NotImplementedError

    def counted(self) -> Any:
        """What a `for` runs over."""
        raise NotImplementedError

    def has(self, item: Any) -> Any:
        raise NotImplementedError

    def as_item(self) -> Any:
        """Its table, if it can be an item of another collection."""
        raise self.refusal(f"a {self.__class__.__name__} that changes its length cannot be an item")

    def for_numpy(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Makes a call of NumPy's that has it among the arguments."""
        raise self.refusal(f"NumPy is given a {self.__class__.__name__}")

    def __len__(self) -> int:
        if is_run_time(length := self.length()):
            raise self.refusal(f"Python needs the length of a {self.__class__.__name__}, which is data")
        return operator.index(length)

    def __iter__(self) -> Iterator[Any]:
        len(self)
        items: Iterator[Any] = iter(self.counted())
        return items

    def __contains__(self, item: Any) -> bool:
        return bool(self.has(item))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        raise self.refusal(f"`{self.__class__.__name__}.{name}` cannot be compiled")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise self.refusal(f"code that is not traced is given a {self.__class__.__name__}")

    def __eq__(self, other: object) -> Any:
        raise self.refusal(f"a comparison of a {self.__class__.__name__} cannot be compiled")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__

    def placeholder(self) -> str:
        return f"<traced {self.__class__.__name__}>"

    def shown(self) -> Any:
        raise self.refusal(f"the text of a {self.__class__.__name__} cannot be compiled")
