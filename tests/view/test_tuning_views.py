"""The linked listing, the reports on loops, comparisons, and the windows of producers."""

import re

import numpy as np
import pytest

import looptc as lt
from looptc.codegen.llvm.line_tables import AssemblyLine
from tests.view.subjects import Page, matmul, relax, softmax

X = np.ones((256, 256), np.float32)


def instructions(text):
    return [
        re.sub(r"\s*# spill|\.L\w+", "", line) for line in text.splitlines() if re.match(r"\t[a-z]", line)
    ]


def of_choice(page, number):
    """The Steps tab has numbers of its own."""
    return "\n".join(text for text in page.texts("only", f"of{number}") if "\t" in text)


@pytest.mark.parametrize("arch", ["x86-64-v3", "aarch64"])
def test_the_listing_has_all_of_the_code_that_runs_and_opens_at_the_hottest_loop(arch):
    compiled = lt.jit(lambda a, b: np.tanh(a @ b).sum(0)).lower(X, X).compile(arch=arch)
    page = Page(compiled._repr_html_())
    runs = [
        e["text"]
        for e in page.elements
        if e["tag"] in ("label", "div") and re.search(r"lt-run|^$", e.get("class", ""))
    ]
    shown, running = instructions("\n".join(runs)), instructions(compiled.source("asm"))
    assert (
        shown == running
        if arch != "aarch64"
        else sum("fmla" in x for x in shown) == sum("fmla" in x for x in running)
    )
    chosen = [e["value"] for e in page.elements if e.get("name") == "code" and "checked" in e]
    (number,) = set(chosen)
    hottest = of_choice(page, number)
    assert len(re.findall("vfmadd|fmla", hottest)) >= 8
    assert not re.search("div", hottest), "the tanh is not in the sum's loop"


def test_a_source_line_leads_to_its_statement_and_its_instructions():
    def two_parts(a, b):
        for i in range(len(a)):
            a[i] = np.sqrt(a[i])
        for j in range(len(b)):
            b[j] = b[j] / 3

    page = Page(lt.jit(two_parts).lower(X[0], X[1, :99].copy()).compile(arch="x86-64-v3")._repr_html_())
    rows = [
        (row, button)
        for row, button in zip(page.elements, page.elements[1:], strict=False)
        if button.get("name") == "code"
    ]
    (number,) = (button["value"] for row, button in rows if "np.sqrt" in row["text"])
    lit = "\n".join(page.texts("option", f"of{number}"))
    assert "a[i] = sqrt(a[i])" in lit and "vsqrtps" in lit
    assert "b[j]" not in lit and "vdivps" not in lit


def test_each_loop_has_its_time_width_and_bytes():
    def uneven(a, b):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                a[i, j] += 1
            for k in range(1, b.shape[1]):
                b[i, k] = np.sin(b[i, k - 1])

    a, b = np.ones((64, 256), np.float32), np.ones((64, 2000))
    s = lt.jit(uneven).lower(a, b).schedule()
    s.vectorize("j", 4)
    profile = s.compile().profile(a, b)
    i, j, k = profile.loops.values()
    assert i.seconds == pytest.approx(profile.nests[0].seconds)
    assert i.seconds >= j.seconds + k.seconds - 1e-12 and k.seconds > j.seconds
    assert (j.vector_bits, j.spills) == (128, 0)
    assert (i.bytes, j.bytes, k.bytes) == (a.nbytes + b.nbytes, a[0].nbytes, b[0].nbytes)
    assert i.remarks == ("not parallel: it could be, with `parallel('i')`.",)
    assert k.remarks == (
        "not vectorised: iteration (i=0, k=2) reads b[0, 1], which iteration (i=0, k=1) writes.",
    )
    assert f"        # {k.remarks[0]}\n        for k in range(1, 2000):  # " in repr(profile.loops)
    assert [remark.replace("`", "") for remark in (*i.remarks, *k.remarks)] == Page(
        profile._repr_html_()
    ).texts("remark")


def test_spills_are_counted_in_the_loop_that_has_them():
    def spills(rows):
        s = lt.jit(matmul).lower(X, X, X.copy()).schedule()
        *_, row, lane = s.tile(["i", "j"], [rows, 16])
        s.cache_write("c", at=lane)
        s.unroll(row, jam=rows)
        s.vectorize(lane, 16)
        return s.compile().profile(X, X, X.copy()).loops["k"].spills

    assert spills(2) == 0
    assert spills(64) >= 32


def test_the_width_of_an_instruction():
    widths = {"vaddps %zmm0, %zmm1, %zmm2": 512, "addps %xmm0, %xmm1": 128, "vaddss %xmm0, %xmm1, %xmm2": 0}
    widths |= {"movaps %xmm0, %xmm1": 0, "fmla v0.4s, v1.4s, v2.4s": 128, "fadd d0, d1, d2": 0}
    assert {text: AssemblyLine(f"\t{text}").vector_bits for text in widths} == widths


def test_two_schedules_side_by_side():
    one = lt.jit(relax).lower(np.ones(8)).schedule()
    other = one.copy()
    other.unroll("j")
    marks = [line[max(map(len, str(one).splitlines())) + 1] for line in repr(one.compare(other)).splitlines()]
    assert marks == [" ", " ", "|", " ", " "]
    page = Page(one.compare(other)._repr_html_())
    assert [text.split() for text in page.texts("added")] == [
        ["+", "for", "j", "in", "range(1,", "7):unrolled"]
    ]
    assert len(page.texts("removed")) == 1
    with pytest.raises(TypeError, match="not a JitFunction"):
        one.compare(lt.jit(softmax))


@pytest.mark.parametrize("slides", [False, True])
def test_a_plot_shows_a_producers_window(slides):
    def blur(a):
        square = lt.compute(a.shape, lambda y, x: a[y, x] ** 2, "square")
        return lt.compute((4, 2), lambda y, x: square[y, x] + square[y + 2, x], "blur")

    s = lt.jit(blur).lower(np.ones((6, 2))).schedule()
    y, x = s.loops("blur")
    strip, _ = s.split(y, 2)
    s.compute_at("square", strip)
    if slides:
        s.store_at("square", None)
    *grid, summary, _ = repr(s.plot(y, x)).split("\n\n")[1].splitlines()
    assert [row.split()[1] for row in grid[1:]] == ["1", "1", *["(1)" if slides else "[2]"] * 2, "[1]", "[1]"]
    assert f"4 x 2 elements of `square` are read and {2 if slides else 4} x 2 are computed" in summary
    assert f"computed {'1.00' if slides else '1.33'} times over" in summary
    assert len(Page(s.plot(y, x)._repr_html_()).texts("shape", "green")) == (4 if slides else 8)


def test_an_array_that_a_loop_writes_to_is_made_on_its_own_line():
    def running(x):
        levels = np.sqrt(x)
        for i in range(1, len(x)):
            levels[i] += levels[i - 1]
        return levels

    assert "np.sqrt" in repr(lt.jit(running).lower(X).schedule().compile().profile(X)).splitlines()[2]
