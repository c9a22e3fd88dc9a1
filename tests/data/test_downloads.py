"""Downloads, and the published data sets, served locally in their real formats."""

import gzip
import io
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest

from brazier.audio.datasets import SPEECHCOMMANDS, _speech_commands
from brazier.data import AGNews, download
from brazier.vision.datasets import CIFAR10, CIFAR100, MNIST


def test_a_file_is_fetched_once_and_again_if_damaged(server, tmp_path, capsys):
    checksum = server.offer("a.txt", b"content", "sha256")
    for _ in range(2):
        assert download(server.url + "a.txt", tmp_path, checksum=checksum) == tmp_path / "a.txt"
    assert len(server.requests) == 1 and "100%" in capsys.readouterr().err
    (tmp_path / "a.txt").write_bytes(b"con")
    assert download(server.url + "a.txt", tmp_path, checksum=checksum).read_bytes() == b"content"


@pytest.mark.parametrize(
    ("name", "checksum", "cause"), [("b", None, "404"), ("a", "md5:00", "does not match"), ("a", None, "Incomplete")]
)
def test_a_failed_download_leaves_nothing(server, tmp_path, name, checksum, cause):
    server.offer("a", b"content")
    server.cuts_short = cause == "Incomplete"
    with pytest.raises(OSError, match=f"{server.url}{name}.*{cause}"):
        download(server.url + name, tmp_path, checksum=checksum)
    assert not list(tmp_path.iterdir())


def test_archives_stay_inside_their_folder(server, tmp_path):
    server.offer("bad.tgz", {"fine": b"", "../../escaped": b"x"})
    with pytest.raises(OSError, match=r"bad.tgz.*outside"):
        download(server.url + "bad.tgz", tmp_path / "in", extract=True)
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "bad.tgz"]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        zipped.writestr("../../escaped", b"x")
    server.offer("bad.zip", buffer.getvalue())
    folder = download(server.url + "bad.zip", tmp_path / "in", extract=True)
    assert list(tmp_path.rglob("escaped")) == [folder / "escaped"]


def test_a_new_archive_is_unpacked_anew(server, tmp_path):
    for content in (b"old", b"new"):
        checksum = server.offer("a.tgz", {"x": content}, "sha256")
        assert (download(server.url + "a.tgz", tmp_path, checksum=checksum, extract=True) / "x").read_bytes() == content


def test_mnist(server, tmp_path, monkeypatch, rng):
    pytest.importorskip("PIL", reason="images need Pillow")
    images, labels = rng.integers(0, 256, (3, 28, 28), np.uint8), np.array([7, 0, 9], np.uint8)
    resources = []
    for part, count in (("train", 3), ("t10k", 2)):
        for kind, array in (("images-idx3", images[:count]), ("labels-idx1", labels[:count])):
            content = struct.pack(f">{array.ndim + 1}i", 0x800 + array.ndim, *array.shape) + array.tobytes()
            name = f"{part}-{kind}-ubyte.gz"
            resources.append((name, server.offer(name, gzip.compress(content))))
    monkeypatch.setattr(MNIST, "url", server.url)
    monkeypatch.setattr(MNIST, "resources", resources)
    with pytest.raises(FileNotFoundError, match="download=True"):
        MNIST(tmp_path)
    train, test = MNIST(tmp_path, download=True), MNIST(tmp_path, False, np.asarray, str, download=True)
    assert len(server.requests) == 4 and (len(train), len(test)) == (3, 2)
    assert (train[2][0].mode, train[2][1], test[0][1]) == ("L", 9, "7")
    np.testing.assert_array_equal(test[1][0], images[1])
    train.data, train.targets = train.data[1:], train.targets[1:]
    assert [label for _, label in train] == [0, 9]
    train.targets[0] = 5
    assert train[0][1] == pickle.loads(pickle.dumps(train))[0][1] == 5
    (tmp_path / "MNIST/raw/t10k-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01\0\0\0\x02\x01")
    with pytest.raises(OSError, match="t10k-labels-idx1-ubyte is truncated"):
        MNIST(tmp_path, train=False)


