"""Tensors in several threads, and in child processes."""

import gc
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import brazier as bz
from tests.conformance.compare import assert_close
from tests.jit.tools import normal, run_python


@pytest.fixture
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.usefixtures("frequent_switches")
def test_threads_share_tensors_that_are_not_computed_yet(jit_device):
    def work(weight, seed):
        x = normal(weight.device, 8, 16, seed=seed)
        for n in range(40):
            x = (x @ weight).tanh() + 1
            if n % 4 == 3:
                x.numpy()
        return x * 2  # For another thread to compute.

    shared, reference = (normal(device, 16, 16) * 0.05 for device in (jit_device, "numpy"))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, [shared] * 8, range(8)))
    for seed, result in enumerate(results):
        assert_close(result.numpy(), work(reference, seed).numpy(), summed=True)


def test_memory_that_another_thread_has_yet_to_read_is_not_written_over(jit_device):
    x = bz.tensor([1.0, 2.0], device=jit_device)
    with ThreadPoolExecutor(1) as pool:
        doubled = pool.submit(x.mul, 2).result()
    x.add_(10)
    assert (x.tolist(), doubled.tolist()) == ([11, 12], [2, 4])


def test_a_thread_that_ends_leaves_no_memory_behind(jit_device):
    def unread():
        normal(jit_device, 1000).exp()

    gc.collect()
    bz.synchronize()
    before = bz.stats()["bytes_in_use"]
    for _ in range(3):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(unread).result()
    assert bz.ones(1, device=jit_device).item() == 1
    assert bz.stats()["bytes_in_use"] == before


CHILDREN = """
import multiprocessing, operator, threading
import brazier as bz

x = bz.ones(300, 300)
assert (x @ x)[0, 0].item() == 300  # The helper threads are running now.
recorded, stop = x * 2, threading.Event()

def keep_busy():
    while not stop.is_set():
        (x @ x).numpy()

def child():
    assert (recorded @ x).sum().item() == 600 * 300 * 300

threading.Thread(target=keep_busy, daemon=True).start()
context = multiprocessing.get_context("{method}")
if "{method}" == "fork":
    for _ in range(5):
        process = context.Process(target=child, daemon=True)
        process.start()
        process.join(60)
        assert process.exitcode == 0
stop.set()
with context.Pool(1) as pool:
    print(pool.apply(operator.matmul, (recorded, x)).mean().item())
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_computes_with_its_parents_tensors(method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {method}")
    assert run_python(CHILDREN.format(method=method), device="cpu", num_threads=3).stdout == "600.0\n"
