"""Every family of GPU kernels goes through NVRTC, which needs no GPU."""

import pytest

import brazier as bz
from brazier._backends.driver import Variant
from brazier._codegen.cuda import CudaPrinter
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.target import GpuTarget
from tests.jit.families import FAMILIES, plan_for

pytest.importorskip("cuda.bindings", reason="the `cuda` extra is not installed")
F = bz.nn.functional
GPUS = [Gpu("Turing", 75, 40, 64 << 10), Gpu("Hopper", 90, 132, 227 << 10)]


@pytest.mark.parametrize(
    ("gpu", "dtype"), [(GPUS[0], bz.float16), (GPUS[1], bz.bfloat16), (GPUS[1], bz.float32)], ids=str
)
@pytest.mark.parametrize("family", FAMILIES)
def test_kernels_compile_and_fit_in_shared_memory(family, gpu, dtype):
    from brazier._runtime.cuda.compiler import compile_all

    if bz.get_default_device().type != "cpu":
        pytest.skip("records on the default device, which has to be cpu")
    plan = plan_for(
        GpuTarget(gpu), lambda: FAMILIES[family](lambda *shape: bz.rand(shape, dtype=dtype, requires_grad=True))
    )
    sources = [Variant.of(launch).source(CudaPrinter) for launch in plan.launches]
    assert sources
    assert all(source.shared_bytes <= gpu.shared_bytes for source in sources)
    assert all(code.startswith(b"\x7fELF") for code in compile_all([source.text for source in sources], gpu.capability))


@pytest.mark.parametrize(
    ("kernel", "function", "shape"),
    [
        ("pipelined_attention", lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), (66, 2, 256, 128)),
        ("attention", lambda x: F.scaled_dot_product_attention(x, x, x), (70, 2, 130, 64)),
        ("loops", lambda x: x.softmax(1), (300, 50304)),
    ],
)
def test_large_kernels_compile_and_fit_in_shared_memory(kernel, function, shape):
    from brazier._runtime.cuda.compiler import compile_all

    if bz.get_default_device().type != "cpu":
        pytest.skip("records on the default device, which has to be cpu")
    x = bz.ones(shape, dtype=bz.bfloat16).clone()
    bz.synchronize()
    (launch,) = plan_for(GpuTarget(GPUS[1]), lambda: [function(x)]).launches
    source = Variant.of(launch).source(CudaPrinter)
    assert launch.kernel.source.__name__ == kernel
    assert 32 << 10 < source.shared_bytes <= GPUS[1].shared_bytes
    assert compile_all([source.text], 90)[0].startswith(b"\x7fELF")
