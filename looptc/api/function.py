"""`lt.jit` and `lt.kernel`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any, SupportsIndex, overload

from looptc.api.compiled import Compiled
from looptc.api.handles import Handle, record_of, reduced
from looptc.api.program import Program
from looptc.api.variants import Variants
from looptc.errors import TraceError, explain
from looptc.frontend.inputs import leaf_names
from looptc.frontend.origin import Decorated
from looptc.frontend.tracer.context import is_tracing
from looptc.frontend.tracing import call_inline
from looptc.pipeline import trace_call
from looptc.runtime.executable import native_array
from looptc.runtime.targets import CPU, target_for
from looptc.runtime.tensors import has_tensors, with_tensors
from looptc.support import settings
from looptc.support.lock import COMPILER_LOCK
from looptc.support.pytrees import flatten
from looptc.support.weak import BoundMethod

# The attribute through which `pickle` finds a decorated function's undecorated twin. Pickles name it.
TWIN = "_looptc_twin"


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

    >>> import numpy as np
    >>> @jit
    ... def scale(x, factor):
    ...     return x * factor + 1
    >>> scale(np.arange(3.0), 2.0)
    array([1., 3., 5.])
    """
    return _decorate(False, fn, target, dynamic, strict_fp)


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

    >>> import numpy as np
    >>> @kernel
    ... def running_total(x):
    ...     for i in range(1, len(x)):
    ...         x[i] += x[i - 1]
    ...     return x
    >>> running_total(np.ones(4))
    array([1., 2., 3., 4.])
    """
    return _decorate(True, fn, target, dynamic, strict_fp)


def _decorate(
    is_kernel: bool,
    fn: Callable[..., Any] | None,
    target: str | None,
    dynamic: bool | None,
    strict_fp: bool,
) -> JitFunction | Callable[[Callable[..., Any]], JitFunction]:
    CPU.changed(target)
    if dynamic is not None and not isinstance(dynamic, bool):
        raise ValueError(explain(f"`dynamic` is {dynamic!r}", "It must be None, True or False."))
    if fn is None:
        return functools.partial(
            kernel if is_kernel else jit, target=target, dynamic=dynamic, strict_fp=strict_fp
        )
    return JitFunction(Decorated(fn, is_kernel, strict_fp, dynamic, target))


class JitFunction(Handle[Decorated]):
    """A function under `lt.jit` or `lt.kernel`."""

    # A decorator around this one copies its `__dict__`, with `functools.wraps`.
    __slots__ = ("_record", "_variants")

    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, decorated: Decorated) -> None:
        function = decorated.function
        if not callable(function):
            cause = f"`{decorated.decorator}` takes a function, but got {function!r}"
            advice = f"Give the options by keyword, as in `{decorated.decorator}(dynamic=True)`."
            raise TraceError(explain(cause, advice))
        if isinstance(function, JitFunction):
            is_kernel, function = decorated.is_kernel or record_of(function).is_kernel, function.__wrapped__
            decorated = replace(decorated, function=function, is_kernel=is_kernel)
        self.__name__ = self.__qualname__ = type(function).__name__
        functools.update_wrapper(self, function)
        # That copied a callable object's attributes too, and its `lower` must not hide the method.
        for name in vars(JitFunction).keys() & vars(self).keys():
            if not name.startswith("__"):
                del vars(self)[name]
        super().__init__(decorated)
        self._variants = Variants(decorated, self.__name__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return call_inline(self.__wrapped__, args, kwargs, self._record.is_kernel)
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
            return with_tensors(functools.partial(variants.call, structure), leaves, names)
        return variants.call(structure, leaves, set())

    def lower(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for example arguments, in which an `lt.tensor` may stand for an array."""
        leaves, structure = flatten(args, kwargs)

        def lower_for(arrays: Sequence[Any], written: set[int]) -> Program:
            target = target_for(self._record.target, arrays, will_run=False)
            examples = list(map(native_array, arrays))
            compilation = trace_call(self._record, target, structure, examples, bool(self._record.dynamic))
            # What cannot be fused is reported here, and not at the program's first use.
            _ = compilation.lowered
            return Program(compilation)

        program: Program = with_tensors(lower_for, leaves, lambda: leaf_names(self.__wrapped__, structure))
        return program

    @property
    def variants(self) -> list[Compiled]:
        """The compiled callables made so far, oldest first, each with the `reason` that it was needed."""
        return list(self._variants.alive)

    def clear_cache(self) -> None:
        """Forgets every variant, so that the next call reads globals and closures afresh."""
        with COMPILER_LOCK:
            self._variants = Variants(self._record, self.__name__)

    def __get__(self, instance: object, owner: type | None = None) -> JitFunction | BoundFunction:
        return self if instance is None else BoundFunction(self, instance)

    @functools.cached_property
    def _looptc_twin(self) -> Callable[..., Any]:
        """The undecorated function, under a name that leads to it through the decorated one.

        `pickle` then stores that name, and cloudpickle, for `__main__`, the function itself.
        """
        plain = self.__wrapped__
        assert isinstance(plain, FunctionType)
        twin = FunctionType(
            plain.__code__, plain.__globals__, plain.__name__, plain.__defaults__, plain.__closure__
        )
        for name in ("__kwdefaults__", "__doc__", "__module__", "__annotations__", "__dict__"):
            setattr(twin, name, getattr(plain, name))
        twin.__qualname__ = f"{self.__qualname__}.{TWIN}"
        return twin

    def __repr__(self) -> str:
        return f"<{self._record.decorator} function {self.__qualname__}>"

    def _repr_html_(self) -> str:
        from looptc.tools.view.pages import function_html

        return function_html(self._record, self.__qualname__, list(map(record_of, self.variants)))


class BoundFunction(BoundMethod):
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

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return reduced(self, int(protocol))


def decorated_afresh(
    function: Callable[..., Any], target: str | None, as_kernel: bool = False
) -> JitFunction:
    """A function with no variants. It keeps its decorator's options, but for a `target` that is given."""
    own = record_of(function) if isinstance(function, JitFunction) else Decorated(function)
    decorate = kernel if as_kernel or own.is_kernel else jit
    return decorate(
        own.function,
        target=own.target if target is None else target,
        dynamic=own.dynamic,
        strict_fp=own.strict_fp,
    )
