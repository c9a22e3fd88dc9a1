"""Loaders give PyTorch's batches, with workers or without, and leave no process behind."""

import collections
import multiprocessing
import os
import pickle
import random
import time
from functools import partial

import numpy as np
import pytest

import brazier as bz
from brazier.utils import data
from tests.jit.tools import counting, run_python
from tests.tensor.snippets import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    assert not multiprocessing.active_children()


class Computed(data.Dataset):
    def __init__(self, function, length=6):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


def stream(d, length):
    class Stream(d.IterableDataset):
        def __iter__(self):
            info = d.get_worker_info()
            return iter(range(length) if info is None else range(100 * info.id, 100 * info.id + length * (info.id + 1)))

        def __len__(self):
            return length

    return Stream()


def flattened(batch):
    if isinstance(batch, dict):
        return [type(batch).__name__, *batch, *map(flattened, batch.values())]
    return [type(batch).__name__, *map(flattened, batch)] if isinstance(batch, list | tuple) else batch


@pytest.mark.parametrize(
    "code",
    """
    L(rows, 3)
    L(rows, 3, drop_last=True, num_workers=2)
    L(rows, None)
    L(rows, 2, sampler=[6, -1, 2])
    L(rows, batch_sampler=[[1, 2], [0]], num_workers=1)
    L(rows, 4, collate_fn=len)
    L(rows, None, sampler=d.BatchSampler(d.SequentialSampler(rows), 4, False))
    L(d.Subset(d.Subset(rows, [5, 3, 1, 0]), t.tensor([2, 0, 3])), 2)
    L(rows + d.Subset(rows, [2]), 5)
    L(d.StackDataset(a=rows, b=range(7)), 4)
    L(d.StackDataset(rows, "abcdefg"), 4)
    L([{"a": np.ones(2, "f4") * n, "b": Pair(n, n / 2), "c": (str(n), n > 1, np.int32(n))} for n in range(3)], 2)
    L([{"a": np.ones(2), "b": Pair(1, (np.float32(2), "x"))}], None)
    L(stream(d, 5), 2)
    L(d.ChainDataset([stream(d, 1), stream(d, 2)]), 2, collate_fn=lambda items: d.default_convert([np.array(items)]))
    L(stream(d, 5) + stream(d, 2), 2, drop_last=True)
    L(stream(d, 3), 2, num_workers=3)
    L(stream(d, 3), None, num_workers=2, prefetch_factor=1)
    L(rows, 2, sampler=d.DistributedSampler(rows, 3, 2, shuffle=False))
    L(rows, 2, sampler=d.DistributedSampler(rows, 3, 1, shuffle=False, drop_last=True))
    """.strip().splitlines(),
)
@pytest.mark.filterwarnings("ignore:Length of IterableDataset")
def test_batches_match_pytorch(torch, code):
    found = []
    for t in (bz, torch):
        d = t.utils.data
        rows = d.TensorDataset(t.arange(14.0).view(7, 2), t.arange(7))
        loader = eval(code.strip(), globals() | {"t": t, "d": d, "L": d.DataLoader, "rows": rows})
        found.append([len(loader), flattened(list(loader))])
    assert_same(*found, code)


def test_it_is_one_package_under_two_names():
    run_python(
        "from brazier.utils.data.distributed import DistributedSampler as A; import brazier.utils.data, brazier\n"
        "assert brazier.utils.data is brazier.data and A is brazier.data.DistributedSampler"
    )


# Workers are forked only on Linux before Python 3.14. Elsewhere what they run is pickled, so it has a name.
def doubled(x, n):
    return (x[n] * 2,)


@pytest.mark.parametrize("workers", [0, 2])
def test_tensors_work_on_every_device(device, workers):
    home = "cpu" if workers and "cuda" in device else device
    x = bz.arange(12.0, device=home).view(6, 2)
    for dataset in (data.TensorDataset(x * 2), Computed(partial(doubled, x))):
        batches = [batch for (batch,) in data.DataLoader(dataset, 4, num_workers=workers, device=device)]
        assert {str(batch.device) for batch in batches} == {device}
        assert bz.cat(batches).tolist() == (x * 2).tolist()


def test_later_epochs_plan_nothing():
    x = bz.arange(40.0, device="cpu").view(20, 2)
    for dataset in (data.TensorDataset(x), Computed(lambda n: (x[n] * 2 if random.random() < 0.5 else -x[n],), 20)):
        for epochs in (8, 2):
            with counting() as growth:
                for _ in range(epochs):
                    assert all(batch.tolist() for (batch,) in data.DataLoader(dataset, 8, shuffle=True))
        assert growth["planned"] == 0


def test_a_seed_decides_the_order_whatever_the_workers():
    runs = []
    for workers in (0, 3):
        bz.manual_seed(1)
        loader = data.DataLoader(range(20), 20, shuffle=True, num_workers=workers)
        runs.append([batch.tolist() for _ in range(2) for batch in loader] + [bz.rand(1).item()])
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]
    assert sorted(runs[0][0]) == list(range(20))


def draws(_):
    return bz.rand(1).item(), random.random(), np.random.rand()


