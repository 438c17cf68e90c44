"""`x[mask]`, fused where its size never shows, and compacted where it does."""

from dataclasses import replace

import numpy as np
import pytest

import looptc as lt
from looptc.api.handles import record_of
from looptc.targets.cpu import Cpu
from looptc.tools.view.pages import stage_text
from tests.frontend.harness import from_source, sample
from tests.frontend.snippets import (
    check_error,
    check_native,
    check_other_sizes,
    check_traced,
    lines,
)

GOOD = lines("""
x[x > 0] *= 2; y[b] = np.exp(y[b]) + x[b]; n[b] -= n[b] // 2; x, y, n
m = b[:, 0]; x[m] /= np.abs(x[m]).sum(1, keepdims=True) + w; y[m, 1] = x[m][:, 0]; x, y
m = t[0] > 0; t[:, m] += t[:1, m]; t[1, :, w > 0] **= 2; t[m[:2, 0], ..., None] *= 3; t
m = t[..., 0] > 0; t[m] = np.clip(t[m], -w, w).astype(np.float32); t
x[b].sum(), y[b].mean(), n[b].max(), np.min(x[b]), x[b].std(ddof=1), n[b].prod(), b[b].all()
m = b[:, 0]; x[m].mean(axis=0), np.var(y[m], 0), x[m].max(0, keepdims=True), x[m].max(1).sum()
x[x > 99].sum(), x[x > 99].mean(), x[x > 99].max(initial=-1), (x[x > 99] > 0).any(), e[e > 0].sum()
g[np.isfinite(g)].max(), np.nanmean(g[g < 9]), ((x[b] - x[b].mean()) ** 2).mean()
z = x[b]; x += 1; z += 1; y[b] = np.where(z > 1, z, 0); y
i = n.astype(int); m = (i >= 0) & (i < 4); y[m] = w[i[m]]; y, x[i[m], i[m]].sum()
i = n.astype(int); m = (i >= 0) & (i < 4); np.add.at(w, i[m], x[m]); t[1, :, i[m]] = 3; w, t
m = n > 0; n[m] = 2 ** n[m] + n[m] ** n[m]; n
x[b].sum() / len(x[b]), t[:, t[0] > 0].shape, x[b[:, 0]].size, np.nanstd(g[g < 9])
np.linalg.norm(x[b]), np.count_nonzero(n[b]), x[b] @ y[b], g[g < 1].dot(g[g < 1] > -9)
m = at > 0; x[at[m]] = y[m]; x
i = np.where(x > 0); y[i] = x[i] * 2; y[np.flatnonzero(x[:, 0] < 0)] = 0; y
i, j = np.nonzero(n); i.mean(), j.max(), len(np.where(b)[0])
z = x[b[:, 0]]; q = z[z[:, 0] > -1]; q += 1; z.sum(), q.sum(0), q.size
np.ptp(x[b]), np.average(x[b].ravel()), np.average(n[b], weights=y[b] ** 2), np.allclose(x[b], y[b])
np.bincount(n[n > 2]), np.bincount(n[n > 99]), np.histogram(g[np.isfinite(g)], 4)
x[b] = np.interp(x[b], [0, 1], [2, 3]) + np.isin(n[b], [1, 2]); x
""")
COMPACTED = lines("""
x[b], x[b][0], x[b][1:].sum(), x[b].argmax(), x[b].cumsum(), x[b].T.sum(), x[b[:, 0]], t[:, t[0] > 0]
np.linalg.norm(x[b], -1), np.where(x[b])[0], np.nonzero(b), np.argwhere(n > 0), np.argwhere(s)
(x[b][:, None] + x[b]).sum(), np.zeros_like(x[b], float, 'K', True, 20)
np.searchsorted(np.arange(37)[v > 0], 9)
x[b[::-1]] = x[b]; x[b[:, 0], 0] = np.arange(5)[b[:, 0]][::-1]; x
z = x[b]; total = z.sum(); z[0] = 7; z += 1; z, z.sum(), total, x
z = x[b[:, 0]]; column = z[:, 1]; column[0] = 7; z *= 2; z, column.sum()
z = x[b[:, 0]]; column = z[:, 1]; z[0] = 7; column.sum(), z.ravel()[:3]
z = v[v > 0]; first = z[:2]; z += 1; flat = z.ravel(); flat[1] = 9; first, z.max()
z = x[b]; x[...] = 0; np.add(z, 1, z); np.add.at(z, [0, 0], 1); z
""")
MISFITS = lines("""
(x[b] + np.arange(20)).sum()
x[0] = x[b]; x
np.add(x[b], 1, out=v).sum()
np.bincount(u[u > 2], u)
""")


@pytest.mark.parametrize("snippet", GOOD)
def test_as_numpy(snippet):
    check_traced(snippet)
    check_other_sizes(snippet)


@pytest.mark.parametrize("snippet", GOOD)
def test_in_native_code(snippet):
    check_native(snippet)


@pytest.mark.parametrize("snippet", COMPACTED)
def test_a_selection_whose_size_shows(snippet):
    check_traced(snippet)
    check_native(snippet)


@pytest.mark.parametrize("snippet", MISFITS)
def test_a_size_that_does_not_fit_is_an_error(snippet):
    check_error(snippet)


def test_a_loop_does_not_repeat_a_compaction():
    def zigzag(x):
        kept, total = x[x > 0], 0.0
        for k in range(len(kept) - 1):
            total += abs(kept[k + 1] - kept[k])
            kept[k + 1] += 1
        return total, kept.sum()

    x = sample(50, dtype=np.float64)
    program = lt.kernel(zigzag).lower(x)
    assert program.compile()(x) == pytest.approx(zigzag(x))
    assert "check_subscript" not in str(program)
    assert max(sum(name.startswith(("item", "k")) for name in b.axes) for b in program._loops.blocks) == 1


def test_a_reduction_of_a_selection_is_one_nest_under_both_decorators():
    function = from_source("x", "return x[x > 0].sum()")
    for decorator in (lt.jit, lt.kernel):
        assert len(decorator(function).lower(sample(30, 40)).nests) == 1


def test_a_masked_update_is_one_nest():
    function = from_source("x, y", "m = y > 0\nx[m] *= np.log(y[m])")
    assert len(lt.jit(function).lower(sample(30, 40), sample(30, 40)).nests) == 1


def test_the_extreme_of_nothing_is_an_error_of_the_call():
    function = lt.jit(lambda x: x[x > 0].min())
    assert function(np.array([-1.0, 3.0, 2.0])) == 2
    with pytest.raises(ValueError, match="zero-size array"):
        function(np.array([-1.0, -3.0, -2.0]))


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "i4", "f8", "c8"])
def test_compaction_in_whole_vectors_and_a_remainder(dtype):
    select = lt.kernel(lambda x, mask: (x[mask], x[:, mask[0]], np.nonzero(mask)), dynamic=True)
    rng = np.random.default_rng(0)
    for columns in (2, 15, 16, 17, 64, 1001):
        for share in (0, 0.02, 0.5, 1):
            x, mask = sample(3, columns, dtype=dtype), rng.random((3, columns)) < share
            np.testing.assert_equal(select(x, mask), (x[mask], x[:, mask[0]], np.nonzero(mask)))


def test_compaction_permutes_registers():
    compilation = record_of(lt.kernel(lambda x: x[x > 0]).lower(sample(100)))
    haswell = replace(compilation, cpu=Cpu("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"))
    assert "avx2.permd" in stage_text(haswell, "llvm")
