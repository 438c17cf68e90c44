import contextlib
import dataclasses
import gc
import itertools
import math
import pickle
import sys
import threading
import tracemalloc
import weakref
from contextlib import nullcontext

import numpy as np
import pytest

from looptc.codegen.llvm.types import I64
from looptc.errors import Error, ShapeError, TraceError
from looptc.runtime.mismatch import check_overlap, find_mismatch
from looptc.runtime.records import word
from looptc.runtime.results import Finish, Fixed
from looptc.runtime.signature import ArrayArgument, FloatArgument, IntArgument, StaticArgument
from looptc.support.pytrees import flatten_tree
from looptc.symbolic.constraints import Shapes
from looptc.targets.cpu import host_cpu
from tests.runtime.kernels import INT64, build


def fits(compiled, *leaves):
    """The native guards' answer, which the explanation in Python must share."""
    answer = compiled._native(*leaves) is not NotImplemented
    assert answer == (find_mismatch(compiled.trace, leaves) is None)
    return answer


def copy_word(function, arrays, evaluate, scratch, fault):
    arrays[-1].store(arrays[0].load(I64))


def test_array_guard():
    compiled = build([ArrayArgument("x", INT64, (2, 3))])
    x = np.zeros((2, 3), np.int64)
    for good in (x, pickle.loads(pickle.dumps(x)), x.astype(np.longlong), np.broadcast_to(x, x.shape)):
        assert fits(compiled, good)
    other_types = [x.astype(code) for code in ("u8", "f8", "i4", "m8[s]", "O", x.dtype.newbyteorder())]
    other_shapes = [x[0], x[None], x.reshape(3, 2), x[:1], np.asfortranarray(x), x[::-1]]
    for bad in (*other_types, *other_shapes, np.ma.array(x), x.tolist(), np.int64(0), None):
        assert not fits(compiled, bad)
    assert compiled._native() is compiled._native(x, x) is NotImplemented


def test_strides_are_matched_or_bound():
    shapes = Shapes()
    step = shapes.symbol("step", None, is_size=False)

    def body(function, arrays, evaluate, scratch, fault):
        arrays[-1].store(arrays[0].at(evaluate(step)).load(I64))

    compiled = build([ArrayArgument("x", INT64, (2, 3), (step, 8))], body=body, inputs=[0], shapes=shapes)
    x = np.arange(24).reshape(4, 6)
    assert compiled(x[:2, :3]) == 6
    assert compiled(x[::-2, 3:]) == 9
    assert not fits(compiled, x[:2, ::2])
    assert not fits(compiled, x[:2, :3].copy())


def test_scalar_guards():
    shapes = Shapes()
    count = shapes.symbol("count", None, is_size=False)
    integer = build(
        [IntArgument("count", str(count))],
        body=lambda f, a, value, *_: a[0].store(value(count)),
        shapes=shapes,
    )
    assert [integer(k) for k in (-1, 2**31 - 1, -(2**31))] == [-1, 2**31 - 1, -(2**31)]
    assert not any(fits(integer, bad) for bad in (2**31, -(2**31) - 1, 2**80, True, 1.0, np.int64(1)))

    real = build([FloatArgument("s")], body=copy_word, inputs=[0])
    assert real(2.5).view(np.float64) == 2.5
    assert not any(fits(real, bad) for bad in (2, np.float64(2.5)))

    assert [fits(build([FloatArgument("s", 0.0)]), s) for s in (0.0, -0.0)] == [True, False]
    assert fits(build([FloatArgument("s", float("nan"))]), float("nan"))

    scalar = build([ArrayArgument("s", INT64, (), is_scalar=True)], body=copy_word, inputs=[0])
    assert (scalar(np.int64(7)), scalar(np.longlong(8))) == (7, 8)
    assert not any(fits(scalar, bad) for bad in (7, np.array(7), np.int32(7), np.uint64(7)))


def test_static_values_match_by_type_and_equality():
    compiled = build([StaticArgument("mode", "same"), StaticArgument("flag", True)])
    assert fits(compiled, "".join(["sa", "me"]), True)
    assert not any(fits(compiled, *bad) for bad in [("full", True), ("same", 1), ("same", False)])


def test_an_error_in_a_static_comparison_reaches_the_caller():
    class Touchy:
        def __eq__(self, other):
            raise KeyError("compared")

    with pytest.raises(KeyError, match="compared"):
        build([StaticArgument("s", Touchy())])(Touchy())


