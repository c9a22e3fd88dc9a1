"""The `cuda` device's memory, streams and graphs. These need a GPU."""

import collections
import copy
import gc

import numpy as np
import pytest

import brazier as bz

pytestmark = pytest.mark.skipif(not bz.cuda.is_available(), reason="needs an NVIDIA GPU and the `cuda` extra")
GPU = "cuda:0"
MIB = 1 << 20


@pytest.fixture
def backend():
    """The GPU's backend, with nothing left over from earlier tests."""
    gc.collect()
    backend = bz.ones(1, device=GPU).device._backend
    bz.cuda.synchronize()
    bz.cuda.empty_cache()
    return backend


@pytest.fixture
def calls(backend, monkeypatch):
    """How often graphs are captured and replayed, and data is read by the host."""
    counts = collections.Counter()

    def count(name):
        method = getattr(backend.context, name)
        monkeypatch.setattr(backend.context, name, lambda *args: counts.update([name]) or method(*args))

    for name in ("capture", "replay", "receive"):
        count(name)
    return counts


@pytest.fixture
def gpu_torch(torch):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch is built without CUDA")
    return torch


def test_the_gpu_is_described():
    assert bz.cuda.device_count() >= 1
    assert bz.cuda.get_device_name() == bz.cuda.get_device_name(0) != ""
    assert bz.cuda.get_device_capability(GPU) >= (7, 5)
    with pytest.raises(bz.DeviceError, match="has no"):
        bz.ones(1, device=f"cuda:{bz.cuda.device_count()}")
    with pytest.raises(bz.DeviceError, match="Expected a GPU"):
        bz.cuda.memory_allocated("cpu")


def test_running_out_of_memory_spoils_nothing_else(backend):
    computed = bz.tensor([1.0, 2.0], device=GPU)
    pending = computed * 2
    huge = bz.rand(1 << 20, 1 << 20, device=GPU)
    with pytest.raises(bz.OutOfMemoryError, match=r"cuda:0 is out of memory: \d,\d{3},\d{3}.0 MiB .* MiB held by"):
        huge[0, 0].item()
    del huge
    assert (pending + computed).tolist() == [3, 6]
    bz.cuda.synchronize()


def test_memory_is_counted_and_given_back(backend):
    before, reserved = bz.cuda.memory_allocated(), backend.pool.reserved
    bz.cuda.reset_peak_memory_stats()
    x = bz.rand(16 * MIB, device=GPU)
    bz.cuda.synchronize()
    assert bz.cuda.memory_allocated() == before + 64 * MIB
    del x
    assert bz.cuda.memory_allocated() == before
    assert before + 64 * MIB <= bz.cuda.max_memory_allocated() < before + 65 * MIB
    bz.cuda.reset_peak_memory_stats()
    assert bz.cuda.max_memory_allocated() == before
    assert backend.pool.reserved == reserved + 64 * MIB
    bz.cuda.empty_cache()
    assert (backend.pool.reserved, backend.context.unused) == (reserved, [])
    assert bz.ones(5, device=GPU).sum().item() == 5


def test_one_seed_gives_the_cpus_numbers():
    def draws(device):
        bz.manual_seed(7)
        exact = [
            bz.rand(1001, 3, device=device),
            bz.rand(77, dtype=bz.float64, device=device),
            bz.randint(-5, 1 << 40, (513,), device=device),
            bz.nn.functional.dropout(bz.ones(64, 33, device=device), 0.5),
        ]
        return [x.numpy() for x in exact], bz.randn(4099, device=device).numpy()

    (exact, normal), (expected, expected_normal) = draws(GPU), draws("cpu")
    for pair in zip(exact, expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)
    np.testing.assert_allclose(normal, expected_normal, rtol=1e-5, atol=1e-5)


def test_a_hot_plan_is_a_graph_that_follows_sizes_scalars_and_counters(calls, rng):
    weight = rng.standard_normal((32, 32), np.float32) / 6

    def step(device, rows, number):
        bz.manual_seed(3)
        bz.rand(number + 1, device=device)  # Only moves the counter.
        x, w = bz.rand(rows, 32, device=device), bz.tensor(weight, device=device)
        for _ in range(3):
            x = (x @ w).tanh() * (1 + number / 64)
        return x.numpy()

    sizes = range(41, 57)
    for lap in range(4):
        captured, replayed = calls["capture"], calls["replay"]
        for number, rows in enumerate(sizes, lap * len(sizes)):
            np.testing.assert_allclose(step(GPU, rows, number), step("numpy", rows, number), rtol=1e-4, atol=1e-5)
    assert (calls["capture"], calls["replay"]) == (captured, replayed + len(sizes))
    assert 1 <= captured <= len(sizes) // 4
    for rows in (5000, 2, 5000):  # Far from the grids that were captured.
        np.testing.assert_allclose(step(GPU, rows, 0), step("numpy", rows, 0), rtol=1e-4, atol=1e-5)


def test_a_module_moves_to_the_gpu_and_trains_there():
    on_cpu = bz.nn.Sequential(bz.nn.Linear(8, 16, bias=False), bz.nn.BatchNorm1d(16), bz.nn.Tanh(), bz.nn.Linear(16, 1))
    on_gpu = copy.deepcopy(on_cpu.cpu())
    assert on_gpu.cuda() is on_gpu
    assert all(x.is_cuda for x in on_gpu.state_dict().values())
    x = bz.randn(32, 8, device="cpu")
    for model, batch in ((on_cpu, x), (on_gpu, x.cuda())):
        optimizer = bz.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
        for _ in range(6):
            optimizer.zero_grad()
            (model(batch) - batch[:, :1]).square().mean().backward()
            optimizer.step()
    for name, trained in on_gpu.cpu().state_dict().items():
        np.testing.assert_allclose(trained.numpy(), on_cpu.state_dict()[name].numpy(), rtol=1e-4, atol=1e-5)


