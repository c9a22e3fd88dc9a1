"""Data sets of the user's own files."""

import json
import sys

import numpy as np
import pytest

from brazier.data import DataLoader, TextFolderDataset
from brazier.vision.datasets import CocoDetection, ImageFolder, ImageList, SegmentationDataset

Image = pytest.importorskip("PIL.Image", reason="images need Pillow")


def save(path, mode="RGB", size=(4, 3), colour=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path)
    return path


def test_image_folder_takes_any_case_and_skips_stray_files(tmp_path):
    paths = [save(tmp_path / "cat/B.JPG"), save(tmp_path / "cat/a/c.png", "L"), save(tmp_path / "dog/d.PNG", "RGBA")]
    for stray in (".ipynb_checkpoints/x.png", "cat/.ipynb_checkpoints/x.png", "__MACOSX/cat/x.png"):
        save(tmp_path / stray)
    for stray in (".DS_Store", "cat/._B.jpg", "dog/Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("stray")
    dataset = ImageFolder(tmp_path, transform=np.asarray)
    assert dataset.classes == ["cat", "dog"] and [path for path, _ in dataset.samples] == list(map(str, paths))
    [(images, labels)] = DataLoader(dataset, batch_size=3)
    assert images.shape == (3, 3, 4, 3) and labels.tolist() == [0, 0, 1]
    with pytest.raises(FileNotFoundError, match=r"dog has no files.*allow_empty"):
        ImageFolder(tmp_path, is_valid_file=lambda path: path.endswith("JPG"))
    assert len(ImageFolder(tmp_path, is_valid_file=lambda path: path.endswith("JPG"), allow_empty=True)) == 1
    with pytest.raises(FileNotFoundError, match="dog has no folders"):
        ImageFolder(tmp_path / "dog")


@pytest.mark.parametrize("kept", [0, 0.3, 0.8])
@pytest.mark.parametrize("name", ["broken.jpg", "broken.png"])
def test_a_broken_image_names_its_file(tmp_path, rng, name, kept):
    (tmp_path / "cat").mkdir()
    Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(path := tmp_path / "cat" / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(OSError, match=name):
        ImageFolder(tmp_path)[0]


def test_image_list_takes_one_label_or_several(tmp_path):
    save(tmp_path / "a.png")
    assert [label for _, label in ImageList([("a.png", "dog"), ("a.png", "cat")], root=tmp_path)] == [1, 0]
    several = ImageList([("a.png", ["sea", "sky"]), ("a.png", []), ("a.png", "sun")], root=tmp_path)
    assert [target.tolist() for _, target in several] == [[1, 1, 0], [0, 0, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match=r"'cow' of .*a.png"):
        ImageList([("a.png", "cow")], classes=["cat"])


def test_segmentation_keeps_a_masks_indices(tmp_path):
    save(tmp_path / "images/a.JPG")
    mask = Image.new("P", (4, 3), 2)
    mask.putpalette([0, 0, 0, 9, 9, 9, 200, 0, 0])
    mask.save(save(tmp_path / "masks/a.png"))
    dataset = SegmentationDataset.from_folders(
        tmp_path / "images", tmp_path / "masks", transforms=lambda image, mask: (image.mode, np.asarray(mask).tolist())
    )
    assert list(dataset) == [("RGB", [[2] * 4] * 3)]
    with pytest.raises(ValueError, match=r"a.JPG is \(4, 3\), but .*small.png is \(2, 2\)"):
        SegmentationDataset([(tmp_path / "images/a.JPG", save(tmp_path / "small.png", size=(2, 2)))])[0]
    save(tmp_path / "images/b.jpg")
    with pytest.raises(FileNotFoundError, match=r"b.jpg has no mask"):
        SegmentationDataset.from_folders(tmp_path / "images", tmp_path / "masks")


def test_coco(tmp_path):
    save(tmp_path / "a.jpg")
    box = {"id": 1, "image_id": 9, "category_id": 5, "bbox": [0, 0, 2, 1]}
    content = {"images": [{"id": 9, "file_name": "a.jpg"}, {"id": 2, "file_name": "a.jpg"}], "annotations": [box]}
    (tmp_path / "coco.json").write_text(json.dumps(content | {"categories": [{"id": 5, "name": "cat"}]}), "utf-8-sig")
    dataset = CocoDetection(tmp_path, tmp_path / "coco.json")
    dataset[1][1][0]["bbox"][0] = 7
    assert [target for _, target in dataset] == [[], [box]] and dataset.categories == {5: "cat"}
    (tmp_path / "coco.json").write_text("{}")
    with pytest.raises(ValueError, match=r"coco.json.*'images' is missing"):
        CocoDetection(tmp_path, tmp_path / "coco.json")


def test_text_folder(tmp_path):
    pytest.importorskip("chardet", reason="finding an encoding needs chardet")
    for name, encoding in (("neg/a.TXT", "cp1252"), ("pos/b.txt", "utf-16"), ("pos/._b.txt", "utf-8")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes("“naïve”\r\n".encode(encoding))
    (tmp_path / "pos/empty.txt").touch()
    assert list(TextFolderDataset(tmp_path)) == [("“naïve”\n", 0), ("“naïve”\n", 1), ("", 1)]


def test_a_phones_photos_are_not_left_out_without_a_word(tmp_path):
    save(tmp_path / "cat/a.png")
    for name in ("b.HEIC", "renamed.jpg"):
        (tmp_path / "cat" / name).write_bytes(b"\0\0\0\x18ftypheic" + bytes(64))
    with pytest.warns(UserWarning, match=r"The \.HEIC images in .*cat are left out"):
        dataset = ImageFolder(tmp_path)
    assert len(dataset) == 2
    with pytest.raises(OSError, match=r"renamed\.jpg as an image: it is a HEIC photo"):
        dataset[1]


@pytest.mark.parametrize(("mode", "level"), [("F", 0.5), ("F", -3.0), ("I", 30000)])
def test_pixels_of_32_bits_are_refused_unless_they_fit_a_byte(tmp_path, mode, level):
    save(tmp_path / "scan/a.tif", mode, colour=200)
    save(tmp_path / "scan/b.tif", mode, colour=level)
    dataset = ImageFolder(tmp_path)
    assert dataset[0][0].getpixel((0, 0)) == (200, 200, 200)
    with pytest.raises(OSError, match=rf"b\.tif as an image: its 32-bit pixels run from {level:g}"):
        dataset[1]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege on Windows")
def test_a_link_is_followed_unless_it_loops(tmp_path):
    save(tmp_path / "elsewhere/a.png")
    (tmp_path / "root/cat").mkdir(parents=True)
    (tmp_path / "root/cat/more").symlink_to(tmp_path / "elsewhere")
    assert len(ImageFolder(tmp_path / "root")) == 1
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "root/cat")
    with pytest.raises(OSError, match="back is a link to a folder that contains it"):
        ImageFolder(tmp_path / "root")
