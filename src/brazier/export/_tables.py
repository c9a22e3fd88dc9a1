"""Turns what a model works out in float64 from constants alone, such as a rotary encoding's angles, into weights.

Browsers' GPUs and microcontrollers have no float64, and a float32 model should not need it there.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._backends import registry
from brazier._capture import ExportedProgram, Node, Variable
from brazier._core import dtypes
from brazier._ops.op import Array
from brazier._tensor.conversion import upload
from brazier._tensor.trees import tensors_in


def _read_by(node: Node) -> list[Variable]:
    return [x for x in node.operands if isinstance(x, Variable)]


def _giving(program: ExportedProgram, outputs: Sequence[Variable]) -> ExportedProgram:
    """With only the nodes and weights that the outputs need."""
    needed, nodes = {x.name for x in outputs}, []
    for node in reversed(program.nodes):
        if any(x.name in needed and x.name not in program.weights for x in node.results):
            nodes.append(node)
            needed.update(x.name for x in _read_by(node))
    weights = {name: array for name, array in program.weights.items() if name in needed}
    return ExportedProgram(program.inputs, tuple(outputs), weights, tuple(reversed(nodes)))


def with_tables(program: ExportedProgram) -> ExportedProgram:
    known, narrowed = set(program.weights), []
    for node in program.nodes:
        if all(x.name in known for x in _read_by(node)):
            known.update(x.name for x in node.results)
            if any(x.dtype is dtypes.float64 for x in _read_by(node)):
                narrowed += [x for x in node.results if x.dtype is not dtypes.float64]
    if not narrowed:
        return program
    # A program computes on the device of its inputs, so it gets one that nothing reads.
    unread = Variable("", (), dtypes.bool_)
    part = dataclasses.replace(_giving(program, narrowed), inputs=(unread,))
    results = part(upload(np.zeros((), bool), registry.resolve("numpy")))
    distinct: dict[tuple[Any, ...], Array] = {}  # Each layer of a model tends to make the same table.
    tables = {
        x.name: distinct.setdefault((x.shape, x.dtype, array.tobytes()), array)
        for x, array in zip(narrowed, [y.numpy() for y in tensors_in(results)], strict=True)
    }
    return _giving(dataclasses.replace(program, weights={**program.weights, **tables}), program.outputs)
