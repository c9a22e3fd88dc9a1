"""The `rocm` device on a mock of HIP's runtime, which runs the printed kernels on the host."""

import gc
import os
import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import brazier as bz
from brazier._backends import registry, rocm
from brazier._runtime.driver import staging
from brazier._runtime.hip import bindings, compiler, context
from tests.jit.families import FAMILIES
from tests.rocm.mock import ILLEGAL_ADDRESS, MEMORY_BYTES, MockHip, compile_for_host

MIB = 1 << 20


def hide_the_devices():
    """Their backends stay, as recorded signatures refer to them."""
    for name in [name for name, device in registry._opened.items() if device.type == "rocm"]:
        del registry._opened[name]
    rocm.available.cache_clear()
    context.device_count.cache_clear()


@pytest.fixture(scope="session")
def lasting_mock(tmp_path_factory):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or shutil.which("g++") is None:
        pytest.skip("the mock needs g++ on x86-64 Linux")
    if int(subprocess.check_output(["g++", "-dumpversion"]).split(b".")[0]) < 12:
        pytest.skip("the mock needs g++ 12 or later, for _Float16")
    if bz.devices("rocm"):
        pytest.skip("the mock would take the place of a real GPU")
    return MockHip(), tmp_path_factory.mktemp("kernels")


@pytest.fixture(autouse=True)
def mock(lasting_mock, monkeypatch):
    mock, folder = lasting_mock
    for module in (bindings, context):
        monkeypatch.setattr(module, "library", lambda: mock.library)
    monkeypatch.setattr(compiler, "compile_all", lambda texts, _: [compile_for_host(text, folder) for text in texts])
    for log in (mock.calls, mock.faults, mock.failures, mock.grids):
        log.clear()
    yield mock
    hide_the_devices()
    assert (mock.faults, mock.failures, mock.last_error) == ([], {}, 0)


def backend_of(name):
    return registry.resolve(name)._backend


def doubled(values, device="rocm"):
    return bz.tensor(values, dtype=bz.float32, device=device) * 2


def chain(device, rows, scale):
    """Four launches, which is enough for a graph."""
    x = bz.tensor(np.linspace(0, 1, rows * 6, dtype=np.float32).reshape(rows, 6), device=device)
    return (x * scale).cumsum(1).cumsum(1).cumsum(1).numpy()


def check_chain(rows, scale):
    np.testing.assert_allclose(chain("rocm", rows, scale), chain("numpy", rows, scale), rtol=1e-5)


def test_the_gpus_are_described():
    assert list(map(str, bz.devices("rocm"))) == ["rocm:0", "rocm:1"]
    second = backend_of("rocm:1")
    assert (second.hardware, second.context.architecture) == ("Mock (gfx90a)", "gfx90a:sramecc+:xnack-")
    with pytest.raises(bz.DeviceError, match="has no"):
        bz.ones(1, device="rocm:2")


def test_work_goes_to_its_own_gpu_from_any_thread():
    first, second = doubled([1, 2, 3], "rocm:0"), doubled([4, 5, 6], "rocm:1")
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(second.tolist).result() == [8, 10, 12]
    assert (first.to("rocm:1").tolist(), second.to("rocm:0").tolist()) == ([2, 4, 6], [8, 10, 12])


def test_uploads_keep_their_values_in_bounded_pinned_memory(mock, monkeypatch, rng):
    backend = backend_of("rocm")
    monkeypatch.setattr(staging, "_PIECE", 1024)
    monkeypatch.setattr(backend, "_staging", staging.Staging(backend.context))
    array, tensors = rng.integers(0, 1000, 5003, np.int32), []
    for _ in range(4):
        tensors.append(bz.tensor(array, device="rocm"))
        array += 1
    assert mock.calls["hipMemcpyHtoDAsync"] > 2 * staging._MOST_PIECES
    assert sum(x.size == 1024 for x in mock.pinned.values()) == staging._MOST_PIECES
    for n, x in enumerate(tensors):
        np.testing.assert_array_equal(x.numpy(), array - 4 + n)


def test_running_out_of_memory_empties_the_pool_and_spoils_nothing_else(mock, monkeypatch):
    pool, pending = backend_of("rocm").pool, doubled([1, 2, 3])
    monkeypatch.setattr(pool, "peak", 4 * MEMORY_BYTES)  # So that the pool does not shrink of its own accord.
    for nbytes in (160 * MIB, 128 * MIB):
        assert pool.take(nbytes).address in mock.memory
    assert 160 * MIB not in [x.size for x in mock.memory.values()]
    with pytest.raises(bz.OutOfMemoryError, match="rocm:0 is out of memory"):
        bz.tensor(np.zeros(MEMORY_BYTES + 1, np.uint8), device="rocm").numpy()
    assert pending.tolist() == [2, 4, 6]


def test_a_failure_is_named_and_cleared(mock):
    x = bz.tensor([1, 2], device="rocm")
    mock.failures["hipStreamSynchronize"] = ILLEGAL_ADDRESS
    with pytest.raises(bz.DeviceError, match="HIP failed with hipErrorIllegalAddress"):
        backend_of("rocm").wait()
    assert x.tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_child_is_refused():
    x = bz.tensor([1], device="rocm")
    if (child := os.fork()) == 0:
        try:
            x.item()
        except bz.DeviceError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(1)
    assert (os.waitpid(child, 0)[1], x.item()) == (0, 1)


