"""Everything that a call leaves behind, and where two such records differ."""

from __future__ import annotations

import io
import random
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from itertools import islice
from types import GeneratorType, ModuleType
from typing import Any

import numpy as np

from looptc.testing.comparison import Tolerance, differences

# Arrays, numbers and strings, by the path that leads to each.
Record = dict[str, Any]

# Some generators never end.
_ITEMS_TAKEN = 20
_DECIMAL = re.compile(r"\d+\.\d+(?:e[-+]?\d+)?")


def observe(function: Callable[..., Any], args: tuple[Any, ...], seed: int) -> Record:
    random.seed(seed)
    np.random.seed(seed)
    with redirect_stdout(io.StringIO()) as printed:
        try:
            result = function(*args)
            if isinstance(result, GeneratorType):
                result = {"yielded": list(islice(result, _ITEMS_TAKEN))}
            outcome = {"result": result}
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
    parts = {
        # A printed number may round differently, as any other may.
        "printed": _DECIMAL.sub("#", printed.getvalue()),
        "printed numbers": [*map(float, _DECIMAL.findall(printed.getvalue()))],
        "random": hash(random.getstate()[1]),
        "np.random": np.random.get_state(),
        "args": args,
        **outcome,
    }
    seen: dict[int, tuple[str, Any]] = {}
    record = {"error": "none"}
    for name, part in parts.items():
        record.update(_leaves(name, part, seen))
    return record


def _leaves(path: str, value: Any, seen: dict[int, tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    if value is None or isinstance(value, int | float | complex | str | np.generic):
        yield path, value
    elif isinstance(value, ModuleType) or hasattr(value, "__qualname__"):
        yield path, value.__name__
    elif id(value) in seen and not isinstance(value, tuple):
        yield path, f"the same object as {seen[id(value)][0]}"
    else:
        seen[id(value)] = path, value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            yield path, value.copy()
        else:
            yield path, f"a {type(value).__name__}"
            for step, part in _parts(value).items():
                yield from _leaves(path + step, part, seen)


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        return {".tolist()": value.tolist()}
    if isinstance(value, np.random.Generator):
        return {".state": value.bit_generator.state}
    if isinstance(value, np.random.RandomState):
        return {".state": value.get_state()}
    if isinstance(value, Mapping):
        return {".keys()": repr(list(value)), **{f"[{key!r}]": item for key, item in value.items()}}
    if isinstance(value, list | tuple | deque | set | range):
        return {f"[{position}]": item for position, item in enumerate(value)}
    return {f".{name}": item for name, item in getattr(value, "__dict__", {}).items()}


def faults(found: Record, expected: Record, refilled: Record) -> Iterator[str]:
    """`refilled` is Python's record with other contents in `np.empty`. What those reach is not compared."""
    has_single = any(getattr(value, "dtype", None) in ("f2", "f4", "c8") for value in expected.values())
    for path in {**expected, **found}:
        value, wanted = found.get(path, "missing"), expected.get(path, "missing")
        if type(value) is not type(wanted):
            yield f"{path} is {value!r:.200}, not {wanted!r:.200}"
        elif isinstance(wanted, np.ndarray) and expected["error"] != "none":
            continue  # After an error, written arrays hold unspecified values.
        elif isinstance(wanted, np.ndarray | np.number | float | complex):
            value, wanted, other = map(np.asarray, (value, wanted, refilled.get(path, wanted)))
            if value.shape == wanted.shape == other.shape:
                is_open = (wanted != other) & ((wanted == wanted) | (other == other))
                value, wanted = (np.where(is_open, x.dtype.type(0), x) for x in (value, wanted))
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            tolerance = Tolerance(None, None, has_single)
            yield from (fault.text for fault in differences(path, value, wanted, tolerance, [scale]))
        elif value != wanted:
            yield f"{path} is {value!r}, not {wanted!r}"
