"""What only a GPU's plans have: bundles, temporaries that lie in outputs, and offers to a vendor's library."""

from types import SimpleNamespace

import numpy as np
import pytest

import brazier as bz
from brazier._backends.vendors import Handover
from brazier._fusion import memory
from brazier._kernels.gpu.hardware import Gpu
from brazier._kernels.gpu.target import GpuTarget
from brazier._kernels.launch import Buffer
from brazier._runtime import autotune
from brazier._runtime.driver.vendors import Convolution, Gemm, Matrices
from tests.jit.families import plan_for

pytestmark = pytest.mark.skipif(bz.get_default_device().type != "cpu", reason="records on the cpu device")
F, HALF = bz.nn.functional, bz.bfloat16
GPU = Gpu("Hopper", 90, 132, 227 << 10, has_libraries=True)


def planned(function, *shapes, gpu=GPU, may_overwrite=False):
    inputs = [bz.empty(shape, dtype=HALF).clone() for shape in shapes]
    bz.synchronize()
    return plan_for(GpuTarget(gpu), lambda: [function(*inputs)], may_overwrite=may_overwrite)


def kernels(plan):
    return [launch.kernel.source.__name__ for launch in plan.launches]


def test_one_formula_on_many_tensors_is_one_launch_where_buffers_are_addresses():
    arguments = (lambda *xs: [x.sin() for x in xs], (8,), (800,), (40, 40), (8000,))
    assert kernels(planned(*arguments)) == ["bundle"]
    assert kernels(planned(*arguments, gpu=GPU._replace(has_addresses=False))) == ["loops"] * 4


def test_a_bundle_holds_no_launch_that_reads_anothers_result():
    def twice(*xs):
        once = [(x + x.flip(0)).sin() for x in xs]
        return once, [(x + x.flip(0)).sin() for x in once]

    plan = planned(twice, (8,), (16,), (24,))
    assert kernels(plan) == ["bundle", "bundle"]
    assert set(plan.inputs) <= set(plan.launches[0].parameters) - set(plan.launches[1].parameters)


def test_a_bundle_stores_its_own_dtype_in_the_memory_of_another():
    plan = planned(lambda *xs: [x.half() for x in xs], (8,), (16,), (24,), may_overwrite=True)
    assert kernels(plan) == ["bundle"] and [output.buffer for output in plan.outputs] == plan.inputs
    (store,) = plan.launches[0].kernel.arguments[1].template[1].stores
    assert store.buffer.dtype is bz.float16


@pytest.mark.parametrize(("shape", "other"), [((8, 64), (8, 64)), ((1,), (1,)), ((8, 64), (64,))])
def test_many_small_updates_share_a_launch_whether_or_not_they_suit_a_bundle(shape, other):
    plan = planned(lambda factor, *xs: [x * factor for x in xs], other, *[shape] * 16, may_overwrite=True)
    assert len(plan.launches) == 1


def test_a_temporary_lies_only_in_an_output_that_is_large_enough_and_written_after_it():
    early, late, huge, brief, small, soon, roomy = (Buffer(bz.uint8, n) for n in (50, 60, 200, 10, 55, 100, 100))
    temporaries = {early: (0, 3), late: (1, 6), huge: (2, 3), brief: (8, 8)}
    assert memory.lodgings(temporaries, {small: 4, soon: 6, roomy: 9}) == {late: roomy, early: small}


def test_a_plan_keeps_lodgers_out_of_its_arena():
    def chain(x, w):
        return (x @ w).relu() @ w @ w

    lending, plain = (planned(chain, (512, 64), (64, 64), gpu=GPU._replace(has_addresses=x)) for x in (True, False))
    assert list(lending.lodgings.values()) == [lending.outputs[0].buffer]
    assert lending.arena_bytes == plain.arena_bytes // 2


def test_a_linear_layer_is_offered_with_its_operands():
    plan = planned(F.linear, (700, 520), (904, 520), (904,))
    ((problem, operands),) = [launch.offer for launch in plan.launches]
    assert problem == Gemm(
        Matrices(HALF, (1, 700, 520), (0, 520, 1)),
        Matrices(HALF, (1, 520, 904), (0, 1, 520)),
        Matrices(HALF, (1, 700, 904), (700 * 904, 904, 1)),
        has_bias=True,
    )
    x, weight, bias = plan.inputs
    assert [plan.launches[0].parameters[n] for n in operands] == [x, weight, plan.outputs[0].buffer, bias]


def test_a_convolution_is_offered_on_its_padded_image():
    plan = planned(lambda x, w: F.conv2d(x, w, stride=(2, 1), padding=2), (16, 32, 40, 36), (48, 32, 3, 5))
    sizes = ((16, 32, 44, 40), (48, 32, 3, 5), (16, 48, 21, 36))
    assert plan.launches[-1].offer.problem == Convolution(HALF, *sizes, (3 * 5 * 32, 1, 5 * 32, 32), (2, 1))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a @ b).relu(),
        lambda a, b: a @ b + a[:, :1],
        lambda a, b: a @ b + b[a[0, :1].long()],
        lambda a, b: a[8:] @ b,
        lambda a, b: (a @ b).half().float(),
        lambda a, b: a[:64] @ b[:, :64],
    ],
)
def test_other_products_are_not_offered(function):
    assert not any(launch.offer for launch in planned(function, (704, 520), (520, 904)).launches)


def test_a_library_that_fails_loses_with_a_warning():
    def fail(*_):
        raise bz.DeviceError("It failed.")

    plan, libraries = planned(bz.matmul, (704, 520), (520, 904)), SimpleNamespace(solvers=lambda problem: [fail])
    handover = Handover(libraries, None, plan, np.arange(100), [0])
    with pytest.warns(RuntimeWarning, match="It failed"):
        handover.race(0, None)
    assert not handover.winners and not handover.unraced


def test_a_library_gives_back_the_products_whose_operands_keep_moving(monkeypatch):
    plan = planned(lambda a, b: (a @ b, b.T @ a.T), (704, 520), (520, 904))
    words, calls = np.arange(200), []
    libraries = SimpleNamespace(versions="", solvers=lambda problem: [lambda addresses, _: calls.append(addresses)])
    handover = Handover(libraries, SimpleNamespace(name=""), plan, words, [0, 100])
    monkeypatch.setattr(autotune, "choose", lambda *_: 1)
    for position in (0, 1):
        handover.race(position, None)
    graphs = set()
    for run in range(5):
        assert list(handover.winners) == [0, 1]
        words[100:] += run
        graphs.add(held := handover.addresses(graphs))
    assert held == ((0, *calls[0]),) and list(handover.winners) == [0]
