"""The SQLite writer and reader."""

import contextlib
import math
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import brazier as bz
from brazier.data import DataLoader, SqliteDataset, SqliteDatasetWriter

HOSTILE = "x\"'); DROP TABLE splits; --"


@pytest.fixture
def path(tmp_path):
    return tmp_path / ("what #1 100%.db" if os.name == "nt" else "what? #1 100%.db")


def run(path, script):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_items_come_back_as_they_were_written(path):
    plain = {"n": 2**70, "ok": True, "none": None, HOSTILE: [HOSTILE, b"\0"]}
    array = np.arange(6, dtype=np.int16).reshape(2, 3).T
    with SqliteDatasetWriter(path) as writer:
        assert [writer.write(split, plain) for split in (HOSTILE, "train", "Train", HOSTILE)] == [0, 0, 0, 1]
        writer.write("train", (array, np.float32(2), math.nan, bz.tensor([1.5], dtype=bz.bfloat16), bz.tensor(3)))
    assert list(SqliteDataset(path, HOSTILE)) == [plain, plain]
    found, scalar, nan, half, whole = SqliteDataset(path)[-1]
    np.testing.assert_array_equal(found, array, strict=True)
    assert type(scalar) is np.float32 and math.isnan(nan)
    assert (half.dtype, half.tolist(), whole.dtype, whole.tolist()) == (bz.bfloat16, [1.5], bz.int64, 3)


def test_threads_write_and_read_together(path):
    with SqliteDatasetWriter(path) as writer, ThreadPoolExecutor(4) as pool:
        indices = list(pool.map(lambda n: writer.write("train", {"n": n}), range(100)))
        assert not path.exists()
    dataset = SqliteDataset(path)
    with ThreadPoolExecutor(4) as pool:
        assert [row["n"] for row in pool.map(dataset.__getitem__, indices)] == list(range(100))
    assert next(iter(DataLoader(dataset, 100, sampler=indices)))["n"].tolist() == list(range(100))


def test_a_failed_run_leaves_the_earlier_file_and_nothing_else(path):
    with SqliteDatasetWriter(path) as writer:
        writer.write("train", 1)
    with pytest.raises(ValueError, match="closed"):
        writer.write("train", 2)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        SqliteDatasetWriter(path)
    with pytest.raises(TypeError, match="holds a object"), SqliteDatasetWriter(path, overwrite=True) as writer:
        writer.write("train", 2)
        writer.write("train", object())
    assert list(path.parent.iterdir()) == [path] and list(SqliteDataset(path)) == [1]


def test_faults_name_the_file(path):
    with pytest.raises(FileNotFoundError, match="100%"):
        SqliteDataset(path)
    path.write_text("not a database")
    with pytest.raises(OSError, match=r"100%.*not a database"):
        SqliteDataset(path)
    with SqliteDatasetWriter(path, overwrite=True) as writer:
        writer.write("train", 1)
    with pytest.raises(ValueError, match=r"100%.*no split 'test'.*\['train'\]"):
        SqliteDataset(path, "test")
    run(path, "UPDATE items_0 SET item = x'82'")
    with pytest.raises(OSError, match=r"100%.*item 0 is damaged"):
        SqliteDataset(path)[0]
    run(path, "PRAGMA user_version = 2")
    with pytest.raises(ValueError, match=r"100%.*format version 2.*Upgrade"):
        SqliteDataset(path)


def test_another_programs_table_gives_dict_rows(path):
    run(path, """CREATE TABLE 'a"b' (n, s); INSERT INTO 'a"b' VALUES (1, 'x'), (2, 'y'), (3, 'z')""")
    run(path, """DELETE FROM 'a"b' WHERE n = 2""")
    assert list(SqliteDataset(path, 'a"b')) == [{"n": 1, "s": "x"}, {"n": 3, "s": "z"}]
