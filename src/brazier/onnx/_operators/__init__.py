"""A converter for each ONNX operator, in a file for each family. `registry` says how one is written."""

from brazier.onnx._operators import (  # noqa: F401  Importing a family registers it.
    activations,
    attention,
    casts,
    control,
    convolution,
    creation,
    detection,
    elementwise,
    indexing,
    norms,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    sequences,
    shapes,
    signal,
)
from brazier.onnx._operators.registry import NEWEST_OPSET, Converter, Runs, find_converter, is_registered

__all__ = ["NEWEST_OPSET", "Converter", "Runs", "find_converter", "is_registered"]
