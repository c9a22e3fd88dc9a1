"""Work that is done once: plans, kernels and tuning."""

import itertools

import numpy as np
import pytest

import brazier as bz
from brazier import nn
from brazier._autodiff.passes import plan_pass
from brazier._core.sizes import Formulas, ceil_div, round_up, settle_shapes
from brazier._runtime import autotune
from brazier.nn import functional as F
from tests.conformance.compare import assert_close
from tests.jit.tools import counting, normal, run_python


def assert_settles(step, warm, total):
    for n in range(warm):
        step(n)
    with counting() as grown:
        for n in range(warm, total):
            step(n)
    assert (grown["planned"], grown["compiled"]) == (0, 0)
    assert grown["launched"] >= total - warm


def test_a_training_step_with_a_changing_learning_rate(jit_device):
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 4)).to(jit_device)
    optimizer = bz.optim.AdamW(model.parameters())

    def step(n):
        optimizer.param_groups[0]["lr"] = 0.01 / (n + 1)
        optimizer.zero_grad()
        F.cross_entropy(model(normal(jit_device, 4, 8, seed=n)), bz.tensor([0, 1, 2, 3], device=jit_device)).backward()
        optimizer.step()

    assert_settles(step, 3, 12)


def test_a_moving_slice(jit_device):
    x, expected = normal(jit_device, 200, 3), normal("numpy", 200, 3).numpy()
    assert_settles(lambda n: assert_close((x[n : n + 5] * n).numpy(), expected[n : n + 5] * n), 4, 190)


def test_a_growing_size_with_temporaries(jit_device):
    """For the first sizes, the temporaries' offsets and the task counts round to the same numbers."""
    weight = normal(jit_device, 4, 4)

    def step(n):
        x = normal(jit_device, n + 5, 4)
        (((x @ weight).softmax(0) @ weight).softmax(0) @ weight).numpy()

    assert_settles(step, 2, 200)


def test_a_loop_that_never_reads_is_cut_at_the_same_place(jit_device):
    x, counts = normal(jit_device, 4), []
    for _ in range(6):
        for _ in range(700):
            x = -x.flip(0).flip(0)
        counts.append(bz.stats())
    assert counts[2]["planned"] == counts[-1]["planned"]
    assert counts[2]["launched"] < counts[-1]["launched"]
    assert_close(x.numpy(), normal("numpy", 4).numpy())


def test_rounded_sizes_leave_no_guard():
    formulas = Formulas([[6], [7]])
    (size,) = formulas.sizes
    settle_shapes(formulas.sizes)
    evaluate = formulas.evaluator([512 + round_up(4 * size, 256), size * ceil_div(size, 64)])
    assert evaluate([100]) == (1024, 200)


def test_sizes_that_were_equal_are_guarded():
    formulas = Formulas([[6, 6], [7, 7]])
    assert formulas.sizes[0] is formulas.sizes[1]
    evaluate = formulas.evaluator(formulas.sizes)
    assert (evaluate([9, 9]), evaluate([9, 8])) == ((9, 9), None)


PROGRAM = """
import brazier as bz
x = bz.arange(12.0).reshape(3, 4)
print((x @ x.T).softmax(0).sum().round().item(), bz.stats()["compiled"])
"""


def test_the_disk_cache_serves_a_second_process_and_mends_itself(jit_device, tmp_path):
    def compiled():
        total, count = run_python(PROGRAM, device=jit_device, cache_dir=tmp_path).stdout.split()
        assert total == "3.0"
        return int(count)

    first = compiled()
    assert first > 0
    assert compiled() == 0
    for n, entry in enumerate(sorted((tmp_path / "kernels").iterdir())):
        data = entry.read_bytes()
        entry.write_bytes([data[:-9], data[:-1] + bytes([data[-1] ^ 1]), b""][n % 3])
    assert compiled() == first
    assert compiled() == 0


@pytest.mark.parametrize("runs_before", [None, 0, 1])
def test_a_candidate_that_runs_out_of_memory_drops_out(runs_before):
    def prepare(seconds):
        runs = itertools.count()

        def trial():
            if seconds == 1 and next(runs) == (runs_before or 0):
                raise bz.OutOfMemoryError("a candidate's scratch")
            return seconds

        if runs_before is None:
            trial()
        return trial

    assert autotune.choose(f"out of memory after {runs_before}", [3, 1, 2], prepare) == 2


@pytest.mark.parametrize(("rows", "inner", "columns", "after"), [(200, 96, 150, bz.tanh), (401, 600, 70, bz.sin)])
def test_autotune_candidates_give_the_same_bits(rows, inner, columns, after, monkeypatch):
    raced = []

    def in_turn(problem, candidates, prepare):
        for candidate in candidates:
            prepare(candidate)()
        raced.append(len(candidates))
        return candidates[(len(raced) - 1) % len(candidates)]

    monkeypatch.setattr(autotune, "choose", in_turn)
    a, b, results = normal("cpu", rows, inner), normal("cpu", inner, columns), []
    for choice in range(4):
        for _ in range(4):
            unused = a
            for _ in range(choice + 1):  # Another trace, and so another race.
                unused = -unused
            del unused
            results.append(after(a @ b + 1).numpy())
    assert len(raced) == 4
    assert min(raced) > 1
    for result in results:
        np.testing.assert_array_equal(result, results[0])


def test_a_growing_history_behind_a_target_makes_no_new_pass():
    h, passes = bz.ones(3, requires_grad=True), set()
    for _ in range(20):
        h = h.tanh()
        loss = (h * h).sum()
        passes.add(plan_pass([loss._node], [loss._spec], {h._node}).steps)
    assert len(passes) == 1
