"""Exported objects link with `cc`, and behave as the Python does."""

import ctypes
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import looptc as lt
from looptc.targets.cpu import host_cpu
from looptc.tools.export.abi import Status
from tests.export.harness import STRICT, Library, build, run
from tests.records import compiled_for
from tests.runtime.float_modes import float_mode, needs_modes
from tests.runtime.test_threads import needs_two_cpus, on_a_pinned_thread

OK = (Status.OK, "")
WEIGHTS = np.arange(40 * 24, dtype=np.float32).reshape(40, 24) % 7


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def doubled(x):
    return x + x


def export(folder, function, *arguments, name=None, decorator=lt.jit):
    return decorator(function).lower(*arguments).compile().export(folder, name=name)


def vector(dtype, size="n"):
    return lt.tensor((size,), dtype)


@pytest.mark.skipif(sys.platform != "linux", reason="the program counts its threads in /proc")
def test_two_functions_share_one_pool_between_threads_and_across_a_fork(tmp_path):
    export(tmp_path, softmax, lt.tensor(("n", "m"), "float32"))
    export(tmp_path, doubled, vector("float32"))
    source = Path(__file__).with_name("threads.c")
    program = build(tmp_path, source, "-fPIE", "-pie")
    assert run(program, "3", cwd=tmp_path, env={"LOOPTC_NUM_THREADS": "2"}) == "3 3\n3\n"
    assert run(program, cwd=tmp_path, env={"LOOPTC_NUM_THREADS": "2"}) == "2 2\n2\n"
    program, one = build(tmp_path, source, "-fno-PIE", "-no-pie"), str(min(os.sched_getaffinity(0)))
    assert run("taskset", "-c", one, program, cwd=tmp_path, env={"PATH": os.environ["PATH"]}) == "1 1\n1\n"


@needs_modes
def test_workers_follow_the_callers_floating_point_mode(tmp_path):
    export(tmp_path, doubled, vector("float32"))
    call, x = Library(tmp_path), np.full(1 << 22, 1e-39, np.float32)
    for mode in ("flush", "default") * 5:
        with float_mode(mode):
            found, expected = np.ones_like(x), doubled(x)
            assert call("doubled_run", len(x), x, found) == OK
        assert np.array_equal(found, expected)


@needs_two_cpus
def test_a_pinned_thread_chooses_a_thread_for_each_cpu_of_the_process(tmp_path, monkeypatch):
    export(tmp_path, doubled, vector("float32"))
    call = Library(tmp_path)
    monkeypatch.delenv("LOOPTC_NUM_THREADS")
    assert on_a_pinned_thread(lambda: call("looptc_set_threads", 0)[0]) == len(os.sched_getaffinity(0))


def test_the_manuals_program(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "shipping.md").read_text(encoding="utf-8")
    source, printed = re.search(r"```c\n(#include.*?)```.*?```text\n(.*?)```", page, re.DOTALL).groups()
    header = export(tmp_path, softmax, lt.tensor(("n", 4), "float32"))[1].read_text()
    assert re.search(r"```c\n(int softmax_run.*?;)", page, re.DOTALL)[1] in header
    (tmp_path / "main.c").write_text(source)
    assert run(build(tmp_path, "main.c"), cwd=tmp_path) == printed


def test_constants_scalars_types_and_nesting(tmp_path):
    def mixture(x, parts, scale, count, small, turn, flag):
        product = x @ WEIGHTS * scale
        x[1:] += x[:-1] * count
        half = parts["half"] * small
        results = {"product": product, "again": product, "half": half, "z": parts["z"] * turn}
        return results, x, 2 * len(x), half.sum() > 0 if flag else None, None

    x = np.arange(5 * 40, dtype=np.float32).reshape(5, 40) % 5
    parts = {"half": np.arange(5, dtype=np.float16), "z": np.arange(3) * (1 + 2j)}
    rest = 0.5, 3, np.int8(-2), 2j, True
    tensors = {"half": vector("float16"), "z": vector("complex128", 3)}
    header = export(tmp_path, mixture, lt.tensor(("n", 40), "float32"), tensors, *rest)[1].read_text()
    assert all(note in header for note in ("flag is fixed at True", "result[1] is x", "['again'] is result"))
    expected, written, size, is_positive, _ = mixture(x.copy(), parts, *rest)

    call, shapes = Library(tmp_path), [np.zeros(rank, np.int64) for rank in (2, 1, 1)]
    assert call("mixture_shapes", 5, 3, *shapes) == OK
    assert [shape.tolist() for shape in shapes] == [[5, 24], [5], [3]]
    found = {name: np.zeros_like(expected[name]) for name in ("product", "half", "z")}
    numbers = np.zeros((), np.int64), np.ones((), bool)
    given = 5, x, *parts.values(), 0.5, 3, ctypes.c_int8(-2), 0.0, 2.0
    assert call("mixture_run", *given, *found.values(), *numbers) == OK
    for name, array in found.items():
        np.testing.assert_array_equal(array, expected[name])
    np.testing.assert_array_equal(x, written)
    assert numbers == (size, is_positive)


