"""The functions of `nn.functional` give PyTorch's values and gradients."""

import numpy as np
import pytest

import brazier as bz
from tests.nn.arrays import ARRAYS
from tests.nn.twins import Names, assert_all_close, leaves, on_devices, weighted_total

ACTIVATIONS = [
    *["relu6", "elu", "celu", "selu", "mish", "hardtanh", "hardsigmoid", "hardswish", "hardshrink", "softshrink"],
    *["tanhshrink", "softplus", "softsign", "logsigmoid", "rrelu"],
]
IN_PLACE = ["relu", "elu", "celu", "selu", "hardtanh", "leaky_relu", "rrelu"]

CALLS = [
    *[f"F.{name}({x})" for name in ACTIVATIONS for x in ("kinks", "scalar")],
    *[f"F.{name}_(x.clone())" for name in IN_PLACE],
    *[f"F.{name}(x.clone(), inplace=True)" for name in ("mish", "hardswish", "hardsigmoid")],
    *"""
F.threshold_(x.clone(), 0.2, -3)
F.threshold(kinks, 0.5, 2)
F.elu(x, 0.3), F.celu(x, 0.3), F.softplus(x, 4, 2), F.hardtanh(x, -0.2, 0.7), F.softshrink(x, 0.1)
F.prelu(signal, vector), F.prelu(scalar, vector[:1])
F.glu(signal, 1), F.silu(kinks), F.rms_norm(x, (4,), vector, 0.1)
F.linear(x, vector), F.linear(vector, shift, scalar)
F.conv1d(signal, taps1, vector, padding='same', dilation=2, groups=2), F.avg_pool1d(signal, 3, 2, 1, True)
F.softmin(x, 0)
F.bilinear(x, y[:, :3], signal[:, :, :3], vector[:2])
F.embedding_bag(IDS, x, OFFSETS), F.embedding_bag(IDS.view(2, 3), x, mode='sum', padding_idx=1)
F.embedding_bag(IDS, x, OFFSETS, mode='max'), F.embedding_bag(IDS, x, OFFSETS, mode='max', padding_idx=0)
F.embedding_bag(IDS[:5], x, OFFSETS, mode='sum', per_sample_weights=kinks[4:9], include_last_offset=True)
F.cosine_similarity(x, y), F.cosine_similarity(signal, vector[:, None], -2), F.cosine_similarity(x / 99, y, eps=0.1)
F.pairwise_distance(x, y), F.pairwise_distance(x, vector, 1, keepdim=True), F.pairwise_distance(x, y, inf)
F.pdist(signal[0].T), F.pdist(x, 1), F.pdist(x[:1])
F.normalize(x * BITS, 0.5), F.pdist(x * BITS, 0.5), F.pdist(x * BITS, 0)
F.conv_transpose1d(signal, taps1, vector, 2, 1, 1, 2), F.conv_transpose1d(signal[0], taps1, padding=3)
F.conv_transpose1d(signal, taps1, output_padding=2, dilation=3), F.conv_transpose1d(signal, taps1, stride=5)
F.conv_transpose2d(image, taps2, vector[:2], (2, 3), (1, 0), (1, 2), dilation=(2, 1))
F.conv_transpose2d(nothing, taps2, stride=2)
F.conv_transpose3d(volume, taps3, vector, 2, groups=4)
F.unfold(image, (3, 2), 2, 1, (1, 2)), F.unfold(image[0], 2), F.unfold(nothing, 2)
F.fold(signal[..., :6], (4, 5), 2, (2, 1), (0, 1), (1, 2)), F.fold(signal[0, :, :6], (3, 4), 2)
F.pixel_shuffle(image, 2), F.pixel_unshuffle(image[..., :6, :], 3), F.channel_shuffle(image, 2)
F.pixel_shuffle(nothing.detach(), 2), F.interpolate(nothing, 3, mode='bilinear'), F.adaptive_max_pool2d(nothing, 4)
F.adaptive_avg_pool2d(image, (3, 4)), F.adaptive_avg_pool1d(signal, 10), F.adaptive_avg_pool3d(volume[0], 2)
F.adaptive_max_pool1d(signal, 3, True), F.adaptive_max_pool2d(image.round(), (None, 4), True)
F.adaptive_max_pool3d(volume[0], 2, True), F.adaptive_max_pool2d(image, 1)
F.fractional_max_pool2d(image, 2, (4, 3), return_indices=True, _random_samples=DRAWS[..., :2].contiguous())
F.fractional_max_pool3d(volume, (1, 2, 2), output_ratio=(0.7, 0.5, 0.7), _random_samples=DRAWS)
F.lp_pool1d(signal, 2, 2, ceil_mode=True), F.lp_pool2d(image.abs(), 1.5, 3, 2), F.lp_pool3d(volume, 2, 2)
F.lp_pool2d(image, inf, 2)
F.max_unpool1d(*F.max_pool1d(signal, 2, return_indices=True), 2, output_size=signal.shape)
F.max_unpool2d(*F.max_pool2d(image, 3, 3, 1, return_indices=True), 3, 3, 1, output_size=(7, 6))
F.max_unpool3d(*F.max_pool3d(volume[..., :2, :, :4], 2, return_indices=True), 2)
F.instance_norm(image, weight=vector, bias=shift), F.instance_norm(signal, WEIGHT, WEIGHT, use_input_stats=False)
F.local_response_norm(image, 2, 0.5), F.local_response_norm(signal, 3, 1.0, 0.5, 2)
F.interpolate(image, scale_factor=2), F.interpolate(signal, 10), F.interpolate(volume, scale_factor=(0.7, 1, 1.7))
F.interpolate(image, (3, 11), mode='nearest-exact'), F.interpolate(image, (4, 9), mode='area')
F.interpolate(image, scale_factor=1.7, mode='bilinear', recompute_scale_factor=True)
F.interpolate(image, (1, 3), mode='bilinear', align_corners=True, antialias=True)
F.interpolate(image, scale_factor=(1.1, 2), mode='bicubic'), F.interpolate(signal, scale_factor=1.1, mode='linear')
F.upsample(image, 5), F.upsample_nearest(image, 9), F.upsample_bilinear(image, scale_factor=2)
F.affine_grid(theta, (2, 1, 3, 4), False), F.affine_grid(theta, (2, 1, 1, 4), True)
F.affine_grid(theta3, (2, 1, 2, 3, 4), True)
F.binary_cross_entropy(chance, chance.flip(0), WEIGHT), F.binary_cross_entropy(certain, BITS, reduction='none')
F.binary_cross_entropy_with_logits(x * 40, chance, WEIGHT, reduction='none', pos_weight=WEIGHT.flip(0))
F.binary_cross_entropy_with_logits(kinks, (kinks < 1).to(kinks.dtype))
F.linear_cross_entropy(x, signal[0].T, CLASSES, linear_bias=signal[1, 0], ignore_index=0, label_smoothing=0.1)
F.kl_div(x, chance, reduction='batchmean'), F.kl_div(x, y, log_target=True), F.kl_div(x, BITS, reduction='none')
F.huber_loss(x, y, delta=0.7), F.huber_loss(x, y, weight=COUNTS), F.smooth_l1_loss(x, y, beta=0)
F.poisson_nll_loss(x, COUNTS, full=True), F.poisson_nll_loss(chance, COUNTS, False, eps=0.1)
F.gaussian_nll_loss(x, y, chance, True, 0.4), F.gaussian_nll_loss(x, y, chance[:, 0]), F.gaussian_nll_loss(x, y, 2.0)
F.multi_margin_loss(x, CLASSES, 2, 0.5, WEIGHT, reduction='none'), F.multi_margin_loss(vector, CLASSES[0])
F.multilabel_margin_loss(x, LABELS, reduction='none'), F.multilabel_margin_loss(vector, LABELS[0])
F.ctc_loss(frames.log_softmax(2), TEXTS, (7, 5, 3), (3, 2, 1))
F.ctc_loss(frames, JOINED, t.tensor([7, 2, 4]), t.tensor([3, 2, 0]), reduction='none')
F.ctc_loss(frames.log_softmax(2), TEXTS, (3, 5, 3), (3, 2, 1), reduction='sum', zero_infinity=True)
F.ctc_loss(frames[:, 0], TEXTS[0], t.tensor(6), t.tensor(3), blank=3, reduction='none')
""".strip().splitlines(),
    *[
        f"F.interpolate({x}, {how}, mode='{mode}', align_corners={corners})"
        for mode, x in [("linear", "signal"), ("bilinear", "image"), ("bicubic", "image"), ("trilinear", "volume")]
        for how, corners in [("scale_factor=1.7", False), ("scale_factor=1.2", False), ("4", True), ("1", False)]
    ],
    *[
        f"F.interpolate(image, {how}, mode='{mode}', antialias=True)"
        for mode in ("bilinear", "bicubic", "lanczos")
        for how in ("(3, 13)", "scale_factor=0.6")
    ],
    *[
        f"F.grid_sample({operands}, '{mode}', '{padding}', {corners})"
        for operands, mode in [("image, grid", mode) for mode in ("bilinear", "nearest", "bicubic")]
        + [("volume, grid3", "bilinear")]
        for padding in ("zeros", "border", "reflection")
        for corners in (False, True)
    ],
]
COMPILED = [
    "F.softplus(kinks)",
    "F.conv_transpose2d(image",
    "F.interpolate(image, scale_factor=1.7, mode='bicubic'",
    "F.grid_sample(image, grid, 'bilinear', 'zeros', False)",
    "F.ctc_loss(frames[:, 0]",
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run(framework, call, dtype=None):
    names = Names(framework, ARRAYS, dtype)
    results = leaves(eval(call, {}, names))
    weighted_total(framework, results).backward()
    return results, names.grads()


@pytest.mark.parametrize(("call", "device"), on_devices(CALLS, COMPILED))
def test_values_and_gradients(torch, use_device, call, device):
    use_device(device)
    assert_all_close(run(bz, call), run(torch, call))


@pytest.mark.thorough
@pytest.mark.parametrize(("call", "device"), on_devices(CALLS))
def test_half_precision_is_kept(use_device, call, device):
    use_device(device)
    assert {x.dtype for x in leaves(run(bz, call, bz.bfloat16))} <= {bz.bfloat16, bz.int64}


@pytest.mark.parametrize(("name", "device"), on_devices(ACTIVATIONS))
def test_activations_of_infinity_and_nan(torch, use_device, name, device):
    use_device(device)
    assert_all_close(*[eval(f"F.{name}(SPECIAL)", {}, Names(framework, ARRAYS)) for framework in (bz, torch)])


@pytest.mark.parametrize(
    "call",
    [
        "F.softplus(kinks[2:-2])",
        "F.logsigmoid(kinks)",
        "F.elu(x)",
        "F.binary_cross_entropy(chance, BITS)",
        "F.conv_transpose1d(signal, taps1, stride=2).square()",
        "F.instance_norm(signal).pow(3)",
        "F.interpolate(image, 4, mode='bicubic').square()",
    ],
)
def test_second_derivatives(torch, on_numpy, call):
    def curvature(framework):
        names = Names(framework, ARRAYS)
        total = weighted_total(framework, eval(call, {}, names))
        weighted_total(framework, framework.autograd.grad(total, names.inputs, create_graph=True)).backward()
        return names.grads()

    assert_all_close(curvature(bz), curvature(torch))


@pytest.mark.parametrize(
    "call", ["F.gaussian_nll_loss(IDS, signal[0, 0, :6], 0.5)", "F.cosine_embedding_loss(x, y.double(), SIGNS[:, 0])"]
)
def test_losses_of_mixed_dtypes(torch, on_numpy, call):
    ours, theirs = (eval(call, {}, Names(framework, ARRAYS)).detach().numpy() for framework in (bz, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=True)


def test_the_norm_pool_of_integers_is_not_truncated(on_numpy):
    """PyTorch's truncates each window's mean, so it cannot be the oracle."""
    assert bz.nn.functional.lp_pool1d(bz.tensor([[1, 2, 3, 4]]), 2, 2)[0].tolist() == pytest.approx([5**0.5, 5])


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_bytes_are_resized_to_within_rounding(torch, on_numpy, rng, mode):
    pixels = rng.integers(64, 192, (1, 3, 9, 8), dtype=np.uint8)
    ours, theirs = (t.nn.functional.interpolate(t.tensor(pixels), (5, 12), mode=mode).numpy() for t in (bz, torch))
    assert ours.dtype == np.uint8
    assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize(
    ("call", "device"),
    on_devices(
        [
            "F.conv2d(image, taps2, vector, 2, 1, groups=2), F.conv3d(volume, taps3, groups=4)",
            "F.conv_transpose1d(signal, taps1, vector, 2, 1, 1, 2), F.conv_transpose3d(volume, taps3, groups=4)",
            "F.avg_pool2d(image, 3, 2, 1, True, False), F.avg_pool3d(volume, 2, divisor_override=3)",
            "F.max_pool2d(image, 3, 2, 1, return_indices=True), F.max_pool2d(image.clamp(0, 9).byte(), 3, 1, 1)",
        ],
        ["F.avg_pool2d"],
    ),
)
def test_windows_of_integers_are_exact(torch, use_device, call, device):
    use_device(device)
    # The sums are too large for float64 to hold.
    arrays = {name: (ARRAYS[name] * 1e8).astype(np.int64) for name in ARRAYS if name != "SPECIAL"}
    for ours, theirs in zip(*[leaves(eval(call, {}, Names(t, arrays))) for t in (bz, torch)], strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


@pytest.mark.parametrize(
    "options",
    [{"scale_factor": 1.1, "mode": "bicubic"}, {"size": (3, 1), "mode": "bilinear", "antialias": True}],
    ids=str,
)
def test_the_gradient_of_resizing_is_its_adjoint(on_numpy, options):
    """In these cases PyTorch's is not, so it cannot be the oracle."""
    x = bz.tensor(ARRAYS["image"], dtype=bz.float64, requires_grad=True)
    y = bz.nn.functional.interpolate(x, **options)
    y.backward(y.detach())
    assert (x * x.grad).sum().item() == pytest.approx((y * y).sum().item())


@pytest.mark.parametrize("lengths", ["t.arange(3) + 6, (3, 2, 1)", "(7, 7, 7), t.arange(3) - 1"])
def test_lengths_that_the_device_computes_are_checked(use_device, device, lengths):
    use_device(device)
    with pytest.raises(IndexError, match="ctc_loss: lengths up to"):
        eval(f"F.ctc_loss(frames, TEXTS, {lengths})", {}, Names(bz, ARRAYS)).item()


@pytest.mark.parametrize("offsets", [[1, 3], [0, 4, 2], [0, 7]], ids=str)
def test_offsets_must_rise_from_zero(use_device, device, offsets):
    use_device(device)
    with pytest.raises(IndexError, match="embedding_bag: offsets must rise from 0"):
        eval(f"F.embedding_bag(IDS, x, t.tensor({offsets}))", {}, Names(bz, ARRAYS)).tolist()


@pytest.mark.parametrize("call", ["binary_cross_entropy(chance + 1, BITS", "gaussian_nll_loss(x, y, -chance"])
def test_a_loss_outside_its_domain_is_nan(on_numpy, call):
    assert eval(f"F.{call}, reduction='none')", {}, Names(bz, ARRAYS)).isnan().all()


def test_an_impossible_alignment_has_an_infinite_loss(on_numpy):
    losses = eval("F.ctc_loss(frames, TEXTS, (3, 5, 3), (3, 2, 1), reduction='none')", {}, Names(bz, ARRAYS))
    assert losses.isinf().tolist() == [True, False, False]


@pytest.mark.parametrize(("dtype", "low", "high"), [(bz.uint8, -1, 1), (bz.int8, -200, 5), (bz.int8, -3, 300)], ids=str)
def test_hardtanh_refuses_limits_that_would_wrap(on_numpy, dtype, low, high):
    x = bz.tensor([0, 1, 100], dtype=dtype)
    assert bz.nn.functional.hardtanh(x, dtype.lowest, dtype.highest).tolist() == [0, 1, 100]
    with pytest.raises(bz.DTypeError, match="cannot hold the limits"):
        bz.nn.functional.hardtanh(x, low, high)
