"""Scaled dot-product attention. A device may take these ops over with kernels that never store the scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brazier._core.errors import ShapeError
from brazier._core.shapes import broadcasts_to, numel
from brazier._ops.arithmetic import eq
from brazier._ops.creation import counting_dtype, positions
from brazier._ops.elementwise import Gradients, cast, where
from brazier._ops.op import OUT, Call, Input, Op, Operand, Result
from brazier._ops.products import Roles, contract, contract_by_summing
from brazier._ops.promotion import require_floating, require_same_dtype
from brazier._ops.reductions import AMAX, sum_over
from brazier._ops.transcendental import exp, log
from brazier._ops.views import full, reshape, transpose

_INFINITY = float("inf")


def _times(a: Operand, b: Operand) -> Any:
    """`a @ b.mT`, widened. One query, as in decoding, is better served by fused sums."""
    multiply = contract_by_summing if a.shape[-2] == 1 else contract
    return multiply(a if a.shape[-2] == 1 else cast(a, b.dtype), b, Roles(len(a.shape) - 2, 1, 1))


def attention_weights(
    query: Operand, key: Operand, scale: Input, mask: Sequence[Operand], causal: bool
) -> tuple[Any, Any]:
    """The weights, and the log of each row's normaliser. A query that sees no key gets zeros, and infinity."""
    scores = _times(query, key) * scale
    queries, keys = scores.shape[-2:]
    if keys == 0:
        return scores, full(scores, (*scores.shape[:-1], 1), _INFINITY)
    if mask:
        scores = scores + mask[0]
    if causal:
        dtype = counting_dtype(queries + keys)
        scores = where(positions(query, keys, 0, dtype) <= positions(query, queries, 1, dtype), scores, -_INFINITY)
    last = (len(scores.shape) - 1,)
    peak = AMAX(scores, attrs=(last, True))
    blind = eq(peak, -_INFINITY)
    weights = exp(scores - where(blind, 0, peak))
    normaliser = where(blind, 1, sum_over(weights, last))
    return weights * (1 / normaliser), where(blind, _INFINITY, peak + log(normaliser))


class Attention(Op):
    """`attention(query, key, value, scale, [additive mask])`: the result, and the log-normalisers for the gradient."""

    returns_list = True

    def public_name(self, attrs: tuple[Any, ...]) -> str:
        return "scaled_dot_product_attention"

    def infer(self, query: Any, key: Any, value: Any, scale: Any, *args: Any) -> list[Result]:
        q, k, v = tuple(query.shape), tuple(key.shape), tuple(value.shape)
        if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[:-1] != v[:-1] or q[:-2] != k[:-2]:
            raise ShapeError(
                f"scaled_dot_product_attention: query {q}, key {k} and value {v} do not fit. "
                "They must be (..., L, E), (..., S, E) and (..., S, Ev)."
            )
        scores = (*q[:-1], k[-2])
        if len(args) > 1 and not broadcasts_to(args[0].shape, scores):
            raise ShapeError(
                f"scaled_dot_product_attention: the mask {tuple(args[0].shape)} must broadcast to {scores}. "
                "Give it the shape (..., L, S), with 1 in the dimensions that it is shared along."
            )
        require_floating("scaled_dot_product_attention", query)
        dtype = require_same_dtype("scaled_dot_product_attention", query=query, key=key, value=value)
        return [((*q[:-1], v[-1]), dtype), (q[:-1], dtype.widened)]

    def flops(self, query: Any, key: Any, *args: Any) -> int:
        return 4 * numel(query.shape) * key.shape[-2]

    def decompose(self, query: Operand, key: Operand, value: Operand, scale: Input, *args: Any) -> Any:
        *mask, causal = args
        weights, normalisers = attention_weights(query, key, scale, mask, causal)
        return [cast(_times(weights, transpose(value)), query.dtype), reshape(normalisers, query.shape[:-1])]

    def saved_for(self, position: int, count: int) -> Sequence[int]:
        return (*range(count), OUT, OUT - 1)

    def gradient(self, call: Call, grad: Operand, causal: bool) -> Gradients:
        if any(call.needs[4:]):
            *by_inputs, by_mask = _gradients(grad, *call.inputs, causal=causal)
            return [*by_inputs, None, by_mask]
        return [*ATTENTION_BACKWARD(grad, *call.outputs, *call.inputs, attrs=(causal,)), None, None][: len(call.inputs)]


def _gradients(
    grad: Operand,
    query: Operand,
    key: Operand,
    value: Operand,
    scale: Input,
    *mask: Operand,
    causal: bool,
) -> list[Any]:
    """By the query, the key, the value and the scores."""
    weights, _ = attention_weights(query, key, scale, mask, causal)
    by_weights = _times(grad, value)
    # The mean equals `sum(grad * out)`, but only this form cancels exactly where one key has all the weight.
    by_scores = weights * (by_weights - sum_over(weights * by_weights, (len(grad.shape) - 1,)))
    products = (
        _times(by_scores, transpose(key)) * scale,
        _times(transpose(by_scores), transpose(query)) * scale,
        _times(transpose(weights), transpose(grad)),
    )
    return [*[cast(product, query.dtype) for product in products], by_scores]


class AttentionBackward(Op):
    """`attention_backward(grad, out, normalisers, *attention's operands)`: the gradients of query, key and value."""

    returns_list = True

    def infer(self, grad: Any, out: Any, normalisers: Any, *args: Any) -> list[Result]:
        return [(x.shape, x.dtype) for x in args[:3]]

    def decompose(self, grad: Operand, out: Operand, normalisers: Operand, *args: Any) -> Any:
        return _gradients(grad, *args[:-1], causal=args[-1])[:3]


ATTENTION = Attention("attention")
ATTENTION_BACKWARD = AttentionBackward("attention_backward")
