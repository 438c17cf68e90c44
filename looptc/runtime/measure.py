"""The only dispatch code of a variant's own: its conditions and sizes, as a function of its symbols."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import add, mul

from looptc.codegen.indices import emit_index
from looptc.codegen.llvm.builder import Function, Module, Value
from looptc.codegen.llvm.types import F64, I64, POINTER
from looptc.runtime.dispatch import Verdict
from looptc.runtime.memory import LARGEST_BYTES
from looptc.runtime.records import word
from looptc.symbolic.constraints import Condition
from looptc.symbolic.index import Index

MEASURE_NAME = "looptc_measure"

BROKEN_WHEN = {"==": "ne", "!=": "eq", ">=": "slt"}


def define_measure(
    module: Module,
    symbol_slots: Mapping[str, int],
    conditions: Sequence[Condition],
    sizes: Mapping[int, Index],
    estimates: Mapping[int, Index],
    name: str = MEASURE_NAME,
) -> None:
    """Adds `i64 looptc_measure(ptr frame)`, which fills the slots of `sizes` and of `estimates`.

    A size that overflows refuses the call. An estimate saturates.
    """
    function = module.function(name, I64, [POINTER], exported=name == MEASURE_NAME)
    (frame,) = function.parameters
    symbols = {symbol: word(frame, slot).load(I64) for symbol, slot in symbol_slots.items()}
    # The bounds on single symbols come first, since they are what keeps the other conditions in range.
    for condition in sorted(conditions, key=lambda x: not _is_bound(x.value)):
        _refuse_overflow(function, [condition.value], symbols)
        value = emit_index(function, condition.value, symbols)
        function.return_if(value.compare(BROKEN_WHEN[condition.relation], 0), Verdict.MISS)
    _refuse_overflow(function, sizes.values(), symbols)
    for slot, size in sizes.items():
        word(frame, slot).store(emit_index(function, size, symbols))
    for slot, estimate in estimates.items():
        bound = _magnitude(function, estimate, symbols)
        word(frame, slot).store((bound < LARGEST_BYTES).select(bound, LARGEST_BYTES).convert("fptosi", I64))
    function.return_(Verdict.FITS)


def _is_bound(value: Index) -> bool:
    return any(isinstance((side - side.offset).atom, str) for side in (value, -value))


def _refuse_overflow(function: Function, indices: Iterable[Index], symbols: Mapping[str, Value]) -> None:
    parts: dict[Index, None] = {}
    for index in indices:
        for compound in index.compounds():
            parts[compound.left] = parts[compound.right] = None
        parts[index] = None
    bounds = [_magnitude(function, part, symbols) for part in parts if part.atom is None and part.terms]
    if bounds:
        function.return_if(reduce(add, bounds).compare("ugt", LARGEST_BYTES), Verdict.TOO_LARGE)


def _magnitude(function: Function, index: Index, symbols: Mapping[str, Value]) -> Value:
    """A bound on every partial sum of the index. It is a float, so it does not wrap."""
    terms = []
    for monomial, factor in index.ordered_terms():
        atoms = [emit_index(function, Index.of(atom), symbols).convert("sitofp", F64) for atom in monomial]
        terms.append(reduce(mul, atoms, function.constant(F64, factor)).intrinsic("fabs"))
    return reduce(add, terms, function.constant(F64, 0))
