"""Views, and writes in place."""

import pytest

import brazier as bz
from tests.tensor.snippets import as_in_pytorch

pytestmark = pytest.mark.usefixtures("default_device")

test_shaping = as_in_pytorch("""
    x.view(-1, 10), x.reshape(5, -1), x.flatten(1), x.flatten(0, 1), x.unflatten(1, (2, -1)), T(1.0).flatten()
    x[:1, :, :1].squeeze(), x[:1].squeeze(0), x.squeeze(1), x[:1, :1].squeeze((0, 1)), T(1.0).squeeze(0)
    x[:1].squeeze(()), x.unsqueeze(-1), T(1.0).unsqueeze(0)
    x.permute(2, 0, 1), x.transpose(-1, 0), m.t(), m.T, x.mT, v.t(), T(1.0).t()
    v.expand(2, -1), m[:, :1].expand(2, 3, 5), v.expand_as(m), v[:1].expand(0), t.broadcast_tensors(v, m[:, :1])
    x.narrow(-1, -3, 2), x.narrow(1, 4, 0), x.select(1, -1), m.unbind(1), list(m)
    x.split(2, 2), x.split([1, 0, 3], 1), x.chunk(3, 1), x.chunk(9), x[:0].chunk(2), x[:0].split(2)
    t.cat([m, m[:1]]), t.cat([m, m.long()], -1), t.cat([T([]), m], 1), t.stack([m, m], -1), t.stack([v[0], v[1]])
    v.repeat(2, 3), m.repeat(1, 0), T(1.0).repeat(2), x.flip(0, 2), x.flip([-1]), T(1.0).flip(0)
    m.tril(), m.triu(1), x.tril(-1), m.long().triu(-1), (m > 0).tril()
    x.stride(), x.mT.stride(), x[:, ::2].stride(), v.expand(2, 4).stride(), x[1].stride(0)
    [y.is_contiguous() for y in (x, x.mT, x[1:], x[:, 1:], x[:1].transpose(0, 1), v.expand(2, 4), x[:0].mT)]
""")

test_writes = as_in_pytorch("""
    x[2][::3] = -7; x.mT[1, 2].add_(v); x.view(6, 10)[4:, 1::4].neg_(); x
    x.permute(2, 0, 1)[1:][::2].flatten(1)[:, 3:9].mul_(3); x
    a, b = m[1], m.t()[2]; c = a + 0; m.mul_(2); a.zero_(); a, b, c, m
    a, b = m.split(2, 1); a.copy_(b); b += 1; m
    m[0], m[1] = m[1].clone(), m[0].clone(); m[1:] = m[:-1].clone(); m
    m.t().flatten().zero_(); m[:, 1:].reshape(-1).zero_(); m[:, ::2].reshape(-1).add_(1); m
    m.t().contiguous().zero_(); m[1:].contiguous().add_(1); m.flip(0).zero_(); m.repeat(1, 1).zero_(); m
    m.float().add_(1); m.to(copy=True).zero_(); m.double().zero_(); t.as_tensor(m).mul_(2); t.cat([m]).zero_(); m
    m.sum(()).zero_(); m.pow(1).zero_(); m.flip([]).zero_(); m.long().round().zero_(); (+m).add_(1); m
    m.detach()[0] = 3; m.data[1].fill_(T(4.0)); m
    v.expand(3, 4)[1].add_(1); v[:1].expand(5).fill_(2); v
    m.copy_(v.long()); y = m.long(); y[0] = 2.9; y[1].copy_(v * 3); m, y
    y = m.half(); y += v.double(); y.mul_(0.1); y
    m.masked_fill_(m > 0, 5).clamp_(max=3).addcmul_(v, v, value=2).lerp_(v, 0.25).tril_(); m
    y = T(1.0); y.view(1, 1)[0] += 2; y[...] *= 2; y[None] -= 1; y
    y = m[1]; m.data = grid(2); m.add_(1); y, m
    y = m.t(); y *= y; y = m[0]; y @= grid(4, 4); m, y
""")

test_gradients_through_writes = as_in_pytorch("""
    h = w * 2; h[1:3] = w[4:].exp(); h[::2] *= 3; grads(h * h, w)
    h = t.zeros(2, 6); row = h[1]; h[:, 1:] += w[1:] ** 2; row.requires_grad, grads(row * row, w)
    h = w.view(2, 3).clone(); a = h.t()[1]; a.mul_(w[:2]); h.sigmoid_(); grads(a * 2, w)
    h = w.clone(); h[h > -0.4] = 0; h[[0]] = w[5] * 3; grads(h * w, w)
    h = w.clone(); h.zero_(); h.requires_grad, grads(h + w, w)
    h = w.clone(); h.copy_(T(1.0)); h.requires_grad, grads(h + w, w)
    h = t.zeros(2, 6).double(); h.copy_(w); grads(h * h, w)
    h = w.clone(); h.detach()[0] = 5; h.data[1] = 4; grads(h * h, w)
    h = w.clone(); h.masked_fill_(w > 0, 1).relu_(); grads(h, w)
    h = w.clone(); h.unsqueeze(0).expand(1, 6).mul_(2); grads(h, w)
    h = t.zeros(3); h.index_add_(0, T([0, 2, 0, 1, 1, 0]), w); grads(h * h, w)
    h = t.zeros(6); h[:3].copy_(w[:3]); h[2:].copy_(w[2:] * 2); grads(h * h, w)
    h = w.clone(); h[:4].fill_(w[3]); grads(h, w)
""")


def test_a_write_through_views_reaches_the_base_and_its_other_views():
    x = bz.zeros(2, 3)
    column, before = x[:, 1], x + 1
    x.t()[1:].view(-1)[1] = 5
    assert x.tolist() == [[0, 0, 0], [0, 5, 0]]
    assert column.tolist() == [0, 5]
    assert before.tolist() == [[1, 1, 1], [1, 1, 1]]


def test_a_clone_and_its_source_change_apart():
    x = bz.ones(2)
    y = x.clone()
    x += 1
    y[0] = 7
    assert (x.tolist(), y.tolist()) == ([2, 2], [7, 1])


def test_an_overlapping_source_is_read_before_the_write():
    x = bz.arange(200)
    x[1:] = x[:-1]
    assert x.tolist() == [0, *range(199)]
    square = bz.arange(400).view(20, 20).clone()
    square.copy_(square.t())
    assert square[0].tolist() == list(range(0, 400, 20))


def test_slicing_in_a_loop_builds_no_long_chain():
    x = bz.arange(3000)
    for _ in range(2998):
        x = x[1:]
    assert x.tolist() == [2998, 2999]
    assert len(x._view.chain) == 1


def test_a_cache_filled_row_by_row_keeps_every_row():
    cache = bz.zeros(6, 3)
    for step in range(6):
        cache[step] = bz.full((3,), step + 1.0)
        assert cache[: step + 1].sum().item() == 3 * (step + 1) * (step + 2) / 2


def test_a_tensor_as_a_bound_is_read_each_time():
    x, start = bz.arange(5), bz.tensor(1)
    assert x[start:].tolist() == [1, 2, 3, 4]
    start += 2
    assert x[start:].tolist() == [3, 4]
