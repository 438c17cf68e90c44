"""Each stage as text and as HTML."""

import subprocess
import sys

import numpy as np
import pytest

import looptc as lt
from looptc import pipeline
from looptc.api.handles import record_of
from looptc.tools.view import pages
from tests.view.subjects import MARKUP, Page, displays_with_markup, from_source, matmul, softmax, symmetric

X = np.ones((512, 512), np.float32)
TAGS = {
    "div",
    "span",
    "style",
    "form",
    "label",
    "input",
    "details",
    "summary",
    "pre",
    "table",
    "tr",
    "th",
    "td",
}
SVG_TAGS = {"svg", "g", "path", "rect", "circle", "text", "title"}


def stage_text(subject, stage):
    record = record_of(subject)
    return pages.stage_text(getattr(record, "compilation", record), stage)


@pytest.fixture(scope="module")
def compiled():
    return lt.jit(softmax).lower(X).compile()


def test_compiled_code_shows_every_stage(compiled):
    page = Page(compiled._repr_html_())
    assert page.texts("tab") == [title for stage, title in pages.STAGES.items() if stage != "ptx"]
    panels = dict(zip(pages.STAGES, page.texts("panel"), strict=False))
    assert "float32[512] = max(x, axes=(1,))" in panels["graph"]
    assert "for i in range(512):parallel" in panels["scheduled"]
    assert "parallel" not in panels["loops"]
    assert panels["llvm"].splitlines()[-20:] == compiled.source("llvm").splitlines()[-20:]
    assert "looptc_kernel:" in panels["asm"]


def test_the_loops_are_the_printed_ones_with_their_blocks_and_lines():
    program = lt.jit(softmax).lower(X)
    page = Page(program._repr_html_())
    printed = [line.strip() for line in str(program).splitlines()]
    assert page.texts("text")[-len(printed) :] == printed
    assert [name for name in page.texts("block") if name] == program.schedule().blocks
    assert f"{softmax.__code__.co_firstlineno + 3}return e / e.sum(axis=-1, keepdims=True)" in page.texts(
        "source"
    )
    assert repr(program) == str(program)


def test_the_graph_has_its_groups_routes_and_refusals():
    program = lt.jit(symmetric).lower(X)
    page = Page(program._repr_html_())
    assert len(page.texts("area")) == len(program.nests) == 2
    assert len(page.texts("stroke", "amber")) == 2, "both uses of `y` read it from memory"
    refused = [decision for decision in program.decisions if not decision.fused]
    assert len(page.texts("badge", "red")) == len(refused) > 0
    items = "\n".join(page.texts("item"))
    assert all(decision.reason in items for decision in program.decisions)
    assert "Transpose(order=(1, 0))" in items


def test_dead_lines_and_dead_blocks(compiled):
    assert stage_text(compiled, "dead").startswith("spare = np.sin(x) * 2")
    assert len(stage_text(compiled, "dead").splitlines()) == 1

    @lt.kernel
    def wasteful(a):
        log = np.zeros(8)
        for i in range(8):
            log[i] = a[i] * 3
            if i == 0 or i == 5:
                a[i] += 1

    dead = stage_text(wasteful.lower(np.ones(8)), "dead")
    assert "] * 3.0  # test_pages.py" in dead
    assert "i == 0" not in dead
    assert "+= 1" not in dead
    assert stage_text(lt.jit(symmetric).lower(X), "dead") == "Nothing was removed."


def test_steps_show_only_what_changed():
    s = lt.kernel(matmul).lower(X, X, X.copy()).schedule()
    s.split("i", 4)
    s.bind("io", "blockIdx.x")
    before = s.compile()
    s.unroll("ii")
    changes = [line.split(None, 1) for line in stage_text(before, "steps").splitlines() if line[2] in "+-"]
    assert changes[-2:] == [
        ["-", "for io in range(128):"],
        ["+", "for io in range(128):  # parallel, blockIdx.x"],
    ]
    assert not any("for j" in code or "unrolled" in code for _, code in changes)
    assert Page(s._repr_html_()).texts("added")[-1].split() == ["+", "for", "ii", "in", "range(4):unrolled"]


