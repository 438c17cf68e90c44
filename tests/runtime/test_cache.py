import errno
import os
import threading
from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc import pipeline
from looptc.codegen.gpu import ptx
from looptc.codegen.llvm import engine
from looptc.runtime import plan
from looptc.runtime.cache import folder, store, version
from looptc.targets.cpu import host_cpu
from tests.runtime.processes import run_script

X = np.arange(4.0)
KEY = "0" * 32
TABLE, FACTOR = np.arange(4.0), 2.0


def scale(x):
    return x * FACTOR + TABLE


@pytest.fixture(scope="module", autouse=True)
def runtime_is_loaded():
    """The runtime's own entries then stay out of each test's folder."""
    lt.jit(lambda x: x + 1)(X)


@pytest.fixture
def builds(monkeypatch):
    """The names of the programs that have gone through LLVM."""
    names = []

    def build_binary(trace, kernel, cpu):
        names.append(trace.graph.name)
        return plan.build_binary(trace, kernel, cpu)

    monkeypatch.setattr(pipeline, "build_binary", build_binary)
    return names


def entry_of(cache):
    (file,) = (cache / "code").iterdir()
    return file


def test_a_new_process_needs_no_fusion_and_no_llvm_and_may_have_other_threads():
    script = """
        import hashlib, sys, numpy as np, looptc as lt
        from looptc import pipeline
        from looptc.codegen.llvm import engine
        if {warm}:
            pipeline.fuse = engine.object_code = None
        weights = np.linspace(0, 1, 40 * 40).reshape(40, 40)
        def f(x):
            e = np.exp(x - x.max(axis=1, keepdims=True))
            return e / e.sum(axis=1, keepdims=True), x[:, :40] @ weights
        x = np.random.default_rng(0).random((64, 3000))
        results = lt.jit(f, dynamic=True)(x)
        for got, expected in zip(results, f(x)):
            np.testing.assert_allclose(got, expected)
        print(hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest())
    """
    cold = run_script(script.format(warm=False), LOOPTC_NUM_THREADS="1", PYTHONHASHSEED="1")
    assert run_script(script.format(warm=True), LOOPTC_NUM_THREADS="5", PYTHONHASHSEED="2") == cold


def test_whatever_changes_the_code_changes_the_key(monkeypatch, builds):
    def compiles(x=X, **options):
        builds.clear()
        got = lt.jit(scale, **options)(x)
        assert got.tobytes() == scale(x).tobytes()
        return bool(builds)

    assert compiles() and not compiles()
    assert compiles(strict_fp=True) and compiles(X.astype(np.float32)) and compiles(np.arange(8.0)[::2])
    for name, value in (
        ("FACTOR", 0.0),
        ("FACTOR", -0.0),
        ("TABLE", lt.constant(TABLE)),
        ("TABLE", lt.constant(-TABLE)),
    ):
        monkeypatch.setitem(globals(), name, value)
        assert compiles() and not compiles()
    monkeypatch.setattr(pipeline, "host_cpu", lambda: replace(host_cpu(), l2_bytes=1 << 30))
    assert compiles()
    monkeypatch.setattr(version, "_code_version", lambda: "another")
    assert compiles()


def test_any_edit_to_the_compiler_changes_its_version(monkeypatch, tmp_path):
    monkeypatch.setattr(version, "_PACKAGE", tmp_path)
    assert version._read_sources() != version._read_sources()
    (tmp_path / "inner").mkdir()
    seen = []
    for text in ("a = 1", "a = 2", "a = 1"):
        (tmp_path / "inner" / "module.py").write_text(text)
        seen.append(version._read_sources())
    assert seen[0] == seen[2] != seen[1]


def test_a_hit_has_its_source_and_a_schedule_has_an_entry_of_its_own(builds):
    def scheduled(lanes):
        s = lt.jit(scale).lower(X).schedule()
        s.vectorize(s.loops(s.blocks[0])[0], lanes)
        return s.compile()

    cold, other, warm = scheduled(2), scheduled(4), scheduled(2)
    assert len(builds) == 2
    assert warm.source("asm") == cold.source("asm") != other.source("asm")
    np.testing.assert_array_equal(warm(X), scale(X))


def test_a_function_that_has_moved_is_a_hit_and_names_its_new_line(builds):
    for blank_lines in (0, 6):
        scope = {}
        source = "\n" * blank_lines + "def pick(x, i):\n    first = x[i]\n    return first + x[i + 1]\n"
        exec(compile(source, f"file{blank_lines}.py", "exec"), scope)
        with pytest.raises(IndexError, match=f"index 4 .* size 4\n  file{blank_lines}.py:{blank_lines + 3}"):
            lt.jit(scope["pick"])(X, np.array([3]))
    assert builds == ["pick"]


