"""Every op's conformance cases, exported, against the `numpy` device: in ONNX Runtime, and loaded back."""

import numpy as np
import pytest

import brazier as bz
from brazier._backends.registry import resolve
from brazier._ops.elementwise import Elementwise
from brazier.export import ExportedProgram, Node, Variable
from tests.conformance.cases import DTYPES, OPS, cases_for, main_dtype, takes
from tests.conformance.compare import TOLERANCE, assert_close, to_numpy
from tests.conformance.operands import DEVICE, Case, Data
from tests.onnx.graphs import onnx
from tests.onnx.runtime import run

RULES = pytest.importorskip("brazier.onnx._export.rules").RULES

#: Capturing refuses random draws, and records no backward pass.
EXPORTED = [op for name, op in OPS.items() if name not in ("random_bits", "backward")]
WITH_FORMS = [op for op in EXPORTED if op in RULES]
#: ONNX does not say what these make of NaN.
ORDERING = {"amax", "amin", "argmax", "argmin", "argsort", "max_pool"}
FIRST_OPSETS = {"put": 16, "uniform": 18, "normal": 18, "bitcast": 26}
FIRST_OPSETS |= {f"bitwise_{name}": 18 for name in ("and", "or", "xor", "not")}


def without_nan(case):
    def cleaned(x):
        return Data(np.where(x.array != x.array, np.zeros_like(x.array), x.array))

    return Case(case.op, tuple(cleaned(x) if isinstance(x, Data) else x for x in case.operands), case.attrs)


def program_of(cases, expected):
    """One node for each case, with its data as inputs."""
    inputs, arrays, nodes = [], [], []

    def variable(x):
        inputs.append(Variable(f"x{len(inputs)}", x.array.shape, bz.tensor(x.array, device="numpy").dtype))
        arrays.append(x.array)
        return inputs[-1]

    for case, results in zip(cases, expected, strict=True):
        operands = tuple(variable(x) if isinstance(x, Data) else x for x in case.operands)
        attributes = tuple(resolve("numpy") if attr is DEVICE else attr for attr in case.attrs)
        made = tuple(Variable(f"y{len(nodes)}_{n}", tuple(x.shape), x.dtype) for n, x in enumerate(results))
        nodes.append(Node(case.op.name, operands, attributes, made))
    return ExportedProgram(tuple(inputs), tuple(x for node in nodes for x in node.results), {}, tuple(nodes)), arrays


def assert_agrees(case, actual, expected):
    if isinstance(case.op, Elementwise) and expected.dtype.name in TOLERANCE:
        # A runtime's functions have an absolute error near their roots.
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), str(case)
        tolerance = 4 * TOLERANCE[expected.dtype.name]
        np.testing.assert_allclose(
            actual.astype(float), expected.astype(float), tolerance, tolerance, err_msg=str(case)
        )
    else:
        assert_close(actual, expected, summed=True, slack=4, label=str(case))


def loaded_back(model, *inputs):
    onnx.checker.check_model(model, full_check=True)
    outputs = bz.onnx.load(model, device="numpy")(*inputs)
    return list(map(to_numpy, outputs if isinstance(outputs, tuple) else [outputs]))


def check(op, dtype, runner, opset=None):
    cases = [without_nan(case) if op.name in ORDERING else case for case in cases_for(op, dtype)]
    expected = [case.run("numpy") for case in cases]
    program, inputs = program_of(cases, expected)
    model = bz.onnx.export(program, opset_version=opset or max(20, FIRST_OPSETS.get(op.name, 0)))
    outputs = iter(runner(model, *inputs))
    for case, results in zip(cases, expected, strict=True):
        for result in results:
            assert_agrees(case, next(outputs), to_numpy(result))


def check_opset(op, opset):
    if opset < (first := FIRST_OPSETS.get(op.name, 0)):
        with pytest.raises(bz.export.ExportError, match=f"cannot export {op}.*opset_version={first} or later"):
            check(op, main_dtype(op), run, opset)
    else:
        check(op, main_dtype(op), run, opset)


def every(dtypes, op):
    return [dtype for dtype in dtypes if takes(op, dtype)]


@pytest.mark.parametrize(
    "op", [pytest.param(op, marks=[] if op in WITH_FORMS else [pytest.mark.wide]) for op in EXPORTED], ids=str
)
def test_onnx_runtime_agrees(op):
    check(op, main_dtype(op), run)


@pytest.mark.wide
@pytest.mark.parametrize("op", WITH_FORMS, ids=str)
def test_common_dtypes_the_first_opset_and_loading_the_last(op):
    for dtype in every([bz.bool, bz.uint8, bz.int64, bz.float16, bz.float64], op):
        check(op, dtype, run)
    check_opset(op, 14)
    check(op, main_dtype(op), loaded_back, onnx.defs.onnx_opset_version())


@pytest.mark.thorough
@pytest.mark.parametrize("op", EXPORTED, ids=str)
def test_every_dtype_and_more_opsets(op):
    for dtype in every(DTYPES, op):
        check(op, dtype, run)
        check(op, dtype, loaded_back)
    for opset in (14, 16, 17, 18, 23, 26):
        check_opset(op, opset)
