"""Google's Speech Commands: single spoken words of up to a second."""

from __future__ import annotations

import re
from pathlib import Path

from brazier._tensor.tensor import Tensor
from brazier.audio._files import load
from brazier.data._download import fetch, unpack
from brazier.data._files import PathLike, as_path, files_under, has_extension, read_text, require_downloaded
from brazier.data._indexing import position
from brazier.data.dataset import Dataset

_RELEASES = "https://storage.googleapis.com/download.tensorflow.org/data/"
_SHA256 = {
    "speech_commands_v0.01": "743935421bb51cccdb6bdd152e04c5c70274e935c82119ad7faeec31780d811d",
    "speech_commands_v0.02": "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58",
}
_SAMPLE_RATE = 16000
_CLIP = re.compile(r"(?P<word>[^/]+)/(?P<speaker>[^/]+)_nohash_(?P<utterance>\d+)\.[^/]+")


class SPEECHCOMMANDS(Dataset[tuple[Tensor, int, str, str, int]]):
    """(samples of (1, frames), sample rate, word, speaker, utterance's number), from `root/SpeechCommands/<release>`.

    `url` is "speech_commands_v0.01", "speech_commands_v0.02" or an archive's address. `subset` is "training",
    "validation", "testing", or None for all. Some clips are shorter than a second, so pad them to make a batch.
    """

    def __init__(
        self,
        root: PathLike,
        url: str = "speech_commands_v0.02",
        folder_in_archive: str = "SpeechCommands",
        download: bool = False,
        subset: str | None = None,
    ) -> None:
        if subset not in (None, "training", "validation", "testing"):
            raise ValueError(f"SPEECHCOMMANDS: subset must be 'training', 'validation' or 'testing', not {subset!r}.")
        url = f"{_RELEASES}{url}.tar.gz" if url in _SHA256 else url
        filename = url.rpartition("/")[2]
        release = filename.removesuffix(".tar.gz")
        self._folder = as_path(root) / folder_in_archive / release
        if download and not self._folder.is_dir():
            # A mirror's copy of a release has the release's checksum.
            unpack(fetch("audio", url, as_path(root), filename, _SHA256.get(release)), self._folder)
        paths = files_under(require_downloaded(self, self._folder), has_extension((".wav",)))
        clips = set(filter(_CLIP.fullmatch, (Path(path).relative_to(self._folder).as_posix() for path in paths)))
        if subset in ("validation", "testing"):
            self._clips = self._listed(subset)
        else:
            self._clips = sorted(clips.difference(*map(self._listed, ("validation", "testing") if subset else ())))

    def _listed(self, subset: str) -> list[str]:
        return [Path(line).as_posix() for line in read_text(self._folder / f"{subset}_list.txt", "utf-8").split()]

    def get_metadata(self, n: int) -> tuple[str, int, str, str, int]:
        """Item `n` with, in place of its samples, its path from `folder_in_archive`."""
        clip = self._clips[position(self, n)]
        if (parts := _CLIP.fullmatch(clip)) is None:
            raise ValueError(f"SPEECHCOMMANDS: a list in {self._folder} has {clip!r}, which is not a clip's name.")
        path = str(Path(self._folder.name, clip))
        return path, _SAMPLE_RATE, parts["word"], parts["speaker"], int(parts["utterance"])

    def __getitem__(self, n: int) -> tuple[Tensor, int, str, str, int]:
        name, _, word, speaker, utterance = self.get_metadata(n)
        samples, rate = load(path := self._folder.parent / name)
        if rate != _SAMPLE_RATE:
            raise ValueError(f"SPEECHCOMMANDS: {path} has {rate} samples a second, not {_SAMPLE_RATE}.")
        return samples, rate, word, speaker, utterance

    def __len__(self) -> int:
        return len(self._clips)
