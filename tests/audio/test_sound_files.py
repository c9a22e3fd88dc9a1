"""Reading and writing sound, against the standard library's WAV module."""

import wave

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brazier as bz
from brazier import audio

pytest.importorskip("soundfile", reason="soundfile, from the `audio` extra, is not installed")


def test_load(tmp_path, rng):
    frames, path = rng.integers(-32768, 32768, (50, 2), np.int16), tmp_path / "a.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(frames.tobytes())
    samples, rate = audio.load(path)
    assert (rate, samples.dtype) == (8000, bz.float32)
    assert_array_equal(samples.numpy(), frames.T / 32768)
    assert_array_equal(audio.load(path, 10, 5, channels_first=False)[0].numpy(), frames[10:15] / 32768)


def test_save_clips(device, tmp_path):
    audio.save(tmp_path / "a.wav", bz.tensor([[0.5, -2], [2, -0.25]], device=device, requires_grad=True), 8000)
    with wave.open(str(tmp_path / "a.wav")) as file:
        assert file.getparams()[:4] == (2, 2, 8000, 2)
        assert np.frombuffer(file.readframes(2), "<i2").tolist() == [16384, 32767, -32768, -8192]


def test_flac_of_24_bits(tmp_path):
    samples = bz.rand(100, device="numpy") - 0.5
    audio.save(tmp_path / "a.flac", samples, 16000, bits_per_sample=24)
    assert_allclose(audio.load(tmp_path / "a.flac")[0].numpy(), samples[None].numpy(), atol=2**-23)


def test_bad_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"dog\.wav"):
        audio.load(tmp_path / "dog.wav")
    (tmp_path / "dog.wav").write_bytes(b"RIFF and no more")
    with pytest.raises(OSError, match=r"load: cannot read .*dog\.wav"):
        audio.load(tmp_path / "dog.wav")
    with pytest.raises(OSError, match=r"save: cannot write \(5000, 2\).*holds the channels"):
        audio.save(tmp_path / "a.wav", bz.zeros(5000, 2, device="numpy"), 8000)


@pytest.mark.parametrize("name", ["a.wav", "a.aiff"])
def test_a_truncated_file_is_not_a_shorter_sound(tmp_path, name):
    path = tmp_path / name
    audio.save(path, bz.full((1, 4000), 0.5, device="numpy"), 8000)
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(OSError, match=r"truncated: it has 3,9\d\d of its 8,00\d bytes"):
        audio.load(path)
    assert audio.load(path, 10, 100)[0].tolist() == [[0.5] * 100]


@pytest.mark.parametrize("claimed", [8044, 0x7FFFF000, 0xFFFFFFFF])
def test_a_whole_file_whose_writer_misstated_its_length(tmp_path, claimed):
    path = tmp_path / "a.wav"
    audio.save(path, bz.full((1, 4000), 0.5, device="numpy"), 8000)
    content = path.read_bytes()
    path.write_bytes(content[:40] + claimed.to_bytes(4, "little") + content[44:])
    assert audio.load(path)[0].tolist() == [[0.5] * 4000]
    assert audio.load(path, 3990, 100)[0].shape == (1, 10) and audio.load(path, 5000)[0].shape == (1, 0)


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"\0\0\0\x1cftypM4A " + bytes(64), "an M4A")])
def test_what_is_no_sound_file_is_named(tmp_path, content, cause):
    (tmp_path / "memo.wav").write_bytes(content)
    with pytest.raises(OSError, match=f"as sound: it is {cause}"):
        audio.load(tmp_path / "memo.wav")
