"""Reductions over the elements that a mask keeps."""

import pytest

import brazier as bz
from tests.tensor.tables import like_pytorch

test_as_in_pytorch = like_pytorch("""
    *s = t.masked; [both(f(r, 1, mask=r > -0.5), r) for f in (s.sum, s.mean, s.amax, s.amin, s.logsumexp, s.var)]
    s = t.masked; [both(f(r, 1, mask=r > -0.5), r) for f in (s.prod, s.cumsum, s.cumprod, s.std, s.median)]
    s = t.masked; [both(f(r, 1, mask=r[0] > 0), r) for f in (s.softmax, s.softmin)], s.log_softmax(r, 1, mask=r[0] > 0)
    s = t.masked; [f(i, 1, keepdim=True, mask=i != 1) for f in (s.sum, s.amax, s.amin, s.argmax, s.argmin, s.median)]
    s = t.masked; [f(m, 1, mask=m > 0) for f in (s.sum, s.prod, s.mean, s.amax, s.amin, s.median, s.logsumexp)]
    s = t.masked; [s.norm(r, p, 1, mask=r > 0) for p in (1, 2, inf, -inf)], s.normalize(r, 2.0, 1, mask=r > 0)
    s = t.masked; s.logaddexp(m, -m, input_mask=m > 0, other_mask=v < 0), s.var(m, 0, False), s.sum(i, dtype=t.float64)
""")


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "amax", "logsumexp", "softmax"])
def test_nan_that_is_left_out_reaches_no_result_or_gradient(name):
    x = bz.tensor([1.0, bz.nan, 3.0], device="numpy", requires_grad=True)
    result = getattr(bz.masked, name)(x, 0, mask=~x.isnan())
    result.square().sum().backward()
    assert result.isfinite().all() and x.grad.isfinite().all() and x.grad[1] == 0


def test_mistakes_are_named():
    x = bz.arange(3, device="numpy")
    with pytest.raises(bz.ShapeError, match=r"\(2,\).*\(3,\)"):
        bz.masked.sum(x, mask=x[:2] > 0)
    with pytest.raises(bz.DTypeError, match="keeps no element"):
        bz.masked.median(x, mask=x < 0)
    with pytest.raises(ValueError, match="only one"):
        bz.masked.var(x, unbiased=True, correction=0)
