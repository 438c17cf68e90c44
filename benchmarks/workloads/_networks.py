"""PyTorch models for the `torch.compile` back end. Each entry of `NETWORKS` makes a model and its input."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional


def mlp():
    widths = 784, 1024, 512, 256
    layers = [x for a, b in pairwise(widths) for x in (nn.Linear(a, b), nn.LayerNorm(b), nn.GELU())]
    return nn.Sequential(*layers, nn.Linear(256, 10)), torch.randn(256, 784)


class Layer(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.first, self.second = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.inner, self.outer = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.inner(self.first(x)).split(width, -1)
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.outer(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.feed(self.second(x))


class Transformer(nn.Module):
    def __init__(self, words=1000, context=128, width=256, heads=4, layers=4):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(context, width)
        self.layers = nn.Sequential(*(Layer(width, heads) for _ in range(layers)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, words))

    def forward(self, tokens):
        return self.head(self.layers(self.words(tokens) + self.places(torch.arange(tokens.shape[1]))))


def transformer():
    return Transformer(), torch.randint(1000, (8, 128))


def unit(channels, filters, size, stride):
    return nn.Sequential(
        nn.Conv2d(channels, filters, size, stride, size // 2, bias=False), nn.BatchNorm2d(filters)
    )


class Residual(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        stride = filters // channels
        self.main = nn.Sequential(unit(channels, filters, 3, stride), nn.ReLU(), unit(filters, filters, 3, 1))
        self.skip = unit(channels, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.main(x) + self.skip(x))


def resnet():
    """ResNet-18, on a batch of small images."""
    widths = 64, 64, 64, 128, 128, 256, 256, 512, 512
    stem = unit(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 100)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head), torch.randn(8, 3, 128, 128)


NETWORKS = {"mlp": mlp, "transformer": transformer, "resnet": resnet}
