"""The throughput of several one-thread ranks against one such process, each on the whole batch of `gpt_train`.

The same ranks also run without averaging their gradients, which shows what the machine's cores and memory allow.
Each figure is the median steady step of the best round.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

import brazier as bz
from brazier import distributed as dist

WARM_STEPS = 5


def time_rank(options):
    import workloads  # It reads the environment.

    dist.init_process_group()
    if options.worker == "together":
        prepared = workloads.prepared
        workloads.prepared = lambda model: bz.nn.parallel.DistributedDataParallel(
            prepared(model), bucket_cap_mb=options.bucket_cap_mb
        )
    step, times = getattr(workloads, options.workload)(), []
    for number in range(WARM_STEPS + options.steps):
        if number == WARM_STEPS:
            dist.barrier()
        started = time.perf_counter()
        step()
        bz.synchronize()
        times.append(time.perf_counter() - started)
    dist.all_reduce(slowest := bz.tensor(statistics.median(times[WARM_STEPS:])), dist.ReduceOp.MAX)
    if dist.get_rank() == 0:
        print(slowest.item())


def seconds(ranks, way):
    env = os.environ | {"BENCH_CONTENDER": "brazier", "BENCH_DEVICE": "cpu", "BRAZIER_NUM_THREADS": "1"}
    brazier = [sys.executable, "-c", "from brazier._cli import main; main()"]
    command = [*brazier, "run", "-n", str(ranks), __file__, *sys.argv[1:], "--worker", way]
    return float(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", nargs="?", default="gpt_train", help="a `_train` workload of workloads.py")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--bucket-cap-mb", type=float)
    parser.add_argument("--worker", choices=["apart", "together"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        time_rank(options)
        return
    jobs = {
        "one process": (1, "apart"),
        f"{options.ranks} ranks, apart": (options.ranks, "apart"),
        f"{options.ranks} ranks, averaging": (options.ranks, "together"),
    }
    rounds = [{name: seconds(*job) for name, job in jobs.items()} for _ in range(options.rounds)]
    best = {name: min(each[name] for each in rounds) for name in jobs}
    for name, (ranks, _) in jobs.items():
        print(f"{name:22}step {best[name] * 1e3:8.1f} ms  throughput {ranks * best['one process'] / best[name]:5.2f}x")


if __name__ == "__main__":
    main()
