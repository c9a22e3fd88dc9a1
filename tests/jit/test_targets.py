"""Each vector width that this machine can run, and Arm's, which is only compiled."""

import llvmlite.binding as llvm
import numpy as np
import pytest

import brazier as bz
from brazier._backends import cpu
from brazier._kernels.cpu.target import CpuTarget
from brazier._ops.op import OPS
from brazier._ops.reductions import AMAX
from brazier._runtime.cpu import host, jit
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.families import FAMILIES, plan_for, with_gradients
from tests.jit.tools import run_python

ON_CPU = {name: family for name, family in FAMILIES.items() if name != "odd matmul"} | {
    "winograd": lambda new: with_gradients(F.conv2d(x := new(2, 64, 15, 16), w := new(64, 64, 3, 3), padding=1), x, w),
    "few rows": lambda new: [F.gelu(F.linear(new(7, 1043), new(53, 1043), new(53)))],
    "depthwise": lambda new: [F.conv2d(new(2, 21, 9, 17), new(21, 1, 3, 3), padding=1, groups=21)],
    "streams": lambda new: [new(1100, 256) @ new(256)],
    "spare fields": lambda new: [
        F.linear(new(rows, 67), new(19, 67).quantize(bz.quantization.QuantScheme(value, 32)))
        for rows, value in [(21, "int2"), (2, "int4"), (1, "int8")]
    ],
}


def random(*shape):
    return bz.tensor(np.random.default_rng(shape).random(shape, np.float32), requires_grad=True)


def check_families():
    for name in sorted(ON_CPU.keys() - {"custom"}):  # The reference runs no kernels.
        results = []
        for device in ("cpu", "numpy"):
            bz.set_default_device(device)
            bz.manual_seed(0)
            results.append(ON_CPU[name](random))
        for actual, expected in zip(*results, strict=True):
            assert_close(actual.detach().numpy(), expected.detach().numpy(), summed=True, slack=64, label=name)


def check_float16():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    wide = every.astype(np.float32)
    np.testing.assert_array_equal(bz.tensor(every, device="cpu").float().numpy(), wide)
    with np.errstate(all="ignore"):
        ties = (wide[:-1] + wide[1:]) / 2
        near = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2), [65520, 65519.99, 1e9]])
        near = near.astype(np.float32)
        assert_close(bz.tensor(near, device="cpu").half().numpy(), near.astype(np.float16), slack=0, signed_zeros=True)


@pytest.mark.parametrize("target", host.lower_targets())
def test_each_vector_width_gives_the_reference_results(target):
    program = "from tests.jit.test_targets import *; check_float16(); check_families(); print(host.processor().name)"
    assert run_python(program, cpu_target=target).stdout.strip() == target


@pytest.mark.parametrize("family", ON_CPU)
def test_neon_code_compiles(family):
    if bz.get_default_device().type != "cpu":
        pytest.skip("records on the default device, which has to be cpu")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine("neoverse-n1", opt=2)
    plan = plan_for(CpuTarget(host.Processor("neoverse-n1", "", 16, 32, 1 << 20), 4), lambda: ON_CPU[family](random))
    kernels = dict.fromkeys(launch.kernel for launch in plan.launches)
    code = "".join(machine.emit_assembly(jit.optimised(cpu._printed(each).text, machine)) for each in kernels)
    assert ("fmla\tv" if family in ("matmul", "convolution", "attention", "winograd", "quantized") else "ret") in code


def test_no_op_of_a_target_takes_the_place_of_a_public_one():
    assert OPS["amax"] is AMAX
