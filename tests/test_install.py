"""An installed copy works outside the checkout, with no compiler on PATH."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# With the build back end and the dependencies taken from this environment, pip needs no network.
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]

SCRIPT = """
import numpy as np
import looptc as lt

@lt.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)

x = np.random.default_rng(0).standard_normal((301, 523))
np.testing.assert_allclose(softmax(x), softmax.__wrapped__(x), rtol=1e-14)
assert len(softmax.variants) == 1
print(lt.__file__)
"""


def run(*command, cwd, env=None):
    finished = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def assert_installs_and_runs(requirement, folder):
    site = folder / "site"
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", site, requirement, cwd=folder)
    imported = run(sys.executable, "-c", SCRIPT, cwd=folder, env={"PATH": "", "PYTHONPATH": str(site)})
    assert Path(imported.strip()) == site / "looptc" / "__init__.py"


@pytest.fixture
def source(tmp_path):
    """A copy of what a build reads, as it stands now, committed or not."""
    copy = tmp_path / "source"
    shutil.copytree(ROOT / "looptc", copy / "looptc", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("looptc_pytest.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def test_the_wheel(source, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, source, cwd=tmp_path)
    (wheel,) = tmp_path.glob("looptc-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = [source / "looptc_pytest.py", *source.glob("looptc/**/*.*")]
    assert packed == {path.relative_to(source).as_posix() for path in files}
    assert {"looptc/py.typed", "looptc/tools/view/style.css", "looptc_pytest.py"} <= packed
    assert_installs_and_runs(wheel, tmp_path)
    site = tmp_path / "site"
    assert "[pytest11]\nlooptc = looptc_pytest" in next(site.glob("*.dist-info/entry_points.txt")).read_text()
    assert "commands:" in run(site / "bin" / "looptc", "--help", cwd=tmp_path, env={"PYTHONPATH": str(site)})


def test_a_git_url(source, tmp_path, monkeypatch):
    # Under a git hook, these would point the commands below at the checkout.
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All", cwd=source)
    assert_installs_and_runs(f"git+{source.as_uri()}", tmp_path)
