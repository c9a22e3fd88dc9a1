"""A process as a whole: its threads, its idle time, Ctrl-C and its exit.

Forked and spawned children are in tests/jit/test_concurrency.py, and an interrupt at each call in test_recovery.py.
"""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from llvmlite.binding import ffi

import brazier as bz
from brazier._runtime import disk_cache
from brazier._runtime.cpu import jit
from brazier.nn import functional as F
from tests.jit.test_concurrency import frequent_switches
from tests.jit.tools import normal, run_python
from tests.soak.tools import sized

__all__ = ["frequent_switches"]


def train(device, seed, steps):
    x, target = normal(device, 16, 8, seed=seed), normal(device, 16, 2, seed=seed)
    weights = [normal(device, *shape, seed=seed).requires_grad_() for shape in [(8, 8), (8, 2)]]
    optimizer, losses = bz.optim.Adam(weights, 0.01), []
    for step in range(steps):
        loss = F.mse_loss((x @ weights[0]).tanh() @ weights[1], target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 3 == 0:
            with bz.no_grad():  # It must not reach the other threads.
                losses.append(loss.item())
    return losses, [weight.tolist() for weight in weights]


@sized("steps", 3000, quick=15)
@pytest.mark.usefixtures("frequent_switches")
def test_four_threads_train_as_each_would_alone(steps, device):
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(train, [device] * 4, range(4), [steps] * 4))
    assert together == [train(device, seed, steps) for seed in range(4)]
    assert all(losses[-1] < losses[0] for losses, _ in together)


WARM = """
import os, signal, threading, time
import brazier as bz

x = bz.ones(300, 300) / 300
assert abs((x @ x).sum().item() - 300) < 0.1  # The helper threads are running now.
"""
IDLE = """
import pathlib

def activity():
    tasks = [pathlib.Path(f"/proc/self/task/{thread.native_id}") for thread in threading.enumerate()[1:]]
    lines = [line for task in tasks for line in (task / "status").read_text().splitlines()]
    return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

unread, before = x @ x, None
while (now := activity()) != before or any("running" in line for line in now):
    before = now
    time.sleep(0.1)
time.sleep(1.5)
print(threading.active_count(), activity() == before)
"""


@pytest.mark.wide
@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's counts of context switches")
def test_an_idle_process_never_wakes():
    """A thread that spins stays in the running state, and one that polls keeps adding to its switches."""
    assert run_python(WARM + IDLE, device="cpu", num_threads=3).stdout == "3 True\n"


KEEP_BUSY = """
def keep_busy(started):
    while True:
        (x @ x).tanh().sum().item()
        started.set()

threading.Thread(target=keep_busy, args=[started := threading.Event()], daemon=True).start()
started.wait()
"""
ENDINGS = {
    "ops and a tape": "y = (x.requires_grad_() @ x).exp(); y.sum().backward(retain_graph=True)",
    "a bad index": "y = x[bz.tensor([1]) * 999]",
    "a thread's ops": "kept = []; threading.Thread(target=lambda: kept.append(x @ x + 1)).start()",
    "a daemon thread at work": KEEP_BUSY,
    "a new kernel in an exit handler": "import atexit; atexit.register(lambda: x.erf().cumsum(0).sum().item())",
    "tensors in a cycle": "cycle = [x @ x, x.clone()]; cycle.append(cycle); bz.synchronize(); del cycle",
}


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param(name, marks=pytest.mark.wide if "tape" in name or "daemon" in name else pytest.mark.soak)
        for name in ENDINGS
    ],
)
def test_exit_is_clean_with_work_pending(ending):
    process = run_python(WARM + ENDINGS[ending], device="cpu", num_threads=3)
    assert (process.stdout, process.stderr) == ("", "")


INTERRUPTS = """
import random
import numpy as np

weight = bz.tensor(np.roll(np.eye(200, dtype=np.float32), 1, 0)).requires_grad_()
rng, is_armed, caught = random.Random(0), False, 0

def interrupt(*_):
    if is_armed:
        signal.raise_signal(signal.SIGINT)

def step(rows):
    y = bz.arange(200.0).expand(rows, 200)
    for _ in range(20):
        y = y @ weight
    (grad,) = bz.autograd.grad(y[:, 0].sum(), weight)
    assert (y[-1, 0].item(), grad.sum().item()) == (20, 20 * rows * 19900), (y[-1, 0], grad.sum())

signal.signal(signal.SIGALRM, interrupt)
for _ in range({count}):
    try:
        is_armed = True
        signal.setitimer(signal.ITIMER_REAL, rng.random() * 0.02 + 1e-4, 0.05)
        while True:
            step(rng.randint(1, 30))
    except KeyboardInterrupt:
        is_armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        caught += 1
    step(rng.randint(1, 30))
print(caught)
"""


@sized("count", 100)
@pytest.mark.skipif(sys.platform == "win32", reason="this system has no timer signals")
def test_real_signals_at_any_moment(count, tmp_path):
    """With an empty cache, so that the first ones arrive while kernels compile."""
    process = run_python(WARM + INTERRUPTS.format(count=count), device="cpu", num_threads=3, cache_dir=tmp_path)
    assert process.stdout == f"{count}\n"


@pytest.mark.parametrize("is_cached", [False, True], ids=["compiling", "loading"])
def test_ctrl_c_never_leaves_llvms_lock_held(is_cached, monkeypatch):
    """The thread that emits code would wait for it for ever. Python code takes it, and so can be stopped halfway."""
    text, lock = "define void @kernel() {\n  ret void\n}", ffi.lib._lock._lock
    jit.load_all([text], "kernel")
    if not is_cached:
        monkeypatch.setattr(disk_cache, "read", lambda name: None)

    def interrupt(frame, event, function):
        if event == "c_return" and function == lock.acquire:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    try:
        with pytest.raises(KeyboardInterrupt):
            sys.setprofile(interrupt)
            jit.load_all([text], "kernel")
    finally:
        sys.setprofile(None)
    with pytest.raises(RuntimeError, match="un-acquired"):
        lock.release()
