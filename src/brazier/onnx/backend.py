"""ONNX's standard backend interface, with NumPy arrays in and out.

A device is ONNX's "CPU" or "CUDA[:i]", or any of Brazier's. Without one, the default device is used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import brazier as bz
from brazier.onnx._model import Model
from brazier.onnx._types import is_narrow, numpy_dtype

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _as_numpy(value: Any, element: int) -> Any:
    if isinstance(value, list):
        return [_as_numpy(item, element) for item in value]
    if value is None:
        return None
    return value.numpy().astype(numpy_dtype(element)) if is_narrow(element) else value.numpy()


class BackendRep(base.BackendRep):
    """A model that is ready to run many times."""

    def __init__(self, model: onnx.ModelProto, device: str | None = None) -> None:
        self.module = Model(model, device=device and device.lower())
        self._elements = [port.element for port in self.module._block.output_ports]
        self._outputs = base.namedtupledict("Outputs", self.module.output_names)

    def run(self, inputs: Any) -> tuple[Any, ...]:  # type: ignore[override]
        """Takes a list, a dict by name, or the only input. The outputs can be looked up by position or name."""
        with bz.no_grad():
            if isinstance(inputs, Mapping):
                results = self.module.forward(**inputs)
            else:
                results = self.module.forward(*(inputs if isinstance(inputs, list | tuple) else [inputs]))
        return self._outputs(*map(_as_numpy, results if isinstance(results, tuple) else [results], self._elements))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            bz.zeros(0, device=device.lower())
        except bz.DeviceError:
            return False
        return True

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str | None = None) -> bool:  # type: ignore[override]
        """Whether the device works here, and every operator of the model is supported."""
        try:
            cls.prepare(model, device)
        except (NotImplementedError, bz.DeviceError):
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str | None = None) -> BackendRep:  # type: ignore[override]
        return BackendRep(model, device)

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str | None = None) -> tuple[Any, ...]:  # type: ignore[override]
        return cls.prepare(model, device).run(inputs)

    @classmethod
    def run_node(  # type: ignore[override]
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: str | None = None,
        outputs_info: Sequence[tuple[Any, tuple[int, ...]]] | None = None,
        opset_version: int | None = None,
    ) -> tuple[Any, ...]:
        """Runs one node on arrays, by the newest opset unless one is given. `outputs_info` has dtypes and shapes."""

        def declared(name: str, dtype: Any, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
            return onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )

        arrays = {name: np.asarray(x) for name, x in zip(filter(None, node.input), inputs, strict=True)}
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        if outputs_info is not None:
            outputs = [declared(output.name, *info) for output, info in zip(outputs, outputs_info, strict=True)]
        graph = onnx.helper.make_graph(
            [node], "node", [declared(n, x.dtype, x.shape) for n, x in arrays.items()], outputs
        )
        opset = onnx.helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
        return cls.run_model(onnx.helper.make_model(graph, opset_imports=[opset]), arrays, device)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
