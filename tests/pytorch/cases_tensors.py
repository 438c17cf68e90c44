"""Decorated functions that are given PyTorch's tensors."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close

import looptc as lt


def leaf(*shape):
    return torch.randn(
        shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape))
    ).requires_grad_()


@lt.kernel
def bump(x):
    x += 1
    return x


def test_tensors_give_tensors():
    x = torch.arange(12.0).reshape(3, 4)
    function = lt.kernel(lambda x, y: (x, {"sum": x.sum() + y[0]}, x[1:, ::2], x[::-1], x[x > 9], len(x)))
    for call in (function, function.lower(x, np.ones(1, "f4")).compile()):
        same, total, view, flipped, chosen, count = call(x, np.ones(1, "f4"))
        assert same is x and count == 3
        assert_close([total["sum"], view, flipped, chosen], [x.sum() + 1, x[1:, ::2], x.flip(0), x[x > 9]])
        assert view._base is x._base


def test_a_tensor_is_written_in_place_and_autograd_notices():
    x, weights = torch.zeros(3, 4), torch.ones(3, 4, requires_grad=True)
    assert bump(x.T[1:]).data_ptr() == x.T[1:].data_ptr() and x.tolist() == [[0, 1, 1, 1]] * 3
    for written in (x, x[1:, ::2], x.detach()):
        loss = (weights * x).sum()
        lt.jit(np.sum)(written)
        loss.backward(retain_graph=True)
        bump(written)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        assert bump(torch.zeros(2)).tolist() == [1, 1]
    with torch.no_grad():
        assert bump(weights) is weights and weights.tolist() == [[2] * 4] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (torch.Tensor.to_sparse, "`x` .*strided"),
        (lambda x: x.to("meta"), "`x` .*meta"),
        (lambda x: x.cfloat().conj().imag, "resolve_neg"),
        (lambda x: x[0].expand(2, 4), "`x`, whose elements overlap"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(lt.TraceError, match=message):
        bump(change(torch.zeros(3, 4)))


@pytest.mark.python
def test_a_tangent_is_never_dropped():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(2), torch.ones(2))
        assert forward_ad.unpack_dual(lt.jit(lambda x: x * 3)(dual)).tangent.tolist() == [3, 3]
        with pytest.raises(lt.TraceError, match="forward-mode"):
            bump(dual)


@pytest.mark.python
def test_a_function_that_uses_pytorchs_own_methods_runs_unchanged():
    for function in (lambda x: x.clamp(0, 1) * 2, lambda x: torch.relu(x), lambda x: x.sum(dim=0)):
        for x in (torch.arange(3.0), torch.arange(3.0, requires_grad=True)):
            result = lt.jit(function)(x)
            assert torch.equal(result, function(x)) and result.requires_grad == x.requires_grad


@lt.kernel
def recurrent(x, weights, *, decay):
    state = np.tanh(x @ weights["in"])
    for i in range(1, len(state)):
        state[i] += decay * state[i - 1] ** 2
    return {"states": state, "best": state.argmax(), "total": (state * x[:, :2]).sum()}


def test_autograd_flows_twice():
    def call(x, w):
        result = recurrent(x, {"in": w}, decay=0.5)
        assert result["best"].dtype is torch.int64
        return result["states"], result["total"]

    assert gradcheck(call, (leaf(4, 3), torch.nn.Parameter(leaf(3, 2))))
    assert gradgradcheck(call, (leaf(4, 3), leaf(3, 2)))


def test_autograd_follows_a_write():
    @lt.kernel
    def square(a, b, calls, seen):
        a *= b
        calls += 1
        seen[0] = a[0]

    x, calls, seen = leaf(3), torch.zeros(()), np.zeros(1)
    y = x * 1
    square(y, y, calls, seen)
    assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * x)
    assert calls == 1 and not calls.requires_grad and seen[0] == y[0]
    with pytest.raises(RuntimeError, match="leaf Variable"):
        square(x, y, calls, seen)
    with pytest.raises(lt.TraceError, match="`a` is written, and may overlap"):
        square(y[1:], y[:-1], calls, seen)


def test_the_backward_call_sees_what_the_forward_one_saw():
    settings, given = {"scale": 2.0, "weights": np.ones(3)}, np.ones(3)
    function, x = lt.kernel(lambda x, c: (x * c * settings["weights"] * settings["scale"]).sum()), leaf(3)
    result = function(x, given)
    settings["scale"], settings["weights"][:], given[:] = 5.0, 7, 9
    assert torch.autograd.grad(result, x, retain_graph=True)[0].tolist() == [2, 2, 2]
    with pytest.raises(lt.TraceError, match="has changed since"):
        torch.autograd.grad(result, x, create_graph=True)


@pytest.mark.python
def test_an_effect_is_not_repeated(capsys):
    def noisy(x):
        print("called")
        return x * 2

    x = leaf(2)
    lt.jit(noisy)(x).sum().backward()
    assert capsys.readouterr().out == "called\n" and x.grad.tolist() == [2, 2]
    with pytest.raises(lt.TraceError, match="under autograd, a call of `print`"):
        lt.kernel(noisy)(x)


def test_bfloat16():
    x = leaf(8, 8).detach().bfloat16().requires_grad_()
    result = lt.kernel(lambda x: np.exp(x) * x.sum(axis=0))(x)
    expected = x.exp() * x.sum(0)
    assert_close(result, expected)
    assert_close(*(torch.autograd.grad(y.sum(), x)[0] for y in (result, expected)), rtol=0.02, atol=0.1)


@pytest.mark.filterwarnings("error:Dynamo does not know")
@pytest.mark.parametrize("backend", ["eager", "looptc"])
def test_a_call_inside_torch_compile(backend):
    inner, x = lt.kernel(lambda x: np.cumsum(np.sin(x))), leaf(5)
    result = torch.compile(lambda x: inner(x.cos()).exp().sum(), backend=backend)(x)
    expected = x.cos().sin().cumsum(0).exp().sum()
    assert_close([result, *torch.autograd.grad(result, x)], [expected, *torch.autograd.grad(expected, x)])


def test_a_result_that_is_a_view_of_another_follows_a_write_to_it():
    def with_a_part(x):
        y = x * 2
        return y[1:, ::2], y

    found = []
    for function in (with_a_part, lt.kernel(with_a_part)):
        part, whole = function(x := leaf(3, 4))
        whole.mul_(5)
        part.sum().backward()
        found.append((part.detach(), x.grad))
    assert_close(*found)
