#!/usr/bin/env python
"""The ONNX file of all-MiniLM-L6-v2 on Brazier and on ONNX Runtime, on the CPU, in one run.

It checks that they agree at several lengths, and then times them in turns at batch 8, length 128, from NumPy arrays to
a NumPy array. A time is the median call of the best round. The ratio is ONNX Runtime's time over Brazier's: above 1,
Brazier is faster. Needs onnx, onnxruntime and huggingface_hub, and downloads 90 MB.
"""

import argparse
import functools
import sys
import time

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from timing import median_seconds

import brazier as bz

CHECKED_SIZES = [(1, 1), (1, 7), (2, 33), (3, 100), (1, 512), (8, 128)]
TIMED_SIZE = (8, 128)
TOLERANCE = 1e-4
VOCABULARY = 30522
#: Seconds between turns, in which the last contender's idle threads stop spinning.
PAUSE = 0.5


def batch_of(rng, size, length):
    """Random tokens. Every row but the first is padded."""
    lengths = np.append(length, rng.integers(1, length + 1, size - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    tokens = rng.integers(1, VOCABULARY, mask.shape) * mask
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def contenders(path):
    model = bz.onnx.load(path, device="cpu")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = bz.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return {
        "onnxruntime": lambda inputs: session.run(None, inputs)[0],
        "brazier": bz.no_grad()(lambda inputs: model(**inputs).numpy()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a turn")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    runs, rng = contenders(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), np.random.default_rng(0)

    for size, length in CHECKED_SIZES:
        inputs = batch_of(rng, size, length)
        actual, expected = runs["brazier"](inputs), runs["onnxruntime"](inputs)
        difference = np.abs(actual - expected).max() if actual.shape == expected.shape else np.inf
        print(f"batch {size}, length {length:3}: the largest difference is {difference:.1e}", flush=True)
        if not difference <= TOLERANCE:
            sys.exit(f"WRONG RESULT: the tolerance is {TOLERANCE:g}")

    inputs, best = batch_of(rng, *TIMED_SIZE), dict.fromkeys(runs, np.inf)
    for _ in range(options.rounds):
        for name, run in runs.items():
            time.sleep(PAUSE)
            best[name] = min(best[name], median_seconds(functools.partial(run, inputs), options.seconds))
    times = ", ".join(f"{name} {seconds * 1e3:.1f} ms" for name, seconds in best.items())
    print(f"batch {TIMED_SIZE[0]}, length {TIMED_SIZE[1]}, {bz.get_num_threads()} threads: {times}")
    print(f"ratio {best['onnxruntime'] / best['brazier']:.2f}")


if __name__ == "__main__":
    main()
