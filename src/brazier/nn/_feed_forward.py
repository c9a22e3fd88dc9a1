"""Small networks that act on each position of a sequence."""

from __future__ import annotations

from collections.abc import Callable

from brazier._backends.registry import DeviceLike
from brazier._core.dtypes import DType
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn._dropout import Dropout
from brazier.nn._linear import Linear
from brazier.nn._module import Module


def activation_of(choice: str | Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    if not isinstance(choice, str):
        return choice
    if choice not in ("relu", "gelu"):
        raise ValueError(f'The activation must be "relu", "gelu" or a function, not {choice!r}.')
    return getattr(F, choice)


class PositionWiseFeedForward(Module):
    """A linear layer out to `dim_feedforward`, an activation, dropout, and a linear layer back."""

    def __init__(
        self,
        d_model: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "gelu",
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.activation = activation_of(activation)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(input))))


class SwiGLU(Module):
    """`silu(gate(x)) * value(x)`, for two linear layers."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = False,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.gate = Linear(in_features, out_features, bias, device, dtype)
        self.value = Linear(in_features, out_features, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.silu(self.gate(input)) * self.value(input)
