"""A GPU's calls behave as the CPU's do."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import looptc as lt
from looptc.testing import check

X = np.arange(24.0).reshape(4, 6)


def test_variants_symbolic_sizes_and_scalars(target):
    def scale(x, factor, offset, bias):
        return (x * factor + offset + bias).sum(axis=0), x.shape[0] * 2, factor + 1

    compiled = lt.jit(scale, target=target)
    for rows in (4, 3, 2, 0):
        arguments = X[:rows], 0.5 * rows, rows - 7, np.int8(rows)
        found, expected = compiled(*arguments), scale(*arguments)
        assert_array_equal(found[0], expected[0], strict=True)
        assert found[1:] == expected[1:] and list(map(type, found)) == list(map(type, expected))
    assert [variant.reason for variant in compiled.variants] == [
        "first call",
        "`x` has shape (3, 6), not (4, 6)",
    ]


def test_any_layout_is_read(target):
    record = np.zeros((4, 6), [("pad", "u1"), ("x", "f8")])
    record["x"] = X
    layouts = [X.T.copy().T, X[::-1, ::-1], record["x"], X.astype(">f8"), np.broadcast_to(X[0], (4, 6))]
    layouts += [np.repeat(X, 2, axis=0)[::2], sliding_window_view(np.arange(9.0), 6)]
    negate = lt.jit(lambda x: -x, target=target)
    for x in layouts:
        result = negate(x)
        assert_array_equal(result, -x)
        assert result.flags.c_contiguous and result.flags.writeable and result.flags.owndata


def test_writes_reach_the_argument_and_not_its_gaps_and_views_are_of_it(target):
    @lt.kernel(target=target)
    def update(by_element, whole):
        for i in range(len(by_element)):
            by_element[i, 0] = -1
        whole *= 2
        return whole[1:].T, by_element.sum()

    found, expected = X.copy(), X.copy()
    view, total = update(found[::-1, :4:2], found[:, 1::2])
    expected_view, expected_total = update.__wrapped__(expected[::-1, :4:2], expected[:, 1::2])
    assert_array_equal(found, expected)
    assert (view.base is found, view.strides, total) == (True, expected_view.strides, expected_total)
    assert type(total) is np.float64
    found.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        update(found[::-1, :4:2], found[:, 1::2])


def test_overlapping_arguments(target):
    z = np.arange(8.0)
    check(lambda out, x: np.add(out, x, out=out), z[1:], z[:-1], target=target, rtol=0)


def test_control_flow_on_the_host_and_sizes_that_depend_on_data(target):
    @lt.kernel(target=target)
    def shrink(x, steps):
        for step in range(steps):
            if x.max() < 3:
                break
            if step % 2:
                x -= 1
            else:
                x *= 0.5
        while x.sum() > 20:
            x *= 0.75
        return x[x > 1]

    for scale, steps in ((1, 9), (100, 3), (0, 0)):
        found, expected = X * scale, X * scale
        assert_array_equal(shrink(found, steps), shrink.__wrapped__(expected, steps), strict=True)
        assert_array_equal(found, expected)


def test_failed_checks_raise_what_the_cpus_do(target):
    def pick(x, at):
        return x[:, at]

    errors = []
    for name in ("cpu", target):
        compiled = lt.jit(pick, target=name)
        with pytest.raises(IndexError, match="index 6 is out of bounds for axis 1 with size 6") as raised:
            compiled(X, np.array([0, 6]))
        errors.append(str(raised.value))
        assert_array_equal(compiled(X, np.array([0, -1])), X[:, [0, -1]])
    assert errors[0] == errors[1]


def test_a_program_and_its_schedules_keep_their_target(target):
    A = lt.tensor(("n",), "float64")
    program = lt.lower([A], lt.compute(A.shape, lambda i: A[-1 - i], name="B"), target=target)
    s = program.schedule()
    for loop, axis in zip(s.split(s.loops("B")[0], 32), ("blockIdx.x", "threadIdx.x"), strict=True):
        s.bind(loop, axis)
    x = np.arange(70.0)
    for compiled in (program.compile(), program.auto_schedule().compile(), s.compile()):
        assert ".entry" in compiled.source("ptx")
        assert_array_equal(compiled(x), x[::-1])
    with pytest.raises(lt.ShapeError, match=r"has shape \(4, 6\)"):
        compiled(X)
    for compiled in (program.compile("cpu"), s.compile("cpu")):
        assert "looptc_kernel" in compiled.source("asm")
        assert_array_equal(compiled(x), x[::-1])


def test_another_target_fuses_again_and_an_architecture_is_checked_at_once():
    function = lt.jit(lambda x: np.exp(x - x.max(axis=0)).sum(axis=1))
    program = function.lower(X)
    schedule = program.auto_schedule("cuda", "sm_90")
    assert str(schedule) == str(lt.jit(function, target="cuda").lower(X).auto_schedule(arch="sm_90"))
    assert "threadIdx" in str(schedule) and "threadIdx" not in str(program.auto_schedule())
    compiled = schedule.compile()
    assert ".target sm_90" in compiled.source("asm") and "nvptx64" in compiled.source("llvm")
    for refused, message in [
        (lambda: program.compile("cuda", "sm_9000"), "not a GPU architecture"),
        (lambda: schedule.compile(arch=90), "not a GPU architecture"),
        (lambda: program.compile(arch="sm_90"), "not a level of CPU"),
        (lambda: schedule.compile(["cuda"]), "not a target"),
        (lambda: compiled.source("sass"), "no 'sass' source"),
        (lambda: lt.jit(function, target="cuda-sim").lower(X).tune(X), "keeps no time"),
    ]:
        with pytest.raises(ValueError, match=message):
            refused()


def test_the_simulators_counts_are_those_of_the_latest_call():
    compiled = lt.jit(np.negative).lower(lt.tensor("n", "float32")).compile("cuda-sim")
    for size in (1024, 256):
        compiled(np.ones(size, np.float32))
        assert compiled.counts.store_sectors == 4 * size // 32


def test_a_result_too_large_for_any_card(target):
    compiled = lt.jit(lambda x, n: np.zeros((n, n)) + x, target=target)
    with pytest.raises(lt.DeviceError, match="not enough"):
        compiled(1.0, 2**31 - 1)
