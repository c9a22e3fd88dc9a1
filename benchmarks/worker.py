"""Measure one workload on one contender: `worker.py WORKLOAD SECONDS RESULT.npz`."""

import resource
import statistics
import sys
import time

import families
import framework
import numpy as np
import workloads

COLD_STEPS = 3


def timed(step):
    start = time.perf_counter()
    result = step()
    framework.synchronize()
    return time.perf_counter() - start, result


def main(name, seconds, path):
    step = getattr(workloads if hasattr(workloads, name) else families, name)()
    framework.synchronize()
    cold = 0.0
    for _ in range(COLD_STEPS):
        elapsed, result = timed(step)
        cold += elapsed
    sample = result.flatten()[:: max(1, result.numel() // 9973)].float().cpu().numpy().copy()
    del result
    times, deadline = [], time.perf_counter() + float(seconds)
    while len(times) < 6 or time.perf_counter() < deadline:
        times.append(timed(step)[0])
    peak = (
        framework.device_peak_bytes() if framework.ON_GPU else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    )
    np.savez(path, step=statistics.median(times[len(times) // 3 :]), cold=cold, peak=peak, sample=sample)


if __name__ == "__main__":
    main(*sys.argv[1:])
