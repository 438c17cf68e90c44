"""Variations on the affine nests that the scheduler's passes are written for. Each adds one to a listing."""

from contextlib import ExitStack, contextmanager, nullcontext

from tests.fuzz.operands import Array, shifted


@contextmanager
def _loops(out, sizes, margin=0, shapes=("whole",)):
    with ExitStack() as stack:
        yield [stack.enter_context(out.loop(size, margin, out.pick(*shapes))) for size in sizes]


def _grids(out):
    """Two arrays of one shape, and that shape."""
    n, m = out.rows, out.columns
    if out.chance(0.12):
        out.arrays += [] if Array("p", (n, n, m)) in out.arrays else [Array(name, (n, n, m)) for name in "pq"]
        return "p", "q", (n, n, m)
    return out.pick(("a", "b", (n, m)), ("b", "a", (n, m)), ("a", "b", (n, m)), ("v", "w", (m,)))


def _neighbours(out, name, counters, reach):
    def one():
        return ", ".join(shifted(i, out.pick(0, out.choose.randint(-reach, reach), -1, 1)) for i in counters)

    return [f"{name}[{one()}]" for _ in range(out.pick(2, 3, 3, 4))]


def jacobi(out):
    (old, new, sizes), reach, swaps = _grids(out), out.pick(1, 1, 2), out.chance(0.2)
    with out.time_loop():
        for source, target in [(old, new), (new, old)][: 1 if swaps else 2]:
            with _loops(out, sizes, reach) as at:
                place = ", ".join(at)
                terms = _neighbours(out, source, at, reach) + [f"{target}[{place}]"] * out.pick(0, 1)
                out.update(f"{target}[{place}]", [f"{source}[{place}]"] if out.chance(0.1) else terms)
            if out.chance(0.15):
                out.emit(f"{target}[{out.pick(0, -1)}] = {target}[{out.pick(1, -2)}]", sizes[1:])
        if swaps:
            out.emit(f"{old}, {new} = {new}, {old}")


def sliced_jacobi(out):
    old, new, sizes = _grids(out)
    with out.time_loop():
        for source, target in [(old, new), (new, old)]:
            windows = [
                ", ".join(out.pick("1:-1", ":-2", "2:") for _ in sizes) for _ in range(out.pick(2, 3, 4))
            ]
            value = out.storable(out.combined([f"{source}[{window}]" for window in windows], are_arrays=True))
            out.emit(
                f"{target}[{', '.join(['1:-1'] * len(sizes))}] {out.pick('=', '=', '-=')} {value}", sizes
            )


def seidel(out):
    (grid, other, sizes), reach = _grids(out), out.pick(1, 1, 2)
    shapes = ["whole"] * 7 + ["reversed", "chequered", "upper"]
    with out.time_loop() if len(sizes) == 1 or out.chance(0.6) else nullcontext():
        for _ in range(out.pick(1, 1, 2)):
            with _loops(out, sizes, reach, shapes) as at:
                out.update(f"{grid}[{', '.join(at)}]", _neighbours(out, grid, at, reach))
                if out.chance(0.3):
                    terms = [*_neighbours(out, other, at, reach)[:2], *_neighbours(out, grid, at, reach)[:1]]
                    out.update(f"{other}[{', '.join(at)}]", terms)


def floyd_warshall(out):
    with _loops(out, [out.rows] * 3) as (k, i, j):
        if out.chance(0.3):
            i, j = j, i
        here, path = f"d[{i}, {j}]", [f"d[{i}, {k}]", f"d[{k}, {j}]"]
        if out.is_float or out.chance(0.6):
            out.update(here, [*path, here])
        elif out.chance(0.5):
            out.emit(f"{here} = min({here}, {' + '.join(path)})")
        else:
            with out.block(f"if {' + '.join(path)} < {here}"):
                out.emit(f"{here} = {' + '.join(path)}")


def product(out):
    n, m = out.rows, out.columns
    left, right = ("x", "y") if out.is_float or out.chance(0.3) else ("d", "b")

    def term(i, j, k):
        return f"{left}[{out.pick(f'{i}, {k}', f'{i}, {k}', f'{k}, {i}')}] * {right}[{k}, {j}]"

    shapes = ["whole"] * 6 + ["lower", "upper"]
    if out.chance(0.5):
        order = out.choose.sample(range(3), 3)
        with _loops(out, [(n, m, n)[axis] for axis in order], 0, shapes) as counters:
            i, j, k = (counters[order.index(axis)] for axis in range(3))
            out.emit(f"a[{i}, {j}] {out.pick('+=', '+=', '-=')} {term(i, j, k)}")
        return
    with _loops(out, (n, m), 0, shapes) as (i, j):
        total = out.pick(f"a[{i}, {j}]", out.name("r"))
        out.emit(f"{total} = {out.pick('a.dtype.type(0)', f'b[{i}, {j}]')}")
        with out.loop(n, 0, out.pick(*shapes)) as k:
            out.emit(f"{total} += {term(i, j, k)}")
        if not total.startswith("a"):
            out.update(f"a[{i}, {j}]", [total, f"a[{i}, {j}]"])


