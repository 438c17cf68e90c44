"""Stand-ins for random generators, their classes, and the functions of `np.random` and `random`.

The state of a generator from outside becomes written arguments when it is first drawn from. That of one which
the function makes is local arrays.
"""

from __future__ import annotations

import inspect
import random
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from types import BuiltinFunctionType, MethodType
from typing import Any

import numpy as np

from looptc.errors import watch
from looptc.frontend.numpy.namespace import xp
from looptc.frontend.python import objects
from looptc.frontend.python.state import Place, Reads
from looptc.frontend.random import numpy_methods, seeding, standard_library
from looptc.frontend.random.distributions import rounds_each_step
from looptc.frontend.random.sources import Drawing, Source, refuse
from looptc.frontend.tracer.context import current
from looptc.runtime import generators

_ENGINES = ("PCG64", "PCG64DXSM", "SFC64", "MT19937")


class _Generator(objects.Instance):
    """Also for a bit generator, which has no methods that compile."""

    _looptc_source: Source

    def __getattr__(self, name: str) -> Any:
        kind, label = type(self._looptc_real), self._looptc_place.label
        if not hasattr(self._looptc_real, name):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
        if name not in (methods := _methods_of(kind)):
            refuse(f"`{label}.{name}`")
        return partial(_watched, methods[name], self._looptc_source)


def _methods_of(kind: type) -> numpy_methods.Methods:
    if kind is random.Random:
        return standard_library.METHODS
    if kind.__name__ in _ENGINES:
        return {}
    if not rounds_each_step():
        refuse("with a NumPy that fuses multiplies and adds, a draw")
    return (
        numpy_methods.generator_methods() if kind is np.random.Generator else numpy_methods.legacy_methods()
    )


