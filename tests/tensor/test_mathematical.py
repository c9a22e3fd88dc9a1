"""The elementwise functions beyond everyday arithmetic. The conformance suite has more on those that are one op."""

import math

import numpy as np
import pytest

import brazier as bz
from tests.tensor.tables import like_pytorch

test_functions = like_pytorch("""
    [f(y) for f in (t.tan, t.asin, t.acos, t.atan, t.sinh, t.cosh, t.asinh, t.acosh, t.atanh) for y in (e, i)]
    [f(y) for f in (t.exp2, t.log2, t.log10, t.erfc, t.erfinv, t.lgamma, t.digamma, t.i0, t.sinc) for y in (e, i)]
    [f(r) for f in (t.arcsin, t.arccos, t.arctan, t.arcsinh, t.arccosh, t.arctanh, t.absolute, t.negative, t.fix)]
    [f(e, e[:, None]) for f in (t.atan2, t.arctan2, t.hypot, t.copysign, t.logaddexp, t.logaddexp2, t.xlogy)]
    [f(e, e[:, None]) for f in (t.fmax, t.fmin, t.heaviside, t.subtract, t.multiply, t.divide, t.rsub)]
    [f(m, v) for f in (t.not_equal, t.less, t.less_equal, t.greater, t.greater_equal, t.ldexp, t.float_power)]
    [f(y) for f in (t.deg2rad, t.rad2deg, t.sgn, t.signbit, t.isposinf, t.isneginf, t.positive) for y in (e, i)]
    both(r.frac(), r), e.frac(), both(r.abs().logit(), r), both(r.logit(0.1), r), i.logit(), both(r.fmax(r[0]), r)
    e.nan_to_num(), e.nan_to_num(1, 2, 3), i.nan_to_num(), e.half().nan_to_num(), both(r.nan_to_num(), r)
    [both(t.polygamma(n, r + 2), r) for n in range(4)], v[1:].polygamma(2), both((r + 3).mvlgamma(3), r)
    *e.frexp(), e.half().frexp(), T([1e-310, 1e308], dtype=t.float64).frexp(), both(r.frexp().mantissa, r)
    *[e.to(d).nextafter(e.to(d)[:, None]).view(n)[1:, 1:] for d, n in ((t.float32, t.int32), (t.bfloat16, t.int16))]
    a = T([0, 12, -18, 7, 4660046610375530309]); b = T([0, 18, 12, 0, 7540113804746346429]); a.gcd(b), a[:4].lcm(b[:4])
    a = T([0, 0.01, 0.5, 1, 4, 30, inf]); a.igamma(a[:, None]), a.igammac(a[:, None]), T([-1.0, nan]).igamma(a[2])
    z.sgn(), z.isreal(), m.isreal(), z.conj_physical(), z.resolve_conj(), z.resolve_neg(), z.isinf(), z.isfinite()
    [t.view_as_real(f(z)) for f in (t.tan, t.sinh, t.cosh, t.exp2)]
    z.var(), z.std(), z.vdot(z), m.cfloat(), m.cdouble(), z.nan_to_num()
    y = t.outer(z, z[1:]); y.H.resolve_conj(), y.mH.resolve_conj(), y.adjoint().resolve_conj(), m.H, complex(z[0])
    *t.view_as_real(T([complex(1, inf), complex(nan, -inf)]).nan_to_num(posinf=inf))
    *t.view_as_real(T([1e-10 + 2e-10j, -3e-6 + 1e-4j]).log1p() * 1e10), t.view_as_real(T([1 + 100j, -100j]).tan())
""")

test_half_types_do_not_overflow_on_the_way = like_pytorch("""
    *h = T([1000.5, 300, -6e4]).half(); h.round(decimals=2), h.lerp(-h, 0.25), h.lerp(-h, h * 0 + 0.75)
    h = T([1000.5, 300, -2e4]).half(); h.addcdiv(h, h * 2, value=1000), (h * 0).addcmul(1 / h, h * 2, value=1e-4) * 1e4
""")

test_special = like_pytorch("""
    s = t.special; [both(f(r), r) for f in (s.erfcx, s.ndtr, s.log_ndtr, s.i0, s.i0e, s.i1, s.i1e, s.sinc, s.expit)]
    s = t.special; p = r.abs(); [f(p) for f in (s.ndtri, s.entr, s.psi, s.gammaln, s.erfinv, s.logit, s.erfc)]
    s = t.special; s.entr(e), s.ndtri(e), s.xlog1py(e, e[:, None]), s.xlogy(2, r), s.multigammaln(r + 3, 2)
    *s = t.special; both(s.zeta(3, r + 2), r), s.gammainc(v + 2, v + 3), s.gammaincc(v + 2, v + 3)
    s = t.special; s.softmax(r, 0), s.log_softmax(r, 1), s.logsumexp(r, 1), s.round(r), s.erf(r), s.expm1(r)
    s = t.special; s.exp2(r), s.log1p(r), s.digamma(r + 2), s.polygamma(1, r + 2)
    s = t.special; [f(v, i) for f in (s.hermite_polynomial_h, s.hermite_polynomial_he, s.laguerre_polynomial_l)]
    s = t.special; s.legendre_polynomial_p(m, 3), s.legendre_polynomial_p(0.5, i - 1)
    [getattr(t.special, f"{s}chebyshev_polynomial_{kind}")(v + 1, i) for s in ("", "shifted_") for kind in "tuvw"]
""")

BESSEL = ["airy_ai", "spherical_bessel_j0", *[f"bessel_{kind}" for kind in ("j0", "j1", "y0", "y1")]]
BESSEL += [
    f"{s}modified_bessel_{kind}" for s, kinds in (("", "i0 i1 k0 k1"), ("scaled_", "k0 k1")) for kind in kinds.split()
]


@pytest.mark.parametrize("name", BESSEL)
def test_bessel_functions_across_their_ranges(name, torch):
    sizes = np.concatenate([np.geomspace(1e-15, 1, 30), np.linspace(1, 40, 157)])
    points = np.concatenate([sizes, -sizes, [0, math.nan]])
    actual = getattr(bz.special, name)(bz.tensor(points, device="numpy")).numpy()
    # PyTorch's J, Y and Ai have only about six digits in places.
    np.testing.assert_allclose(actual, getattr(torch.special, name)(torch.tensor(points)), rtol=1e-9, atol=2e-6)


def test_cbrt_is_real_for_negative_numbers(default_device):
    assert bz.cbrt(bz.tensor([-8, 0, 27])).tolist() == pytest.approx([-2, 0, 3])


def test_what_has_no_rule_is_refused():
    with pytest.raises(NotImplementedError, match="asin: does not take complex"):
        bz.asin(bz.tensor([1j]))
    with pytest.raises(NotImplementedError, match="no gradient by the exponent"):
        bz.special.zeta(bz.tensor(2.0, requires_grad=True), 1)


def test_ldexp_with_exponents_far_out_of_range():
    x = bz.tensor([0, 1, 5e-324, 2.0**1023, float("inf")], dtype=bz.float64)
    assert bz.ldexp(x, bz.tensor([5000, -5000, 2090, -2090, -5000])).tolist() == [
        0,
        0,
        2.0**1016,
        2.0**-1067,
        float("inf"),
    ]


def test_normalize_writes_to_out():
    out = bz.empty(1, 2)
    assert bz.nn.functional.normalize(bz.tensor([[0.0, 4.0]]), out=out) is out
    assert out.tolist() == [[0, 1]]
