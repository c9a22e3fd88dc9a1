"""One step of each kind of recurrent network, and the layers that take a single step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from brazier._backends.registry import DeviceLike
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._tensor.creation import empty
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn import init
from brazier.nn._module import Module

#: The hidden state and, for an LSTM, the cell state.
State: TypeAlias = tuple[Tensor, ...]
Activation: TypeAlias = Callable[[Tensor], Tensor]


class _Recurrent(Module):
    """What cells and layers share. A kind of network adds `_gates` and `_step`."""

    _gates: ClassVar[int]

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"{type(self).__name__}: hidden_size must be positive, but is {hidden_size}.")
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def _step(self, from_input: Tensor, from_state: Tensor, state: State) -> State:
        """The next state, from the linear maps of the input and of the hidden state."""
        raise NotImplementedError

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _start(self, input: Tensor, given: Any, shapes: list[tuple[int, ...]]) -> State:
        """The given state as a tuple, or zeros."""
        if given is None:
            return tuple(map(input.new_zeros, shapes))
        state = (given,) if isinstance(given, Tensor) else tuple(given)
        if [x.shape for x in state] != shapes:
            found, expected = (" and ".join(map(str, each)) for each in ([tuple(x.shape) for x in state], shapes))
            raise ShapeError(f"{type(self).__name__}: the state is {found}, but for this input it must be {expected}.")
        return state

    def _check_input(self, input: Tensor, rank: int, layout: str) -> None:
        if input.ndim not in (rank - 1, rank) or input.shape[-1] != self.input_size:
            raise ShapeError(
                f"{type(self).__name__}: the input is {tuple(input.shape)}, but must be ({layout} {self.input_size})."
            )


class _Elman(_Recurrent):
    _gates = 1
    nonlinearity: str

    def _choose(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f'{type(self).__name__}: the nonlinearity must be "tanh" or "relu", not {nonlinearity!r}.')
        self.nonlinearity = nonlinearity

    def _step(self, from_input: Tensor, from_state: Tensor, state: State) -> State:
        total = from_input + from_state
        return (total.tanh() if self.nonlinearity == "tanh" else total.relu(),)


class _Gated(_Recurrent):
    _gates = 3

    def _step(self, from_input: Tensor, from_state: Tensor, state: State) -> State:
        (reset_x, update_x, new_x), (reset_h, update_h, new_h) = from_input.chunk(3, -1), from_state.chunk(3, -1)
        candidate = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
        return (candidate + (update_x + update_h).sigmoid() * (state[0] - candidate),)


class _LongShortTerm(_Recurrent):
    _gates = 4
    cell_clip: float | None = None
    coupled_gates = False
    #: Of the gates, of the candidate, and of the cell state on its way out.
    activations: tuple[Activation, Activation, Activation] = (F.sigmoid, F.tanh, F.tanh)

    def _step(self, from_input: Tensor, from_state: Tensor, state: State) -> State:
        gate, squash_in, squash_out = self.activations
        write, keep, candidate, read = (from_input + from_state).chunk(4, -1)
        write = gate(write)
        cell = (1 - write if self.coupled_gates else gate(keep)) * state[1] + write * squash_in(candidate)
        if self.cell_clip is not None:
            cell = cell.clamp(-self.cell_clip, self.cell_clip)
        return gate(read) * squash_out(cell), cell


class RNNCellBase(_Recurrent):
    """Takes an input of ([batch,] input_size) and a state of ([batch,] hidden_size), and gives the next state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        rows = self._gates * hidden_size
        self.weight_ih = Parameter(empty(rows, input_size, device=device, dtype=dtype))
        self.weight_hh = Parameter(empty(rows, hidden_size, device=device, dtype=dtype))
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, Parameter(empty(rows, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._check_input(input, 2, "[batch,]")
        has_cell = isinstance(self, _LongShortTerm)
        state = self._start(input, hx, [(*input.shape[:-1], self.hidden_size)] * (1 + has_cell))
        from_input = F.linear(input, self.weight_ih, self.bias_ih)
        state = self._step(from_input, F.linear(state[0], self.weight_hh, self.bias_hh), state)
        return state if has_cell else state[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}{self._changed_settings(bias=True)}"


class RNNCell(RNNCellBase, _Elman):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._choose(nonlinearity)

    def extra_repr(self) -> str:
        return super().extra_repr() + self._changed_settings(nonlinearity="tanh")


class GRUCell(RNNCellBase, _Gated):
    """One step of `GRU`."""


class LSTMCell(RNNCellBase, _LongShortTerm):
    """One step of `LSTM`. Its state is a pair of the hidden state and the cell state."""
