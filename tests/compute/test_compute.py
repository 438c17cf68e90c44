import math

import numpy as np
import pytest

import looptc as lt


def sample(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def same(actual, expected):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def compiled(inputs, outputs):
    return lt.lower(inputs, outputs).compile()


def test_matrix_product_with_named_sizes():
    A, B = lt.tensor(("n", "k"), "float32", "A"), lt.tensor(("k", "m"), "float32", "B")
    k = lt.reduce_axis("k")
    C = lt.compute(("n", B.shape[1]), lambda i, j: lt.sum(A[i, k] * B[k, j], axis=k), name="C")
    assert (C.shape, C.dtype, C.name) == (("n", "m"), np.float32, "C")
    program = lt.lower([A, B], C)
    schedule = program.schedule()
    assert len(schedule.loops("C")) == 3
    product = program.compile()
    for n, depth, m in [(37, 19, 41), (1, 1, 1), (3, 0, 2), (0, 4, 2)]:
        same(product(sample(n, depth), sample(depth, m)), sample(n, depth) @ sample(depth, m))


def test_arithmetic_on_sizes():
    A = lt.tensor("n", "float32")
    (n,) = A.shape
    B = lt.compute(n - 2, lambda i: (A[i] + A[i + 1] + A[i + 2]) / n * n**0.5)
    assert (B.shape, B.dtype) == ((n - 2,), np.float32)
    blur = compiled([A], B)
    for x in (sample(2), sample(45)):
        same(blur(x), (x[:-2] + x[1:-1] + x[2:]) / len(x) * len(x) ** 0.5)
    with pytest.raises(lt.ShapeError, match=r"has shape \(1,\)"):
        blur(sample(1))


def test_an_input_whose_size_follows_from_another():
    A = lt.tensor("n", "float32")
    B = lt.tensor(A.shape[0] + 2, "float32")
    shifted = compiled([B, A], lt.compute(A.shape, lambda i: A[i] + B[i + 2]))
    same(shifted(sample(7), sample(5)), sample(5) + sample(7)[2:])
    with pytest.raises(lt.ShapeError):
        shifted(sample(5), sample(5))


def test_padded_convolution_needs_no_check():
    X, W = lt.tensor(("h", "w"), "float32"), lt.tensor((3, 3), "float32")
    h, w = X.shape

    def padded(y, x):
        return np.where((y >= 1) & (y <= h) & ~((x < 1) | (x > w)), X[y - 1, x - 1], 0)

    P = lt.compute((h + 2, w + 2), padded, name="pad")
    r, s = lt.reduce_axis(3), lt.reduce_axis(3)
    Y = lt.compute(X.shape, lambda y, x: lt.sum(P[y + r, x + s] * W[r, s], axis=(r, s)), name="conv")
    program = lt.lower([X, W], [Y, P])
    assert "check" not in str(program) and "pad" in str(program)
    convolve = program.compile()
    for shape in [(9, 21), (1, 1), (0, 3)]:
        x, weights = sample(*shape), sample(3, 3)
        wide = np.pad(x, 1)
        result = convolve(x, weights)
        assert type(result) is list
        same(result[1], wide)
        terms = [wide[a : a + shape[0], b : b + shape[1]] * weights[a, b] for a, b in np.ndindex(3, 3)]
        same(result[0], np.sum(terms, axis=0))


TABLE = np.arange(5, dtype=np.float32) ** 2

# Each is run on symbolic indices, and on Python ints with the `where` that reads only what it selects.
ELEMENTS = {
    "wraps": lambda A, n, i, where: A[i - 1] - A[-1 - i] + A[i - n],
    "divides": lambda A, n, i, where: A[i // 2] + A[(i + 3) % n] * A[(i - 5) // n % 2 - 1] + A[i // -2],
    "squares": lambda A, n, i, where: A[i * i % n] + A[(i * 6364136223 + 1) % n],
    "clamps": lambda A, n, i, where: A[np.minimum(i + 2, n - 1)] - A[np.clip(i - 2, 0, n - 1)],
    "clips": lambda A, n, i, where: A[np.clip(i - 2, 0, n - 1) // 2] * A[np.clip(i, 0, n - 2)],
    "pads": lambda A, n, i, where: where(i + 3 < n, lambda: A[i + 3], lambda: A[i - i] * 2),
    "nests": lambda A, n, i, where: where(
        i < 2, lambda: A[i], lambda: where(i == n - 1, lambda: A[i - 2], lambda: A[i + 1])
    ),
    "counts": lambda A, n, i, where: A[i] * i + i / 2 + abs(n - 2 * i),
    "ufuncs": lambda A, n, i, where: np.maximum(np.tanh(A[i]), -(A[i] ** 2)) + np.round(A[i] / 4),
    "chooses": lambda A, n, i, where: where(A[i] > 0, lambda: A[i], lambda: A[n - 1 - i]),
}


@pytest.mark.parametrize("name", ELEMENTS)
def test_elements_are_those_of_a_python_loop(name):
    element, A = ELEMENTS[name], lt.tensor("n", "float32")
    B = lt.compute("n", lambda i: element(A, A.shape[0], i, lambda c, a, b: np.where(c, a(), b())))
    function = compiled([A], B)
    for n in (0, 3, 43):
        x = sample(n)
        expected = [element(x, n, i, lambda c, a, b: a() if c else b()) for i in range(n)]
        same(function(x), np.array(expected, None if n else np.float32))


def test_flat_subscripts_with_symbolic_divisors():
    A = lt.tensor(("n", "m"), "int32")
    n, m = A.shape
    flat = lt.compute(n * m, lambda i: A[i // m, i % m] + 1, name="flat")
    function = compiled([A], (flat, lt.compute((m, n), lambda j, i: flat[i * m + j])))
    for shape in [(5, 7), (3, 0), (0, 3)]:
        x = sample(*shape, dtype=np.int32)
        for actual, expected in zip(function(x), (x.ravel() + 1, x.T + 1), strict=True):
            same(actual, expected)


def test_an_index_is_a_python_int():
    A = lt.tensor(300, "uint8")
    outputs = [
        lt.compute(300, lambda i: A[i] % (i + 1)),
        lt.compute(300, lambda i: A[i] < i),
        lt.compute(300, lambda i: i * 2),
        lt.compute(300, lambda i: (i / 2).astype(np.float32)),
        lt.compute((2, 3), lambda i, j: 1.5),
    ]
    x, i = sample(300, dtype=np.uint8), np.arange(300)
    expected = [(x % (i + 1)).astype(np.uint8), x < i, i * 2, (i / 2).astype("f4"), np.full((2, 3), 1.5)]
    for actual, wanted in zip(compiled([A], outputs)(x), expected, strict=True):
        same(actual, wanted)


def test_reductions_nest_and_join_larger_expressions():
    A = lt.tensor(("n", "m"), "float64")
    k, r, few = lt.reduce_axis("m"), lt.reduce_axis("n"), lt.reduce_axis(2)

    def softmax(i, j):
        highest = lt.max(A[i, k], axis=k)
        return np.exp(A[i, j] - highest) / lt.sum(np.exp(A[i, k] - highest), axis=k)

    outputs = [
        lt.compute(A.shape, softmax),
        lt.min(lt.sum(A[r, k], axis=k), axis=r),
        lt.compute("n", lambda i: lt.prod(A[i, few], axis=few) + lt.sum(1, axis=k)),
        lt.compute("m", lambda j: lt.sum(np.where(k <= j, A[r, k], 0) > 0, axis=(k, r))),
    ]
    x = sample(6, 19, dtype=np.float64)
    e = np.exp(x - x.max(1, keepdims=True))
    expected = [e / e.sum(1, keepdims=True), x.sum(1).min(), x[:, :2].prod(1) + 19, (x > 0).sum(0).cumsum()]
    for actual, wanted in zip(compiled([A], outputs)(x), expected, strict=True):
        same(actual, wanted)


def test_data_subscripts_are_checked_where_they_are_selected():
    A, at = lt.tensor(("n", "m"), "float32"), lt.tensor("p", "int32")
    rows = compiled([A, at], lt.compute(("p", "m"), lambda i, j: A[at[i], j]))
    some = compiled([A, at], lt.compute("p", lambda i: np.where(at[i] < A.shape[0], A[at[i], -1], 0)))
    x = sample(4, 9)
    same(rows(x, np.int32([3, -4, 0])), x[[3, -4, 0]])
    same(some(x, np.int32([1, 2**30, -1])), np.float32([x[1, -1], 0, x[-1, -1]]))
    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 0 with size 4"):
        rows(x, np.int32([0, 4]))
    with pytest.raises(IndexError, match="index -5 is out"):
        some(x, np.int32([9, -5]))


def test_a_subscript_that_depends_on_the_sizes_is_checked_at_run_time():
    A, B = lt.tensor("n", "float32"), lt.tensor("m", "float32")
    total = compiled([A, B], lt.compute("n", lambda i: A[i] + B[i] + B[0 * i]))
    odd = compiled([A, B], lt.compute("n", lambda i: np.where(i % 2 == 1, B[i // 2], A[i])))
    same(total(sample(3), sample(5)), sample(3) + sample(5)[:3] + sample(5)[0])
    same(total(sample(0), sample(0)), sample(0))
    same(odd(sample(1), sample(0)), sample(1))
    for function, sizes in [(total, (5, 3)), (total, (1, 0)), (odd, (2, 0)), (odd, (6, 2))]:
        with pytest.raises(IndexError, match="out of bounds"):
            function(*map(sample, sizes))


def test_a_test_on_indices_shields_the_other_side_of_and():
    A = lt.tensor(9, "float32")
    rises = compiled([A], lt.compute(9, lambda i: (i < 8) & (A[i + 1] > A[i])))
    same(rises(sample(9)), np.append(np.diff(sample(9)) > 0, False))


@pytest.mark.parametrize("dynamic", [False, True])
def test_inside_jit_on_arguments_and_captured_arrays(dynamic):
    @lt.jit(dynamic=dynamic)
    def function(x, y, scale):
        k = lt.reduce_axis(x.shape[1])
        product = lt.compute((len(x), y.shape[1]), lambda i, j: lt.sum(x[i, k] * y[k, j], axis=k) * scale)
        bias = lt.compute(y.shape[1], lambda j: TABLE[(j * 2) % 5] + x[0, 0], name="bias")
        product[0] = 0
        return product + bias + np.sqrt(lt.compute(1, lambda i: TABLE[i + i + 2], name="constant"))

    for n, depth, m in [(5, 7, 9), (6, 8, 11)]:
        x, y = sample(n, depth), sample(depth, m)
        product = x @ y * 0.5
        product[0] = 0
        same(function(x, y, 0.5), product + TABLE[np.arange(m) * 2 % 5] + x[0, 0] + 2)
    assert len(function.variants) == (1 if dynamic else 2)


def test_example_arguments_make_a_condition_of_a_subscript_as_they_do_in_a_loop():
    def odd(x, y):
        return lt.compute(len(x), lambda i: x[i] + y[2 * i + 1])

    function = lt.kernel(odd, dynamic=True)
    program = function.lower(sample(4), sample(9))
    assert "check" not in str(program) and "y.shape[0] >= 2 * x.shape[0]" in repr(program.shapes)
    same(function(sample(4), sample(9)), sample(4) + sample(9)[1::2])
    with pytest.raises(IndexError, match="index 7 is out"):
        function(sample(4), sample(7))


def test_a_flag_that_is_data_chooses_what_must_be_in_range():
    A, flag = lt.tensor("n", "float32"), lt.tensor((), "bool")
    shifted = compiled([A, flag], lt.compute("n", lambda i: np.where(flag, A[i + 1], A[divmod(i, 2)[0]])))
    same(shifted(sample(4), np.array(False)), sample(4)[[0, 0, 1, 1]])
    with pytest.raises(IndexError, match="index 4 is out"):
        shifted(sample(4), np.array(True))


def test_plain_arrays_when_compilation_is_disabled(monkeypatch):
    monkeypatch.setenv("LOOPTC_DISABLE", "1")

    @lt.jit
    def function(x, at):
        k = lt.reduce_axis(2)
        return lt.compute(len(at), lambda i: lt.sum(np.where(i + k < 3, x[at[i] + k], 0), axis=k))

    same(function(TABLE, np.array([1, -3, 4])), np.float32([5, 13, 16]))
    assert not function.variants
    with pytest.raises(IndexError, match="index 5"):
        function(TABLE, np.array([4]))


def test_numpy_works_on_tensors():
    A, v = lt.tensor(("n", 5), "float32"), lt.tensor("n", "float32")
    B = lt.compute(A.shape, lambda i, j: A[i, j] * TABLE[j])
    C = np.tanh(TABLE - B.T.T / 100).sum(axis=1, keepdims=True) * v[:, None] / A.shape[0]
    assert (C.shape, C.dtype, C.name) == (("n", 1), np.float32, None)
    D = lt.compute(C[1:].shape[0], lambda i: C[i + 1, 0] + v.max())
    x, y = sample(7, 5), sample(7)
    expected = np.tanh(TABLE - x * TABLE / 100).sum(axis=1) * y / 7
    same(compiled([A, v], D)(x, y), expected[1:] + y.max())


def test_a_function_is_run_when_the_array_is_made():
    A = B = lt.tensor(4, "int64")
    for step in range(3):
        B = lt.compute(4, lambda i: B[i - 1] * 2 + step)  # noqa: B023
    same(compiled([A], B)(np.arange(4)), np.roll(np.arange(4), 3) * 8 + 4)


def test_long_chains_and_stacked_choices():
    A = lt.tensor("n", "int64")

    def element(value, i):
        for step in range(40):
            value = np.where(i % 7 > step % 5, value + 1, value)
        for _ in range(1100):
            value = value ^ 1
        return value

    x = sample(9, dtype=np.int64)
    same(compiled([A], lt.compute("n", lambda i: element(A[i], i)))(x), element(x, np.arange(9)))


A, M, K = lt.tensor("n", "float32", "A"), lt.tensor((4, 4), "float32"), lt.reduce_axis(4, "K")


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: lt.compute(4, lambda i: M[i, K]), lt.TraceError, "`K` is used, but never reduced"),
        (lambda: lt.compute(4, lambda i: 1 if i > 0 else 2), lt.TraceError, "np.where"),
        (lambda: lt.compute(4, lambda i: M[i]), lt.ShapeError, "needs 2 subscripts, but has 1"),
        (lambda: lt.compute(4, lambda i: A[i, i]), IndexError, "needs 1 subscripts, but has 2"),
        (lambda: lt.compute(4, lambda i: M[i, :]), lt.TraceError, "slice"),
        (lambda: lt.compute(4, lambda i: A + i), lt.ShapeError, "one element is needed"),
        (lambda: lt.compute(4, lambda i: A[i / 2]), IndexError, "is a float64"),
        (lambda: lt.compute(4, lambda i: M[i, i + 1]), IndexError, "index 4 .* axis 1 with size 4"),
        (lambda: lt.compute("n", lambda i: A[i + 1]), IndexError, "every value of n"),
        (lambda: lt.compute(4, lambda i: np.where(i > 0, M[0, i + 1], 0)), IndexError, "index 4"),
        (lambda: lt.compute((4, 4), lambda i: A[i]), lt.TraceError, "shape has 2 axes"),
        (lambda: lt.compute(-1, lambda i: A[i]), lt.ShapeError, "negative"),
        (lambda: lt.compute(4, lambda i: lt.sum(A[i], axis=i)), lt.TraceError, "must be an `lt.reduce_axis`"),
        (lambda: lt.compute(4, lambda i: lt.sum(A[K], axis=(K, K))), lt.ShapeError, "repeated"),
        (lambda: lt.compute(4, lambda i: np.sum(M[i, K])), lt.TraceError, "lt.sum"),
        (lambda: lt.compute(4, lambda i: math.exp(A[i])), lt.TraceError, "NumPy's functions"),
        (lambda: lt.compute(4, lambda i: lt.reduce_axis(i)), lt.TraceError, "extent cannot depend"),
        (lambda: lt.compute(4, lambda i: lt.compute(4, lambda j: i)[0]), lt.TraceError, "another"),
        (lambda: lt.lower([M], A * 2), lt.TraceError, "tensor A .* not one of the inputs"),
        (lambda: lt.lower([M], lt.compute("q", lambda i: i)), lt.TraceError, "dimension named 'q'"),
        (lambda: lt.lower([A, A], A), lt.TraceError, "twice"),
        (lambda: lt.lower([TABLE], A), lt.TraceError, "list of tensors"),
        (lambda: lt.jit(lambda x: x + A)(TABLE), lt.TraceError, "tensor"),
        (lambda: np.add(A, 1, out=A), lt.TraceError, "cannot be written"),
        (lambda: M @ M[:3], lt.ShapeError, "cannot be multiplied"),
        (lambda: range(A.shape[0]), lt.TraceError, "symbolic"),
    ],
)
def test_errors_name_the_line(mistake, error, message):
    with pytest.raises(error, match=message) as caught:
        mistake()
    assert f"test_compute.py:{mistake.__code__.co_firstlineno} " in str(caught.value)


def test_an_error_names_the_line_inside_the_function():
    def element(i):
        first = M[i, 0]
        return first + M[i, 7]

    with pytest.raises(IndexError, match=r"return first \+ M\[i, 7\]"):
        lt.compute(4, element)


def test_a_scalar_type_converts_an_element():
    x = np.arange(5) + 2**24
    tensor, expected = lt.tensor(5, x.dtype), x.astype(np.float32) + np.arange(5, dtype=np.int8)

    def converted(x):
        return lt.compute((5,), lambda i: np.float32(x[i]) + np.int8(i) + np.finfo(np.float32).eps * 0)

    for compiled in (lt.jit(converted), lt.lower([tensor], converted(tensor)).compile()):
        np.testing.assert_array_equal(compiled(x), expected, strict=True)


def test_a_named_compute_that_reads_no_argument_keeps_its_block():
    def weighted(x):
        ramp = lt.compute(x.shape, lambda i: i * i, name="ramp")
        return x * ramp + int(ramp[2])

    x = np.arange(6.0)
    schedule = lt.jit(weighted).lower(x).schedule()
    assert len(schedule.loops("ramp")) == 1
    np.testing.assert_array_equal(schedule.compile()(x), x**3 + 4)
