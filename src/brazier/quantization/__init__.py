"""Weights in 8, 4 or 2 bits. See docs/quantization.md."""

from brazier._ops.quantized import QuantValue
from brazier._tensor.quantized_tensor import QuantizedTensor
from brazier._tensor.quantizing import compute_range, compute_scales
from brazier._tensor.schemes import QuantScheme
from brazier.quantization._modules import quantize_weights

__all__ = ["QuantScheme", "QuantValue", "QuantizedTensor", "compute_range", "compute_scales", "quantize_weights"]