@pytest.fixture(scope="module")
def symbolic():
    shapes = Shapes()
    n, m = shapes.symbol("n", None), shapes.symbol("m", None)
    shapes.require(m, ">=", 2)
    shapes.require(n, "!=", 7)
    shapes.require(m % 2, "==", 0)
    arguments = [ArrayArgument("a", INT64, (n, m)), ArrayArgument("b", INT64, (n,))]
    return build(arguments, [(n, m - 2), (n * m // 2,), ()], shapes=shapes, scratch=8 * n, returns_tuple=True)


@pytest.mark.parametrize(("n", "m"), [(0, 2), (1, 4), (300, 100)])
def test_outputs_follow_the_symbols(symbolic, n, m):
    first, second, third = symbolic(np.zeros((n, m), int), np.zeros(n, int))
    assert (first.shape, second.shape, type(third)) == ((n, m - 2), (n * m // 2,), np.int64)
    assert first.flags.c_contiguous and first.flags.writeable and first.flags.owndata and first.base is None


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ((3, 4), (5,), r"`b` has shape \(5,\), not \(n,\), where n is 3 because `a` has shape \(3, 4\)"),
        ((3, 0), (3,), r"m >= 2 does not hold: `a` has shape \(3, 0\)"),
        ((7, 4), (7,), "n != 7 does not hold"),
        ((3, 5), (3,), "== 0 does not hold"),
        ((3,), (3,), r"`a` has shape \(3,\), not \(n, m\)"),
    ],
)
def test_wrong_sizes_are_explained(symbolic, a, b, message):
    leaves = np.zeros(a, int), np.zeros(b, int)
    assert not fits(symbolic, *leaves)
    with pytest.raises(ShapeError, match=message):
        symbolic(*leaves)


def test_wrong_types_and_structures_are_explained(symbolic):
    a, b = np.zeros((3, 4), int), np.zeros(3, int)
    with pytest.raises(TraceError, match="`b` is an array of float32, not an array of int64"):
        symbolic(a, b.astype("f4"))
    with pytest.raises(TraceError, match=r"\(a, b\)"):
        symbolic(a)


def test_other_layouts_and_byte_orders_are_converted():
    compiled = build([ArrayArgument("x", INT64, (3,))], body=copy_word, inputs=[0])
    x = np.arange(1, 4)
    assert (compiled(x[::-1]), compiled(x.astype(x.dtype.newbyteorder()))) == (3, 1)


def test_written_arguments_are_writable_and_disjoint():
    shapes = Shapes()
    steps = [(shapes.symbol(name, None, is_size=False),) for name in "st"]
    arguments = [
        ArrayArgument("out", INT64, (4,), steps[0], written=True),
        ArrayArgument("x", INT64, (4,), steps[1]),
    ]
    ran = Finish(flatten_tree(0)[1], (Fixed("ran"),), (0,), {}, {}, {})
    compiled = build([*arguments, StaticArgument("unused", None)], shapes=shapes, finish=ran)
    z = np.arange(16)
    assert compiled.entry(z[:8:2], z[8::2], None) == "ran"
    assert compiled.entry(z[:8:2], z[1:8:2], None) == "ran"
    for x in (z[:8:2], z[6:14:2], z[12:4:-2]):
        with pytest.raises(TraceError, match="writes to `out`, which overlaps `x`"):
            compiled(z[:8:2], x, None)
    with pytest.raises(ValueError, match="read-only"):
        compiled(np.frombuffer(bytes(64), int)[::2], z[::4], None)


@pytest.mark.parametrize("written", list(itertools.product([False, True], repeat=3)))
def test_only_a_written_argument_must_lie_apart_wherever_it_stands(written):
    described = [ArrayArgument(name, INT64, (2,), written=w) for name, w in zip("abc", written, strict=True)]
    compiled, z = build([FloatArgument("s"), *described]), np.arange(8)
    for starts in itertools.product([0, 1, 3, 5], repeat=3):
        leaves = [1.0, *(z[start : start + 2] for start in starts)]
        clashes = any(
            written[a] and abs(starts[a] - starts[b]) < 2 for a, b in itertools.permutations(range(3), 2)
        )
        assert (compiled._native(*leaves) is NotImplemented) == clashes
        with pytest.raises(TraceError, match="overlaps") if clashes else nullcontext():
            check_overlap(compiled.trace, leaves)


def test_constants_lie_between_inputs_and_outputs():
    def body(function, arrays, evaluate, scratch, fault):
        arrays[3].store(arrays[0].load(I64) * 100 + arrays[1].load(I64) * 10 + arrays[2].load(I64))

    arguments = [ArrayArgument(name, INT64, (1,)) for name in "abc"]
    compiled = build(arguments, body=body, inputs=[2, 0], constants=(np.array([4]),))
    assert compiled(np.array([1]), np.array([2]), np.array([3])) == 314


@pytest.fixture(scope="module")
def faulting():
    """Large pooled results and scratch, and a fault if its argument starts with anything but 0."""

    def body(function, arrays, evaluate, scratch, fault):
        subscript = arrays[0].load(I64)
        with function.if_(subscript.ne(0)):
            for position, value in enumerate([subscript.like(2), subscript, subscript.like(5)]):
                word(fault, position).store(value)

    arguments = [ArrayArgument("x", INT64, (1,)), StaticArgument("mode", "same")]
    return build(arguments, [(10_000,), (), (3,)], body, inputs=[0], scratch=4096, returns_tuple=True)


def test_a_fault_is_an_index_error_with_the_line(faulting):
    with pytest.raises(
        IndexError, match=r"index -9 is out of bounds for axis 2 with size 5\n  kernels.py:\d+"
    ):
        faulting(np.array([-9]), "same")
    assert len(faulting(np.array([0]), "same")) == 3


def test_calls_leak_nothing(faulting):
    good, bad = np.array([0]), np.array([9])

    def calls(count):
        for _ in range(count):
            faulting._native(good, "same")
            faulting._native(good, "other")
            with contextlib.suppress(IndexError):
                faulting._native(bad, "same")

    def counts():
        gc.collect()
        return [sys.getrefcount(value) for value in (good, bad, INT64, NotImplemented, np.ndarray)]

    calls(10)
    before = counts()
    tracemalloc.start()
    # Python's own free lists fill first.
    calls(200)
    start, _ = tracemalloc.get_traced_memory()
    calls(2000)
    grown = tracemalloc.get_traced_memory()[0] - start
    tracemalloc.stop()
    assert counts() == before
    assert grown < 8000


@pytest.mark.parametrize("as_scratch", [False, True])
def test_impossible_sizes_are_memory_errors(as_scratch):
    shapes = Shapes()
    n = shapes.symbol("n", None, is_size=False)
    size = {"scratch": 8 * n * n * n} if as_scratch else {"outputs": [(n, n, n)]}
    compiled = build([IntArgument("n", str(n))], shapes=shapes, **size)
    # The first is more than any address space; the others wrap to 0 and to a negative number in int64.
    for huge in (2**19, 2**22, 2**20):
        with pytest.raises(MemoryError):
            compiled(huge)
    assert np._core.multiarray.get_handler_name() == "default_allocator"
    assert compiled(2) is not None


def test_an_impossible_static_size_is_a_memory_error():
    with pytest.raises(MemoryError):
        build([], scratch=2**64)()


@pytest.mark.parametrize("is_symbolic", [False, True])
def test_long_kernels_release_the_gil(is_symbolic):
    """The kernel raises a flag and then waits for one that only Python, in another thread, can raise."""

    def body(function, arrays, evaluate, scratch, fault):
        function.statement(f"store volatile i64 1, {arrays[0]}")
        with function.loop() as leave:
            leave.when(function.instruction(I64, f"load volatile i64, {word(arrays[0], 1)}").ne(0))

    shapes = Shapes()
    n = shapes.symbol("n", None)
    work = math.prod([n] * 70) if is_symbolic else 10**9
    compiled = build([ArrayArgument("flags", INT64, (n,))], body=body, inputs=[0], shapes=shapes, work=work)
    flags = np.zeros(2, int)
    caller = threading.Thread(target=compiled, args=(flags,))
    caller.start()
    while not flags[0]:
        assert caller.is_alive()
    flags[1] = 1
    caller.join()


def test_code_lives_as_long_as_its_entry():
    compiled = build([ArrayArgument("x", INT64, (1,))], body=copy_word, inputs=[0])
    entry = compiled._native
    library = weakref.ref(entry.__self__[2][1]._library)
    del compiled
    gc.collect()
    assert entry(np.array([5])) == 5
    del entry
    assert library() is None


def test_source():
    compiled = build([])
    assert "define void @looptc_kernel" in compiled.source("llvm")
    assert "looptc_kernel:" in compiled.source("asm")
    with pytest.raises(ValueError, match='"llvm" and "asm"'):
        compiled.source("ptx")


def test_code_for_another_processor_is_shown_but_not_run():
    triple = "aarch64-unknown-linux-gnu" if host_cpu().is_x86 else "x86_64-unknown-linux-gnu"
    compiled = build([], cpu=dataclasses.replace(host_cpu(), triple=triple, name="generic", features=""))
    assert "looptc_kernel:" in compiled.source("asm")
    with pytest.raises(Error, match="cannot run on this"):
        compiled()
