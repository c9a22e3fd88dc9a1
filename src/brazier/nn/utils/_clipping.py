"""Bounds gradients, in place. Nothing here waits for the device unless it is asked to check the norm."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from brazier._core.dtypes import promote_types
from brazier._tensor import creation, shaping
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._norms import vector_norm


def _grads(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """Detached, so that work on them stays off the tape. Writes still reach them."""
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [grad.detach() for parameter in listed if (grad := parameter.grad) is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients down so that their norm, as one vector, is at most `max_norm`. Returns the norm before."""
    grads, order = [grad for grad in _grads(parameters) if grad.numel()], float(norm_type)
    if not grads:
        return creation.zeros(())
    norm = vector_norm(shaping.stack([vector_norm(grad, order).to(grads[0].device) for grad in grads]), order)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(
            f"clip_grad_norm_: the gradients' norm is {norm.item()}, which is non-finite. "
            "Pass `error_if_nonfinite=False` to scale by it all the same."
        )
    factor = (float(max_norm) / (norm + 1e-6)).clamp_max(1.0)
    for grad in grads:
        grad.mul_(factor.to(grad.device))
    return norm.to(functools.reduce(promote_types, {grad.dtype for grad in grads}))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamps each element of the gradients to within `clip_value` of zero."""
    for grad in _grads(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
