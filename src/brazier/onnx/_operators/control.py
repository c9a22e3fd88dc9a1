"""Branches and loops. Python takes them, and the device records the ops on the path that is taken."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import brazier as bz
from brazier import Tensor
from brazier.onnx._operators.registry import Runs, converts, one
from brazier.onnx._types import dtype_of

if TYPE_CHECKING:
    from brazier.onnx._program import Block, Frame


def _stacked(rounds: list[list[Any]], body: Block, skipped: int, frame: Frame) -> list[Tensor]:
    """Each of the body's outputs after the first `skipped`, stacked over the rounds."""
    if rounds:
        return [bz.stack([frame.tensor(x) for x in column]) for column in zip(*rounds, strict=True)]
    return [
        bz.zeros(
            (0, *(size if isinstance(size, int) else 0 for size in port.shape or ())),
            dtype=dtype_of(port.element) if port.element else None,
            device=frame.device,
        )
        for port in body.output_ports[skipped:]
    ]


@converts("If", reads="condition", runs=Runs.ON_DEVICE)
def if_(condition: Any, *, then_branch: Block, else_branch: Block, frame: Frame) -> tuple[Any, ...]:
    return tuple((then_branch if one(condition) else else_branch)(frame))


@converts("Loop", reads="limit condition", raw=True, runs=Runs.ON_DEVICE)
def loop(limit: Any = None, condition: Any = None, *carried: Any, body: Block, frame: Frame) -> tuple[Any, ...]:
    going, count, rounds = np.array(condition is None or one(condition)), len(carried), []
    for turn in itertools.count() if limit is None else range(one(limit)):
        if condition is not None and not going.item():
            break
        going, *results = body(frame, np.array(turn, np.int64), going, *carried)
        carried = tuple(results[:count])
        rounds.append(results[count:])
    return *carried, *_stacked(rounds, body, 1 + count, frame)


@converts("Scan", since=9, runs=Runs.ON_DEVICE)
def scan(
    *inputs: Tensor,
    body: Block,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    frame: Frame,
) -> tuple[Any, ...]:
    count = len(inputs) - num_scan_inputs
    states, rounds = list(inputs[:count]), []
    scanned = itertools.zip_longest(inputs[count:], scan_input_axes, scan_input_directions)
    for slices in zip(*[x.unbind(axis or 0)[:: -1 if back else 1] for x, axis, back in scanned], strict=True):
        results = body(frame, *states, *slices)
        states = results[:count]
        rounds.append(results[count:])
    stacks = itertools.zip_longest(_stacked(rounds, body, count, frame), scan_output_axes, scan_output_directions)
    return *states, *((x.flip(0) if back else x).movedim(0, axis or 0) for x, axis, back in stacks)


@converts("Scan", runs=Runs.ON_DEVICE)
def scan_each_sample(
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Block,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    frame: Frame,
) -> tuple[Any, ...]:
    """In opset 8, every input has a batch dimension first."""
    if lengths is not None:
        raise NotImplementedError("onnx: Scan with sequence_lens is not supported.")
    samples = [
        scan(*sample, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions, frame=frame)
        for sample in zip(*[x.unbind(0) for x in inputs], strict=True)
    ]
    return tuple(_stacked([list(sample) for sample in samples], body, 0, frame))


@converts("SequenceMap", runs=Runs.ON_DEVICE)
def sequence_map(sequence: list[Tensor], *others: Any, body: Block, frame: Frame) -> tuple[Any, ...]:
    columns = [other if isinstance(other, list) else [other] * len(sequence) for other in others]
    rounds = [body(frame, *items) for items in zip(sequence, *columns, strict=True)]
    return tuple([frame.tensor(results[n]) for results in rounds] for n in range(len(body.outputs)))
