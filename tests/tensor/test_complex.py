"""Complex tensors against PyTorch's: values, dtypes and gradients."""

import numpy as np
import pytest

import brazier as bz


def written(t, z, w, x):
    result = z.clone()
    result[1:, ::2] = w[0, ::2]
    result[0] *= 2j
    return result


EXPRESSIONS = {
    "arithmetic": lambda t, z, w, x: (z + w) * (z - 1.5) / w - 2j / z + x * z - z / x - w,
    "real with a complex number": lambda t, z, w, x: x * 1j + 2,
    "exponentials": lambda t, z, w, x: z.exp() + w.log() + z.expm1() + w.log1p() + z.sigmoid(),
    "roots and powers": lambda t, z, w, x: z.sqrt() + w.rsqrt() + z**w + z**2 + w**1.7 + 2**z,
    "trigonometry": lambda t, z, w, x: z.sin() * w.cos() + z.tanh(),
    "parts": lambda t, z, w, x: z.real * w.imag + z.abs() + w.angle() + x.angle(),
    "conjugate": lambda t, z, w, x: z.conj() * w,
    "making": lambda t, z, w, x: t.polar(x.abs(), z.real) + t.complex(x, x * 2) + x.to(z.dtype) + t.ones_like(z),
    "as pairs": lambda t, z, w, x: t.view_as_complex(t.view_as_real(z).flip(-1).contiguous()),
    "reductions": lambda t, z, w, x: z.sum(0) + w.mean(0) + z.prod(0) + w.cumsum(1) + z.prod(),
    "matmul": lambda t, z, w, x: z @ w.mT,
    "views": lambda t, z, w, x: t.cat([z.t().reshape(3, 4)[:, 1:], w, x], 1).expand(2, 3, 11),
    "indexing": lambda t, z, w, x: z[[2, 0, 2]] + t.where(x > 0, w, 0),
    "writes": written,
    "comparisons": lambda t, z, w, x: (z == z) & (z != w) & t.isclose(z, z + 1e-7) & z.bool(),
    "widening": lambda t, z, w, x: z * x.double(),
}


def evaluate(t, name, device):
    rng = np.random.default_rng(0)
    a, b, c, d, x = rng.standard_normal((5, 3, 4)).astype(np.float32)
    inputs = [t.tensor(each, device=device, requires_grad=True) for each in (a + 1j * b, c + 1j * d, x)]
    result = EXPRESSIONS[name](t, *inputs)
    if result.requires_grad:
        weights = t.tensor(rng.standard_normal(result.shape) + 1j * rng.standard_normal(result.shape), device=device)
        (result * weights).real.sum().backward()
    return [np.array(each.detach().tolist(), str(each.dtype).split(".")[1]) for each in (result, *gradients(inputs))]


def gradients(inputs):
    return [x.grad for x in inputs if x.grad is not None]


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_as_in_pytorch(torch, device, name):
    for actual, expected in zip(evaluate(bz, name, device), evaluate(torch, name, "cpu"), strict=True):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_python_numbers_make_complex64(device):
    z = bz.tensor([1 + 2j, 3], device=device)
    assert (z.dtype, z.tolist(), z[0].item()) == (bz.complex64, [1 + 2j, 3 + 0j], 1 + 2j)
    assert bz.full((2,), 1j, device=device).tolist() == [1j, 1j]


def test_the_gradient_of_abs_at_zero_is_zero(device):
    z = bz.zeros(2, dtype=bz.complex64, device=device, requires_grad=True)
    z.abs().sum().backward()
    assert z.grad.tolist() == [0, 0]


def test_what_has_no_complex_meaning_is_refused_at_the_call(device):
    z = bz.ones(2, dtype=bz.complex64, device=device, requires_grad=True)
    with pytest.raises(NotImplementedError, match="floor: does not take complex"):
        z.floor()
    with pytest.raises(bz.DTypeError, match="the output is complex"):
        z.sum().backward()


@pytest.mark.parametrize("name", ["sqrt", "log", "log2", "log10", "div"])
def test_zeros_infinities_and_the_ends_of_the_range(name, torch):
    parts = [0.0, -0.0, 1.0, -3.0, 1e-44, 3e38, -2e38, np.inf, -np.inf]
    z = np.array([complex(re, im) for re in parts for im in parts], np.complex64)
    operands = [np.full_like(z, 2 + 1j), z] if name == "div" else [z]
    actual, expected = (getattr(t, name)(*map(t.tensor, operands)).numpy() for t in (bz, torch))
    np.testing.assert_allclose(actual.view(np.float32), expected.view(np.float32), 1e-5, 1e-37)