def _watched(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The user's code must not catch an error here, since the real function may not have raised it."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        watch(error)
        raise


def _stand_in(real: Any, capture: objects.Wrapper, place: Place, source: Source) -> _Generator:
    stand_in = _Generator(real, capture, place)
    vars(stand_in)["_looptc_source"] = source
    return stand_in


def _is_numpys(kind: type, *names: str) -> bool:
    """To look into `np.random` would import it."""
    return kind.__name__ in names and kind is getattr(sys.modules.get("numpy.random"), kind.__name__, None)


def generator_for(value: Any, capture: objects.Wrapper, place: Place) -> Any:
    """The stand-in for a generator from outside, whose class is guarded. None for anything else."""
    kind, reads = type(value), capture.reads
    if kind is random.Random and vars(value).keys() == {"gauss_next"}:
        reads.require(place, "len({0}.__dict__) == 1")
        source = Source(
            "Random", partial(_state, reads, value, place), partial(_standard_spare, reads, value, place)
        )
    elif _is_numpys(kind, *_ENGINES):
        source = Source(kind.__name__, partial(_state, reads, value, place))
    elif _is_numpys(kind, "Generator", "RandomState"):
        inner = reads.attribute(place, "_bit_generator", f"{place.label}.bit_generator")
        if not isinstance(engine := capture.wrap(value._bit_generator, inner), _Generator):
            return None
        source = engine._looptc_source.with_spare(partial(_legacy_spare, reads, value, place))
    else:
        return None
    return _stand_in(value, capture, place, source)


class _Found(dict[Hashable, list[Place]]):
    """Where the arrays of state were found, by their shapes and types."""


def require_distinct_generators(reads: Reads) -> None:
    """A call in which two of them are one needs a trace of its own."""
    for places in current().part(_Found).values():
        if len(places) > 1:
            reads.require_distinct(places)


def _derived(reads: Reads, function: Callable[[Any], Any], place: Place) -> Place:
    return Place(f"{reads.name_for(function)}({reads.variable(place)})", place.label)


def _written(reads: Reads, place: Place, array: Any) -> Any:
    if reads.is_snapshot or not current().can_restart:
        refuse("in a snapshot or for a GPU, a draw from a generator that the function has not made")
    traced = reads.input(place, array)
    current().part(Drawing).states.add(traced.storage.position)
    current().part(_Found).setdefault((array.shape, array.dtype), []).append(place)
    return traced


def _state(reads: Reads, engine: Any, place: Place) -> Sequence[Any]:
    if generators.layout_of(engine.__class__) is None:
        refuse(f"a draw from a {type(engine).__name__} whose memory has an unknown layout")
    memory, drawing = _derived(reads, generators.memory_of, place), current().part(Drawing)
    arrays = generators.memory_of(engine)._asdict()
    state = [_written(reads, reads.attribute(memory, name), array) for name, array in arrays.items()]
    if type(engine) is random.Random:
        drawing.needs_gil = True
    else:
        drawing.locks.append(reads.input(reads.attribute(place, "lock"), engine.lock))
    return state


def _legacy_spare(reads: Reads, legacy: Any, place: Place) -> Any:
    if generators.spare_offset() is None:
        refuse("a draw from a RandomState whose memory has an unknown layout")
    spare = Place(_derived(reads, generators.spare_of, place).code, f"{place.label}.gauss")
    return _written(reads, spare, generators.spare_of(legacy))


def _standard_spare(reads: Reads, owner: Any, place: Place) -> Any:
    holder, found = generators.spare_gaussian_of(owner), _derived(reads, generators.spare_gaussian_of, place)
    spare = _written(reads, reads.attribute(found, "array", f"{place.label}.gauss_next"), holder.array)
    current().part(Drawing).locks.append(reads.input(found, holder))
    return spare


def function_for(value: Any, capture: objects.Wrapper, place: Place) -> Any:
    """The stand-in for a generator's bound method or a function of `np.random`. None for anything else."""
    reads = capture.reads
    if type(value) in (MethodType, BuiltinFunctionType) and _is_generator(owner := value.__self__):
        name = getattr(value, "__name__", "")
        if value != getattr(owner, name, None):
            return None
        if value is getattr(random if type(owner) is random.Random else np.random, name, None):
            reads.pin(place, value)
            return _method(capture.wrap(owner, reads.known(owner, _label_of(owner))), name)
        reads.require(place, "{0} == getattr({0}.__self__, {1})", name)
        return _method(capture.wrap(owner, reads.attribute(place, "__self__")), name)
    if (module := sys.modules.get("numpy.random")) is None:
        return None
    for name, method in (("seed", "seed"), ("sample", "random"), ("ranf", "random"), ("default_rng", "")):
        if value is _own_functions()[name]:
            reads.pin(place, value)
            if not method:
                return partial(_watched, _default_rng, capture)
            return _method(
                capture.wrap(module.mtrand._rand, reads.known(module.mtrand._rand, "np.random")), method
            )
    return None


@cache
def _own_functions() -> dict[str, Any]:
    return {**vars(np.random.mtrand), **vars(np.random._generator)}


def _is_generator(value: Any) -> bool:
    return type(value) is random.Random or _is_numpys(type(value), "Generator", "RandomState")


def _label_of(owner: Any) -> str:
    return "random" if type(owner) is random.Random else "np.random"


def _method(owner: Any, name: str) -> Callable[..., Any]:
    """It is refused only if it is called."""
    return lambda *args, **kwargs: getattr(owner, name)(*args, **kwargs)


class GeneratorClass(objects.Class):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        kind = self._looptc_real
        make = {"Random": _new_standard, "RandomState": _new_legacy, "Generator": _new_generator}.get(
            kind.__name__
        )
        return _watched(make or partial(_new_engine, kind), self._looptc_capture, *args, **kwargs)


def is_generator_class(kind: Any) -> bool:
    return kind is random.Random or (
        inspect.isclass(kind) and _is_numpys(kind, "Generator", "RandomState", *_ENGINES)
    )


def _made(like: Any, capture: objects.Wrapper, source: Source) -> _Generator:
    return _stand_in(like, capture, Place("", type(like).__name__), source)


def _new_engine(kind: type, capture: objects.Wrapper, /, seed: Any = None) -> _Generator:
    return _made(kind(0), capture, seeding.new_engine(kind, seed))


def _is_engine(value: Any) -> bool:
    return type(value) is _Generator and value.__class__.__name__ in _ENGINES


def _new_generator(capture: objects.Wrapper, /, bit_generator: Any) -> _Generator:
    if not _is_engine(bit_generator):
        refuse(f"a `Generator` over a {bit_generator.__class__.__name__}")
    return _made(np.random.default_rng(0), capture, bit_generator._looptc_source)


def _default_rng(capture: objects.Wrapper, /, seed: Any = None) -> Any:
    if type(seed) is _Generator and isinstance(seed, np.random.Generator):
        return seed
    return _new_generator(capture, seed if _is_engine(seed) else _new_engine(np.random.PCG64, capture, seed))


def _new_legacy(capture: objects.Wrapper, /, seed: Any = None) -> _Generator:
    state, spare = None if _is_engine(seed) else seeding.legacy_state(seed), xp.zeros(2)
    source = seed._looptc_source if state is None else Source("MT19937", lambda: state)
    return _made(np.random.RandomState(0), capture, source.with_spare(lambda: spare))


def _new_standard(capture: objects.Wrapper, /, x: Any = None) -> _Generator:
    state, spare = seeding.standard_state(x), xp.zeros(2)
    return _made(random.Random(0), capture, Source("Random", lambda: state, lambda: spare))
