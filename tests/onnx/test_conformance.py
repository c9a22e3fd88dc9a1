"""The node cases of the `onnx` package: each is right, or is refused as unsupported."""

import re
import warnings

import numpy as np
import pytest

import brazier as bz
from tests.onnx.graphs import onnx

pytestmark = pytest.mark.thorough

#: The cases whose expected outputs no backend is bound to, and why.
EXCUSED = {
    "bernoulli|random|multinomial|training_dropout(?!_zero_ratio)": "they come from NumPy's random stream",
    "dft_inverse(_opset19)?$": "where the result is 0, they hold rounding noise above the tolerance",
    "attention_4d_causal_fp16": "they round each step to float16, by more than the tolerance",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "they count the overhang as padding",
}
UNSUPPORTED = re.compile(r"ai\.onnx\.(ml|preview\.training)|a tensor of strings|DequantizePacked|ImageDecoder|TfIdf")


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_same(actual, expected, case):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, case)
    elif expected is None:
        assert actual is None
    elif (expected := np.asarray(expected)).dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        rtol = 2**-6 if expected.dtype.name == "bfloat16" else case.rtol  # Two of its steps, as ONNX's runner allows.
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol, case.atol)


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases(None) if not re.match(f"test_({'|'.join(EXCUSED)})", case.name)]


def test_the_standard_s_cases(cases, device):
    failures = []
    for case in cases:
        try:
            prepared = bz.onnx.backend.prepare(case.model, device)
            for inputs, expected in case.data_sets:
                assert_same(prepared.run(plain(inputs)), plain(expected), case)
        except Exception as error:
            if not (isinstance(error, NotImplementedError) and UNSUPPORTED.search(str(error))):
                failures.append(f"{case.name}: {error!r}")
    assert cases
    assert not failures
