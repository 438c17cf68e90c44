"""Whether `np.errstate` or `np.seterr` asks for more than a warning, which only NumPy's loops can give."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

# NumPy makes a new object for each change of the settings. `np.geterr` would take longer than a small call.
SETTINGS = _multiarray_umath._extobj_contextvar
present_settings: Callable[[], object] = SETTINGS.get
# The latest settings that were found to ignore or warn.
harmless: list[object] = [None]


def are_acted_on() -> bool:
    """Call it if `present_settings()` is not `harmless[0]`."""
    if not {*np.geterr().values()} <= {"ignore", "warn"}:
        return True
    harmless[0] = present_settings()
    return False