def python2_batch(rows, key, labels):
    """A batch as Python 2's cPickle wrote the published ones, with `str` for both the keys and the pixels."""
    shape = b"K" + bytes([len(rows)]) + b"M\x00\x0c\x86"
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01" + shape + dtype
    array += b"\x89T" + struct.pack("<i", rows.size) + rows.tobytes() + b"tb"
    listed = b"](" + b"".join(b"K" + bytes([label]) for label in labels) + b"e"
    return b"\x80\x02}(U\x04data" + array + b"U" + bytes([len(key)]) + key.encode() + listed + b"u."


@pytest.mark.parametrize(
    ("kind", "train_files", "test_file", "meta", "prefix"),
    [
        (CIFAR10, [f"data_batch_{n}" for n in range(1, 6)], "test_batch", "batches.meta", ""),
        (CIFAR100, ["train"], "test", "meta", "fine_"),
    ],
)
def test_cifar(server, tmp_path, monkeypatch, rng, kind, train_files, test_file, meta, prefix):
    pytest.importorskip("PIL", reason="images need Pillow")
    rows = rng.integers(0, 256, (2, 3072), np.uint8)
    files = dict.fromkeys(train_files, python2_batch(rows, f"{prefix}labels", [1, 0]))
    files[test_file] = pickle.dumps({"data": rows[:1], f"{prefix}labels": [1]}, 4)
    files[meta] = pickle.dumps({f"{prefix}label_names": ["cat", "dog"]}, 2)
    archive = {f"{kind.base_folder}/{name}": content for name, content in files.items()}
    monkeypatch.setattr(kind, "tgz_md5", server.offer("cifar.tar.gz", archive))
    monkeypatch.setattr(kind, "url", server.url + "cifar.tar.gz")
    train, test = kind(tmp_path, download=True), kind(tmp_path, train=False)
    assert train.targets == [1, 0] * len(train_files) and test.class_to_idx == {"cat": 0, "dog": 1}
    for image in (train[0][0], test[0][0]):
        assert image.getpixel((5, 2)) == tuple(rows[0, 2 * 32 + 5 :: 1024])

    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / kind.base_folder / test_file).write_bytes(pickle.dumps(Runs()))
    with pytest.raises(OSError, match=f"{test_file} as a CIFAR file: it asks to run .*mkdir"):
        kind(tmp_path, train=False)
    assert not (tmp_path / "ran").exists()


def test_ag_news(server, tmp_path, monkeypatch):
    checksum = server.offer("test.csv", b'"3","Oil, again","It is ""up""."\n"4","Chips","Fast."\n')
    monkeypatch.setattr(AGNews, "url", server.url)
    monkeypatch.setattr(AGNews, "md5", {"test.csv": checksum})
    assert list(AGNews(tmp_path, train=False, download=True)) == [('Oil, again It is "up".', 2), ("Chips Fast.", 3)]
    with pytest.raises(FileNotFoundError, match=r"train.csv.*download=True"):
        AGNews(tmp_path)


def test_speech_commands(server, tmp_path, monkeypatch):
    soundfile = pytest.importorskip("soundfile", reason="sound needs soundfile")
    soundfile.write(wav := io.BytesIO(), np.full(8, 0.5), 16000, format="WAV")
    clips = ["no/a1_nohash_0", "yes/a1_nohash_1", "yes/b2_nohash_0", "yes/._b2_nohash_0", "_background_noise_/tap"]
    files = {f"./{clip}.wav": wav.getvalue() for clip in clips}
    files |= {"./validation_list.txt": b"no/a1_nohash_0.wav\n", "./testing_list.txt": b"yes/b2_nohash_0.wav\n"}
    name = "speech_commands_v0.02"
    checksum = server.offer(f"{name}.tar.gz", files, "sha256")
    monkeypatch.setattr(_speech_commands, "_RELEASES", server.url)
    with pytest.raises(OSError, match="does not match"):
        SPEECHCOMMANDS(tmp_path, download=True)
    monkeypatch.setitem(_speech_commands._SHA256, name, checksum)
    assert len(SPEECHCOMMANDS(tmp_path, download=True)) == 3
    [(samples, *rest)] = SPEECHCOMMANDS(tmp_path, subset="training")
    assert samples.tolist() == [[0.5] * 8] and rest == [16000, "yes", "a1", 1]
    path, *rest = SPEECHCOMMANDS(tmp_path, subset="testing").get_metadata(0)
    assert (tmp_path / "SpeechCommands" / path).exists() and rest == [16000, "yes", "b2", 0]
