"""Texts with a class each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from brazier.data._csv import csv_records
from brazier.data._download import fetch
from brazier.data._files import PathLike, as_path, files_by_class, has_extension, read_text, require_downloaded
from brazier.data._labelled import LabelledDataset, Transform, numbered


class TextFolderDataset(LabelledDataset):
    """(text, label) for each file under `root/<class>/`. Labels count the classes in sorted order."""

    def __init__(
        self,
        root: PathLike,
        transform: Transform = None,
        target_transform: Transform = None,
        *,
        extensions: Sequence[str] = (".txt",),
        encoding: str | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(transform, target_transform)
        self.root, self.encoding = as_path(root), encoding
        endings = (extensions,) if isinstance(extensions, str) else tuple(extensions)
        wanted = f"files that end in {', '.join(endings)}"
        self.classes, self.samples = files_by_class(self.root, has_extension(endings), wanted, allow_empty)
        self.class_to_idx, self.targets = numbered(self.classes), [label for _, label in self.samples]

    def _pair(self, number: int) -> tuple[str, int]:
        path, label = self.samples[number]
        return read_text(path, self.encoding).replace("\r\n", "\n"), label

    def __len__(self) -> int:
        return len(self.samples)


class AGNews(LabelledDataset):
    """(title and description, label from 0 to 3) for each news article in `root/AG_NEWS/train.csv` or `test.csv`."""

    url = "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv/"
    md5: ClassVar[Mapping[str, str]] = {
        "train.csv": "b1a00f826fdfbd249f79597b59e1dc12",
        "test.csv": "d52ea96a97a2d943681189a97654912d",
    }

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(transform, target_transform)
        self.root, self.train, self.classes = as_path(root), train, ["World", "Sports", "Business", "Sci/Tech"]
        self.class_to_idx = numbered(self.classes)
        path = self.root / "AG_NEWS" / ("train.csv" if train else "test.csv")
        if download and not path.exists():
            fetch("data", self.url + path.name, path.parent, path.name, f"md5:{self.md5[path.name]}")
        records, _ = csv_records(path, read_text(require_downloaded(self, path), "utf-8").split("\n"), ",", '"')
        for line, cells in records:
            if len(cells) != 3 or cells[0] not in ("1", "2", "3", "4"):
                raise ValueError(
                    f"{path}, line {line}: the row is not a class from 1 to 4, a title and a description. "
                    "Delete the file, and pass `download=True`."
                )
        self.texts = [f"{title} {description}" for _, (_, title, description) in records]
        self.targets = [int(cells[0]) - 1 for _, cells in records]

    def _pair(self, number: int) -> tuple[str, int]:
        return self.texts[number], self.targets[number]

    def __len__(self) -> int:
        return len(self.texts)
