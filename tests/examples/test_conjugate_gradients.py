import re
import sys

import numpy as np
import pytest

import looptc as lt
from examples import conjugate_gradients as example


def test_the_compiled_solver_agrees_with_a_direct_one():
    load = np.random.default_rng(1).standard_normal((6, 5))
    matrix = np.array([example.laplacian(unit.reshape(6, 5)).ravel() for unit in np.eye(30)])
    solve = lt.jit(example.solve)
    u, steps = solve(load, 1e-10, 100)
    np.testing.assert_allclose(u.ravel(), np.linalg.solve(matrix, load.ravel()), atol=1e-8)
    assert steps <= 30
    assert solve(load, 1e-10, 3)[1] == 3
    assert solve(np.zeros_like(load), 1e-3, 100)[1] == 0
    assert len(solve.variants) == 1


def test_the_command_reports_both_residuals(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["conjugate_gradients.py", "--size", "12"])
    example.main()
    residuals = re.findall(r"residual (\S+),", capsys.readouterr().out)
    assert [float(residual) < 2e-8 for residual in residuals] == [True, True]


@pytest.mark.parametrize("option", ["--size", "--tolerance"])
def test_a_bad_option_is_refused(option, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["conjugate_gradients.py", option, "0"])
    with pytest.raises(SystemExit):
        example.main()
    assert f"{option} must" in capsys.readouterr().err
