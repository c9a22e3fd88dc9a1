"""Distances between images as a network sees them. The caller supplies it, trained and in evaluation mode."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from brazier._autodiff.modes import no_grad
from brazier._core.dtypes import float32, promote_types
from brazier._core.errors import ShapeError
from brazier._tensor.base import require_tensor
from brazier._tensor.creation import as_tensor
from brazier._tensor.shaping import cat
from brazier._tensor.tensor import Tensor
from brazier.train._outputs import Step
from brazier.train.metrics._checks import misfit, require_same_shape
from brazier.train.metrics._metric import Metric
from brazier.train.metrics._states import Array, Sum, add_sums, add_to, mean_of, read

Network = Callable[[Tensor], Any]


def _require_network(metric: str, network: Network) -> Network:
    if not callable(network):
        raise TypeError(f"{metric}: no network is built in. Pass a module or function of images, not {network!r}.")
    return network


def _vector(weights: Any) -> Tensor:
    return as_tensor(weights).detach().flatten()


def _rows(maps: Tensor) -> Tensor:
    """(batch, channels, places), in at least float32."""
    return maps.flatten(2).to(promote_types(maps.dtype, float32))


class _PairDistance(Metric):
    higher_is_better = False
    distances: Sum
    total: Sum

    def __init__(self, features: Network, name: str | None) -> None:
        super().__init__(name=name)
        self.features = _require_network(self.name, features)
        add_sums(self, "distances", "total")

    def _layers(self, images: Tensor) -> list[Tensor]:
        found = self.features(images)
        layers = [found] if isinstance(found, Tensor) else list(found.values() if isinstance(found, Mapping) else found)
        if not layers or any(layer.ndim < 3 or len(layer) != len(images) for layer in layers):
            raise ShapeError(
                f"{self.name}: the features of {tuple(images.shape)} are {[tuple(layer.shape) for layer in layers]}. "
                "The network must return one or more of (batch, channels, height, width)."
            )
        return [_rows(layer) for layer in layers]

    def _distances(self, preds: Tensor, target: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, preds: Tensor, target: Tensor) -> None:
        require_same_shape(self.name, preds, target)
        if preds.ndim != 4:
            raise misfit(self.name, preds, target, "Both must be (batch, channels, height, width).")
        with no_grad():
            add_to(self, distances=self._distances(preds, target)._widest().sum(), total=len(preds))

    def compute(self) -> float:
        return float(mean_of(self.distances, self.total))


class LearnedPerceptualImagePatchSimilarity(_PairDistance):
    """LPIPS: over the layers, the sum of the mean weighted squared distance between features of unit length.

    `features` maps images in [-1, 1] to a list or dict of (batch, channels, height, width). `weights` has a vector for
    each layer, with an entry for each channel; without it, all are 1. With `normalize`, images come in [0, 1].
    """

    def __init__(
        self,
        features: Network,
        weights: Sequence[Any] | None = None,
        *,
        normalize: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(features, name)
        self.weights = None if weights is None else [_vector(each) for each in weights]
        self.normalize = normalize

    def _directions(self, images: Tensor) -> list[Tensor]:
        layers = self._layers(2 * images - 1 if self.normalize else images)
        return [layer * (layer.square().sum(1, keepdim=True) + 1e-8).rsqrt() for layer in layers]

    def _distances(self, preds: Tensor, target: Tensor) -> Tensor:
        pairs = zip(self._directions(preds), self._directions(target), strict=True)
        gaps = [(ours - theirs).square().mean(2) for ours, theirs in pairs]
        if self.weights is None:
            return cat(gaps, 1).sum(1)
        channels, lengths = [gap.shape[1] for gap in gaps], [len(each) for each in self.weights]
        if channels != lengths:
            raise ShapeError(
                f"{self.name}: the layers have {channels} channels, but the weights have {lengths} entries. "
                "Give one weight for each channel of each layer."
            )
        self.weights = [each.to(gaps[0].device) for each in self.weights]
        return (cat(gaps, 1) * cat(self.weights)).sum(1)


class DeepImageStructureAndTextureSimilarity(_PairDistance):
    """DISTS: 1 minus the weighted likeness of each channel's mean (texture) and of its variation (structure).

    `features` maps images to a list or dict of (batch, channels, height, width). `alpha` weighs the means and `beta`
    the variations. Each has an entry for each channel of the images themselves, and then of each layer. They are scaled
    so that together they sum to 1.
    """

    def __init__(self, features: Network, alpha: Any, beta: Any, *, name: str | None = None) -> None:
        super().__init__(features, name)
        alpha, beta = _vector(alpha), _vector(beta)
        whole = alpha.sum() + beta.sum()
        self.alpha, self.beta = alpha / whole, beta / whole

    def _distances(self, preds: Tensor, target: Tensor) -> Tensor:
        ours, theirs = [_rows(preds), *self._layers(preds)], [_rows(target), *self._layers(target)]
        channels = [layer.shape[1] for layer in ours]
        if not len(self.alpha) == len(self.beta) == sum(channels):
            raise ShapeError(
                f"{self.name}: the images and the layers have {channels} channels, so alpha and beta each need "
                f"{sum(channels)} entries, not {len(self.alpha)} and {len(self.beta)}."
            )
        textures, structures = [], []
        for x, y in zip(ours, theirs, strict=True):
            mean_x, mean_y = x.mean(2), y.mean(2)
            x, y = x - mean_x.unsqueeze(2), y - mean_y.unsqueeze(2)
            textures.append((2 * mean_x * mean_y + 1e-6) / (mean_x * mean_x + mean_y * mean_y + 1e-6))
            structures.append((2 * (x * y).mean(2) + 1e-6) / ((x * x + y * y).mean(2) + 1e-6))
        self.alpha, self.beta = self.alpha.to(preds.device), self.beta.to(preds.device)
        return 1 - (self.alpha * cat(textures, 1) + self.beta * cat(structures, 1)).sum(1)


def _root(covariance: Array) -> Array:
    """A matrix R with `R @ R.T` equal to the covariance, which may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0))


