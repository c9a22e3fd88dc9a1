"""Work that a device starts while Python is still recording."""

import os

import pytest

import brazier as bz
from tests.jit.tools import run_python

LAYERS = """
import os
import brazier as bz
from brazier._runtime.cpu.team import Team
from tests.jit.tools import normal

posts, post = [], Team.post
Team.post = lambda *args: (posts.append(1), post(*args))

def layers(device, seed):
    x = normal(device, 16, 256, seed=seed)
    for weight in weights[device]:
        x = (x @ weight).tanh() * 0.5 + x * 0.5
    return x

weights = {device: [normal(device, 256, 256, seed=n) / 16 for n in range(40)] for device in ("cpu", "numpy")}
bz.synchronize()
for seed in range(12):
    bz.testing.assert_close(layers("cpu", seed).to("numpy"), layers("numpy", seed), rtol=1e-3, atol=1e-4)
assert posts
unread = layers("cpu", 0)
"""
LOOKED_UP = LAYERS.replace("seed=seed)\n", "seed=seed)[bz.arange(16, device=device)]\n")
FORK = """
if (child := os.fork()) == 0:
    os._exit(not bz.allclose(unread.to("numpy"), layers("numpy", 0), rtol=1e-3, atol=1e-4))
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize("ending", ["", FORK], ids=["exit", "fork"])
def test_helpers_work_ahead_and_the_process_may_end_or_fork_meanwhile(ending):
    if ending and not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    assert run_python(LAYERS + ending + "print('done')", num_threads=3).stdout == "done\n"


def test_helpers_work_ahead_after_a_piece_that_checks_indices():
    assert LOOKED_UP != LAYERS
    assert run_python(LOOKED_UP + "print(len(posts) >= 6)", num_threads=3).stdout == "True\n"


@pytest.mark.parametrize("before", [0, 2])
def test_a_bad_index_in_early_work_is_still_raised(jit_device, before):
    table, weight = bz.ones(4, 256, device=jit_device), bz.ones(256, 256, device=jit_device) / 256

    def layers(index):
        x = table.repeat(16, 1)
        for _ in range(before):
            x = x @ weight
        x = x[:4][bz.tensor([index] * 64, device=jit_device) + 1]
        for _ in range(40):
            x = x @ weight
        return x.mean().item()

    assert [layers(2) for _ in range(6)] == [1] * 6
    with pytest.raises(IndexError):
        layers(3)
    assert layers(0) == 1
