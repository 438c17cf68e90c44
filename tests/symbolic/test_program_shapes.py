import itertools

import numpy as np
import pytest

import looptc as lt
from benchmarks.workloads.arrays import residual_layernorm, softmax


def lowered(function, *shapes):
    return lt.jit(function).lower(*(lt.tensor(shape, "float32") for shape in shapes))


def sample(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def assign(a, b):
    out = a * 2
    out += b
    out[...] = np.where(out > 0, b, out)
    return out


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: a + b, ["n", "m"]),
        (lambda a, b: np.exp(a / 9) - b.sum(axis=1, keepdims=True) * b, [("n", "k"), ("m", "l")]),
        (lambda a, b, c: (a + b).sum() * (b - c), ["n", "m", "p"]),
        (lambda a, b: a * b, [("n", 70), ("m", 70)]),
        (lambda a, b: a - b, [("n", 2), (3, "m")]),
        (lambda a, b: a @ b, [("n", 2, 5), ("m", 5, 2)]),
        (lambda a, b: np.concatenate([(a + b)[1:], np.broadcast_to(a, b.shape)]), ["n", "m"]),
        (lambda a, b: (a + b) * b[1], ["n", "m"]),
        (assign, ["n", "m"]),
    ],
)
def test_named_dimensions_broadcast_as_in_numpy(function, shapes):
    compiled = lowered(function, *shapes).compile()
    shapes = [(shape,) if isinstance(shape, str) else shape for shape in shapes]
    names = sorted({dim for shape in shapes for dim in shape if isinstance(dim, str)})
    for sizes in itertools.product([0, 1, 2, 3, 37], repeat=len(names)):
        size_of = dict(zip(names, sizes, strict=True))
        args = [sample(*(size_of.get(dim, dim) for dim in shape)) + k for k, shape in enumerate(shapes)]
        try:
            expected = function(*args)
        except (ValueError, IndexError):
            with pytest.raises(lt.ShapeError):
                compiled(*args)
        else:
            np.testing.assert_allclose(compiled(*args), expected, rtol=1e-5, atol=1e-4, strict=True)


def test_sizes_that_do_not_broadcast_are_named():
    with pytest.raises(lt.ShapeError, match=r"`a` has shape \(2,\) and `b` has shape \(3,\)"):
        lowered(lambda a, b: a + b, "n", "m").compile()(sample(2), sample(3))


def test_equal_sizes_get_contiguous_vectors_and_threads():
    program = lowered(lambda a, b: a + b, "n", "m")
    text = str(program.auto_schedule())
    assert "vector" in text and "parallel" in text and "%" not in text
    compiled, x = program.compile(), sample(300_001)
    assert "gather" not in compiled.source("llvm")
    np.testing.assert_array_equal(compiled(x, x), x + x)
    np.testing.assert_array_equal(compiled(x[:1], x), x[:1] + x)


def test_broadcastable_is_not_equal():
    shapes = lowered(lambda a, b, c: (a + b, c), "n", "m", "p").shapes
    assert shapes.broadcastable("n", "m") and shapes.broadcastable("m", "n") and shapes.broadcastable("p", 1)
    assert not (shapes.equal("n", "m") or shapes.broadcastable("n", "p") or shapes.greater_than_one("n"))
    assert shapes.equal("n", "n") and shapes.greater_than_one(2) and not shapes.broadcastable(2, 3)
    assert repr(shapes) == "dimensions: n, m, p\n  broadcastable(n, m)"
    with pytest.raises(lt.ShapeError, match=r"(?s)no dimension named 'q'.*n, m, p"):
        shapes.equal("n", "q")


@pytest.mark.parametrize("function", [lambda a, b: a[1] * b[1] + (a + b), lambda a, b: a + b + a[1] * b[1]])
def test_broadcastable_and_greater_than_one_is_equal(function):
    program = lowered(function, "n", "m")
    assert program.shapes.greater_than_one("n") and program.shapes.equal("n", "m")
    assert len(program.nests) == 1 and "where" not in str(program)
    np.testing.assert_array_equal(program.compile()(sample(9), sample(9)), function(sample(9), sample(9)))


def test_facts_come_from_static_extents_and_pass_through_equalities():
    shapes = lowered(lambda a, b: a + b, "n", 3).shapes
    assert shapes.broadcastable("n", 3) and not shapes.equal("n", 3)
    assert lowered(lambda a, b: (a + b) * a[1], "n", 3).shapes.equal("n", 3)
    assert lowered(assign, "n", 3).shapes.greater_than_one("n")
    shapes = lowered(lambda a, b, c: (b[1], b + c, a @ b), "n", "m", "p").shapes
    assert shapes.greater_than_one("n") and shapes.broadcastable("n", "p") and not shapes.equal("n", "p")


def test_a_condition_on_sizes_simplifies_the_loops():
    def shifted(x):
        return np.concatenate([np.ones(3), x])[: len(x)] * 2

    def long_only(x):
        return shifted(x) if len(x) > 8 else x

    texts = [str(lt.jit(f, dynamic=True).lower(sample(20))) for f in (shifted, long_only)]
    assert ["min(" in text for text in texts] == [True, False]


def test_example_arrays_have_labels():
    shapes = lt.jit(lambda x, y: x @ y, dynamic=True).lower(sample(4, 4), sample(4, 4)).shapes
    assert shapes.equal("x.shape[1]", "y.shape[0]") and not shapes.equal("x.shape[0]", "x.shape[1]")


@pytest.mark.parametrize("function", [softmax, residual_layernorm])
def test_one_dynamic_variant_serves_fifty_shapes(function):
    compiled = lt.jit(function, dynamic=True)
    for rows, columns in itertools.product([8, 1, 2, 33, 200], [8, 1, 2, 3, 7, 16, 33, 100, 257, 768]):
        args = [sample(rows, columns)]
        if function is residual_layernorm:
            args += [args[0][::-1].copy(), sample(columns), sample(columns) + 1]
        np.testing.assert_allclose(compiled(*args), function(*args), rtol=1e-4, atol=1e-4)
    assert len(compiled.variants) == 1
