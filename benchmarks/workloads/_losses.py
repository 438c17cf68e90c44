"""Functions to differentiate. `np` may be JAX's or PyTorch's stand-in, and `convolve` their own operator.

`WORKLOADS` gives each function, what makes its arguments, and how many of those are differentiated.
"""

import math

import numpy
import numpy as np


def convolve(x, w):
    seen = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3)
    )
    return np.einsum("nchwij,fcij->nfhw", seen, w)


def log_sum_exp(x):
    largest = np.max(x, axis=-1, keepdims=True)
    return np.log(np.sum(np.exp(x - largest), axis=-1)) + largest[..., 0]


def standardised(x, axis):
    return (x - np.mean(x, axis=axis, keepdims=True)) / np.sqrt(np.var(x, axis=axis, keepdims=True) + 1e-5)


def layer_norm(x, gain, bias, target):
    return np.mean((standardised(x, -1) * gain + bias - target) ** 2)


def batch_norm(x, gain, bias, target):
    return np.mean((np.tanh(standardised(x, (0, 2, 3)) * gain + bias) - target) ** 2)


def gated_rms_norm(x, gate, gain, target):
    y = x * gate / (1 + np.exp(-gate))
    return np.mean((y / np.sqrt(np.mean(y * y, axis=-1, keepdims=True) + 1e-6) * gain - target) ** 2)


def cross_entropy(logits, labels):
    return np.mean(log_sum_exp(logits) - np.take_along_axis(logits, labels[:, None], axis=1)[:, 0])


def attention(q, k, v, target):
    scores = q @ np.swapaxes(k, -1, -2) / 8
    weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return np.mean((weights / np.sum(weights, axis=-1, keepdims=True) @ v - target) ** 2)


def mlp(first, second, bias, x, labels):
    return cross_entropy(np.tanh(x @ first + bias) @ second, labels)


def convolution(x, w, target):
    return np.mean((np.tanh(convolve(x, w)) - target) ** 2)


def logistic_likelihood(weights, x, y):
    z = x @ weights
    return np.mean(np.log1p(np.exp(z)) - y * z)


def mixture_likelihood(means, log_scales, logits, x):
    z = (x[:, None, :] - means) * np.exp(-log_scales)
    densities = -0.5 * np.sum(z * z, axis=-1) - np.sum(log_scales, axis=-1) - math.log(2 * math.pi)
    return -np.mean(log_sum_exp(densities + logits)) + log_sum_exp(logits)


def pair_energy(points):
    squares = np.sum((points[:, None, :] - points) ** 2, axis=-1) + 0.1
    return np.mean(1 / np.sqrt(squares))


STEPS = 1000


def diffusion(rate, u, target):
    v, n = u.copy(), len(u)
    for _ in range(STEPS):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                v[i, j] = u[i, j] + rate * (
                    u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
                )
        u, v = v, u
    return np.sum((u - target) ** 2)


def diffusion_by_scan(rate, u, target):
    from jax import lax

    def step(u, _):
        middle = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].set(middle + rate * (around - 4 * middle)), None

    return np.sum((lax.scan(step, u, length=STEPS)[0] - target) ** 2)


def normal(*shapes, scale=1.0):
    return lambda rng: [rng.standard_normal(shape, numpy.float32) * numpy.float32(scale) for shape in shapes]


def labelled(inputs, count, classes):
    return lambda rng: [*inputs(rng), rng.integers(classes, size=count)]


IMAGES, ROWS, HEADS = (16, 64, 28, 28), (2048, 768), (8, 512, 64)
WORKLOADS = {
    "layer_norm": (layer_norm, normal(ROWS, 768, 768, ROWS), 3),
    "batch_norm": (batch_norm, normal(IMAGES, (64, 1, 1), (64, 1, 1), IMAGES), 3),
    "gated_rms_norm": (gated_rms_norm, normal(ROWS, ROWS, 768, ROWS), 3),
    "cross_entropy": (cross_entropy, labelled(normal((1024, 4000)), 1024, 4000), 1),
    "attention": (attention, normal(HEADS, HEADS, HEADS, HEADS), 3),
    "mlp": (mlp, labelled(normal((784, 512), (512, 10), 512, (512, 784), scale=0.2), 512, 10), 3),
    "convolution": (convolution, normal(IMAGES, (64, 64, 3, 3), IMAGES, scale=0.2), 2),
    "logistic_likelihood": (logistic_likelihood, normal(100, (50_000, 100), 50_000, scale=0.3), 1),
    "mixture_likelihood": (mixture_likelihood, normal((16, 8), (16, 8), 16, (50_000, 8), scale=0.5), 3),
    "pair_energy": (pair_energy, normal((1500, 3)), 1),
    "diffusion": (diffusion, lambda rng: [numpy.float64(0.2), *rng.random((2, 128, 128))], 2),
}
