"""The real libraries, on a real GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import looptc as lt

pytestmark = pytest.mark.gpu

X = np.arange(1 << 22, dtype=np.float32).reshape(1024, -1)


@lt.jit
def step(x, total):
    total += 1
    return x.T * 2


def test_pytorch_on_a_side_stream():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x = torch.from_numpy(X).cuda()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        total = torch.zeros(3, device="cuda")
        for _ in range(10):
            y = torch.from_dlpack(step(x + 1, total)) - 2
        assert_array_equal(y.cpu().numpy(), X.T * 2)
        assert total.tolist() == [10] * 3


def test_cupy_on_a_side_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x, total = cupy.asarray(X), cupy.zeros(3)
        for _ in range(10):
            y = cupy.from_dlpack(step(x + 1, total)) - 2
        assert_array_equal(y.get(), X.T * 2)
        assert total.get().tolist() == [10] * 3


def test_jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    x = jax.numpy.asarray(X)
    assert_array_equal(jax.numpy.from_dlpack(step(x + 1, np.zeros(3))) - 2, X.T * 2)
    with pytest.raises(ValueError, match="read-only"):
        step(x, jax.numpy.zeros(3))


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_replays_and_graphs_on_a_side_stream(name):
    library = pytest.importorskip(name)
    if name == "torch" and not library.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")

    def mix(x, weight):
        x = x.copy()
        for _ in range(12):
            x[1:-1] = (x[:-2] + x[2:]) % 11 * weight
        return x

    compiled, stream = lt.kernel(mix), library.cuda.Stream()
    with library.cuda.stream(stream) if name == "torch" else stream:
        x = library.asarray(X, **({"device": "cuda"} if name == "torch" else {}))
        for trip in range(8):
            x += 1
            weight = 1.0 + trip // 6
            result = compiled(x, weight)
            assert_array_equal(
                (result.cpu() if name == "torch" else result).numpy(), mix(X + trip + 1, weight)
            )


def test_tuning_on_the_card():
    function = lt.jit(lambda x: x - x.max(axis=1, keepdims=True), target="cuda")
    assert_array_equal(function.lower(X).tune(X, seconds=3).compile()(X), X - X[:, -1:])
