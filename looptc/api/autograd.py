"""Lets PyTorch's autograd flow through a compiled function.

The forward call saves only its arguments, and the backward one runs the function again with its reverse.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import optree

from looptc.api.variants import Refused, Variants
from looptc.errors import TraceError, UnusableArgument, explain
from looptc.frontend.differentiation import Functional, FunctionalBackward
from looptc.frontend.inputs import leaf_names
from looptc.frontend.origin import Decorated
from looptc.frontend.python.changes import refuse_effect
from looptc.frontend.python.state import Sightings
from looptc.frontend.tracing import Calls
from looptc.runtime.executable import Executable
from looptc.runtime.pytorch import detached, is_torch_tensor
from looptc.runtime.signature import Trace
from looptc.runtime.tensors import on_host, with_tensors
from looptc.support.pytrees import flatten, flatten_tree

_Names: TypeAlias = Callable[[], Sequence[str]]


class Autograd:
    """The compiled halves of a function, for each way of passing it tensors. They are refused as a whole."""

    def __init__(self, decorated: Decorated, has_fallback: bool) -> None:
        self._decorated, self._has_fallback = decorated, has_fallback
        self._halves: dict[Hashable, _Half] = {}

    def call(self, structure: optree.PyTreeSpec, leaves: Sequence[Any]) -> Any:
        places: dict[Hashable, int] = {}
        keys = [id(x) if is_torch_tensor(x) or type(x) is np.ndarray else (k,) for k, x in enumerate(leaves)]
        sources = tuple(places.setdefault(key, len(places)) for key in keys)
        values = [leaves[sources.index(place)] for place in range(len(places))]
        function = Functional(self._decorated.function, False, structure, sources)

        def names() -> list[str]:
            every = leaf_names(self._decorated.function, structure)
            return [every[sources.index(place)] for place in range(len(places))]

        with self._refusing():
            plain = detached(values)
            result, new_values = self._half((structure, sources), function).bound(plain, names)(plain)
            _require_apart(values, new_values, names)
            outputs, result_structure = flatten_tree((result, new_values))
            saved = [_kept(value, new is not None) for value, new in zip(values, new_values, strict=True)]
            outputs = self._recorded(function, outputs, saved, names)
        pair: Any = result_structure.unflatten(outputs)
        result, new_values = pair
        for value, new in zip(values, new_values, strict=True):
            if new is not None:
                value[...] = new if is_torch_tensor(value) else on_host(new.detach().cpu())
        return result

    def _recorded(
        self, function: Functional, outputs: list[Any], values: Sequence[Any], names: _Names
    ) -> list[Any]:
        """The outputs, as results of one operation of autograd's."""
        varied = tuple(k for k, x in enumerate(values) if is_torch_tensor(x) and x.requires_grad)
        bases = _bases(outputs)
        followed = tuple(k for k, x in enumerate(outputs) if _is_inexact(x) and k not in bases)
        if not followed:
            return outputs
        key = function.structure, function.sources, varied, followed
        half = self._half(key, FunctionalBackward(function, False, varied, followed))
        floats = _apart([outputs[k] for k in followed])
        examples = [*(x.contiguous() for x in floats), *detached(values)]
        reverse = half.bound(examples, lambda: [*["result"] * len(floats), *names()])
        recorded = dict(zip(followed, _operation().apply(floats, varied, reverse, *values), strict=True))
        for position, base in bases.items():
            view, offset = outputs[position], _span(outputs[position])[0] - _span(outputs[base])[0]
            start = recorded[base].storage_offset() + offset // view.element_size()
            recorded[position] = recorded[base].as_strided(view.shape, view.stride(), start)
        return [recorded.get(position, output) for position, output in enumerate(outputs)]

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Nothing inside has an effect, so Python can still make the call."""
        try:
            yield
        except Exception as error:
            if self._has_fallback:
                raise Refused from error
            raise

    def _half(self, key: Hashable, function: Callable[..., Any]) -> _Half:
        if key not in self._halves:
            self._halves[key] = _Half(replace(self._decorated, function=function, is_kernel=True))
        return self._halves[key]


class _Half:
    def __init__(self, decorated: Decorated) -> None:
        name = getattr(decorated.function, "__name__", "function")
        self._variants = Variants(decorated, name, Calls(Sightings(decorated.dynamic)), _refuse_effects)
        self.autograd = Autograd(decorated, has_fallback=False)

    def bound(self, examples: Sequence[Any], names: _Names) -> _Bound:
        structure = flatten([None] * len(examples), {})[1]

        def bind(arrays: Sequence[Any], written: set[int]) -> _Bound:
            code = self._variants.code_for(structure, arrays)
            state = code.trace.with_state(arrays)[len(arrays) :]
            return _Bound(code, [x.copy("K") if type(x) is np.ndarray else x for x in state], names, self)

        found: _Bound = with_tensors(bind, examples, names)
        return found


class _Bound:
    """Code, with what the function read from outside as that was when it was bound."""

    def __init__(self, code: Executable, state: Sequence[Any], names: _Names, half: _Half) -> None:
        self._code, self._state, self._names, self._half = code, state, names, half

    def __call__(self, values: Sequence[Any]) -> Any:
        return with_tensors(self._run, values, self._names)

    def uses(self, position: int) -> bool:
        return position in self._code.trace.used_arguments

    def recorded(self, values: Sequence[Any]) -> Any:
        """The same call, for autograd to follow in its turn."""
        now = self._half.bound(detached(values), self._names)
        is_same = now._code is self._code and all(map(_is_unchanged, now._state, self._state))
        if not is_same:
            cause = "what the function reads from outside has changed since its forward call"
            raise TraceError(explain(cause, "With `create_graph`, take the gradient before the change."))
        return self._half.autograd.call(flatten([None] * len(values), {})[1], values)

    def _run(self, arrays: Sequence[Any], written: set[int]) -> Any:
        return self._code.call_with([*arrays, *self._state], written)


def _refuse_effects(trace: Trace) -> None:
    """The backward call would repeat them."""
    for call in trace.graph.calls():
        if call.callee.has_effect or call.callee.sampler:
            refuse_effect(f"under autograd, a call of `{call.callee.name}`", call.where)
    for position in trace.overlap_guard.written:
        refuse_effect(f"under autograd, a write to `{trace.arguments[position].name}`")


def _is_unchanged(now: Any, then: Any) -> bool:
    return now is then or np.asarray(now).tobytes() == np.asarray(then).tobytes()


def _is_inexact(value: Any) -> bool:
    return is_torch_tensor(value) and (value.is_floating_point() or value.is_complex())


def _kept(value: Any, is_written: bool) -> Any:
    """Autograd notices a change to a tensor, but not one to an array."""
    if is_torch_tensor(value):
        return value.clone() if is_written else value
    return value.copy("K") if type(value) is np.ndarray else value


def _bases(results: Sequence[Any]) -> dict[int, int]:
    """For each result that is a view of a whole other one, that one's position."""
    spans = {k: _span(x) for k, x in enumerate(results) if _is_inexact(x) and x.numel()}
    bases: dict[int, int] = {}
    wholes: list[int] = []
    for k in sorted(spans, key=lambda k: (spans[k][0] - spans[k][1], not results[k].is_contiguous())):
        around = (b for b in wholes if spans[b][0] <= spans[k][0] and spans[k][1] <= spans[b][1])
        if (base := next((b for b in around if results[b].dtype == results[k].dtype), None)) is not None:
            bases[k] = base
        elif results[k].is_contiguous() and not _overlaps(spans[k], [spans[b] for b in wholes]):
            wholes.append(k)
    return bases


