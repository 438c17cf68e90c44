import numpy as np
import pytest

import looptc as lt


def sample(shape, dtype="f4"):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def check(function, *args, dynamic=False):
    for actual, expected in zip(lt.jit(function, dynamic=dynamic)(*args), function(*args), strict=True):
        assert (type(actual), actual.shape, actual.dtype) == (type(expected), expected.shape, expected.dtype)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("texts", "shapes"),
    [
        (["ii", "ii->i", "ji", "ij->", "Ba", "...j->j..."], [(5, 5)]),
        (["iji->ji", "i...i", "ijk->kj"], [(3, 4, 3)]),
        (["ij,jk", "ij,jk->ki", "ij , kl -> il", "ij,jk->ijk"], [(3, 7), (7, 5)]),
        (["...ij,...jk->...ik", "a...j,bjk"], [(2, 1, 3, 6), (4, 6, 5)]),
        (["ij,jk->ik"], [(3, 1), (6, 2)]),
        (["ij,jk->ik"], [(3, 0), (0, 2)]),
        (["ij,,jk,k->i", "ij,,jj,j"], [(3, 5), (), (5, 5), (5,)]),
    ],
)
def test_notation(texts, shapes):
    check(
        lambda *xs: [np.einsum(text, *xs) for text in texts], *map(sample, shapes), dynamic=len(shapes) != 2
    )


def test_types_and_the_other_notation():
    def function(small, flags, real):
        out = np.zeros(6)
        np.einsum("ij->i", real, out=out)
        return [
            np.einsum("ij,kj", small * 9, small * 9),
            np.einsum("ij,kj", flags, flags),
            np.einsum("ij->i", flags),
            np.einsum("ij,ij,->i", small, real, 2.0, optimize=True),
            np.einsum("ij,ij", small, small, dtype=np.int64),
            np.einsum(real, [0, ...], small, [27, ...], [27, ...]),
            np.einsum("ii,ij", np.eye(6), real),
            out,
        ]

    check(function, sample((6, 9), "i1"), sample((6, 9)) > 2, sample((6, 9)))


def test_a_transpose_is_a_view_and_a_diagonal_is_not_written():
    def through(text):
        def function(x):
            y = x + 1
            np.einsum(text, y)[0] = 0
            return [y]

        return function

    check(through("ij->ji"), sample((3, 3)))
    with pytest.raises(lt.TraceError, match="diagonal"):
        lt.jit(through("ii->i"))(sample((3, 3)))


def test_a_chain_is_contracted_from_its_small_end():
    A, B, v = (lt.tensor(shape, "float32") for shape in [(300, 300), (300, 300), 300])
    program = lt.jit(lambda a, b, v: np.einsum("ij,jk,k", a, b, v)).lower(A, B, v)
    assert str(program).count("for ") <= 5 and program.scratch_bytes <= 300 * 4


@pytest.mark.parametrize(
    "text", ["ij", "ij,jk", "ii,jk", "i,jk", "ij,kl->m", "ij,kl->ii", "i.,kl", "...,kl->k"]
)
def test_bad_subscripts(text):
    x = sample((2, 3))
    with pytest.raises(ValueError):
        np.einsum(text, x, x)
    with pytest.raises(lt.ShapeError, match=r"test_einsum\.py"):
        lt.jit(lambda x: np.einsum(text, x, x))(x)
