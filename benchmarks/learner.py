"""What the learner adds to a loop written by hand, on the model and the batches of `mlp_train`."""

import io
import os
import statistics
import time

import brazier as bz
from brazier import train
from brazier.nn import functional as F

STEPS, ROUNDS = 50, 30


def main():
    os.environ.update(BENCH_CONTENDER="brazier", BENCH_DEVICE=str(bz.get_default_device()))
    from framework import integers, normal, prepared, size  # It reads the environment.
    from models import mlp

    width, batch = size((512, 256), (2048, 4096))
    model = prepared(mlp(784, width, width, 10))
    optimizer = bz.optim.AdamW(model.parameters(), lr=1e-6)
    batches = [(normal(batch, 784), integers(10, batch)) for _ in range(2)] * (STEPS // 2)

    def by_hand():
        for x, y in batches:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()

    def with_learner(*metrics):
        learner = train.Learner(model, optimizer, F.cross_entropy, metrics=metrics)
        return lambda: learner.fit(batches, renderer=train.CliRenderer(file=io.StringIO()))

    loops = {"by hand": by_hand, "learner": with_learner(), "with Accuracy": with_learner(train.metrics.Accuracy())}
    seconds = {name: [] for name in loops}
    for _ in range(1 + ROUNDS):
        for name, loop in loops.items():
            started = time.perf_counter()
            loop()
            bz.synchronize()
            seconds[name].append(time.perf_counter() - started)
    for name, times in seconds.items():
        added = statistics.median(a / b - 1 for a, b in zip(times[1:], seconds["by hand"][1:], strict=True))
        print(f"{name:16}{statistics.median(times[1:]) / STEPS * 1e3:8.3f} ms a step  {added:+.1%}")


if __name__ == "__main__":
    main()
