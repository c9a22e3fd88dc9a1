"""A case is an op, its attributes and the data to apply it to. This module makes the data, and runs a case."""

from dataclasses import dataclass

import numpy as np

import brazier as bz
from brazier._backends.registry import resolve
from brazier._ops.op import Op
from brazier._tensor.base import apply
from tests.conformance.compare import FLUSHES

#: Among a case's attributes, it stands for the device that the case runs on.
DEVICE = "<device>"


@dataclass
class Data:
    array: np.ndarray
    #: `dense`, `transposed` (stored with its dimensions reversed) or `strided` (every other element, from the second).
    layout: str = "dense"
    #: True of edge values such as NaN and ties, where derivatives do not exist.
    special: bool = False

    def __repr__(self):
        return f"{'special ' * self.special}{self.layout} {self.array.dtype}{list(self.array.shape)}"

    @property
    def is_floating_point(self):
        return "float" in self.array.dtype.name

    def on(self, device, requires_grad=False):
        array = self.array
        if self.layout == "transposed":
            x = bz.tensor(array.T, device=device).T
        elif self.layout == "strided":
            x = bz.tensor(np.stack([np.ones_like(array), array], -1), device=device)[..., 1]
        else:
            x = bz.tensor(array, device=device)
        return x.detach().requires_grad_() if requires_grad and self.is_floating_point else x


@dataclass
class Case:
    op: Op
    #: `Data` and Python numbers.
    operands: tuple
    attrs: tuple

    def __str__(self):
        return f"{self.op}{self.operands} {str(self.attrs)[:200]}"

    @property
    def is_smooth(self):
        data = [x for x in self.operands if isinstance(x, Data)]
        return any(x.is_floating_point for x in data) and not any(x.special for x in data)

    def inputs(self, device, requires_grad=False):
        return [x.on(device, requires_grad) if isinstance(x, Data) else x for x in self.operands]

    def apply(self, inputs, device):
        """The op's results, always as a list."""
        result = apply(self.op, tuple(resolve(device) if attr is DEVICE else attr for attr in self.attrs), *inputs)
        return result if self.op.returns_list else [result]

    def run(self, device):
        return self.apply(self.inputs(device), device)


def edge_values(dtype):
    """The values at which an op on `dtype` is most likely to go wrong."""
    if dtype is bz.bool:
        return np.array([False, True, True])
    if dtype.is_integer:
        low, high = dtype.lowest, dtype.highest
        values = [0, 1, 2, 3, 7, dtype.bits - 1, dtype.bits, 100, high // 2 + 1, high - 1, high]
        return np.array(values + [-1, -2, -3, -7, low + 1, low] * dtype.is_signed, dtype.numpy)
    info = bz.finfo(dtype)
    subnormal = info.tiny * 4 if FLUSHES and dtype in (bz.float32, bz.bfloat16) else info.tiny / 4
    magnitudes = [0.0, subnormal, info.tiny, 1e-4, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 20, 88, 104, 1e4, info.max, np.inf]
    return np.array([np.nan, *magnitudes, *[-float(x) for x in magnitudes]]).astype(dtype.numpy)


class Maker:
    """Seeded data of one dtype."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.rng = np.random.default_rng(0)

    def __call__(self, *shape, layout="dense", positive=False, dtype=None):
        dtype = dtype or self.dtype
        if dtype.is_floating_point:
            values = self.rng.uniform(0.5, 1.5, shape) if positive else self.rng.standard_normal(shape)
        else:
            low = 1 if positive else -9 if dtype.is_signed else 0
            values = self.rng.integers(low, 2 if dtype is bz.bool else 10, shape)
        return Data(np.asarray(values).astype(dtype.numpy), layout)

    def edges(self, *shape):
        """Ordinary data, where about one element in eight is NaN, infinite, zero or extreme."""
        array = self(*shape).array
        values = [np.nan, np.inf, -np.inf, -0.0, 0.0] if self.dtype.is_floating_point else edge_values(self.dtype)
        chosen = self.rng.random(shape) < 1 / 8
        array[chosen] = self.rng.choice(values, chosen.sum())
        return Data(array, special=True)

    def ties(self, *shape):
        return Data(self.rng.integers(0, 3, shape).astype(self.dtype.numpy), special=True)

    def indices(self, size, *shape, low=0, dtype=np.int64):
        return Data(self.rng.integers(low, size, shape).astype(dtype))

    def distinct(self, size, *shape):
        """Indices that do not repeat along the last dimension."""
        return Data(self.rng.random((*shape[:-1], size)).argsort(-1)[..., : shape[-1]].copy())
