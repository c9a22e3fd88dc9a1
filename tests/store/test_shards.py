"""Hugging Face's folders."""

import io
import json

import numpy as np
import pytest
import safetensors.numpy

import brazier as bz
from tests.store.builders import SAMPLES

FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
INDEX = "model.safetensors.index.json"


def write_index(path, **weight_map):
    path.write_text(json.dumps({"metadata": {"total_size": 0}, "weight_map": weight_map}))


@pytest.fixture
def folder(tmp_path):
    safetensors.numpy.save_file({"a": np.array([1]), "c": np.array([3])}, tmp_path / FIRST)
    safetensors.numpy.save_file({"b": np.array([2])}, tmp_path / SECOND)
    write_index(tmp_path / INDEX, a=FIRST, b=SECOND, c=FIRST)
    (tmp_path / "config.json").write_text("{}")
    return tmp_path


@pytest.mark.parametrize("name", [".", INDEX])
def test_a_folder_or_its_index_gives_one_dict(name, folder):
    assert [(key, tensor.item()) for key, tensor in bz.load(folder / name).items()] == [("a", 1), ("b", 2), ("c", 3)]
    assert [snapshot.name for snapshot in bz.store.SafetensorsStore(folder / name).snapshots()] == ["a", "b", "c"]


def test_pytorch_shards_and_the_preference_for_safetensors(tmp_path):
    (tmp_path / "part.bin").write_bytes(SAMPLES["zip"])
    write_index(tmp_path / "pytorch_model.bin.index.json", w="part.bin")
    assert bz.load(tmp_path, "numpy")["w"].shape == (2, 3)
    bz.save({"newer": bz.ones(1)}, tmp_path / "model.safetensors")
    assert list(bz.load(tmp_path)) == ["newer"]


FAULTS = {
    f'its shard "{SECOND}" is missing': lambda folder: (folder / SECOND).unlink(),
    f'in the shard "{SECOND}": it is empty': lambda folder: (folder / SECOND).write_bytes(b""),
    "shards but no index": lambda folder: (folder / INDEX).unlink(),
    "lacks the tensor 'b'": lambda folder: write_index(folder / INDEX, b=FIRST),
    "lies outside its folder": lambda folder: write_index(folder / INDEX, a=f"../{folder.name}/{FIRST}"),
    "truncated or is not valid JSON": lambda folder: (folder / INDEX).write_text('{"weight_map": {'),
    "not an index of shards": lambda folder: (folder / INDEX).write_text("{}"),
    "a folder with none of": lambda folder: [path.unlink() for path in folder.glob("model*")],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_broken_folder_is_named_with_its_cause(cause, folder):
    FAULTS[cause](folder)
    with pytest.raises(bz.CheckpointError, match=f"{folder.name}.*{cause}"):
        bz.load(folder)


def test_an_index_needs_its_path(folder):
    with pytest.raises(bz.CheckpointError, match="pass its path"):
        bz.load(io.BytesIO((folder / INDEX).read_bytes()))