def test_a_cached_kernel_raises_the_class_that_this_trace_met(builds):
    for _ in range(2):

        class Negative(Exception):
            pass

        @lt.kernel
        def checked(x):
            if x[0] < 0:
                raise Negative("below zero")
            return x[0]

        with pytest.raises(Negative, match="below zero"):
            checked(X - 1)
    assert builds == ["checked"]


def test_a_damaged_entry_is_compiled_again_and_replaced(cache, builds):
    lt.jit(scale)(X)
    file = entry_of(cache)
    whole = file.read_bytes()
    damages = [whole[:-1], whole[:-50] + bytes([whole[-50] ^ 1]) + whole[-49:]]
    for damaged in damages:
        file.write_bytes(damaged)
        np.testing.assert_array_equal(lt.jit(scale)(X), scale(X))
        assert file.read_bytes() == whole
    assert len(builds) == 1 + len(damages)


def test_only_a_whole_entry_under_its_own_name_is_read(cache):
    store.write(KEY, b"con", b"tent")
    file, whole = entry_of(cache), entry_of(cache).read_bytes()
    assert store.read(KEY) == b"content"
    file.rename(file.with_stem("1" * 32))
    assert store.read("1" * 32) is None
    for length in range(len(whole)):
        file.write_bytes(whole[:length])
        assert store.read(KEY) is None
    for make, remove in ((os.mkfifo, os.unlink), (os.mkdir, os.rmdir)):
        file.unlink(missing_ok=True)
        make(file)
        assert store.read(KEY) is None
        remove(file)


def test_what_another_user_could_have_written_is_neither_read_nor_added_to(monkeypatch, cache):
    store.write(KEY, b"content")
    file = entry_of(cache)
    assert not any(path.stat().st_mode & 0o077 for path in (cache, file.parent, file))
    for path in (file, file.parent):
        mode = path.stat().st_mode
        path.chmod(mode | 0o020)
        assert store.read(KEY) is None
        path.chmod(mode)
    assert store.read(KEY) == b"content"
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    store.write("1" * 32, b"more")
    assert store.read(KEY) is None and entry_of(cache) == file


@pytest.mark.parametrize(("call", "number"), [("replace", errno.ENOSPC), ("mkdir", errno.EROFS)])
def test_a_full_or_read_only_disk_costs_only_time(monkeypatch, cache, call, number):
    def refuse(*arguments, **options):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, call, refuse)
    np.testing.assert_array_equal(lt.jit(scale)(X), scale(X))
    assert not any(path.is_file() for path in cache.rglob("*"))


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 4 * 1100), ("MOST_ENTRIES", 4)])
def test_the_entries_unused_for_longest_go(monkeypatch, limit, value):
    monkeypatch.setattr(store, limit, value)
    keys = [str(number) * 32 for number in range(6)]
    for age, key in enumerate(keys):
        store.write(key, bytes(1000))
        os.utime(folder.file_in("code", key), (age, age))
        assert store.read(keys[0]) is not None
    assert [store.read(key) is not None for key in keys] == [True, False, False, True, True, True]


def test_an_entry_that_would_push_out_most_others_is_not_kept(monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 2000)
    store.write(KEY, bytes(1000))
    assert folder.cache_size() == (0, 0)


def test_clearing_removes_the_caches_own_files_alone(cache):
    store.write(KEY, bytes(100))
    assert folder.cache_size() == (1, entry_of(cache).stat().st_size)
    (cache / "code" / "weights.bin").write_bytes(b"someone's")
    folder.clear_cache()
    assert folder.cache_size() == (0, 0) and entry_of(cache).name == "weights.bin"


def test_writers_that_race_never_show_a_reader_half_an_entry(monkeypatch):
    monkeypatch.setattr(store, "MOST_ENTRIES", 2)
    contents, seen = [bytes([number]) * 50_000 for number in range(4)], []

    def race(content):
        for turn in range(30):
            key = str(turn % 3) * 32
            store.write(key, content)
            seen.append(store.read(key))

    threads = [threading.Thread(target=race, args=[content]) for content in contents]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) == 120 and any(seen)
    assert all(stored is None or bytes(stored) in contents for stored in seen)


def test_ptx_is_made_once_for_each_architecture(monkeypatch):
    def source(arch):
        return lt.jit(scale).lower(X).compile(target="cuda", arch=arch).source("ptx")

    first = source("sm_80")
    assert ".target sm_90" in source("sm_90")
    monkeypatch.setattr(ptx, "assemble", None)
    assert source("sm_80") == first


def test_the_runtimes_own_code_is_compiled_once(monkeypatch):
    def define(module):
        module.globals["answer"] = "@answer = constant i64 42"

    code = store.runtime_code(define)
    monkeypatch.setattr(engine, "object_code", None)
    assert store.runtime_code(define) == code
