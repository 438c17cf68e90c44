"""The views in a live JupyterLab. It needs the `browser` extra, and leaves screenshots in its `tmp_path`."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.request import urlopen

import nbformat
import pytest

from tests.view.subjects import MARKUP
from tests.view.test_browser import CHROMIUM, FLAGS

pytest.importorskip("jupyterlab")
playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

CELLS = [
    f"""\
import numpy as np
import looptc as lt

@lt.jit
def blur(image):
    height, width = image.shape
    lit = lt.compute((height, width), lambda y, x: np.sqrt(image[y, x]), "lit")  # {MARKUP}
    both = lt.compute((height, width), lambda y, x: lit[np.maximum(y - 1, 0), x] + lit[y, x], "both")
    return both.sum(axis=1)

image = np.ones((256, 512), np.float32)
s = blur.lower(image).schedule()
y, x = s.loops("both")
strip, row = s.split(y, 4)
s.compute_at("lit", row)
s.store_at("lit", strip)
s.vectorize(x)
s.parallel(strip)
s.compile()""",
    "s.compile().profile(image)",
    "s.compare(blur.lower(image).auto_schedule())",
    "s.plot(y, x)",
]


@pytest.fixture(params=["JupyterLab Light", "JupyterLab Dark"])
def address(request, tmp_path):
    nbformat.write(
        nbformat.v4.new_notebook(
            cells=[*map(nbformat.v4.new_code_cell, CELLS)],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python"}},
        ),
        tmp_path / "a.ipynb",
    )
    for plugin, settings in (("themes", {"theme": request.param}), ("notification", {"fetchNews": "false"})):
        file = tmp_path / f"settings/@jupyterlab/apputils-extension/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    folders = {
        f"JUPYTER{name}_DIR": str(tmp_path / name.split("_")[-1].lower())
        for name in ("LAB_SETTINGS", "LAB_WORKSPACES", "_CONFIG", "_DATA")
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
    ]
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        *options,
        f"--port={port}",
        f"--IdentityProvider.token={token}",
    ]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders) as server:
        try:
            for _ in range(600):
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/api"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/doc/tree/a.ipynb?token={token}"
        finally:
            server.terminate()


def test_choosing_lines_and_steps(address, tmp_path):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page = browser.new_page(viewport={"width": 1400, "height": 4000})
        page.goto(address)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        cards = page.locator(".looptc")
        playwright.expect(cards).to_have_count(len(CELLS), timeout=90_000)
        compiled = cards.first

        def visible(selector):
            return "\n".join(compiled.locator(f"{selector}:visible").all_inner_texts())

        compiled.get_by_text("Steps", exact=True).click()
        assert "parallel" in visible(".lt-added")
        compiled.get_by_text("s.split(").click()
        assert "y1o" in visible(".lt-added") and "lit: float32[2, 512]" not in visible(".lt-added")
        page.keyboard.press("ArrowDown")
        assert "lit: float32[2, 512]" in visible(".lt-added")
        compiled.screenshot(path=tmp_path / "steps.png")

        compiled.get_by_text("Assembly", exact=True).click()
        compiled.locator("label:visible", has_text="both.sum").click()
        assert "sqrt" not in visible(".lt-assembly") and "add" in visible(".lt-assembly")
        compiled.locator("label:visible", has_text="np.sqrt").click()
        assert "sqrt" in visible(".lt-assembly") and "looptc_kernel" not in visible(".lt-assembly")
        for number in range(len(CELLS)):
            cards.nth(number).screenshot(path=tmp_path / f"cell{number}.png")
        compiled.locator("label:visible", has_text="def blur").click()
        assert "looptc_kernel" in visible(".lt-assembly")
        assert page.locator(".looptc img").count() == 0 and page.title() != "hacked"
