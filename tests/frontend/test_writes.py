import random

import numpy as np
import pytest

import looptc as lt
from tests.frontend.harness import check, run, sample

TABLE = np.arange(4.0)

# Each is the body of a function of a (3, 4) float32 `x`, which then returns `x` and `y`.
PROGRAMS = [
    "y = x; x += 1; x *= x",
    "y = x + 0; z = y; y -= 1; y = z",
    "y = x.copy(); y[::2] *= 10; y[1::2] -= 5",
    "y = np.zeros((4, 4)); y[1:] = x; y[0, ::-1] = [1, 2, 3, 4]; y[-1, -1] = x.max()",
    "y = x[:, :3]; y[...] = y.T - y",
    "y = None; x[1:] = x[:-1]",
    "y = x[0] + 0; x[0] = 5",
    "y = x[0]; x[0] = 5; y = y + 1",
    "y = x[0, 0]; x[0, 0] = 5; y += 1",
    "y = x[0, 0, ...]; y += 1",
    "y = x.T[1:, None][::-2]; y /= 2",
    "y = x.reshape(2, 6); y[1, :3] = 0",
    "y = x.ravel()[::5]; y[:] = 1",
    "y = x.flatten(); y[0] = 1",
    "y = np.asarray(x); z = np.array(x); z[0] = 1; y[1] = z[0]",
    "y = x * 2; y[y > 0] = 0; x[x[:, 0] > 0] = -1; x[1:, y[0] < 0] = y.min()",
    "y = np.exp(x, out=x); np.add(x, 1, x)",
    "y = np.empty((2, 3, 4)); np.multiply(x, 2, out=y); np.negative(y, out=y, where=x > 0)",
    "y = np.zeros(4, np.int8); y[:] = x[0] * 10; y[0] = 2.9; y //= 2; y <<= 1",
    "y = np.zeros((3, 4), bool); y[0] = 2; y |= x > 0",
    "y = np.ones(4); y[:] = x[None, :1]; x.fill(3); np.copyto(y, 2, where=y > 0)",
    "y = x[:, :3].copy(); y @= y; y **= 2; np.clip(x, 0, 1, out=x)",
    "y = np.split(x, 2, axis=1)[1]; y += 1; np.flip(x)[0] = 0",
    "y = np.broadcast_to(x, (2, 3, 4)); x += 1; y = y + 0",
    "y = TABLE * 2; y[1:] += x[0, 1:]; z = TABLE.copy(); z.reshape(2, 2).T[0] = x[0, 0]; y = y + z",
    "y = np.zeros((3, 3)); np.fill_diagonal(y, 2); y[[0, 1], [2, 2]] = 7; y[0] += x[0, :3]",
    "y = x.sum(); z = y; y += 1; y = y - z",
]


def function_of(body):
    namespace = {"np": np, "TABLE": TABLE}
    exec(f"def program(x):\n    {body}\n    return x, y", namespace)
    return namespace["program"]


@pytest.mark.parametrize("body", PROGRAMS)
def test_writes(body):
    check(function_of(body), sample(3, 4))


def test_a_reshape_that_surely_copies_can_be_written():
    check(
        function_of("y = x.T.reshape(-1); y[0] = 1; z = x[:, ::2].ravel(); z[0] = 2"),
        sample(3, 4),
        modes=[False],
    )


@pytest.mark.parametrize(
    ("body", "error", "text"),
    [
        ("y = (x.T + 1).reshape(-1); y[0] = 1", lt.TraceError, "may or may not share"),
        ("z = x.T + 1; y = z.ravel(); z[0] = 1", lt.TraceError, "may or may not share"),
        ("y = TABLE; y += x[0]", lt.TraceError, "captured"),
        ("y = TABLE; y += 1", lt.TraceError, "captured"),
        ("y = TABLE[1:]; y[0] = 9", lt.TraceError, "captured"),
        ("y = np.add(x[0], 1, out=TABLE)", lt.TraceError, "captured"),
        ("y = np.add.at(TABLE, [0], 1)", lt.TraceError, "captured"),
        ("y = TABLE[::-1].sort()", lt.TraceError, "captured"),
        ("y = np.broadcast_to(x, (2, 3, 4)); y[0] = 1", ValueError, "read-only"),
        ("y = np.arange(4); y += x[0]", TypeError, "float64"),
        ("y = x[0] + 0; y += x", lt.ShapeError, r"\(3, 4\).*\(4,\)"),
        ("y = np.zeros(2, np.int8); y[0] = 300", OverflowError, "300"),
        ("y = None; x[x[0] > 0] = 0", IndexError, "boolean index"),
    ],
)
def test_refused_writes(body, error, text):
    with pytest.raises(error, match=text):
        run(function_of(body), sample(3, 4))
    assert TABLE.tolist() == [0, 1, 2, 3]


STEPS = [
    "{0} + 1", "{0}.T", "{0}[::-1]", "{0}[..., ::2]", "{0}[1:]", "{0}[:1]", "{0}[..., None]", "{0}.ravel()",
    "{0}.reshape(-1)", "{0}.reshape(1, -1)", "{0}.reshape(len({0}), -1)", "{0}.copy()", "np.array({0})",
    "{0}.astype(np.float64)", "np.stack([{0}, {0}], -1)", "np.concatenate([{0}, {0}])", "{0}.swapaxes(0, -1)",
    "np.roll({0}, 1, -1)", "np.pad({0}, 1)", "np.zeros_like({0})", "{0}[..., [0, 0]]", "{0}[None].sum(0)",
    "np.where({0} > 0, {0}, 1)", "np.repeat({0}, 2, 0)",
]  # fmt: skip


def random_program(rng):
    names, lines = ["x"], []
    for number in range(7):
        source = rng.choice(names[-2:])
        if number > 2 and rng.random() < 0.4:
            lines.append(f"{rng.choice(names)}[..., :1] += {number}")
        else:
            names.append(f"v{number}")
            lines.append(f"{names[-1]} = {rng.choice(STEPS).format(source)}")
    return "; ".join([*lines, f"y = [v + 0 for v in ({', '.join(names)})]"])


@pytest.mark.parametrize("seed", range(4))
def test_random_views_and_writes_agree_or_are_refused(seed):
    rng, agreed = random.Random(seed), 0
    for _ in range(30):
        function = function_of(random_program(rng))
        x = rng.choice([sample(4, 3, 2), sample(4, 6), sample(6, 4).T, sample(4, 6)[:, ::2]])
        try:
            function(x.copy())
        except (ValueError, IndexError):
            continue
        try:
            check(function, x, modes=[rng.random() < 0.3])
            agreed += 1
        except lt.TraceError as error:
            assert "may or may not share memory" in str(error)
    assert agreed > 12
