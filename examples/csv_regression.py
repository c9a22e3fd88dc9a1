"""Predicts one column of a CSV file from the others, and stops training when validation no longer improves.

    pip install "brazier-ml[examples]"
    python examples/csv_regression.py houses.csv --target price

Without a file, it uses the diabetes table that comes with scikit-learn, from "Least Angle Regression" (2004) by Bradley
Efron, Trevor Hastie, Iain Johnstone and Robert Tibshirani.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

import brazier as bz
from brazier import nn, train
from brazier.data import DataLoader, InMemoryDataset, TensorDataset
from brazier.nn import functional as F
from brazier.train import metrics


def write_sample(path: Path) -> Path:
    from sklearn.datasets import load_diabetes

    table = load_diabetes(scaled=False)
    header = ",".join([*table.feature_names, "progression"])
    np.savetxt(path, np.column_stack([table.data, table.target]), "%g", ",", header=header, comments="")
    return path


def read_table(path: Path, target: str | None) -> np.ndarray:
    """The numeric columns with the target last, of the rows that have a target."""
    rows = list(InMemoryDataset.from_csv(path))
    if len(rows) < 20:
        raise ValueError(f"{path} has {len(rows)} rows, too few to split in three.")
    target = target or list(rows[0])[-1]
    numeric = [name for name, value in rows[0].items() if isinstance(value, int | float)]
    if target not in numeric or len(numeric) < 2:
        raise ValueError(f'The target "{target}" and one more column must be numeric. These are: {numeric}.')
    features = [name for name in numeric if name != target]
    click.echo(f"Predicting {target} from the numeric columns: {', '.join(features)}.")
    table = np.array([[row[name] for name in [*features, target]] for row in rows], dtype=np.float32)
    return table[~np.isnan(table[:, -1])]


class Regressor(nn.Module):
    """Takes and gives the table's own units. The scales are buffers, so a checkpoint is all that prediction needs."""

    def __init__(self, table: np.ndarray) -> None:
        super().__init__()
        deviation = np.nanstd(table, axis=0)
        self.register_buffer("mean", bz.tensor(np.nanmean(table, axis=0)))
        self.register_buffer("scale", bz.tensor(np.where(deviation > 0, deviation, 1)))
        self.layers = nn.Sequential(nn.Linear(table.shape[1] - 1, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 1))

    def forward(self, features: bz.Tensor) -> bz.Tensor:
        standard = ((features - self.mean[:-1]) / self.scale[:-1]).nan_to_num()  # A gap becomes its column's mean.
        return self.layers(standard)[:, 0] * self.scale[-1] + self.mean[-1]


def step(model: Regressor, batch: list[bz.Tensor]) -> train.Output:
    features, targets = batch
    predictions, scale = model(features), model.scale[-1]
    return train.RegressionOutput(F.mse_loss(predictions / scale, targets / scale), predictions, targets)


def loader(table: np.ndarray, shuffle: bool = False) -> DataLoader:
    return DataLoader(TensorDataset(bz.tensor(table[:, :-1]), bz.tensor(table[:, -1])), batch_size=32, shuffle=shuffle)


@click.command(context_settings={"show_default": True})
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", help="The column to predict.  [default: the last]")
@click.option("--epochs", type=click.IntRange(1), default=100)
@click.option("--folder", type=click.Path(file_okay=False), help="For logs and checkpoints. A run there is resumed.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
def main(file: Path | None, target: str | None, epochs: int, folder: str | None, seed: int, device: str | None) -> None:
    """Train a regression model on the numeric columns of FILE."""
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None
    bz.manual_seed(seed)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            table = read_table(file or write_sample(Path(scratch, "diabetes.csv")), target)
        except ValueError as error:
            raise click.ClickException(str(error)) from None
        # The split ignores the seed, so that a resumed run never trains on what was held out.
        held_out, validation, *rest = np.array_split(np.random.default_rng(0).permutation(table), 5)
        training = np.concatenate(rest)

        model, scores = Regressor(training), [metrics.MeanAbsoluteError(name="MAE"), metrics.R2Score(name="R2")]
        optimizer = bz.optim.AdamW(model.parameters(), lr=3e-3)
        # Going back to the best epoch takes checkpoints, and so a folder.
        learner = train.Learner(model, optimizer, step=step, metrics=scores, folder=folder or scratch)
        stopping = train.EarlyStopping(patience=10)
        summary = learner.fit(
            loader(training, shuffle=True), loader(validation), epochs=epochs, early_stopping=stopping, resume=True
        )
        click.echo(summary)
        if best := summary.best():
            learner.restore(best.epoch)
    result, guess = learner.evaluate(loader(held_out)), np.abs(held_out[:, -1] - training[:, -1].mean()).mean()
    click.echo(f"Mean error on {len(held_out)} held-out rows: {result['MAE']:.4g}, or {guess:.4g} by guessing the mean")
    click.echo(f"R2 on them: {result['R2']:.2f}")


if __name__ == "__main__":
    main()
