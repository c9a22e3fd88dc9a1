"""Data sets, the orders in which they are read, and the loader that makes batches. It is also `brazier.utils.data`."""

from brazier.data._collation import default_collate, default_convert
from brazier.data._derived import MappedDataset, PartialDataset, ShuffledDataset, WindowsDataset
from brazier.data._download import download
from brazier.data._fake import FakeDataset
from brazier.data._frames import DataFrameDataset
from brazier.data._hugging_face import HuggingFaceDataset
from brazier.data._in_memory import InMemoryDataset
from brazier.data._sqlite import SqliteDataset, SqliteDatasetWriter
from brazier.data._text import AGNews, TextFolderDataset
from brazier.data._workers import get_worker_info
from brazier.data.dataloader import DataLoader
from brazier.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from brazier.data.distributed import DistributedSampler
from brazier.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "AGNews",
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataFrameDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "FakeDataset",
    "HuggingFaceDataset",
    "InMemoryDataset",
    "IterableDataset",
    "MappedDataset",
    "PartialDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "ShuffledDataset",
    "SqliteDataset",
    "SqliteDatasetWriter",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "TextFolderDataset",
    "WeightedRandomSampler",
    "WindowsDataset",
    "default_collate",
    "default_convert",
    "download",
    "get_worker_info",
    "random_split",
]
