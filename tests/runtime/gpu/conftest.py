import ctypes.util
import gc
import shutil
import sys

import pytest

from looptc.runtime.gpu import driver
from tests.runtime.gpu import producers
from tests.runtime.gpu.fake_driver import FakeDriver

# Asked before any stand-in is loaded. One process cannot hold both libraries.
HAS_REAL_DRIVER = bool(ctypes.util.find_library("cuda"))


@pytest.fixture(scope="session")
def fake_library(tmp_path_factory):
    pytest.importorskip("cuda.bindings.driver")
    if HAS_REAL_DRIVER or not shutil.which("cc"):
        pytest.skip("the stand-in for NVIDIA's driver needs a C compiler, and a machine without the real one")
    return FakeDriver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def fake(fake_library, monkeypatch):
    """Two cards, with stand-ins for PyTorch and CuPy. After the test, the driver has no card again."""
    fake_library.reset()
    monkeypatch.setitem(sys.modules, "torch", producers.TORCH)
    monkeypatch.setitem(sys.modules, "cupy", producers.CUPY)
    # To unload an earlier test's module waits for the card, and would run work whose arrays have gone.
    gc.disable()
    yield fake_library
    fake_library.pending.clear()
    gc.enable()
    fake_library.cards, fake_library.refusals = 0, {}
    driver._driver.cache_clear()
    driver._cards.clear()
    assert fake_library.surprises == []
    assert fake_library.contexts == []