class FrechetInceptionDistance(Metric):
    """FID: the Fréchet distance between Gaussians fitted to the features of real and of generated images.

    `feature` maps images to (batch, features). A step's predictions count as generated, and any targets as real. The
    result is NaN until there are two of each.
    """

    higher_is_better = False

    def __init__(self, feature: Network, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.feature = _require_network(self.name, feature)
        add_sums(self, *(f"{side}_{part}" for side in ("real", "fake") for part in ("count", "sum", "products")))

    def update(self, imgs: Tensor, real: bool) -> None:
        require_tensor(self.name, imgs)
        if not isinstance(real, bool):
            raise TypeError(f"{self.name}: call `update(images, real=True)` and `update(images, real=False)` in turn.")
        with no_grad():
            rows = self.feature(imgs)
            require_tensor(self.name, rows)
            if rows.ndim < 2 or len(rows) != len(imgs) or math.prod(rows.shape[2:]) != 1:
                raise ShapeError(
                    f"{self.name}: the features of {tuple(imgs.shape)} are {tuple(rows.shape)}. "
                    "Pool or flatten them to (batch, features)."
                )
            rows, side = rows.flatten(1)._widest(), "real" if real else "fake"
            terms: dict[str, Sum] = {"sum": rows.sum(0), "products": rows.T @ rows, "count": len(rows)}
        add_to(self, **{f"{side}_{part}": term for part, term in terms.items()})

    def observe(self, step: Step) -> None:
        if step.output.predictions is None:
            raise TypeError(f"{self.name} needs generated images. Return an `Output` with them as the predictions.")
        self.update(step.output.predictions, real=False)
        if step.output.targets is not None:
            self.update(step.output.targets, real=True)

    def compute(self) -> float:
        means, roots = [], []
        for side in "real", "fake":
            count, sums, products = read(*(getattr(self, f"{side}_{part}") for part in ("count", "sum", "products")))
            if count < 2 or not np.isfinite(products).all():
                return math.nan
            means.append(sums / count)
            roots.append(_root((products - np.outer(sums, sums) / count) / (count - 1)))
        # These singular values sum to the trace of the root of the covariances' product, and are never complex.
        shared = np.linalg.svdvals(roots[0].T @ roots[1]).sum()
        return max(0.0, float(np.square(means[0] - means[1]).sum() + np.square(roots).sum() - 2 * shared))
