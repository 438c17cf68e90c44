import itertools
import linecache
import re

import numpy as np
import pytest

import looptc as lt
from looptc.graph import recorder
from tests.frontend.harness import run, sample

X = sample(3, 4)
MASKED = np.ma.masked_less(X, 0)


REFUSALS = [
    (lambda x: x.tobytes(), lt.TraceError, "array data"),
    (lambda x: np.zeros(2.5), lt.TraceError, "integer is needed"),
    (lambda x: np.i0(x), lt.TraceError, "np.i0"),
    (lambda x: np.roots(x), lt.TraceError, "np.roots cannot be compiled"),
    (lambda x: x.byteswap(), lt.TraceError, "method `byteswap`"),
    (lambda x: np.add.reduceat(x, [0], keepdims=True), lt.TraceError, "add.reduceat"),
    (lambda x: np.exp(x, order="F"), lt.TraceError, "`order`"),
    (lambda x: np.cov(x, aweights=x[0]), lt.TraceError, "'aweights'"),
    (lambda x: x.reshape(-1, order="A"), lt.TraceError, "order='A'"),
    (lambda x: np.pad(x, 1, "median"), lt.TraceError, "edge"),
    (lambda x: np.histogram(x, "auto"), lt.TraceError, "no rule"),
    (lambda x: x.strides, lt.TraceError, "strides"),
    (lambda x: x.astype("m8[s]"), lt.TraceError, "timedelta64"),
    (lambda x: x + MASKED, lt.TraceError, "MaskedArray"),
    (lambda x: x & 1, lt.TraceError, "bitwise_and"),
    (lambda x: object(), lt.TraceError, "cannot return"),
    (lambda x: x + x.T, lt.ShapeError, r"\(3, 4\) and \(4, 3\)"),
    (lambda x: x @ x, lt.ShapeError, r"\(3, 4\) and \(3, 4\)"),
    (lambda x: x.reshape(5, -1), lt.ShapeError, r"\(3, 4\).*\(5, -1\)"),
    (lambda x: np.concatenate([x, x.T]), lt.ShapeError, r"\(3, 4\) and \(4, 3\)"),
    (lambda x: np.stack([x, x[1:]]), lt.ShapeError, r"\(3, 4\) and \(2, 4\)"),
    (lambda x: np.broadcast_to(x, (4,)), lt.ShapeError, r"\(3, 4\).*\(4,\)"),
    (lambda x: np.split(x, 2), lt.ShapeError, "equal parts"),
    (lambda x: x.squeeze(0), lt.ShapeError, "extent 1"),
    (lambda x: np.ones(len(x) - 4), lt.ShapeError, "negative"),
    (lambda x: x.sum(axis=2), np.exceptions.AxisError, "axis 2"),
    (lambda x: x[1, 4], IndexError, "index 4 is out of bounds for axis 1 with size 4"),
    (lambda x: x.astype(np.uint8) + 256, OverflowError, "256"),
    (lambda x: x[(None,) * 31], lt.LimitError, "33 axes"),
]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("function", "error", "text"), REFUSALS)
def test_errors_name_the_line_and_the_cause(function, error, text, dynamic):
    with pytest.raises(error) as caught:
        run(function, X, dynamic=dynamic)
    line = function.__code__.co_firstlineno
    source = f"test_errors.py:{line}    {linecache.getline(__file__, line).strip()}"
    assert source in str(caught.value)
    assert re.search(text, str(caught.value).replace(source, ""))


def test_an_error_inside_a_library_names_the_call():
    library = {"np": np}
    exec(compile("def order(x): return np.sort_complex(x)", "site-packages/library.py", "exec"), library)
    order = library["order"]
    with pytest.raises(lt.TraceError, match=r"test_errors.py:\d+ .*order\(x\)"):
        run(lambda x: order(x), X)


@pytest.mark.parametrize(
    "argument", [MASKED, X.view(np.recarray), X.astype(object), X.astype("m8[s]"), np.array(["a"]), {1}]
)
def test_refused_arguments(argument):
    with pytest.raises(lt.TraceError, match="argument `x`"):
        run(lambda x: x, argument)


def test_a_runaway_loop_stops(monkeypatch):
    def forever(x):
        for _ in itertools.repeat(0):
            x = x + 1

    monkeypatch.setattr(recorder, "MAX_TRACED_NODES", 500)
    with pytest.raises(lt.LimitError, match=r"unroll"):
        run(forever, X)
