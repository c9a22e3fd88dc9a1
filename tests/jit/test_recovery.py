"""After an error or Ctrl-C, unrelated tensors and later work are unharmed."""

import itertools
import sys

import numpy as np
import pytest

import brazier as bz
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import normal


def interrupted(action, moment):
    """Raises KeyboardInterrupt at an action's nth call or return. Gives the number of those that it reached."""
    seen = 0

    def watch(frame, event, function):
        nonlocal seen
        # Only Python 3.14 runs a signal handler just after a lock's `__enter__`, a fault that no caller can mend.
        if event == "c_call" or (event == "c_return" and function.__name__ == "__enter__"):
            return
        seen += 1
        if seen > moment:
            while frame.f_back and frame.f_code.co_name != "__del__":
                frame = frame.f_back
            if frame.f_back is None:  # Python would swallow an exception in a finaliser.
                raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        action()
        sys.setprofile(None)
    except KeyboardInterrupt:
        pass
    return seen


class Steps:
    """A program that can go on from wherever it was stopped. Its run writes over two of its inputs."""

    def __init__(self, device, detours=0):
        self.weight, self.cache, self.values = normal(device, 6, 6), normal(device, 4, 6), [normal(device, 3, 6)]
        unused = self.weight
        for _ in range(detours):  # Makes the trace a new one.
            unused = unused.clone()

    def record(self):
        for step in [lambda x: x * 2 + 1, lambda x: x @ self.weight, lambda x: x.softmax(0)][len(self.values) - 1 :]:
            self.values[-1:] = [None, step(self.values[-1])]
        self.cache[1] = self.values[-1][2]

    def read(self):
        return np.concatenate([self.values[-1].numpy(), self.cache.numpy(), self.weight.numpy()])

    def run(self):
        self.record()
        return self.read()


# A block whose constructor was interrupted has no pool to go back to, and Python says so.
@pytest.mark.filterwarnings("ignore:.*Block.__del__:pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_while_recording_or_running(jit_device, recorder):
    expected = Steps("numpy").run()
    for _ in range(2):
        Steps(jit_device).run()
    moments = interrupted(Steps(jit_device).run, sys.maxsize)
    for moment in range(moments):
        steps = Steps(jit_device)
        interrupted(steps.run, moment)
        if moment % 2:  # The same plan, and the same arena, are used before the stopped run goes on.
            assert_close(Steps(jit_device).run(), expected, summed=True, label=f"another, after {moment}")
        assert_close(steps.run(), expected, summed=True, label=f"after {moment}")


def test_an_interrupt_while_planning(jit_device):
    expected, detours = Steps("numpy").run(), itertools.count(1)
    Steps(jit_device, next(detours)).run()
    moments = interrupted(Steps(jit_device, next(detours)).run, sys.maxsize)
    for moment in range(0, moments, moments // 40):
        steps = Steps(jit_device, next(detours))
        assert interrupted(steps.run, moment) > moment
        assert_close(steps.run(), expected, summed=True, label=f"after {moment}")


@pytest.mark.parametrize("is_held", [True, False], ids=["a result", "a temporary"])
def test_an_impossible_allocation_spoils_only_what_depends_on_it(is_held, jit_device):
    x = bz.arange(4.0, device=jit_device)
    before = x + 1
    huge = bz.ones(1 << 24, 1, device=jit_device).expand(-1, 1 << 24).cumsum(0)
    dependent, after = huge[-1, :3] * 2, before * 2
    if not is_held:
        del huge
    assert after.tolist() == [2, 4, 6, 8]
    for _ in range(2):
        with pytest.raises(bz.OutOfMemoryError, match=r"out of memory.* MiB"):
            dependent.tolist()
    assert (before + x).tolist() == [1, 3, 5, 7]


def written(x, index):
    x[index] = 5.0
    return x


LOOKUPS = {
    "index": lambda x, index: x[index],
    "embedding": lambda x, index: F.embedding(index, x) @ x.T,
    "gather": lambda x, index: x.gather(1, index[:, None]).sum(),
    "cross_entropy": lambda x, index: F.cross_entropy(x[:2], index),
    "index_add": lambda x, index: x.index_add(0, index, x[:2]),
    "a write": lambda x, index: written(x.clone(), index),
    "into one row": lambda x, index: x[:1][index],
    "into a broadcast": lambda x, index: x[0].expand(5, 3)[index],
    "into a constant": lambda x, index: bz.zeros_like(x)[index],
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_a_bad_index_spoils_only_what_depends_on_it(name, jit_device):
    lookup, x, pair = LOOKUPS[name], normal(jit_device, 4, 3), bz.tensor([0, 1], device=jit_device)
    expected = lookup(normal("numpy", 4, 3), bz.tensor([0, 0], device="numpy")).numpy()
    for factor in (1 << 40, 7, -9):
        bad, good = lookup(x, pair * factor) + 1, lookup(x, pair * 0)
        assert_close(good.numpy(), expected, summed=True)
        with pytest.raises(IndexError, match=rf"{'index' if ' ' in name else name}.*out of range"):
            bad.numpy()
        with pytest.raises(IndexError):
            (bad * 2).numpy()
    assert_close(x.numpy(), normal("numpy", 4, 3).numpy())


def test_synchronize_reports_a_bad_index_once(jit_device):
    bad = normal(jit_device, 4)[bz.tensor([1], device=jit_device) * 9]
    with pytest.raises(IndexError):
        bz.synchronize()
    bz.synchronize()
    with pytest.raises(IndexError):
        bad.item()


def test_a_signal_handler_that_uses_tensors_works_or_is_refused(jit_device, recorder):
    expected, outcomes = Steps("numpy").run(), set()
    for moment in itertools.count(0, 3):
        steps, calls = Steps(jit_device), itertools.count()

        def handler(frame, event, _):
            if event != "c_call" and next(calls) == moment:  # noqa: B023
                try:
                    outcomes.add((steps.weight * 0 + 1).sum().item())  # noqa: B023
                except RuntimeError as error:
                    outcomes.add(str(error).split(" used")[0])

        sys.setprofile(handler)
        try:
            actual = steps.run()
        finally:
            sys.setprofile(None)
        assert_close(actual, expected, summed=True)
        if next(calls) <= moment:
            break
    assert outcomes == {36, "A signal handler or a finalizer"}
