"""Learns to tell classes of images apart, from a folder that has a subfolder for each class.

    pip install "brazier-ml[examples]"
    python examples/image_folder.py pets  # pets/cat/1.jpg, pets/dog/2.png, ...

Without a folder, it learns which of scikit-learn's two photos a tile was cut from. They are by the Flickr users
danielbuechele (the temple) and vultilion (the flower), under CC BY 2.0.
"""

import itertools
import tempfile
from pathlib import Path

import click

import brazier as bz
from brazier import nn, train
from brazier.data import DataLoader, Subset, random_split
from brazier.nn import functional as F
from brazier.train import metrics
from brazier.vision import transforms as T
from brazier.vision.datasets import ImageFolder


def write_sample(root: Path, side: int = 40) -> Path:
    """The tiles do not overlap, so no pixel is in both training and validation."""
    from PIL import Image
    from sklearn.datasets import load_sample_image

    for name, file in (("temple", "china.jpg"), ("flower", "flower.jpg")):
        photo = load_sample_image(file)
        (root / name).mkdir()
        for top, left in itertools.product(*(range(0, length - side + 1, side) for length in photo.shape[:2])):
            Image.fromarray(photo[top : top + side, left : left + side]).save(root / name / f"{top}-{left}.png")
    return root


def load_images(root: Path, size: int) -> tuple[list[str], Subset, Subset]:
    """The classes, and the training and validation sets. The folder is opened twice, as only one set is augmented."""
    varied = ImageFolder(root, T.Compose([T.RandomResizedCrop(size, (0.5, 1)), T.RandomHorizontalFlip(), T.ToTensor()]))
    plain = ImageFolder(root, T.Compose([T.Resize(size), T.CenterCrop(size), T.ToTensor()]))
    if len(plain.classes) < 2 or len(plain) < 10:
        raise ValueError(f"{root} needs at least 2 classes and 10 images, and has {len(plain)} of {plain.classes}.")
    training, validation = random_split(plain, [0.8, 0.2], bz.Generator().manual_seed(0))
    return plain.classes, Subset(varied, training.indices), validation


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise([3, 16, 32, 64]):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


@click.command(context_settings={"show_default": True})
@click.argument("images", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--size", type=click.IntRange(16), default=32, help="The side that images are scaled to.")
@click.option("--epochs", type=click.IntRange(1), default=6)
@click.option("--folder", type=click.Path(file_okay=False), help="For logs and checkpoints. A run there is resumed.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
def main(images: Path | None, size: int, epochs: int, folder: str | None, seed: int, device: str | None) -> None:
    """Train a classifier on the subfolders of IMAGES."""
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None
    bz.manual_seed(seed)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            classes, training, validation = load_images(images or write_sample(Path(scratch)), size)
        except (OSError, ValueError) as error:
            raise click.ClickException(str(error)) from None
        click.echo(f"{len(training) + len(validation)} images of {', '.join(classes)}.")

        model = network(len(classes))
        optimizer = bz.optim.AdamW(model.parameters(), lr=2e-3)
        learner = train.Learner(model, optimizer, F.cross_entropy, metrics=[metrics.Accuracy()], folder=folder)
        batches, checks = DataLoader(training, batch_size=32, shuffle=True), DataLoader(validation, batch_size=32)
        click.echo(learner.fit(batches, checks, epochs=epochs, resume=folder is not None))
        click.echo(f"Accuracy on {len(validation)} validation images: {learner.evaluate(checks)['Accuracy']:.1%}")


if __name__ == "__main__":
    main()
