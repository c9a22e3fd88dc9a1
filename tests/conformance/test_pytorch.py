"""The `numpy` device against PyTorch: the values and gradients of every op."""

import numpy as np
import pytest

import brazier as bz
from brazier._ops.elementwise import Elementwise
from tests.conformance.cases import DTYPES, OPS, cases_for, takes
from tests.conformance.compare import SUMS, assert_close, to_numpy
from tests.conformance.derivatives import cotangent, gradients, smooth_cases, variables
from tests.conformance.operands import Case, Data

torch = pytest.importorskip("torch", reason="PyTorch, the oracle of these tests, is not installed")

from tests.conformance.oracles import WITHOUT_ORACLE, oracle_for  # noqa: E402

CHECKED = [op for op in OPS.values() if op.name not in WITHOUT_ORACLE]
#: PyTorch has few ops for these.
WIDE_UNSIGNED = (bz.uint16, bz.uint32, bz.uint64)
#: PyTorch has no such kernels, where Brazier does what the op's definition implies.
NO_BOOL = {"floor", "ceil", "trunc", "round", "argmax", "argmin", "matmul", "linear", "clamp_min", "clamp_max"}
DIVISIONS = {"fmod", "remainder", "trunc_divide", "floor_divide"}
#: Which of 0 and -0 is the larger differs between PyTorch's own scalar and vector code.
ANY_ZERO = {"maximum", "minimum", "clamp_min", "clamp_max", "relu"}


def torch_inputs(case, requires_grad=False):
    """Half types are widened and the result is rounded once, which is what Brazier promises."""

    def convert(x):
        is_half = x.is_floating_point and x.array.itemsize == 2
        array = x.array.astype(np.float32) if is_half else x.array
        return torch.tensor(array, requires_grad=requires_grad and x.is_floating_point)

    return [convert(x) if isinstance(x, Data) else x for x in case.operands]


def defined_in_pytorch(case, dtype):
    """The case without the elements for which PyTorch raises, traps or overflows on the way."""
    if case.op.name not in DIVISIONS or not all(isinstance(x, Data) and x.special for x in case.operands):
        return case
    a, b = (x.array for x in case.operands)
    if dtype.is_floating_point:
        with np.errstate(all="ignore"):
            wide = dtype.widened.numpy
            keep = ~(np.isinf(a.astype(wide) / b.astype(wide)) & np.isfinite(a) & (b != 0))
    else:
        keep = (b != 0) & ~((a == dtype.lowest) & (b.astype(np.int64) == -1))
    return Case(case.op, (Data(a[keep], special=True), Data(b[keep], special=True)), case.attrs)


def divides_integers_by_zero(case, dtype):
    if case.op.name not in DIVISIONS or dtype.is_floating_point:
        return False
    return np.any(getattr(case.operands[1], "array", case.operands[1]) == 0)


def is_checked(op, dtype):
    return dtype not in WIDE_UNSIGNED and takes(op, dtype) and not (dtype is bz.bool and op.name in NO_BOOL)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [pytest.param(op, dtype, id=f"{op}-{dtype.name}") for op in CHECKED for dtype in DTYPES if is_checked(op, dtype)],
)
def test_values(op, dtype):
    for case in cases_for(op, dtype):
        case = defined_in_pytorch(case, dtype)
        if divides_integers_by_zero(case, dtype):
            continue
        results = oracle_for(op)(*torch_inputs(case), *case.attrs)
        for actual, expected in zip(case.run("numpy"), results if type(results) is tuple else [results], strict=False):
            if actual.dtype.is_half and expected.dtype is torch.float32:
                expected = expected.to(getattr(torch, actual.dtype.name))
            is_elementwise = isinstance(op, Elementwise) and op.name not in SUMS
            options = {"signed_zeros": op.name not in ANY_ZERO} if is_elementwise else {"summed": True, "slack": 4}
            assert_close(to_numpy(actual), to_numpy(expected), label=str(case), **options)


#: PyTorch has no such derivative, or none by the statistics that these take as given.
NO_GRADIENT = {"floor_divide", "attention_backward", "fixed_normalize"}


@pytest.mark.parametrize("op", [op for op in CHECKED if op.differentiable and op.name not in NO_GRADIENT], ids=str)
def test_gradients(op):
    for case in smooth_cases(op, bz.float64):
        inputs = torch_inputs(case, requires_grad=True)
        out = oracle_for(op)(*inputs, *case.attrs)
        if out.numel() and out.requires_grad:
            wanted = torch.autograd.grad(out, variables(inputs), cotangent(torch, out), materialize_grads=True)
            for actual, expected in zip(gradients(case, "numpy"), wanted, strict=True):
                assert_close(to_numpy(actual), to_numpy(expected), summed=True, slack=8, label=str(case))
