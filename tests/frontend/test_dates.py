"""datetime64 and timedelta64 give NumPy's values and units, with NaT anywhere."""

import datetime

import numpy as np
import pytest

import looptc as lt
from tests.fuzz.exact import Exact
from tests.python.harness import compiles, needs_python

COMPILED = [
    "d + t, t + d, d - t, d - d[k], t - t[::-1], d + k, -t, abs(t), np.sign(t.astype('i8'))",
    "t * k, 2.5 * t, t / 7, t // -7, t / 0.3, t / t[::-1], t // t[k] * 1.0, t % t[::-1], "
    "t / np.timedelta64(1, 'h')",
    "d < d[k], d >= d[::-1], d == d, d != d, t > np.timedelta64(k, 'D'), np.isnat(d), np.isfinite(t)",
    "d > np.datetime64('1970-02'), d - np.datetime64('2000-01-01T12'), np.datetime64(k, 'W')",
    "[d.astype(f'M8[{x}]') for x in ('Y', 'M', 'W', 'D', '5m', 'ms')], t.astype('m8[m]'), t.astype(float)",
    "d.astype('M8[M]').astype('M8[h]'), d.view('i8') // 2, np.arange(k + 2).astype('M8[D]'), "
    "d.astype('M8[Y]').astype(int)",
    "np.diff(d), np.diff(t, 2), d.min(), d.max(), t.argmin(), d.argmax(), np.ptp(d), d[1:3].max()",
    "np.minimum(d, d[k]), np.maximum(t, t[k]), np.fmin(d, d[::-1]), np.fmax(d, d[::-1]), "
    "np.clip(d, d[1], d[2])",
    "t.sum(), t[1:4].sum(), t[1:4].mean(), t[1:].cumsum(), max(d[1], d[k]), min(t[0], t[1], t[2])",
    "np.sort(d), np.argsort(t, kind='stable'), np.unique(d.astype('M8[Y]')), t.sort()",
    "for x in d:\n    if x > d[k]:\n        return x",
    "np.searchsorted(np.arange('1969-06', '1971-01', dtype='M8[M]'), d), np.searchsorted(d[:1], "
    "d[k], 'right')",
    "np.where(t > t[1], d, np.datetime64('NaT')), d[t > t[1]], "
    "np.concatenate([d, d.astype('M8[D]')]), d.reshape(2, -1).T.copy()",
    "np.full(k, d[1]), np.zeros_like(t), np.array([d[1], d[2]]), np.arange(d[1], d[1] + 9, k), "
    "d.dtype, d.shape",
    "d += t.astype('m8[D]')\nd[k] = '2001-02-03'\nt[::2] = np.timedelta64(2, 'W')\nt[1] = 'NaT'\n"
    "return d, t[1:]",
    "total, last = t[1] * 0, d[1]\nfor i in range(len(d)):\n    if d[i] > last:\n"
    "        total += t[i]\n        last = d[i]\nreturn total, last",
    "n, now = 0, d[1]\nwhile now < d[1] + np.timedelta64(k, 'D'):\n"
    "    now += np.timedelta64(1, 'D')\n    n += 1\nreturn n, now",
    "total = np.timedelta64(0, 's')\nfor step in t[1:]:\n    total += step\nreturn total",
]
LEFT_TO_PYTHON = [
    "[x for x in d if x > d[1]]",
    "str(d[k])",
    "d[k].item(), t[k].astype(object)",
    "np.is_busday(d.astype('M8[D]'))",
    "t.astype('m8[M]')",
    "int(t[k].astype('m8[ns]')) + bool(t[0])",
    "d[1] < np.datetime64('now')",
]


def case(body):
    calls = (
        f"filled({n}, 'M8[{first}]', {n}), filled({n}, 'm8[{second}]', 2), {k}"
        for n, first, second, k in ((6, "D", "h", 1), (40, "s", "D", 3))
    )
    return Exact.of("d, t, k", body if "return" in body else f"return {body}", *calls)


@pytest.mark.parametrize("body", COMPILED)
def test_compiled(body):
    case(body).check()


@pytest.mark.python
@pytest.mark.parametrize("body", LEFT_TO_PYTHON)
def test_left_to_python(body):
    case(body).check(decorate=lt.jit)
    with pytest.raises(lt.TraceError):
        case(body).check()


def test_the_calendar_of_every_day_for_eight_centuries():
    days = np.arange("1570", "2410", dtype="M8[D]")
    months, firsts = lt.kernel(lambda d: (m := d.astype("M8[M]"), m.astype("M8[D]")))(days)
    np.testing.assert_array_equal(months, days.astype("M8[M]"), strict=True)
    np.testing.assert_array_equal(firsts, months.astype("M8[D]"), strict=True)


def test_a_scalar_that_changes_becomes_a_run_time_value():
    later = lt.kernel(lambda day, gap: day + 2 * gap)
    for k in range(5):
        assert later(np.datetime64(k, "D"), np.timedelta64(k, "h")) == np.datetime64(26 * k, "h")
    assert len(later.variants) == 2
    assert later(np.datetime64(1, "D"), np.timedelta64(1, "m")) == np.datetime64(1442, "m")


@compiles
def test_results_are_the_callers_memory(decorate):
    days = np.arange(5).astype("M8[D]")
    whole, part = decorate(lambda d: (d, d[2:]))(days)
    part += 1
    return whole is days, days


@compiles
def test_printing(decorate):
    @decorate
    def report(events):
        for event in events:
            if event["n"] > 0:
                print(event, event["day"] + 1)

    report(np.array([("2020-01-01", 1), ("2021-01-01", 0)], [("day", "M8[D]"), ("n", "i4")]))


@needs_python
def test_the_standard_librarys_dates(decorate):
    return decorate(lambda d: d > datetime.date(1970, 1, 3))(np.arange(5).astype("M8[D]"))


def test_units_that_do_not_mix_are_an_error():
    days = np.arange(5).astype("M8[D]")
    for function in (lambda d: d + d, lambda d: d + np.timedelta64(1, "M")):
        with pytest.raises(TypeError):
            lt.kernel(function)(days)
