"""`lt.jit` and `lt.kernel`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from looptc.api.autograd import Autograd
from looptc.api.compiled import Compiled
from looptc.api.fallback import Fallback
from looptc.api.handles import Handle, record_of, reduced
from looptc.api.program import Program
from looptc.api.variants import Refused, Variants
from looptc.errors import TraceError, UnusableArgument, explain
from looptc.frontend.inputs import leaf_names
from looptc.frontend.origin import Decorated
from looptc.frontend.python.capture import flatten_call
from looptc.frontend.python.state import Sightings
from looptc.frontend.tracer.context import RUNNING_TRACE, running_trace
from looptc.frontend.tracing import Calls, call_inline
from looptc.pipeline import trace_call
from looptc.runtime.call_method import native_call_method
from looptc.runtime.executable import native_array
from looptc.runtime.float_errors import are_acted_on, harmless, present_settings
from looptc.runtime.plan import Restart
from looptc.runtime.pytorch import detached, needs_gradient
from looptc.runtime.targets import CPU, target_for
from looptc.runtime.tensors import has_tensors, with_tensors
from looptc.support import settings
from looptc.support.lock import COMPILER_LOCK
from looptc.support.pytrees import flatten
from looptc.support.weak import BoundMethod

if TYPE_CHECKING:
    from looptc.tools.view.explanation import Explanation

# The attribute through which `pickle` finds a decorated function's undecorated twin. Pickles name it.
TWIN = "_looptc_twin"
# `torch.compile` imports it.
_DYNAMO = "torch._dynamo"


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
    """Makes a function faster, and leaves its meaning as it is. What cannot be compiled runs in Python.

    Args:
        fn: Any function. It is compiled when it is called.
        target: `"cpu"`, `"cuda"`, `"cuda-sim"` (the GPU's code, simulated), or None to follow the arguments.
        dynamic: None specialises on the first call's shapes, and makes a dimension symbolic once it has
            changed. True starts with symbolic dimensions. False always specialises.
        strict_fp: Whether a loop's sums must keep their order, and powers must be exact.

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
    """`jit` with a guarantee: the whole function is native, or it is refused with the line and the cause.

    Args:
        fn: The function.
        target: As for `jit`.
        dynamic: As for `jit`.
        strict_fp: As for `jit`.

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


def falls_back(decorated: Decorated) -> bool:
    return not decorated.is_kernel and decorated.target in (None, "cpu")


class JitFunction(Handle[Decorated]):
    """A function under `lt.jit` or `lt.kernel`."""

    # A decorator around this one copies its `__dict__`, with `functools.wraps`.
    __slots__ = ("_autograd", "_fallback", "_record", "_variants")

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
        self.clear_cache()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _DYNAMO in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            return sys.modules["torch"].compiler.disable(_between_graphs)(self, args, kwargs)
        if running_trace() is not None:
            return call_inline(self.__wrapped__, args, kwargs)
        if present_settings() is not harmless[0] and self._record.target in (None, "cpu") and are_acted_on():
            return self.__wrapped__(*args, **kwargs)
        if kwargs:
            routes, flat = self._variants.by_route, args + tuple(kwargs.values())
            entries = routes.get(tuple(kwargs), ()) if routes else ()
        else:
            entries, flat = self._variants.positional, args
        fallback = self._fallback
        try:
            for entry in entries:
                result = entry(*flat)
                if result is not NotImplemented:
                    return result
            route = fallback.routes.get(fallback.kind_of(*flat)) if fallback.routes else None
            if route is None:
                return self._call_natively(args, kwargs)
        except (Refused, Restart) as failure:
            resume = self._after(failure)
        else:
            resume = fallback.updated(route) if route.plan and route.plan.has_changed else route.run
        # Outside the handler, so that the function's own errors have no context of looptc's.
        return resume(*args, **kwargs)

    def _call_natively(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        variants = self._variants
        try:
            leaves, structure = flatten_call(args, kwargs)
            for entry in variants.by_route.get(structure, ()):
                result = entry(*leaves)
                if result is not NotImplemented:
                    return result
            if has_tensors(leaves) and not settings.is_disabled():
                if needs_gradient(leaves):
                    return self._autograd.call(structure, leaves)
                names = functools.partial(leaf_names, self.__wrapped__, structure)
                return with_tensors(functools.partial(variants.call, structure), leaves, names)
        except UnusableArgument as error:
            if variants.has_fallback:
                raise Refused from error
            raise
        if settings.is_disabled():
            return self.__wrapped__(*args, **kwargs)
        result = variants.call(structure, leaves, set())
        if variants.positional and _DYNAMO not in sys.modules:
            _make_calls_native()
        return result

    def _after(self, failure: Refused | Restart) -> Callable[..., Any]:
        """What makes a call that the compiled code has not."""
        error = failure.__cause__
        assert error is not None
        if isinstance(failure, Restart) and isinstance(error, OverflowError):
            self._fallback.shared.warn_of_restart(error)
        if isinstance(failure, Restart) and not falls_back(self._record):
            return self.__wrapped__
        return functools.partial(self._fallback.first_call, [error], isinstance(failure, Refused))

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """The source, with each line marked native, library or Python for such a call, and why.

        A function that compiles whole is not run. Any other is called once, on copies of the arguments,
        unless it has had such a call: only real values show which of its parts compile.
        """
        from looptc.api.explaining import explanation_of

        return explanation_of(self, self._variants, self._fallback, args, kwargs)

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

        program: Program = with_tensors(
            lower_for, detached(leaves), lambda: leaf_names(self.__wrapped__, structure)
        )
        return program

    @property
    def variants(self) -> list[Compiled]:
        """The compiled callables made so far, oldest first, each with the `reason` that it was needed."""
        return list(self._variants.alive)

    def clear_cache(self) -> None:
        """Forgets every variant and every region, which frees their code."""
        decorated = self._record
        calls = Calls(Sightings(decorated.dynamic), has_fallback=falls_back(decorated))
        self._variants, self._fallback = Variants(decorated, self.__name__, calls), Fallback(decorated, self)
        self._autograd = Autograd(decorated, calls.has_fallback)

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


_PYTHON_CALL = JitFunction.__call__


def _between_graphs(function: JitFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A call under `torch.compile`, which must not trace the compiler. It can read only Python."""
    JitFunction.__call__ = _PYTHON_CALL  # type: ignore[method-assign]
    return function(*args, **kwargs)


@functools.cache
def _make_calls_native() -> None:
    """Only once there is code to call, since it takes the compiler."""
    with COMPILER_LOCK:
        method = native_call_method(JitFunction, JitFunction.__call__, RUNNING_TRACE, (Refused, Restart))
    JitFunction.__call__ = method  # type: ignore[method-assign]


# A `jit` method with its instance.
class BoundFunction(BoundMethod):
    func: JitFunction
    __doc__ = property(lambda self: self.func.__doc__)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        return self.func.explain(self.__self__, *args, **kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Program:
        return self.func.lower(self.__self__, *args, **kwargs)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return MethodType(self.__func__.__wrapped__, self.__self__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __repr__(self) -> str:
        return f"<bound {self.func!r} of {self.__self__!r}>"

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
