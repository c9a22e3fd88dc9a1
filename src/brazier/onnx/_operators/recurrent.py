"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import brazier as bz
from brazier import Tensor
from brazier.nn import functional as F
from brazier.onnx._operators.activations import hard_sigmoid, leaky_relu, thresholded_relu
from brazier.onnx._operators.registry import choose, converts

_Activation: TypeAlias = Callable[[Tensor], Tensor]
#: From a direction's number, its activations, one step's projected input and the states, to the next states.
_Cell: TypeAlias = Callable[..., tuple[Tensor, ...]]

#: Each activation, and the attributes that it takes a number from.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "affine": (lambda x, alpha=1.0, beta=0.0: alpha * x + beta, ("alpha", "beta")),
    "elu": (F.elu, ("alpha",)),
    "hardsigmoid": (hard_sigmoid, ("alpha", "beta")),
    "leakyrelu": (leaky_relu, ("alpha",)),
    "relu": (bz.relu, ()),
    "scaledtanh": (lambda x, alpha=1.0, beta=1.0: alpha * (beta * x).tanh(), ("alpha", "beta")),
    "sigmoid": (bz.sigmoid, ()),
    "softplus": (F.softplus, ()),
    "softsign": (F.softsign, ()),
    "tanh": (bz.tanh, ()),
    "thresholdedrelu": (thresholded_relu, ("alpha",)),
}
#: Whether each pass over the sequence runs backwards.
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


class _Recurrence:
    """The attributes that the three operators share, and the loop over time."""

    def __init__(
        self,
        usual_activations: tuple[str, ...],
        *,
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        activations: Sequence[str] = (),
        clip: float | None = None,
        direction: str = "forward",
        hidden_size: int | None = None,
        layout: int = 0,
        output_sequence: int = 0,  # It only says whether the node lists its first output.
    ) -> None:
        self.passes = choose("direction", direction, _DIRECTIONS)
        self.clip, self.hidden_size, self.is_batch_first = clip, hidden_size, bool(layout)
        numbers = {"alpha": list(activation_alpha), "beta": list(activation_beta)}
        functions: list[_Activation] = []
        for name in activations or usual_activations * len(self.passes):
            function, takes = choose("an activation", name.lower(), _ACTIVATIONS)
            functions.append(functools.partial(function, **{key: numbers[key].pop(0) for key in takes if numbers[key]}))
        count = len(usual_activations)
        self.activations = [functions[n * count : (n + 1) * count] for n in range(len(self.passes))]

    def clipped(self, x: Tensor) -> Tensor:
        return x if self.clip is None else x.clamp(-self.clip, self.clip)

    def run(
        self, cell: _Cell, x: Tensor, w: Tensor, r: Tensor, b: Tensor | None, lengths: Tensor | None, *initial: Any
    ) -> tuple[Tensor, ...]:
        """The outputs of every step, and the last states."""
        if self.hidden_size not in (None, r.shape[-1]):
            raise bz.ShapeError(f"hidden_size is {self.hidden_size}, but R is {tuple(r.shape)}.")
        if self.is_batch_first:
            x, initial = x.transpose(0, 1), tuple(None if state is None else state.transpose(0, 1) for state in initial)
        sequences, finals = [], []
        for n, is_backwards in enumerate(self.passes):
            input_bias, state_bias = (None, None) if b is None else b[n].chunk(2)
            states = tuple(x.new_zeros(x.shape[1], r.shape[-1]) if state is None else state[n] for state in initial)
            steps, outputs = list(enumerate(F.linear(x, w[n], input_bias).unbind(0))), []
            for time, projected in reversed(steps) if is_backwards else steps:
                updated = cell(n, self.activations[n], projected, r[n], state_bias, *states)
                if lengths is None:
                    states = updated
                    outputs.append(updated[0])
                else:
                    is_running = lengths[:, None] > time
                    states = tuple(bz.where(is_running, new, old) for new, old in zip(updated, states, strict=True))
                    outputs.append(bz.where(is_running, updated[0], 0))
            sequences.append(bz.stack(outputs[::-1] if is_backwards else outputs))
            finals.append(states)
        y, lasts = (
            bz.stack(sequences, 1),
            [bz.stack(each, int(self.is_batch_first)) for each in zip(*finals, strict=True)],
        )
        return y.permute(2, 0, 1, 3) if self.is_batch_first else y, *lasts


@converts("RNN", passes_on=_Recurrence)
def rnn(x: Tensor, w: Tensor, r: Tensor, b: Any = None, lengths: Any = None, h: Any = None, **shared: Any) -> Any:
    recurrence = _Recurrence(("tanh",), **shared)

    def cell(_: int, f: list[_Activation], projected: Tensor, r: Tensor, bias: Any, h: Tensor) -> tuple[Tensor, ...]:
        return (f[0](recurrence.clipped(projected + F.linear(h, r, bias))),)

    return recurrence.run(cell, x, w, r, b, lengths, h)


@converts("GRU", passes_on=_Recurrence)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    linear_before_reset: int = 0,
    **shared: Any,
) -> Any:
    recurrence, gates = _Recurrence(("sigmoid", "tanh"), **shared), 2 * r.shape[-1]

    def cell(_: int, f: list[_Activation], projected: Tensor, r: Tensor, bias: Any, h: Tensor) -> tuple[Tensor, ...]:
        gate_bias, last_bias = (None, None) if bias is None else (bias[:gates], bias[gates:])
        keep, reset = f[0](recurrence.clipped(projected[:, :gates] + F.linear(h, r[:gates], gate_bias))).chunk(2, 1)
        if linear_before_reset:
            recalled = reset * F.linear(h, r[gates:], last_bias)
        else:
            recalled = F.linear(reset * h, r[gates:], last_bias)
        return ((1 - keep) * f[1](recurrence.clipped(projected[:, gates:] + recalled)) + keep * h,)

    return recurrence.run(cell, x, w, r, b, lengths, h)


@converts("LSTM", passes_on=_Recurrence)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **shared: Any,
) -> Any:
    recurrence = _Recurrence(("sigmoid", "tanh", "tanh"), **shared)

    def cell(
        n: int, f: list[_Activation], projected: Tensor, r: Tensor, bias: Any, h: Tensor, c: Tensor
    ) -> tuple[Tensor, ...]:
        sums = (projected + F.linear(h, r, bias)).chunk(4, 1)

        def gate(which: int, c: Tensor) -> Tensor:
            """The input, output and forget gates are 0, 1 and 2."""
            total = sums[which] if peepholes is None else sums[which] + peepholes[n].chunk(3)[which] * c
            return f[0](recurrence.clipped(total))

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * f[1](recurrence.clipped(sums[3]))
        return gate(1, c) * f[2](c), c

    return recurrence.run(cell, x, w, r, b, lengths, h, c)