def test_too_much_shared_memory_is_refused():
    with pytest.raises(bz.KernelError, match=r"65537 bytes of shared memory, but Mock \(gfx1100\) has 65536"):
        backend_of("rocm").context.load(b"", "kernel", 65537)


@pytest.mark.wide
def test_a_hot_plan_is_one_graph_that_follows_sizes_and_scalars(mock):
    for lap in range(3):
        mock.calls.clear()
        for rows in range(41, 49):
            check_chain(rows, 2.5 + lap + rows)
    assert [mock.calls[name] for name in ("hipGraphLaunch", "hipModuleLaunchKernel", "hipMalloc")] == [8, 0, 0]
    for rows in (70, 500, 2):  # Far from the grids that were captured.
        check_chain(rows, 0.5)


def test_a_failed_capture_is_ended_and_leaves_no_graph(mock):
    opened = backend_of("rocm").context
    x, objects = bz.tensor([1, 2], device="rocm"), set(mock.objects)
    mock.failures["hipMemsetD8Async"] = ILLEGAL_ADDRESS
    with pytest.raises(bz.DeviceError, match="hipErrorIllegalAddress"):
        opened.capture(lambda: opened.clear(0, 1))
    assert set(mock.objects) <= objects
    assert x.tolist() == [1, 2]


@pytest.mark.wide
def test_a_profile_times_each_launch_and_leaves_no_events(mock):
    check_chain(41, 2.5)
    with bz.profiler.profile() as profile:
        check_chain(41, 2.5)
    assert [event.seconds for event in profile.events()] == [1e-3] * 4
    gc.collect()
    backend_of("rocm").wait()
    assert mock.calls["hipEventDestroy"] == 5


@pytest.mark.wide
def test_a_bad_index_spoils_only_what_depends_on_it():
    x = doubled([1, 2, 3])
    bad = x[bz.tensor([0.0, 1.5], device="rocm").mul(2).long()]
    with pytest.raises(IndexError):
        bad.tolist()
    assert x.tolist() == [2, 4, 6]


@pytest.mark.wide
def test_a_kernel_with_long_indices_does_all_its_tasks_on_a_clipped_grid(mock, monkeypatch):
    of = rocm.Variant.of
    monkeypatch.setattr(rocm.Variant, "of", lambda launch: of(launch)._replace(needs_long_indices=True))
    monkeypatch.setattr(context, "_MAX_GRID_THREADS", 1024)
    values = np.arange(50_001)
    np.testing.assert_array_equal(doubled(values).numpy(), 2 * values)
    assert max(mock.grids) <= 1024 // 32


@pytest.mark.wide
@pytest.mark.parametrize("dtype", [bz.float16, bz.bfloat16], ids=str)
def test_half_types_round_as_the_reference_does(dtype, rng):
    ties = np.arange(1 << 12, dtype=np.uint32) << 12 | 0x3F00_0000
    special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 65520, 3.4e38, 1e-7, 1e-40], np.float32)
    values = np.concatenate([ties.view(np.float32), special, rng.standard_normal(999, np.float32)])
    actual, expected = (bz.tensor(values, device=name).to(dtype) for name in ("rocm", "numpy"))
    np.testing.assert_array_equal(actual.view(bz.int16).numpy(), expected.view(bz.int16).numpy())


@pytest.mark.wide
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in ("rows", "attention") else pytest.mark.thorough) for name in FAMILIES],
)
def test_every_family_gives_the_cpus_results(name):
    def results(device):
        bz.manual_seed(1)
        before = bz.get_default_device()
        bz.set_default_device(device)
        try:
            return [x.detach().numpy() for x in FAMILIES[name](lambda *shape: bz.randn(shape, requires_grad=True))]
        finally:
            bz.set_default_device(before)

    for actual, expected in zip(results("rocm"), results("cpu"), strict=True):
        # Long sums cancel, so their error follows the largest result.
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max(), strict=True)


def test_many_tensors_change_their_dtype_in_place():
    numbers = [np.arange(size, dtype=np.int32) for size in (8, 300, 1028)]
    tensors = [bz.tensor(each, device="rocm") for each in numbers]
    tensors = [x.float() / 2 for x in tensors]
    assert all(np.array_equal(x.numpy(), each / 2) for x, each in zip(tensors, numbers, strict=True))


def bad_lookup():
    return bz.nn.functional.embedding(bz.tensor([1, 2], device="rocm") * 5, bz.ones(4, 3, device="rocm"))


@pytest.mark.parametrize("is_looked_up_earlier", [False, True])
def test_a_bad_index_is_raised_from_a_trace_that_ran_out_of_memory(is_looked_up_earlier):
    rows = bad_lookup()
    if is_looked_up_earlier:
        backend_of("rocm").flush()
        rows = rows + 1
    too_large = bz.ones(MEMORY_BYTES, device="rocm")
    with pytest.raises(IndexError):
        rows.tolist()
    with pytest.raises(bz.OutOfMemoryError):
        too_large.tolist()
