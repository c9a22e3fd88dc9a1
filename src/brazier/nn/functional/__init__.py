"""Layers as functions of their input and their parameters. The common case of each records one coarse op."""

from brazier._tensor.pointwise import sigmoid, tanh
from brazier.nn.functional._activations import dropout, gelu, leaky_relu, log_softmax, relu, silu, softmax
from brazier.nn.functional._attention import scaled_dot_product_attention
from brazier.nn.functional._convolution import conv1d, conv2d, conv3d
from brazier.nn.functional._linear import embedding, linear, one_hot
from brazier.nn.functional._losses import cross_entropy, l1_loss, mse_loss, nll_loss
from brazier.nn.functional._norms import batch_norm, group_norm, layer_norm, normalize, rms_norm
from brazier.nn.functional._padding import pad
from brazier.nn.functional._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "group_norm",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
]
