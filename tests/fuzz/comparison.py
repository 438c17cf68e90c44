"""Makes one call on guarded arguments, and compares it with another. A saved script holds a copy of this."""

import inspect
import mmap
from types import FunctionType, SimpleNamespace

import numpy as np

from tests.codegen.cpu.guarded import guarded
from tests.fuzz.data import array

# A stray write of a zero must show too.
CANARY = 0x5A
# What tensor expressions mean, in NumPy alone.
EAGER = SimpleNamespace(
    compute=lambda shape, fn, name: np.fromfunction(fn, shape, dtype=np.int64),
    reduce_axis=lambda extent: np.arange(extent)[:, None, None],
    sum=lambda terms, axis: terms.sum(axis=0),
)


def plain(function):
    return FunctionType(function.__code__, function.__globals__ | {"lt": EAGER})


class Call:
    """`texts` has an expression for each parameter, which may use the names before it."""

    def __init__(self, function, texts, types=None):
        self.zones, self.results, self.types = [], [], types or {}
        values = {"np": np, "array": self._guarded_array}
        for name, text in texts.items():
            values[name] = eval(text, values)
        self.arguments = {name: values[name] for name in inspect.signature(function).parameters}

    def _guarded_array(self, shape, dtype, values="small", layout="C", seed=0):
        """It touches a protected page on one side, and has canaries on the other and in its gaps."""
        source = array(shape, self.types.get(dtype, dtype), values, layout, seed)
        if not (source.size and source.flags.aligned):
            return source
        placed = guarded(source, "start" if seed % 2 else "end")
        self.zones.append(np.frombuffer(placed.base, np.uint8)[mmap.PAGESIZE : -mmap.PAGESIZE])
        self.zones[-1][:] = CANARY
        placed[...] = source
        placed.flags.writeable = source.flags.writeable
        return placed

    def run(self, function):
        with np.errstate(all="ignore"):
            results = function(*self.arguments.values())
        self.results = list(results) if isinstance(results, tuple | list) else [results]
        return self

    @property
    def values(self):
        return {f"result {k}": value for k, value in enumerate(self.results)} | self.arguments


def compare(actual, expected):
    """Asserts equal results, equal arguments, and untouched memory around the arguments."""
    assert len(actual.results) == len(expected.results), "the number of results differs"
    for name, wanted in expected.values.items():
        _compare_value(name, actual.values[name], wanted)
    for name, argument in actual.arguments.items():
        # Equal values may differ in the sign of a zero.
        if isinstance(argument, np.ndarray) and argument.flags.writeable:
            argument[...] = expected.arguments[name]
    assert all(map(np.array_equal, actual.zones, expected.zones)), "memory around an argument was written"


def _compare_value(name, actual, expected):
    # A Python number takes the type that it has on other paths.
    is_typed = isinstance(expected, np.ndarray | np.generic)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"wrong shape: {name} is {actual.shape}, not {expected.shape}"
    got, wanted = actual.dtype.name, expected.dtype.name
    assert got == wanted or not is_typed, f"wrong type: {name} is {got}, not {wanted}"
    wrong = (actual != expected) & ((actual == actual) | (expected == expected))
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"wrong value: {name}{list(at)} is {actual[at]}, not {expected[at]}; {wrong.sum()} differ"
        )
