"""The CPU's choices for a model whose weights never change, and whose memory the caller counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from brazier._core.dtypes import DType
from brazier._core.shapes import dense_strides
from brazier._core.sizes import ceil_div
from brazier._kernels.cpu.blocks import fitted_tile
from brazier._kernels.cpu.direct import Panels, direct_contraction
from brazier._kernels.cpu.loops import is_long
from brazier._kernels.cpu.target import CpuTarget
from brazier._kernels.cpu.tiles import Tile
from brazier._kernels.launch import Buffer, Launch, Strided, launch
from brazier._kernels.program import Product, Program
from brazier._ops.convolution import CONV_TRANSPOSE, CONV_WEIGHT, CONVOLUTION
from brazier._ops.op import Op
from brazier._ops.products import Roles
from brazier._ops.views import PAD
from brazier.export._folding import strided
from brazier.export._machines import Machine

# Winograd's form takes four times an image's memory, which a small convolution's time does not repay.
_LEAST_WINOGRAD_FLOPS = 1 << 25


class FixedWeightsTarget(CpuTarget):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine.processor, threads=1)
        self._machine = machine
        self.stores_windowed_images = not machine.is_small
        #: So that a weight which several products read, as in a recurrent layer, is stored once.
        self._packed: dict[tuple[Any, ...], Strided] = {}

    def _tile(self, dtype: DType) -> Tile:
        tile = super()._tile(dtype)
        return tile._replace(rows=4, vectors=2) if self._machine.is_wasm else tile

    def rewrite(self, op: Op, attrs: tuple[Any, ...], inputs: Sequence[Any]) -> Any:
        if op in (CONVOLUTION, CONV_TRANSPOSE, CONV_WEIGHT) and (
            self._machine.is_small or op.flops(*inputs, *attrs) < _LEAST_WINOGRAD_FLOPS
        ):
            return None
        if op is PAD and self._machine.is_small:  # The margins' kernels would take flash.
            return None
        return super().rewrite(op, attrs, inputs)

    def repeated_product(self, a: Any, b: Any, roles: Roles) -> Any:
        return None  # Weights are stored packed anyway.

    def contraction(self, product: Product, epilogue: Program) -> Launch:
        tile, b = fitted_tile(product, self._tile(product.dtype), self._processor), product.b
        panel_bytes = math.prod(product.inner) * tile.width * product.dtype.itemsize
        cache = self._processor.l2_bytes
        if product.codes is not None or b.buffer.dtype is not product.dtype or (panel_bytes > cache >= 1 << 16):
            return super().contraction(product, epilogue)
        elements = math.prod((*product.batch, product.columns, *product.inner))
        if b.buffer.data is not None and elements <= b.buffer.data.size:
            b, step = self._panels_of(product, tile.width), math.prod(product.inner) * tile.width
        elif product.b_strides()[1] == 1 and product.columns % tile.width == 0 and product.columns <= 64:
            step = tile.width
        else:
            return super().contraction(product, epilogue)
        count = ceil_div(product.columns, tile.width)
        together = ceil_div(count, ceil_div(count, max(1, min(cache // 2 // panel_bytes, 512 // tile.width))))
        panels = Panels(tile, step, together, tile.lanes * (1 + (is_long(epilogue) and not self._machine.is_small)))
        tasks = math.prod(product.batch) * ceil_div(count, together)
        return launch(direct_contraction, product._replace(b=b), epilogue, panels, tasks=tasks, work=product.work())

    def _panels_of(self, product: Product, width: int) -> Strided:
        """The weight as (batch, panel, inner, a panel's columns)."""
        (buffer, offset, strides), shape = product.b, (*product.batch, product.columns, *product.inner)
        key = (buffer, getattr(offset, "value", offset), shape, strides, width)
        if key not in self._packed:
            rank = len(product.batch)
            margins = [(0, -size % width if dim == rank else 0) for dim, size in enumerate(shape)]
            whole = np.pad(strided(buffer.data, *key[1:4]), margins)
            packed = np.moveaxis(whole.reshape(*product.batch, -1, width, *product.inner), rank + 1, -1)
            steps = dense_strides(packed.shape)
            stored = Buffer(buffer.dtype, packed.size, packed.flatten())
            self._packed[key] = Strided(stored, 0, (*steps[:rank], 1, *steps[rank + 1 : -1]))
        return self._packed[key]