def test_each_failure_has_its_status_and_message(tmp_path):
    def pick(table, where, other, offset):
        for i in range(len(where)):
            if where[i] == 7:
                raise ValueError("100%s wrong")
            other[i] = table[where[i] % 100 + offset]
        other += where

    def wasteful(x, n):
        table = np.zeros((n, n))
        table[x[0], x[1]] = 1
        return table[x[1], x[0]]

    arguments = vector("float64", "size"), vector("int64"), vector("float64", "m"), 0
    export(tmp_path, pick, *arguments, decorator=lt.kernel)
    export(tmp_path, wasteful, vector("int64", 2), 3, decorator=lt.kernel)
    export(tmp_path, lambda a, b: a @ b, lt.tensor((2, "k"), "int64"), vector("int64", "j"))
    call, table, out = Library(tmp_path), np.arange(10.0), np.zeros(2)
    pair = np.array([3, 4])

    def fails(status, text, *arguments, name="pick_run"):
        found, message = call(name, *arguments)
        assert (found, text in message) == (status, True), message

    assert call("pick_run", 10, 2, 2, table, pair, out, 1) == OK
    assert out.tolist() == [7, 9]
    assert call("pick_run", 0, 0, 0, None, None, None, 0) == OK
    line = "index 14 is out of bounds for axis 0 with size 10\n  test_export.py:"
    fails(Status.BAD_INDEX, line, 10, 2, 2, table, pair + 10, out - 0, 1)
    fails(Status.CHECK_FAILED, "ValueError: 100%s wrong", 10, 2, 2, table, pair + 3, out, 0)
    fails(Status.BAD_SIZE, "`size` is -1", -1, 2, 2, table, pair, out, 0)
    fails(Status.BAD_SIZE, "`offset` is 2147483648", 10, 2, 2, table, pair, out, 2**31)
    fails(Status.BAD_SIZE, "too large", 2**61, 2, 2, table, pair, out, 0)
    fails(Status.BAD_SIZE, "does not hold: `k` is 2 and `j` is 3", 2, 3, pair, name="lambda_shapes")
    fails(Status.BAD_POINTER, "`table` is a null pointer", 10, 2, 2, None, pair, out, 0)
    fails(Status.BAD_POINTER, "`other` is written, but overlaps", 10, 2, 2, table, pair, table[8:], 0)
    assert call("pick_run", 8, 2, 2, table, pair, table[8:], 0) == OK
    fails(Status.NO_MEMORY, "not enough memory", pair, 2**28, out, name="wasteful_run")


def test_a_result_whose_shape_depends_on_the_data(tmp_path):
    def ramp(x):
        return np.arange(x[0]) * 2.0

    export(tmp_path, ramp, vector("int64", 1), decorator=lt.kernel)
    address, shape = np.zeros((), np.uintp), np.zeros(1, np.int64)
    assert Library(tmp_path)("ramp_run", np.array([4]), address, shape) == OK
    assert (shape.tolist(), list((ctypes.c_double * 4).from_address(int(address)))) == ([4], [0, 2, 4, 6])
    ctypes.CDLL(None).free(ctypes.c_void_p(int(address)))


def test_the_header_is_c_and_cpp_whatever_the_names(tmp_path):
    namespace = {}
    text = "def größe(int, errno, new, λ, error, d, note):\n"
    text += "    return {'*/ ??/': int[errno] + new + λ + error, 1: d[1] + 1}"
    exec(compile(text, "*/odd.py", "exec"), namespace)
    x, labelled = vector("int8", "t"), vector("bool", "*/\n/*\\")
    nested = {"a b": x, "a-b": x, 1: labelled}
    export(tmp_path, namespace["größe"], x, x, x, x, x, nested, "*/ /* ??/\n\\")
    export(tmp_path, doubled, x, name="int")
    export(tmp_path, lambda: None)
    includes = "".join(f'#include "{header.name}"\n' for header in sorted(tmp_path.glob("*.h")) * 2)
    body = (
        "int main(void) { return lambda_run(0) + gru00f6u00dfe_shapes(-1, 0, 0, 0, 0) - LOOPTC_BAD_SIZE; }\n"
    )
    (tmp_path / "main.c").write_text("#include <errno.h>\n" + includes + body)
    run(build(tmp_path, "main.c"), cwd=tmp_path)
    objects = tmp_path.glob("*.o")
    run("c++", *STRICT, "-x", "c++", "main.c", "-x", "none", *objects, "-pthread", cwd=tmp_path)


@pytest.mark.skipif(not host_cpu().is_x86, reason="only x86-64 processors are asked")
def test_a_processor_that_lacks_a_feature_gets_a_status(tmp_path):
    # No processor has both of these.
    cpu = replace(host_cpu(), features=host_cpu().features + ",+avx512f,+xop")
    x = np.ones(64, np.float32)
    compiled_for(lt.jit(doubled).lower(x), cpu).export(tmp_path)
    call = Library(tmp_path)
    assert [call("doubled_run", x, x.copy())[0] for _ in range(2)] == [Status.WRONG_CPU] * 2


def test_refusals_say_what_to_do_and_write_nothing(tmp_path):
    x, folder = np.ones((4, 4)), tmp_path / "out"
    with pytest.raises(lt.Error, match="`x` is not C-contiguous"):
        export(folder, doubled, x.T)
    with pytest.raises(lt.Error, match=r"(?s)`result` is a view of `x`.*copy"):
        export(folder, lambda x: x[1:], x)
    with pytest.raises(lt.Error, match="the type of `result` depends on the path"):
        export(folder, lambda x: x.sum() if x.max() > 0 else None, x)
    with pytest.raises(lt.Error, match="`result` is a container"):
        export(folder, lambda x: [x.sum() * k for k in range(20)], x)
    with pytest.raises(lt.Error, match=r'source\("ptx"\)'):
        lt.jit(doubled).lower(x).compile("cuda").export(folder)
    for name in ("../up", "", "9lives", 3):
        with pytest.raises(ValueError, match="cannot name a C function"):
            export(folder, doubled, x, name=name)
    add = lt.jit(lambda a, b: np.add(a, b, out=a))
    add(x[1:], x[:-1])
    with pytest.raises(lt.Error, match="overlap in memory"):
        add.variants[-1].export(folder)
    assert not folder.exists()
