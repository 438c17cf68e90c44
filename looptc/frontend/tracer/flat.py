"""What a traced function sees in place of `x.flat`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.tracer.traced import Traced, call


class Flat(Traced):
    """`vector` is a view of all the elements in C order, which NumPy itself could not always make."""

    def __init__(self, vector: Any) -> None:
        super().__init__()
        self._vector = vector
        self._has_moved = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.flatiter

    def elements(self) -> Any:
        """For a loop over it. It is an iterator, so a second loop would go on where the first stopped."""
        if self._has_moved or self.scope.owner is not self.context.builder.scope.owner:
            self._refuse("a second use of one iterator from `.flat`")
        self._has_moved = True
        return self._vector

    def __iter__(self) -> Iterator[Any]:
        yield from self.elements()

    @property
    def length(self) -> Any:
        return self._vector.dims[0]

    def __len__(self) -> int:
        return len(self._vector)

    def __getitem__(self, key: Any) -> Any:
        part = self._vector[self._checked(key)]
        return part.copy() if isinstance(key, slice) else part

    def __setitem__(self, key: Any, value: Any) -> None:
        """Values that are too few repeat, and those that are too many are left out."""
        key, vector = self._checked(key), self._vector
        if (isinstance(key, slice) or call(np.ndim, key)) and call(np.ndim, value):
            if getattr(value, "storage", None) is vector.storage:
                self._refuse("a write through `.flat` of the array's own elements")
            values = call(np.array, value, vector.dtype)
            if values.size == 0:
                return
            if not isinstance(key, slice) and call(np.asarray, key).dtype == bool:
                key = call(np.arange, vector.shape[0])[key]
            value = call(np.resize, values, vector[key].shape)
        vector[key] = value

    def _checked(self, key: Any) -> Any:
        if self._has_moved:
            self._refuse("a second use of one iterator from `.flat`")
        is_odd = key is None or key is Ellipsis or isinstance(key, tuple | bool)
        if is_odd or (isinstance(key, list) and call(np.asarray, key).dtype.kind not in "iu"):
            self._refuse("this subscript of `.flat`")
        return key

    def copy(self) -> Any:
        return self._vector.copy()

    def placeholder(self) -> str:
        return "<traced flatiter>"

    def _refuse(self, what: object = None, *_: object, **__: object) -> NoReturn:
        subject = what if isinstance(what, str) else "this use of `.flat`"
        raise TraceError(
            explain(f"{subject} cannot be compiled", "Index it, loop over it, or use `.ravel()`.")
        )

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __array__ = __next__ = shown = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.flatiter, name):
            raise AttributeError(explain(f"a flatiter has no attribute {name!r}"))
        self._refuse()
