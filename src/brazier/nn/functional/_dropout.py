"""Dropout of elements, and of whole channels."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from brazier._core.errors import ShapeError
from brazier._ops.elementwise import cast
from brazier._ops.promotion import require_floating
from brazier._tensor import pointwise, random
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._activations import SELU_ALPHA, SELU_SCALE


def check_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: the probability must lie from 0 to 1, but is {p}.")
    return p


def _dropped(input: Tensor, draws: Sequence[int], p: float, inplace: bool) -> Tensor:
    require_floating("dropout", input)
    kept = random.rand(draws, device=input.device) >= p
    result = input * kept * (1 / (1 - p) if p < 1 else 0.0)
    return input.copy_(result) if inplace else result


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with probability `p`, and scales the others to keep the expected value."""
    return _dropped(input, input.shape, p, inplace) if check_probability(p) and training else input


def _per_channel(x: Tensor, leading: int) -> tuple[int, ...]:
    return (*x.shape[:leading], *[1] * (x.ndim - leading))


def _channel_dropout(name: str, unbatched_rank: int | None) -> Callable[..., Tensor]:
    def drop(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        """`dropout` of whole channels of (batch, channels, ...)."""
        if name == "dropout1d" and input.ndim not in (2, 3):  # The others take any rank, as they do in PyTorch.
            raise ShapeError(f"{name}: the input is {tuple(input.shape)}, but must be ([batch,] channels, length).")
        if not check_probability(p) or not training:
            return input
        return _dropped(input, _per_channel(input, 1 if input.ndim == unbatched_rank else 2), p, inplace)

    drop.__name__ = drop.__qualname__ = name
    return drop


dropout1d = _channel_dropout("dropout1d", 2)
dropout2d = _channel_dropout("dropout2d", None)  # PyTorch reads three dimensions as a batch of signals.
dropout3d = _channel_dropout("dropout3d", 4)


def _saturated(input: Tensor, draws: Sequence[int], p: float, inplace: bool) -> Tensor:
    require_floating("alpha_dropout", input)
    floor = -SELU_ALPHA * SELU_SCALE
    gain = ((1 - p) * (1 + p * floor**2)) ** -0.5 if p < 1 else 0.0
    mixed = pointwise.where(random.rand(draws, device=input.device) >= p, input, floor)
    result = cast((mixed - p * floor) * gain, input.dtype)
    return input.copy_(result) if inplace else result


def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout for `selu`: it sets elements to that function's lower limit, and keeps zero mean and unit variance."""
    return _saturated(input, input.shape, p, inplace) if check_probability(p) and training else input


def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels of (batch, channels, ...)."""
    return _saturated(input, _per_channel(input, 2), p, inplace) if check_probability(p) and training else input
