"""Numbers that are gathered over batches, on the device."""

from brazier.train.metrics._accuracy import Accuracy, HammingScore, TopKAccuracy
from brazier.train.metrics._confusion import F1Score, FBetaScore, Precision, Recall, StatScores
from brazier.train.metrics._dice import DiceScore
from brazier.train.metrics._episodes import CumulativeReward, EpisodeLength, EpisodeMetric, ExplorationRate
from brazier.train.metrics._error_rates import CharErrorRate, WordErrorRate
from brazier.train.metrics._images import (
    MultiScaleStructuralSimilarityIndexMeasure,
    PeakSignalNoiseRatio,
    StructuralSimilarityIndexMeasure,
)
from brazier.train.metrics._metric import Metric
from brazier.train.metrics._overlap import BLEUScore, ROUGEScore
from brazier.train.metrics._perceptual import (
    DeepImageStructureAndTextureSimilarity,
    FrechetInceptionDistance,
    LearnedPerceptualImagePatchSimilarity,
)
from brazier.train.metrics._perplexity import Perplexity
from brazier.train.metrics._progress import IterationSpeed, LearningRate, Loss
from brazier.train.metrics._ranking import AUROC, AveragePrecision
from brazier.train.metrics._regression import MeanAbsoluteError, MeanSquaredError, R2Score
from brazier.train.metrics._system import CpuMemory, CpuTemperature, CpuUsage, GpuUsage

__all__ = [
    "AUROC",
    "Accuracy",
    "AveragePrecision",
    "BLEUScore",
    "CharErrorRate",
    "CpuMemory",
    "CpuTemperature",
    "CpuUsage",
    "CumulativeReward",
    "DeepImageStructureAndTextureSimilarity",
    "DiceScore",
    "EpisodeLength",
    "EpisodeMetric",
    "ExplorationRate",
    "F1Score",
    "FBetaScore",
    "FrechetInceptionDistance",
    "GpuUsage",
    "HammingScore",
    "IterationSpeed",
    "LearnedPerceptualImagePatchSimilarity",
    "LearningRate",
    "Loss",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "Metric",
    "MultiScaleStructuralSimilarityIndexMeasure",
    "PeakSignalNoiseRatio",
    "Perplexity",
    "Precision",
    "R2Score",
    "ROUGEScore",
    "Recall",
    "StatScores",
    "StructuralSimilarityIndexMeasure",
    "TopKAccuracy",
    "WordErrorRate",
]
