"""Frames, Hugging Face folders, generated and derived data sets, and all kinds in a loader's workers."""

import datetime
import multiprocessing
import operator
import pickle
import subprocess
import sys

import numpy as np
import pytest

import brazier as bz
from brazier import data
from brazier.vision.datasets import ImageFolder


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_frames_rows_make_a_batch(library):
    frames = pytest.importorskip(library, reason=f"{library} is not installed")
    columns = {"n": [1, None], "s": ["a", None], "day": [datetime.date(2024, 1, 31), None], "ok": [True, None]}
    frame = frames.DataFrame(columns | {"X": np.array([1, 2], np.float32), "id": [5, 6]})
    [batch] = data.DataLoader(data.DataFrameDataset(frame), batch_size=2, sampler=[1, 0])
    assert (batch["x"].dtype, batch["x"].tolist(), batch["id"].dtype) == (bz.float32, [2, 1], bz.int64)
    assert batch["n"].isnan().tolist() == batch["ok"].isnan().tolist() == [True, False]
    assert (batch["s"], batch["day"]) == (["", "a"], ["", "2024-01-31"])
    assert list(data.DataFrameDataset(frame, ["id"])) == [{"id": 5}, {"id": 6}]


def test_a_hugging_face_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    datasets = pytest.importorskip("datasets", reason="Hugging Face's datasets is not installed")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)  # Another test may have imported them already.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (folder := tmp_path / "reviews").mkdir()
    (folder / "train.csv").write_text("text,label\nx,0\n")
    (folder / "test.csv").write_text("text,label\ngood,1\nbad,0\n")
    dataset = data.HuggingFaceDataset(folder, split="test", cache_dir=str(tmp_path / "cache"))
    assert list(dataset) == [{"text": "good", "label": 1}, {"text": "bad", "label": 0}]
    [batch] = data.DataLoader(pickle.loads(pickle.dumps(dataset)), batch_size=2)
    assert batch["text"] == ["good", "bad"] and batch["label"].tolist() == [1, 0]


def test_fake_rows_depend_only_on_seed_and_index():
    fields = {"x": (2, 3), "label": range(3), "name": str, "ok": bool, "y": float, "n": int}
    dataset = data.FakeDataset(5, fields)
    assert repr(dataset[-1]) == repr(data.FakeDataset(9, fields)[4]) != repr(data.FakeDataset(5, fields, seed=1)[4])
    [batch] = data.DataLoader(dataset, batch_size=5)
    assert batch["x"].shape == (5, 2, 3) and set(batch["label"].tolist()) <= {0, 1, 2}
    with pytest.raises(TypeError, match="'x' is 3"):
        data.FakeDataset(1, {"x": 3})


def test_derived_data_sets():
    numbers = list(range(7))
    assert list(data.PartialDataset(numbers, 2, 4)) == [2, 3]
    assert [list(part) for part in data.PartialDataset.split(numbers, 3)] == [[0, 1], [2, 3], [4, 5, 6]]
    with pytest.raises(ValueError, match="2 to 8"):
        data.PartialDataset(numbers, 2, 8)
    order = list(data.ShuffledDataset(numbers, seed=1))
    assert sorted(order) == numbers != order == list(data.ShuffledDataset(numbers, seed=1))
    assert list(data.MappedDataset(data.WindowsDataset(numbers, 3, step=2), sum)) == [3, 9, 15]
    assert len(data.WindowsDataset(numbers, 9)) == 0


def test_a_batch_is_read_at_once_unless_a_subclass_changes_the_items():
    class Source(list):
        def __getitems__(self, indices):
            return [len(indices)] * len(indices)

    class Doubled(data.MappedDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    part = data.PartialDataset(Source([1, 2, 3]), 1)
    assert next(iter(data.DataLoader(data.MappedDataset(part, operator.neg), 2))).tolist() == [-2, -2]
    assert next(iter(data.DataLoader(Doubled([1, 2], operator.neg), 2))).tolist() == [-2, -4]


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_workers_read_what_the_main_process_does(tmp_path, method):
    polars = pytest.importorskip("polars", reason="polars is not installed")
    pillow = pytest.importorskip("PIL.Image", reason="images need Pillow")
    with data.SqliteDatasetWriter(tmp_path / "a.db") as writer:
        for n in range(2):
            writer.write("train", {"n": n})
            (tmp_path / str(n)).mkdir()
            pillow.new("L", (1, 1), n).save(tmp_path / str(n) / "a.png")
    dataset = data.StackDataset(
        data.ShuffledDataset(data.SqliteDataset(tmp_path / "a.db")),
        data.MappedDataset(data.FakeDataset(2, {"n": int}), operator.itemgetter("n")),
        data.DataFrameDataset(polars.DataFrame({"s": ["a", "b"]}).sort("s")),
        ImageFolder(tmp_path, np.array),
    )
    expected = repr(list(data.DataLoader(dataset)))
    assert repr(list(data.DataLoader(dataset, num_workers=1, multiprocessing_context=method))) == expected


def test_importing_needs_no_extra():
    libraries = ["PIL", "chardet", "clevercsv", "datasets", "dateutil", "pandas", "polars", "pooch", "soundfile"]
    program = f"import sys; sys.modules.update(dict.fromkeys({libraries})); "
    subprocess.run(
        [sys.executable, "-c", program + "import brazier.vision.datasets, brazier.audio.datasets"], check=True
    )
