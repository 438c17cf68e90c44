"""Each way of misreading isl's loops is caught."""

from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc.ir.analysis.verify import InvalidProgram
from looptc.ir.generation import generate
from looptc.ir.generation.plain_loops import plain_loops
from looptc.ir.generation.verify_loops import verify_loops
from looptc.ir.syntax import Allocate, For, If, Run, map_bodies, substituted
from looptc.symbolic.index import Index
from looptc.testing import check
from tests.codegen.cpu.harness import static_and_dynamic


def triangle(a):
    for i in range(1, len(a)):
        row = a[i - 1] * 2
        for j in range(i):
            a[i, j] += row[j] + row[i - j]
            if j > 2:
                a[j, i] -= a[i, j - 1]


def innermost(node):
    return isinstance(node, For) and isinstance(node.body[0], Run) and len(node.body) == 2


def backwards(node):
    name = node.loop.name
    return [replace(node, body=substituted(node.body, {name: node.start + node.stop - 1 - Index.of(name)}))]


def in_halves(node):
    return replace(node, stop=node.start + 1), replace(node, start=node.start + 1)


MISTAKES = {
    "one trip short": (innermost, lambda node: [replace(node, stop=node.stop - 1)], "other iterations"),
    "one trip early": (innermost, lambda node: [replace(node, start=node.start - 1)], "other iterations"),
    "a stride": (innermost, lambda node: [replace(node, step=2)], "other iterations"),
    "a lost test": (lambda node: isinstance(node, If), lambda node: node.body, "other iterations"),
    "twice": (innermost, lambda node: [node, replace(node)], "out of order"),
    "swapped statements": (innermost, lambda node: [replace(node, body=node.body[::-1])], "out of order"),
    "swapped halves": (innermost, lambda node: in_halves(node)[::-1], "out of order"),
    "a loop too many": (
        innermost,
        lambda node: [replace(node, body=(replace(node),))],
        "in other loops",
    ),
    "no locals": (lambda node: isinstance(node, Allocate), lambda node: node.body, "outside its locals"),
    "locals twice": (
        lambda node: isinstance(node, Allocate),
        lambda node: [replace(node, body=(part,)) for part in node.body],
        "locals in two",
    ),
}


def printed_with(monkeypatch, dynamic, applies, change):
    """The loops, and the verifier's complaints."""

    def changed(body):
        inner = (map_bodies(node, changed) for node in body)
        return tuple(new for node in inner for new in (change(node) if applies(node) else [node]))

    def verify(*arguments):
        try:
            return verify_loops(*arguments)
        except InvalidProgram as error:
            complaints.append(str(error))
            raise

    build, complaints = generate.isl_loops, []
    monkeypatch.setattr(generate, "verify_loops", verify)
    monkeypatch.setattr(generate, "isl_loops", lambda *arguments: changed(build(*arguments)))
    return str(lt.kernel(triangle, dynamic=dynamic).lower(np.ones((9, 9)))), complaints


@static_and_dynamic
@pytest.mark.parametrize("mistake", MISTAKES)
def test_plain_loops_replace_those_with_a_mistake(monkeypatch, mistake, dynamic):
    applies, change, complaint = MISTAKES[mistake]
    text, (found, *_) = printed_with(monkeypatch, dynamic, applies, change)
    assert complaint in found
    monkeypatch.setattr(generate, "isl_loops", lambda *arguments: None)
    assert text == str(lt.kernel(triangle, dynamic=dynamic).lower(np.ones((9, 9))))


def test_a_mistake_in_the_plain_loops_is_an_error(monkeypatch):
    monkeypatch.setattr(generate, "isl_loops", lambda *arguments: None)
    monkeypatch.setattr(generate, "plain_loops", lambda *arguments: plain_loops(*arguments) * 2)
    with pytest.raises(InvalidProgram, match="internal error"):
        str(lt.kernel(triangle).lower(np.ones((9, 9))))


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("is_proven", [True, False])
def test_a_loop_that_isl_takes_for_one_iteration(monkeypatch, is_proven, target):
    def bands(a):
        for i in range(40):
            for k in range(7):
                if (k + i // 10) % 2 == 0:
                    a[i, k] = a[i - 1, k] + 1

    if not is_proven:
        monkeypatch.setattr("looptc.ir.generation.verify_loops._BUDGET", 1)
    check(lt.kernel(bands), np.zeros((40, 7)), target=target)


def test_plain_loops_replace_those_that_do_not_follow_the_axes(monkeypatch):
    text, _ = printed_with(monkeypatch, False, innermost, backwards)
    assert "a[i, j1] = a[i, j1] + " in text


def test_a_loop_may_be_cut_in_two(monkeypatch):
    assert "for j1 in range(1, i)" in printed_with(monkeypatch, False, innermost, in_halves)[0]
