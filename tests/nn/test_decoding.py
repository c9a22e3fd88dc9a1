"""Decoding in pieces with a `KVCache` gives what one pass over the whole sequence gives."""

import pytest

import brazier as bz
from brazier import nn
from brazier.nn import functional as F
from tests.nn.twins import assert_close, normal

pytestmark = pytest.mark.usefixtures("on_numpy")

PIECES = [2, 1, 3]


def tokens():
    return bz.tensor(normal(2, sum(PIECES), 4))


@pytest.mark.parametrize("need_weights", [False, True])
def test_attention_in_pieces(use_device, device, need_weights):
    use_device(device)
    layer, x, cache = nn.MultiheadAttention(4, 2, batch_first=True).requires_grad_(False), tokens(), nn.KVCache()
    pieces = [layer(y, y, y, need_weights=need_weights, is_causal=True, cache=cache)[0] for y in x.split(PIECES, 1)]
    assert_close(bz.cat(pieces, 1), layer(x, x, x, attn_mask=nn.Transformer.generate_square_subsequent_mask(6))[0])
    assert cache.length == cache.position == 6


def test_an_encoder_in_pieces():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True), 2)
    caches = [nn.KVCache(), nn.KVCache()]
    pieces = [model(y, is_causal=True, caches=caches) for y in tokens().split(PIECES, 1)]
    assert_close(bz.cat(pieces, 1), model(tokens(), is_causal=True))
    with pytest.raises(ValueError, match="each of the 2 layers"):
        model(tokens(), caches=caches[:1])


def test_a_decoder_in_pieces():
    model = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 8, 0.0, batch_first=True), 2)
    memory, caches = bz.randn(2, 3, 4), [nn.KVCache(), nn.KVCache()]
    pieces = [model(y, memory, tgt_is_causal=True, caches=caches) for y in tokens().split(PIECES, 1)]
    assert_close(bz.cat(pieces, 1), model(tokens(), memory, tgt_is_causal=True))


def test_a_bounded_cache_is_a_sliding_window():
    layer, x, cache = nn.MultiheadAttention(4, 2, batch_first=True), tokens(), nn.KVCache(max_length=2)
    steps = [layer(y, y, y, cache=cache)[0] for y in x.split(1, 1)]
    hidden = ~bz.ones(6, 6, dtype=bz.bool).tril().triu(-2)
    assert_close(bz.cat(steps, 1), layer(x, x, x, attn_mask=hidden)[0])
    assert (cache.length, cache.position) == (2, 6)


def test_a_cache_can_be_reordered_and_reset():
    cache, x = nn.KVCache(), bz.arange(2.0).view(2, 1, 1)
    cache.update(x, -x)
    cache.reorder(bz.tensor([1, 1]))
    keys, values = cache.update(x, -x)
    assert keys.squeeze(2).tolist() == (-values).squeeze(2).tolist() == [[1, 0], [1, 1]]
    cache.reset()
    assert (cache.length, cache.position, cache.keys) == (0, 0, None)


def test_a_cache_keeps_its_values_when_their_source_is_overwritten():
    cache, step = nn.KVCache(), bz.ones(1, 1)
    cache.update(step, step)
    step.fill_(2)
    assert cache.update(step, step)[0].tolist() == [[1], [2]]


def test_a_refused_update_leaves_the_cache_as_it_was():
    cache = nn.KVCache()
    cache.update(bz.ones(2, 1, 4), bz.ones(2, 1, 4))
    with pytest.raises(bz.ShapeError, match="differ only in their width"):
        cache.update(bz.ones(2, 1, 4), bz.ones(2, 2, 4))
    with pytest.raises(bz.ShapeError):
        cache.update(bz.ones(2, 1, 4), bz.ones(2, 1, 5))
    assert cache.length == cache.position == 1


def test_cross_attention_shares_key_heads_and_skips_padding():
    layer, query, context = nn.CrossAttention(4, 3, 4, num_kv_heads=2, head_dim=5), tokens(), bz.randn(2, 7, 3)
    q = layer.q_proj(query).unflatten(2, (4, 5))
    k, v = (p(context[:, :5]).unflatten(2, (2, 5)).repeat_interleave(2, 2) for p in (layer.k_proj, layer.v_proj))
    weights = F.softmax(bz.einsum("bqhe,bkhe->bhqk", q, k) / 5**0.5, -1)
    expected = layer.out_proj(bz.einsum("bhqk,bkhe->bqhe", weights, v).flatten(2))
    assert_close(layer(query, context, (bz.arange(7) >= 5).expand(2, 7)), expected)


def test_cross_attention_needs_its_context_only_once():
    layer, context, cache = nn.CrossAttention(4, 3, 2), bz.randn(2, 7, 3), nn.KVCache()
    with pytest.raises(ValueError, match="give a context"):
        layer(tokens(), cache=cache)
    assert_close(layer(tokens(), context, cache=cache), layer(tokens(), cache=cache))
