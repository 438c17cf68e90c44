import atexit
import os
import shutil
import tempfile

import pytest

from looptc.api import function, regions

# Imported, so that the fixture is there whether or not looptc is installed.
from looptc_pytest import looptc_target  # noqa: F401

pytest.register_assert_rewrite("tests.codegen.cpu.harness", "tests.python.harness")

# With this set, every comparison with NumPy would pass without compiling anything.
os.environ.pop("LOOPTC_DISABLE", None)
# Reach the thread pool on a machine with one core, and do not let each test process take all of a large one.
os.environ.setdefault("LOOPTC_NUM_THREADS", "2")
# The user's cache must not change a test, nor a test fill it.
os.environ["LOOPTC_CACHE_DIR"] = tempfile.mkdtemp(prefix="looptc-tests-")
atexit.register(shutil.rmtree, os.environ["LOOPTC_CACHE_DIR"], ignore_errors=True)

# Python would pass any comparison with itself. So `lt.jit` refuses, but in a test that is marked `python`.
_falls_back, function.falls_back = function.falls_back, lambda decorated: False


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("looptc_target") == "cuda":
            item.add_marker(pytest.mark.gpu)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from looptc.runtime.gpu.driver import why_no_card

        if reason := why_no_card():
            pytest.skip(reason)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """A folder for each test, or one that patches the compiler could be served another's code."""
    folder = tmp_path_factory.mktemp("cache") / "looptc"
    monkeypatch.setenv("LOOPTC_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(autouse=True)
def _python_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("python"):
        monkeypatch.setattr(function, "falls_back", _falls_back)
        # Which regions are compiled must not depend on how busy the machine is.
        monkeypatch.setattr(regions, "_ALLOWED_SECONDS", 600)


@pytest.fixture(params=["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request):
    """The simulator, and then a card if there is one."""
    return request.param
