"""Quantized tensors against NumPy and ml_dtypes, and the kernels that read them against the decoded weight."""

import ml_dtypes
import numpy as np
import pytest

import brazier as bz
from brazier.nn import functional as F
from brazier.quantization import QuantizedTensor, QuantScheme, QuantValue, compute_range, compute_scales
from brazier.testing import assert_close
from tests.jit.tools import counting, normal

FLOATS = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn}


@pytest.mark.parametrize("value", QuantValue, ids=lambda value: value.value)
def test_values_round_to_the_nearest_code_and_saturate(value, device):
    codes = np.arange(256, dtype=np.uint8)[: 1 << value.bits]
    levels = codes.view(FLOATS[value.value]).astype(np.float32) if value.fields else np.arange(-130, 130.0)
    levels = np.unique(levels[np.isfinite(levels)])
    x = np.resize(np.concatenate([levels, (levels[1:] + levels[:-1]) / 2, levels * 1.13]), 800).astype(np.float32)
    inside = x.clip(value.lowest, value.highest)
    expected = inside.astype(FLOATS[value.value]).astype(np.float32) if value.fields else inside.round()
    q = bz.tensor(x, device=device).quantize(QuantScheme(value), bz.ones(1, device=device))
    np.testing.assert_array_equal(q.numpy(), expected)
    assert q.nbytes == 100 * value.bits + 4


def test_words_fill_from_the_lowest_bits():
    q = bz.tensor([[1.0, -1, 7, -8, 0, 0, 0, 2, 3]]).quantize(QuantScheme("int4"), bz.tensor(1.0))
    assert q.words.tolist() == [[0x200087F1, 3]]
    assert_close(QuantizedTensor.from_parts(q.scheme, q.shape, q.words, q.scales * 2), q * 2)


@pytest.mark.parametrize("block", [None, 4, -1, (2, 3), (-1, 1), 100])
def test_each_block_has_its_own_scale(block):
    x = normal("numpy", 2, 5, 7) * bz.arange(1.0, 8, device="numpy")
    scheme = QuantScheme("int8_symmetric", block)
    q, array = x.quantize(scheme), x.numpy()
    sizes = array.shape if block is None else (1, 1, *np.atleast_1d(block))[-3:]
    for index in np.ndindex(*q.scales.shape):
        region = tuple(slice(None) if n < 0 else slice(i * n, (i + 1) * n) for i, n in zip(index, sizes, strict=True))
        scale = np.abs(array[region]).max() / 127
        assert q.scales[index].item() == pytest.approx(scale)
        assert np.abs(q.numpy() - array)[region].max() <= scale * 0.5001
    assert_close(compute_scales(*compute_range(x, scheme), scheme), q.scales)


def test_a_full_range_keeps_each_blocks_extreme_exactly():
    x = bz.tensor([[4.0, -1, 0, 3], [-4, 1, 0, 2], [0, 0, 0, 0]])
    assert_close(x.quantize(QuantScheme("int4", -1)).dequantize(), x)


def test_ternary_weights_use_the_mean_magnitude():
    x = bz.tensor([3.0, -0.4, -2, 0.6, 4])
    q = x.quantize(QuantScheme("int2_symmetric", 4), calibration="abs_mean")
    assert q.tolist() == [1.5, 0, -1.5, 0, 4]


@pytest.mark.parametrize("scale_dtype", [bz.float16, bz.bfloat16, "e4m3"])
def test_narrow_scales_never_round_to_zero_and_two_levels_cover_any_range(scale_dtype):
    x = normal("numpy", 4, 32)
    assert (x * 1e-12).quantize(QuantScheme("int8", 16, scale_dtype)).scales.float().abs().min() > 0
    for size in (1e-12, 1e12):
        q = (x * size).quantize(QuantScheme("int8", 16, scale_dtype, two_level=True))
        assert (q / size - x).abs().max() < x.abs().max() / 100


def test_a_block_with_a_value_that_is_not_finite_shows_it():
    q = bz.tensor([1.0, float("nan"), 1, float("inf"), 1, 2]).quantize(QuantScheme("int8", 2))
    assert q.isfinite().tolist() == [False] * 4 + [True] * 2


def test_any_op_reads_it_and_none_writes_it():
    q = normal("cpu", 6, 40).quantize(QuantScheme("int4", 8))
    plain = q.dequantize()
    assert (q.is_quantized, q.detach().is_quantized, plain.is_quantized, q.T.is_quantized) == (True, True, False, False)
    assert_close(q.T[3:].sin() @ q, plain.T[3:].sin() @ plain)
    assert q.to("numpy", bz.float16).is_quantized
    assert "quantized=int4" in repr(q)
    for write in (lambda: q.add_(1), lambda: q[0].zero_()):
        with pytest.raises(RuntimeError, match="cannot be changed in place"):
            write()
    assert q.copy_(plain * 2).is_quantized
    assert_close(q.dequantize(), plain * 2)


SCHEMES = [
    QuantScheme("int4", 32, bz.float16),
    QuantScheme("int8", -1),
    *[
        pytest.param(each, marks=pytest.mark.thorough)
        for each in (
            QuantScheme("int2", (2, 16), bz.bfloat16),
            QuantScheme("e2m1", 16, "e4m3", two_level=True),
            QuantScheme("e5m2", 256),
            QuantScheme("e4m3", 12),
            QuantScheme("int4", 5),
            QuantScheme("int8"),
        )
    ],
]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("rows", [1, 3, 29])
def test_linear_and_embedding_match_the_decoded_weight(scheme, rows, jit_device):
    columns = normal("numpy", 1099).abs() + 0.5 if rows == 3 else None
    reference = normal("numpy", 70, 1099).quantize(scheme, column_scales=columns)

    def run(weight):
        x, bias = (normal(weight.device, *shape).requires_grad_() for shape in ((rows, 1099), (70,)))
        y = F.linear(x, weight, bias)
        ids = bz.tensor([[69, 0, 3]], device=weight.device)
        return [each.to("numpy") for each in (y, *bz.autograd.grad(y.sum(), (x, bias)), F.embedding(ids, weight))]

    assert_close(run(reference.to(jit_device)), run(reference.dequantize()), rtol=1e-4, atol=3e-4)


def test_a_product_stores_no_decoded_weight(jit_device):
    q, x = normal("numpy", 1024, 1024).quantize(QuantScheme("int4", 32)).to(jit_device), normal(jit_device, 2, 1024)
    with bz.profiler.profile() as profile, counting():
        held = F.linear(x, q)
    assert held.shape == (2, 1024)
    assert sum(event.nbytes for event in profile.events()) < 1.2 * q.nbytes


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: QuantScheme("int3"), "one of int8"),
        (lambda: QuantScheme("int8", 0), "positive sizes"),
        (lambda: QuantScheme("int8", scale_dtype=bz.int8), "scale_dtype"),
        (lambda: bz.ones(4).quantize("int8"), "QuantScheme"),
        (lambda: bz.arange(4).quantize(QuantScheme()), "floating-point"),
        (lambda: bz.ones(4).quantize(QuantScheme("int8", (2, 2))), "too few dimensions"),
        (lambda: bz.ones(4).quantize(QuantScheme("int8", 2), bz.ones(3)), r"needs \(2,\)"),
        (lambda: QuantizedTensor(bz.ones(4)), "not quantized"),
        (lambda: F.linear(bz.ones(5), bz.ones(2, 4).quantize(QuantScheme())), "last dimension 4"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
