import numpy as np
import pytest

from tests.frontend.harness import cases, check, sample

LAYOUTS = {
    "c": sample(2, 3, 4),
    "fortran": np.asfortranarray(sample(2, 3, 4)),
    "strided": sample(2, 3, 8)[::-1, :, ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@cases(
    lambda x: (
        x.reshape(6, 4),
        x.reshape((-1, 2)),
        np.reshape(x, -1),
        x.reshape(2, 3, 2, 2),
        x[0, 0, :1].reshape(()),
    ),
    lambda x: (x.ravel(), x.flatten(), np.ravel(x.T), x.T.reshape(2, -1), x[:, :, ::2].ravel()),
    lambda x: (x.T, x.mT, x.transpose(1, 0, 2), x.transpose((2, 0, 1)), np.transpose(x), x.swapaxes(0, -1)),
    lambda x: (np.moveaxis(x, 0, -1), np.moveaxis(x, (0, 1), (2, 0))),
    lambda x: (x[:1].squeeze(), np.squeeze(x[:, :1], 1), np.expand_dims(x, (0, -1)), np.atleast_2d(x[0, 0])),
    lambda x: (np.broadcast_to(x, (5, *x.shape)), np.broadcast_to(x[:, :1], (2, 7, 4)) + 1),
    lambda x: (np.flip(x), np.flip(x, 1), np.flipud(x), np.fliplr(x) * 2),
    lambda x: (x.shape, x.ndim, x.size, x.dtype, len(x), x.nbytes, np.shape(x), np.size(x, 1), np.ndim(x)),
    lambda x: [row.sum() for row in x],
)
def test_views(function, layout):
    check(function, LAYOUTS[layout])


@pytest.mark.parametrize("shape", [(3, 4), (1, 1), (0, 2)])
@cases(
    lambda x: (
        np.concatenate([x, x[1:] > 0]),
        np.concatenate((x, x.astype(int)), -1),
        np.concatenate([x, x], None),
    ),
    lambda x: (np.stack([x, -x]), np.stack([x, x], axis=-1), np.append(x, [1, 2])),
    lambda x: (np.concatenate([x, 2.0], axis=None), np.append(x, 2.0)),
    lambda x: (np.hstack([x, x]), np.hstack([x.ravel(), 1.0]), np.vstack([x, x.sum(0)])),
    lambda x: np.column_stack([x, x.sum(1)]),
    lambda x: (np.split(np.hstack([x, x]), 2, axis=1), np.split(x, [1, 9]), np.split(x, [len(x) // 2])),
    lambda x: (
        np.roll(x, 1),
        np.roll(x, -1, 0),
        np.roll(x, 9, 1),
        np.roll(x, (1, -2), (0, 1)),
        np.roll(x, 0, 0),
    ),
    lambda x: (np.tile(x, 2), np.tile(x, (2, 1, 3)), np.tile(x, (0, 1)), np.tile(x.sum(), 3)),
    lambda x: (np.repeat(x, 2), x.repeat(3, axis=0), np.repeat(x, 1, -1), np.repeat(x, 0, 1)),
    lambda x: (np.pad(1 / x, 1), np.pad(x, (1, 2), constant_values=7), np.pad(x, [(0, 1), (2, 0)])),
    lambda x: (np.pad(x, 1, constant_values=((1, 2), (3, x.sum()))), np.pad(x, ((0, 0), (2, 1)), "edge")),
    lambda x: (np.diff(x), np.diff(x, 2, 0), np.diff(x > 0), np.diff(x, prepend=0, append=x), np.diff(x, 0)),
    lambda x: (np.tril(x), np.triu(x, 1), np.tril(x[None] > 0, -1), np.triu(x.sum(0))),
)
def test_joining(function, shape):
    check(function, sample(*shape))


@cases(
    lambda x: (np.zeros(x.shape), np.ones((len(x), 2), np.int8), np.full(3, 2), np.full((2, 4), x[0], "f8")),
    lambda x: (np.zeros_like(x), np.ones_like(x, bool), np.full_like(x, 2.5, int), np.zeros_like(x, shape=2)),
    lambda x: (np.empty((2, 0), dtype="f4"), np.empty_like(x).shape, np.full(2, x[0, 0]), np.zeros(())),
    lambda x: (np.arange(len(x)), np.arange(2, x.size, 3), np.arange(len(x), -2, -2), np.arange(5, 2)),
    lambda x: (np.arange(0, 1, 0.1), np.arange(3.0), np.arange(len(x), dtype=np.float32), np.arange(stop=2)),
    lambda x: (np.arange(0.5, 4, 0.7, np.float32), np.arange(-3, 3, 0.5, dtype=int), np.arange(np.int8(3))),
    lambda x: (np.linspace(0, 1, 5), np.linspace(-1, 1, len(x), endpoint=False), np.linspace(2, 3, 1)),
    lambda x: (np.linspace(x.min(), x.max(), 4), np.linspace(x[0], 1, 3), np.linspace(0, 1, 0)),
    lambda x: (np.linspace(0, 9, 4, dtype=int), np.linspace(0, 1, 3, retstep=True)[0]),
    lambda x: (np.eye(len(x)), np.eye(2, 3, 1, np.int8), np.identity(2), np.tri(*x.shape, -1, dtype=bool)),
    lambda x: (np.array(x), np.asarray(x), np.asarray(x, np.float64), np.array(x[0, 0], ndmin=2)),
    lambda x: (np.array([x[0], x[1]]), np.array([[x[0, 0], 1], [0, x[1, 1]]]), np.asarray(x.shape)),
    lambda x: (np.array([x[0, 0], 2], np.int8), np.array([1, 2.5]), np.array([]), np.ascontiguousarray(x)),
    lambda x: (np.meshgrid(x[0], np.arange(2)), np.meshgrid(x[0], x[:, 0], indexing="ij", sparse=True)),
    lambda x: (np.result_type(x, 1.0), np.isscalar(x), np.isscalar(x[0, 0]), np.finfo(x.dtype).eps),
)
def test_creation(function):
    check(function, sample(3, 4))
