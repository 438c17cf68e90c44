"""The functions of `models.py` as a PyTorch user writes them, with its own operators."""

import torch
import torch.nn.functional as F


def conv(x, w, stride=1):
    return F.conv2d(x, w, stride=stride, padding=w.shape[2] // 2)


def strided_conv(x, w):
    return conv(x, w, 2)


def depthwise(x, w):
    return F.conv2d(x, w[:, None], padding=w.shape[1] // 2, groups=len(w))


def int8_matmul(a, b):
    return torch._int_mm(a, b.T)


def causal_attention(q, k, v):
    return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def kv_append(cache, new, pos):
    cache[:, pos] = new
    return (cache[:, : pos + 1] @ new[:, :, None])[:, :, 0]


def mlp_train_step(x, y, w1, w2):
    h, rows = (x @ w1).relu_(), torch.arange(len(y))
    d = F.softmax(h @ w2, -1)
    loss = -d[rows, y].log().mean()
    d[rows, y] -= 1
    d /= len(y)
    dh = d @ w2.T * (h > 0)
    w2.addmm_(h.T, d, alpha=-0.01)
    w1.addmm_(x.T, dh, alpha=-0.01)
    return loss


def resnet18(x, p):
    def unit(x, u, stride):
        return torch.addcmul(u[2], conv(x, u[0], stride), u[1])

    x = F.max_pool2d(unit(x, p["stem"], 2).relu_(), 3, 2, 1)
    for b in p["blocks"]:
        down = len(b) == 3
        y = unit(unit(x, b[0], 2 if down else 1).relu_(), b[1], 1)
        x = y.add_(unit(x, b[2], 2) if down else x).relu_()
    return x.mean((2, 3)) @ p["fc"]


def norm(x):
    return F.layer_norm(x, x.shape[-1:])


def gpt(x, first, kc, vc, p):
    """The rows of `x` are the tokens from position `first`."""
    n, heads = len(x), kc.shape[1]
    for layer, w in enumerate(p["layers"]):
        q, k, v = (norm(x) @ w["qkv"]).reshape(n, 3, heads, -1).permute(1, 2, 0, 3)
        kc[layer, :, first : first + n], vc[layer, :, first : first + n] = k, v
        known = (cache[None, layer, :, : first + n] for cache in (kc, vc))
        a = F.scaled_dot_product_attention(q[None], *known, is_causal=n > 1)[0]
        x = torch.addmm(x, a.transpose(0, 1).reshape(n, -1), w["o"])
        x = torch.addmm(x, F.gelu(norm(x) @ w["up"], approximate="tanh"), w["down"])
    return p["wte"] @ norm(x[-1])


def gpt_decode(token, pos, kc, vc, p):
    return gpt((p["wte"][token] + p["wpe"][pos])[None], pos, kc, vc, p)


def gpt_prefill(tokens, kc, vc, p):
    return gpt(p["wte"][tokens] + p["wpe"][: len(tokens)], 0, kc, vc, p)
