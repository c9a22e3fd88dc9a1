import subprocess
import sys

import click
import numpy as np
import pytest

import brazier as bz
from examples import resnet

Image = pytest.importorskip("PIL.Image", reason="Pillow, which the example reads photos with, is not installed")


def test_the_model_has_the_published_names_and_size():
    model = bz.nn.utils.skip_init(resnet.ResNet)
    assert sum(weight.numel() for weight in model.parameters()) == 25_557_032
    assert model.state_dict()["layer4.0.downsample.1.running_var"].shape == (2048,)


def test_a_small_model_agrees_with_the_reference_device(jit_device):
    model, images = resnet.ResNet((1, 1, 1, 1), width=2, classes=5).eval(), bz.randn(1, 3, 32, 32)
    with bz.no_grad():
        expected, found = (model.to(device)(images.to(device)).numpy() for device in ("numpy", jit_device))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("size", [(900, 300), (30, 90)])
def test_the_middle_of_a_photo_is_kept(size, tmp_path):
    photo, side = Image.new("L", size), min(size)
    photo.paste(255, [(length + sign * side) // 2 for sign in (-1, 1) for length in size])
    photo.save(tmp_path / "photo.png")
    white = (1 - np.array(resnet.MEAN)) / resnet.DEVIATION
    pixels = resnet.read_photo(tmp_path / "photo.png").numpy()
    assert pixels.shape == (3, 224, 224)
    np.testing.assert_allclose(np.median(pixels[:, [0, 0, -1, -1], [0, -1, 0, -1]], axis=1), white, atol=0.05)


def test_a_file_that_is_no_photo():
    with pytest.raises(click.BadParameter, match="cannot identify image file"):
        resnet.read_photo(__file__)


@pytest.mark.thorough
def test_the_real_model_sees_what_timm_sees(torch):
    """Downloads 100 MB."""
    timm = pytest.importorskip("timm", reason="timm, the oracle of this test, is not installed")
    oracle = timm.create_model(f"hf-hub:{resnet.REPOSITORY}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(oracle))
    model = resnet.load_model(resnet.download(resnet.REPOSITORY, "model.safetensors"))
    with torch.no_grad(), bz.no_grad(), Image.open(resnet.sample_photo()) as photo:
        expected = oracle(prepare(photo)[None]).numpy()
        np.testing.assert_allclose(model(resnet.read_photo(resnet.sample_photo())[None]).numpy(), expected, atol=1e-4)

    command = [sys.executable, "-X", "importtime", resnet.__file__]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout.splitlines()[1].endswith("palace")
    assert "torch" not in {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
