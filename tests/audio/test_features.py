"""Resampling and spectrograms, against SciPy, soxr, PyTorch and the audio tools of transformers."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import brazier as bz
from brazier import audio


@pytest.fixture(scope="module")
def tools():
    return pytest.importorskip("transformers.audio_utils", reason="transformers, the oracle, is not installed")


def check_resampling(device, rng, old, new, window, **options):
    """SciPy designs the same filter at the common multiple of the rates. The rolloff gives it a whole length."""
    signal = pytest.importorskip("scipy.signal", reason="SciPy, the oracle of this test, is not installed")
    up, down = new // math.gcd(old, new), old // math.gcd(old, new)
    taps = signal.firwin(16 * max(up, down) + 1, 0.75 / max(up, down), window=window, scale=False)
    x = rng.normal(size=(2, 701)).astype(np.float32)
    ours = audio.Resample(old, new, rolloff=0.75, **options)(bz.tensor(x, device=device))
    assert_allclose(ours.numpy(), signal.resample_poly(x, up, down, axis=1, window=taps), atol=1e-5)


def test_resampling(device, rng):
    check_resampling(device, rng, 44100, 16000, "hann")


@pytest.mark.parametrize(("old", "new"), [(48000, 16000), (8000, 16000), (16000, 22050), (1000, 1001)])
def test_other_rates_and_kaiser_s_window(old, new, rng):
    check_resampling("numpy", rng, old, new, ("kaiser", 9), resampling_method="sinc_interp_kaiser", beta=9)


def test_the_default_filter_keeps_tones_and_stops_aliases():
    soxr = pytest.importorskip("soxr", reason="soxr, the oracle of this test, is not installed")
    x = sum(np.sin(2 * np.pi * hertz * np.arange(4410) / 44100) for hertz in (440, 2000, 15000))
    ours = audio.resample(bz.tensor(x, device="numpy"), 44100, 16000).numpy()
    assert_allclose(ours[100:-100], soxr.resample(x, 44100, 16000)[100:-100], atol=5e-3)


def test_equal_rates_and_empty_clips():
    x = bz.zeros(2, 0, device="numpy")
    assert audio.resample(x, 8000, 8000) is x
    assert audio.resample(x, 8000, 16000).shape == (2, 0)


@pytest.mark.parametrize("power", [None, 1, 2])
@pytest.mark.parametrize("normalized", [False, True, "frame_length"])
def test_spectrograms(power, normalized, rng, torch):
    x, window = rng.normal(size=(2, 200)).astype(np.float32), torch.hamming_window(24, periodic=False)
    layer = audio.Spectrogram(32, 24, None, 3, bz.hamming_window, power, normalized, {"periodic": False}).to("numpy")
    spectra = torch.stft(torch.tensor(np.pad(x, ((0, 0), (3, 3)))), 32, 12, 24, window, return_complex=True)
    spectra /= {False: 1, True: window.norm(), "frame_length": 32**0.5}[normalized]
    expected = spectra if power is None else spectra.abs() ** power
    assert_allclose(layer(bz.tensor(x, device="numpy")).numpy(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("norm", [None, "slaney"])
@pytest.mark.parametrize("scale", ["htk", "slaney"])
def test_mel_filters(norm, scale, tools):
    expected = tools.mel_filter_bank(201, 40, 30, 7000, 16000, norm, scale)
    assert_allclose(audio.melscale_fbanks(201, 30, 7000, 40, 16000, norm, scale).numpy(), expected, atol=1e-7)


def test_mel_spectrograms_in_decibels(device, rng, tools):
    x = (rng.normal(size=1600) * np.geomspace(1, 1e-4, 1600)).astype(np.float32)
    layer = audio.MelSpectrogram(n_mels=40, hop_length=160).to(device)
    assert list(layer.state_dict()) == ["spectrogram.window", "mel_scale.fb"]
    filters = tools.mel_filter_bank(201, 40, 0, 8000, 16000)
    expected = tools.spectrogram(
        x, tools.window_function(400), 400, 160, power=2, mel_filters=filters, log_mel="dB", db_range=50
    )
    assert_allclose(audio.AmplitudeToDB(top_db=50)(layer(bz.tensor(x, device=device))).numpy(), expected, atol=1e-3)


def test_each_clip_has_its_own_peak():
    x = bz.tensor([[1, 1e-3], [100, 0]], device="numpy").view(2, 1, 1, 2)
    assert_allclose(audio.AmplitudeToDB("magnitude", 30)(x).flatten().numpy(), [0, -30, 40, 10], atol=1e-5)


def test_gradients(rng):
    layers = audio.Resample(3, 2), audio.MelSpectrogram(n_fft=8, n_mels=1), audio.AmplitudeToDB()
    chain = bz.nn.Sequential(*layers).to("numpy", bz.float64)
    assert bz.autograd.gradcheck(chain, [bz.tensor(rng.normal(size=18), device="numpy", requires_grad=True)])


def test_empty_filters_are_reported():
    with pytest.warns(UserWarning, match="Lower n_mels"):
        audio.MelSpectrogram(n_fft=64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: audio.resample(bz.zeros(9), 44100.5, 16000), "resample: the rates"),
        (lambda: audio.resample(bz.zeros(9, dtype=bz.int16), 2, 1), "resample: needs a floating-point"),
        (lambda: audio.Resample(2, 1, beta=5), "Resample: beta"),
        (lambda: audio.Spectrogram(64, 128), "Spectrogram: .*win_length=128"),
        (lambda: audio.MelScale(20)(bz.zeros(257, 4)), r"MelScale: the spectrogram is \(257, 4\).*n_stft"),
        (lambda: audio.MelSpectrogram(f_min=9000), "f_min < f_max"),
        (lambda: audio.AmplitudeToDB("amplitude"), "AmplitudeToDB: stype"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
