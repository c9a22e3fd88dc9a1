"""An ONNX model as a module."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

import onnx

import brazier as bz
from brazier import Tensor, nn
from brazier._backends.registry import DeviceLike
from brazier.onnx._errors import ModelError
from brazier.onnx._files import read_model, without_functions
from brazier.onnx._folding import fold
from brazier.onnx._graph import Graph, Tensors, parse
from brazier.onnx._patterns import coarsen
from brazier.onnx._placement import place
from brazier.onnx._program import Block, Frame

Source: TypeAlias = str | os.PathLike[str] | IO[bytes] | onnx.ModelProto


def _parsed(source: Source) -> tuple[Graph, Tensors]:
    if isinstance(source, onnx.ModelProto):
        return parse(without_functions(source), None)
    if isinstance(source, str | os.PathLike):
        name, path, read = os.fspath(source), Path(source), Path(source).read_bytes
    elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        name, path, read = getattr(source, "name", "the file"), None, source.read
    else:
        raise TypeError(f"onnx.load takes a path, a binary file or a ModelProto, not {type(source).__name__}.")
    try:
        return parse(without_functions(read_model(read())), path)
    except ModelError as error:
        raise ModelError(f"Cannot load {name}. {error}") from None


def _right_factor_names(graph: Graph) -> Iterator[str]:
    for node in graph.nodes:
        if node.op in ("MatMul", "linear") or (node.op == "Gemm" and not node.attributes.get("trans_b")):
            yield node.inputs[1]
        for subgraph in node.subgraphs:
            yield from _right_factor_names(subgraph)


def load(source: Source, *, device: DeviceLike = None) -> Model:
    """The model in an ONNX file, or in a `ModelProto`, as a module that can be run and trained."""
    return Model(source, device=device)


class Model(nn.Module):
    """An ONNX graph. Call it with the graph's inputs, by position or name, to get its output or a tuple of them.

    Its parameters and buffers are the graph's initializers. A dot in a name makes a submodule.
    """

    def __init__(self, source: Source, *, device: DeviceLike = None) -> None:
        super().__init__()
        graph, tensors = _parsed(source)
        placement = place(graph, tensors)
        fold(graph, placement)
        coarsen(graph, placement)
        used = {*graph.outputs, *(name for node in graph.nodes for name in node.uses())}
        self._right_factor_names = set(_right_factor_names(graph))
        self._ports = graph.input_ports
        self._block = Block(graph, placement)
        self._constants = {"": None} | {name: x for name, x in placement.constants.items() if name in used}
        self._resident: dict[bz.device, dict[str, Tensor]] = {}
        # It follows `to`, and so tells the device even of a model without weights.
        self.register_buffer("_anchor", bz.zeros(0, device=device), persistent=False)
        self._members: list[tuple[str, nn.Module, str]] = []
        for name in list(placement.state):
            tensor = bz.tensor(placement.state.pop(name), device=device)
            self._adopt(name, nn.Parameter(tensor) if name in placement.learned else nn.Buffer(tensor))

    def _adopt(self, name: str, tensor: Tensor) -> None:
        """Registers a tensor under its dotted name. A part that is empty or taken gets underscores."""
        owner: nn.Module = self
        *path, leaf = name.split(".")
        for part in path:
            while not part or (hasattr(owner, part) and part not in owner._modules):
                part += "_"
            if part not in owner._modules:
                owner.add_module(part, nn.Module())
            owner = getattr(owner, part)
        while not leaf or hasattr(owner, leaf):
            leaf += "_"
        setattr(owner, leaf, tensor)
        self._members.append((name, owner, leaf))

    def _right_factors(self) -> list[Tensor]:
        """The matrices that are (in, out), which `quantize_weights` packs by column."""
        members = [getattr(owner, leaf) for name, owner, leaf in self._members if name in self._right_factor_names]
        return [x for x in members if x.ndim == 2]

    @property
    def input_names(self) -> tuple[str, ...]:
        """The graph's inputs in order, without those that have an initializer."""
        return tuple(port.name for port in self._ports)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(port.name for port in self._block.output_ports)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        device = self._anchor.device
        given = self._by_name(args, kwargs)
        values = self._constants | {name: getattr(owner, leaf) for name, owner, leaf in self._members}
        frame = Frame(values, device, self._resident.setdefault(device, {}))
        results = self._block(frame, *[port.accept(given.get(port.name), device) for port in self._ports])
        return frame.tensor(results[0]) if len(results) == 1 else tuple(map(frame.tensor, results))

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = self.input_names
        given = dict(zip(names, args, strict=False))
        if len(args) > len(names):
            mistake = f"was given {len(args)} inputs"
        elif unknown := [name for name in kwargs if name not in names]:
            mistake = f"has no input {', '.join(unknown)}"
        elif repeated := [name for name in kwargs if name in given]:
            mistake = f"was given {', '.join(repeated)} twice"
        elif missing := [p.name for p in self._ports[len(args) :] if p.name not in kwargs and not p.is_optional]:
            mistake = f"was not given {', '.join(missing)}"
        else:
            return given | kwargs
        raise TypeError(f"The model {mistake}. It takes ({', '.join(map(str, self._ports))}).")

    def extra_repr(self) -> str:
        return f"({', '.join(map(str, self._ports))}) -> ({', '.join(map(str, self._block.output_ports))})"
