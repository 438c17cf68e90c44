import gc
import os
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.runtime.gpu import driver
from tests.runtime.gpu import fake_driver
from tests.runtime.gpu.fake_driver import FIRST_CONTEXT
from tests.runtime.processes import run_script

X = np.arange(5.0)


@pytest.fixture(scope="module")
def double():
    return lt.jit(lambda x: x + x).lower(X).compile("cuda", "sm_80")


def test_a_call_with_numpy_arrays_loads_once_and_leaves_nothing_behind(fake):
    table, before = np.arange(10.0, 15.0), set(fake.sizes)
    shift = lt.jit(lambda x, by: x * by + table, target="cuda")
    assert_array_equal(shift(X, 2.0), X * 2 + table)
    assert_array_equal(shift(X, 3.0), X * 3 + table)
    assert ".target sm_90" in shift.variants[0].source("ptx")
    assert (fake.calls["cuModuleLoadDataEx"], fake.calls["cuMemcpyHtoDAsync"]) == (1, 3)
    assert [fake.sizes[address] for address in fake.sizes.keys() - before] == [table.nbytes]
    shift.clear_cache()
    gc.collect()
    assert fake.sizes.keys() <= before and fake.calls["cuModuleUnload"]


def test_each_thread_uses_the_primary_context_of_its_current_card_and_keeps_its_own(fake, double):
    results = {}

    def call(contexts):
        fake.contexts.extend(contexts)
        results[contexts] = double(X).tolist(), tuple(fake.contexts), fake.launches[-1][0]

    not_primary = FIRST_CONTEXT + 16 + 1
    for contexts in ((), (not_primary,)):
        thread = threading.Thread(target=call, args=(contexts,))
        thread.start()
        thread.join()
    assert results == {(): ([0, 2, 4, 6, 8], (), 0), (not_primary,): ([0, 2, 4, 6, 8], (not_primary,), 1)}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"cards": 0}, "CUDA_ERROR_NO_DEVICE.*CUDA_VISIBLE_DEVICES.*cuda-sim"),
        ({"version": 11080}, "CUDA 11.8, which is too old.*CUDA 12.0 or later"),
        ({"capability": (7, 0)}, "capability 7.0, and looptc needs 7.5"),
        ({"capability": (7, 5)}, "sm_80 cannot run on this sm_75 card.*no `arch`"),
        ({"memory": 16}, "not enough free memory for 40 bytes.*smaller arrays"),
        ({"refusals": {"cuModuleLoadDataEx": 222}}, "UNSUPPORTED_PTX_VERSION.*Update"),
    ],
)
def test_an_unfit_machine_is_told_what_to_do(fake, double, setting, message):
    vars(fake).update(setting)
    with pytest.raises(lt.DeviceError, match=f"(?s){message}") as raised:
        double(X)
    assert "test_driver.py" in str(raised.value)


def test_every_return_code_is_checked(fake, double):
    double(X)
    # A failure to free or to unload may come from a finaliser, which has nobody to raise to.
    for name in sorted(fake.calls.keys() - {"cuMemFreeAsync", "cuModuleUnload", "cuCtxSynchronize"}):
        driver._driver.cache_clear()
        driver._cards.clear()
        fake.refusals = {name: fake_driver.UNKNOWN}
        with pytest.raises(lt.DeviceError, match=f"{name} failed with CUDA_ERROR_UNKNOWN"):
            double(X)
        fake.refusals = {}
        fake.contexts.clear()
        fake.pending.clear()


def test_after_a_kernels_fault_nothing_more_is_freed(fake, double):
    double(X)
    fake.calls.clear()
    fake.refusals = {"cuMemcpyDtoHAsync": fake_driver.ILLEGAL_ADDRESS}
    with pytest.raises(lt.DeviceError, match="cannot go on in this process"):
        double(X)
    assert not fake.calls["cuMemFreeAsync"]


def test_the_drivers_remarks_on_bad_ptx_are_shown(fake):
    ptx = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry f() {\n nonsense.u32;\n}"
    with pytest.raises(lt.DeviceError, match=r"(?s)INVALID_PTX.*nonsense"):
        driver.card(0).load(ptx)


def test_a_forked_child_is_refused_and_frees_nothing(fake, double, monkeypatch):
    card = driver.card(0)
    address, child = card.allocate(8, 1), os.getpid() + 1
    monkeypatch.setattr(os, "getpid", lambda: child)
    with pytest.raises(lt.DeviceError, match=r'(?s)fork.*"spawn"'):
        double(X)
    card.free(address, 1)
    assert address in fake.sizes


def test_without_the_bindings_there_is_still_ptx(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    compiled = lt.jit(lambda x: -x, target="cuda").lower(X).compile()
    assert ".target sm_80" in compiled.source("ptx")
    with pytest.raises(lt.DeviceError, match=r"pip install 'looptc\[cuda\]'"):
        compiled(X)


FIRST_CALL = """
    import sys, numpy as np, looptc as lt
    assert "cuda" not in sys.modules
    try:
        lt.jit(np.exp, target="cuda")(np.ones(2))
    except lt.DeviceError as error:
        print(error)
"""


def test_without_a_driver(fake_library):
    assert "Install NVIDIA's driver" in run_script(FIRST_CALL)


def test_a_driver_too_old_for_the_bindings_to_load_is_not_called_missing(fake_library, tmp_path):
    cuda_11 = """
        int cuInit(unsigned flags) { return 0; }
        int cuDriverGetVersion(int *version) { *version = 11080; return 0; }
    """
    fake_driver.build_library(cuda_11, tmp_path)
    message = run_script(FIRST_CALL, LD_LIBRARY_PATH=str(tmp_path))
    assert "too old" in message and "CUDA 12.0 or later" in message


def test_the_oldest_driver_serves(fake, double):
    fake.version = 12000
    assert_array_equal(double(X), 2 * X)
