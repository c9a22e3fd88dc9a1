"""Operators that make a tensor from a shape or from random numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto

import brazier as bz
from brazier import Generator, Tensor
from brazier.onnx._operators.registry import Runs, converts
from brazier.onnx._types import Array, dtype_of, element_of

if TYPE_CHECKING:
    from brazier.onnx._program import Frame

_ZERO = np.zeros(1, np.float32)


def _full_array(shape: Sequence[int], *, value: Array = _ZERO) -> Array:
    return np.full(shape, value.item(), value.dtype)


@converts("ConstantOfShape", reads="shape", runs=Runs.ON_HOST_IF_WANTED, on_host=_full_array)
def constant_of_shape(shape: Sequence[int], *, value: Array = _ZERO, frame: Frame) -> Tensor:
    return bz.full(shape, value.item(), dtype=dtype_of(element_of(value.dtype)), device=frame.device)


@converts("Range", raw=True, runs=Runs.ON_HOST_IF_WANTED)
def range_(start: Any, limit: Any, delta: Any, *, stash_type: int = TensorProto.FLOAT, frame: Frame) -> Tensor:
    dtype = dtype_of(element_of(start.dtype))
    first, last, step = start.item(), limit.item(), delta.item()
    count = math.ceil((last - first) / step) if dtype.is_floating_point else -((first - last) // step)
    steps = bz.arange(max(count, 0), dtype=dtype_of(stash_type) if dtype.is_half else dtype, device=frame.device)
    return (steps * step + first).to(dtype)


@converts("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = (bz.arange(size, device=x.device) for size in x.shape)
    return (rows[:, None] + k == columns).to(dtype_of(dtype) if dtype else x.dtype)


@converts("RandomNormal", runs=Runs.ON_DEVICE)
def random_normal(
    *,
    shape: Sequence[int],
    dtype: int = TensorProto.FLOAT,
    mean: float = 0.0,
    scale: float = 1.0,
    generator: Generator | None = None,
    frame: Frame,
) -> Tensor:
    return bz.randn(shape, dtype=dtype_of(dtype), device=frame.device, generator=generator) * scale + mean


@converts("RandomUniform", runs=Runs.ON_DEVICE)
def random_uniform(
    *,
    shape: Sequence[int],
    dtype: int = TensorProto.FLOAT,
    low: float = 0.0,
    high: float = 1.0,
    generator: Generator | None = None,
    frame: Frame,
) -> Tensor:
    return bz.rand(shape, dtype=dtype_of(dtype), device=frame.device, generator=generator) * (high - low) + low


@converts("RandomNormalLike", runs=Runs.ON_DEVICE)
def random_normal_like(
    x: Tensor, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, generator: Generator | None = None
) -> Tensor:
    draws = bz.randn(x.shape, dtype=dtype_of(dtype) if dtype else x.dtype, device=x.device, generator=generator)
    return draws * scale + mean


@converts("RandomUniformLike", runs=Runs.ON_DEVICE)
def random_uniform_like(
    x: Tensor, *, dtype: int = 0, low: float = 0.0, high: float = 1.0, generator: Generator | None = None
) -> Tensor:
    draws = bz.rand(x.shape, dtype=dtype_of(dtype) if dtype else x.dtype, device=x.device, generator=generator)
    return draws * (high - low) + low


@converts("Bernoulli", runs=Runs.ON_DEVICE)
def bernoulli(chances: Tensor, *, dtype: int = 0, generator: Generator | None = None) -> Tensor:
    return bz.bernoulli(chances, generator=generator).to(dtype_of(dtype) if dtype else chances.dtype)


@converts("Multinomial", runs=Runs.ON_DEVICE)
def multinomial(
    logits: Tensor, *, dtype: int = TensorProto.INT32, sample_size: int = 1, generator: Generator | None = None
) -> Tensor:
    return bz.multinomial(logits.softmax(-1), sample_size, replacement=True, generator=generator).to(dtype_of(dtype))
