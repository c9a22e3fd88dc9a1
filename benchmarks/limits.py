"""How near a device comes to the machine's limits: the memory's bandwidth and, on the CPU, the number of cores."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from compare import measure
from timing import best_seconds

import brazier as bz

ROUNDS, BURSTS = 3, 30
#: `gpt2_decode` reads all its float32 weights but the position table, for the prompt and for each of 32 tokens.
DECODED_BYTES = 33 * 4 * (50257 * 768 + 12 * (12 * 768 * 768 + 13 * 768) + 2 * 768)


def read_bandwidth(threads):
    """Bytes a second: the better of NumPy's and Brazier's, on 1 GiB."""
    parts, whole = np.ones((threads, (1 << 28) // threads), np.float32), bz.ones(1 << 16, 1 << 12, device="cpu").clone()
    bz.synchronize()
    best = float("inf")
    with ThreadPoolExecutor(threads) as pool:
        for read in [lambda: list(pool.map(np.max, parts)), lambda: whole.sum(1).numpy()] * 5:
            started = time.perf_counter()
            read()
            best = min(best, time.perf_counter() - started)
    return parts.nbytes / best


def seconds(workload, threads, folder):
    os.environ["BRAZIER_NUM_THREADS"] = str(threads)
    return measure("brazier", workload, argparse.Namespace(device="cpu", seconds=2.0), folder)["step"]


def on_gpu(device):
    """The fused kernels beside the driver's own copy of as many bytes: one call at a time, and 20 in a row."""
    os.environ.update(BENCH_CONTENDER="brazier", BENCH_DEVICE=device)
    import torch
    import workloads

    source = torch.zeros(workloads.rows()[0].shape, dtype=torch.bfloat16, device=device)
    target = torch.empty_like(source)
    copies = {
        calls: best_seconds(lambda: target.copy_(source), lambda: None, torch.cuda.synchronize, calls, BURSTS)
        for calls in (1, 20)
    }
    for workload in ("gelu_by_hand", "softmax_by_hand"):
        step = getattr(workloads, workload)()
        for calls, copy in copies.items():
            own = best_seconds(step, bz.flush, bz.synchronize, calls, BURSTS)
            print(f"{workload:16}{calls:3} in a row: {own * 1e3:.3f} ms, a copy {copy * 1e3:.3f} ms: {copy / own:.0%}")


def optimizer_on_gpu(device):
    """AdamW's step for GPT-2's float32 tensors, beside PyTorch's kernel that takes many tensors in a launch."""
    import torch

    layer = [(2304, 768), (2304,), (768, 768), (3072, 768), (3072,), (768, 3072), *[(768,)] * 6]
    shapes = [(50257, 768), (1024, 768), (768,), (768,), *layer * 12]

    def step_of(library, **options):
        weights = [library.nn.Parameter(library.randn(shape, device=device)) for shape in shapes]
        for weight in weights:
            weight.grad = library.randn_like(weight)
        return library.optim.AdamW(weights, **options).step

    theirs = best_seconds(step_of(torch, fused=True), lambda: None, torch.cuda.synchronize, 20, 5)
    own = best_seconds(step_of(bz), bz.flush, bz.synchronize, 20, 5)
    print(f"{'AdamW':16} 20 in a row: {own * 1e3:.3f} ms, fused in PyTorch {theirs * 1e3:.3f} ms: {theirs / own:.2f}x")


def on_cpu():
    threads = bz.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        rounds = [(read_bandwidth(threads), seconds("gpt2_decode", threads, folder)) for _ in range(ROUNDS)]
        limit, rate = max(each for each, _ in rounds), DECODED_BYTES / min(each for _, each in rounds)
        print(f"{'gpt2_decode':16}{rate / 1e9:5.1f} of {limit / 1e9:.1f} GB/s: {rate / limit:.0%}")
        for workload in ("gpt_train", "resnet50_infer"):
            alone, together = np.min([[seconds(workload, n, folder) for n in (1, threads)] for _ in range(ROUNDS)], 0)
            print(f"{workload:16}{alone / together:5.2f}x on {threads} threads against one")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    if device == "cpu":
        on_cpu()
    else:
        on_gpu(device)
        optimizer_on_gpu(device)
