"""Every family of GPU kernels goes through hipRTC, which needs no GPU, for wavefronts of 32 and of 64."""

import itertools
import re

import numpy as np
import pytest

import brazier as bz
from brazier._backends.driver import Variant
from brazier._codegen.hip import HipPrinter
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.target import GpuTarget
from brazier._ops.elementwise import Elementwise
from brazier._runtime.hip.compiler import compile_all
from tests.conformance.cases import DTYPES, OPS, cases_for, takes
from tests.custom import kernels
from tests.jit.families import FAMILIES, plan_for

pytestmark = [
    pytest.mark.usefixtures("hip"),
    pytest.mark.skipif(
        bz.get_default_device().type != "cpu", reason="records on the default device, which has to be cpu"
    ),
]
GPU = Gpu("AMD", capability=0, processors=48, shared_bytes=64 << 10)
RDNA3, CDNA2 = "gfx1100", "gfx90a:sramecc+:xnack-"
WAVEFRONTS = {RDNA3: 32, CDNA2: 64, "gfx1030": 32, "gfx1201": 32, "gfx942:sramecc+:xnack-": 64}
FLOATS = [bz.float16, bz.bfloat16, bz.float32, bz.float64]
ELF_MACHINE_AMDGPU = 224


def variants_of(record):
    return [Variant.of(launch) for launch in plan_for(GpuTarget(GPU), record).launches]


def family(name, dtype):
    """Its inputs are uploaded, so that no time goes into kernels that only draw them."""
    return variants_of(lambda: FAMILIES[name](lambda *shape: bz.tensor(np.zeros(shape), dtype=dtype).requires_grad_()))


def noted(code, key):
    """A small number in the code object's metadata, which is MessagePack."""
    ((byte, word),) = re.findall(re.escape(key) + rb"(?:\xcc?([\x00-\x7f]|(?<=\xcc).)|\xcd(..))", code, re.DOTALL)
    return int.from_bytes(byte or word)


def check_compiles(variants, architecture):
    sources = [variant.source(HipPrinter) for variant in variants]
    codes = compile_all([source.text for source in sources], architecture)
    assert codes
    for variant, source, code in zip(variants, sources, codes, strict=True):
        assert (code[:4], code[18]) == (b"\x7fELF", ELF_MACHINE_AMDGPU)
        assert f"amdgcn-amd-amdhsa--{architecture}".encode() in code
        assert noted(code, b".wavefront_size") == WAVEFRONTS[architecture]
        assert noted(code, b".max_flat_workgroup_size") == variant.kernel.threads
        assert noted(code, b".group_segment_fixed_size") + source.shared_bytes <= GPU.shared_bytes
    return codes


def sweep():
    in_ci = [(RDNA3, bz.float16), (CDNA2, bz.bfloat16)]
    pairs = [(architecture, dtype) for architecture in (RDNA3, CDNA2) for dtype in FLOATS]
    pairs += [(architecture, bz.float32) for architecture in WAVEFRONTS if architecture not in (RDNA3, CDNA2)]
    for name, pair in itertools.product(FAMILIES, pairs):
        marks = pytest.mark.thorough if pair not in in_ci else [] if name == "scan" else pytest.mark.wide
        yield pytest.param(name, *pair, marks=marks)


@pytest.mark.parametrize(("name", "architecture", "dtype"), list(sweep()), ids=str)
def test_every_family(name, architecture, dtype):
    check_compiles(family(name, dtype), architecture)


@pytest.mark.wide
@pytest.mark.parametrize("architecture", [RDNA3, CDNA2])
def test_float64_sums_atomics_and_products(architecture):
    def record():
        x = bz.tensor(np.zeros((40, 40)))
        return [x.log_softmax(1), x.index_add(0, bz.arange(40), x), (x @ x).erf()]

    check_compiles(variants_of(record), architecture)


@pytest.mark.wide
@pytest.mark.parametrize("architecture", [RDNA3, CDNA2])
def test_a_custom_kernel_with_warp_sums_and_an_early_return_on_any_grid(architecture):
    def record():
        total, x, y = (bz.tensor(np.zeros(shape, np.float32)) for shape in ((), 500, 500))
        bz.kernel(kernels.warp_total.__wrapped__)[4, 128](total, x)
        bz.kernel(kernels.axpy.__wrapped__)[4, 128](y, x, 2.0)
        return [total, y]

    check_compiles(
        [each._replace(needs_long_indices=True, any_grid=True) for each in variants_of(record)], architecture
    )


@pytest.mark.parametrize(("architecture", "fma_mixlo"), [(RDNA3, 0xCC21), (CDNA2, 0xD3A1)])
def test_a_product_is_not_rounded_to_float16_by_adding_zero(architecture, fma_mixlo):
    """The compiler would use `v_fma_mixlo_f16 a, b, 0`, which turns -0 into 0."""
    variants = variants_of(lambda: [bz.tensor(np.zeros(7, np.float16)) * 3])
    (code,) = check_compiles(variants, architecture)
    assert fma_mixlo not in np.frombuffer(code, np.uint32, len(code) // 4) >> 16


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_elementwise_op(dtype):
    ops = [op for op in OPS.values() if isinstance(op, Elementwise) and takes(op, dtype)]
    check_compiles(variants_of(lambda: [next(iter(cases_for(op, dtype))).run("cpu") for op in ops]), CDNA2)


def test_a_fault_in_the_source_is_reported_with_the_compilers_words():
    with pytest.raises(bz.KernelError, match="undeclared identifier 'missing'"):
        compile_all(['extern "C" __global__ void kernel() { missing(); }'], RDNA3)
