"""Attention layers."""

from __future__ import annotations

from typing import Any

from brazier._backends.registry import DeviceLike
from brazier._core.dtypes import DType
from brazier._core.errors import ShapeError
from brazier._tensor.creation import empty
from brazier._tensor.parameter import Parameter
from brazier._tensor.tensor import Tensor
from brazier.nn import functional as F
from brazier.nn import init
from brazier.nn._cache import KVCache
from brazier.nn._linear import Linear
from brazier.nn._module import Module
from brazier.nn.functional._multihead import combined_mask, merge_heads, split_heads

_SEPARATE = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


class MultiheadAttention(Module):
    """Attention in several heads over (length, [batch,] features), or ([batch,] length, features) with `batch_first`.

    `add_bias_kv` appends a learned key and value, and `add_zero_attn` a key and a value of zeros.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ShapeError(f"MultiheadAttention: embed_dim {embed_dim} must divide into {num_heads} heads.")
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout = dropout
        self.add_zero_attn = add_zero_attn
        self.batch_first = batch_first
        self._qkv_same_embed_dim = joined = self.kdim == self.vdim == embed_dim

        def register(name: str, wanted: bool, *shape: int) -> None:
            self.register_parameter(name, Parameter(empty(shape, device=device, dtype=dtype)) if wanted else None)

        for name, width in zip(_SEPARATE, (embed_dim, self.kdim, self.vdim), strict=True):
            register(name, not joined, embed_dim, width)
        register("in_proj_weight", joined, 3 * embed_dim, embed_dim)
        register("in_proj_bias", bias, 3 * embed_dim)
        register("bias_k", add_bias_kv, 1, 1, embed_dim)
        register("bias_v", add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        fills: list[tuple[Any, list[Tensor | None]]] = [
            (init.xavier_uniform_, [getattr(self, name) for name in (*_SEPARATE, "in_proj_weight")]),
            (init.zeros_, [self.in_proj_bias, self.out_proj.bias]),
            (init.xavier_normal_, [self.bias_k, self.bias_v]),
        ]
        for fill, parameters in fills:
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
        *,
        cache: KVCache | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """The result and, with `need_weights`, the weights. Without them, the scores are never stored.

        `key_padding_mask` is (batch, keys), and `attn_mask` is ([batch * heads,] queries, keys). A bool mask is true
        where a key is hidden, and any other is added to the scores. `is_causal` says that `attn_mask` is the causal
        mask, or stands for that mask. With a `cache`, the keys and values follow those of earlier calls, and the
        masks cover them all.
        """
        projection = (self.in_proj_weight, self.in_proj_bias, self.bias_k, self.bias_v)
        return F.multi_head_attention_forward(
            *(query, key, value, self.embed_dim, self.num_heads, *projection, self.add_zero_attn, self.dropout),
            *(self.out_proj.weight, self.out_proj.bias, self.training, key_padding_mask, need_weights, attn_mask),
            *(not self._qkv_same_embed_dim, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            batch_first=self.batch_first,
            cache=cache,
        )


class CrossAttention(Module):
    """Queries of (batch, length, embed_dim) attend to a context of (batch, context length, context_dim).

    Each of the `num_kv_heads` heads of keys and values serves an equal run of the query's heads.
    """

    def __init__(
        self,
        embed_dim: int,
        context_dim: int,
        num_heads: int,
        num_kv_heads: int | None = None,
        head_dim: int | None = None,
        dropout: float = 0.0,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        num_kv_heads = num_heads if num_kv_heads is None else num_kv_heads
        if min(num_heads, num_kv_heads) < 1 or num_heads % num_kv_heads:
            raise ShapeError(f"CrossAttention: the {num_heads} heads must be a multiple of {num_kv_heads} key heads.")
        if head_dim is None and embed_dim % num_heads:
            raise ShapeError(f"CrossAttention: {embed_dim} does not divide into {num_heads} heads. Give head_dim.")
        self.num_heads = num_heads
        self.num_kv_heads = num_kv_heads
        self.head_dim = head_dim or embed_dim // num_heads
        self.dropout = dropout
        self.q_proj = Linear(embed_dim, num_heads * self.head_dim, bias, device, dtype)
        self.k_proj = Linear(context_dim, num_kv_heads * self.head_dim, bias, device, dtype)
        self.v_proj = Linear(context_dim, num_kv_heads * self.head_dim, bias, device, dtype)
        self.out_proj = Linear(num_heads * self.head_dim, embed_dim, bias, device, dtype)

    def forward(
        self,
        query: Tensor,
        context: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        *,
        cache: KVCache | None = None,
    ) -> Tensor:
        """The mask is true at the context's padding. The first call fills a `cache`, and later ones need no context."""
        if query.ndim != 3 or (context is not None and context.ndim != 3):
            raise ShapeError(f"CrossAttention: the query {tuple(query.shape)} and the context need 3 dimensions each.")
        if cache is not None and cache.keys is not None and cache.values is not None:
            k, v = cache.keys, cache.values
        elif context is None:
            raise ValueError("CrossAttention: give a context, or a cache that an earlier call has filled.")
        else:
            k, v = (split_heads(project(context), self.num_kv_heads) for project in (self.k_proj, self.v_proj))
            if cache is not None:
                cache.update(k, v)
        q = split_heads(self.q_proj(query), self.num_heads)
        mask, p = combined_mask(q, k.shape[-2], None, key_padding_mask), self.dropout if self.training else 0.0
        return self.out_proj(merge_heads(F.scaled_dot_product_attention(q, k, v, mask, p, enable_gqa=True)))

    def extra_repr(self) -> str:
        return self._settings("num_heads", "num_kv_heads", "head_dim", "dropout")
