#!/usr/bin/env python
"""Brazier beside its peers on the same model code, in one run.

The contenders take turns for a few rounds, each in its own process, and each result is checked against PyTorch eager.
step: the median steady step of the best round. cold: the first three steps with empty compile caches. peak: the
process's resident memory on the CPU, allocated memory on a GPU. A ratio is the peer's time over Brazier's: above 1,
Brazier is faster.
The CPU runs float32; a GPU runs larger sizes in bfloat16. Needs torch, and onnx and onnxruntime on the CPU.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

MODELS = [
    "tiny_train",
    "mlp_train",
    "resnet_train",
    "gpt_train",
    "rnn_train",
    "resnet50_infer",
    "bert_infer",
    "gpt2_decode",
]
KERNELS = ["gelu_by_hand", "softmax_by_hand", "matmul", "attention"]
FAMILIES = ["mobile_infer", "mobile_train", "llama_train", "unet_train", "odd_train", "varying_lengths"]
IN_BFLOAT16 = ["bert_bfloat16", "autocast_train"]
FAMILIES += IN_BFLOAT16
CONTENDERS = ["eager", "compile", "graphs", "onnxruntime", "numpy", "brazier"]  # graphs: torch.compile with CUDA graphs
CACHE_SETTINGS = ["BRAZIER_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"]


def takes_part(contender, workload, on_gpu):
    return {
        "graphs": on_gpu and workload in MODELS + FAMILIES and workload not in ("gpt2_decode", "varying_lengths"),
        "onnxruntime": not on_gpu and workload.endswith("_infer"),
        "numpy": not on_gpu and workload == "matmul",
    }.get(contender, True)


def measure(contender, workload, options, folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env |= dict.fromkeys(CACHE_SETTINGS, str(Path(folder, contender)))
    env |= {"BENCH_CONTENDER": contender, "BENCH_DEVICE": options.device}
    path = Path(folder, "result.npz")
    command = [sys.executable, str(Path(__file__).with_name("worker.py")), workload, str(options.seconds), str(path)]
    process = subprocess.run(command, env=env, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError((process.stderr.strip().splitlines() or [f"exit {process.returncode}"])[-1][:150])
    with np.load(path) as result:
        return {name: result[name].tolist() for name in result.files}


def compare(workload, options):
    on_gpu = options.device.startswith("cuda")
    runs = {c: [] for c in CONTENDERS if c in {"eager", *options.contenders} and takes_part(c, workload, on_gpu)}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(options.rounds or (1 if on_gpu else 3)):
            for contender in list(runs):
                try:
                    runs[contender].append(measure(contender, workload, options, folder))
                    sample, expected = np.array(runs[contender][-1]["sample"]), runs["eager"][0]["sample"]
                    distance = np.linalg.norm(sample - expected) / np.linalg.norm(expected)
                    if not distance < (4e-2 if on_gpu or workload in IN_BFLOAT16 else 1e-3):
                        raise RuntimeError(f"WRONG RESULT, relative error {distance:.1e}")
                except RuntimeError as error:
                    print(f"{workload:16}{contender:12}{error}", flush=True)
                    if contender == "eager":
                        return {}
                    del runs[contender]
    results = {}
    for contender, rounds in runs.items():
        step, cold, peak = min(run["step"] for run in rounds), rounds[0]["cold"], rounds[0]["peak"]
        results[contender] = {"step": step, "cold": cold, "peak": peak}
        print(
            f"{workload:16}{contender:12}step {step * 1e3:9.3f} ms  cold {cold:6.2f} s  peak {peak / 2**20:6.0f} MiB",
            flush=True,
        )
    return results


def ratios(results):
    """Speed-up over PyTorch eager and over the fastest peer; zero where Brazier failed."""
    if "brazier" not in results:
        return 0.0, 0.0
    best = min(result["step"] for contender, result in results.items() if contender != "brazier")
    return results["eager"]["step"] / results["brazier"]["step"], best / results["brazier"]["step"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=MODELS + KERNELS)
    parser.add_argument("--families", dest="more", action="store_true", help="run the workloads of families.py instead")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--contenders", type=lambda text: text.split(","), default=CONTENDERS)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--rounds", type=int, help="default: 3 on the CPU, where neighbours add noise; 1 on a GPU")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    table = {workload: compare(workload, options) for workload in (FAMILIES if options.more else options.workloads)}
    if options.json:
        options.json.write_text(json.dumps(table, indent=1))
    if "brazier" not in options.contenders:
        return 0
    speedups = {workload: ratios(results) for workload, results in table.items()}
    for workload, (eager, best) in speedups.items():
        print(f"{workload:16}{eager:6.2f}x eager {best:6.2f}x best peer")
    if not all(eager for eager, _ in speedups.values()):
        print("some workloads failed")
        return 1
    models = [speedups[name] for name in MODELS if name in speedups] or list(speedups.values())
    eager, best = (statistics.geometric_mean(column) for column in zip(*models, strict=True))
    print(f"geometric mean of the models: {eager:.2f}x eager, {best:.2f}x best peer")
    return 0


if __name__ == "__main__":
    sys.exit(main())