def test_a_cpu_tensor_of_rank_0_is_an_operand():
    scale = bz.tensor(3.0, dtype=bz.float64, device="cpu", requires_grad=True)
    x = bz.tensor([1.0, 4.0], device=GPU)
    y = bz.where(x > scale, scale, scale * x)
    assert (y.device, y.dtype, y.tolist()) == (x.device, bz.float32, [3, 3])
    y.sum().backward()
    assert (scale.grad.device, scale.grad.item()) == (scale.device, 2)
    assert (x.sum() + scale).device is x.device
    assert x.mul_(scale.detach()).tolist() == [3, 12]
    with pytest.raises(bz.DeviceError, match="add"):
        x + bz.ones(1, device="cpu")
    with pytest.raises(bz.DeviceError):
        bz.ones((), device="cpu").add_(x.sum())


def test_dlpack_orders_streams_and_stays_on_the_gpu(gpu_torch, calls):
    """Each side is kept busy by a long chain of products, so that a missing wait shows as a wrong sum."""
    size, stream = 2048, gpu_torch.cuda.Stream()
    for fill in (1, 2, 3, 4):
        calls.clear()
        ours, mean = bz.full((size, size), float(fill), device=GPU), bz.full((size, size), 1 / size, device=GPU)
        for _ in range(20):
            ours = ours @ mean
        with gpu_torch.cuda.stream(stream if fill % 2 else None):
            theirs, mean = gpu_torch.from_dlpack(ours) + 1, gpu_torch.full((size, size), 1 / size, device=GPU)
            for _ in range(20):
                theirs = theirs @ mean
            back = bz.from_dlpack(theirs.add_(1).T)
            theirs.zero_()
        assert calls["receive"] == 0
        assert (back.is_cuda, back.min().item(), back.max().item()) == (True, fill + 2, fill + 2)


def test_exported_memory_comes_back(gpu_torch, backend):
    x = bz.rand(MIB, device=GPU)
    bz.cuda.synchronize()
    before = bz.cuda.memory_allocated()
    consumed, unused = gpu_torch.from_dlpack(x), x.__dlpack__()
    bz.cuda.synchronize()
    assert bz.cuda.memory_allocated() == before + 8 * MIB
    del consumed, unused
    bz.cuda.synchronize()
    assert bz.cuda.memory_allocated() == before


def test_dlpack_crosses_devices_on_request():
    x = bz.arange(5, device="cpu")
    moved = bz.from_dlpack(x.__dlpack__(dl_device=(2, 0)))
    assert (x.__dlpack_device__(), moved.__dlpack_device__(), moved.tolist()) == ((1, 0), (2, 0), x.tolist())


def test_large_uploads_queue_behind_work_and_keep_their_values(backend, rng):
    busy = bz.ones(4096, 4096, device=GPU)
    for _ in range(8):
        busy = busy @ busy / 4096
    bz.flush()
    array, tensors = rng.integers(0, 1000, 5 * MIB + 3, np.int32), []
    for _ in range(8):
        tensors.append(bz.tensor(array, device=GPU))
        array += 1
    for n, x in enumerate(tensors):
        np.testing.assert_array_equal(x.numpy(), array - 8 + n)


def test_a_check_before_the_graph_still_spoils_what_follows(calls):
    table, weight = bz.rand(9, 64, device=GPU), bz.rand(64, 64, device=GPU)
    for row in (1, 2, 3, 9, 4):
        index = bz.tensor([row - 1] * 8, device=GPU) + 1
        bz.synchronize()
        x = table[index] @ weight @ weight @ weight @ weight
        x.device._backend.flush()
        if row == 9:
            with pytest.raises(IndexError):
                (x * 2).sum().item()
        else:
            expected = table.numpy()[row] @ np.linalg.matrix_power(weight.numpy(), 4)
            np.testing.assert_allclose((x * 2).numpy()[0], 2 * expected, rtol=1e-4)
    assert calls["replay"] >= 3


def test_training_that_never_waits_is_one_launch_a_step(calls):
    model = bz.nn.Sequential(*[bz.nn.Linear(2048, 2048) for _ in range(6)]).to(GPU)
    optimizer, x = bz.optim.SGD(model.parameters(), 1e-3), bz.rand(2048, 2048, device=GPU)
    for step in range(9):
        if step == 6:
            calls.clear()
        optimizer.zero_grad()
        model(x).mean().backward()
        optimizer.step()
    assert calls == {"replay": 3}


@pytest.mark.parametrize("clips", [False, True])
def test_an_optimizer_updates_all_its_tensors_in_one_launch(clips):
    shapes = [(300, 700), (700,), (4,), (64, 8, 3, 3), (1028,), (1000, 100)] * 3
    starts = [(bz.randn(shape, device="cpu"), bz.randn(shape, device="cpu")) for shape in shapes]

    def train(device):
        weights = [bz.nn.Parameter(weight.to(device, copy=True)) for weight, _ in starts]
        for weight, (_, grad) in zip(weights, starts, strict=True):
            weight.grad = grad.to(device, copy=True)
        optimizer = bz.optim.AdamW(weights, lr=0.1)
        for step in range(4):
            if clips:
                bz.nn.utils.clip_grad_norm_(weights, 100.0 - step)
            with bz.profiler.profile() as profile:
                optimizer.step()
                bz.synchronize()
        return [weight.detach().cpu().numpy() for weight in weights], [event.name for event in profile.events()]

    (actual, kernels), (expected, _) = train("cuda"), train("cpu")
    assert sum(f"and {len(shapes) - 1} like it" in name for name in kernels) == 1
    assert clips or len(kernels) == 1
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)
