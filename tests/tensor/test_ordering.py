"""Sorting, counting, scans and statistics."""

from tests.tensor.tables import like_pytorch

test_sorting = like_pytorch("""
    *both(r.sort().values, r), r.sort(0, True), i.sort(stable=True, descending=True), e[[0, 1, 2, 5, 7]].argsort()
    r.msort(), T(2.0).sort(), r[:0].sort(), (i > 1).sort(stable=True), r.half().argsort(0), t.argsort(r, axis=0)
    both(r.topk(2).values, r), r.topk(2, 0, largest=False), r.topk(1), r.topk(0), T(2.0).topk(1), e.topk(3)
    r.kthvalue(2), r.kthvalue(1, 0, True), T(2.0).kthvalue(1), both(r.median(), r), r.median(1), r.median(0, True)
    e.median(), e.median(0), e.nanmedian(), e[:1].nanmedian(0), i.median(), r[:0].median(), i.mode(), i.mode(1, True)
    y = T([1.0, 2, 2, 5], requires_grad=True); both(y.median(), y)
    [r.quantile(0.3, 1, interpolation=how) for how in ("linear", "lower", "higher", "midpoint", "nearest")]
    q = T([0.1, 1]); both(r.quantile(q, 0, True), r), r.quantile(q, keepdim=True), e.quantile(0.5), e.nanquantile(0.7)
    t.searchsorted(v, m), t.searchsorted(m, m, right=True), t.searchsorted(v, -0.5, side="right", out_int32=True)
    t.searchsorted(r[0], r, sorter=r[0].argsort()), t.bucketize(r, v), t.bucketize(i, v + 2, right=True)
""")

test_counting = like_pytorch("""
    *i.unique(return_inverse=True, return_counts=True), i.unique(), i[:0].unique(), T(2).unique(return_inverse=True)
    y = t.cat([i, i.flip(1), i])[:, :3]; [y.unique(dim=d, return_inverse=True, return_counts=True) for d in (0, 1)]
    i.unique_consecutive(True, True), i.unique_consecutive(dim=1), t.unique(e).shape
    t.isin(i, T([1, 4])), t.isin(i, 2, invert=True), t.isin(2, i), t.isin(e, t.arange(40)), t.isin(i, i[:0])
    i[0].bincount(), i[1].bincount(v, 7), i[0].bincount(i[1]), i[0, :0].bincount(minlength=2)
    m.histc(4), m.histc(3, -0.5, 1), t.ones(3).histc(4), e.histc(2, -3, 3), m[:0].histc(2)
    m.histogram(4), m.histogram(v, weight=m, density=True), m.histogram(3, range=(0, 1)), t.ones(2).histogram(2)
    t.histogramdd(r.detach().T, [2, 3, 2], density=True), t.histogramdd(m.T[:, :2], (v, v + 1))
""")

test_scans = like_pytorch("""
    *both(r.cumprod(1), r), both(w.cumprod(0), w), i.cumprod(0), T(2.0).cumprod(0), m.cumprod(1, dtype=t.float64)
    both(r.cummax(1).values, r), i.cummax(1), i.cummin(1), e.roll(3).cummax(0), T(2.0).cummin(0), r[:0].cummax(0)
    both(r.logcumsumexp(1), r), T([-inf, -inf, 0, inf]).logcumsumexp(0), m.half().logcumsumexp(0)
    both(r.diff(), r), r.diff(2, 0), r.diff(9), (i > 1).diff(), v.diff(prepend=v[:1], append=v), r.diff(0)
    t.trapezoid(r), t.trapz(m, v), t.trapezoid(m, dx=3, dim=0), t.cumulative_trapezoid(m, m * m), t.trapezoid(i)
    t.gradient(r), t.gradient(i, spacing=2, dim=1), t.gradient(m * m, spacing=(v.exp(),), dim=1, edge_order=2)
""")

test_statistics = like_pytorch("""
    r.aminmax(), r.aminmax(dim=1, keepdim=True).max, i.count_nonzero(), e.count_nonzero(0), (m > 0).any(())
    e[[0, 2, 5]].nansum(), e[[0, 2, 5]].nanmean(), i.nansum(1), both(r.nanmean(0, True), r), e[:1].nanmean()
    t.var_mean(r), t.var_mean(r, 1, correction=0), t.std_mean(r, False), t.std_mean(r, 0, keepdim=True)
    both(r.cov(), r), i.cov(correction=0), m.cov(fweights=i[1], aweights=v.exp()), v.cov(), r.corrcoef(), v.corrcoef()
    [both(t.cdist(r, r[:2], p), r) for p in (0.5, 1, 2, 3, inf)], t.cdist(x, x[0], 0)
    *t.cdist(grid(30, 2), grid(3, 2) + 9), t.cdist(r, r + 1, compute_mode="use_mm_for_euclid_dist")
    [r.dist(r[0], p) for p in (0, 1, 2, inf, -inf)], both(r.dist(r.detach()), r), both(r.renorm(2, 1, 1.1), r)
""")
