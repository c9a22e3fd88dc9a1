"""Random programs, values and gradients, with every access of every kernel checked against its buffer."""

import pytest

import brazier as bz
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.target import GpuTarget
from tests.conformance.programs import check
from tests.jit import test_sizes
from tests.jit.families import FAMILIES
from tests.jit.tools import normal
from tests.soak import bounds

BATCH = 100
BATCHES = [pytest.param(range(n, n + BATCH), marks=pytest.mark.soak, id=str(n)) for n in range(0, 20_000, BATCH)]


@pytest.fixture
def strays():
    with bounds.checked_bounds() as strays:
        yield strays


@pytest.mark.parametrize("seeds", [pytest.param([0], marks=pytest.mark.wide, id="one"), *BATCHES])
def test_random_programs_agree_with_numpy(seeds, strays):
    for seed in seeds:
        check(seed, "cpu")
        assert not strays, f"seed {seed}"


@pytest.mark.parametrize("seeds", BATCHES[:50])
def test_random_programs_agree_when_planned_as_for_a_gpu(seeds, monkeypatch):
    """Real GPUs are scarce, so the cpu device runs the choices that only their planner makes."""
    backend = bz.empty(0, device="cpu").device._backend
    for name in ("small_stage", "gathers_pieces", "postpones_sums", "fewest_updates", "lends_outputs"):
        monkeypatch.setattr(backend.target, name, getattr(GpuTarget(Gpu("Hopper", 90, 132, 227 << 10)), name))
    monkeypatch.setattr(backend, "_plans", None)
    backend.forget_plans()
    for seed in seeds:
        check(seed, "cpu")


@pytest.mark.soak
@pytest.mark.parametrize("dtype", [bz.float32, bz.bfloat16], ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_of_kernels_stays_in_bounds(name, dtype, strays):
    for _ in range(4):  # The third run tries autotune's other candidates.
        results = FAMILIES[name](lambda *shape: normal("cpu", *shape).to(dtype).requires_grad_())
        bz.synchronize()
    assert results
    assert not strays


@pytest.mark.soak
@pytest.mark.parametrize("function", test_sizes.SIZES, ids=lambda function: function.__name__)
def test_plans_for_changing_sizes_stay_in_bounds(function, strays):
    for sizes in test_sizes.SIZES[function]:
        test_sizes.results(function, sizes, "cpu")
        assert not strays, sizes


@pytest.mark.parametrize("length", [1, 37, pytest.param(64, marks=pytest.mark.wide)])
def test_the_checks_notice_one_byte(length, strays, monkeypatch):
    x = bz.tensor([1.0] * length, device="cpu")
    assert ((x * 2).tolist(), strays) == ([2] * length, [])
    evaluated = bounds.evaluated
    monkeypatch.setattr(bounds, "evaluated", lambda *arguments: evaluated(*arguments) - 1)
    x.device._backend.forget_plans()
    assert ((x * 2).tolist(), len(strays)) == ([2] * length, 1)
