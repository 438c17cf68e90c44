"""The ziggurats of a `Generator`, and the polar method of a `RandomState`.

A ziggurat's table has the address of NumPy's routine, and then a bound and a width for each layer. Under the
bound, which is 99 draws in 100, a draw is one product. NumPy's routine finishes the others.
"""

from __future__ import annotations

from looptc.codegen.llvm.builder import Function, Value
from looptc.codegen.llvm.types import F64, I32, I64, POINTER
from looptc.codegen.random.engines import Engine, shifted
from looptc.codegen.random.library import bitgen

# The points that go through each step of the polar method together. They stay in L1.
_BLOCK = 128
_LANES = 4


def normal(engine: Engine, table: Value) -> Value:
    word = engine.next64()
    sign = shifted(word, 8) << 63
    return _ziggurat(engine, table, word, word & 0xFF, shifted(word, 9) & 2**52 - 1, sign)


def exponential(engine: Engine, table: Value) -> Value:
    word = engine.next64()
    return _ziggurat(engine, table, word, shifted(word, 3) & 0xFF, shifted(word, 11), word.like(0))


def _ziggurat(engine: Engine, table: Value, word: Value, layer: Value, size: Value, sign: Value) -> Value:
    function, name, entry = engine.function, f"looptc.{engine.name}.resume", table.at(16 * layer)
    if name not in function.module.functions:
        resume = function.module.function(name, F64, [POINTER, POINTER, POINTER, I64], attributes="noinline")
        routine, words, cursor, first = resume.parameters
        resume.return_(resume.call(routine, F64, bitgen(type(engine)(words, cursor), first)))
    product = size.convert("sitofp", F64) * entry.at(16).load(F64)
    result = function.variable(F64, (product.bitcast(I64) ^ sign).bitcast(F64))
    with function.if_(size >= entry.at(8).load(I64), rare=True):
        result.set(function.call(name, F64, table.load(POINTER), engine.words, engine.cursor, word))
    return result.get()


def polar(engine: Engine, spare: Value) -> Value:
    """Gaussians come in pairs. `spare` has a flag, and then the second of the latest pair."""
    function, name = engine.function, f"looptc.{engine.name}.pair"
    if name not in function.module.functions:
        _define_pair(function.module.function(name, F64, [POINTER] * 3, noalias=True), type(engine))
    has_spare, result = spare.load(I32).ne(0), function.variable(F64, spare.at(8).load(F64))
    spare.store((~has_spare).convert("zext", I32))
    spare.at(8).store(function.constant(F64, 0))
    with function.if_(~has_spare):
        result.set(function.call(name, F64, engine.words, engine.cursor, spare.at(8)))
    return result.get()


def _define_pair(function: Function, kind: type[Engine]) -> None:
    engine, second = kind(*function.parameters[:2]), function.parameters[2]
    with function.loop():
        x, y, square, is_inside = _point(engine.next_double(), engine.next_double())
        with function.if_(is_inside):
            factor = _factor(function.call("log", F64, square), square)
            second.store(factor * x)
            function.return_(factor * y)


def _point(u: Value, v: Value) -> tuple[Value, Value, Value, Value]:
    x, y = u * 2.0 - 1.0, v * 2.0 - 1.0
    square = x * x + y * y
    return x, y, square, (square < 1.0) & square.ne(0.0)


def _factor(logarithm: Value, square: Value) -> Value:
    return (logarithm * -2.0 / square).intrinsic("sqrt")


def fill_polar(engine: Engine, spare: Value, out: Value, count: Value) -> None:
    """A pair takes at least one point, so a block of as many points as pairs are missing never draws too far.

    The logarithm is the C library's, as NumPy's is, and so takes one number at a time.
    """
    function, done = engine.function, engine.function.variable(I64, 0)
    uniforms, points = function.stack(16 * _BLOCK), function.stack(16 * (_BLOCK + _LANES))
    squares, logarithms = function.stack(8 * (_BLOCK + _LANES)), function.stack(8 * (_BLOCK + _LANES))
    with function.loop() as leave:
        start = done.get()
        leave.when(start >= count)
        # Whole vectors are stored, so the last few numbers are made one by one.
        tries = ((count - start >> 1) - _LANES).intrinsic("smin", _BLOCK)
        is_single = spare.load(I32).ne(0) | (tries < _LANES)
        with function.if_(is_single):
            out.at(8 * start).store(polar(engine, spare))
            done.set(start + 1)
        with function.if_(~is_single):
            engine.fill_doubles(uniforms, 2 * tries)
            kept = function.variable(I64, 0)
            with function.for_(0, tries) as k:
                x, y, square, is_inside = _point(*(uniforms.at(16 * k + at).load(F64) for at in (0, 8)))
                place = kept.get()
                points.at(16 * place).store(y)
                points.at(16 * place + 8).store(x)
                squares.at(8 * place).store(square)
                kept.set(place + is_inside.convert("zext", I64))
            with function.for_(0, kept.get()) as k:
                logarithms.at(8 * k).store(function.call("log", F64, squares.at(8 * k).load(F64)))
            with function.for_(0, kept.get(), _LANES) as k:
                factors = _factor(*(x.at(8 * k).load(F64.with_lanes(_LANES)) for x in (logarithms, squares)))
                twice = factors.shuffle([lane // 2 for lane in range(2 * _LANES)])
                out.at(8 * start + 16 * k).store(twice * points.at(16 * k).load(twice.type))
            done.set(start + 2 * kept.get())
            with function.if_(kept.get() > 0):
                spare.at(8).store(function.constant(F64, 0))