def _apart(results: Sequence[Any]) -> list[Any]:
    """Autograd takes them to be separate, so a write to one must not reach another."""
    spans = [*map(_span, results)]
    return [x.clone() if _overlaps(spans[k], spans[:k]) else x for k, x in enumerate(results)]


def _overlaps(span: tuple[int, int], others: Sequence[tuple[int, int]]) -> bool:
    return any(max(span[0], low) < min(span[1], high) for low, high in others)


def _require_apart(values: Sequence[Any], new_values: Sequence[Any], names: _Names) -> None:
    """The function has written to copies."""
    for position in (k for k, new in enumerate(new_values) if new is not None):
        spans = [_span(x) for x in values]
        if _overlaps(spans.pop(position), spans):
            cause = f"`{names()[position]}` is written, and may overlap another argument"
            raise UnusableArgument(explain(cause, "Under autograd, pass a clone."))


def _span(value: Any) -> tuple[int, int]:
    if type(value) is np.ndarray:
        return np.lib.array_utils.byte_bounds(value)
    if not is_torch_tensor(value) or not value.numel():
        return 0, 0
    last = sum((extent - 1) * stride for extent, stride in zip(value.shape, value.stride(), strict=True))
    return value.data_ptr(), value.data_ptr() + (last + 1) * value.element_size()


@functools.cache
def _operation() -> Any:
    torch: Any = importlib.import_module("torch")

    class CompiledByLooptc(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(
            context: Any, results: list[Any], varied: Sequence[int], backward: _Bound, *values: Any
        ) -> Any:
            context.save_for_backward(*(x if is_torch_tensor(x) else None for x in values))
            context.others = [None if is_torch_tensor(x) else x for x in values]
            context.varied, context.reverse = varied, backward
            context.mark_non_differentiable(*(x for k, x in enumerate(results) if not backward.uses(k)))
            return tuple(results)

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> Any:
            pairs = zip(context.saved_tensors, context.others, strict=True)
            values = [
                *(x.contiguous() for x in cotangents),
                *(other if x is None else x for x, other in pairs),
            ]
            run = context.reverse.recorded if torch.is_grad_enabled() else context.reverse
            gradients = dict(zip(context.varied, run(values), strict=True))
            return None, None, None, *map(gradients.get, range(len(context.others)))

    return CompiledByLooptc
