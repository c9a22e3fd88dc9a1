"""Quantizes a model's weights where they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from brazier._autodiff.modes import no_grad
from brazier._core.mode import MODE
from brazier._ops.op import Op
from brazier._ops.products import linear, matmul
from brazier._tensor.base import apply
from brazier._tensor.packed import Layout, is_transpose, packed_shape
from brazier._tensor.quantizing import Calibration, quantize_as
from brazier._tensor.schemes import QuantScheme
from brazier._tensor.tensor import Tensor
from brazier.nn._module import Module
from brazier.nn.utils._lora import lora_factors
from brazier.nn.utils._parameters import ParamGroup, group_of
from brazier.nn.utils.parametrize import M

# Precision that one column gains, the others in its block lose. This power of the inputs' mean square balances the two.
_STRENGTH = 1 / 6
# Each row starts a new word and a new block, so rows shorter than this, as in a convolution's weight, are joined.
_SHORT_ROW = 32


def _layouts(module: Module, weights: list[Tensor], scheme: QuantScheme) -> dict[Tensor, Layout]:
    """A module names in `_right_factors` its weights that are (in, out). Products read packed rows of (out, in)."""
    transposed = {x for layer in module.modules() for x in getattr(layer, "_right_factors", list)()}
    joins = len(scheme.block or ()) <= 2

    def layout(x: Tensor) -> Layout:
        if x in transposed:
            return "transposed"
        return "flattened" if joins and x.ndim > 2 and x.shape[-1] < _SHORT_ROW else "plain"

    return {x: layout(x) for x in weights}


def _input_energies(layouts: Mapping[Tensor, Layout], run: Callable[[], Any]) -> dict[Tensor, Tensor]:
    """For each weight whose packed rows `run` multiplies by an input, the sum of the squares of each input feature."""
    by_cell = {x._cell: x for x in layouts}
    energies: dict[Tensor, Any] = {}

    def weight_in(op: Op, factor: Any) -> Tensor | None:
        if factor in layouts:
            return factor if layouts[factor] == ("plain" if op is linear else "transposed") else None
        weight = by_cell.get(factor._cell) if op is linear and is_transpose(factor) else None
        return weight if weight is not None and layouts[weight] == "transposed" else None

    def observe(op: Op, attrs: tuple[Any, ...], *operands: Any) -> Any:
        if (op is linear or op is matmul) and (weight := weight_in(op, operands[1])) is not None:
            x = operands[0]
            energies[weight] = energies.get(weight, 0) + x.float().square().reshape(-1, x.shape[-1]).sum(0)
        return apply(op, attrs, *operands)

    outer = MODE.interceptors
    MODE.interceptors = (*outer, observe)
    try:
        with no_grad():
            run()
    finally:
        MODE.interceptors = outer
    return energies


def _column_scales(energy: Tensor) -> Tensor:
    """A feature that was silent in the samples may not always be, so it keeps some precision."""
    relative = (energy / energy.mean()).nan_to_num(1.0).clamp(min=1e-6)
    return relative**-_STRENGTH


def quantize_weights(
    module: M,
    scheme: QuantScheme,
    group: ParamGroup | str | None = None,
    *,
    calibration: Calibration = "min_max",
    run: Callable[[], Any] | None = None,
) -> M:
    """Quantizes and freezes each float parameter with two or more dimensions, or those in `group`.

    `run` calls the model on typical inputs. The weights' columns that meet large inputs are then kept more exactly.
    Parameters stay the same objects, so tied ones stay tied. Those that are quantized already are left as they are,
    and so are LoRA's factors.
    """
    factors = lora_factors(module)
    floats = [x for x in group_of(group).parameters(module) if x.is_floating_point() and not x.is_quantized]
    chosen: list[Tensor] = [x for x in floats if x.ndim > 1 and x not in factors]
    if not chosen:
        raise ValueError(f"quantize_weights: the group has no float weight of {type(module).__name__} left.")
    layouts = _layouts(module, chosen, scheme)
    for weight, layout in layouts.items():
        scheme._packing(packed_shape(weight.shape, layout))  # So that a block which does not fit changes nothing.
    energies = {} if run is None else _input_energies(layouts, run)
    if run is not None and not energies:
        raise ValueError(
            "quantize_weights: `run` used no chosen weight in a linear layer, and only those are calibrated. "
            "Call the model in it, or leave it out."
        )
    for weight, layout in layouts.items():
        columns = _column_scales(energies.pop(weight)) if weight in energies else None
        quantized = quantize_as(layout, weight, scheme, calibration=calibration, column_scales=columns)
        weight.requires_grad_(False).grad = None
        weight.data = quantized
        weight.device._backend.flush()  # Frees each float weight before the next one is begun.
    return module
