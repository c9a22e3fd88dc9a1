"""The two ways in which the smaller benchmarks take a time."""

import statistics
import time


def median_seconds(run, seconds):
    """Of as many calls as fit in `seconds`, and at least three."""
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def best_seconds(step, flush, wait, calls, bursts):
    """For one call, in the best of some bursts. A burst has one wait at its end."""
    best = float("inf")
    for _ in range(bursts):
        wait()
        started = time.perf_counter()
        for _ in range(calls):
            result = step()  # It is held, since nothing computes a result that was dropped.
            flush()
        wait()
        best = min(best, (time.perf_counter() - started) / calls)
        del result
    return best
