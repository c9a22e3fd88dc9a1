"""Says what a photo shows, with a ResNet-50 that was trained on ImageNet.

    pip install "brazier-ml[examples]"
    python examples/resnet.py photo.jpg

The weights were published for PyTorch, which is not needed to read them. Without a photo, a sample is used.
"""

import json
from importlib import resources
from pathlib import Path

import click
import numpy as np

import brazier as bz
from brazier import nn
from brazier.nn import functional as F

REPOSITORY = "timm/resnet50.a1_in1k"
#: That repository does not name ImageNet's classes, and this one's configuration does.
LABELS_REPOSITORY = "microsoft/resnet-50"

# How the model's authors prepare a photo.
SHORT_SIDE, CROP = 235, 224
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


# The layers' attributes are named as in the published checkpoint.
class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * width
        self.conv1 = nn.Conv2d(inputs, width, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, outputs, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if inputs != outputs or stride != 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: bz.Tensor) -> bz.Tensor:
        y = F.relu(self.bn1(self.conv1(x)))
        y = F.relu(self.bn2(self.conv2(y)))
        return F.relu(self.bn3(self.conv3(y)) + self.downsample(x))


def stage(inputs: int, width: int, blocks: int, stride: int) -> nn.Sequential:
    rest = (Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))
    return nn.Sequential(Bottleneck(inputs, width, stride), *rest)


class ResNet(nn.Module):
    def __init__(self, blocks: tuple[int, ...] = (3, 4, 6, 3), width: int = 64, classes: int = 1000) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.layer1 = stage(width, width, blocks[0], stride=1)
        self.layer2 = stage(4 * width, 2 * width, blocks[1], stride=2)
        self.layer3 = stage(8 * width, 4 * width, blocks[2], stride=2)
        self.layer4 = stage(16 * width, 8 * width, blocks[3], stride=2)
        self.fc = nn.Linear(32 * width, classes)

    def forward(self, images: bz.Tensor) -> bz.Tensor:
        """The logits (batch, classes) of `images` (batch, 3, height, width)."""
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(images))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def load_model(path: str) -> ResNet:
    """A model with the weights of a published checkpoint, on the default device."""
    model = nn.utils.skip_init(ResNet)
    bz.store.load_module(model, path)
    return model.eval()


def read_photo(path: Path) -> bz.Tensor:
    """The middle of a photo, as normalised (3, CROP, CROP)."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            photo = ImageOps.exif_transpose(file).convert("RGB")
    except OSError as error:
        raise click.BadParameter(str(error), param_hint="PHOTO") from None
    width, height = (SHORT_SIDE * side // min(photo.size) for side in photo.size)
    left, top = round((width - CROP) / 2), round((height - CROP) / 2)
    middle = photo.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + CROP, top + CROP))
    pixels = bz.tensor(np.asarray(middle)) / 255
    return ((pixels - bz.tensor(MEAN)) / bz.tensor(DEVIATION)).permute(2, 0, 1)


def sample_photo() -> Path:
    """A temple by a lake, which comes with scikit-learn."""
    return Path(str(resources.files("sklearn") / "datasets" / "images" / "china.jpg"))


def download(repository: str, filename: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, filename)
    except OSError as error:
        raise click.ClickException(f"Cannot download {filename} of {repository}: {error}") from None


@click.command(context_settings={"show_default": True})
@click.argument("photo", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--top", type=click.IntRange(1, 1000), default=5, help="How many of the likeliest classes to show.")
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
def main(photo: Path | None, top: int, device: str | None) -> None:
    """Classify a photo with ResNet-50."""
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None
    try:
        photo = photo or sample_photo()
        image = read_photo(photo)
        labels = json.loads(Path(download(LABELS_REPOSITORY, "config.json")).read_bytes())["id2label"]
    except ModuleNotFoundError as error:
        raise click.ClickException(f'{error}. Install it with `pip install "brazier-ml[examples]"`.') from None

    model = load_model(download(REPOSITORY, "model.safetensors"))
    with bz.no_grad():
        probabilities, classes = model(image[None])[0].softmax(0).topk(top)

    click.echo(photo)
    for probability, index in zip(probabilities.tolist(), classes.tolist(), strict=True):
        click.echo(f"{probability:7.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
