"""Sorts sequences of digits with a stacked bidirectional LSTM.

    python examples/lstm.py

The data is synthetic: random digits. The first output is the least of all the inputs, so a network that read only
from left to right could not know it.
"""

import click

import brazier as bz
from brazier import nn, train
from brazier.data import DataLoader, TensorDataset
from brazier.nn import functional as F
from brazier.train import metrics

DIGITS = 10


class Sorter(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.embed = nn.Embedding(DIGITS, width)
        self.lstm = nn.LSTM(width, width, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(2 * width, DIGITS)

    def forward(self, digits: bz.Tensor) -> bz.Tensor:
        """Logits (batch, length, DIGITS) for `digits` (batch, length)."""
        features, _ = self.lstm(self.embed(digits))
        return self.head(features)


def sequences(count: int, length: int) -> TensorDataset:
    digits = bz.randint(DIGITS, (count, length))
    return TensorDataset(digits, digits.sort(dim=1).values)


def step(model: nn.Module, batch: list[bz.Tensor]) -> train.Output:
    digits, ordered = batch
    logits = model(digits)
    return train.SequenceOutput(F.cross_entropy(logits.flatten(0, 1), ordered.flatten()), logits, ordered)


@click.command(context_settings={"show_default": True})
@click.option("--length", type=click.IntRange(2), default=8, help="The digits in a sequence.")
@click.option("--epochs", type=click.IntRange(1), default=4)
@click.option("--folder", type=click.Path(file_okay=False), help="For logs and checkpoints. A run there is resumed.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
def main(length: int, epochs: int, folder: str | None, seed: int, device: str | None) -> None:
    """Train an LSTM to sort digits."""
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None
    bz.manual_seed(seed)
    training, validation = sequences(4096, length), sequences(512, length)
    batches, checks = DataLoader(training, batch_size=64, shuffle=True), DataLoader(validation, batch_size=64)

    model = Sorter()
    optimizer = bz.optim.Adam(model.parameters(), lr=0.01)
    learner = train.Learner(model, optimizer, step=step, metrics=[metrics.Accuracy()], folder=folder)
    click.echo(learner.fit(batches, checks, epochs=epochs, clip_norm=1.0, resume=folder is not None))

    digits, _ = validation[:3]
    with bz.no_grad():
        for given, answer in zip(digits.tolist(), model(digits).argmax(-1).tolist(), strict=True):
            click.echo(f"{given} -> {answer}")
    click.echo(f"Digits in the right place, in validation: {learner.evaluate(checks)['Accuracy']:.1%}")


if __name__ == "__main__":
    main()
