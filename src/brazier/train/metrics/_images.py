"""How near an image's pixels, or its local statistics, are to those of another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from brazier._core.dtypes import float32, promote_types
from brazier._tensor.creation import tensor
from brazier._tensor.pointwise import maximum
from brazier._tensor.shaping import stack
from brazier._tensor.tensor import Tensor
from brazier.nn.functional import avg_pool2d, avg_pool3d, pad
from brazier.train.metrics._checks import misfit, one_of, require_same_shape
from brazier.train.metrics._metric import Metric
from brazier.train.metrics._regression import difference
from brazier.train.metrics._states import Array, Sum, add_sums, add_to, mean_of

#: The width of the range of pixel values, or its two ends, to which pixels are then clamped.
Range: TypeAlias = float | tuple[float, float]


def _width(metric: str, data_range: Range) -> float:
    width = data_range[1] - data_range[0] if isinstance(data_range, Sequence) else data_range
    if not isinstance(width, int | float) or not width > 0:
        raise ValueError(f"{metric}: data_range must be a positive width or (lowest, highest), not {data_range!r}.")
    return width


def _pixels(images: Tensor, data_range: Range | None) -> Tensor:
    images = images.detach().to(promote_types(images.dtype, float32))
    return images.clamp(*data_range) if isinstance(data_range, Sequence) else images


class PeakSignalNoiseRatio(Metric):
    """`10 * log(data_range² / mean squared error)`.

    The error is the mean over all pixels seen. With `dim`, such as (1, 2, 3), it is the mean over those dimensions, and
    the result is the mean of the ratios.
    """

    higher_is_better = True
    unit = "dB"
    terms: Sum
    total: Sum

    def __init__(
        self,
        data_range: Range,
        base: float = 10.0,
        *,
        dim: int | tuple[int, ...] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if not base > 1:
            raise ValueError(f"{self.name}: the base of the logarithm must be above 1, not {base!r}.")
        self.data_range, self.base, self.dim = data_range, base, dim
        self._log_peak = 2 * math.log(_width(self.name, data_range))
        add_sums(self, "terms", "total")

    def update(self, preds: Tensor, target: Tensor) -> None:
        require_same_shape(self.name, preds, target)
        squares = difference(_pixels(preds, self.data_range), _pixels(target, self.data_range)).square()
        terms = squares if self.dim is None else squares.mean(self.dim).log()
        add_to(self, terms=terms.sum(), total=terms.numel())

    def compute(self) -> float:
        mean = float(mean_of(self.terms, self.total))
        log_error = mean if self.dim is not None else math.log(mean) if mean else -math.inf
        return 10 * (self._log_peak - log_error) / math.log(self.base)


def _gaussian(sigma: float) -> Array:
    radius = int(3.5 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def _local_means(x: Tensor, windows: list[Array]) -> Tensor:
    """One pass for each of the last dimensions. Autocast would halve a convolution's digits, which variances need."""
    for dim, weights in enumerate(windows, x.ndim - len(windows)):
        x = (x.unfold(dim, len(weights), 1) * tensor(weights, dtype=x.dtype, device=x.device)).sum(-1)
    return x


