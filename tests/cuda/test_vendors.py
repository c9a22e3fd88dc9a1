"""cuBLASLt and cuDNN, as rivals of Brazier's own products."""

import numpy as np
import pytest

import brazier as bz
from brazier._core import settings
from brazier._kernels.gpu.target import GpuTarget
from brazier._runtime import autotune

pytestmark = pytest.mark.skipif(not bz.cuda.is_available(), reason="there is no NVIDIA GPU, or no `cuda` extra")
F = bz.nn.functional

CASES = {
    "matmul": (bz.matmul, (700, 520), (520, 904)),
    "both transposed": (lambda a, b: a.T @ b.T, (520, 704), (904, 520)),
    "a batch": (bz.matmul, (3, 304, 520), (3, 520, 408)),
    "a long sum in parts": (lambda a, b: a.T @ b, (16384, 128), (16384, 136)),
    "linear": (F.linear, (700, 520), (904, 520), (904,)),
    "convolution": (lambda x, w: F.conv2d(x, w, padding=1), (16, 32, 40, 36), (64, 32, 3, 3)),
    "strided convolution": (lambda x, w: F.conv2d(x, w, stride=(2, 1), padding=2), (16, 32, 40, 36), (48, 32, 3, 5)),
}


@pytest.fixture
def won(monkeypatch):
    """Lets a library win every race, after its result is compared. It gives the problems of those races."""
    from brazier._runtime.cuda.vendors import Vendors

    backend, problems = bz.zeros(1, device="cuda").device._backend, []
    try:
        monkeypatch.setattr(backend, "libraries", Vendors(backend.context.stream, backend.pool))
    except bz.DeviceError as error:
        pytest.skip(str(error))

    def choose(problem, candidates, prepare):
        assert all(prepare(each)() > 0 for each in candidates)
        problems.append(problem)
        return candidates[-1]

    bz.synchronize()
    monkeypatch.setattr(backend, "target", GpuTarget(backend.target._gpu._replace(has_libraries=True)))
    monkeypatch.setattr(backend, "_plans", None)
    monkeypatch.setattr(autotune, "choose", choose)
    monkeypatch.setattr(settings, "CHECK_TUNING", True)
    backend.forget_plans()
    return problems


@pytest.mark.parametrize(("dtype", "tolerance"), [(bz.float32, 2e-5), (bz.float16, 3e-3), (bz.bfloat16, 2e-2)], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_library_gives_the_right_values_wherever_its_operands_lie(name, dtype, tolerance, won):
    function, *shapes = CASES[name]
    first, *rest = [bz.randn(shape, device="cpu").to(dtype) for shape in shapes]
    wanted = [function(first.double() * factor, *[x.double() for x in rest]).numpy() for factor in (1, 2, 4)]
    rest, kept = [x.to("cuda") for x in rest], []
    for turn in range(12):
        x = (first * 2 ** (turn % 3)).to("cuda")
        # With the two sums, the plan is long enough for a graph. What is kept makes the next addresses new ones.
        kept.append((out := function(x, *rest), x.sum(), rest[0].sum()))
        actual, expected = out.cpu().float().numpy(), wanted[turn % 3]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
    assert won
