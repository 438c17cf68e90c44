"""The HTML in a real browser."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

import looptc as lt
from looptc.api.handles import record_of
from looptc.tools.view.pages import html_page
from tests.view.subjects import displays_with_markup, relax, softmax, symmetric

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # Chromium's sandbox does not start as root.
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
# The text and the background of each host.
THEMES = {
    "jupyter-light": ("rgba(0, 0, 0, 0.87)", "#fff"),
    "jupyter-dark": ("#fff", "#111"),
    "vscode-light": ("#3b3b3b", "#fff"),
    "vscode-dark": ("#ccc", "#1f1f1f"),
}
NEIGHBOURS = """<div id="neighbours"><table><tr><th>a</th><td>b</td></tr></table><pre>c</pre><label>d</label>
<details><summary>e</summary></details><svg><text>f</text></svg><span class="lt-k lt-badge">g</span></div>"""


def browse(html, folder, *flags):
    page = folder / "page.html"
    page.write_text(html, encoding="utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder / 'profile'}", *flags, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def test_outputs_in_a_notebook(tmp_path):
    program = lt.jit(symmetric).lower(np.ones((512, 512), np.float32))
    s = lt.kernel(relax).lower(np.ones(8)).schedule()
    s.tile(["t", s.skew("j", by="t")], [3, 3])
    shown = [
        program,
        program,
        lt.jit(softmax).lower(np.ones((512, 512))).auto_schedule(),
        s,
        s.plot("t", "j"),
    ]
    outputs = json.dumps([subject._repr_html_() for subject in shown] + displays_with_markup())
    themes = "".join(
        f'<div class="theme" id="{name}" style="color: {text}; background: {back}; width: 700px"></div>'
        for name, (text, back) in THEMES.items()
    )
    script = (
        Path(__file__).with_name("inspect.js").read_text()
        + f"inspect({outputs.replace('</', '<' + chr(92) + '/')})"
    )
    html = f'<!DOCTYPE html><meta charset="utf-8"><body>{NEIGHBOURS}{themes}<script>{script}</script>'
    report = json.loads(unquote(re.search(r"<body>(\S*)\s*</body>", browse(html, tmp_path, "--dump-dom"))[1]))

    # 4.5 is the least contrast that WCAG's level AA allows small text.
    assert {name: worst for name, worst in report["contrasts"].items() if worst[0] < 4.5} == {}
    assert report["contrasts"].keys() == THEMES.keys()
    assert report["after"] == report["before"]
    assert report["panels"][:2] == [[2], [2]]
    assert report["panelsAfterClick"] == [[1], *report["panels"][1:]]
    assert report["panelsElsewhere"] == report["panels"]
    assert report["folding"] == [True, False]
    assert report["boxes"] > 5
    assert [report[name] for name in ("overlaps", "spills", "tooWide", "injected", "fetched")] == [0] * 5


@pytest.mark.parametrize("is_dark", [False, True])
def test_a_page_follows_the_systems_theme(is_dark, tmp_path):
    html, picture = html_page(record_of(lt.jit(softmax).lower(np.ones((8, 8))))), tmp_path / "page.png"
    scheme = f"--blink-settings=preferredColorScheme={int(not is_dark)}"
    browse(html, tmp_path, scheme, "--window-size=900,500", f"--screenshot={picture}")
    pixels = np.asarray(Image.open(picture).convert("L"), int)
    background = np.median(pixels)
    assert (background < 128) == is_dark
    assert (abs(pixels - background) > 128).sum() > 1000
