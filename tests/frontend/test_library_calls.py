"""Opaque calls of the C loops behind ufuncs that have no primitive."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import looptc as lt
from tests.frontend.harness import check, check_compiled, sample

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
