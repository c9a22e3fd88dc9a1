"""The style loss of Gatys, Ecker and Bethge."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import cast, widen
from brazier._ops.views import total
from brazier._tensor.tensor import Tensor
from brazier.nn import Module
from brazier.nn.functional._losses import reduced, reduction_of


def _gram(maps: Tensor) -> Tensor:
    """The mean product of each two channels, divided by their number."""
    rows = widen(maps).flatten(2)
    return rows @ rows.mT / (rows.shape[1] * rows.shape[2])


class GramMatrixLoss(Module):
    """How far apart the styles of two batches of images are. They may differ in size.

    `features` maps images to a tensor of (batch, channels, ...), or to a list or dict of them. Freeze it if it is not
    to be trained. For C channels of M places, a layer's loss is `sum((G - G')²) / 4`, with `G = F @ F.T / (C * M)`.
    A sample's loss is the sum of those, each times its entry of `layer_weights`. One target may serve a whole batch.
    """

    def __init__(
        self, features: Callable[[Tensor], Any], layer_weights: Sequence[float] | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.features = features
        self.layer_weights = layer_weights
        self.reduction = reduction_of("GramMatrixLoss", None, None, reduction)

    def _layers(self, images: Tensor) -> list[Tensor]:
        found = self.features(images)
        layers = [found] if isinstance(found, Tensor) else list(found.values() if isinstance(found, Mapping) else found)
        weights = layers if self.layer_weights is None else self.layer_weights
        if not layers or len(weights) != len(layers) or any(x.ndim < 3 for x in layers):
            raise ShapeError(
                f"GramMatrixLoss: the features are {[tuple(x.shape) for x in layers]}, with the weights "
                f"{self.layer_weights}. Each must be (batch, channels, length, ...), and have one weight."
            )
        return layers

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        ours, theirs = self._layers(input), self._layers(target)
        layers = zip(self.layer_weights or [1.0] * len(ours), ours, theirs, strict=True)
        losses = total([weight / 4 * (_gram(a) - _gram(b)).square().sum((1, 2)) for weight, a, b in layers])
        return cast(reduced(losses, self.reduction), ours[0].dtype)
