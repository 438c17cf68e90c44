"""Structured arrays give NumPy's values, and share memory as NumPy's do."""

import numpy as np
import pytest

import looptc as lt
from tests.fuzz.exact import Exact, filled
from tests.python.harness import compiles, needs_python

PACKED = "[('flag', '?'), ('x', 'f8'), ('v', 'f8'), ('id', 'i2'), ('at', 'f4', (2,))]"
NESTED = "[('name', 'U3'), ('x', 'f8'), ('when', 'M8[s]'), ('box', [('m', 'i4', (2, 2)), ('z', 'c16')])]"
PLAIN = "[('x', 'f8'), ('v', 'f8')]"

COMPILED = [
    (PLAIN, "for i in range(len(p)):\n    p[i]['x'] += 0.5 * p[i]['v']\nreturn p['x'].max()"),
    (PACKED, "p['x'] += p['v']\np['at'][:, 1] = p['id']\np['flag'] = p['x'] > 0\nreturn p['id'][k]"),
    (PACKED, "for r in p:\n    if r['flag']:\n        r['at'] *= 2\n        r['id'] = k"),
    (PACKED, "r = p[k]\nold = r.copy()\np['x'] = 7\nr['v'] = 1\nreturn r['x'], old['x'], old, r[3], len(r)"),
    (PACKED, "p[0], p[k] = p[k], p[0]\np[2] = (True, k, 2.5, 3, (4, 5))\np[3:] = p[:-3]"),
    (PACKED, "return p[p['x'] > 0], p[[2, 0]], p[::-1].copy(), p['x'][p['flag']], p == p[k]"),
    (
        PACKED,
        "p[p['id'] > 0] = p[0]\np['v'][p['x'] < 0] = 0\nreturn p.shape, p.dtype, p.dtype.names, p.nbytes",
    ),
    (PACKED, "a, b, c = p[1:k + 2], p[np.argmax(p['x'])], p[None, ..., ::2]\nreturn a, b, c, p"),
    (
        PACKED,
        "q = np.zeros(k + 2, p.dtype)\nfor i in range(len(q)):\n    q[i]['x'] = i\n"
        "    q[i]['at'] = p[i]['v']\nreturn q",
    ),
    (
        PACKED,
        "q = np.empty_like(p)\nn = 0\nfor r in p:\n    if r['x'] > 0:\n        q[n] = r\n"
        "        n += 1\nreturn q[:n]",
    ),
    (
        PACKED,
        "best = p[0]\nfor r in p:\n    if r['x'] > best['x']:\n        best = r\n"
        "return best['id'], best.copy()",
    ),
    (PLAIN, "x, v = p[k]\nreturn x * v, np.array([(k, x), (2, v)], [('a', np.int32), ('b', float)])"),
    (
        PLAIN,
        "return np.concatenate([p, p[:k]]), np.where(p['x'] > 0, p, p[::-1]), np.roll(p, k), "
        "np.ones(2, p.dtype)",
    ),
    (
        PLAIN,
        "g = np.zeros((3, 4), p.dtype)\ng[k, 1]['x'] = 4\ng[:, 2] = p[:3]\ng['v'] += g['x']\n"
        "return g, p[['v']][k]['v']",
    ),
    (PLAIN, "q = p.view(np.recarray)\nq.x += q.v\nq[k].v = 3\nq.v = q.v * 2\nreturn q.x[0], q.copy()"),
    (NESTED, "p[k]['box']['m'][1] += 5\np['box']['z'] *= 2\np[0] = p[2]\nreturn p['when'].max(), p.copy()"),
    (PLAIN, "return p[k + 6]['x']"),
]
LEFT_TO_PYTHON = [
    (PLAIN, "for r in [r for r in p if r['x'] >= 0]:\n    r['v'] = 9"),
    (PLAIN, "for r in p:\n    if r['x'] > 0:\n        return r"),
    (NESTED, "return p['name'][k]"),
    (PLAIN, "p.sort(order='v')"),
    (PLAIN, "q = np.zeros(3, p.dtype)\nq.sort()\nq[0] = p[0]\nreturn q"),
    (PLAIN, "p.view('f8')[0] = 1"),
    (PLAIN, "return p[k].item(), p.tolist()"),
    (PLAIN, "p[np.array(k)]['x'] = 3"),
    (PLAIN, "p.ravel()['x'] = 1"),
    (PACKED, "q = np.zeros(4, p.dtype)\nq['at'].reshape(-1)[0] = k\nq['x'].ravel()[0] = 5\nreturn q"),
    (PLAIN, "q = np.zeros(4, p.dtype)\nq.view('f8')[0] = k\nreturn q"),
    (PLAIN, "q = p.copy()\nreturn q, q['x']"),
    (PLAIN, "q = p.copy()\nreturn q, q"),
    (PLAIN, "return p[0] if p[0]['x'] > 0 else p[1]"),
    (PLAIN, "return p[['x']]"),
    ("[('x', 'f8'), ('any', 'O')]", "p['x'] += 1"),
    ("[('x', '>f8')]", "p['x'] += 1"),
]


