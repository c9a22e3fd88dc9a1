"""The training job: a learner that validates, logs, shows its progress, and can be stopped and resumed.

| module | job |
|---|---|
| `_learner`, `_evaluator`, `_objective`, `_outputs` | the entry points, and how a batch becomes a loss |
| `_run`, `_strategies`, `_replicas` | the loop's bookkeeping; its updates, on one device or several |
| `_distributed`, `_ranks` | the updates of several processes, and what else they tell each other |
| `_feed`, `_checkpoints`, `_stopping` | resuming in mid-epoch, the files, and early ends |
| `metrics`, `_tracker`, `_monitor`, `_records` | values on the device, and how they reach the host without a wait |
| `_loggers`, `_summary` | what is kept |
| `_renderers`, `_terminal`, `_dashboard` | what is shown |
"""

from brazier.train import metrics
from brazier.train._checkpoints import Checkpointer, CheckpointStrategy, ComposedCheckpointStrategy, KeepBest, KeepLastN
from brazier.train._distributed import DistributedStrategy
from brazier.train._evaluator import Evaluator
from brazier.train._learner import Learner
from brazier.train._loggers import (
    FileMetricLogger,
    InMemoryMetricLogger,
    MetricLogger,
    ProgressLogger,
    TensorBoardLogger,
    log_to_file,
)
from brazier.train._outputs import (
    ClassificationOutput,
    MultiLabelClassificationOutput,
    Output,
    RegressionOutput,
    SequenceOutput,
    Step,
)
from brazier.train._records import MetricInfo, Progress, Record
from brazier.train._renderers import CliRenderer, NotebookRenderer, Renderer
from brazier.train._replicas import DDPStrategy, MultiDeviceStrategy
from brazier.train._run import Run
from brazier.train._stopping import EarlyStopping, Interrupter
from brazier.train._strategies import SingleDeviceStrategy, Strategy
from brazier.train._summary import LearnerSummary
from brazier.train._terminal import TuiRenderer

__all__ = [
    "CheckpointStrategy",
    "Checkpointer",
    "ClassificationOutput",
    "CliRenderer",
    "ComposedCheckpointStrategy",
    "DDPStrategy",
    "DistributedStrategy",
    "EarlyStopping",
    "Evaluator",
    "FileMetricLogger",
    "InMemoryMetricLogger",
    "Interrupter",
    "KeepBest",
    "KeepLastN",
    "Learner",
    "LearnerSummary",
    "MetricInfo",
    "MetricLogger",
    "MultiDeviceStrategy",
    "MultiLabelClassificationOutput",
    "NotebookRenderer",
    "Output",
    "Progress",
    "ProgressLogger",
    "Record",
    "RegressionOutput",
    "Renderer",
    "Run",
    "SequenceOutput",
    "SingleDeviceStrategy",
    "Step",
    "Strategy",
    "TensorBoardLogger",
    "TuiRenderer",
    "log_to_file",
    "metrics",
]
