"""Each way of misreading isl's loops is caught."""

from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc.ir.analysis.verify import InvalidProgram
from looptc.ir.generation import generate
from looptc.ir.syntax import Allocate, For, If, Run, map_bodies, substituted
from looptc.symbolic.index import Index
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
    def changed(body):
        inner = (map_bodies(node, changed) for node in body)
        return tuple(new for node in inner for new in (change(node) if applies(node) else [node]))

    build = generate.isl_loops
    monkeypatch.setattr(generate, "isl_loops", lambda *arguments: changed(build(*arguments)))
    return str(lt.kernel(triangle, dynamic=dynamic).lower(np.ones((9, 9))))


@static_and_dynamic
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_an_error(monkeypatch, mistake, dynamic):
    applies, change, complaint = MISTAKES[mistake]
    with pytest.raises(InvalidProgram, match=complaint):
        printed_with(monkeypatch, dynamic, applies, change)


def test_plain_loops_replace_those_that_do_not_follow_the_axes(monkeypatch):
    text = printed_with(monkeypatch, False, innermost, backwards)
    assert "a[i, j1] = a[i, j1] + " in text


def test_a_loop_may_be_cut_in_two(monkeypatch):
    assert "for j1 in range(1, i)" in printed_with(monkeypatch, False, innermost, in_halves)
