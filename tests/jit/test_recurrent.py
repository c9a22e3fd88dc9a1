"""Weights that one plan multiplies by again and again, and the sums that are their gradients."""

import pytest

import brazier as bz
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.target import GpuTarget
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.families import plan_for
from tests.jit.tools import normal

PRODUCTS = {
    "linear": F.linear,
    "matmul": lambda h, weight: h @ weight,
    "transposed": lambda h, weight: h @ weight.t(),
}


def unrolled(device, form, rows, width=128, steps=6, dtype=bz.float32):
    weight = (normal(device, width, width) / width**0.5).to(dtype).requires_grad_()
    state = first = normal(device, *rows, width).to(dtype).requires_grad_()
    for step in range(steps):
        state = (PRODUCTS[form](state, weight) + normal(device, *rows, width, seed=step + 1).to(dtype)).tanh()
    grads = bz.autograd.grad(state, (first, weight), normal(device, *rows, width, seed=99).to(dtype))
    return [each.detach().cpu().numpy() for each in (state, *grads)]


def check(device, *arguments, **options):
    results = [unrolled(each, *arguments, **options) for each in (device, "numpy")]
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, summed=True, slack=4)


@pytest.mark.parametrize(("form", "rows"), [("linear", (33,)), ("matmul", (2, 5)), ("transposed", (3,))])
def test_values_and_gradients(device, form, rows):
    check(device, form, rows)


@pytest.mark.parametrize("dtype", [bz.bfloat16, bz.float64])
def test_other_dtypes(device, dtype):
    if not bz.device(device).supports_dtype(dtype):
        pytest.skip(f"{device} has no {dtype}")
    check(device, "linear", (8,), dtype=dtype)


@pytest.mark.wide
def test_the_batch_may_change_from_call_to_call(device):
    for rows in (20, 17, 26, 9, 2):
        check(device, "linear", (rows,))


def test_a_weights_gradient_is_one_product():
    steps = 8
    with bz.profiler.profile() as profile:
        unrolled("cpu", "linear", (8,), steps=steps)
    assert sum("product" in event.name for event in profile.events()) == 2 * steps + 1


def normalized(device, steps):
    """The gradients of a norm's scale and shift are sums over the batch, one for each step."""
    state, weight = normal(device, 24, 128), (normal(device, 128, 128) / 11).requires_grad_()
    scale, shift = (normal(device, 128, seed=seed).requires_grad_() for seed in (1, 2))
    for _ in range(steps):
        state = F.layer_norm(F.linear(state, weight), (128,), scale, shift).tanh()
    return bz.autograd.grad(state.sum(), (weight, scale, shift))


def test_sums_that_wait_for_later_steps_are_right(device):
    for actual, expected in zip(normalized(device, 6), normalized("numpy", 6), strict=True):
        assert_close(actual.cpu().numpy(), expected.numpy(), summed=True, slack=20)


def test_a_sum_does_not_wait_in_the_kernel_that_makes_its_operand(jit_device, monkeypatch):
    monkeypatch.setattr(bz.empty(0, device=jit_device).device._backend.target, "postpones_sums", True)
    actual, expected = ((x - x.amin(0)).sum(1) for x in (normal(device, 7, 7) for device in (jit_device, "numpy")))
    assert_close(actual.cpu().numpy(), expected.numpy(), summed=True)


def test_a_gpu_launches_the_sums_of_several_steps_together():
    counts = []
    for postpones in (False, True):
        target = GpuTarget(Gpu("Hopper", 90, 132, 227 << 10))
        target.postpones_sums = postpones
        counts.append(len(plan_for(target, lambda: normalized("cpu", 12)).launches))
    assert counts[1] <= counts[0] - 6


def test_a_new_length_needs_no_new_kernels(monkeypatch):
    """Kernels are counted in the plans, since the disk cache would hide their compilation."""
    backend, kernels = bz.empty(0, device="cpu").device._backend, []
    compile_plan = backend.compile

    def noting(plan, table):
        kernels[-1].update(launch.kernel for launch in plan.launches)
        return compile_plan(plan, table)

    monkeypatch.setattr(backend, "compile", noting)
    for steps in (12, 24, 28):
        backend.forget_plans()
        kernels.append(set())
        check("cpu", "linear", (4,), width=32, steps=steps)
    assert kernels[2] <= kernels[0] | kernels[1]
