"""The back end for `torch.compile`, beside eager PyTorch."""

import copy
import re
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import looptc as lt
from benchmarks.workloads._networks import Residual, Transformer
from looptc.torch import Backend
from looptc.torch.kernels import _Subgraph

pytestmark = pytest.mark.filterwarnings("error::looptc.PerformanceWarning")


@pytest.fixture(autouse=True)
def afresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def outcome(function, arguments, varied):
    torch.manual_seed(1)
    results = tree_leaves(function(*arguments))
    floats = [x for x in results if x.requires_grad]
    cotangents = [torch.randn(x.shape).to(x.dtype) for x in floats]
    return results, torch.autograd.grad(floats, varied, cotangents) if floats else ()


def check(function, *calls, left=(), dynamic=False):
    """Results, gradients, strides and buffers are eager PyTorch's."""
    backend, twin = Backend(), copy.deepcopy(function)
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic)
    for arguments in calls:
        varied = [x for x in arguments if x.requires_grad]
        own, others = ([*x.parameters()] if isinstance(x, nn.Module) else [] for x in (function, twin))
        found, expected = (
            outcome(compiled, arguments, varied + own),
            outcome(twin, arguments, varied + others),
        )
        assert_close(found, expected, equal_nan=True)
    if isinstance(function, nn.Module):
        assert_close(function.state_dict(), twin.state_dict())
    assert set(backend.left_to_pytorch) == set(left)


def test_a_transformer_with_dynamic_shapes():
    model = Transformer(words=11, context=9, width=8, heads=2, layers=1).double()
    check(model, [torch.randint(11, (3, 7))], [torch.randint(11, (4, 5))], dynamic=True)


@pytest.mark.parametrize("is_training", [False, True])
def test_a_residual_network(is_training):
    model = (
        nn.Sequential(Residual(2, 4), nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1))
        .double()
        .train(is_training)
    )
    with torch.set_grad_enabled(is_training):
        layout = torch.contiguous_format if is_training else torch.channels_last
        check(model, [normal(3, 2, 9, 8).contiguous(memory_format=layout)])


def test_convolutions():
    def function(x, w, v, b):
        return (
            functional.conv2d(x, w, b, stride=(2, 3), padding=(2, 0), dilation=(2, 1), groups=2),
            functional.conv_transpose1d(x[:, :, 0], v, stride=3, padding=1, output_padding=2, dilation=2),
        )

    check(function, [normal(2, 4, 7, 8), normal(4, 2, 3, 2), normal(4, 3, 3), normal(4)])


def test_pools_break_ties_as_pytorch_does():
    def function(x):
        return (
            functional.max_pool2d(x, (2, 3), 2, 1, ceil_mode=True, return_indices=True),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        )

    x = torch.randint(2, (2, 7, 6)).double()
    x[0, :3], x[1, 2, 2] = -torch.inf, torch.nan
    check(function, [x.requires_grad_()])


def test_attention_with_shared_heads_and_a_row_that_is_all_masked():
    mask = torch.rand(5, 6) > 0.3
    mask[2] = False
    check(
        lambda q, k, v, mask: functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True),
        [normal(2, 4, 5, 8), normal(2, 2, 6, 8), normal(2, 2, 6, 8), mask],
    )


def test_types_are_promoted_as_pytorch_does():
    def function(small, single, short):
        return (
            (small / 3, small * single, small + 2.5, small > 1.5, small.sum(), small.cumsum(0), small % -3),
            (
                small.div(-2, rounding_mode="trunc"),
                single.sign(),
                single * single[0].double(),
                short * 0.1,
                short == 0.1,
            ),
        )

    single = torch.tensor([0.1, -2.0, torch.nan, 7.0])
    check(function, [torch.tensor([-7, 0, 100, 127], dtype=torch.int8), single, single.bfloat16()])


def test_losses_and_subscripts():
    def function(x, labels):
        rows = x.index_add(0, labels, x.flip(1)).gather(1, labels[:, None])
        return functional.cross_entropy(x, labels, ignore_index=1), rows, x[labels - 4, 1:].max(1), x.var(0)

    check(function, [normal(5, 4), torch.tensor([3, 1, 0, 3, 2])])


def test_dropout_draws_eager_pytorchs_mask():
    check(
        lambda x: functional.dropout(functional.dropout(x.sin(), 0.3).cos(), 0.5),
        [normal(6, 7)],
        left=["aten.bernoulli.p"],
    )


def test_an_operator_that_looptc_lacks_stays_in_pytorch():
    check(
        lambda x: (x.T.sin().lgamma() + x.T).cos()[1:],
        [normal(3, 4)],
        left=["aten.lgamma.default", "aten.digamma.default"],
    )


def test_views_and_writes_keep_their_meaning():
    def function(x):
        x[0] += 1
        y = x.T * 2
        return y, y[1:], x[1], y.clone()

    x = torch.zeros(2, 3)
    y, part, row, separate = torch.compile(function, backend="looptc")(x)
    assert y.stride() == (1, 3) and x.tolist() == [[1] * 3, [0] * 3]
    y += 1
    row += 5
    assert part.tolist() == [[3, 1]] * 2 and separate.tolist() == [[2, 0]] * 3 and x[1].tolist() == [5] * 3


@pytest.mark.parametrize("position", [-1, 4])
def test_a_bad_subscript_is_pytorchs_error(position):
    compiled = torch.compile(nn.Embedding(4, 2), backend="looptc")
    with pytest.raises(IndexError, match="index out of range in self"):
        compiled(torch.tensor([0, position]))


def test_a_part_that_cannot_be_compiled_runs_in_pytorch_and_is_listed(monkeypatch):
    def refuse(*arguments):
        raise lt.LimitError("too large")

    monkeypatch.setattr(_Subgraph, "__call__", refuse)
    with pytest.warns(lt.PerformanceWarning, match="too large"):
        check(lambda x: x.T.sin(), [normal(2, 3).detach()], left=["aten.sin.default"])


def test_the_examples_in_the_manual(tmp_path):
    text = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```py\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert len(examples) > 1
    (script := tmp_path / "manual.py").write_text("".join(examples), encoding="utf-8")
    runpy.run_path(str(script))
