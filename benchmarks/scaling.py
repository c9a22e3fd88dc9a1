"""What ten times the data costs on the CPU, as a ratio. Both sizes are too large for the processor's caches."""

import time

import brazier as bz
from brazier.nn import functional as F

ROWS, COLUMNS, ROUNDS = 160_000, 256, 5


def gradient(x):
    return bz.grad(lambda y: F.layer_norm(y, (COLUMNS,)).tanh().sum())(x)


WORKLOADS = {
    "elementwise": lambda x: F.silu(x) * x + 1,
    "softmax": lambda x: x.softmax(1),
    "column sums": lambda x: x.sum(0),
    "scan": lambda x: x.cumsum(1),
    "lookup": lambda x: x[bz.arange(len(x)) * 7919 % len(x)],
    "product": lambda x: x @ x[:COLUMNS],
    "gradient": gradient,
}


def seconds(workload, x):
    """The best round, in processor time, which other programs disturb less than they do a clock."""
    rounds = []
    for _ in range(ROUNDS):
        started = time.process_time()
        result = workload(x)
        bz.synchronize()
        rounds.append(time.process_time() - started)
        del result
    return min(rounds)


def main():
    bz.set_default_device("cpu")
    small, large = bz.randn(ROWS, COLUMNS), bz.randn(10 * ROWS, COLUMNS)
    bz.synchronize()
    for name, workload in WORKLOADS.items():
        print(f"{name:16}{seconds(workload, large) / seconds(workload, small):5.1f}x")


if __name__ == "__main__":
    main()
