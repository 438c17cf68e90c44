"""Convolutions and models in plain NumPy. `_models_torch.py` has each with PyTorch's own operators."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def windows(x, k, stride, pad, value=0.0):
    if pad:
        x = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)), constant_values=value)
    return sliding_window_view(x, (k, k), axis=(2, 3))[:, :, ::stride, ::stride]


def conv(x, w, stride=1):
    k = w.shape[2]
    return np.einsum("nchwij,fcij->nfhw", windows(x, k, stride, k // 2), w, optimize=True)


def strided_conv(x, w):
    return conv(x, w, 2)


def depthwise(x, w, stride=1):
    k = w.shape[1]
    return np.einsum("nchwij,cij->nchw", windows(x, k, stride, k // 2), w)


def max_pool(x):
    return windows(x, 3, 2, 1, -np.inf).max(axis=(4, 5))


def int8_matmul(a, b):
    return a.astype(np.int32) @ b.astype(np.int32).T


def resnet18(x, p):
    def unit(x, u, stride):
        return conv(x, u[0], stride) * u[1] + u[2]

    x = max_pool(np.maximum(unit(x, p["stem"], 2), 0))
    for b in p["blocks"]:
        down = len(b) == 3
        y = unit(np.maximum(unit(x, b[0], 2 if down else 1), 0), b[1], 1)
        x = np.maximum(y + (unit(x, b[2], 2) if down else x), 0)
    return x.mean(axis=(2, 3)) @ p["fc"]


LAYERS, WIDTH, HEADS, CONTEXT, WORDS = 6, 384, 6, 1024, 8192


def norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-05)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def gpt_decode(token, pos, kc, vc, p):
    """One token. kc and vc are [layers, heads, context, width of a head] and are written in place."""
    x = p["wte"][token] + p["wpe"][pos]
    for layer, w in enumerate(p["layers"]):
        q, k, v = (norm(x) @ w["qkv"]).reshape(3, HEADS, -1)
        kc[layer, :, pos] = k
        vc[layer, :, pos] = v
        a = softmax(np.einsum("hd,htd->ht", q, kc[layer, :, : pos + 1]) * 0.125)
        x = x + np.einsum("ht,htd->hd", a, vc[layer, :, : pos + 1]).reshape(-1) @ w["o"]
        x = x + gelu(norm(x) @ w["up"]) @ w["down"]
    return p["wte"] @ norm(x)


def gpt_prefill(tokens, kc, vc, p):
    n = len(tokens)
    x = p["wte"][tokens] + p["wpe"][:n]
    causal = np.arange(n)[:, None] >= np.arange(n)
    for layer, w in enumerate(p["layers"]):
        q, k, v = (norm(x) @ w["qkv"]).reshape(n, 3, HEADS, -1).transpose(1, 2, 0, 3)
        kc[layer, :, :n] = k
        vc[layer, :, :n] = v
        a = softmax(np.where(causal, q @ k.mT * 0.125, -np.inf))
        x = x + (a @ v).transpose(1, 0, 2).reshape(n, WIDTH) @ w["o"]
        x = x + gelu(norm(x) @ w["up"]) @ w["down"]
    return p["wte"] @ norm(x[-1])


def kv_append(cache, new, pos):
    cache[:, pos] = new
    return np.einsum("hd,htd->ht", new, cache[:, : pos + 1])


def causal_attention(q, k, v):
    n = q.shape[-2]
    return softmax(np.where(np.arange(n)[:, None] >= np.arange(n), q @ k.mT * 0.125, -np.inf)) @ v


def mlp_train_step(x, y, w1, w2):
    """Hand-written backward pass, with SGD in place."""
    h = np.maximum(x @ w1, 0)
    d = softmax(h @ w2)
    loss = -np.log(d[np.arange(len(y)), y]).mean()
    d[np.arange(len(y)), y] -= 1
    d /= len(y)
    dh = d @ w2.T * (h > 0)
    w2 -= 0.01 * (h.T @ d)
    w1 -= 0.01 * (x.T @ dh)
    return loss


def normal(rng, *shape, scale=1.0):
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


def resnet_weights(rng):
    def unit(filters, channels, k):
        weights = normal(rng, filters, channels, k, k, scale=(channels * k * k) ** -0.5)
        return weights, 1 + normal(rng, filters, 1, 1, scale=0.1), normal(rng, filters, 1, 1, scale=0.1)

    widths = 64, 64, 64, 128, 128, 256, 256, 512, 512
    blocks = [
        [unit(f, c, 3), unit(f, f, 3), *([unit(f, c, 1)] if f != c else [])] for c, f in pairwise(widths)
    ]
    return {"stem": unit(64, 3, 7), "blocks": blocks, "fc": normal(rng, 512, 1000, scale=0.05)}


def gpt_state(rng):
    """The caches of keys and of values, and the weights."""
    shapes = {"qkv": (1, 3), "o": (1, 1), "up": (1, 4), "down": (4, 1)}
    layers = [
        {
            name: normal(rng, a * WIDTH, b * WIDTH, scale=(a * WIDTH) ** -0.5)
            for name, (a, b) in shapes.items()
        }
        for _ in range(LAYERS)
    ]
    embeddings = {"wte": normal(rng, WORDS, WIDTH, scale=0.1), "wpe": normal(rng, CONTEXT, WIDTH, scale=0.1)}
    caches = (normal(rng, LAYERS, HEADS, CONTEXT, WIDTH // HEADS) for _ in range(2))
    return [*caches, embeddings | {"layers": layers}]


def image_and_filters(image, filters):
    return lambda rng: [normal(rng, *image), normal(rng, *filters, scale=0.05)]


def training_state(rng):
    weights = normal(rng, 784, 512, scale=0.03), normal(rng, 512, 10, scale=0.03)
    return [normal(rng, 256, 784), np.arange(256) % 10, *weights]


WORKLOADS = {
    "conv3x3_64_56": (conv, image_and_filters((1, 64, 56, 56), (64, 64, 3, 3))),
    "conv3x3_256_14": (conv, image_and_filters((1, 256, 14, 14), (256, 256, 3, 3))),
    "conv3x3_batch8": (conv, image_and_filters((8, 128, 28, 28), (128, 128, 3, 3))),
    "conv1x1": (conv, image_and_filters((1, 256, 56, 56), (64, 256, 1, 1))),
    "conv3x3_stride2": (strided_conv, image_and_filters((1, 64, 56, 56), (128, 64, 3, 3))),
    "conv7x7_stem": (strided_conv, image_and_filters((1, 3, 224, 224), (64, 3, 7, 7))),
    "depthwise3x3": (depthwise, image_and_filters((1, 144, 56, 56), (144, 3, 3))),
    "depthwise7x7": (depthwise, image_and_filters((1, 384, 14, 14), (384, 7, 7))),
    "int8_matmul": (int8_matmul, lambda rng: list(rng.integers(-128, 128, (2, 512, 512), np.int8))),
    "causal_attention": (causal_attention, lambda rng: list(normal(rng, 3, 6, 1024, 64))),
    "kv_append": (kv_append, lambda rng: [normal(rng, 32, 4096, 128), normal(rng, 32, 128), 10]),
    "mlp_train_step": (mlp_train_step, training_state),
    "resnet18": (resnet18, lambda rng: [normal(rng, 1, 3, 224, 224), resnet_weights(rng)]),
    "gpt_decode": (gpt_decode, lambda rng: [5, 100, *gpt_state(rng)]),
    "gpt_prefill": (gpt_prefill, lambda rng: [np.arange(128), *gpt_state(rng)]),
}
