"""Determinants and their logarithms."""

# ruff: noqa: N803  (PyTorch names matrices with capitals, and callers may pass them by keyword.)

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from brazier._linalg.host import on_host
from brazier._linalg.matrices import adjoint, identity, on_diagonal, require_matrices, scale_matrices
from brazier._linalg.solving import Invert
from brazier._linalg.spectral import svd
from brazier._ops.op import Array
from brazier._tensor.custom_gradients import Function
from brazier._tensor.keywords import common_keywords
from brazier._tensor.tensor import Tensor


class SignAndLogarithm(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _inverse_adjoint(a: Tensor) -> Tensor:
    return adjoint(Invert.apply(a)[0])


def _cofactors_by_svd(a: Tensor) -> Tensor:
    """`conj(det(a)) * inv(a).mH`, without a division, so that it holds for a singular matrix too."""
    u, s, vh = svd(a)
    of_others = s.unsqueeze(-2).where(~on_diagonal(s), 1).prod(-1)
    return scale_matrices((det(u) * det(vh)).conj(), (u * of_others.unsqueeze(-2)) @ vh)


class Determinant(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Any:
        def routine(array: Array) -> Array:
            values = np.linalg.det(array)
            ctx.has_zeros = not values.all()
            return values

        result = on_host("linalg.det", routine, a)
        ctx.save_for_backward(a, result)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        a, result = ctx.saved_tensors
        if not ctx.has_zeros:
            return scale_matrices(grads[0] * result.conj(), _inverse_adjoint(a))
        # Each formula sees only the matrices that it is for, and harmless ones in place of the others.
        singular = (result == 0)[..., None, None]
        distinct = identity(a) * identity(a).cumsum(0).sum(1)
        regular = scale_matrices(result.conj(), _inverse_adjoint(distinct.where(singular, a)))
        return scale_matrices(grads[0], _cofactors_by_svd(a.where(singular, distinct)).where(singular, regular))


class LogDeterminant(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Any:
        sign, logarithm = on_host("linalg.slogdet", np.linalg.slogdet, a)
        ctx.save_for_backward(a, sign)
        return sign, logarithm

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (a, sign), (by_sign, scale) = ctx.saved_tensors, grads
        if a.is_complex():
            scale = scale + (by_sign * sign.conj()).imag * 1j
        return scale_matrices(scale, _inverse_adjoint(a))


@common_keywords
def det(A: Tensor) -> Tensor:
    require_matrices("linalg.det", A, square=True)
    return Determinant.apply(A)


@common_keywords
def slogdet(A: Tensor) -> SignAndLogarithm:
    """The determinant as `sign * exp(logabsdet)`, which does not overflow."""
    require_matrices("linalg.slogdet", A, square=True)
    return SignAndLogarithm(*LogDeterminant.apply(A))


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is real and negative."""
    sign, logarithm = slogdet(input)
    return logarithm + sign.log() if input.is_complex() else logarithm.where(sign >= 0, math.nan)
