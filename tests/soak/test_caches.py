"""Every cache in memory has a bound, and forgetting changes no result."""

import functools
import gc
import sys
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

import pytest

import brazier as bz
from brazier._core.memo import Memo
from brazier.nn import functional as F
from tests.conformance.programs import check
from tests.jit.tools import normal
from tests.soak.tools import sized

CONTAINERS = (dict, list, set, WeakKeyDictionary, WeakSet, WeakValueDictionary)


def sizes_without_a_bound():
    """Of each container that a module, a class, an op or a backend holds, and of each `functools.cache`."""
    gc.collect()
    pending = [(name, module) for name, module in sys.modules.items() if name.split(".")[0] == "brazier"]
    seen, sizes = {id(module) for _, module in pending}, {}
    for path, holder in pending:
        for name, item in list(vars(holder).items()):
            if id(item) in seen or name.startswith("__"):
                continue
            seen.add(id(item))
            if isinstance(item, functools._lru_cache_wrapper):
                if item.cache_info().maxsize is None:
                    sizes[f"{path}.{name}"] = item.cache_info().currsize
            elif isinstance(item, CONTAINERS):
                if not isinstance(item, Memo):
                    sizes[f"{path}.{name}"] = len(item)
                    if name == "_opened":
                        pending += [(str(device), device._backend) for device in set(item.values())]
            elif str(getattr(item, "__module__", "")).startswith("brazier") and hasattr(item, "__dict__"):
                pending.append((f"{path}.{name}", item))
    return sizes


def novelties(n, device):
    """Shapes, attributes and names that no other `n` has."""
    x = normal(device, n, 4).requires_grad_()
    y = F.layer_norm(bz.einsum("ij,kj->ik", x, x), (n,)).roll(n // 2, 0)[1:].split(n - 1, 1)[0]
    images = F.interpolate(F.avg_pool2d(y[None, None], n // 2), size=n)
    (bz.fft.rfft(bz.cat([images, images])).abs().sum() * n).backward()
    assert x.grad.numpy().shape == (n, 4)
    assert bz.device("cuda", n).index == n
    with pytest.raises(bz.DeviceError):
        bz.empty(0, device=f"abacus{n}")


@pytest.mark.parametrize(
    "name", [pytest.param("numpy", marks=pytest.mark.wide), pytest.param("cpu", marks=pytest.mark.soak)]
)
def test_nothing_grows_without_a_bound(name):
    for n in range(4, 10):
        novelties(n, name)
    before = sizes_without_a_bound()
    for n in range(10, 30):
        novelties(n, name)
    assert len(before) > 20
    assert {name: size for name, size in sizes_without_a_bound().items() if size > before.get(name, size) + 5} == {}


def test_a_device_that_is_held_stays_the_one_of_its_name():
    held = bz.device("cuda", 1234)
    assert bz.device("cuda:1234") is held


@sized("programs", 40, wide=1)
@pytest.mark.parametrize("limit", [1, 7])
def test_caches_that_forget_at_once_change_no_result(limit, programs, jit_device, monkeypatch):
    bz.empty(0, device=jit_device)
    for memo in gc.get_objects():
        if type(memo) is Memo:
            monkeypatch.setattr(memo, "limit", limit)
    for seed in range(programs):
        check(seed, jit_device)


@sized("count", 400)
def test_idle_memory_is_bounded_while_sizes_change(count, jit_device, rng):
    pool = bz.empty(0, device=jit_device).device._backend.pool
    pool.release()
    pool.peak = 0
    for size in rng.integers(1 << 10, 1 << 24, count).tolist():
        x = bz.ones(size, device=jit_device)
        assert x[-1].item() == 1
        assert pool.reserved <= 2 * pool.peak + (64 << 20)
        del x
