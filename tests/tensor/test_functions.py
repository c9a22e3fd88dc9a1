"""The public functions that are more than one op: their arguments, defaults and edge values."""

from tests.tensor.snippets import as_in_pytorch

test_pointwise = as_in_pytorch("""
    m.add(v, alpha=2), t.sub(m, 1, alpha=3), 2 - m, 2 / v, m // 0.3, m % -0.75, 2**m, 5 // (v - 1), 5 % (v - 1)
    [T([7, -7]).div(2, rounding_mode=mode) for mode in (None, "trunc", "floor")]
    [m**n for n in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 4, 1.5)], T([2, 3]) ** 2, T([2, 3]) ** 0.5, T([4]) ** 2.0
    T([0.5, 1.5, -2.5]).round(), T([1.234, 15.0]).round(decimals=1), T([15.0, 251.0]).round(decimals=-1)
    m.clamp(0), m.clamp(max=0), m.clamp(1, 0), m.clamp(v, v + 1), T([nan]).clamp(0, 1), T([1, 5]).clamp(1.5, 3)
    t.where(m > 0, m, 0), t.where(m > 0, 1, 0), t.where(m > 0, 1.0, 0), m.where(m > 0, v), m.masked_fill(v < 0, -inf)
    m.lerp(v, 0.3), m.lerp(v, m), m.addcmul(v, m, value=2), m.addcdiv(m, v, value=0.5), m.reciprocal(), m.square()
    y = T([0, nan, inf, -inf, 1]); y.isnan(), y.isinf(), y.isfinite(), y.isclose(y), y.allclose(y, equal_nan=True)
    y = T([0, 3]); y.isnan(), y.isinf(), y.isfinite(), y.isclose(y), y.bool().isfinite(), y.equal(y), y.equal(y[:1])
    y = T([2**53 + 1, 2**62 + 9, -(2**63), 7]); y.isclose(y - y % 2, 0, 0), y.allclose(y - y % 2, 0, 0)
    y = T([2**53, 2**40, 2**24, 10**9, 3]); [y.isclose(y + n, r, 0.5) for n in (1, 5, 10010) for r in (0, 1e-5)]
    m.logical_and(v), m.logical_or(v), m.logical_xor(v), m.logical_not(), ~T([5]), T([5]) << 2, 1 << T([5]), 6 & T([5])
    [f(m, y) for f in (t.eq, t.ne, t.gt, t.ge, t.lt, t.le, t.true_divide) for y in (v, -0.5)]
    y = T([5, -12]); [f(y, 2) for f in (t.bitwise_and, t.bitwise_or, t.bitwise_xor)], t.bitwise_not(y)
    y = T([5, -12]); t.bitwise_left_shift(y, T([1, 3])), t.bitwise_right_shift(y, 2)
    T([True, False]).square(), T([True]) ** 2, T([True]).add(T([True]), alpha=1), T([3]).add(T([True]), alpha=2)
    m == None, m != None, 0.5 in m, 9 in m, len(m), bool(v[0]), int(v[0]), float(v[1]), f"{v[1]:.1f}"
    y = T([300.0]).half(); y.addcmul(y, y, value=-0.001), (-y * 200).add(y * 200, alpha=1.5)
""")

test_reductions = as_in_pytorch("""
    x.sum(), x.sum((0, -1)), x.sum(1, keepdim=True), x.sum(dtype=t.float64), T(2.0).sum(0), x[:0].sum(0), x.sum([])
    x.mean((1, 2)), x[:0].mean(), x.long().mean(dtype=t.float32), m.prod(1), m.long().prod(), x[:0].prod()
    x.amax((0, 1)), x.amin(), x.max(), x.min(), m.max(v), m.min(v), x.logsumexp((0, 2)), T([-inf, -inf]).logsumexp(0)
    (m > 0).any(), (m > 0).all(1), m.any(0, keepdim=True), m[:0].all(), m[:0].any(), T([2, 0]).byte().any()
    x.var(), x.var(1), x.std((0, 1), keepdim=True), x.var(False), x.var(1, unbiased=False), x.std(2, correction=2)
    x.cumsum(1), (m > 0).cumsum(0), T(2.0).cumsum(0), m.cumsum(-1, dtype=t.float64), T([200, 200]).byte().sum()
    x.softmax(1), x.log_softmax(-1), T([-inf, 0.0]).softmax(0), T(2.0).softmax(0), m.softmax(0, dtype=t.float64)
    t.full((5000,), 0.1).half().sum(), t.full((5000,), 100.0).half().mean(), t.ones(1000).bfloat16().sum()
""")

test_products = as_in_pytorch("""
    m @ v, v @ v, v @ x, m @ x, x.mT @ x, m.long() @ v.long(), m.half() @ v.half()
    m.mm(m.T), x.bmm(x.mT), m.mv(v), v.dot(v), v.outer(m[:, 0]), v[:3].addmm(m, m.T, beta=2, alpha=0.5)
    t.full((3, 3), nan).addmm(m, m.T, beta=0)
""")

test_gradients_at_kinks = as_in_pytorch("""
    grads(w.abs(), w), grads(w.relu(), w), grads(w.sign(), w), grads(w.floor(), w), grads(w.round(), w)
    grads(w.clamp(-0.5, 0), w), grads(w.clamp_min(0), w), grads(w.clamp(0.1, -0.1), w), grads(w.clamp_max(0), w)
    y = t.zeros(6, requires_grad=True); grads(w.maximum(y), w, y), grads(w.minimum(y), w, y), grads(w.clamp(y), w, y)
    y = T([1.0, 3, 3], requires_grad=True); grads(y.max(), y), grads(y.amax(), y), grads(y.max(0).values, y)
    y = T([[0.0, 2, 3], [0, 0, 3]], requires_grad=True); grads(y.prod(1), y)
    grads(w**0, w), grads(w**2, w), grads(w**4, w), grads(2**w, w), grads(0 ** w.abs(), w), grads(w.abs() ** w.abs(), w)
    y = t.ones(3, requires_grad=True); grads(y.std(), y), grads(y.var(), y)
    grads(w % 0.3, w), grads(w.fmod(0.3), w), grads(w.div(0.3, rounding_mode="floor"), w), grads(w.half() * 2, w)
    grads(t.where(w > 0, w, 0), w), grads(w.masked_fill(w < 0, w[5]), w), grads(w.lerp(w * w, w), w)
""")