def test_the_graph_of_a_kernel_has_its_control_flow():
    @lt.kernel
    def halve(a, n):
        for i in range(n):
            while a[i] > 1:
                a[i] /= 2
            if i > 2:
                a[int(a[i])] = 0
            else:
                a[:] += 1

    text = stage_text(halve.lower(np.ones(8), 3), "graph")
    compile(text, "<graph>", "exec")
    for part in (
        "for i in range(0, n):",
        "in count():",
        "break",
        "if i - 3 >= 0:",
        "else:",
        "check_subscripts(",
    ):
        assert part in text


def test_a_stage_is_reached_from_any_subject(compiled):
    program = lt.jit(softmax).lower(X)
    for stage in ("graph", "fusion", "loops", "scheduled", "asm"):
        assert stage_text(program, stage) == stage_text(compiled, stage)
    assert stage_text(program.schedule(), "scheduled") == str(program)
    with pytest.raises(ValueError, match=r"(?s)'wasm' is not a stage.*graph, fusion"):
        stage_text(program, "wasm")
    page = Page(pages.html_page(record_of(program), "fusion"))
    assert ["checked" in e for e in page.elements if e["tag"] == "input"] == [False, True, False, False]


def test_a_function_lists_its_variants():
    function = lt.jit(symmetric)
    assert "y = np.tanh(x)" in Page(function._repr_html_()).texts("code")[0]
    function(np.ones((3, 3)))
    function(np.ones((3, 3), np.float32))
    first, second = Page(function._repr_html_()).texts("fold")
    assert "(x: float64[3, 3]) cpu · first call" in first
    assert function.variants[1].reason.replace("`", "") in second


def test_names_stay_text():
    for html in displays_with_markup():
        page = Page(html)
        assert {element["tag"] for element in page.elements} <= TAGS | SVG_TAGS
        assert not {key for element in page.elements for key in element} & {"onerror", "src", "href", "id"}
        assert page.texts("title") == [MARKUP]
        assert "url(" not in html


@pytest.mark.parametrize("decorator", [lt.jit, lt.kernel])
def test_a_thousand_blocks_are_cut_short(decorator, monkeypatch):
    from looptc.tools.view import text

    if decorator is lt.jit:
        lines = ["for _ in tuple(range(500)):", "    a = a - a.sum()", "return a"]
    else:
        lines = ["for i in range(8):", *(f"    a[i] = {k}" for k in range(1000))]
    program = decorator(from_source("\n    ".join(["def long(a):", *lines]), "<long>")).lower(np.ones(64))
    schedule = program.schedule()
    assert len(schedule.blocks) >= 1000
    generated, generate = [], text.generate
    monkeypatch.setattr(text, "generate", lambda nest, *rest: generated.extend(nest) or generate(nest, *rest))
    html = program._repr_html_()
    assert sum(len(getattr(tree, "blocks", [tree])) for tree in generated) == 100
    assert len(html) < 400_000
    assert f"Left out: {len(schedule.blocks) - 100:,} more blocks" in html
    assert repr(schedule).endswith(f"# {len(schedule.blocks) - 100:,} more blocks")


def test_a_call_imports_nothing_for_display():
    script = (
        "import sys, numpy, looptc; looptc.jit(lambda x: x + 1)(numpy.ones(3));"
        "shown = 'pygments', 'looptc.tools.view.', 'looptc.tools.profiling';"
        "print([m for m in sys.modules if m.startswith(shown)])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed == "[]\n"


def test_code_for_a_gpu():
    compiled = lt.jit(lambda x: x + 1).lower(X).compile("cuda", "sm_90")
    page = Page(compiled._repr_html_())
    assert page.texts("tab")[-2:] == ["LLVM", "PTX"]
    assert ".target sm_90" in page.texts("panel")[-1]
    assert {"blockIdx.x", "threadIdx.x"} <= set(page.texts("badge"))
    assert stage_text(compiled, "ptx") == compiled.source("ptx")
    with pytest.raises(ValueError, match="only code for the CPU can be profiled"):
        compiled.profile(X)


def test_long_compiled_code_is_not_scheduled_again_to_be_shown(monkeypatch):
    monkeypatch.setattr("looptc.tools.view.pages.MOST_BLOCKS", 2)
    compiled = lt.jit(softmax).lower(X).compile()
    monkeypatch.setattr(pipeline, "schedule_automatically", None)
    page = Page(compiled._repr_html_())
    assert page.texts("tab")[-1] == "Loops"
    assert "Left out: the schedule and the code" in page.texts("panel")[-1]
