"""Opaque calls of the C loops behind ufuncs that have no primitive."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import looptc as lt
from tests.frontend.harness import cases, check, check_compiled, sample

X = sample(6, 5, dtype=np.float64)


@pytest.mark.parametrize("decorator", [lt.jit, lt.kernel])
def test_special_functions(decorator):
    def function(x, y, order):
        return (
            special.gammaln(abs(x.T)) + 1,
            special.jv(order, y),
            special.beta(2, x[0, 0] ** 2),
            special.j0(x[:0]),
        )

    check_compiled(decorator, function, X, sample(5), np.arange(3)[:, None])
    check(function, X, sample(5), np.arange(3)[:, None])


@pytest.mark.parametrize("shape", [(4, 4), (3, 2, 5, 5), (0, 2, 2), (2, 0, 0)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_determinants(shape, dtype):
    check_compiled(lt.jit, lambda a: np.linalg.det(a.mT), sample(*shape, dtype=dtype))


def test_calls_inside_loops_that_grow():
    def minors(a):
        found = np.zeros(len(a))
        for n in range(len(a)):
            if a[n, n] > -1:
                found[n] = np.linalg.det(a[: n + 1, : n + 1]) + special.i0(a[n, : n + 1]).sum()
        return found

    check_compiled(lt.kernel, minors, sample(7, 7, dtype=np.float64))


def test_equal_nests_keep_their_own_routines():
    def chain(x):
        for function in (special.j0, special.j1, special.i0) * 3:
            x = function(x.T @ x / 9)
        return x

    check_compiled(lt.jit, chain, X[:5])


def test_the_program_shows_the_call_and_drops_an_unused_one():
    text = str(lt.jit(lambda x: (special.j0(x), special.j1(x))[0]).lower(X))
    assert "j0(" in text and "# in a library" in text and "j1" not in text


def test_a_gpu_and_exported_code_refuse_it_by_name(tmp_path):
    program = lt.jit(lambda x: special.j0(x)).lower(X)
    for attempt in (lambda: program.compile("cuda-sim"), lambda: program.compile().export(tmp_path)):
        with pytest.raises(lt.TraceError, match="`j0` is a routine in a library"):
            attempt()


def test_cached_code_calls_the_routine_of_its_own_process(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPTC_CACHE_DIR", str(tmp_path))
    script = "import numpy as np, looptc as lt; print(lt.jit(lambda a: np.linalg.det(a))(-np.eye(9)))"
    entries = []
    for _ in range(2):
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "-1.0\n"
        entries.append(sorted(tmp_path.rglob("*")))
    assert entries[0] and entries[0] == entries[1]


def test_several_results_and_complex_numbers():
    def function(x, z):
        return special.airy(x.T), special.sici(z[::2]), special.wofz(z * 2) + 1, np.linalg.det(z[:5])

    check_compiled(lt.kernel, function, X, sample(6, 5, dtype=np.complex128))


def test_an_operand_in_memory_is_not_copied():
    text = str(lt.jit(lambda x: (special.jv(x[0, 0], x[:, 1]), special.j0(x[1:]))).lower(X))
    assert "operand" not in text and "for " not in text


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_scipys_short_formulas_need_no_library(dtype):
    def function(x):
        unary = (special.logit, special.log_expit, special.ndtr, special.entr, special.log1p, special.gammaln)
        return [f(x) for f in unary], special.xlogy(x, x[:, None]), special.xlog1py(x[:, None], x)

    edges = [0, -0.0, 1e-30, 0.2, 0.3, 0.5, 0.5001, 0.9, 1, 2, -1, -2.5, 30, -9, np.inf, -np.inf, np.nan]
    x = np.array(edges[: None if dtype != np.int8 else -3]).astype(dtype)
    with np.errstate(all="ignore"):
        actual, expected = lt.kernel(function)(x), function(x)
    for have, want in zip([*actual[0], *actual[1:]], [*expected[0], *expected[1:]], strict=True):
        np.testing.assert_allclose(have, want, rtol=50 * np.finfo(want.dtype).eps, strict=True)
    assert "library" not in str(lt.jit(function).lower(x))


@pytest.mark.parametrize("axis", [None, 0, (0, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_softmax_and_its_relatives(axis, dtype):
    def function(x):
        sums = special.logsumexp(x, axis), special.logsumexp(x, axis=axis, keepdims=True)
        return sums, special.softmax(x, axis), special.log_softmax(x, axis=axis)

    check(function, sample(4, 3, dtype=dtype))
    check(function, np.array([[-np.inf, np.inf, np.nan, 0, -np.inf], [-np.inf, 1, 1, -50, 2]]))


def test_complex_numbers_go_to_the_library_where_real_ones_do_not():
    check_compiled(lt.kernel, lambda z: (special.erf(z), special.xlogy(z, 2)), sample(4, dtype=np.complex128))


def test_threads_share_a_large_call():
    x = sample(3, 10001, dtype=np.float64)
    function = lt.kernel(lambda x: (special.airy(x[1, ::-1]), special.jv(1.5, abs(x))))
    for have, want in zip(function(x), function.__wrapped__(x), strict=True):
        np.testing.assert_array_equal(have, want)


def test_a_loop_around_a_call_runs_on_threads_if_the_routine_may():
    def rows(function):
        def each(x, out):
            for i in range(len(x)):
                out[i] = function(x[i] * 2).sum()

        return each

    x, out = sample(300, 64, dtype=np.float64), np.zeros(300)
    for function, is_safe in ((special.j0, True), (special.erfinv, False)):
        assert ("parallel('i')" in lt.jit(rows(function)).lower(x, out).auto_schedule().script()) == is_safe
    check_compiled(lt.kernel, rows(special.j0), x, out)


@pytest.mark.filterwarnings("ignore::looptc.PerformanceWarning")
@pytest.mark.python
@cases(lambda x: special.k0(x), lambda x: special.gammaln(x))
def test_scipys_errstate_is_obeyed(function):
    compiled, x = lt.jit(function), np.arange(20000.0)[::-1]
    assert compiled(x)[-1] == np.inf
    with special.errstate(singular="raise"):
        with pytest.raises(special.SpecialFunctionError):
            compiled(x)
        with pytest.raises(lt.TraceError, match="errstate"):
            lt.kernel(function)(x)


def test_an_error_that_a_routine_sets_is_raised():
    function = lt.jit(lambda x: special.k0(x)).lower(np.zeros(3)).compile()
    with special.errstate(singular="raise"), pytest.raises(special.SpecialFunctionError):
        function(np.zeros(3))
