"""`lt.jit` and `lt.kernel`: finds the compiled variant that fits a call, or makes one."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any, SupportsIndex, TypeAlias, overload

import numpy as np

from looptc.api.program import Program
from looptc.api.variants import Variants
from looptc.errors import TraceError, explain
from looptc.frontend.inputs import leaf_names
from looptc.frontend.origin import Origin, described
from looptc.frontend.tracer.context import is_tracing
from looptc.frontend.tracing import call_inline, trace
from looptc.runtime.aliases import Alias
from looptc.runtime.compiled import Compiled, native_array
from looptc.runtime.interrupts import compiling
from looptc.runtime.mismatch import check_arrays, find_mismatch
from looptc.runtime.overlap import SharedCall
from looptc.runtime.targets import CPU, Target, target_for
from looptc.runtime.tensors import has_tensors, with_tensors
from looptc.support import settings
from looptc.support.lock import COMPILER_LOCK
from looptc.support.pytrees import flatten
from looptc.support.weak import BoundMethod, weakened

# A few types, layouts and flags are normal. More variants than this usually mean one for every call.
QUIET_VARIANTS = 8

_Aliases: TypeAlias = tuple[Alias, ...]
# The extents that each array argument has had, by its place and rank. None marks one that has changed.
_History: TypeAlias = dict[tuple[Hashable, int, int], tuple[int | None, ...]]


@overload
def jit(
    fn: Callable[..., Any], *, target: str | None = None, dynamic: bool | None = None, strict_fp: bool = False
) -> JitFunction: ...
@overload
def jit(
    fn: None = None, *, target: str | None = None, dynamic: bool | None = None, strict_fp: bool = False
) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    *,
    target: str | None = None,
    dynamic: bool | None = None,
    strict_fp: bool = False,
) -> JitFunction | Callable[[Callable[..., Any]], JitFunction]:
    """Compiles a NumPy function into fused native code when it is called.

    Args:
        fn: The function. Its arguments and results may nest in tuples, lists and dicts.
        target: `"cpu"`, `"cuda"`, `"cuda-sim"` (the GPU's code, simulated), or None to follow the arguments.
        dynamic: None specialises on the first call's shapes, and makes a dimension symbolic once it has
            changed. True starts with symbolic dimensions. False always specialises.
        strict_fp: Whether elementwise arithmetic must give NumPy's exact bits.

    >>> @jit
    ... def scale(x, factor):
    ...     return x * factor + 1
    >>> scale(np.arange(3.0), 2.0)
    array([1., 3., 5.])
    """
    return _decorate(JitFunction, fn, target, dynamic, strict_fp)


@overload
def kernel(
    fn: Callable[..., Any], *, target: str | None = None, dynamic: bool | None = None, strict_fp: bool = False
) -> JitFunction: ...
@overload
def kernel(
    fn: None = None, *, target: str | None = None, dynamic: bool | None = None, strict_fp: bool = False
) -> Callable[[Callable[..., Any]], JitFunction]: ...
def kernel(
    fn: Callable[..., Any] | None = None,
    *,
    target: str | None = None,
    dynamic: bool | None = None,
    strict_fp: bool = False,
) -> JitFunction | Callable[[Callable[..., Any]], JitFunction]:
    """Like `jit`, but `for`, `while` and `if` stay loops and branches in the compiled code.

    Args:
        fn: The function. Its source must be in a file or a notebook cell.
        target: As for `jit`.
        dynamic: As for `jit`.
        strict_fp: Whether arithmetic must give NumPy's exact bits, and accumulate in the order written.

    >>> @kernel
    ... def running_total(x):
    ...     for i in range(1, len(x)):
    ...         x[i] += x[i - 1]
    ...     return x
    >>> running_total(np.ones(4))
    array([1., 2., 3., 4.])
    """
    return _decorate(KernelFunction, fn, target, dynamic, strict_fp)


def _decorate(
    kind: type[JitFunction],
    fn: Callable[..., Any] | None,
    target: str | None,
    dynamic: bool | None,
    strict_fp: bool,
) -> JitFunction | Callable[[Callable[..., Any]], JitFunction]:
    CPU.changed(target)
    if dynamic is not None and not isinstance(dynamic, bool):
        raise ValueError(explain(f"`dynamic` is {dynamic!r}", "It must be None, True or False."))
    if fn is None:
        return functools.partial(kind, dynamic=dynamic, strict_fp=strict_fp, target=target)
    return kind(fn, dynamic, strict_fp, target)


class JitFunction:
    """A function under `lt.jit`."""

    _decorator = "jit"

    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __init__(
        self, function: Callable[..., Any], dynamic: bool | None, strict_fp: bool, target: str | None = None
    ) -> None:
        if not callable(function):
            cause = f"`{self._decorator}` takes a function, but got {function!r}"
            advice = f"Give the options by keyword, as in `{self._decorator}(dynamic=True)`."
            raise TraceError(explain(cause, advice))
        is_kernel = self._decorator == "kernel"
        if isinstance(function, JitFunction):
            is_kernel |= function._is_kernel
            function = function.__wrapped__
        self.__name__ = self.__qualname__ = type(function).__name__
        functools.update_wrapper(self, function)
        # That copied a callable object's attributes too, and its `lower` must not hide the method.
        for name in vars(JitFunction).keys() & vars(self).keys():
            if not name.startswith("__"):
                del vars(self)[name]
        self._is_kernel: bool = is_kernel
        self._dynamic = dynamic
        self._strict_fp = strict_fp
        self._target = target
        self._reset()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return call_inline(self.__wrapped__, args, kwargs, self._is_kernel)
        variants = self._variants
        # Arguments without nesting are the leaves already. A container fails the guards, and goes on below.
        if kwargs:
            entries, flat = variants.by_route.get(tuple(kwargs), ()), (*args, *kwargs.values())
        else:
            entries, flat = variants.positional, args
        for entry in entries:
            result = entry(*flat)
            if result is not NotImplemented:
                return result
        leaves, structure = flatten(args, kwargs)
        for entry in variants.by_route.get(structure, ()):
            result = entry(*leaves)
            if result is not NotImplemented:
                return result
        if settings.is_disabled():
            return self.__wrapped__(*args, **kwargs)
        if has_tensors(leaves):
            names = functools.partial(leaf_names, self.__wrapped__, structure)
            return with_tensors(functools.partial(self._call, structure), leaves, names)
        return self._call(structure, leaves, set())

    def lower(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for example arguments, in which an `lt.tensor` may stand for an array."""
        leaves, structure = flatten(args, kwargs)

        def lower_for(arrays: Sequence[Any], written: set[int]) -> Program:
            target = target_for(self._target, arrays, will_run=False)
            with compiling():
                return self._lower(target, structure, list(map(native_array, arrays)), bool(self._dynamic))

        program: Program = with_tensors(lower_for, leaves, lambda: leaf_names(self.__wrapped__, structure))
        # What cannot be fused is reported here, and not at the program's first use.
        program._fuse()
        return program

    @property
    def variants(self) -> list[Compiled]:
        """The compiled callables made so far, oldest first, each with the `reason` that it was needed."""
        return list(self._variants.alive)

    def clear_cache(self) -> None:
        """Forgets every variant, so that the next call reads globals and closures afresh."""
        with COMPILER_LOCK:
            self._reset()

    def __get__(self, instance: object, owner: type | None = None) -> JitFunction | _BoundFunction:
        return self if instance is None else _BoundFunction(self, instance)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        from looptc.pickles import reduce_function

        return reduce_function(self, int(protocol))

    @functools.cached_property
    def _looptc_twin(self) -> Callable[..., Any]:
        from looptc.pickles import twin_of

        return twin_of(self)

    def __repr__(self) -> str:
        return f"<{self._decorator} function {self.__qualname__}>"

    def _repr_html_(self) -> str:
        from looptc.tools.view.pages import function_html

        return function_html(self)

    def _reset(self) -> None:
        self._variants = Variants()
        self._history: _History = {}

    def _call(self, structure: Hashable, leaves: Sequence[Any], written: set[int]) -> Any:
        """Any call without tensors. `written` gets the positions of the leaves that it may have changed."""
        for known in self._variants.alive:
            if known._structure == structure:
                result = known._attempt(leaves, written)
                if result is not NotImplemented:
                    return result
        target = target_for(self._target, leaves, will_run=True)
        stand_ins = [native_array(leaf) for leaf in leaves]
        # Only a trace tells which arguments are written, and so whether an overlap matters.
        variant = self._find(target, structure, stand_ins) or self._compile(target, structure, stand_ins)
        check_arrays(variant._trace, leaves)
        shared = SharedCall(variant._trace, leaves)
        if not shared.aliases:
            return variant._run(leaves, stand_ins, written)
        stand_ins = [native_array(leaf) for leaf in shared.leaves]
        key = _call_key(structure, shared.aliases)
        variant = self._find(target, key, stand_ins) or self._compile(
            target, structure, stand_ins, shared.aliases
        )
        written.update(alias.position for alias in shared.aliases if alias.source in variant._written)
        return shared.finish(variant._run(shared.leaves, stand_ins, written))

    def _find(self, target: Target, structure: Hashable, leaves: Sequence[Any]) -> Compiled | None:
        for variant in self._variants.alive:
            is_alike = variant._structure == structure and variant._target == target
            if is_alike and find_mismatch(variant._trace, leaves) is None:
                return variant
        return None

    def _lower(
        self,
        target: Target,
        structure: Any,
        leaves: Sequence[Any],
        dynamic: bool | set[tuple[int, int]],
        aliases: _Aliases = (),
        is_variant: bool = False,
    ) -> Program:
        args, kwargs = structure.unflatten(leaves)
        traced = trace(
            self.__wrapped__,
            args,
            kwargs,
            dynamic=dynamic,
            strict_fp=self._strict_fp,
            is_kernel=self._is_kernel,
            aliases=aliases,
        )
        # A program that the user holds keeps its examples, so that it can always be pickled.
        examples = tuple(described(weakened(leaf) if is_variant else leaf) for leaf in leaves)
        origin = Origin(self.__wrapped__, self._is_kernel, self._strict_fp, structure, examples, dynamic)
        return Program(traced, _call_key(structure, aliases), target, None if aliases else origin)

    def _compile(
        self, target: Target, structure: Any, leaves: Sequence[Any], aliases: _Aliases = ()
    ) -> Compiled:
        key = _call_key(structure, aliases)
        with compiling():
            # Another thread may have made the variant while this one waited.
            variant = self._find(target, key, leaves)
            if variant is not None:
                return variant
            history = _extended(self._history, key, leaves)
            changed = {
                (position, axis)
                for (_, position, _), extents in history.items()
                for axis, extent in enumerate(extents)
                if extent is None
            }
            dynamic = (changed or False) if self._dynamic is None else self._dynamic
            variant = self._lower(target, structure, leaves, dynamic, aliases, is_variant=True).compile()
            # An `lt.tensor` can be traced, but has no data to run on.
            mismatch = find_mismatch(variant._trace, leaves)
            if mismatch:
                raise mismatch.error(explain(f"`{self.__name__}` cannot be called so: {mismatch.cause}"))
            variant.reason = (
                _overlap_reason(variant, aliases) if aliases else self._reason(target, structure, leaves)
            )
            self._history.update(history)
            self._variants.add(variant, None if aliases or target.is_gpu else structure)
            count = self._variants.made
        if count == QUIET_VARIANTS + 1:
            advice = "See `.variants` for each reason. Pass what changes as an array, or leave `dynamic` on."
            cause = f"`{self.__name__}` has been compiled {count} times, this time because {variant.reason}"
            warnings.warn(f"{cause}\n  {advice}", RuntimeWarning, stacklevel=4)
        return variant

    def _reason(self, target: Target, structure: Hashable, leaves: Sequence[Any]) -> str:
        """How the call differs from the latest one like it."""
        for variant in reversed(self._variants.alive):
            if variant._structure == structure and (mismatch := find_mismatch(variant._trace, leaves)):
                return mismatch.cause
            if variant._structure == structure and variant._target != target:
                return "the arguments are on another device"
        if self._variants.alive:
            return "the arguments differ in number, keywords or nesting"
        name = self._variants.freed_name
        return "first call" if name is None else f"the earlier `{name}` has been freed"


class KernelFunction(JitFunction):
    """A function under `lt.kernel`."""

    _decorator = "kernel"


class _BoundFunction(BoundMethod):
    """A `jit` method with its instance, which is a static argument."""

    __func__: JitFunction

    def __init__(self, function: JitFunction, instance: object) -> None:
        super().__init__(function, instance)
        self.__doc__, self.__module__ = function.__doc__, function.__module__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Program:
        return self.__func__.lower(self.__self__, *args, **kwargs)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return MethodType(self.__func__.__wrapped__, self.__self__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        from looptc.pickles import reduce_method

        return reduce_method(self.__func__, self.__self__)


def decorated_afresh(
    function: Callable[..., Any], target: str | None, as_kernel: bool = False
) -> JitFunction:
    """A function with no variants. It keeps its decorator's options, but for a `target` that is given."""
    decorate = kernel if as_kernel else jit
    if not isinstance(function, JitFunction):
        return decorate(function, target=target)
    chosen = function._target if target is None else target
    return decorate(function, target=chosen, dynamic=function._dynamic, strict_fp=function._strict_fp)


def _call_key(structure: Hashable, aliases: _Aliases) -> Hashable:
    return (structure, aliases) if aliases else structure


def _overlap_reason(variant: Compiled, aliases: _Aliases) -> str:
    names = (f"`{variant._trace.arguments[alias.position].name}`" for alias in aliases)
    return f"{' and '.join(names)} overlap in memory"


def _extended(history: _History, structure: Hashable, leaves: Sequence[Any]) -> _History:
    """The history of this call's arrays, with this call taken in."""
    extended: _History = {}
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, np.ndarray):
            key = (structure, position, leaf.ndim)
            before = history.get(key) or leaf.shape
            extended[key] = tuple(
                old if old == new else None for old, new in zip(before, leaf.shape, strict=True)
            )
    return extended
