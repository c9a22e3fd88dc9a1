"""Quantizes a model's weights where they are."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from brazier._autodiff.modes import MODE, no_grad
from brazier._ops.op import Op
from brazier._ops.products import linear
from brazier._tensor.base import apply
from brazier._tensor.quantizing import Calibration
from brazier._tensor.schemes import QuantScheme
from brazier._tensor.tensor import Tensor
from brazier.nn.utils._parameters import ParamGroup, group_of
from brazier.nn.utils.parametrize import M

# Precision that one column gains, the others in its block lose. This power of the inputs' mean square balances the two.
_STRENGTH = 1 / 6


def _input_energies(weights: Collection[Tensor], run: Callable[[], Any]) -> dict[Tensor, Tensor]:
    """For each weight that `run` uses in `F.linear`, the sum of the squares of each input feature."""
    energies: dict[Tensor, Any] = {}

    def observe(op: Op, attrs: tuple[Any, ...], *operands: Any) -> Any:
        if op is linear and operands[1] in weights:
            x, weight = operands[:2]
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
    Parameters stay the same objects, so tied ones stay tied. Those that are quantized already are left as they are.
    """
    chosen = [
        x for x in group_of(group).parameters(module) if x.ndim > 1 and x.is_floating_point() and not x.is_quantized
    ]
    if not chosen:
        raise ValueError(f"quantize_weights: the group has no float weight of {type(module).__name__} left.")
    for weight in chosen:
        scheme._packing(weight.shape)  # So that a block which does not fit changes nothing.
    energies = {} if run is None else _input_energies(set(chosen), run)
    if run is not None and not energies:
        raise ValueError("quantize_weights: `run` used no chosen weight in a linear layer. Call the model in it.")
    for weight in chosen:
        columns = _column_scales(energies.pop(weight)) if weight in energies else None
        quantized = weight.quantize(scheme, calibration=calibration, column_scales=columns)
        weight.requires_grad_(False).grad = None
        weight.data = quantized
        weight.device._backend.flush()  # Frees each float weight before the next one is begun.
    return module
