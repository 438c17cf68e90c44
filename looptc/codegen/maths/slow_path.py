"""Rare arguments leave the vector code for a scalar helper, of which a module has one copy."""

from __future__ import annotations

from collections.abc import Callable

from looptc.codegen.llvm.builder import Value
from looptc.codegen.llvm.types import F64, I8


def patch_lanes(result: Value, needed: Value, helper: Callable[..., Value], *operands: Value) -> Value:
    """`result`, with `helper(*operands)` in the lanes where `needed` holds.

    `helper` writes the body of a function of float64 scalars. The branch holds only a short loop,
    whatever the number of lanes.
    """
    function, module = result.function, result.function.module
    name = f"looptc.{helper.__name__.lstrip('_')}"
    if name not in module.functions:
        callee = module.function(name, F64, [F64] * len(operands), attributes="noinline")
        callee.return_(helper(*callee.parameters))
    patched = function.variable(result.type, result)
    with function.if_(needed.any(), rare=True):
        flags = needed.convert("zext", I8)
        with function.for_(0, result.type.lanes) as lane, function.if_(flags.lane(lane).ne(0)):
            value = function.call(name, F64, *(x.lane(lane).convert("fpext", F64) for x in operands))
            patched.set(patched.get().with_lane(lane, value.convert("fptrunc", result.type)))
    return patched.get()
