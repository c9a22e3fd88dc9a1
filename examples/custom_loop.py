"""One training loop, written twice: on its own, and as a `Strategy` of the learner with a display of its own.

    python examples/custom_loop.py

The loop is sharpness-aware minimisation (Foret and others, 2021), which takes two passes over each batch, and so does
not fit the learner's default one. The data is synthetic: points on two spirals. Both versions reach the same weights.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

import brazier as bz
from brazier import nn, train
from brazier.data import DataLoader, TensorDataset
from brazier.nn import functional as F
from brazier.train import metrics


def prepare(seed: int) -> tuple[nn.Module, bz.optim.Optimizer, DataLoader]:
    bz.manual_seed(seed)
    arms, radii = bz.arange(512) % 2, 0.3 + 2 * bz.rand(512)
    angles = 3 * radii + bz.pi * arms
    points = bz.stack([angles.cos(), angles.sin()], dim=1) * radii[:, None] + 0.05 * bz.randn(512, 2)
    model = nn.Sequential(nn.Linear(2, 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 2))
    batches = DataLoader(TensorDataset(points, arms), batch_size=32, shuffle=True)
    return model, bz.optim.Adam(model.parameters(), lr=0.01), batches


@contextmanager
def uphill(model: nn.Module, loss: bz.Tensor, distance: float = 0.02) -> Iterator[None]:
    """Moves the weights for a while to where the loss is worse. A gradient from there leads to flatter minima."""
    weights = list(model.parameters())
    slopes, originals = bz.autograd.grad(loss, weights), [weight.detach().clone() for weight in weights]
    with bz.no_grad():
        norm = sum(slope.square().sum() for slope in slopes).sqrt() + 1e-12
        for weight, slope in zip(weights, slopes, strict=True):
            weight += distance / norm * slope
    yield
    with bz.no_grad():
        for weight, original in zip(weights, originals, strict=True):
            weight.copy_(original)


def plain_loop(model: nn.Module, optimizer: bz.optim.Optimizer, batches: Iterable, epochs: int) -> None:
    for epoch in range(1, epochs + 1):
        accuracy = metrics.Accuracy()
        for points, arms in batches:
            logits = model(points)
            with uphill(model, F.cross_entropy(logits, arms)):
                F.cross_entropy(model(points), arms).backward()
            optimizer.step()
            optimizer.zero_grad()
            accuracy.update(logits.detach(), arms)
        # Reading a value waits for the device, so it is done once an epoch.
        click.echo(f"epoch {epoch:2}  {accuracy.compute():.1%}")


class SharpnessAware(train.Strategy):
    """The same loop. The run's two iterators add validation, logs, checkpoints and a clean stop on Ctrl-C."""

    def fit(self, run: train.Run) -> None:
        for _ in run.epochs():
            for (batch,) in run.updates():
                output = run.forward(batch)
                with uphill(run.learner.model, output.loss):
                    run.backward(run.forward(batch).loss)
                run.clip()
                run.optimize()
                run.record(output, len(batch[0]))


class Bars(train.Renderer):
    def show(self, progress: train.Progress, record: train.Record) -> None:
        if record.is_final:
            accuracy = record.values["Accuracy"]
            click.echo(f"epoch {progress.epoch:2}  {'#' * round(40 * accuracy):.<40}  {accuracy:.1%}")


@click.command(context_settings={"show_default": True})
@click.option("--epochs", type=click.IntRange(1), default=12)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
def main(epochs: int, seed: int, device: str | None) -> None:
    """Run one loop without the learner, and then inside it."""
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None

    click.echo("Training accuracy without the learner:")
    first, optimizer, batches = prepare(seed)
    plain_loop(first, optimizer, batches, epochs)

    click.echo("With it:")
    second, optimizer, batches = prepare(seed)
    learner = train.Learner(second, optimizer, F.cross_entropy, metrics=[metrics.Accuracy()])
    learner.fit(batches, epochs=epochs, strategy=SharpnessAware(), renderer=Bars())

    gap = max((a - b).abs().max().item() for a, b in zip(first.parameters(), second.parameters(), strict=True))
    click.echo(f"Largest difference between the two models' weights: {gap:.2g}")


if __name__ == "__main__":
    main()