class StructuralSimilarityIndexMeasure(Metric):
    """The mean SSIM of images (batch, channels, height, width), or of volumes, whose borders are mirrored.

    A Gaussian window reaches 3.5 `sigma` to each side. A flat one has `kernel_size` places, 11 by default. Without a
    `data_range`, each batch uses the wider of the ranges of its predictions and its targets.
    """

    higher_is_better = True
    scores: Sum
    total: Sum

    def __init__(
        self,
        *,
        gaussian_kernel: bool = True,
        sigma: float | Sequence[float] = 1.5,
        kernel_size: int | Sequence[int] | None = None,
        data_range: Range | None = None,
        k1: float = 0.01,
        k2: float = 0.03,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        sigmas, sizes = np.ravel(sigma), np.ravel(11 if kernel_size is None else kernel_size)
        if (sigmas <= 0).any() or (sizes <= 0).any() or (sizes % 2 != 1).any():
            raise ValueError(f"{self.name}: sigma must be positive and kernel_size odd, not {sigma} and {kernel_size}.")
        if gaussian_kernel:
            self._windows = [_gaussian(each) for each in sigmas]
            lengths = [len(window) for window in self._windows]
            if kernel_size is not None and sizes.tolist() != lengths and len({*lengths, *sizes}) > 1:
                raise ValueError(
                    f"{self.name}: sigma={sigma} makes a window of {lengths}, not kernel_size={kernel_size}. "
                    "Leave kernel_size out, or pass gaussian_kernel=False."
                )
        elif (sigmas != 1.5).any():
            raise ValueError(f"{self.name}: a flat window has no sigma. Leave it out, or pass gaussian_kernel=True.")
        else:
            self._windows = [np.full(size, 1 / size) for size in sizes]
        self.data_range, self.k1, self.k2 = data_range, k1, k2
        self._width = None if data_range is None else _width(self.name, data_range)
        add_sums(self, "scores", "total")

    def update(self, preds: Tensor, target: Tensor) -> None:
        require_same_shape(self.name, preds, target)
        windows = self._windows * (preds.ndim - 2) if len(self._windows) == 1 else self._windows
        if preds.ndim not in (4, 5) or len(windows) != preds.ndim - 2:
            fix = (
                "Both must be (batch, channels, [depth,] height, width), with one sigma or size, or one for each side."
            )
            raise misfit(self.name, preds, target, fix)
        smallest = tuple(self._shortest_side(len(window)) for window in windows)
        if any(side < least for side, least in zip(preds.shape[2:], smallest, strict=True)):
            raise misfit(self.name, preds, target, f"The sides must be at least {smallest}: use a smaller window.")
        if len(preds):
            x, y = _pixels(preds, self.data_range), _pixels(target, self.data_range)
            add_to(self, scores=self._scores(x, y, windows)._widest().sum(), total=len(preds))

    def _shortest_side(self, window: int) -> int:
        return window // 2 + 1

    def _maps(self, x: Tensor, y: Tensor, windows: list[Array]) -> tuple[Tensor, Tensor]:
        """At each place, the likeness in brightness, and that in contrast and structure."""
        width = maximum(x.max() - x.min(), y.max() - y.min()) if self._width is None else self._width
        c1, c2 = (self.k1 * width) ** 2, (self.k2 * width) ** 2
        margins = [len(window) // 2 for window in reversed(windows) for _ in range(2)]
        x, y = pad(x, margins, "reflect"), pad(y, margins, "reflect")
        mean_x, mean_y, squares, products = _local_means(stack([x, y, x * x + y * y, x * y]), windows).unbind()
        mean_squares, mean_product = mean_x * mean_x + mean_y * mean_y, mean_x * mean_y
        structure = (2 * (products - mean_product) + c2) / ((squares - mean_squares).clamp_min(0) + c2)
        return (2 * mean_product + c1) / (mean_squares + c1), structure

    def _scores(self, x: Tensor, y: Tensor, windows: list[Array]) -> Tensor:
        brightness, structure = self._maps(x, y, windows)
        return (brightness * structure).flatten(1).mean(1)

    def compute(self) -> float:
        return float(mean_of(self.scores, self.total))


class MultiScaleStructuralSimilarityIndexMeasure(StructuralSimilarityIndexMeasure):
    """The product of SSIM's terms at one scale for each of `betas`, their exponents. Each scale halves the sides.

    A negative term has no real power: "relu" takes it as 0, and "simple" maps all terms from [-1, 1] to [0, 1].
    """

    def __init__(
        self,
        *,
        gaussian_kernel: bool = True,
        sigma: float | Sequence[float] = 1.5,
        kernel_size: int | Sequence[int] | None = None,
        data_range: Range | None = None,
        k1: float = 0.01,
        k2: float = 0.03,
        betas: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
        normalize: str | None = "relu",
        name: str | None = None,
    ) -> None:
        super().__init__(
            gaussian_kernel=gaussian_kernel,
            sigma=sigma,
            kernel_size=kernel_size,
            data_range=data_range,
            k1=k1,
            k2=k2,
            name=name,
        )
        if not betas:
            raise ValueError(f"{self.name}: betas is empty. Give an exponent for each scale.")
        self.betas = tuple(betas)
        self.normalize = one_of(self.name, "normalize", normalize, "relu", "simple", None)

    def _shortest_side(self, window: int) -> int:
        return window << (len(self.betas) - 1)

    def _power(self, term: Tensor, beta: float) -> Tensor:
        if self.normalize is not None:
            term = term.relu() if self.normalize == "relu" else (term + 1) / 2
        return term**beta

    def _scores(self, x: Tensor, y: Tensor, windows: list[Array]) -> Tensor:
        # Only the coarsest scale counts the brightness, and the places whose windows cross the border.
        inside = tuple(slice(len(window) // 2, -(len(window) // 2) or None) for window in windows)
        halve = avg_pool2d if x.ndim == 4 else avg_pool3d
        factors = []
        for beta in self.betas[:-1]:
            structure = self._maps(x, y, windows)[1][(..., *inside)]
            factors.append(self._power(structure.flatten(1).mean(1), beta))
            x, y = halve(x, 2), halve(y, 2)
        return stack([*factors, self._power(super()._scores(x, y, windows), self.betas[-1])]).prod(0)