def case(dtype, body):
    calls = (f"filled({n}, {dtype}, {n}){view}, {k}" for n, view, k in ((6, "", 1), (16, "[::-2]", 2)))
    return Exact.of("p, k", body, *calls)


@pytest.mark.parametrize(("dtype", "body"), COMPILED)
def test_compiled(dtype, body):
    case(dtype, body).check()


@pytest.mark.python
@pytest.mark.parametrize(("dtype", "body"), LEFT_TO_PYTHON)
def test_left_to_python(dtype, body):
    case(dtype, body).check(decorate=lt.jit)
    with pytest.raises(lt.TraceError):
        case(dtype, body).check()


def particles(n=6):
    return filled(n, [("x", "f8"), ("v", "f8"), ("id", "i4")], 1)


@compiles
def test_results_are_the_callers_memory(decorate):
    p = particles()
    whole, part, record, field = decorate(lambda p, k: (p, p[k:], p[k], p["v"]))(p, 1)
    part["x"], record["id"], field[0] = 1, 2, 3
    return whole is p, p


@compiles
def test_state(decorate):
    table, first = particles().view(np.recarray), particles(2)[1]

    @decorate
    def step(n):
        for i in range(n):
            table[i].x += table.v[i] * first["v"]

    step(5)
    first["v"], table = 3, particles(9).view(np.recarray)
    step(7)
    return table


@compiles
def test_arguments_that_overlap(decorate):
    @decorate
    def shift(a, b):
        for i in range(1, len(a)):
            a[i]["x"] = b[i - 1]["x"] + 1
        return a is b

    p = particles()[["x", "v"]].astype([("x", "f8"), ("v", "f8")])
    return shift(p, p.copy()), p.copy(), shift(p, p), p.copy(), shift(p[1:], p[:-1]), p


@compiles
def test_another_type_or_other_names_compile_again(decorate):
    first, p = decorate(lambda p: p["x"] * 2), particles()
    found = [first(p), first(p[["id", "x"]]), first(np.ones(6, [("v", "f8"), ("x", "f8")]))]
    p.dtype.names = "v", "x", "id"
    return found, first(p)


@needs_python
def test_a_write_to_a_record_that_is_an_argument(decorate):
    def push(record):
        record["x"] += 1

    decorate(push)((p := particles())[2])
    return p


def test_errors_are_numpys():
    with pytest.raises(ValueError, match="no field of name y"):
        lt.kernel(lambda p: p["y"])(particles())
    p = particles()
    p.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        lt.kernel(lambda p: p["x"].fill(0))(p)


@pytest.mark.parametrize("dtype", [[("x", "f8")], "M8[s]"])
def test_what_needs_plain_arrays_refuses(dtype):
    with pytest.raises(lt.TraceError, match="argument `p`"):
        lt.kernel(lambda p: p[0]).lower(np.zeros(3, dtype))
    with pytest.raises(lt.TraceError, match="argument `p`"):
        lt.kernel(lambda p: p[0], target="cuda-sim")(np.zeros(3, dtype))
    with pytest.raises(lt.TraceError, match="a result of type"):
        lt.kernel(lambda n: np.zeros(n, dtype)).lower(3)
