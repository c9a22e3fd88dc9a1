"""Reading and writing images."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import brazier as bz
from brazier import vision

Image = pytest.importorskip("PIL.Image", reason="Pillow, from the `vision` extra, is not installed")


def test_saving_and_reading_match_torchvision(device, tmp_path, rng, torch, torchvision):
    tv = torchvision
    images = rng.uniform(-0.2, 1.2, (3, 3, 5, 4)).astype(np.float32)
    vision.save_image(bz.tensor(images, device=device, requires_grad=True), tmp_path / "ours.png", nrow=2)
    tv.utils.save_image(torch.tensor(images), tmp_path / "theirs.png", nrow=2)
    expected = np.asarray(Image.open(tmp_path / "theirs.png")).transpose(2, 0, 1)
    assert_array_equal(vision.read_image(tmp_path / "ours.png").numpy(), expected, strict=True)


def test_bytes_and_modes(tmp_path):
    pixels, path = bz.randint(256, (4, 5, 6), dtype=bz.uint8, device="numpy"), tmp_path / "a.png"
    vision.save_image(pixels, path)
    assert_array_equal(vision.read_image(path).numpy(), pixels.numpy())
    assert_array_equal(vision.read_image(str(path), "RGB").numpy(), pixels[:3].numpy())
    assert vision.read_image(path, vision.ImageReadMode.GRAY).shape == (1, 5, 6)


def test_sixteen_bits_are_never_clipped(tmp_path):
    Image.fromarray(np.array([[1, 60000]], np.uint16)).save(tmp_path / "depth.png")
    assert vision.read_image(tmp_path / "depth.png").tolist() == [[[1, 60000]]]
    with pytest.raises(TypeError, match=r"depth\.png .* would clip"):
        vision.read_image(tmp_path / "depth.png", "RGB")


def test_the_camera_s_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # A quarter turn.
    Image.new("RGB", (6, 4)).save(tmp_path / "a.jpg", exif=exif)
    assert vision.read_image(tmp_path / "a.jpg").shape == (3, 4, 6)
    assert vision.read_image(tmp_path / "a.jpg", apply_exif_orientation=True).shape == (3, 6, 4)


@pytest.mark.parametrize("kept", [0, 20, 500])
def test_a_broken_image_is_named(kept, tmp_path):
    path = tmp_path / "cat.png"
    vision.save_image(bz.rand(3, 32, 32, device="numpy"), path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(OSError, match=r"read_image: cannot read .*cat\.png"):
        vision.read_image(path)


def test_importing_needs_no_extra():
    check = (
        "import sys, brazier.vision, brazier.audio; assert not {'PIL', 'scipy', 'soundfile', 'pooch'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
