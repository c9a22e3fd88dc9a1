"""Runs, trains and writes ONNX models. A file comes in, and an `nn.Module` that calls the tensor API comes out.

| module | job |
|---|---|
| `_files`, `_schemas`, `_errors` | read a model, inline its functions, and check its nodes against the standard |
| `_graph`, `_ports`, `_types` | the graph as plain data, its inputs and outputs, and its element types |
| `_placement` | which values the host needs, and which initializers are learned |
| `_folding`, `_patterns` | compute constants once, and replace exported idioms by coarse ops |
| `_program` | the steps of a call |
| `_operators` | a converter for each operator |
| `_model`, `backend` | the module, and ONNX's backend interface over it |
| `_export` | the other way: a module comes in, and a file comes out |
"""

from brazier._core.extras import require_extra

require_extra("onnx", "onnx")

from brazier.onnx import backend  # noqa: E402
from brazier.onnx._errors import ModelError  # noqa: E402
from brazier.onnx._export import export  # noqa: E402
from brazier.onnx._model import Model, load  # noqa: E402

__all__ = ["Model", "ModelError", "backend", "export", "load"]
