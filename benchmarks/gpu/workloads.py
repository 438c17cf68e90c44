"""The array workloads, at sizes that pass a GPU's cache and outlast the host's work for a call."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.catalogue import BUNDLED, Workload, workloads_in
from benchmarks.gpu import cooperative, hosted
from benchmarks.workloads.arrays import normal, uniform


def _logits_and_labels(rng: Any) -> list[Any]:
    return [rng.standard_normal((8192, 32000), dtype=np.float32), rng.integers(0, 32000, 8192)]


INPUTS = {
    "bias_gelu": normal((49152, 3072), 3072),
    "softmax": normal((131072, 1000)),
    "residual_layernorm": normal((131072, 768), (131072, 768), 768, 768),
    "batchnorm_nhwc": normal((512, 56, 56, 64), 64, 64),
    "adam_step": uniform(*[50_000_000] * 4),
    "cross_entropy": _logits_and_labels,
    "rotary_heads": normal((384, 512, 768), (512, 64), (512, 64)),
    "symmetrise": normal((12288, 12288)),
    "harris_corners": uniform((8192, 12288)),
    "nearest_centre": normal((500_000, 16), (64, 16)),
    "gravity": uniform((12288, 3), 12288),
    "haversine": uniform(*[30_000_000] * 4, dtype=np.float64),
    "dense_relu": normal((8192, 768), (768, 3072), 3072),
    "attention": normal(*[(32, 12, 512, 64)] * 3),
    "column_softmax": normal((10000, 10000)),
    "short_softmax": normal((10_000_000, 10)),
    "group_norm": normal((256, 256, 40, 40), 256, 256),
    "batchnorm_nchw": normal((512, 64, 56, 56), 64),
    "layernorm_backward": normal((131072, 768), (131072, 768), 768),
    "swiglu": normal((32768, 5632)),
    "max_pool": normal((256, 64, 112, 112)),
    "saturate": uniform((4320, 7680, 3), 3),
    "colour_blur": uniform((4320, 7680, 3)),
    "to_planes": uniform((768, 224, 224, 3), 3),
    "cosine_similarity": uniform(100_000_000, 100_000_000),
    "kernel_density": normal(12000, 30000),
    "padded_laplacian": normal((10000, 10000)),
    "row_argmax": normal((131072, 1000)),
    "group_norm_nhwc": normal((256, 56, 56, 128), 128),
    "batchnorm_backward": normal((262144, 384), (262144, 384), 384),
    "white_balance": uniform((4320, 7680, 3)),
    "downscale": uniform((8640, 7680, 3)),
    "upscale": uniform((2160, 7680, 3)),
    "chamfer_distance": normal((12000, 3), (15000, 3)),
    "matrix_vector": normal((12000, 12000), 12000),
    "two_layers": normal((32768, 256), (256, 1024), (1024, 256)),
    "odd_product": normal((3001, 2333), (2777, 2333), dtype=np.float64),
} | {name: inputs for name, (_, inputs) in (cooperative.WORKLOADS | hosted.WORKLOADS).items()}

# A deadline cuts off the end, so those that are most unlike the others come first.
_FILES = Path(cooperative.__file__), Path(hosted.__file__), BUNDLED / "arrays.py", BUNDLED / "variety.py"
WORKLOADS: dict[str, Workload] = {workload.name: workload for workload in workloads_in(_FILES)}

# Beside the contractions, these do too much with each element to keep up with memory.
_COMPUTE_BOUND = {
    "nearest_centre",
    "gravity",
    "haversine",
    "kernel_density",
    "chamfer_distance",
    "sort",
    "sort_rows",
}


def is_hosted(workload: Workload) -> bool:
    return workload.name in hosted.WORKLOADS


def is_memory_bound(workload: Workload) -> bool:
    return not (workload.is_contraction or workload.name in _COMPUTE_BOUND or is_hosted(workload))
