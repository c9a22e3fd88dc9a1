"""Recurrent layers. Each maps all its inputs in one product, and then takes the steps in turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier._backends.registry import DeviceLike
from brazier._core.dtypes import DType
from brazier._tensor.creation import arange, empty
from brazier._tensor.parameter import Parameter
from brazier._tensor.pointwise import where
from brazier._tensor.shaping import cat, stack
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn._cells import Activation, State, _Elman, _Gated, _LongShortTerm, _Recurrent
from brazier.nn.functional._dropout import check_probability
from brazier.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence


class RNNBase(_Recurrent):
    """Takes (length, [batch,] input_size) or a `PackedSequence`, and a state of (layers * directions, [batch,] size).

    It gives the last layer's hidden state at each step, with the directions side by side, and the final state.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if num_layers < 1:
            raise ValueError(f"{type(self).__name__}: num_layers must be positive, but is {num_layers}.")
        if proj_size and not (isinstance(self, _LongShortTerm) and 0 < proj_size < hidden_size):
            raise ValueError(f"{type(self).__name__}: proj_size is for an LSTM, and must be below hidden_size.")
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = float(check_probability(dropout))
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        rows, width = self._gates * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            columns = width * (1 + bidirectional) if layer else input_size
            shapes: dict[str, tuple[int, ...]] = {"weight_ih": (rows, columns), "weight_hh": (rows, width)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            shapes |= {"weight_hr": (proj_size, hidden_size)} if proj_size else {}
            for suffix in self._suffixes(layer):
                for name, shape in shapes.items():
                    self.register_parameter(name + suffix, Parameter(empty(shape, device=device, dtype=dtype)))
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def _weights(self, suffix: str) -> list[Any]:
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
        return [getattr(self, name + suffix, None) for name in names]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each direction of each layer."""
        suffixes = [suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer)]
        return [[x for x in self._weights(suffix) if x is not None] for suffix in suffixes]

    @property
    def mode(self) -> str:
        """One of "RNN_TANH", "RNN_RELU", "GRU" and "LSTM"."""
        if isinstance(self, _Elman):
            return f"RNN_{self.nonlinearity.upper()}"
        return "GRU" if isinstance(self, _Gated) else "LSTM"

    def flatten_parameters(self) -> None:
        """Does nothing, as the device chooses the layout of the weights."""

    def _scan(self, x: Tensor, state: State, suffix: str, running: Sequence[Tensor] | None) -> tuple[Tensor, State]:
        """One direction of one layer. At each step, only the sequences that are `running` change their state."""
        weight_ih, weight_hh, bias_ih, bias_hh, weight_hr = self._weights(suffix)
        order = -1 if suffix.endswith("reverse") else 1
        outputs = []
        for time, from_input in list(enumerate(F.linear(x, weight_ih, bias_ih).unbind()))[::order]:
            new = self._step(from_input, F.linear(state[0], weight_hh, bias_hh), state)
            if weight_hr is not None:
                new = (F.linear(new[0], weight_hr), new[1])
            state = (
                new if running is None else tuple(where(running[time], *pair) for pair in zip(new, state, strict=True))
            )
            outputs.append(state[0])
        return stack(outputs[::order]), state

    def _run(self, x: Tensor, state: State, running: Sequence[Tensor] | None = None) -> tuple[Tensor, State]:
        starts = zip(*[part.unbind() for part in state], strict=True)
        finals: list[State] = []
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training and layer > 0)
            outputs, ends = zip(*[self._scan(x, next(starts), s, running) for s in self._suffixes(layer)], strict=True)
            x = cat(outputs, -1) if self.bidirectional else outputs[0]
            finals += ends
        return x, tuple(map(stack, zip(*finals, strict=True)))

    def _run_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        """On the padded batch, where every step has the same shapes and so the same kernels."""
        x, lengths = pad_packed_sequence(PackedSequence(input.data, input.batch_sizes))
        self._check_input(x, 3, "length, batch,")
        state = self._start(x, hx, self._state_shapes(x))
        running = arange(len(x), device=x.device).view(-1, 1, 1) < lengths.to(x.device).unsqueeze(1)
        output, state = self._run(x, _reordered(state, input.sorted_indices), running.unbind())
        packed = input._replace(data=pack_padded_sequence(output, lengths).data)
        return packed, _reordered(state, input.unsorted_indices)

    def _state_shapes(self, x: Tensor) -> list[tuple[int, ...]]:
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: 1 + isinstance(self, _LongShortTerm)]
        return [(self.num_layers * (1 + self.bidirectional), *x.shape[1:-1], width) for width in widths]

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        output: Any
        if isinstance(input, PackedSequence):
            output, state = self._run_packed(input, hx)
        else:
            self._check_input(input, 3, "[batch,] length," if self.batch_first else "length, [batch,]")
            x = input.transpose(0, -2) if self.batch_first else input
            if not len(x):
                raise ValueError(f"{type(self).__name__}: the input {tuple(input.shape)} needs at least one step.")
            output, state = self._run(x, self._start(x, hx, self._state_shapes(x)))
            output = output.transpose(0, -2) if self.batch_first else output
        return output, state if len(state) > 1 else state[0]

    def extra_repr(self) -> str:
        changed = self._changed_settings(
            proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )
        return f"{self.input_size}, {self.hidden_size}{changed}"


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part.index_select(1, order) for part in state)


class RNN(RNNBase, _Elman):
    """The plain recurrent network, `h = tanh(W x + U h + b)`, or the same with "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)
        self._choose(nonlinearity)


class GRU(RNNBase, _Gated):
    """Gated recurrent units. The weights' rows are the reset gate, the update gate and the candidate."""


class LSTM(RNNBase, _LongShortTerm):
    """Long short-term memory. The weights' rows are the input gate, the forget gate, the candidate and the output gate.

    Its state is a pair of the hidden state and the cell state. Beyond PyTorch's arguments, `cell_clip` bounds the cell
    state, `coupled_gates` makes the forget gate one minus the input gate, and `activations` replaces the functions of
    the gates, the candidate and the cell state.
    """

    def __init__(
        self,
        *args: Any,
        cell_clip: float | None = None,
        coupled_gates: bool = False,
        activations: tuple[Activation, Activation, Activation] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.cell_clip = cell_clip
        self.coupled_gates = coupled_gates
        if activations is not None:
            self.activations = activations
