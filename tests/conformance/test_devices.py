"""Every op, in every dtype that it takes, on every device, against the `numpy` device.

A JIT device compiles each distinct kernel. So by default an op runs all its cases in one dtype and its first case in
a few others; `--wide` adds the other common ones, and `--thorough` runs everything in every dtype.
"""

import itertools

import pytest

import brazier as bz
from brazier._ops.elementwise import Elementwise
from tests.conformance.cases import DTYPES, OPS, cases_for, generator_for, main_dtype, takes
from tests.conformance.compare import SUMS, assert_close, to_numpy
from tests.conformance.derivatives import gradients, smooth_cases

COMMON = [bz.bool, bz.uint8, bz.int32, bz.int64, bz.float16, bz.bfloat16, bz.float32, bz.float64]
DIFFERENTIABLE = [op for op in OPS.values() if op.differentiable and takes(op, bz.float32)]


def sweep(ops, dtypes, wide=()):
    def marks(op, dtype):
        return [pytest.mark.wide] if dtype in wide and dtype is not main_dtype(op) else []

    pairs = [(op, dtype) for op in ops for dtype in dtypes if takes(op, dtype)]
    return [pytest.param(op, dtype, id=f"{op}-{dtype.name}", marks=marks(op, dtype)) for op, dtype in pairs]


def supported(cases, device):
    """The cases, without those that ask for a result in a dtype that the device says it lacks."""
    has = bz.device(device).supports_dtype
    kept = [case for case in cases if all(has(attr) for attr in case.attrs if isinstance(attr, bz.dtype))]
    if cases and not kept:
        pytest.skip(f"{device} lacks the dtype of every result")
    return kept


def check_values(cases, device):
    cases = supported(cases, device)
    results = [case.run(device) for case in cases]  # All are recorded before any is read, so they make one plan.
    for case, outputs in zip(cases, results, strict=True):
        is_elementwise = isinstance(case.op, Elementwise) and case.op.name not in SUMS
        for actual, expected in zip(outputs, case.run("numpy"), strict=True):
            assert actual.device == bz.device(device)
            options = {"signed_zeros": True} if is_elementwise else {"summed": True, "slack": 4}
            assert_close(to_numpy(actual), to_numpy(expected), label=str(case), **options)


def check_gradients(cases, device):
    cases = supported(cases, device)
    results = [gradients(case, device) for case in cases]
    for case, grads in zip(cases, results, strict=True):
        for position, (actual, expected) in enumerate(zip(grads, gradients(case, "numpy"), strict=True)):
            assert_close(to_numpy(actual), to_numpy(expected), summed=True, slack=8, label=f"input {position}, {case}")


@pytest.mark.parametrize("op", OPS.values(), ids=str)
def test_every_op_has_cases(op):
    assert generator_for(op), f"Add cases for {op} to cases.py."
    assert takes(op, main_dtype(op))


@pytest.mark.parametrize(("op", "dtype"), sweep(OPS.values(), DTYPES))
def test_the_reference_gives_the_shape_and_dtype_that_the_rule_promises(op, dtype):
    for case in cases_for(op, dtype):
        for result in case.run("numpy"):
            array = result.numpy()
            assert (array.shape, array.dtype) == (result.shape, result.dtype.numpy), str(case)


@pytest.mark.parametrize(("op", "dtype"), sweep(OPS.values(), COMMON, (bz.uint8, bz.int32, bz.float16, bz.float64)))
def test_values(op, dtype, jit_device):
    check_values(list(itertools.islice(cases_for(op, dtype), None if dtype is main_dtype(op) else 1)), jit_device)


@pytest.mark.thorough
@pytest.mark.parametrize(("op", "dtype"), sweep(OPS.values(), DTYPES))
def test_all_values(op, dtype, jit_device):
    check_values(list(cases_for(op, dtype)), jit_device)


@pytest.mark.parametrize("op", DIFFERENTIABLE, ids=str)
def test_gradients(op, jit_device):
    count = None if op.name == "attention" else 1 if isinstance(op, Elementwise) else 3
    check_gradients(list(itertools.islice(smooth_cases(op, bz.float32), count)), jit_device)


@pytest.mark.thorough
@pytest.mark.parametrize(("op", "dtype"), sweep(DIFFERENTIABLE, [bz.bfloat16, bz.float32, bz.float64]))
def test_all_gradients(op, dtype, jit_device):
    check_gradients(list(smooth_cases(op, dtype)), jit_device)
