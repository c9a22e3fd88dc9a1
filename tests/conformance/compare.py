"""What it means for two results to agree."""

import numpy as np

import brazier as bz
from tests.conftest import CHOSEN

#: Relative tolerances: a few units in the last place. Half types are computed in float32 and rounded once.
TOLERANCE = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 2e-6, "float64": 1e-13}
#: Results below the smallest normal number have fewer digits.
SMALLEST_NORMAL = {"float16": 2.0**-14, "bfloat16": 2.0**-126, "float32": 2.0**-126, "float64": 2.0**-1022}
#: The elementwise ops that stand for a sum, and promise only a sum's accuracy.
SUMS = {"normal_cdf"}
#: WGSL lets an adapter take float32's subnormal numbers for zero, as NVIDIA's do. No other device may.
FLUSHES = any(
    name.startswith(("wgpu", "vulkan", "metal")) and (bz.tensor([2.0**-128], device=name) * 0.5).item() == 0
    for name in CHOSEN
)


def to_numpy(x):
    """A tensor of Brazier or of PyTorch as an array of the same dtype."""
    if str(x.dtype) == "torch.bfloat16":
        import ml_dtypes

        return x.detach().float().numpy().astype(ml_dtypes.bfloat16)
    return x.detach().numpy().copy()


def assert_close(actual, expected, *, summed=False, slack=1, signed_zeros=False, label=""):
    """Integers must be equal, and floats within their dtype's tolerance, with NaN and infinity in the same places.

    With `summed`, terms may have cancelled, so the error is measured against the largest element, or against 1.
    """
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), label
    name = expected.dtype.name
    if name not in TOLERANCE:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    rtol = TOLERANCE[name] * slack
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1) if summed else SMALLEST_NORMAL[name]
    atol = max(rtol * scale, FLUSHES * SMALLEST_NORMAL["float32"] * (name != "float64"))
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, err_msg=label)
    if signed_zeros:
        zeros = (actual == 0) & (expected == 0)
        flipped = np.argwhere(zeros & (np.signbit(actual) != np.signbit(expected)))
        assert not len(flipped), f"{label}: zeros have the wrong sign at {flipped[:8].tolist()}"
