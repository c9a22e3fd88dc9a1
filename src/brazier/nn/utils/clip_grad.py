"""Bounds gradients, in place. Nothing here waits for the device unless it is asked to check the norm."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from brazier._core.dtypes import promote_types
from brazier._tensor import creation, shaping
from brazier._tensor.statistics import vector_norm
from brazier._tensor.tensor import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]


def _grads(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """Detached, so that work on them stays off the tape. Writes still reach them."""
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [grad.detach() for parameter in listed if (grad := parameter.grad) is not None]


def _total_norm(op: str, tensors: list[Tensor], order: float, error_if_nonfinite: bool) -> Tensor:
    """In the dtype that sums are kept in."""
    if not tensors:
        return creation.zeros(())
    norm = vector_norm(shaping.stack([vector_norm(x, order).to(tensors[0].device) for x in tensors]), order)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(
            f"{op}: the norm is {norm.item()}, which is non-finite. "
            "Pass `error_if_nonfinite=False` to use it all the same."
        )
    return norm


def _narrowed(norm: Tensor, tensors: list[Tensor]) -> Tensor:
    return norm.to(functools.reduce(promote_types, {x.dtype.real for x in tensors})) if tensors else norm


def _scale(grads: list[Tensor], max_norm: float, norm: Tensor) -> None:
    factor = (float(max_norm) / (norm + 1e-6)).clamp_max(1.0)
    for grad in grads:
        grad.mul_(factor.to(grad.device))


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of the tensors as one vector."""
    listed = [x.detach() for x in ([tensors] if isinstance(tensors, Tensor) else tensors) if x.numel()]
    return _narrowed(_total_norm("get_total_norm", listed, float(norm_type), error_if_nonfinite), listed)


def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """`clip_grad_norm_` for a norm that is known already."""
    _scale(_grads(parameters), max_norm, total_norm.detach())


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients down so that their norm, as one vector, is at most `max_norm`. Returns the norm before."""
    grads = [grad for grad in _grads(parameters) if grad.numel()]
    norm = _total_norm("clip_grad_norm_", grads, float(norm_type), error_if_nonfinite)
    _scale(grads, max_norm, norm)
    return _narrowed(norm, grads)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamps each element of the gradients to within `clip_value` of zero."""
    for grad in _grads(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