def elimination(out):
    n = out.rows
    with out.loop(n, 0, out.pick("whole", "whole", "reversed")) as k, out.loop(n, 0, "upper") as i:
        if out.chance(0.6):
            out.update(f"d[{i}, {k}]", [f"d[{i}, {k}]", f"d[{k}, {k}]"])
        if out.chance(0.3):
            out.update(f"u[{i}]", [f"d[{i}, {k}]", f"u[{k}]", f"u[{i}]"])
            return
        with out.loop(n, 0, out.pick("upper", "upper", "lower")) as j:
            pair = out.pick([f"d[{i}, {k}]", f"d[{k}, {j}]"], [f"d[{i}, {j}]", f"d[{j}, {k}]"])
            out.emit(f"d[{i}, {out.pick(j, j, k)}] -= {out.storable(out.combined(pair))}")


def matrix_vector(out):
    matrix, across, down = ("y", "z[{j}]", "x[1, {i}]") if out.is_float else ("a", "w[{j}]", "u[{i}]")
    lines = [f"u[{{i}}] += {matrix}[{{i}}, {{j}}] * {across}", f"v[{{j}}] += {matrix}[{{i}}, {{j}}] * {down}"]
    lines += ["s += y[{i}, {j}]", "u[{i}] = max(u[{i}], a[{i}, {j}])"]
    for line in out.choose.sample(lines, 2):
        with _loops(out, (out.rows, out.columns)) as (i, j):
            out.emit(line.format(i=i, j=j))


def maps(out):
    """Neighbouring nests over whole arrays, some of them transposed."""
    for _ in range(out.pick(2, 3)):
        with _loops(out, (out.rows, out.columns)) as (i, j):
            places = [f"a[{i}, {j}]", f"b[{i}, {j}]"] * 3 + [f"c[{j}, {i}]"]
            out.update(out.pick(*places), out.choose.sample(places, 3))


def one_dependence(out):
    """A nest that only a flow, an anti or an output dependence keeps in order, at up to a vector's length."""
    (grid, other, sizes), reach = _grids(out), out.pick(1, 2, 3, 5, 9, 17)
    with _loops(out, sizes, reach, ["whole"] * 5 + ["reversed", "strided"]) as at:
        here = ", ".join(at)
        there = ", ".join(shifted(i, out.pick(0, 1, -1, reach, -reach)) for i in at)
        lines = [(f"{grid}[{here}]", [f"{other}[{here}]", f"{other}[{there}]"])]
        if out.chance(0.4):
            lines.append((f"{grid}[{there}]", [f"{other}[{here}]"]))
        elif out.chance(0.5):
            lines.append((out.target(), [f"{grid}[{there}]", f"{other}[{here}]"]))
        else:
            lines[0][1].append(f"{grid}[{there}]")
        for target, terms in out.choose.sample(lines, len(lines)):
            out.update(target, terms)


def row_passes(out):
    """Each row is reduced and then rewritten, as in a normalisation."""
    m, total = out.columns, out.name("r")
    with out.loop(out.rows) as i:
        if out.chance(0.5):
            out.emit(f"{total} = a[{i}].{out.pick('max()', 'sum(dtype=a.dtype)')}", [m])
            out.emit(f"b[{i}] = {out.storable(out.combined([f'a[{i}]', total, f'b[{i}]'], True))}", [m])
            return
        out.emit(f"{total} = u[{i}]")
        with out.loop(m) as j:
            out.emit(out.pick(f"{total} += a[{i}, {j}]", f"{total} = max({total}, a[{i}, {j}])"))
        with out.loop(m) as j:
            out.update(f"{out.pick('a', 'b')}[{i}, {j}]", [f"a[{i}, {j}]", total])


def alignment(out):
    """A dynamic programme with a choice in each cell, as in an edit distance."""
    with _loops(out, (out.rows, out.columns), 1) as (i, j):
        best, corner = out.name("r"), f"a[{i} - 1, {j} + {out.pick(-1, -1, 1)}]"
        out.emit(f"{best} = {out.pick('min', 'max')}(a[{i} - 1, {j}], a[{i}, {j} - 1])")
        with out.block(f"if u[{i}] {out.pick('==', '<')} v[{j}]"):
            out.update(best, [best, corner])
        out.update(f"a[{i}, {j}]", [best, f"b[{i}, {j}]"])


MOTIFS = [jacobi, jacobi, sliced_jacobi, seidel, seidel, seidel, floyd_warshall, product, product]
MOTIFS += [elimination, matrix_vector, maps, row_passes, alignment, one_dependence, one_dependence]
