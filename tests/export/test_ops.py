"""Every op's conformance cases, compiled for a target and run on it, against the `numpy` device."""

import pytest

import brazier as bz
from brazier._ops.elementwise import Elementwise
from tests.conformance.cases import OPS, cases_for, main_dtype
from tests.conformance.compare import SUMS, assert_close, to_numpy
from tests.conformance.operands import Data
from tests.export.running import run

pytestmark = pytest.mark.thorough
#: Capturing refuses random draws, and records no backward pass.
EXPORTED = [op for name, op in OPS.items() if name not in ("random_bits", "backward")]
#: The ops that may call the C compiler's routines on a microcontroller.
WITH_64_BITS = {"cast", *[op.name for op in EXPORTED if getattr(op, "_precise", False)]}


def check(cases, target, folder, fixed=()):
    """The operands at the `fixed` positions are weights, and the others are inputs."""
    given = [[x.on("cpu") if isinstance(x, Data) else x for x in case.operands] for case in cases]
    free = [
        (n, place)
        for n, case in enumerate(cases)
        for place, x in enumerate(case.operands)
        if isinstance(x, Data) and place not in fixed
    ]
    inputs = [given[n][place] for n, place in free] or [bz.zeros(1)]

    def model(*stand_ins):
        for (n, place), x in zip(free, stand_ins, strict=False):
            given[n][place] = x
        return [case.apply(operands, "cpu") for case, operands in zip(cases, given, strict=True)]

    result = run(bz.export.export(model, inputs), target, inputs, folder)
    assert result.status == 0
    if result.report.needs:  # Their stack is the compiler's affair.
        assert cases[0].op.name in WITH_64_BITS, result.report.needs
    else:
        assert result.stack_bytes <= (result.report.stack_bytes or 0)
    expected = [(case, x) for case in cases for x in case.run("numpy")]
    for actual, (case, wanted) in zip(result.outputs, expected, strict=True):
        is_elementwise = isinstance(case.op, Elementwise) and case.op.name not in SUMS
        options = {"signed_zeros": True} if is_elementwise else {"summed": True, "slack": 4}
        assert_close(actual, to_numpy(wanted), label=str(case), **options)


@pytest.mark.parametrize("target", ["host", "wasm32", "thumbv7em"])
@pytest.mark.parametrize("op", EXPORTED, ids=str)
def test_an_op_on_inputs(op, target, tmp_path):
    check(list(cases_for(op, main_dtype(op))), target, tmp_path)


@pytest.mark.parametrize("op", [op for op in EXPORTED if not isinstance(op, Elementwise)], ids=str)
def test_an_op_on_weights(op, tmp_path):
    check(list(cases_for(op, main_dtype(op))), "host", tmp_path, fixed=range(1, 99))
