"""Turns a graph into steps, and runs them.

A value is a tensor, a list of tensors (a sequence), None (an empty optional), or a NumPy array on the host. Shapes and
constants start on the host. What is computed from them alone stays there, and is uploaded where a tensor op needs it.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

import brazier as bz
from brazier import Tensor
from brazier.onnx._graph import Graph, Node
from brazier.onnx._placement import Placement
from brazier.onnx._types import Array


@dataclass
class Frame:
    """The state of one call. Subgraphs run in the same frame, which is how they see the values around them."""

    values: dict[str, Any]
    device: bz.device
    #: The constants that are already on the device. It outlives the call.
    resident: dict[str, Tensor]

    def tensor(self, value: Any) -> Any:
        """The value on the device, if it is on the host."""
        if type(value) is not np.ndarray:
            return value
        if value.ndim == 0 and value.dtype.name in ("bool", "int32", "int64", "float32"):  # A kernel's argument.
            return bz.full((), value.item(), dtype=getattr(bz, value.dtype.name), device=self.device)
        return bz.tensor(value, device=self.device)


class Step:
    """A node, with all that can be settled before the call."""

    def __init__(self, node: Node, placement: Placement, frees: tuple[str, ...] = ()) -> None:
        converter = node.converter
        attributes = converter.keywords(
            {key: Block(x, placement) if isinstance(x, Graph) else x for key, x in node.attributes.items()},
            len(node.outputs),
        )
        self.op, self.name = node.op, node.name
        self.inputs, self.outputs, self.frees = tuple(node.inputs), tuple(node.outputs), frees
        self.function = functools.partial(converter.function, **attributes)
        self.host_function = converter.on_host and functools.partial(converter.on_host, **attributes)
        self.takes_frame = "frame" in converter.parameters
        self.can_run_on_host = placement.can_run_on_host(node)
        self.reads = tuple(n for n in converter.reads if n < len(node.inputs))
        self.operands = () if converter.raw else tuple(n for n in range(len(node.inputs)) if n not in self.reads)
        self.numbers = converter.numbers
        self.constants = {n: name for n, name in enumerate(node.inputs) if name in placement.constants}

    def run(self, frame: Frame) -> None:
        values = frame.values
        arguments = [values[name] for name in self.inputs]
        if self.can_run_on_host and all(x is None or type(x) is np.ndarray for x in arguments):
            results = self.on_host(arguments)
        else:
            results = self._on_device(arguments, frame)
        if type(results) is tuple:
            values.update((name, x) for name, x in zip(self.outputs, results, strict=False) if name)
        else:
            values[self.outputs[0]] = results
        for name in self.frees:  # A device stores every result that Python still holds.
            del values[name]

    def _read(self, arguments: list[Any]) -> None:
        for n in self.reads:
            if arguments[n] is not None:
                arguments[n] = arguments[n].tolist()

    def _on_device(self, arguments: list[Any], frame: Frame) -> Any:
        for n in self.operands:
            if type(x := arguments[n]) is np.ndarray:
                is_number = x.ndim == 0 and n in self.numbers and x.dtype != np.uint64  # A number must fit in int64.
                arguments[n] = x.item() if is_number else self._uploaded(n, x, frame)
        self._read(arguments)
        return self.function(*arguments, frame=frame) if self.takes_frame else self.function(*arguments)

    def _uploaded(self, position: int, array: Array, frame: Frame) -> Tensor:
        name = self.constants.get(position)
        if name is None or array.ndim == 0:
            return frame.tensor(array)
        if name not in frame.resident:
            frame.resident[name] = frame.tensor(array)
        return frame.resident[name].clone()  # An output may be a view of it, and the caller may write to that.

    def on_host(self, arguments: list[Any]) -> Any:
        """Without a shortcut in NumPy, the converter itself runs, on the eager device."""
        if self.host_function:
            self._read(arguments)
            return np.asarray(self.host_function(*arguments))
        frame = Frame({}, bz.device("numpy"), {})
        for n in self.operands:
            arguments[n] = frame.tensor(arguments[n])
        with bz.amp.autocast("numpy", enabled=False):
            results = self._on_device(arguments, frame)
        return tuple(map(_array, results)) if type(results) is tuple else _array(results)


def _array(value: Any) -> Any:
    return value.numpy() if isinstance(value, Tensor) else value


class Block:
    """A graph or subgraph, ready to run."""

    def __init__(self, graph: Graph, placement: Placement) -> None:
        self.inputs, self.outputs, self.output_ports = graph.inputs, graph.outputs, graph.output_ports
        own = {*graph.inputs, *(name for node in graph.nodes for name in node.outputs)} - {""}
        alive = own - set(graph.outputs)
        self.steps: list[Step] = []
        for node in reversed(graph.nodes):
            dying = alive.intersection([*node.uses(), *node.outputs])
            alive -= dying
            self.steps.append(Step(node, placement, tuple(dying)))
        self.steps.reverse()
        self.leftovers = alive | own.intersection(graph.outputs)

    def __call__(self, frame: Frame, *arguments: Any) -> list[Any]:
        values = frame.values
        values.update(zip(self.inputs, arguments, strict=True))
        for step in self.steps:
            try:
                step.run(frame)
            except Exception as error:
                error.add_note(f"In the ONNX node {step.name!r} ({step.op}).")
                raise
        results = [values[name] for name in self.outputs]
        for name in self.leftovers:
            del values[name]
        return results