@pytest.mark.parametrize("options", [{}, {"persistent_workers": True}])
def test_workers_draw_apart_and_repeat(options):
    def run():
        generator = bz.Generator().manual_seed(3)
        loader = data.DataLoader(Computed(draws), None, num_workers=2, generator=generator, **options)
        return [number for _ in range(2) for item in loader for number in item]

    assert run() == run()
    assert len(set(run())) == 36


def test_spawned_workers_take_tensors():
    loader = data.DataLoader(data.TensorDataset(bz.arange(3)), 2, num_workers=1, multiprocessing_context="spawn")
    assert [batch.tolist() for (batch,) in loader] == [[0, 1], [2]]


def test_what_cannot_reach_a_spawned_worker_is_explained():
    with pytest.raises((AttributeError, pickle.PicklingError), match="top level of a module"):
        list(data.DataLoader(Computed(lambda n: n), num_workers=1, multiprocessing_context="spawn"))


def number_items(worker):
    data.get_worker_info().dataset.function = lambda n: (n, worker, os.getpid())


def test_persistent_workers_are_set_up_once_and_survive_a_break():
    loader = data.DataLoader(Computed(None), None, num_workers=2, worker_init_fn=number_items, persistent_workers=True)
    first = next(iter(loader))
    assert list(loader)[0] == first  # noqa: RUF015
    assert [item[:2] for item in loader] == [[n, n % 2] for n in range(6)]
    assert data.get_worker_info() is None


def first_waits_for(event, n):
    assert n or event.wait(60)
    return n


def test_out_of_order_batches_do_not_wait():
    event = multiprocessing.Event()
    items = iter(data.DataLoader(Computed(partial(first_waits_for, event)), None, num_workers=2, in_order=False))
    assert next(items) == 1
    event.set()
    assert sorted(items) == [0, 2, 3, 4, 5]


def test_large_tasks_and_batches_do_not_block_each_other():
    assert sum(len(batch) for batch in data.DataLoader(range(600_000), 150_000, num_workers=1)) == 600_000


class OddError(Exception):
    def __init__(self, a, b):
        super().__init__("odd")


def fail(_):
    raise OddError(1, 2)


def divide(n):
    return 1 / (n - 3)


def die(_):
    os._exit(7)


def stall(_):
    time.sleep(30)


def unpicklable(n):
    return lambda: n


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (divide, {}, ZeroDivisionError, "(?s)worker 1.*in divide"),
        (fail, {}, RuntimeError, "OddError: odd"),
        (abs, {"worker_init_fn": {}.__getitem__}, KeyError, "worker 0"),
        (die, {}, RuntimeError, "worker 0 exited unexpectedly, with code 7"),
        (stall, {"timeout": 0.1}, RuntimeError, "timed out"),
        (unpicklable, {}, (AttributeError, pickle.PicklingError), "pickle|local object"),
    ],
)
def test_a_fault_in_a_worker_reaches_the_caller(function, options, error, message):
    with pytest.raises(error, match=message):
        list(data.DataLoader(Computed(function), None, num_workers=2, **options))


def test_random_samplers():
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(data.RandomSampler(range(3), True, 2000)) == {0, 1, 2}
    assert sorted(data.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    counts = np.bincount(list(data.WeightedRandomSampler(bz.tensor([1, 0, 3]), 4000)))
    np.testing.assert_allclose(counts, [1000, 0, 3000], rtol=0.1)
    assert list(data.WeightedRandomSampler([1, 0, 1e9], 2, replacement=False)) == [2, 0]


def test_distributed_shares_cover_the_data_and_change_by_epoch(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    first, second = (data.DistributedSampler(range(10), rank=rank) for rank in range(2))
    before = list(first)
    assert sorted([*before, *second]) == list(range(10))
    first.set_epoch(1)
    assert list(first) != before


@pytest.mark.parametrize("lengths", [[7, 4], [0.5, 0.25, 0.25]])
def test_a_random_split_has_pytorchs_sizes(torch, lengths):
    parts = data.random_split(range(11), lengths, bz.Generator().manual_seed(0))
    assert [*map(len, parts)] == [*map(len, torch.utils.data.random_split(range(11), lengths))]
    assert sorted(data.ConcatDataset(parts)) == list(range(11))


def test_many_items_are_read_at_once_through_a_subset():
    class Bulk(data.Dataset):
        def __getitems__(self, indices):
            return [index * len(indices) for index in indices]

    assert [x.tolist() for x in data.DataLoader(data.Subset(Bulk(), [5, 6, 7]), 2)] == [[10, 12], [7]]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: data.DataLoader([1], 0), ValueError, "batch_size"),
        (lambda: data.DataLoader([1], shuffle=True, sampler=[0]), ValueError, "Leave out shuffle"),
        (lambda: data.DataLoader(stream(data, 1), shuffle=True), ValueError, "own order"),
        (lambda: data.DataLoader([1], persistent_workers=True), ValueError, "num_workers"),
        (lambda: setattr(data.DataLoader([1]), "batch_size", 2), ValueError, "new loader"),
        (lambda: data.default_collate([bz.ones(2), bz.ones(3)]), bz.ShapeError, r"item 1 has \(3,\)"),
        (lambda: data.default_collate([None]), TypeError, "NoneType"),
        (lambda: data.TensorDataset(bz.ones(2), bz.ones(3)), bz.ShapeError, "number of rows"),
        (lambda: data.random_split(range(5), [2, 2]), ValueError, "add up"),
    ],
)
def test_a_mistake_is_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
