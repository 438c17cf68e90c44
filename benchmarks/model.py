"""Times the sentence encoder of `examples/` beside PyTorch eager and ONNX Runtime, on the real weights.

It prints a Markdown table. The exit status is 1 if looptc's embeddings differ from a peer's by over 1e-4.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial

import numpy as np
from huggingface_hub import hf_hub_download

import looptc as lt
from benchmarks.process import child_environment
from benchmarks.report import table
from benchmarks.timing import round_seconds
from examples import sentence_embeddings as example

ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
# Batch sizes and lengths.
SHAPES = ((8, 128), (1, 16), (32, 32))
TOLERANCE = 1e-4


def pooled(states, mask):
    """The reference's last two steps: the mean over the tokens, scaled to length 1."""
    means = (states * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def with_looptc():
    return example.compile_whole(example.load(example.fetch(example.MODEL))[1])


def with_jit(hold=np.asarray):
    """The decorator alone, so the weights are read at each call. `hold` may make them constants."""
    folder = example.fetch(example.MODEL)
    weights = {name: hold(array) for name, array in example.load_file(folder / "model.safetensors").items()}
    return lt.kernel(example.encoder(weights, json.loads((folder / "config.json").read_text())))


def with_torch():
    import torch
    import transformers

    torch.set_grad_enabled(False)
    model = transformers.AutoModel.from_pretrained(example.fetch(example.MODEL), add_pooling_layer=False)
    return lambda ids, mask: pooled(model(torch.from_numpy(ids), torch.from_numpy(mask))[0].numpy(), mask)


def with_onnxruntime():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 0
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), options)

    def embed(ids, mask):
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}
        return pooled(session.run(None, inputs)[0], mask)

    return embed


OURS = {"looptc": with_looptc, "jit": with_jit, "jit, constant": partial(with_jit, lt.constant)}
ENGINES = {**OURS, "torch": with_torch, "onnxruntime": with_onnxruntime}


def tokens(batch, length):
    """Random words. The last sentence of a batch is padded, so that the mask counts."""
    mask = np.ones((batch, length), bool)
    mask[1:][-1:, length // 2 :] = False
    return np.random.default_rng(0).integers(1000, 30_000, mask.shape) * mask, mask


@cache
def _engine(name):
    return ENGINES[name]()


def _prepare(name):
    start = time.perf_counter()
    _engine(name)(*tokens(1, 4))
    return time.perf_counter() - start


def _round(name, shape, seconds):
    embed, arguments = _engine(name), tokens(*shape)
    return round_seconds(lambda: embed(*arguments), seconds), embed(*arguments)


def _measure(processes, shape, rounds, seconds):
    """Each engine's lowest median, and the largest difference between looptc's embeddings and another's."""
    turns = {name: [] for name in processes}
    for name in [*processes] * rounds:
        turns[name].append(processes[name].submit(_round, name, shape, seconds).result())
    ours, *theirs = (own[0][1] for own in turns.values())
    return [min(time for time, _ in own) for own in turns.values()], np.abs(np.array(theirs) - ours).max()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model", description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="turns for each engine (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.8, help="length of a turn (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds < 0:
        parser.error("--rounds must be at least 1, and --seconds at least 0")
    example.fetch(example.MODEL)
    with ExitStack() as stack:
        environment = child_environment(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.clear()
        os.environ.update(environment)
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in ENGINES}
        ready = {name: process.submit(_prepare, name).result() for name, process in processes.items()}
        results = [_measure(processes, shape, options.rounds, options.seconds) for shape in SHAPES]
    rows = (
        [
            f"{batch} x {length}",
            *(f"{t * 1e3:.1f}" for t in times),
            f"{min(times[len(OURS) :]) / times[0]:.2f}x",
            f"{gap:.1e}",
        ]
        for (batch, length), (times, gap) in zip(SHAPES, results, strict=True)
    )
    print(table(["ms for batch x length", *ENGINES, "best peer / looptc", "largest difference"], rows))
    seconds = ", ".join(f"{name} {ready[name]:.1f} s" for name in OURS)
    print(f"\nTo load the weights and compile, with an empty cache: {seconds}.")
    return int(not all(gap <= TOLERANCE for _, gap in results))


if __name__ == "__main__":
    sys.exit(main())
