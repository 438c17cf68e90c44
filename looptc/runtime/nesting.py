"""Takes a call's tuples, lists and dicts apart in straight-line code, several times as fast as flattening it.

def entry(*values):
    try:
        [a0, a1] = values
        if type(a0) is not c0: return NotImplemented
        [a0_0, a0_1] = a0
    except ValueError: return NotImplemented
    return then(a0_0, a0_1, a1)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import optree

from looptc.runtime.generated import Constants


def unpacking(arguments: Sequence[optree.PyTreeSpec], then: Callable[..., Any]) -> Callable[..., Any] | None:
    """A function of arguments that nest in this way, or None if one has another kind of container."""
    if all(argument.is_leaf() for argument in arguments):
        return then
    constants, lines, leaves = Constants(then=then), list[str](), list[str]()

    def unpack(parts: Sequence[optree.PyTreeSpec], stem: str, source: str) -> bool:
        names = [f"{stem}_{position}" for position in range(len(parts))]
        lines.append(f"[{', '.join(names)}] = {source}")
        return all(map(take, parts, names))

    def take(part: optree.PyTreeSpec, name: str) -> bool:
        if part.is_leaf():
            leaves.append(name)
            return True
        lines.append(f"if type({name}) is not {constants.name_of(part.type)}: return NotImplemented")
        if part.type is dict:
            lines.append(f"if [*{name}] != {constants.name_of(part.entries())}: return NotImplemented")
            if int in (kinds := [*map(type, part.entries())]):
                lines.append(f"if [*map(type, {name})] != {constants.name_of(kinds)}: return NotImplemented")
            return unpack(part.children(), name, f"{name}.values()")
        if part.type is complex:
            return unpack(part.children(), name, f"{name}.real, {name}.imag")
        is_plain = part.type in (tuple, list) or (
            part.type is not None and issubclass(part.type, tuple) and part.type.__iter__ is tuple.__iter__
        )
        return is_plain and unpack(part.children(), name, name)

    if not unpack(arguments, "a", "values"):
        return None
    tried = ["try:", *(f" {line}" for line in lines), "except ValueError: return NotImplemented"]
    return constants.function("*values", [*tried, f"return then({', '.join(leaves)})"])
