"""A workload on a `brazier serve` process over loopback, beside the same device in the program's own process.

Each figure is the median steady step of the best round. Every step ends with a wait.
"""

import argparse
import os
import re
import secrets
import statistics
import subprocess
import sys
import time

WARM_STEPS = 5


def time_steps(options):
    import workloads  # It reads the environment.

    import brazier as bz

    step, times = getattr(workloads, options.workload)(), []
    link = getattr(bz.empty(0, device=os.environ["BENCH_DEVICE"]).device._backend, "link", None)
    for _ in range(WARM_STEPS + options.steps):
        started, trips = time.perf_counter(), link.round_trips if link else 0
        step()
        bz.synchronize()
        times.append(time.perf_counter() - started)
    print(statistics.median(times[WARM_STEPS:]), link.round_trips - trips if link else 0)


def measure(device):
    env = os.environ | {"BENCH_CONTENDER": "brazier", "BENCH_DEVICE": device}
    words = subprocess.check_output([sys.executable, __file__, *sys.argv[1:], "--worker"], env=env).split()
    return float(words[-2]), int(words[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", nargs="?", default="gpt_train", help="one of workloads.py")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        time_steps(options)
        return
    os.environ["BRAZIER_TOKEN"] = secrets.token_hex()
    command = [sys.executable, "-c", "from brazier._cli import main; main()", "serve", "--device", "cpu", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            address = re.search(r"ws://\S+", server.stdout.readline())[0]
            rounds = [(measure("cpu"), measure(address)) for _ in range(options.rounds)]
        finally:
            server.terminate()
    (local, _), (remote, trips) = map(min, zip(*rounds, strict=True))
    print(f"local {local * 1e3:.2f} ms, remote {remote * 1e3:.2f} ms: {remote / local:.2f}x; round trips: {trips}")


if __name__ == "__main__":
    main()
