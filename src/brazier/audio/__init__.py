"""Sound: data sets, files, resampling, spectrograms and the transducer loss, under torchaudio's names."""

from brazier.audio import datasets
from brazier.audio._files import load, save
from brazier.audio._mel import MelScale, MelSpectrogram, melscale_fbanks
from brazier.audio._resampling import Resample, resample
from brazier.audio._spectrograms import AmplitudeToDB, Spectrogram
from brazier.audio._transducer import RNNTLoss

__all__ = [
    "AmplitudeToDB",
    "MelScale",
    "MelSpectrogram",
    "RNNTLoss",
    "Resample",
    "Spectrogram",
    "datasets",
    "load",
    "melscale_fbanks",
    "resample",
    "save",
]
